//! Reads, changes and encodes the columns as jobs, and writes the batches in order.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;

use super::rows::picked;
use super::{Rewrite, Rewriter, Window};
use crate::base::{
    EncodeOptions, Error, Job, Result, Workers, check_cancelled, in_order, to_usize,
};
use crate::bridge::arrow::read::{CachedChunks, Chunks, Holder, Table};
use crate::bridge::arrow::{in_column, without_panic};
use crate::codec::{Output, no_member};

/// Values that a dictionary repeats take far more room than their stored bytes tell.
const MAX_BATCH_ROWS: usize = 1 << 20;
/// About the bytes of the pages that a job has open. Its result waits in spools, which count by themselves.
const JOB_BYTES: usize = 6 << 20;

/// A stretch of windows has a step for each column that isn't copied, and then one on which it is written.
enum Step<'w, T> {
    Column(usize, T),
    Write(&'w [Window]),
}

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

        let steps = stretches.iter().flat_map(|windows| {
            let rows =
                windows.first().zip(windows.last()).map_or(0..0, |(a, b)| a.rows.start..b.rows.end);
            for column in &self.columns {
                self.table.will_read(column.source, rows.clone());
            }
            let is_whole =
                matches!(&windows[..], [only] if only.len == rows.len() && !self.rows.is_reversed);
            let rewriter = &rewriter;
            let columns = (0..self.columns.len())
                .filter(move |at| !(is_whole && rewriter.copies(*at, &rows)));
            let encoding = columns
                .map(move |column| Job { bytes: JOB_BYTES, input: Step::Column(column, windows) });
            encoding.chain([Job { bytes: 0, input: Step::Write(windows) }]).map(Ok)
        });
        let encode = |step| match step {
            Step::Column(column, windows) => {
                let encoded = self.encode(&rewriter, column, Vec::as_slice(windows));
                Ok(Step::Column(column, encoded.map_err(|error| self.locate(column, error))?))
            }
            Step::Write(windows) => Ok(Step::Write(windows)),
        };
        // For each column, what has been encoded of the present stretch. One that is copied has nothing.
        let mut columns = Vec::from_iter(self.columns.iter().map(|_| Vec::new().into_iter()));
        let take = |step| match step {
            Step::Column(column, encoded) => {
                *columns.get_mut(column).ok_or_else(no_member)? = Vec::into_iter(encoded);
                Ok(())
            }
            Step::Write(windows) => {
                let batch =
                    |window| (window, Vec::from_iter(columns.iter_mut().map(Iterator::next)));
                let mut batches = Vec::from_iter(windows.iter().map(batch));
                if self.rows.is_reversed {
                    batches.reverse();
                }
                batches
                    .into_iter()
                    .try_for_each(|(window, batch)| rewriter.write(&mut writer, window, batch, out))
            }
        };
        in_order(Workers::Any, steps, || &encode, take)?;
        rewriter.finish(writer, out)
    }

    fn encode<'r, R: Rewriter<'r>>(
        &self,
        rewriter: &R,
        column: usize,
        windows: &[Window],
    ) -> Result<Vec<R::Encoded>> {
        let mut chunks = self.chunks(column, rewriter.is_physical(column))?;
        let encode = |window: &Window| {
            rewriter.encode(column, window, &mut |take| {
                self.feed(column, &mut chunks, &window.rows, take)
            })
        };
        without_panic(|| windows.iter().map(encode).collect())
    }

    /// Gives `take` all that stays of a column.
    pub(in crate::bridge::arrow) fn scan(
        &self,
        column: usize,
        take: &mut dyn FnMut(&ArrayRef) -> Result<()>,
    ) -> Result<()> {
        let mut chunks = self.chunks(column, false)?;
        let stretches = self.rows.stretches(Some(MAX_BATCH_ROWS), |row| row + 1)?;
        let mut windows = Vec::from_iter(stretches.iter().flatten());
        windows.sort_by_key(|window| window.rows.start);
        let feed = |window: &Window| self.feed(column, &mut chunks, &window.rows, take);
        without_panic(|| windows.into_iter().try_for_each(feed))
            .map_err(|error| self.locate(column, error))
    }

    /// Names the column and the table in an error.
    pub(in crate::bridge::arrow) fn locate(&self, column: usize, error: Error) -> Error {
        let name = self.columns.get(column).map_or("", |column| &column.name);
        in_column(error, name).in_file(self.name.as_deref())
    }

    fn chunks(&self, column: usize, is_physical: bool) -> Result<CachedChunks> {
        let (table, column) =
            (Arc::clone(&self.table), self.columns.get(column).ok_or_else(no_member)?.source);
        Ok(CachedChunks::new(Box::new(FileChunks { table, column, is_physical, file: None })))
    }

    /// Gives `take` those of these rows that stay, as they are to be written.
    fn feed(
        &self,
        column: usize,
        chunks: &mut CachedChunks,
        rows: &Range<usize>,
        take: &mut dyn FnMut(&ArrayRef) -> Result<()>,
    ) -> Result<()> {
        let change = &self.columns.get(column).ok_or_else(no_member)?.change;
        let (mut done, mut reversed) = (rows.start, Vec::new());
        while let Some(row) = self.rows.first_of(done..rows.end) {
            check_cancelled()?;
            let (first, chunk) = chunks.containing(row)?;
            done = rows.end.min(first + chunk.len());
            let runs = self.rows.runs(row..done, first);
            let chunk = match change {
                Some(change) => change.apply(chunk, first, &runs)?,
                None => picked(chunk, &runs)?,
            };
            if self.rows.is_reversed { reversed.push(chunk) } else { take(&chunk)? }
        }
        reversed.iter().rev().try_for_each(take)
    }
}

/// Reads a column from the files that store it, which give it within its structs and with its dictionaries.
struct FileChunks {
    table: Arc<dyn Table>,
    column: usize,
    is_physical: bool,
    file: Option<(Holder, Box<dyn Chunks>)>,
}

impl Chunks for FileChunks {
    fn containing(&mut self, row: usize) -> Result<(usize, ArrayRef)> {
        let file = match self.file.take().filter(|(holder, _)| holder.rows.contains(&row)) {
            Some(file) => file,
            None => {
                let Some(holder) = Arc::clone(&self.table).holder(self.column, row) else {
                    return Arc::clone(&self.table).chunks(self.column).containing(row);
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
}
