//! Goes through a schema's fields, and gives each the tensors that are named by its path.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::buffer::{self, Body, Slot, Value};
use super::named::Named;
use super::{elements, keys};
use crate::base::{EncodeOptions, Error, Remedy, Result, WarningKind, Warnings, error};
use crate::bridge::flatbuffer_message::OFFSET_LEN;
use crate::bridge::flatbuffer_message::model::{
    Absent, Field, Model, Numbers, Object, Repeat, SLOT_LEN, Type, Union, width,
};
use crate::bridge::flatbuffer_message::path::{Path, is_index, leading_index};
use crate::bridge::flatbuffer_message::schema::Root;
use crate::dtype::DType;
use crate::lazy::LazyTensor;
use crate::tensor::{Frame, Outgoing, Part};

pub(super) fn root_table<'a>(
    Root { model, table, .. }: Root<'_>,
    tensors: Vec<LazyTensor<'a>>,
    options: &EncodeOptions,
    warnings: &mut Warnings,
) -> Result<Value<'a>> {
    if let ([only], true) = (tensors.as_slice(), table.is_tensor()) {
        return Ok(Value::Tensor(Box::new(only.clone())));
    }
    let mut fields =
        Fields { model, tensors: Named::new(tensors)?, options, warnings, lacking: None, bytes: 0 };
    let root = fields.table(table, &Path::Root)?;
    // A mistyped name leaves a field without its tensor too, and is the better thing to report.
    fields.tensors.left_over(&table.name).or(fields.lacking).map_or(Ok(root), Err)
}

struct Fields<'s, 'a> {
    model: &'s Model,
    tensors: Named<'a>,
    options: &'s EncodeOptions,
    warnings: &'s mut Warnings,
    /// The error for the first field that must have a tensor, and has none.
    lacking: Option<Error>,
    /// About the memory so far. A name such as `notes.99999999.text` asks for that many tables.
    bytes: usize,
}

impl<'a> Fields<'_, 'a> {
    fn table(&mut self, object: &Object, path: &Path<'_>) -> Result<Value<'a>> {
        path.check_depth()?;
        let mut slots = Vec::new();
        for field in object.fields.iter().filter(|field| !field.is_tag) {
            let (path, before) = (Path::Field(path, &field.name), slots.len());
            self.field(field, &path, &mut slots).map_err(|error| path.locate(error))?;
            if slots.len() == before && field.absent == Absent::Error {
                self.lack(&path);
            }
        }
        Ok(Value::Table(slots))
    }

    fn field(&mut self, field: &Field, path: &Path<'_>, slots: &mut Vec<Slot<'a>>) -> Result<()> {
        self.count(1)?;
        let name = path.to_string();
        let value = match (&field.kind, field.repeat, field.nested) {
            (Type::Union(union), ..) => return self.union(field, union, path, slots),
            // No tensor can stand for an empty vector of tables, so a required one is written even without any.
            (Type::Table(_), Repeat::Vector, _) if field.absent == Absent::Error => {
                Some(self.tables(&field.kind, path)?)
            }
            _ if !self.tensors.has_any(&name) => None,
            (_, _, Some(root))
                if self.tensors.get(&name).is_none() || self.model.object(root).is_tensor() =>
            {
                let root = self.value(&Type::Table(root), path)?;
                let nested = root.map(|root| buffer::lay_out(root, None, false, self.options));
                nested.transpose()?.map(|nested| Value::Body(nested.into_vector(field)))
            }
            (Type::Number(_) | Type::Struct(_), Repeat::One, _) => {
                self.numbers(&field.kind, false, path)?.map(Value::inline).transpose()?
            }
            (kind, Repeat::One, _) => self.value(kind, path)?,
            (Type::Number(_) | Type::Struct(_), ..) => self
                .numbers(&field.kind, true, path)?
                .map(|rows| Value::Body(rows.into_vector(field))),
            (Type::String, ..) => self.strings(1, path)?,
            (kind, ..) => Some(self.tables(kind, path)?),
        };
        if let (Some(vector), Repeat::Vector) = (&value, field.repeat) {
            keys::check_sorted(self.model, &field.kind, vector)?;
        }
        slots.extend(value.map(|value| Slot {
            slot: field.offset,
            offset_len: field.offset_len,
            value,
        }));
        Ok(())
    }

    /// A table, a string or a struct that an offset points at.
    fn value(&mut self, kind: &Type, path: &Path<'_>) -> Result<Option<Value<'a>>> {
        let Type::Table(index) = kind else {
            return match kind {
                Type::String => self.strings(0, path),
                _ => Ok(self.numbers(kind, false, path)?.map(Value::Body)),
            };
        };
        let object = self.model.object(*index);
        match object.is_tensor().then(|| self.tensors.take(&path.to_string())).flatten() {
            Some(tensor) => Ok(Some(Value::Tensor(Box::new(with_own_name(tensor))))),
            None => self.table(object, path).map(Some),
        }
    }

    /// A vector of tables. A Tensor may have its own name in the place of an index.
    fn tables(&mut self, kind: &Type, path: &Path<'_>) -> Result<Value<'a>> {
        let name = path.to_string();
        let len = match self.model.is_tensor(kind) {
            true => self.tensors.below(&name).count(),
            false => self.tensors.vector_len(&name),
        };
        self.count(len)?;
        let mut own_names = self.tensors.own_names(&name, |rest| is_index(rest, len));
        let values = (0..len).map(|index| self.element(kind, path, index, len, &mut own_names));
        values.collect::<Result<_>>().map(Value::Offsets)
    }

    /// One element of a vector. For a Tensor, that is the one named by this index, or else the next of `own_names`.
    fn element(
        &mut self,
        kind: &Type,
        vector: &Path<'_>,
        index: usize,
        len: usize,
        own_names: &mut impl Iterator<Item = String>,
    ) -> Result<Value<'a>> {
        let path = Path::Index { vector, index, len };
        let is_named_like_an_index = |tensor: &LazyTensor<'_>| {
            tensor.metadata().get("name").is_some_and(|own| is_index(own, len))
        };
        let tensor =
            self.model.is_tensor(kind).then(|| match self.tensors.take(&path.to_string()) {
                Some(tensor) if is_named_like_an_index(&tensor) => Some(with_own_name(tensor)),
                Some(unnamed) => Some(unnamed.with_name("")),
                None => {
                    let own = own_names.next()?;
                    Some(self.tensors.take(&format!("{vector}.{own}"))?.with_name(own))
                }
            });
        match tensor.flatten() {
            Some(tensor) => Ok(Value::Tensor(Box::new(tensor))),
            None => self.required(kind, &path),
        }
    }

    fn required(&mut self, kind: &Type, path: &Path<'_>) -> Result<Value<'a>> {
        let value = self.value(kind, path).map_err(|error| path.locate(error))?;
        Ok(value.unwrap_or_else(|| {
            self.lack(path);
            Value::Table(Vec::new())
        }))
    }

    /// Adds a union or a vector of them, and its tags. Those need no tensor where only one member fits.
    fn union(
        &mut self,
        field: &Field,
        union: &Union,
        path: &Path<'_>,
        slots: &mut Vec<Slot<'a>>,
    ) -> Result<()> {
        let is_vector = field.repeat == Repeat::Vector;
        let given = self.take(&format!("{path}_type"), union.tag, &vec![None; is_vector.into()])?;
        if given.is_none() && !self.tensors.has_any(&path.to_string()) {
            return Ok(());
        }
        self.count(given.as_ref().map_or(0, LazyTensor::len))?;
        let mut tags = given.map_or(Ok(Vec::new()), |given| elements::tags(&given))?;
        let value = match is_vector {
            true => self.members(union, &mut tags, path)?,
            false => {
                if tags.is_empty() {
                    tags.push(self.only_fitting(&union.members, path)?);
                }
                let Some(kind) = member(union, tags.first().copied().unwrap_or(0))? else {
                    return Ok(());
                };
                self.required(kind, path)?
            }
        };
        let bytes =
            tags.iter().flat_map(|tag| tag.to_le_bytes().into_iter().take(width(union.tag)));
        let frame = Frame::of(Part::Ready(Vec::from_iter(bytes).into()));
        let rows = Body::rows(frame, tags.len(), width(union.tag));
        let tags =
            if is_vector { Value::Body(rows.into_vector(field)) } else { Value::inline(rows)? };
        slots.push(Slot { slot: field.offset - SLOT_LEN, offset_len: OFFSET_LEN, value: tags });
        slots.push(Slot { slot: field.offset, offset_len: OFFSET_LEN, value });
        Ok(())
    }

    /// A vector of unions. If there are no tags, it adds them.
    fn members(
        &mut self,
        union: &Union,
        tags: &mut Vec<u64>,
        path: &Path<'_>,
    ) -> Result<Value<'a>> {
        let name = path.to_string();
        let len = if tags.is_empty() { self.tensors.vector_len(&name) } else { tags.len() };
        self.count(len)?;
        for index in tags.len()..len {
            let path = Path::Index { vector: path, index, len };
            tags.push(self.only_fitting(&union.members, &path)?);
        }
        // `0.weight` is a field of the first member, unless that is a Tensor or nothing.
        let is_field = |rest: &str| {
            let kind = leading_index(rest).and_then(|index| union.members.get(tags.get(index)?));
            kind.is_some_and(|kind| !self.model.is_tensor(kind))
        };
        let mut own_names =
            self.tensors.own_names(&name, |rest| is_index(rest, len) || is_field(rest));
        let values = tags.iter().enumerate().map(|(index, tag)| match member(union, *tag)? {
            Some(kind) => self.element(kind, path, index, len, &mut own_names),
            None => Ok(Value::Table(Vec::new())),
        });
        values.collect::<Result<_>>().map(Value::Offsets)
    }

    /// The tag of the one member that has a place for the tensors at this path; 0 if there are none.
    fn only_fitting(&self, members: &BTreeMap<u64, Type>, path: &Path<'_>) -> Result<u64> {
        let name = path.to_string();
        let fits = |kind: &Type| match (kind, self.tensors.get(&name)) {
            (Type::String, Some(tensor)) => tensor.dtype() == DType::String && tensor.rank() == 0,
            (Type::Struct(index), Some(tensor)) => {
                self.model.object(*index).uniform.is_some_and(|(_, len)| tensor.shape() == [len])
            }
            (Type::Table(index) | Type::Struct(index), None) => {
                self.tensors.below(&name).all(|(rest, _)| {
                    let mut fields = self.model.object(*index).fields.iter();
                    fields.any(|field| rest.split('.').next() == Some(field.name.as_str()))
                })
            }
            (kind, tensor) => tensor.is_some() && self.model.is_tensor(kind),
        };
        if !self.tensors.has_any(&name) {
            return Ok(0);
        }
        match Vec::from_iter(members.iter().filter(|(_, kind)| fits(kind))).as_slice() {
            [(tag, _)] => Ok(**tag),
            fitting => Err(path.locate(error!(
                WouldLoseData,
                "{} members of the union fit its tensors; a tensor of the union's name and `_type` says which it is",
                fitting.len()
            ))),
        }
    }

    /// The bytes of a number or a struct, or of a vector of those.
    fn numbers(
        &mut self,
        kind: &Type,
        is_vector: bool,
        path: &Path<'_>,
    ) -> Result<Option<Body<'a>>> {
        let ((size, alignment), mut columns, mut rows) =
            (self.model.size_of(kind), Vec::new(), None);
        self.model.for_each_tensor(kind, 0, &[], path, &mut |numbers: Numbers, path| {
            self.count(1)?;
            let own_axes = numbers.axes.iter().map(|(len, _)| Some(*len));
            let shape = Vec::from_iter(is_vector.then_some(rows).into_iter().chain(own_axes));
            match self
                .take(&path.to_string(), numbers.dtype, &shape)
                .map_err(|error| path.locate(error))?
            {
                Some(tensor) => {
                    rows = Some(tensor.shape().first().copied().filter(|_| is_vector).unwrap_or(1));
                    columns.push((tensor, numbers));
                }
                None => self.lack(path),
            }
            Ok(())
        })?;
        let Some(rows) = rows else { return Ok(None) };
        Ok(Some(Body::rows(
            elements::interleave(columns, rows, size, self.options)?,
            rows,
            alignment,
        )))
    }

    /// A string, or with a rank of 1 a vector of them.
    fn strings(&mut self, rank: usize, path: &Path<'_>) -> Result<Option<Value<'a>>> {
        let tensor = self.take(&path.to_string(), DType::String, &vec![None; rank])?;
        tensor.map(|tensor| elements::strings(&tensor, self.options).map(Value::Body)).transpose()
    }

    /// The tensor for a field that holds nothing but elements. `shape` has the lengths that are fixed.
    fn take(
        &mut self,
        name: &str,
        dtype: DType,
        shape: &[Option<usize>],
    ) -> Result<Option<LazyTensor<'a>>> {
        let Some(tensor) = self.tensors.take(name) else { return Ok(None) };
        let fits = |given: &[usize]| {
            let mut axes = shape.iter().zip(given);
            shape.len() == given.len()
                && axes.all(|(fixed, len)| fixed.is_none_or(|own| own == *len))
        };
        if !fits(tensor.shape()) {
            let lens = shape.iter().map(|len| len.map_or("n".into(), |len| len.to_string()));
            let (wanted, given) = (Vec::from_iter(lens).join(", "), tensor.shape());
            let error = error!(WouldLoseData, "it takes the shape [{wanted}], not {given:?}");
            let is_column =
                self.options.message.is_size_prefixed && given.get(1..).is_some_and(fits);
            return Err(if is_column { error.with_remedy(Remedy::Unstack) } else { error });
        } else if tensor.entry().has_dim_names() {
            let error = error!(WouldLoseData, "it has no place for dimension names");
            return Err(error.with_remedy(Remedy::DropDimNames));
        }
        tensor.entry().meaning().refuse_loss("the field", |_| false)?;
        self.warnings.add_about(WarningKind::MetadataLeftOut, tensor.metadata().keys());
        tensor.cast(dtype).map(Some)
    }

    fn lack(&mut self, path: &Path<'_>) {
        self.lacking.get_or_insert_with(|| {
            path.locate(error!(InvalidArgument, "it is required, and no tensor has its name"))
        });
    }

    fn count(&mut self, values: usize) -> Result<()> {
        self.bytes = self.bytes.saturating_add(values.saturating_mul(size_of::<Slot<'_>>()));
        self.options.limits.check_tensor_list(self.bytes)
    }
}

fn member(union: &Union, tag: u64) -> Result<Option<&Type>> {
    match union.members.get(&tag) {
        None if tag != 0 => Err(error!(WouldLoseData, "the union has no member {tag}")),
        kind => Ok(kind),
    }
}

/// The tensor as it was before a reader named it by its path.
fn with_own_name(mut tensor: LazyTensor<'_>) -> LazyTensor<'_> {
    let own = tensor.metadata().get("name").filter(|own| !own.is_empty()).cloned();
    tensor.entry_mut().relabel(|labels| {
        labels.set_name(own.as_deref());
        if let Some(metadata) = labels.metadata.as_mut().filter(|_| own.is_some()) {
            Arc::make_mut(metadata).remove("name");
        }
        labels.metadata.take_if(|metadata| metadata.is_empty());
    });
    tensor
}
