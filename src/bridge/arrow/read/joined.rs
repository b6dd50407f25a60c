//! A column as one tensor, whose first axis is the rows of all its chunks.

use std::ops::Range;

use arrow_array::ArrayRef;

use super::column::Column;
use super::leaf::Leaf;

use crate::base::{Result, index_of};
use crate::lazy::{Cursor, LazyTensor, SLOW_READING_BYTES, Source, in_pieces};
use crate::tensor::Labels;
use crate::tensor::elements::Elements;

struct Joined {
    column: Column,
    /// The length that each level of a row's lists must have.
    lens: Vec<Option<usize>>,
    /// The shape in which the elements lie, with the rows first.
    shape: Vec<usize>,
}

/// With `verify`, a null or a ragged list is found now, and not when the elements are read.
pub(super) fn open(
    column: Column,
    first_axis: &str,
    labels: Labels,
    verify: bool,
) -> Result<LazyTensor<'static>> {
    let (rows, descent) = (column.table.rows(), column.learned_descent()?);
    let row_shape = column.row_shape(&descent, None, 0)?;
    let entry = column.entry(Some((rows, first_axis)), &row_shape, labels)?;
    column.expansion.limits.check_layout(&entry.layout)?;
    // Elements of variable length are counted as they come, and only their offsets now.
    let width = entry.dtype.width().unwrap_or(size_of::<i64>());
    column.count(0..0, entry.layout.element_count().saturating_mul(width))?;
    if let Some(values) = column.stored_values() {
        return LazyTensor::stored(entry, values);
    }
    let joined =
        Joined { column, lens: descent.lens, shape: [&[rows], row_shape.as_slice()].concat() };
    // Nothing else would ever read a tensor without elements.
    if verify || entry.layout.element_count() == 0 {
        let (mut chunks, mut row) = (joined.column.chunks(), 0);
        while row < rows {
            row = joined.leaf(&chunks.containing(row)?, row..rows)?.1;
        }
    }
    Ok(LazyTensor::computed(entry, joined))
}

impl Joined {
    fn row_elements(&self) -> usize {
        self.shape.iter().skip(1).product()
    }

    /// The elements of a chunk that has the first of the wanted rows, and the row that follows them. A
    /// fault in a row that is not wanted doesn't matter.
    fn leaf(
        &self,
        (first_row, chunk): &(usize, ArrayRef),
        wanted: Range<usize>,
    ) -> Result<(Leaf, usize)> {
        let leaf_of = |rows: &Range<usize>| {
            let mut descent = self.column.descent();
            descent.lens.clone_from(&self.lens);
            let own = chunk.slice(rows.start - *first_row, rows.len());
            self.column.leaf(&own, rows.start, &mut descent)
        };
        let all = *first_row..*first_row + chunk.len();
        let (leaf, rows) = match leaf_of(&all) {
            Ok(leaf) => (leaf, all),
            Err(_) => {
                let rows = wanted.start..wanted.end.min(all.end);
                (leaf_of(&rows)?, rows)
            }
        };
        if leaf.dtype.width().is_none() {
            let (limits, bytes) = (&self.column.expansion.limits, leaf.byte_len());
            limits.check_tensor(bytes)?;
            // The count so far includes the offsets of all elements, which the limit is not about.
            let offsets = self.shape.iter().product::<usize>().saturating_mul(size_of::<i64>());
            limits.check_tensor(self.column.count(rows.clone(), bytes)?.saturating_sub(offsets))?;
        }
        Ok((Leaf { first: rows.start * self.row_elements(), ..leaf }, rows.end))
    }
}

impl Source for Joined {
    fn whole(&self) -> Result<Option<Elements<'static>>> {
        let rows = self.column.table.rows();
        if rows == 0 || !self.column.table.is_in_memory() {
            return Ok(None);
        }
        // A cursor tells of a fault, if it lies in the rows that are read.
        let chunk = self.column.chunks().containing(0);
        let leaf =
            chunk.and_then(|chunk| self.leaf(&chunk, 0..rows)).ok().filter(|(_, end)| *end == rows);
        let whole = leaf.map(|(leaf, _)| leaf.elements(|at| index_of(&self.shape, at)));
        whole.transpose().map_err(|error| self.column.locate(error))
    }

    fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        let (mut chunks, mut current) = (self.column.chunks(), None::<Leaf>);
        let mut announced = 0..0;
        let mut piece = move |wanted: &Range<usize>| {
            let (position, row) = (wanted.start, self.row_elements().max(1));
            let rows = position / row..wanted.end.div_ceil(row);
            if wanted.start < announced.start || wanted.end > announced.end {
                self.column.will_read(rows.clone());
                announced = wanted.clone();
            }
            let leaf = match current.take().filter(|leaf| leaf.positions().contains(&position)) {
                Some(leaf) => leaf,
                None => self.leaf(&chunks.containing(rows.start)?, rows)?.0,
            };
            current.insert(leaf).piece(position, |at| index_of(&self.shape, at))
        };
        Ok(in_pieces(self.column.column_type.dtype.width().unwrap_or(1), move |elements| {
            Ok((elements.start, piece(&elements).map_err(|error| self.column.locate(error))?))
        }))
    }

    fn next_cut(&self, position: usize) -> Option<usize> {
        let row = self.row_elements().max(1);
        Some(self.column.table.next_cut(position.div_ceil(row))? * row)
    }

    fn is_slow_to_read(&self) -> bool {
        self.column.table.is_slow_to_read()
    }

    fn place_bytes(&self) -> usize {
        if self.column.table.is_in_memory() { size_of::<Leaf>() } else { SLOW_READING_BYTES }
    }
}
