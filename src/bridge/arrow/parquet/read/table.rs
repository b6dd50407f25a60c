//! Row groups as a table, whose columns are decoded a few rows at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;

use super::file::{ChunkReader, File};
use crate::base::{Result, error};
use crate::bridge::arrow::read::{Batches, Chunks, Table};
use crate::bridge::arrow::{malformed, without_panic};
use crate::codec::Reading;

/// Some of a file's row groups.
#[derive(Clone)]
pub(super) struct RowGroups {
    file: Arc<File>,
    groups: Range<usize>,
}

impl RowGroups {
    pub fn all(file: Arc<File>) -> Self {
        Self { groups: file.groups(), file }
    }
}

impl Batches for RowGroups {
    fn all(&mut self, _: &[(usize, usize)], _: &mut Reading) -> Result<Arc<dyn Table>> {
        Ok(Arc::new(self.clone()))
    }

    fn next(&mut self, _: &mut Reading) -> Result<Option<Arc<dyn Table>>> {
        Ok(self.groups.next().map(|group| {
            Arc::new(Self { file: Arc::clone(&self.file), groups: group..group + 1 }) as _
        }))
    }
}

impl Table for RowGroups {
    fn rows(&self) -> usize {
        self.file.start(self.groups.end) - self.file.start(self.groups.start)
    }

    fn sizes(&self, column: usize) -> Result<(usize, usize)> {
        let (stored, inflated) = self.file.sizes(self.groups.clone(), column)?;
        // Every row takes time to decode, with or without elements.
        Ok((stored, inflated.max(self.rows())))
    }

    fn chunks(self: Arc<Self>, column: usize) -> Box<dyn Chunks> {
        Box::new(ParquetChunks { table: self, column, reading: None })
    }

    fn will_read(&self, column: usize, rows: Range<usize>) {
        let before = self.file.start(self.groups.start);
        self.file.will_read(column, before + rows.start..before + rows.end);
    }

    fn is_slow_to_read(&self) -> bool {
        true
    }
}

struct ParquetChunks {
    table: Arc<RowGroups>,
    column: usize,
    /// The open reader, with the rows of its group that it has yet to give.
    reading: Option<(ChunkReader, Range<usize>)>,
}

impl ParquetChunks {
    /// Its rows count from the file's first.
    fn decode(&mut self, group: usize, row: usize) -> Result<(usize, ArrayRef)> {
        let (file, column) = (&self.table.file, self.column);
        let (mut reader, mut left) =
            match self.reading.take().filter(|(_, left)| left.contains(&row)) {
                Some(reading) => reading,
                None => match file.list_reader(group, column)? {
                    Some(reader) => (reader, file.rows(group)),
                    None => (file.reader(group, column)?, file.rows(group)),
                },
            };
        loop {
            let chunk = match &mut reader {
                ChunkReader::Lists(lists) => {
                    // The crate's own reader can say what is irregular about the rows.
                    let Some(chunk) = lists.next_chunk()? else {
                        (reader, left) = (file.reader(group, column)?, file.rows(group));
                        continue;
                    };
                    Some(chunk)
                }
                ChunkReader::General(batches, failure) => {
                    let batch = batches.next().transpose();
                    let batch = batch
                        .map_err(|cause| failure.take().unwrap_or_else(|| malformed(cause)))?;
                    batch.and_then(|batch| batch.columns().first().cloned())
                }
            };
            let chunk = chunk.filter(|chunk| (1..=left.len()).contains(&chunk.len()));
            let chunk = chunk.ok_or_else(|| {
                error!(Malformed, "it doesn't have the rows that the footer says")
            })?;
            left.start += chunk.len();
            if left.start > row {
                let first = left.start - chunk.len();
                self.reading = Some((reader, left));
                return Ok((first, chunk));
            }
        }
    }
}

impl Chunks for ParquetChunks {
    fn containing(&mut self, row: usize) -> Result<(usize, ArrayRef)> {
        let before = self.table.file.start(self.table.groups.start);
        let group = self.table.file.group_of(before + row);
        let (first, chunk) = without_panic(|| self.decode(group, before + row))
            .map_err(|error| error.within(format_args!("row group {group}")))?;
        Ok((first - before, chunk))
    }
}
