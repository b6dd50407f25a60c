//! A table without the rows that have a null in some of its columns.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, cast::AsArray, make_array};
use arrow_buffer::{BooleanBuffer, NullBuffer, bit_util};
use arrow_data::transform::MutableArrayData;

use super::allowance::Allowance;
use super::lists::list_parts;
use super::table::{Chunks, Sizes, Table};
use crate::base::{Error, Expansion, Quoted, Result, WarningKind, check_cancelled, error, resize};
use crate::bridge::arrow::{malformed, without_panic};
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
        let locate = |error: Error| error.in_member(format_args!("column {}", Quoted(name)));
        let Sizes { stored, inflated, .. } = table.sizes(*column).map_err(locate)?;
        allowance.add(stored, inflated.max(rows)).map_err(locate)?;
        table.will_read(*column, searched.clone());
        let (mut chunks, mut row) = (Arc::clone(table).chunks(*column), searched.start);
        while row < searched.end {
            check_cancelled()?;
            let (first, chunk) = chunks.containing(row).map_err(locate)?;
            if let Some(whole) = whole_items(&chunk) {
                resize(&mut bits, rows.div_ceil(8))?;
                (!whole.inner())
                    .set_indices()
                    .for_each(|at| bit_util::set_bit(&mut bits, first + at));
            }
            row = first + chunk.len();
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
    table.will_read(column, rows.clone());
    let (mut chunks, mut row) = (Arc::clone(table).chunks(column), rows.start);
    while row < rows.end {
        check_cancelled()?;
        let (first, chunk) = chunks.containing(row)?;
        if whole_items(&chunk).is_some() {
            return Ok(true);
        }
        row = first + chunk.len();
    }
    Ok(false)
}

/// Which items have no null at any depth, unless that is all of them.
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
        // A dense Spark vector has nulls in its other fields.
        let fields =
            ["data", "shape", "values"].map(|name| array.as_struct_opt()?.column_by_name(name));
        fields
            .into_iter()
            .flatten()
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
        Box::new(KeptChunks {
            stored: Arc::clone(&self.table).chunks(column),
            current: None,
            rows: self,
        })
    }

    fn will_read(&self, column: usize, rows: Range<usize>) {
        let stored = |row| self.stored_row(row).unwrap_or(self.table.rows());
        self.table.will_read(column, stored(rows.start)..stored(rows.end));
    }

    fn is_slow_to_read(&self) -> bool {
        self.table.is_slow_to_read()
    }
}

struct KeptChunks {
    rows: Arc<KeptRows>,
    stored: Box<dyn Chunks>,
    /// The stored chunk that was read last, with its first row.
    current: Option<(usize, ArrayRef)>,
}

impl Chunks for KeptChunks {
    /// A chunk is a run of rows that are all kept, so that nothing is copied, unless runs are short.
    fn containing(&mut self, row: usize) -> Result<(usize, ArrayRef)> {
        let stored_row = self
            .rows
            .stored_row(row)
            .ok_or_else(|| error!(InvalidArgument, "there is no row {row}"))?;
        let current = match self
            .current
            .take()
            .filter(|(first, chunk)| (*first..first + chunk.len()).contains(&stored_row))
        {
            Some(current) => current,
            None => self.stored.containing(stored_row)?,
        };
        let (first, chunk) = self.current.insert(current);
        let is_kept = self.rows.is_kept.slice(*first, chunk.len());
        if is_kept.count_set_bits() == chunk.len() {
            return Ok((self.rows.count_before(*first), Arc::clone(chunk)));
        }
        let (start, len) = (stored_row - *first, chunk.len());
        let rest = is_kept.slice(start, len - start);
        if chunk.get_buffer_memory_size() / len >= LONG_ROW_BYTES {
            return Ok((
                row,
                chunk.slice(start, rest.set_slices().next().map_or(1, |(_, end)| end)),
            ));
        }
        without_panic(|| {
            let data = chunk.to_data();
            let mut kept = MutableArrayData::try_new(vec![&data], false, 0).map_err(malformed)?;
            for (from, to) in rest.slice(0, rest.len().min(BLOCK_ROWS)).set_slices() {
                kept.try_extend(0, start + from, start + to).map_err(malformed)?;
            }
            Ok((row, make_array(kept.freeze())))
        })
    }
}
