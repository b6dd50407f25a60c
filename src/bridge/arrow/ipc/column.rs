//! What a column is decoded by: its type, and the arrays and buffers that a batch has for it.

use std::sync::Arc;

use arrow_schema::DataType;

use super::fb;
use super::schema::code;
use crate::base::{Result, error};
use crate::bridge::arrow::types;
use crate::bridge::flatbuffers::arrow_type::type_name;

pub(super) struct ColumnSchema {
    /// The column's type, with binary in the place of strings.
    pub data_type: DataType,
    /// A parent comes before its children.
    pub arrays: Vec<ArrayLayout>,
    /// The id and the values of each of its dictionaries, in the same order.
    pub dictionaries: Vec<(i64, Arc<ColumnSchema>)>,
}

#[derive(Clone, Copy)]
pub(super) struct ArrayLayout {
    pub validity: Validity,
    /// Besides that of validity.
    pub buffers: usize,
    /// Whether each batch says how many more buffers it has.
    pub is_variadic: bool,
    /// An array is not read if it lies within a type that no tensor can have.
    pub is_read: bool,
}

/// Whether an array has a bitmap of its nulls.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Validity {
    Always,
    Never,
    BeforeVersion5,
}

impl ColumnSchema {
    /// `data_type` is what the stored field was decoded to.
    pub fn new(stored: fb::Field<'_>, data_type: &DataType) -> Result<Self> {
        let mut column = Self::empty(types::with_unchecked_text(data_type));
        column.add(stored, Some(&column.data_type.clone()))?;
        Ok(column)
    }

    fn empty(data_type: DataType) -> Self {
        Self { data_type, arrays: Vec::new(), dictionaries: Vec::new() }
    }

    /// An array without a `data_type` is only passed over.
    fn add(&mut self, stored: fb::Field<'_>, data_type: Option<&DataType>) -> Result<()> {
        let Some(dictionary) = stored.dictionary() else {
            return self.add_values(stored, data_type);
        };
        let is_read = data_type.is_some();
        self.arrays.push(ArrayLayout {
            validity: Validity::Always,
            buffers: 1,
            is_variadic: false,
            is_read,
        });
        if let Some(DataType::Dictionary(_, value_type)) = data_type {
            let mut values = Self::empty(value_type.as_ref().clone());
            values.add_values(stored, Some(value_type))?;
            self.dictionaries.push((dictionary.id(), Arc::new(values)));
        }
        Ok(())
    }

    fn add_values(&mut self, stored: fb::Field<'_>, data_type: Option<&DataType>) -> Result<()> {
        let type_code = stored.data_type_type();
        let (validity, buffers) = match type_code.0 {
            code::NULL | code::RUN_END_ENCODED => (Validity::Never, 0),
            _ if type_code == fb::Type::Union => {
                let is_dense =
                    stored.data_type_as_union().is_some_and(|union| union.is_dense() != 0);
                (Validity::BeforeVersion5, 1 + usize::from(is_dense))
            }
            _ if type_code == fb::Type::FixedSizeList => (Validity::Always, 0),
            code::STRUCT => (Validity::Always, 0),
            code::BINARY | code::UTF8 | code::LARGE_BINARY | code::LARGE_UTF8 => {
                (Validity::Always, 2)
            }
            code::LIST_VIEW | code::LARGE_LIST_VIEW => (Validity::Always, 2),
            code::NULL..=code::UTF8_VIEW => (Validity::Always, 1),
            // Without the number of its buffers, those of the later columns can't be found.
            other => return Err(error!(Unsupported, "a column has {}", type_name(other))),
        };
        let is_variadic = matches!(type_code.0, code::BINARY_VIEW | code::UTF8_VIEW);
        self.arrays.push(ArrayLayout {
            validity,
            buffers,
            is_variadic,
            is_read: data_type.is_some(),
        });
        let mut read = data_type.map_or(&[][..], types::children).iter();
        for child in stored.children().into_iter().flatten() {
            self.add(child, read.next().map(|field| field.data_type()))?;
        }
        Ok(())
    }
}
