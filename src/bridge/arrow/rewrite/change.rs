//! Changes some rows of a column, and leaves their nulls where they are.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{Array, ArrayRef, DictionaryArray, LargeListArray, UInt64Array, make_array};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field};

use super::View;
use super::rows::{copied, picked};
use crate::base::{Result, Storage, error, index_of, reserved_vec};
use crate::bridge::arrow::read::column::Column;
use crate::bridge::arrow::read::leaf::Leaf;
use crate::bridge::arrow::read::lists::list_parts;
use crate::bridge::arrow::read::nulls::whole_items;
use crate::bridge::arrow::read::structs::only_field;
use crate::bridge::arrow::{malformed, types};
use crate::lazy::LazyTensor;
use crate::ops::{Changes, RowChange};
use crate::tensor::{Entry, Labels, Metadata, Tensor};

pub(super) struct ColumnChange {
    pub column: Column,
    /// The number of structs that it lies in.
    pub depth: usize,
    /// The length of the first row's lists at each level, and the shape in which its elements lie.
    pub lens: Vec<Option<usize>>,
    pub row_shape: Vec<usize>,
    /// If the rows are laid out anew: the moves, and the length of the new lists at each level.
    pub layout: Option<(RowChange, Vec<usize>)>,
    pub cast: Option<Cast>,
}

/// What is done to each element by itself.
pub(super) struct Cast {
    pub changes: Arc<Changes>,
    /// Whether the changes are meant for this column.
    pub is_chosen: bool,
    pub unpacks: bool,
    /// The column's metadata, which may say what its numbers mean, such as a scale.
    pub metadata: Option<Arc<Metadata>>,
}

impl ColumnChange {
    /// These rows of a chunk that starts at the row `first`, changed.
    pub fn apply(&self, chunk: &ArrayRef, first: usize, runs: &[Range<usize>]) -> Result<ArrayRef> {
        let changed = |runs: &[Range<usize>]| {
            self.changed(&copied(chunk, runs)?, first + runs.first().map_or(0, |run| run.start))
        };
        changed(runs).or_else(|error| {
            // The error counts only the rows that were passed in. To name the row of the table, it is found by bisection and
            // changed by itself.
            let all = Vec::from_iter(runs.iter().cloned().flatten().map(|at| at..at + 1));
            let mut suspects = all.as_slice();
            while suspects.len() > 1 && !error.is_failed_work() {
                let (early, late) = suspects.split_at(suspects.len() / 2);
                suspects = if changed(early).is_err() { early } else { late };
            }
            changed(suspects).and(Err(error))
        })
    }

    fn changed(&self, chunk: &ArrayRef, first_row: usize) -> Result<ArrayRef> {
        let mut chunk = Arc::clone(chunk);
        if self.layout.is_some() || self.column.fill.is_some() {
            let rows = only_field(&chunk, self.depth)?;
            if self.layout.is_some() || whole_items(&rows).is_some() {
                chunk = within_structs(&chunk, self.depth, self.laid_out(&rows, first_row)?)?;
            }
        }
        let Some(cast) = &self.cast else { return Ok(chunk) };
        let all = std::iter::once(0..chunk.len()).collect();
        self.with_cast(cast, &chunk, all).map_err(|error| {
            let Some(&[element]) = error.cell() else { return error };
            let shape = self.layout.as_ref().map_or(&self.row_shape, |(_, lens)| lens);
            let is_regular = element < shape.iter().product();
            let within = if is_regular { index_of(shape, element) } else { vec![element] };
            error.at_element([vec![first_row], within].concat())
        })
    }

    /// The rows with their nulls filled or their elements moved, for which they must all have one shape.
    fn laid_out(&self, rows: &ArrayRef, first_row: usize) -> Result<ArrayRef> {
        let nulls = rows
            .logical_nulls()
            .filter(|nulls| nulls.null_count() > 0 && self.column.fill.is_none());
        if nulls.as_ref().is_some_and(|nulls| nulls.null_count() == rows.len()) {
            return Ok(arrow_array::new_null_array(&DataType::Null, rows.len()));
        }
        let valid = nulls
            .as_ref()
            .map(|nulls| Vec::from_iter(nulls.valid_slices().map(|(start, end)| start..end)));
        let valid = valid.map_or_else(|| Ok(Arc::clone(rows)), |runs| picked(rows, &runs))?;

        let mut descent = self.column.descent();
        (descent.lens, descent.takes_null_elements) = (self.lens.clone(), true);
        let leaf = self.column.leaf(&valid, first_row, &mut descent)?;
        let (values, lens) = match &self.layout {
            Some((moves, lens)) => (self.moved(leaf, valid.len(), moves)?, lens.clone()),
            None => (leaf.array, descent.shape()),
        };
        self.in_lists(values, valid.len(), &lens, nulls)
    }

    /// The elements after the moves. A tensor can't have nulls, so with those, and with strings, it is their positions that
    /// are moved, and the result looks them up.
    fn moved(&self, leaf: Leaf, rows: usize, moves: &RowChange) -> Result<ArrayRef> {
        let shape = [&[rows], self.row_shape.as_slice()].concat();
        let order = self.column.column_type.extension.order(&self.row_shape)?;
        let order = Vec::from_iter([0].into_iter().chain(order.iter().map(|axis| axis + 1)));
        let moved = |tensor: Tensor<'static>| {
            moves
                .apply(LazyTensor::from(tensor).transpose(&order)?)?
                .element_bytes()?
                .into_storage()
        };
        if let Some(width) = leaf.dtype.width().filter(|_| leaf.array.logical_null_count() == 0) {
            let elements = leaf.elements(|at| index_of(&shape, at))?;
            let tensor =
                Tensor::from_parts(Entry::new(leaf.dtype, shape.as_slice().into())?, elements)?;
            return fixed_array(moved(tensor)?, width, None);
        }
        let mut positions = reserved_vec(leaf.array.len())?;
        positions.extend(0..leaf.array.len() as u64);
        let positions = moved(Tensor::from_vec(&shape, positions)?)?;
        looked_up(
            UInt64Array::from(bytemuck::pod_collect_to_vec::<u8, u64>(positions.bytes())),
            leaf.array,
        )
    }

    /// Puts the elements of this many valid rows into lists, with null rows between them.
    fn in_lists(
        &self,
        mut items: ArrayRef,
        rows: usize,
        lens: &[usize],
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let all_rows = 0..nulls.as_ref().map_or(rows, NullBuffer::len);
        let Some((outer_len, inner)) = lens.split_first() else {
            if nulls.is_none() {
                return Ok(items);
            }
            let mut positions = 0..;
            return looked_up(
                all_rows.map(|row| is_valid(row).then(|| positions.next()).flatten()).collect(),
                items,
            );
        };
        let lists = |offsets, items: ArrayRef, nulls| -> Result<ArrayRef> {
            let item = Field::new_list_field(items.data_type().clone(), true);
            Ok(Arc::new(
                LargeListArray::try_new(item.into(), offsets, items, nulls).map_err(malformed)?,
            ))
        };
        for (level, len) in inner.iter().enumerate().rev() {
            let count =
                lens.iter().take(level + 1).fold(rows, |count, len| count.saturating_mul(*len));
            self.column
                .expansion
                .limits
                .check_expansion(0, count.saturating_mul(size_of::<i64>()))?;
            items = lists(OffsetBuffer::from_repeated_length(*len, count), items, None)?;
        }
        let offsets = OffsetBuffer::from_lengths(
            all_rows.map(|row| if is_valid(row) { *outer_len } else { 0 }),
        );
        lists(offsets, items, nulls.clone())
    }

    /// The same array with its elements cast. Only the `live` items count, since anything may lie under a null.
    fn with_cast(
        &self,
        cast: &Cast,
        array: &ArrayRef,
        live: Vec<Range<usize>>,
    ) -> Result<ArrayRef> {
        let (view, mut valid) = (View::new(array), Vec::new());
        for items in live {
            view.for_each_run(items, |run, is_valid| {
                valid.extend(is_valid.then_some(run));
                Ok(())
            })?;
        }
        if let Some((values, range_of)) = list_parts(array) {
            let live = merged(valid.into_iter().flatten().map(range_of).collect());
            with_child(array, 0, &self.with_cast(cast, values, live)?)
        } else if let Some(fields) = array.as_struct_opt() {
            let place = fields.fields().find("data").map_or(0, |(place, _)| place);
            with_child(array, place, &self.with_cast(cast, fields.column(place), valid)?)
        } else if array.data_type().is_null() {
            Ok(Arc::clone(array))
        } else {
            self.cast_values(cast, array, &valid)
        }
    }

    fn cast_values(
        &self,
        cast: &Cast,
        array: &ArrayRef,
        live: &[Range<usize>],
    ) -> Result<ArrayRef> {
        let leaf =
            Leaf { array: picked(array, live)?, dtype: self.column.column_type.dtype, first: 0 };
        let labels = Labels { metadata: cast.metadata.clone(), ..Labels::default() }.shared();
        let entry = Entry { labels, ..Entry::new(leaf.dtype, [leaf.array.len()][..].into())? };
        let tensor =
            cast.apply(Tensor::from_parts(entry, leaf.elements(|at| vec![at])?)?.into())?;
        let (width, dense) = (tensor.layout().width(), tensor.element_bytes()?.into_storage()?);
        if leaf.array.len() == array.len() {
            return fixed_array(dense, width, None);
        }
        let spread = Storage::filled(array.len() * width, |all| {
            let mut rest = dense.bytes();
            for run in live {
                let room = all.get_mut(run.start * width..run.end * width).unwrap_or_default();
                room.copy_from_slice(rest.split_off(..room.len()).unwrap_or_default());
            }
            Ok(())
        });
        fixed_array(spread?, width, array.logical_nulls())
    }
}

impl Cast {
    fn apply<'a>(&self, tensor: LazyTensor<'a>) -> Result<LazyTensor<'a>> {
        let tensor = if self.unpacks { tensor.unpacked()? } else { tensor };
        if self.is_chosen { self.changes.with_cast(tensor) } else { Ok(tensor) }
    }
}

/// Elements as opaque bytes. That will do for the writers, which take the type from the output's field.
fn fixed_array(bytes: Storage<'_>, width: usize, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let array =
        ArrayData::builder(DataType::FixedSizeBinary(width as i32)).len(bytes.len() / width);
    let array = array.nulls(nulls).add_buffer(bytes.into_bytes().into());
    Ok(make_array(array.build().map_err(malformed)?))
}

fn looked_up(positions: UInt64Array, values: ArrayRef) -> Result<ArrayRef> {
    Ok(Arc::new(DictionaryArray::<UInt64Type>::try_new(positions, values).map_err(malformed)?))
}

/// The items that the ranges cover, each once and in order.
fn merged(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        if touches {
            last.end = last.end.max(next.end);
        }
        touches
    });
    ranges
}

/// The same structs around other rows.
fn within_structs(chunk: &ArrayRef, depth: usize, rows: ArrayRef) -> Result<ArrayRef> {
    match chunk.as_struct_opt().filter(|_| depth > 0) {
        Some(fields) => with_child(chunk, 0, &within_structs(fields.column(0), depth - 1, rows)?),
        None => Ok(rows),
    }
}

fn with_child(parent: &ArrayRef, place: usize, child: &ArrayRef) -> Result<ArrayRef> {
    let (parent, mut places) = (parent.to_data(), 0..);
    let data_type =
        types::map_children(parent.data_type(), |old| match places.next() == Some(place) {
            true => Field::new(old.name(), child.data_type().clone(), true),
            false => old.clone(),
        });
    let mut children = parent.child_data().to_vec();
    *children.get_mut(place).ok_or_else(|| error!(Malformed, "an array lacks a child"))? =
        child.to_data();
    let changed = parent.into_builder().data_type(data_type).child_data(children);
    Ok(make_array(changed.build().map_err(malformed)?))
}
