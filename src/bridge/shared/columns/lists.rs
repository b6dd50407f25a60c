//! From nested Arrow lists to their lengths and their leaves.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, GenericListArray, OffsetSizeTrait};
use arrow_schema::DataType;

use crate::base::error::{Error, Result, error};
use crate::base::layout::claimed_shape;
use crate::base::limits::Limits;

pub(super) fn in_row(error: Error, row: usize) -> Error {
    error.within(format_args!("row {row}"))
}

/// The length of the lists at each level, and the leaves below them.
type Flattened = (Vec<usize>, Vec<ArrayRef>);

/// The shape that a row of a variable-shape column states, and its data.
pub(super) fn variable_shape_row(row: &ArrayRef, index: usize) -> Result<(Vec<usize>, Flattened)> {
    flatten(vec![Arc::clone(row)], index)?;
    let child =
        |name| flatten(row.as_struct().column_by_name(name).into_iter().cloned().collect(), index);
    let sizes = child("shape")?.1;
    let sizes = sizes.first().map_or(&[][..], |sizes| sizes.as_primitive::<Int32Type>().values());
    let shape = claimed_shape(sizes.iter().copied(), &Limits::new());
    Ok((shape.map_err(|error| in_row(error, index))?.into_vec(), child("data")?))
}

/// Goes down through lists of one length a level. `first_row` is the row that `level` starts at.
pub(super) fn flatten(mut level: Vec<ArrayRef>, first_row: usize) -> Result<Flattened> {
    let (mut lists, mut items_a_row) = (Vec::new(), 1usize);
    loop {
        let (mut below, mut len, mut done) = (Vec::new(), None, 0usize);
        for array in &level {
            let at_item = |error, item: usize| {
                in_row(error, first_row + done.saturating_add(item) / items_a_row.max(1))
            };
            let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
            if let Some(item) = nulls.and_then(|nulls| nulls.iter().position(|is_valid| !is_valid))
            {
                return Err(at_item(error!(Unsupported, "a tensor can't hold a null"), item));
            }
            let values = match array.data_type() {
                DataType::FixedSizeList(..) => {
                    let list = array.as_fixed_size_list();
                    let size = *len.insert(list.value_length() as usize);
                    Some(Ok(list.values().slice(0, list.len() * size)))
                }
                DataType::List(_) => Some(equal_lists(array.as_list::<i32>(), &mut len)),
                DataType::LargeList(_) => Some(equal_lists(array.as_list::<i64>(), &mut len)),
                _ => None,
            };
            below.extend(values.transpose().map_err(|(error, item)| at_item(error, item))?);
            done = done.saturating_add(array.len());
        }
        if below.is_empty() {
            return Ok((lists, level));
        }
        lists.push(len.unwrap_or(0));
        items_a_row = items_a_row.saturating_mul(len.unwrap_or(0));
        level = below;
    }
}

/// The values of lists that all have the length `len`, which the first list sets.
fn equal_lists<O: OffsetSizeTrait>(
    lists: &GenericListArray<O>,
    len: &mut Option<usize>,
) -> Result<ArrayRef, (Error, usize)> {
    for (item, own) in lists.offsets().lengths().enumerate() {
        let len = *len.get_or_insert(own);
        if own != len {
            return Err((
                error!(Unsupported, "the lists are ragged: {own} items after {len}"),
                item,
            ));
        }
    }
    let start = lists.value_offsets().first().map_or(0, |start| start.as_usize());
    Ok(lists.values().slice(start, lists.len() * len.unwrap_or(0)))
}
