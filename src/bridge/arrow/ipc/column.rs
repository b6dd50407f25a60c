//! What columns are decoded by: the arrays and buffers that a batch has, and which of them are whose.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields};

use super::fb;
use super::schema::code;
use crate::base::{Result, error};
use crate::bridge::arrow::read::structs::plain_children;
use crate::bridge::arrow::types;
use crate::bridge::flatbuffers::arrow_type::type_name;

/// What each batch of one kind has: a record batch, or those of one dictionary.
#[derive(Default, PartialEq, Eq, Hash)]
pub(super) struct BatchSchema {
    /// A parent comes before its children.
    pub arrays: Vec<ArrayLayout>,
    /// Each field of a plain struct is a column of its own.
    pub columns: Vec<Arc<ColumnSchema>>,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct ColumnSchema {
    /// The column's type within its structs, with binary in the place of strings.
    pub data_type: DataType,
    /// The number of those structs.
    pub depth: usize,
    /// The numbers of its arrays in a batch, with those of the structs first.
    pub arrays: Vec<usize>,
    /// The id and the values of each of its dictionaries, in the same order.
    pub dictionaries: Vec<(i64, Arc<BatchSchema>)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ArrayLayout {
    pub validity: Validity,
    /// Besides that of validity.
    pub buffers: u8,
    /// Whether each batch says how many more buffers it has.
    pub is_variadic: bool,
    /// Whether it has no parent, and so an item for each row.
    pub is_outermost: bool,
}

/// Whether an array has a bitmap of its nulls.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Validity {
    Always,
    Never,
    BeforeVersion5,
}

impl BatchSchema {
    /// `fields` are what the stored ones were decoded to.
    pub fn new(stored: fb::Schema<'_>, fields: &Fields) -> Result<Self> {
        let mut schema = Self::default();
        for (stored, field) in stored.fields().into_iter().flatten().zip(fields) {
            let first = schema.arrays.len();
            schema.add_field(stored, field, &[])?;
            schema.mark_outermost(first);
        }
        Ok(schema)
    }

    fn of_dictionary(stored: fb::Field<'_>, value_type: &DataType) -> Result<Self> {
        let (mut schema, mut values) = (Self::default(), ColumnSchema::new(value_type, &[]));
        schema.add_values(stored, Some(value_type), &mut values)?;
        schema.mark_outermost(0);
        schema.columns.push(Arc::new(values));
        Ok(schema)
    }

    fn mark_outermost(&mut self, array: usize) {
        if let Some(layout) = self.arrays.get_mut(array) {
            layout.is_outermost = true;
        }
    }

    /// `structs` are the arrays that the field lies in.
    fn add_field(&mut self, stored: fb::Field<'_>, field: &Field, structs: &[usize]) -> Result<()> {
        let Some(children) = plain_children(field) else {
            let mut column = ColumnSchema::new(field.data_type(), structs);
            self.add_array(stored, Some(field.data_type()), &mut column)?;
            self.columns.push(Arc::new(column));
            return Ok(());
        };
        let structs = [structs, &[self.arrays.len()]].concat();
        self.arrays.push(ArrayLayout::of_values(stored)?);
        let mut children = stored.children().into_iter().flatten().zip(children);
        children.try_for_each(|(stored, child)| self.add_field(stored, child, &structs))
    }

    /// An array without a `data_type` lies within a type that we don't know, and is never read.
    fn add_array(
        &mut self,
        stored: fb::Field<'_>,
        data_type: Option<&DataType>,
        column: &mut ColumnSchema,
    ) -> Result<()> {
        let Some(dictionary) = stored.dictionary() else {
            return self.add_values(stored, data_type, column);
        };
        if let Some(DataType::Dictionary(_, value_type)) = data_type {
            let values = Self::of_dictionary(stored, value_type)?;
            column.arrays.push(self.arrays.len());
            column.dictionaries.push((dictionary.id(), Arc::new(values)));
        }
        self.arrays.push(ArrayLayout::new(Validity::Always, 1));
        Ok(())
    }

    fn add_values(
        &mut self,
        stored: fb::Field<'_>,
        data_type: Option<&DataType>,
        column: &mut ColumnSchema,
    ) -> Result<()> {
        if data_type.is_some() {
            column.arrays.push(self.arrays.len());
        }
        self.arrays.push(ArrayLayout::of_values(stored)?);
        let mut read = data_type.map(types::children).unwrap_or_default().into_iter();
        for child in stored.children().into_iter().flatten() {
            self.add_array(child, read.next().map(|field| field.data_type()), column)?;
        }
        Ok(())
    }
}

impl ColumnSchema {
    fn new(own_type: &DataType, structs: &[usize]) -> Self {
        let within_struct =
            |inner, _| DataType::Struct([Arc::new(Field::new("", inner, true))].into());
        Self {
            data_type: structs.iter().fold(types::with_unchecked_text(own_type), within_struct),
            depth: structs.len(),
            arrays: structs.into(),
            dictionaries: Vec::new(),
        }
    }
}

impl ArrayLayout {
    fn new(validity: Validity, buffers: u8) -> Self {
        Self { validity, buffers, is_variadic: false, is_outermost: false }
    }

    /// The layout of a field's type, apart from any dictionary.
    fn of_values(stored: fb::Field<'_>) -> Result<Self> {
        let type_code = stored.data_type_type();
        Ok(match type_code.0 {
            code::NULL | code::RUN_END_ENCODED => Self::new(Validity::Never, 0),
            _ if type_code == fb::Type::Union => {
                let is_dense =
                    stored.data_type_as_union().is_some_and(|union| union.is_dense() != 0);
                Self::new(Validity::BeforeVersion5, 1 + u8::from(is_dense))
            }
            _ if type_code == fb::Type::FixedSizeList => Self::new(Validity::Always, 0),
            code::STRUCT => Self::new(Validity::Always, 0),
            code::BINARY | code::UTF8 | code::LARGE_BINARY | code::LARGE_UTF8 => {
                Self::new(Validity::Always, 2)
            }
            code::LIST_VIEW | code::LARGE_LIST_VIEW => Self::new(Validity::Always, 2),
            code::BINARY_VIEW | code::UTF8_VIEW => {
                Self { is_variadic: true, ..Self::new(Validity::Always, 1) }
            }
            code::NULL..=code::UTF8_VIEW => Self::new(Validity::Always, 1),
            // Without the number of its buffers, those of the later columns can't be found.
            other => return Err(error!(Unsupported, "a column has {}", type_name(other))),
        })
    }
}
