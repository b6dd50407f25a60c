//! Cuts a table's rows into batches, and writes them one by one or as jobs.

use std::cmp::Reverse;
use std::ops::Range;

use super::buffers::DetachedColumn;
use super::elements::{ColumnElements, place_bytes};
use super::plan::{Plan, PlannedColumn};
use super::{BatchEncoder, TableWriter, elements_of};
use crate::base::{
    EncodeOptions, Job, Result, Spares, Workers, in_order, memory_share, reserve, threads, to_usize,
};
use crate::codec::Output;
use crate::store::Budget;

pub(super) fn write_batches<'a>(
    writer: &mut impl TableWriter,
    mut plan: Plan<'a>,
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    let most = options.batch_bytes.or(writer.default_batch_bytes());
    if most.is_some() && plan.rows > 1 && !out.is_frame() {
        spool_all_but_largest(&mut plan.columns)?;
    }
    let mut columns = elements_of(&plan, out.is_frame(), options)?;
    let mut batches =
        Batches { rows: plan.rows, most: most.map_or(usize::MAX, to_usize), start: Some(0) };
    let encoder = writer.encoder();
    if threads() > 1 && encoder.computes() && batches.clone().are_jobs(&columns) {
        return write_as_jobs(writer, &mut columns, batches, out);
    }
    let budget = if out.is_frame() { Budget::Heap } else { Budget::Bounded };
    while let Some(rows) = batches.next(&columns) {
        let batch =
            columns.iter_mut().map(|column| column.batch(rows.clone(), rows.end == plan.rows));
        writer.note(encoder.write(rows.len(), batch.collect::<Result<_>>()?, budget, out)?)?;
    }
    Ok(())
}

fn write_as_jobs<'a>(
    writer: &mut impl TableWriter,
    columns: &mut [ColumnElements<'_, 'a>],
    mut batches: Batches,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    let (encoder, spares) = (writer.encoder(), Spares::<Vec<u8>>::default());
    let jobs = std::iter::from_fn(|| {
        let rows = batches.next(columns)?;
        let encoded_len = byte_len(columns, &rows);
        let own = columns.iter_mut().map(|column| column.detached(rows.clone()));
        Some(own.collect::<Result<Vec<_>>>().map(|own| {
            let bytes = encoded_len + own.iter().map(DetachedColumn::held_bytes).sum::<usize>();
            Job { bytes, input: (rows.len(), encoded_len, own) }
        }))
    });
    let encode = |(rows, encoded_len, own): (usize, usize, Vec<DetachedColumn<'_, 'a>>)| {
        let (mut bytes, mut scratch) = (spares.take(), Vec::new());
        bytes.clear();
        // Room for the headers too, since a vector that grows doubles its memory.
        reserve(&mut bytes, encoded_len + encoded_len / 16)?;
        #[cfg(all(feature = "files", target_os = "linux"))]
        crate::base::huge_pages::prefer_huge_pages(bytes.spare_capacity_mut());
        let mut out = Output::to_writer(&mut bytes, &mut scratch);
        let written = DetachedColumn::with_batch(own, |batch| {
            encoder.write(rows, batch, Budget::Heap, &mut out)
        })?;
        drop(out);
        Ok((bytes, written))
    };
    in_order(
        Workers::Any,
        jobs,
        || &encode,
        |(bytes, written)| {
            std::io::Write::write_all(out, &bytes)?;
            spares.put(bytes);
            writer.note(written)
        },
    )
}

/// Each batch has at most `most` bytes, or else one row. A table without rows has one batch.
#[derive(Clone)]
struct Batches {
    rows: usize,
    most: usize,
    /// The first row of the next, if there is one.
    start: Option<usize>,
}

impl Batches {
    fn next(&mut self, columns: &[ColumnElements<'_, '_>]) -> Option<Range<usize>> {
        let start = self.start?;
        let fits = |end| byte_len(columns, &(start..end)) <= self.most;
        let end = last_that(fits, self.rows.min(start + 1), self.rows);
        self.start = Some(end).filter(|end| *end < self.rows);
        Some(start..end)
    }

    /// Whether there are several, and each can wait in memory for its turn.
    fn are_jobs(mut self, columns: &[ColumnElements<'_, '_>]) -> bool {
        let is_small = |rows: &Range<usize>| byte_len(columns, rows) <= memory_share(4);
        let all_rows = self.rows;
        std::iter::from_fn(|| self.next(columns))
            .all(|rows| rows.len() < all_rows && is_small(&rows))
    }
}

fn byte_len(columns: &[ColumnElements<'_, '_>], rows: &Range<usize>) -> usize {
    columns.iter().map(|column| column.byte_len(rows)).fold(0, usize::saturating_add)
}

/// A column that can only be read in order holds memory from batch to batch. So only the largest
/// of a wide table are read that way, and the others are spooled first, one after another.
fn spool_all_but_largest(columns: &mut [PlannedColumn<'_>]) -> Result<()> {
    let mut in_order: Vec<_> = (columns.iter_mut().map(|column| &mut column.tensors))
        .filter(|column| place_bytes(column) > 0)
        .flatten()
        .collect();
    in_order.sort_by_key(|tensor| Reverse(tensor.layout().byte_len()));
    let mut kept = 0;
    for tensor in in_order {
        if kept == 0 || kept + tensor.place_bytes() <= memory_share(8) {
            kept += tensor.place_bytes();
        } else {
            *tensor = tensor.materialized()?;
        }
    }
    Ok(())
}

/// The largest number up to `high` that fits, or else `low`.
pub(in crate::bridge::arrow) fn last_that(
    fits: impl Fn(usize) -> bool,
    mut low: usize,
    mut high: usize,
) -> usize {
    while low < high {
        let middle = high - (high - low) / 2;
        (low, high) = if fits(middle) { (middle, high) } else { (low, middle - 1) };
    }
    low
}
