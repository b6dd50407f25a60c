//! A column as one tensor, whose first axis is the rows of all its chunks.

use super::column::Column;
use super::leaf::Leaf;
use super::table::Chunks;
use crate::base::{Result, index_of};
use crate::lazy::{Cursor, LazyTensor, SLOW_READING_BYTES, Source, in_pieces};
use crate::tensor::Labels;
use crate::tensor::cells::Cells;

struct Joined {
    column: Column,
    /// Of the lists of each row.
    lens: Vec<Option<usize>>,
    /// As the cells lie, with the rows first.
    shape: Vec<usize>,
}

/// With `verify`, a null or a ragged list is found now, and not when the cells are read.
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
    // Cells of variable length are counted as they come, and only their offsets now.
    let width = entry.dtype.width().unwrap_or(size_of::<i64>());
    column.count(0..0, entry.layout.cells().saturating_mul(width))?;
    if let Some(values) = column.stored_values() {
        return LazyTensor::stored(entry, values);
    }
    let joined =
        Joined { column, lens: descent.lens, shape: [&[rows], row_shape.as_slice()].concat() };
    // Nothing else would ever read a tensor without cells.
    if verify || entry.layout.cells() == 0 {
        let (mut chunks, mut row) = (joined.column.chunks(), 0);
        while row < rows {
            row = joined.leaf(chunks.as_mut(), row)?.1;
        }
    }
    Ok(LazyTensor::made(entry, joined))
}

impl Joined {
    fn row_cells(&self) -> usize {
        self.shape.iter().skip(1).product()
    }

    /// The cells of the chunk that has this row, and the row after that chunk.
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
        Ok((Leaf { first: first_row * self.row_cells(), ..leaf }, rows.end))
    }
}

impl Source for Joined {
    fn whole(&self) -> Result<Option<Cells<'static>>> {
        let rows = self.column.table.rows();
        if rows == 0 || !self.column.table.is_in_memory() {
            return Ok(None);
        }
        let whole = self.leaf(self.column.chunks().as_mut(), 0).and_then(|(leaf, end)| {
            (end == rows).then(|| leaf.cells(|at| index_of(&self.shape, at))).transpose()
        });
        whole.map_err(|error| self.column.blame(error))
    }

    fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        let (mut chunks, mut current) = (self.column.chunks(), None::<Leaf>);
        let mut piece = move |position: usize| {
            let leaf = match current.take().filter(|leaf| leaf.positions().contains(&position)) {
                Some(leaf) => leaf,
                None => self.leaf(chunks.as_mut(), position / self.row_cells().max(1))?.0,
            };
            current.insert(leaf).piece(position, |at| index_of(&self.shape, at))
        };
        Ok(in_pieces(self.column.column_type.dtype.width().unwrap_or(1), move |cells| {
            Ok((cells.start, piece(cells.start).map_err(|error| self.column.blame(error))?))
        }))
    }

    fn is_slow_to_read(&self) -> bool {
        self.column.table.is_slow_to_read()
    }

    fn place_bytes(&self) -> usize {
        if self.column.table.is_in_memory() { size_of::<Leaf>() } else { SLOW_READING_BYTES }
    }
}
