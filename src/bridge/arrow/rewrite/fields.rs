//! The field of a column after its changes.

use std::sync::Arc;

use arrow_schema::{DataType, Field};

use crate::base::{Columns, Result, Rows};
use crate::bridge::arrow::write::field;
use crate::bridge::arrow::{EXTENSION_PREFIX, types};
use crate::codec::{Column, keys};
use crate::dtype::DType;
use crate::lazy::LazyTensor;
use crate::tensor::Metadata;

/// The keys that say how a column holds its tensors.
fn is_about_layout(key: &str) -> bool {
    key.starts_with(EXTENSION_PREFIX)
        || [keys::DTYPE, keys::DIM_NAMES, keys::FIRST_AXIS].contains(&key)
}

/// The same lists around elements of another dtype. Only a tensor type at the top keeps its extension.
pub(super) fn with_dtype(old: &Field, dtype: DType, is_tensor_type: bool) -> Field {
    let mut new = with_leaf(old, &types::leaf_type(dtype), is_tensor_type);
    new.metadata_mut().remove(keys::DTYPE);
    if types::dtype_of(&types::leaf_type(dtype)).ok() != Some(dtype) {
        new.metadata_mut().insert(keys::DTYPE, dtype.name());
    }
    new
}

fn with_leaf(old: &Field, leaf: &DataType, keeps_extension: bool) -> Field {
    let data_type = match old.data_type() {
        shaped @ DataType::Struct(_) => {
            types::map_children(shaped, |child| match child.name() == "data" {
                true => with_leaf(child, leaf, false),
                false => child.clone(),
            })
        }
        lists if types::item_of(lists).is_some() => {
            types::map_children(lists, |item| with_leaf(item, leaf, false))
        }
        _ => leaf.clone(),
    };
    let mut new =
        Field::new(old.name(), data_type, old.is_nullable()).with_metadata(old.metadata().clone());
    new.metadata_mut().retain(|key, _| keeps_extension || !key.starts_with(EXTENSION_PREFIX));
    new
}

/// A field that is made anew for this tensor, and the length of its lists at each level. It may have nulls where the
/// old one could, and lists of any length stay such.
pub(super) fn laid_out(
    old: &Field,
    tensor: &LazyTensor<'_>,
    style: Columns,
) -> Result<(Field, Vec<usize>)> {
    let row_shape = tensor.shape().get(1..).unwrap_or_default();
    let column = Column {
        name: old.name().clone(),
        dtype: tensor.dtype(),
        rows: Rows::FirstAxis,
        row_shape: row_shape.iter().copied().map(Some).collect(),
        dim_names: tensor.dim_names().map(|name| name.unwrap_or_default().into()).collect(),
        style,
    };
    let mut metadata = Metadata::from(old.metadata().clone());
    metadata.retain(|key, _| !is_about_layout(key));
    let mut new = field(&column, metadata, style)?.with_nullable(old.is_nullable());
    if types::children(old.data_type())
        .iter()
        .any(|child| types::any_field(child, Field::is_nullable))
    {
        new = types::with_nullable_children(&new);
    }
    Ok(match style {
        Columns::Tensor if !row_shape.is_empty() => (new, vec![row_shape.iter().product()]),
        _ => (with_lists_like(&new, old.data_type()), row_shape.into()),
    })
}

/// The new field with lists of any length in the place of its fixed-size ones, if the old type had such.
fn with_lists_like(new: &Field, old: &DataType) -> Field {
    let DataType::FixedSizeList(item, _) = new.data_type() else { return new.clone() };
    let item = Arc::new(with_lists_like(item, old));
    match old {
        DataType::List(_) => new.clone().with_data_type(DataType::List(item)),
        DataType::LargeList(_) => new.clone().with_data_type(DataType::LargeList(item)),
        _ => new.clone(),
    }
}

/// A struct that has only one field, that field, and so on for `depth` levels.
pub(super) fn chain(outermost: &Field, depth: usize) -> Vec<&Field> {
    let chain = std::iter::successors(Some(outermost), |field| {
        types::children(field.data_type()).pop().map(Arc::as_ref)
    });
    chain.take(depth + 1).collect()
}

/// A field within these structs, which then have no other.
pub(super) fn within(structs: &[&Field], own: Field) -> Field {
    structs.iter().rfold(own, |inner, outer| {
        Field::clone(outer).with_data_type(DataType::Struct(vec![inner].into()))
    })
}
