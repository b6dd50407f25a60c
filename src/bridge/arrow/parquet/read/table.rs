//! Row groups as a table, whose columns are decoded a few rows at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use parquet::basic::{ConvertedType, Type};

use super::columns::Column;
use super::file::{ChunkReader, File};
use super::int96;
use crate::base::{Error, Result, error};
use crate::bridge::arrow::read::{Batches, Chunks, Holder, Sizes, StoredTable, Table, structs};
use crate::bridge::arrow::without_panic;
use crate::codec::Reading;

/// Some of a file's row groups.
#[derive(Clone)]
pub(in crate::bridge::arrow::parquet) struct RowGroups {
    pub file: Arc<File>,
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
        self.release();
        Ok(self.groups.next().map(|group| {
            Arc::new(Self { file: Arc::clone(&self.file), groups: group..group + 1 }) as _
        }))
    }

    fn has_rows(&mut self, rows: usize, _: &mut Reading) -> Result<bool> {
        Ok(self.rows() == rows)
    }
}

impl Table for RowGroups {
    fn rows(&self) -> usize {
        self.file.start(self.groups.end) - self.file.start(self.groups.start)
    }

    fn stored_len(&self) -> usize {
        self.file.stored_len(self.groups.clone())
    }

    fn sizes(&self, column: usize) -> Result<Sizes> {
        self.groups
            .clone()
            .map(|group| self.file.sizes(group, column).map_err(in_group(group)))
            .sum()
    }

    fn chunks(self: Arc<Self>, column: usize) -> Box<dyn Chunks> {
        Box::new(ParquetChunks { table: self, column, form: None, reading: None })
    }

    fn holder(self: Arc<Self>, column: usize, _: usize) -> Option<Holder> {
        let is_whole_file = self.groups == self.file.groups();
        is_whole_file.then(|| Holder { rows: 0..self.rows(), file: self, column, name: None })
    }

    fn next_cut(&self, row: usize) -> Option<usize> {
        let before = self.file.start(self.groups.start);
        let group = self.file.rows(self.file.group_of(before + row));
        let cut = if group.start == before + row { group.start } else { group.end };
        (!self.file.prefetch.is_remote()).then(|| cut - before)
    }

    fn will_read(&self, column: usize, rows: Range<usize>) {
        let before = self.file.start(self.groups.start);
        self.file.will_read(column, before + rows.start..before + rows.end);
    }

    fn release(&self) {
        self.file.prefetch.release();
    }

    fn is_slow_to_read(&self) -> bool {
        true
    }
}

impl StoredTable for RowGroups {
    fn batch_end(&self, row: usize) -> usize {
        self.file.rows(self.file.group_of(row)).end
    }

    fn kept_chunks(self: Arc<Self>, column: usize, is_physical: bool) -> Result<Box<dyn Chunks>> {
        let stored = self.file.column(column)?;
        let chunks = |form| {
            let table = Arc::clone(&self);
            Box::new(ParquetChunks { table, column, form: Some(form), reading: None })
        };
        let leaves = stored.leaves();
        if is_physical {
            Ok(chunks(stored.physical()?))
        } else if leaves.iter().any(|leaf| leaf.converted_type() == ConvertedType::INTERVAL) {
            Err(error!(
                Unsupported,
                "Parquet's intervals can only go to Parquet of the same schema"
            ))
        } else if leaves.iter().any(|leaf| leaf.physical_type() == Type::INT96) {
            // The column is read twice, by readers that cut the rows alike.
            let (mut typed, mut physical) = (chunks(stored.kept()), chunks(stored.physical()?));
            let leaves = leaves.to_vec();
            Ok(Box::new(move |row| {
                int96::check(&physical.containing(row)?.1, &leaves)?;
                typed.containing(row)
            }))
        } else {
            Ok(chunks(stored.kept()))
        }
    }
}

fn in_group(group: usize) -> impl Fn(Error) -> Error {
    move |error| error.within(format_args!("row group {group}"))
}

struct ParquetChunks {
    table: Arc<RowGroups>,
    column: usize,
    /// How the column is read, if not as a tensor.
    form: Option<Column>,
    /// The open reader, with the rows of its group that it has yet to give.
    reading: Option<(ChunkReader, Range<usize>)>,
}

impl ParquetChunks {
    /// Its rows count from the file's first.
    fn decode(&mut self, group: usize, row: usize) -> Result<(usize, ArrayRef)> {
        let (file, column) = (&self.table.file, self.column);
        let form = self.form.as_ref().map_or_else(|| file.column(column), Ok)?;
        let (mut reader, mut left) =
            match self.reading.take().filter(|(_, left)| left.contains(&row)) {
                Some(reading) => reading,
                None => (file.reader(group, column, form)?, file.rows(group)),
            };
        let other_rows = || error!(Malformed, "it doesn't have the rows that the footer says");
        loop {
            let Some(chunk) = reader.next_chunk()? else {
                if let ChunkReader::General(_) = reader {
                    return Err(other_rows());
                }
                // The crate's own reader can say what is irregular about the rows.
                (reader, left) = (file.general_reader(group, column, form)?, file.rows(group));
                continue;
            };
            if !(1..=left.len()).contains(&chunk.len()) {
                return Err(other_rows());
            }
            let first = left.start;
            left.start += chunk.len();
            if left.is_empty() && !reader.is_at_end()? {
                return Err(other_rows());
            } else if left.start > row {
                self.reading = Some((reader, left)).filter(|(_, left)| !left.is_empty());
                return Ok((first, structs::only_field(&chunk, form.depth)?));
            }
        }
    }
}

impl Chunks for ParquetChunks {
    fn containing(&mut self, row: usize) -> Result<(usize, ArrayRef)> {
        let before = self.table.file.start(self.table.groups.start);
        let group = self.table.file.group_of(before + row);
        let (first, chunk) =
            without_panic(|| self.decode(group, before + row)).map_err(in_group(group))?;
        Ok((first - before, chunk))
    }
}
