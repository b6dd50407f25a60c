//! A table without the rows that have a null in some of its columns.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, cast::AsArray};
use arrow_buffer::{BooleanBuffer, NullBuffer, bit_util};

use super::allowance::Allowance;
use super::column_type::is_spark_vector;
use super::lists::{copy_of_runs, list_parts};
use super::table::{CachedChunks, Chunks, Sizes, Table, no_row};
use crate::base::{Expansion, Result, WarningKind, check_cancelled, resize};
use crate::bridge::arrow::{in_column, without_panic};
use crate::codec::Reading;

/// The rows that are kept are counted ahead for blocks of this many.
const BLOCK_ROWS: usize = 4096;

/// Rows of this size are not worth copying together.
const LONG_ROW_BYTES: usize = 1024;

/// `columns` has the index and the name of each column whose nulls count.
pub(super) fn without_null_rows(
    table: Arc<dyn Table>,
    columns: &[(usize, &str)],
    reading: &mut Reading,
) -> Result<Arc<dyn Table>> {
    let Some(is_kept) = rows_without_nulls(&table, columns, 0..table.rows(), reading)? else {
        return Ok(table);
    };
    let mut kept_before = vec![0];
    for start in (0..is_kept.len()).step_by(BLOCK_ROWS) {
        let block = is_kept.slice(start, BLOCK_ROWS.min(is_kept.len() - start));
        kept_before.push(kept_before.last().unwrap_or(&0) + block.count_set_bits());
    }
    Ok(Arc::new(KeptRows { table, is_kept, kept_before }))
}

/// Which rows have no null in these columns, unless that is all of them. A warning tells of the others.
pub(in crate::bridge::arrow) fn rows_without_nulls(
    table: &Arc<dyn Table>,
    columns: &[(usize, &str)],
    searched: Range<usize>,
    reading: &mut Reading,
) -> Result<Option<BooleanBuffer>> {
    let (rows, mut bits) = (table.rows(), Vec::new());
    // This reading counts by itself, since the columns are counted again when they are opened.
    let allowance = Allowance::new(table.stored_len(), Expansion::new(reading.options.limits));
    for (column, name) in columns {
        let locate = |error| in_column(error, name);
        let Sizes { stored, inflated, .. } = table.sizes(*column).map_err(locate)?;
        allowance.add(stored, inflated.max(rows)).map_err(locate)?;
        let mut start = searched.start;
        let mut chunks = announced(table, *column, &searched);
        while let Some((first, whole)) =
            next_nulls(&mut *chunks, start..searched.end).map_err(locate)?
        {
            resize(&mut bits, rows.div_ceil(8))?;
            (!whole.inner()).set_indices().for_each(|at| bit_util::set_bit(&mut bits, first + at));
            start = first + whole.len();
        }
    }
    if bits.is_empty() {
        return Ok(None);
    }
    bits.iter_mut().for_each(|byte| *byte = !*byte);
    let is_kept = BooleanBuffer::new(bits.into(), 0, rows);
    let rows = searched.len();
    let dropped = rows - is_kept.slice(searched.start, rows).count_set_bits();
    reading.warnings.add_about(WarningKind::RowsDropped, [format!("{dropped} of {rows}")]);
    Ok(Some(is_kept))
}

pub(in crate::bridge::arrow) fn has_nulls(
    table: &Arc<dyn Table>,
    column: usize,
    rows: Range<usize>,
) -> Result<bool> {
    Ok(next_nulls(&mut *announced(table, column, &rows), rows)?.is_some())
}

fn announced(table: &Arc<dyn Table>, column: usize, rows: &Range<usize>) -> Box<dyn Chunks> {
    table.will_read(column, rows.clone());
    Arc::clone(table).chunks(column)
}

/// Finds the first chunk among these rows that has a null. It gives the chunk's first row, and its [`whole_items`].
fn next_nulls(
    chunks: &mut dyn Chunks,
    mut rows: Range<usize>,
) -> Result<Option<(usize, NullBuffer)>> {
    while !rows.is_empty() {
        check_cancelled()?;
        let (first, chunk) = chunks.containing(rows.start)?;
        if let Some(whole) = whole_items(&chunk) {
            return Ok(Some((first, whole)));
        }
        rows.start = first + chunk.len();
    }
    Ok(None)
}

/// Which items have no null, in themselves or in their lists and structs, unless that is all of them.
pub(in crate::bridge::arrow) fn whole_items(array: &ArrayRef) -> Option<NullBuffer> {
    let within = if let Some((values, range_of)) = list_parts(array) {
        whole_items(values).map(|values| {
            let is_whole = |at| {
                let range = range_of(at);
                values.slice(range.start, range.len()).null_count() == 0
            };
            NullBuffer::new(BooleanBuffer::collect_bool(array.len(), is_whole))
        })
    } else {
        let mut fields = array.as_struct_opt().map_or(&[][..], |fields| fields.columns());
        if is_spark_vector(array.data_type()) {
            // A dense vector has its values in the last field, and nulls in the two before it.
            fields = fields.last().map_or(fields, std::slice::from_ref);
        }
        fields
            .iter()
            .fold(None, |all, field| NullBuffer::union(all.as_ref(), whole_items(field).as_ref()))
    };
    NullBuffer::union(array.logical_nulls().as_ref(), within.as_ref())
        .filter(|whole| whole.null_count() > 0)
}

struct KeptRows {
    table: Arc<dyn Table>,
    is_kept: BooleanBuffer,
    /// The number of rows that are kept before each block, and in all.
    kept_before: Vec<usize>,
}

impl KeptRows {
    fn stored_row(&self, row: usize) -> Option<usize> {
        let block = self.kept_before.partition_point(|before| *before <= row) - 1;
        let (start, before) = (block * BLOCK_ROWS, self.kept_before.get(block)?);
        let rest = self.is_kept.slice(start, self.is_kept.len().checked_sub(start)?);
        rest.set_indices().nth(row - before).map(|at| start + at)
    }

    /// A chunk is a run of rows that are all kept, so that nothing is copied, unless runs are short.
    fn chunk(&self, stored: &mut CachedChunks, row: usize) -> Result<(usize, ArrayRef)> {
        let stored_row = self.stored_row(row).ok_or_else(|| no_row(row))?;
        let (first, chunk) = stored.containing(stored_row)?;
        let (start, len) = (stored_row - first, chunk.len());
        let is_kept = self.is_kept.slice(first, len);
        if is_kept.count_set_bits() == len {
            return Ok((self.count_before(first), Arc::clone(chunk)));
        } else if chunk.get_buffer_memory_size() / len >= LONG_ROW_BYTES {
            let run =
                is_kept.slice(start, len - start).set_slices().next().map_or(1, |(_, end)| end);
            return Ok((row, chunk.slice(start, run)));
        }
        let block = is_kept.slice(start, BLOCK_ROWS.min(len - start));
        let runs = block.set_slices().map(|(from, to)| start + from..start + to);
        without_panic(|| Ok((row, copy_of_runs(chunk, runs)?)))
    }

    fn count_before(&self, stored_row: usize) -> usize {
        let within =
            self.is_kept.slice(stored_row - stored_row % BLOCK_ROWS, stored_row % BLOCK_ROWS);
        self.kept_before.get(stored_row / BLOCK_ROWS).unwrap_or(&0) + within.count_set_bits()
    }
}

impl Table for KeptRows {
    fn rows(&self) -> usize {
        self.kept_before.last().copied().unwrap_or(0)
    }

    fn stored_len(&self) -> usize {
        self.table.stored_len()
    }

    fn sizes(&self, column: usize) -> Result<Sizes> {
        self.table.sizes(column)
    }

    fn chunks(self: Arc<Self>, column: usize) -> Box<dyn Chunks> {
        let mut stored = CachedChunks::new(Arc::clone(&self.table).chunks(column));
        Box::new(move |row| self.chunk(&mut stored, row))
    }

    fn will_read(&self, column: usize, rows: Range<usize>) {
        let stored = |row| self.stored_row(row).unwrap_or(self.table.rows());
        self.table.will_read(column, stored(rows.start)..stored(rows.end));
    }

    fn is_slow_to_read(&self) -> bool {
        self.table.is_slow_to_read()
    }
}
