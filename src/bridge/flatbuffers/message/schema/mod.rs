//! A schema, from either of its forms. A `.fbs` passes through `tokens`, `syntax` and `resolve`,
//! and a `.bfbs` through `binary`.

mod binary;
mod constants;
#[cfg(feature = "files")]
mod files;
mod resolve;
mod syntax;
mod tokens;

use std::any::Any;
use std::str::FromStr;
use std::sync::Arc;

use super::model::{Field, Model, Object, Repeat, Type};
use crate::base::{
    AnySchema, DecodeOptions, EncodeOptions, Error, MessageOptions, Quoted, Remedy, Result, error,
};

/// The most bytes of all of a schema's files.
const MAX_BYTES: usize = 16 << 20;
/// The most bytes of a name with its namespace.
const MAX_NAME_BYTES: usize = 512;

/// A FlatBuffers schema, parsed once. Its clones share it.
///
/// It comes from the text of a `.fbs`, or from the `.bfbs` that `flatc --binary --schema` makes.
/// `tensor.fbs` and `bundle.fbs` can be included without a file.
#[derive(Clone, Debug, PartialEq)]
pub struct Schema(Arc<Model>);

impl Schema {
    /// Reads a `.fbs` or a `.bfbs` from memory.
    ///
    /// # Errors
    ///
    /// [`Malformed`](crate::ErrorKind::Malformed), with the line and the column of a mistake.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::with_includes("schema", bytes, |_| Ok(None))
    }

    /// As [`from_bytes`](Self::from_bytes), for a file of this name. `read` gives the files that it
    /// includes, by their paths from its folder, or `None` for one that isn't there.
    ///
    /// # Errors
    ///
    /// The same as there, and those of `read`.
    pub fn with_includes(
        name: &str,
        bytes: &[u8],
        mut read: impl FnMut(&str) -> Result<Option<Vec<u8>>>,
    ) -> Result<Self> {
        let model = match binary::root_offset(bytes) {
            Some(start) => binary::read(bytes, start).map_err(|error| error.in_file(Some(name)))?,
            None => resolve::resolve(&syntax::parse(name, bytes, &mut read)?)?,
        };
        Ok(Self(Arc::new(model)))
    }

    /// The field that stands for all of a table's tensors: its only vector of `tensorwire.Tensor`.
    /// Without a name, the table is the `root_type`.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if there is no such table.
    pub fn tensor_vector(&self, table: Option<&str>) -> Result<Option<&str>> {
        let fields = self.0.table(table, Remedy::StateRoot)?.fields.iter();
        let mut vectors =
            fields.filter(|field| field.repeat == Repeat::Vector && self.0.is_tensor(&field.kind));
        Ok(vectors.next().filter(|_| vectors.next().is_none()).map(|field| field.name.as_str()))
    }

    /// The name of each of a table's own fields, with the rank of its tensor if it is a number, a
    /// string or a vector of those. Without a name, the table is the `root_type`.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if there is no such table.
    pub fn fields(&self, table: Option<&str>) -> Result<Vec<(&str, Option<usize>)>> {
        let fields = &self.0.table(table, Remedy::StateRoot)?.fields;
        let rank = |field: &Field| {
            let is_plain =
                matches!(field.kind, Type::Number(_) | Type::String) && field.nested.is_none();
            is_plain.then_some(usize::from(field.repeat == Repeat::Vector))
        };
        Ok(fields.iter().map(|field| (field.name.as_str(), rank(field))).collect())
    }
}

impl FromStr for Schema {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::from_bytes(text.as_bytes())
    }
}

impl DecodeOptions {
    /// Sets the schema of [`flatbuffer-message`](crate::bridge::flatbuffer_message). That is then
    /// the format of an input that tells no other.
    pub fn schema(mut self, schema: &Schema) -> Self {
        self.message.schema = Some(AnySchema(schema.0.clone()));
        self
    }
}

impl EncodeOptions {
    /// Sets the schema of [`flatbuffer-message`](crate::bridge::flatbuffer_message).
    pub fn schema(mut self, schema: &Schema) -> Self {
        self.message.schema = Some(AnySchema(schema.0.clone()));
        self
    }
}

/// The table that a message starts with, in its schema.
#[derive(Clone, Copy)]
pub(super) struct Root<'s> {
    pub model: &'s Model,
    pub table: &'s Object,
    /// Only the `root_type` has one.
    pub identifier: Option<[u8; 4]>,
}

impl<'s> Root<'s> {
    /// `remedy` is the option that names a root.
    #[inline]
    pub fn of(options: &'s MessageOptions, remedy: Remedy) -> Result<Self> {
        let model =
            options.schema.as_ref().and_then(|schema| (&*schema.0 as &dyn Any).downcast_ref());
        let model: &Model = model.ok_or_else(|| {
            let error = error!(InvalidArgument, "flatbuffer-message needs the message's schema");
            error.with_remedy(Remedy::StateSchema)
        })?;
        let table = model.table(options.root.as_deref(), remedy)?;
        let is_root_type = model.root.is_some_and(|root| std::ptr::eq(model.object(root), table));
        Ok(Self { model, table, identifier: model.identifier.filter(|_| is_root_type) })
    }
}

impl Model {
    /// The table of this name, whose namespace may be left out; or else the `root_type`.
    fn table(&self, name: Option<&str>, remedy: Remedy) -> Result<&Object> {
        let Some(name) = name else {
            let error =
                || error!(InvalidArgument, "the schema has no root_type").with_remedy(remedy);
            return self.root.map(|root| self.object(root)).ok_or_else(error);
        };
        let tables = self.objects.iter().filter(|object| !object.is_struct);
        if let Some(exact) = tables.clone().find(|table| table.name == name) {
            return Ok(exact);
        }
        let mut fitting = tables
            .filter(|table| table.name.strip_suffix(name).is_some_and(|rest| rest.ends_with('.')));
        match (fitting.next(), fitting.next()) {
            (Some(only), None) => Ok(only),
            (Some(first), Some(second)) => Err(error!(
                InvalidArgument,
                "{} may be {} or {}; give its namespace",
                Quoted(name),
                first.name,
                second.name
            )),
            (None, _) => Err(error!(InvalidArgument, "the schema has no table {}", Quoted(name))),
        }
    }
}

/// What a name may stand for in a namespace, from the nearest meaning to the farthest.
fn meanings<'n>(namespace: &'n str, name: &'n str) -> impl Iterator<Item = String> + 'n {
    let innermost = Some(namespace).filter(|namespace| !namespace.is_empty());
    let around = std::iter::successors(innermost, |inner| Some(inner.rsplit_once('.')?.0));
    around.map(move |namespace| format!("{namespace}.{name}")).chain([name.to_owned()])
}
