//! What a field alone says of a column's tensors. It is checked before any batch is decoded.

use arrow_schema::{DataType, Field};

use super::extension::{BOOL8, Extension, FIXED_SHAPE, VARIABLE_SHAPE};
use super::leaf;
use crate::base::error::{Quoted, Result, error};
use crate::bridge::shared::keys;
use crate::dtype::DType;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Plain,
    FixedShape,
    VariableShape,
}

pub(super) struct ColumnType {
    pub kind: Kind,
    pub extension: Extension,
    pub dtype: DType,
}

impl ColumnType {
    pub fn of(field: &Field) -> Result<Self> {
        let kind = match field.extension_type_name() {
            Some(FIXED_SHAPE) => Kind::FixedShape,
            Some(VARIABLE_SHAPE) => Kind::VariableShape,
            _ => Kind::Plain,
        };
        let json = field.extension_type_metadata().filter(|_| kind != Kind::Plain);
        let stated = field.metadata().get(keys::DTYPE).map(|name| DType::from_stored(name));
        let dtype = dtype(field, kind, stated.transpose()?)?;
        Ok(Self { kind, extension: Extension::parse(json.unwrap_or_default())?, dtype })
    }
}

/// Checks the storage type on the way to its leaf.
fn dtype(field: &Field, kind: Kind, stated: Option<DType>) -> Result<DType> {
    let misfit =
        || error!(Malformed, "the tensor extension doesn't fit the type {}", field.data_type());
    let mut field = match (kind, field.data_type()) {
        (Kind::Plain, _) => field,
        (Kind::FixedShape, list) => item_of(list).ok_or_else(misfit)?,
        (Kind::VariableShape, DataType::Struct(children)) => {
            let item = |name| item_of(children.find(name)?.1.data_type());
            item("shape")
                .filter(|size| *size.data_type() == DataType::Int32)
                .and(item("data"))
                .ok_or_else(misfit)?
        }
        (Kind::VariableShape, _) => return Err(misfit()),
    };
    loop {
        match (field.extension_type_name(), item_of(field.data_type())) {
            (None, Some(item)) => field = item,
            (None, None) => return leaf::dtype(field.data_type(), stated),
            (Some(BOOL8), _) if *field.data_type() == DataType::Int8 => return Ok(DType::Bool),
            (Some(name), _) => {
                return Err(error!(
                    Unsupported,
                    "a tensor can't have the extension type {}",
                    Quoted(name)
                ));
            }
        }
    }
}

fn item_of(list: &DataType) -> Option<&Field> {
    match list {
        DataType::FixedSizeList(item, _) | DataType::List(item) | DataType::LargeList(item) => {
            Some(item)
        }
        _ => None,
    }
}
