//! From a column's description to its Arrow field.

use std::sync::Arc;

use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{DataType, Field, FieldRef, Schema};

use crate::base::{Columns, EncodeOptions, Remedy, Result, Rows, error};
use crate::bridge::arrow::extension::{self, FIXED_SHAPE, VARIABLE_SHAPE};
use crate::bridge::arrow::{ONE_ROW, ROWS_ARE_TENSORS, types};
use crate::codec::{Column, keys};
use crate::tensor::{ENTRY_OVERHEAD, MAX_FLATBUFFER_TEXT, Metadata};

/// More than a field takes in a schema, besides its text.
const FIELD_OVERHEAD: usize = 512;
/// Readers refuse a schema that is nested much deeper.
pub(in crate::bridge::arrow) const MAX_LIST_DEPTH: usize = 32;

pub(super) fn to_i32(count: usize, what: &str) -> Result<i32> {
    count.try_into().map_err(|_| {
        error!(LimitExceeded, "{count} {what} don't fit Arrow's 32-bit sizes")
            .with_remedy(Remedy::ChangeRows)
    })
}

/// Collects fields while they are within the limit on headers.
#[derive(Default)]
pub(super) struct SchemaBuilder {
    fields: Vec<Field>,
    bytes: usize,
}

impl SchemaBuilder {
    /// `metadata` has the labels of the column's tensors.
    pub fn add(
        &mut self,
        column: &Column,
        metadata: Metadata,
        options: &EncodeOptions,
    ) -> Result<()> {
        let field = field(column, metadata, options.columns.unwrap_or(column.style))?;
        self.count(FIELD_OVERHEAD + column.name.len(), field.metadata().iter(), options)?;
        self.fields.push(field);
        Ok(())
    }

    pub fn finish(mut self, options: &EncodeOptions) -> Result<Arc<Schema>> {
        self.count(0, options.metadata.iter(), options)?;
        Ok(Arc::new(Schema::new_with_metadata(self.fields, options.metadata.clone())))
    }

    fn count<'m>(
        &mut self,
        bytes: usize,
        entries: impl Iterator<Item = (&'m String, &'m String)>,
        options: &EncodeOptions,
    ) -> Result<()> {
        self.bytes += bytes
            + entries.map(|(key, value)| ENTRY_OVERHEAD + key.len() + value.len()).sum::<usize>();
        options.limits.check_header(self.bytes)?;
        if self.bytes > MAX_FLATBUFFER_TEXT {
            return Err(error!(LimitExceeded, "the names and metadata are too large for a schema"));
        }
        Ok(())
    }
}

pub(in crate::bridge::arrow) fn field(
    column: &Column,
    mut metadata: Metadata,
    style: Columns,
) -> Result<Field> {
    let mut set = |key: &str, value: &str| _ = metadata.insert(key.into(), value.into());
    let leaf = types::leaf_type(column.dtype);
    if types::dtype_of(&leaf).ok() != Some(column.dtype) {
        set(keys::DTYPE, column.dtype.name());
    }
    let shape: Option<Vec<usize>> = column.row_shape.iter().copied().collect();
    let mut names = column.dim_names.as_slice();
    match column.rows {
        Rows::FirstAxis => {
            if let Some(name) = names.split_off_first().filter(|name| !name.is_empty()) {
                set(keys::FIRST_AXIS, name);
            }
        }
        Rows::Tensors if shape.is_none() && style == Columns::Tensor => {}
        Rows::Tensors => set(keys::ROWS, ROWS_ARE_TENSORS),
        Rows::One => set(keys::ROWS, ONE_ROW),
    }
    let data_type = match (style, shape) {
        _ if column.rows == Rows::FirstAxis && names.is_empty() => leaf,
        (Columns::List, _) => {
            if names.iter().any(|name| !name.is_empty()) {
                let names = names.iter().map(|name| (!name.is_empty()).then_some(name.as_str()));
                set(keys::DIM_NAMES, &serde_json::Value::from_iter(names).to_string());
            }
            nested_lists(&column.row_shape, leaf)?
        }
        (Columns::Tensor, Some(shape)) => {
            set(EXTENSION_TYPE_NAME_KEY, FIXED_SHAPE);
            set(EXTENSION_TYPE_METADATA_KEY, &extension::to_json(Some(&shape), names));
            fixed_size_list(shape.iter().copied().fold(1, usize::saturating_mul), leaf)?
        }
        (Columns::Tensor, None) => {
            set(EXTENSION_TYPE_NAME_KEY, VARIABLE_SHAPE);
            set(EXTENSION_TYPE_METADATA_KEY, &extension::to_json(None, names));
            let (data, shape) = (
                DataType::List(child("item", leaf)),
                fixed_size_list(names.len(), DataType::Int32)?,
            );
            DataType::Struct([child("data", data), child("shape", shape)].into())
        }
    };
    Ok(Field::new(&column.name, data_type, false).with_metadata(metadata))
}

fn nested_lists(row_shape: &[Option<usize>], leaf: DataType) -> Result<DataType> {
    if row_shape.len() > MAX_LIST_DEPTH {
        return Err(error!(
            LimitExceeded,
            "Arrow's readers take no lists over {MAX_LIST_DEPTH} deep; write tensor columns"
        ));
    }
    row_shape.iter().enumerate().try_rfold(leaf, |item, (axis, len)| match (axis, len) {
        (_, Some(len)) => fixed_size_list(*len, item),
        (0, None) => Ok(DataType::List(child("item", item))),
        (_, None) => Err(error!(
            InvalidArgument,
            "as lists, rows may differ only in their first axis; write tensor columns"
        )
        .at_axis(axis)),
    })
}

fn fixed_size_list(size: usize, item: DataType) -> Result<DataType> {
    Ok(DataType::FixedSizeList(child("item", item), to_i32(size, "elements in a row")?))
}

fn child(name: &str, data_type: DataType) -> FieldRef {
    Arc::new(Field::new(name, data_type, false))
}
