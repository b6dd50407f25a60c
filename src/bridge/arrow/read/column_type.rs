//! What a field alone says of a column's tensors, in the dialect of whichever tool wrote it.

use arrow_schema::{DataType, Field};

use super::daft;
use crate::base::{Quoted, Remedy, Result, Warnings, error};
use crate::bridge::arrow::UNSUPPORTED;
use crate::bridge::arrow::extension::{Extension, FIXED_SHAPE, VARIABLE_SHAPE};
use crate::bridge::arrow::types::{self, item_of};
use crate::codec::keys;
use crate::dtype::DType;

/// Where a row's shape comes from.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::bridge::arrow) enum Kind {
    /// The column's lists give the shape.
    Plain,
    /// The lists of a Spark vector's `values` give the shape.
    SparkVector,
    /// The metadata gives the shape, and each list has that many elements.
    FixedShape,
    /// The lists give the shape, and must be as the metadata says. The first may have any length.
    Nested,
    /// Each row has a `shape` beside its `data`.
    VariableShape,
}

pub(in crate::bridge::arrow) struct ColumnType {
    pub kind: Kind,
    pub extension: Extension,
    pub dtype: DType,
    /// The length of the lists at each level, where the type tells it.
    pub lists: Vec<Option<usize>>,
}

impl ColumnType {
    /// With `ignore_extensions`, an extension type that we don't know is read as its storage.
    pub fn of(field: &Field, ignore_extensions: bool, warnings: &mut Warnings) -> Result<Self> {
        refuse_unsupported(field)?;
        let (kind, extension) = dialect(field, ignore_extensions)?;
        let misfit =
            || error!(Malformed, "the tensor extension doesn't fit the type {}", field.data_type());
        let child = |name| match field.data_type() {
            DataType::Struct(children) => Some(children.find(name)?.1.as_ref()),
            _ => None,
        };
        let item_type = |name| Some(item_of(child(name)?.data_type())?.data_type());
        let has_sizes = matches!(
            item_type("shape"),
            Some(DataType::Int32 | DataType::Int64 | DataType::UInt64)
        );
        let mut leaf = match kind {
            Kind::VariableShape => child("data").filter(|_| has_sizes).ok_or_else(misfit)?,
            Kind::SparkVector => child("values").ok_or_else(misfit)?,
            _ => field,
        };
        let mut lists = Vec::new();
        let is_tensor_type = |lists: &Vec<_>| kind != Kind::Plain && lists.is_empty();
        while let Some(item) = item_of(leaf.data_type())
            && (leaf.extension_type_name().is_none() || ignore_extensions || is_tensor_type(&lists))
        {
            lists.push(match leaf.data_type() {
                DataType::FixedSizeList(_, size) => Some((*size).try_into().map_err(|_| misfit())?),
                _ => None,
            });
            leaf = item;
        }
        if is_tensor_type(&lists) {
            return Err(misfit());
        }
        let stated = field.metadata().get(keys::DTYPE).map(|name| DType::from_stored(name));
        let dtype = dtype(leaf, stated.transpose()?, ignore_extensions, warnings)?;
        Ok(Self { kind, extension, dtype, lists })
    }

    /// Whether the rows of two columns can follow one another, if their lists turn out alike.
    pub fn is_like(&self, other: &Self) -> bool {
        let (own, others) = (&self.extension, &other.extension);
        (self.kind, self.dtype, self.lists.len()) == (other.kind, other.dtype, other.lists.len())
            && (&own.shape, &own.permutation, &own.dim_names)
                == (&others.shape, &others.permutation, &others.dim_names)
    }

    /// Whether the rows may differ in their first axis.
    pub fn has_lists_of_any_length(&self) -> bool {
        matches!(self.kind, Kind::Plain | Kind::SparkVector) && self.lists.contains(&None)
    }

    /// Whether the type itself says that each row has a shape of its own.
    pub fn has_variable_shape(&self) -> bool {
        self.kind == Kind::VariableShape
            || (self.kind == Kind::Nested && self.extension.shape.is_none())
    }
}

fn refuse_unsupported(field: &Field) -> Result<()> {
    field.metadata().get(UNSUPPORTED).map_or(Ok(()), |why| Err(error!(Unsupported, "{why}")))
}

fn dialect(field: &Field, ignore_extensions: bool) -> Result<(Kind, Extension)> {
    let json = field.extension_type_metadata().unwrap_or_default();
    let wrong = |cause| error!(Malformed, "the tensor metadata is wrong: {cause}");
    let is_datasets = |name: &str| {
        name.starts_with("datasets.features.features.Array") && name.ends_with("DExtensionType")
    };
    Ok(match field.extension_type_name() {
        Some(FIXED_SHAPE) => (Kind::FixedShape, Extension::parse(json)?),
        Some(VARIABLE_SHAPE) => (Kind::VariableShape, Extension::parse(json)?),
        Some(daft::NAME) => daft::dialect(json).unwrap_or((Kind::Plain, Extension::default())),
        // Metadata that is not text has been left out.
        Some("ray.data.arrow_tensor" | "ray.data.arrow_tensor_v2") if json.is_empty() => {
            if !ignore_extensions {
                let error = error!(
                    Unsupported,
                    "Ray 2.49 to 2.54 stored its shape as a pickle, which is never read"
                );
                return Err(error.with_remedy(Remedy::IgnoreExtensions));
            }
            (Kind::Plain, Extension::default())
        }
        Some("ray.data.arrow_tensor" | "ray.data.arrow_tensor_v2") => {
            let shape = Some(serde_json::from_str(json).map_err(wrong)?);
            (Kind::FixedShape, Extension { shape, ..Extension::default() })
        }
        Some("ray.data.arrow_variable_shaped_tensor") => {
            (Kind::VariableShape, Extension::default())
        }
        Some(name) if is_datasets(name) => {
            let (sizes, _): (Vec<Option<usize>>, String) =
                serde_json::from_str(json).map_err(wrong)?;
            let shape = sizes.iter().copied().collect();
            (Kind::Nested, Extension { shape, uniform_shape: Some(sizes), ..Extension::default() })
        }
        None if is_spark_vector(field.data_type()) => (Kind::SparkVector, Extension::default()),
        _ => (Kind::Plain, Extension::default()),
    })
}

pub(super) fn is_spark_vector(data_type: &DataType) -> bool {
    let DataType::Struct(children) = data_type else { return false };
    children.iter().map(|child| child.name()).eq(["type", "size", "indices", "values"])
        && children.first().is_some_and(|kind| *kind.data_type() == DataType::Int8)
}

fn dtype(
    leaf: &Field,
    stated: Option<DType>,
    ignore_extensions: bool,
    warnings: &mut Warnings,
) -> Result<DType> {
    refuse_unsupported(leaf)?;
    match (leaf.extension_type_name(), leaf.data_type(), stated) {
        (Some("arrow.bool8"), DataType::Int8, _) => Ok(DType::Bool),
        (Some("lance.bfloat16"), DataType::FixedSizeBinary(2), _) => Ok(DType::BF16),
        (Some(name), ..) if !ignore_extensions => {
            let error = error!(Unsupported, "the extension type {} is not known", Quoted(name));
            Err(error.with_remedy(Remedy::IgnoreExtensions))
        }
        (_, leaf, Some(stated)) if types::can_hold(leaf, stated) => Ok(stated),
        (_, leaf, stated) => {
            stated.inspect(|_| keys::note_stale(keys::DTYPE, warnings));
            types::dtype_of(leaf)
        }
    }
}
