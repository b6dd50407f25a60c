//! Decodes a column of any type from one row group, through the crate's reader.

use std::sync::{Arc, Mutex};

use arrow_array::ArrayRef;
use arrow_schema::Fields;
use parquet::arrow::arrow_reader::{self, ParquetRecordBatchReader};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, RowGroupMetaData};

use super::super::damaged;
use super::columns::Column;
use super::pages::{Failure, Pages};
use crate::base::{Result, locked};
use crate::bridge::arrow::malformed;

/// What the crate holds for a value, at most: itself, two levels and an offset.
pub(super) const BYTES_A_VALUE: usize = 28;

pub(super) struct General {
    batches: ParquetRecordBatchReader,
    failure: Failure,
}

impl General {
    /// `pages` are those of each leaf, and have this many rows.
    pub fn new(column: &Column, pages: Vec<Pages>, rows: usize, chunk_rows: usize) -> Result<Self> {
        let hint = Fields::from([Arc::clone(&column.read_as)]);
        let levels =
            parquet_to_arrow_field_levels(&column.schema, ProjectionMask::all(), Some(&hint))
                .map_err(damaged)?;
        let failure = Failure::default();
        let pages = pages.into_iter().map(|pages| Some(pages.for_crate(&failure))).collect();
        let file = FileMetaData::new(1, rows as i64, None, None, Arc::clone(&column.schema), None);
        let metadata = ParquetMetaData::new(file, Vec::new());
        let group = OneGroup { metadata, rows, pages: Mutex::new(pages) };
        let batches =
            ParquetRecordBatchReader::try_new_with_row_groups(&levels, &group, chunk_rows, None);
        Ok(Self { batches: batches.map_err(damaged)?, failure })
    }

    pub fn next_chunk(&mut self) -> Result<Option<ArrayRef>> {
        let batch = self.batches.next().transpose();
        let batch =
            batch.map_err(|cause| self.failure.take().unwrap_or_else(|| malformed(cause)))?;
        Ok(batch.and_then(|batch| batch.columns().first().cloned()))
    }
}

struct OneGroup {
    metadata: ParquetMetaData,
    rows: usize,
    pages: Mutex<Vec<Option<Box<dyn PageReader>>>>,
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

impl arrow_reader::RowGroups for OneGroup {
    fn num_rows(&self) -> usize {
        self.rows
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        Ok(Box::new(OneChunk(locked(&self.pages).get_mut(leaf).and_then(Option::take))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(self.metadata.row_groups().iter())
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.metadata
    }
}
