//! Reads, changes and encodes the columns as jobs, and writes the batches in order.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;

use super::rows::picked;
use super::{KeptColumn, Rewrite, Rewriter, Window};
use crate::base::{
    EncodeOptions, Error, Job, Quoted, Result, Workers, check_cancelled, in_order, to_usize,
};
use crate::bridge::arrow::read::{Chunks, Holder};
use crate::bridge::arrow::without_panic;
use crate::codec::{Output, no_member};

/// Values that a dictionary repeats take far more room than their stored bytes tell.
const MAX_BATCH_ROWS: usize = 1 << 20;
/// About the pages that a job holds. What it makes waits in spools.
const JOB_BYTES: usize = 6 << 20;

impl Rewrite {
    pub(super) fn run<'r, R: Rewriter<'r>>(
        &'r self,
        options: &'r EncodeOptions,
        out: &mut Output<'_, '_>,
    ) -> Result<()> {
        let (rewriter, mut writer) = R::start(self, options, out)?;
        let keeps_batches =
            rewriter.keeps_batches() && self.rows.is_one_run() && options.batch_bytes.is_none();
        let most = to_usize(options.batch_bytes.unwrap_or(rewriter.batch_bytes())) / self.row_bytes;
        let most = (!keeps_batches).then_some(most.clamp(1, MAX_BATCH_ROWS));
        let stretches = self.rows.stretches(most, |row| self.batch_end(row))?;

        // A stretch has a job for each column that isn't copied, and then one without a column, on which it is written.
        let jobs = stretches.iter().flat_map(|windows| {
            let rows =
                windows.first().zip(windows.last()).map_or(0..0, |(a, b)| a.rows.start..b.rows.end);
            self.columns
                .iter()
                .for_each(|column| self.table.will_read(column.source, rows.clone()));
            let is_whole =
                matches!(&windows[..], [only] if only.len == rows.len() && !self.rows.is_reversed);
            let rewriter = &rewriter;
            let columns = (0..self.columns.len())
                .filter(move |at| !(is_whole && rewriter.copies(*at, &rows)));
            columns.map(Some).chain([None]).map(move |column| {
                Ok(Job { bytes: column.map_or(0, |_| JOB_BYTES), input: (windows, column) })
            })
        });
        let encode = |(windows, column): (&'_ Vec<Window>, Option<usize>)| {
            let Some(column) = column else { return Ok(None) };
            let mut reader = self.reader(column, rewriter.is_physical(column))?;
            let encoded = windows.iter().map(|window| {
                without_panic(|| {
                    rewriter.encode(column, window, &mut |take| reader.feed(&window.rows, take))
                })
            });
            let encoded = encoded.collect::<Result<Vec<_>>>();
            Ok(Some((column, encoded.map_err(|error| reader.locate(error))?)))
        };

        let (mut due, mut columns) = (stretches.iter(), Vec::new());
        in_order(
            Workers::Any,
            jobs,
            || &encode,
            |encoded| {
                if let Some(encoded) = encoded {
                    columns.push(encoded);
                    return Ok(());
                }
                let windows = due.next().map_or(&[][..], Vec::as_slice);
                let empty = || Vec::from_iter(self.columns.iter().map(|_| None));
                let mut batches = Vec::from_iter(windows.iter().map(|window| (window, empty())));
                for (column, encoded) in columns.drain(..) {
                    for ((_, batch), encoded) in batches.iter_mut().zip(encoded) {
                        *batch.get_mut(column).ok_or_else(no_member)? = Some(encoded);
                    }
                }
                if self.rows.is_reversed {
                    batches.reverse();
                }
                batches
                    .into_iter()
                    .try_for_each(|(window, batch)| rewriter.write(&mut writer, window, batch, out))
            },
        )?;
        rewriter.finish(writer, out)
    }

    /// Gives `take` all that stays of a column.
    pub(in crate::bridge::arrow) fn scan(
        &self,
        column: usize,
        take: &mut dyn FnMut(&ArrayRef) -> Result<()>,
    ) -> Result<()> {
        let mut reader = self.reader(column, false)?;
        let stretches = self.rows.stretches(Some(MAX_BATCH_ROWS), |row| row + 1)?;
        let mut windows = Vec::from_iter(stretches.iter().flatten());
        windows.sort_by_key(|window| window.rows.start);
        let scanned =
            without_panic(|| windows.iter().try_for_each(|window| reader.feed(&window.rows, take)));
        scanned.map_err(|error| reader.locate(error))
    }

    /// Names the column and the table in an error.
    pub(in crate::bridge::arrow) fn locate(&self, column: usize, error: Error) -> Error {
        let name = self.columns.get(column).map_or("", |column| &column.name);
        error.in_member(format_args!("column {}", Quoted(name))).in_file(self.name.as_deref())
    }

    fn reader(&self, number: usize, is_physical: bool) -> Result<Reader<'_>> {
        let column = self.columns.get(number).ok_or_else(no_member)?;
        Ok(Reader { rewrite: self, number, column, is_physical, file: None, chunk: None })
    }
}

/// Reads one column forwards, through the files that store it.
struct Reader<'r> {
    rewrite: &'r Rewrite,
    number: usize,
    column: &'r KeptColumn,
    is_physical: bool,
    file: Option<(Holder, Box<dyn Chunks>)>,
    /// The last chunk and its first row. The next window may start in it.
    chunk: Option<(usize, ArrayRef)>,
}

impl Reader<'_> {
    /// Gives `take` the rows of a window that stay, as they are to be written.
    fn feed(
        &mut self,
        rows: &Range<usize>,
        take: &mut dyn FnMut(&ArrayRef) -> Result<()>,
    ) -> Result<()> {
        let (kept, mut done, mut reversed) = (&self.rewrite.rows, rows.start, Vec::new());
        while let Some(row) = kept.first_of(done..rows.end) {
            check_cancelled()?;
            let (first, chunk) = self.containing(row)?;
            done = rows.end.min(first + chunk.len());
            let runs = kept.runs(row..done, first);
            let chunk = match &self.column.change {
                Some(change) => change.apply(&chunk, first, &runs)?,
                None => picked(&chunk, &runs)?,
            };
            if kept.is_reversed { reversed.push(chunk) } else { take(&chunk)? }
        }
        reversed.iter().rev().try_for_each(take)
    }

    fn containing(&mut self, row: usize) -> Result<(usize, ArrayRef)> {
        let has_row =
            |(first, chunk): &(usize, ArrayRef)| (*first..first + chunk.len()).contains(&row);
        let chunk = match self.chunk.take().filter(has_row) {
            Some(chunk) => chunk,
            None => self.read(row)?,
        };
        Ok(self.chunk.insert(chunk).clone())
    }

    fn read(&mut self, row: usize) -> Result<(usize, ArrayRef)> {
        let file = match self.file.take().filter(|(holder, _)| holder.rows.contains(&row)) {
            Some(file) => file,
            None => {
                let Some(holder) = self.rewrite.holder(self.number, row) else {
                    return Arc::clone(&self.rewrite.table)
                        .chunks(self.column.source)
                        .containing(row);
                };
                let chunks =
                    Arc::clone(&holder.file).kept_chunks(holder.column, self.is_physical)?;
                (holder, chunks)
            }
        };
        let (holder, chunks) = self.file.insert(file);
        let (first, chunk) =
            chunks.containing(row - holder.rows.start).map_err(|error| match &holder.name {
                Some(part) => error.within(part),
                None => error,
            })?;
        Ok((holder.rows.start + first, chunk))
    }

    fn locate(&self, error: Error) -> Error {
        self.rewrite.locate(self.number, error)
    }
}
