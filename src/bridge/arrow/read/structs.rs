//! The fields of a struct column as columns of their own, named `COLUMN.FIELD`. A container decodes each
//! by itself, within structs that have no other field, so that the time doesn't grow with its siblings.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field, FieldRef, Fields};

use super::column_type::is_spark_vector;
use crate::base::{Result, error};
use crate::bridge::arrow::{STRUCT_COLUMN, malformed, types};

/// The fields of structs, by the names that they are listed under.
pub(in crate::bridge::arrow) type Nesting = HashMap<String, FlatField>;

/// A stored column that is no struct, or a field of one that is.
#[derive(Clone)]
pub(in crate::bridge::arrow) struct FlatField {
    /// The field as it is listed.
    pub field: FieldRef,
    /// The stored column, without its other fields.
    pub alone: FieldRef,
    /// The number of the child at each level of structs.
    pub path: Vec<usize>,
}

pub(in crate::bridge::arrow) fn nesting<'f>(all: impl Iterator<Item = &'f FlatField>) -> Nesting {
    let nested = all.filter(|flat| !flat.path.is_empty());
    nested.map(|flat| (flat.field.name().clone(), flat.clone())).collect()
}

/// The fields come depth first.
pub(in crate::bridge::arrow) fn flatten(column: &FieldRef) -> Vec<FlatField> {
    let Some(children) = plain_children(column) else {
        let (field, alone) = (Arc::clone(column), Arc::clone(column));
        return vec![FlatField { field, alone, path: Vec::new() }];
    };
    let within_column = |number: usize, inner: FlatField| {
        let name = format!("{}.{}", column.name(), inner.field.name());
        let only_child = DataType::Struct([inner.alone].into());
        FlatField {
            field: types::with_key(&inner.field, STRUCT_COLUMN, column.name())
                .with_name(name)
                .into(),
            alone: Field::new(column.name(), only_child, column.is_nullable())
                .with_metadata(column.metadata().clone())
                .into(),
            path: [&[number], inner.path.as_slice()].concat(),
        }
    };
    let mut fields = Vec::new();
    for (number, child) in children.iter().enumerate() {
        fields.extend(flatten(child).into_iter().map(|inner| within_column(number, inner)));
    }
    fields
}

/// The fields of a struct that is no tensor type.
pub(in crate::bridge::arrow) fn plain_children(field: &Field) -> Option<&Fields> {
    let DataType::Struct(children) = field.data_type() else { return None };
    let is_tensor = field.extension_type_name().is_some() || is_spark_vector(field.data_type());
    (!is_tensor && !children.is_empty()).then_some(children)
}

/// The field that lies under this many structs, each of which has no other.
pub(in crate::bridge::arrow) fn only_field(array: &ArrayRef, depth: usize) -> Result<ArrayRef> {
    descend(array, std::iter::repeat_n(0, depth))
}

pub(super) fn descend(array: &ArrayRef, mut path: impl Iterator<Item = usize>) -> Result<ArrayRef> {
    path.try_fold(Arc::clone(array), |parent, number| child(&parent, number))
}

/// A field is null wherever its struct is.
fn child(parent: &ArrayRef, number: usize) -> Result<ArrayRef> {
    let child = parent.as_struct_opt().and_then(|parent| parent.columns().get(number));
    let child = child.ok_or_else(|| error!(Malformed, "the struct lacks a field"))?;
    if parent.null_count() == 0 || child.data_type().is_null() {
        return Ok(Arc::clone(child));
    }
    let nulls = NullBuffer::union(parent.nulls(), child.nulls());
    Ok(make_array(child.to_data().into_builder().nulls(nulls).build().map_err(malformed)?))
}
