//! A column as one tensor, whose first axis is the rows of all its chunks.

use super::column::Column;
use super::leaf::Leaf;
use super::table::Chunks;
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
    let (rows, mut descent) = (column.table.rows(), column.descent());
    if rows > 0 && descent.lens.contains(&None) {
        column.leaf(&column.chunks().containing(0)?.1, 0, &mut descent)?;
    }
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
            row = joined.leaf(chunks.as_mut(), row)?.1;
        }
    }
    Ok(LazyTensor::computed(entry, joined))
}

impl Joined {
    fn row_elements(&self) -> usize {
        self.shape.iter().skip(1).product()
    }

    /// The elements of the chunk that has this row, and the row after that chunk.
    fn leaf(&self, chunks: &mut dyn Chunks, row: usize) -> Result<(Leaf, usize)> {
        let (first_row, chunk) = chunks.containing(row)?;
        let mut descent = self.column.descent();
        descent.lens.clone_from(&self.lens);
        let leaf = self.column.leaf(&chunk, first_row, &mut descent)?;
        let rows = first_row..first_row + chunk.len();
        if leaf.dtype.width().is_none() {
            let (bytes, offsets) = (
                leaf.byte_len(),
                self.shape.iter().product::<usize>().saturating_mul(size_of::<i64>()),
            );
            self.column.expansion.limits.check_tensor(bytes)?;
            self.column
                .expansion
                .limits
                .check_tensor(self.column.count(rows.clone(), bytes)?.saturating_sub(offsets))?;
        }
        Ok((Leaf { first: first_row * self.row_elements(), ..leaf }, rows.end))
    }
}

impl Source for Joined {
    fn whole(&self) -> Result<Option<Elements<'static>>> {
        let rows = self.column.table.rows();
        if rows == 0 || !self.column.table.is_in_memory() {
            return Ok(None);
        }
        let whole = self.leaf(self.column.chunks().as_mut(), 0).and_then(|(leaf, end)| {
            (end == rows).then(|| leaf.elements(|at| index_of(&self.shape, at))).transpose()
        });
        whole.map_err(|error| self.column.locate(error))
    }

    fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        let (mut chunks, mut current) = (self.column.chunks(), None::<Leaf>);
        let mut piece = move |position: usize| {
            let leaf = match current.take().filter(|leaf| leaf.positions().contains(&position)) {
                Some(leaf) => leaf,
                None => self.leaf(chunks.as_mut(), position / self.row_elements().max(1))?.0,
            };
            current.insert(leaf).piece(position, |at| index_of(&self.shape, at))
        };
        Ok(in_pieces(self.column.column_type.dtype.width().unwrap_or(1), move |elements| {
            Ok((elements.start, piece(elements.start).map_err(|error| self.column.locate(error))?))
        }))
    }

    fn is_slow_to_read(&self) -> bool {
        self.column.table.is_slow_to_read()
    }

    fn place_bytes(&self) -> usize {
        if self.column.table.is_in_memory() { size_of::<Leaf>() } else { SLOW_READING_BYTES }
    }
}
