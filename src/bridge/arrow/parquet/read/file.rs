//! An open file: what its footer says of the row groups, and a reader for each of their columns.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_schema::{DataType, Field, Fields};
use parquet::arrow::arrow_reader::{self, ParquetRecordBatchReader};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::{SchemaDescPtr, SchemaDescriptor, Type, TypePtr};

use super::super::damaged;
use super::footer::{Chunk, Footer};
use super::lists::Lists;
use super::pages::{Failure, Pages};
use crate::base::{Limits, Result, error, reserved_vec, to_usize};
use crate::bridge::arrow::types;
use crate::codec::Reading;
use crate::store::{Budget, Region};

/// About the values of a chunk: few enough for them and their levels to stay in the cache.
const CHUNK_VALUES: usize = 64 << 10;
const CHUNK_BYTES: usize = 4 << 20;
/// What the crate holds for a value, at most: itself, two levels and an offset.
const BYTES_A_VALUE: usize = 28;

/// A usual dictionary and a usual page, which any reading of a column starts with.
const FIRST_PAGES_BYTES: u64 = 3 << 20;

pub(super) struct File {
    bytes: Region<'static>,
    schema: SchemaDescPtr,
    chunks: Vec<Chunk>,
    fields: Fields,
    /// The leaf columns of each field.
    leaves: Vec<Range<usize>>,
    budget: Budget,
    /// The row that each group starts at, and the end.
    starts: Vec<usize>,
    limits: Limits,
}

impl File {
    pub fn new(
        bytes: Region<'static>,
        described: SchemaDescPtr,
        footer: Footer<'_>,
        fields: Fields,
        reading: &Reading,
    ) -> Result<Self> {
        let roots: Vec<usize> =
            (0..described.num_columns()).map(|leaf| described.get_column_root_idx(leaf)).collect();
        let first_leaf = |root| roots.partition_point(|other| *other < root);
        let leaves: Vec<_> = (0..described.root_schema().get_fields().len())
            .map(|root| first_leaf(root)..first_leaf(root + 1))
            .collect();
        if Some(footer.chunks.len()) != footer.rows.len().checked_mul(roots.len()) {
            return Err(error!(Malformed, "the row groups don't have the columns of the schema"));
        }
        let (mut starts, mut rows) = (vec![0], 0usize);
        for more in footer.rows {
            rows = rows
                .checked_add(more)
                .ok_or_else(|| error!(Malformed, "the number of rows overflows"))?;
            starts.push(rows);
        }
        let (limits, budget) = (reading.options.limits, reading.budget);
        Ok(Self {
            bytes,
            schema: described,
            chunks: footer.chunks,
            fields,
            leaves,
            budget,
            starts,
            limits,
        })
    }

    pub fn groups(&self) -> Range<usize> {
        0..self.starts.len() - 1
    }

    pub fn group_of(&self, row: usize) -> usize {
        self.starts.partition_point(|start| *start <= row) - 1
    }

    pub fn start(&self, group: usize) -> usize {
        self.starts.get(group).copied().unwrap_or(0)
    }

    /// The chunks of a field's leaves, each with the number of its leaf.
    fn chunks(&self, group: usize, column: usize) -> impl Iterator<Item = (usize, &Chunk)> {
        let (leaves, first) = (self.leaves.get(column).cloned(), group * self.schema.num_columns());
        leaves
            .unwrap_or_default()
            .filter_map(move |leaf| Some((leaf, self.chunks.get(first + leaf)?)))
    }

    /// Only the pages tell where a row lies, so rows are taken to be of one size.
    pub fn will_read(&self, column: usize, rows: Range<usize>) {
        let groups = (self.group_of(rows.start)..self.groups().end)
            .take_while(|group| self.start(*group) < rows.end);
        for group in groups.take_while(|_| self.bytes.is_remote()) {
            let own = self.rows(group);
            for (_, chunk) in self.chunks(group, column) {
                let offset_of = |row: usize| {
                    let before = (row.clamp(own.start, own.end) - own.start) as u128;
                    chunk.start.saturating_add(
                        (before * u128::from(chunk.stored_len) / own.len().max(1) as u128) as u64,
                    )
                };
                self.bytes.will_read(offset_of(rows.start)..offset_of(rows.end));
            }
        }
    }

    fn pages(&self, leaf: usize, chunk: &Chunk) -> Result<Pages> {
        self.bytes.will_read(
            chunk.start..chunk.start.saturating_add(chunk.stored_len.min(FIRST_PAGES_BYTES)),
        );
        Pages::new(&self.bytes, chunk, self.schema.column(leaf), self.limits, self.budget)
    }

    fn inflated_len(&self, leaf: usize, chunk: &Chunk) -> Result<usize> {
        if chunk.inflated_len > 0 {
            Ok(chunk.inflated_len)
        } else {
            Ok(self.pages(leaf, chunk)?.bytes_left())
        }
    }

    pub fn rows(&self, group: usize) -> Range<usize> {
        self.start(group)..self.start(group + 1)
    }

    /// The bytes of a column in these groups as it is stored, and once it is inflated.
    pub fn sizes(&self, groups: Range<usize>, column: usize) -> Result<(usize, usize)> {
        let (mut stored, mut inflated) = (0u64, 0usize);
        for (leaf, chunk) in groups.flat_map(|group| self.chunks(group, column)) {
            if chunk.is_out_of_reach {
                return Err(error!(Unsupported, "it is encrypted, or lies in another file"));
            }
            stored = stored.saturating_add(chunk.stored_len);
            inflated = inflated.saturating_add(self.inflated_len(leaf, chunk)?.max(chunk.values));
        }
        Ok((to_usize(stored.min(self.bytes.len())), inflated))
    }

    /// The values and the bytes of an average row.
    fn row_size(&self, group: usize, column: usize) -> Result<(usize, usize)> {
        let (mut values, mut bytes) = (0usize, 0usize);
        for (leaf, chunk) in self.chunks(group, column) {
            // A dictionary holds a value of a fixed length once, however often it is decoded.
            let decoded =
                chunk.values.saturating_mul(self.schema.column(leaf).type_length().max(0) as usize);
            values = values.saturating_add(chunk.values);
            bytes = bytes.saturating_add(self.inflated_len(leaf, chunk)?.max(decoded));
        }
        let a_row = |all: usize| all.div_ceil(self.rows(group).len().max(1)).max(1);
        Ok((a_row(values), a_row(bytes)))
    }

    /// How many rows to decode at a time.
    fn chunk_rows(&self, group: usize, column: usize) -> Result<usize> {
        let (values, bytes) = self.row_size(group, column)?;
        Ok((CHUNK_VALUES / values).min(CHUNK_BYTES / bytes).clamp(1, self.rows(group).len().max(1)))
    }

    /// It gives `None` unless the column is lists of values of a fixed width.
    pub fn list_reader(&self, group: usize, column: usize) -> Result<Option<ChunkReader>> {
        let Some(field) = self.fields.get(column) else { return Ok(None) };
        let pages = self.chunks(group, column).map(|(leaf, chunk)| self.pages(leaf, chunk));
        let (pages, rows) = (pages.collect::<Result<_>>()?, self.chunk_rows(group, column)?);
        Ok(Lists::new(as_it_is_read(field).data_type(), pages, rows, self.budget)
            .map(ChunkReader::Lists))
    }

    /// The column is read as a file of its own, so that the time doesn't grow with the others.
    pub fn reader(&self, group: usize, column: usize) -> Result<ChunkReader> {
        let (values, bytes) = self.row_size(group, column)?;
        if values > CHUNK_VALUES {
            // The crate holds whole rows, and would abort if it got no memory.
            self.limits.check_expansion(
                bytes.saturating_mul(BYTES_A_VALUE),
                values.saturating_mul(BYTES_A_VALUE),
            )?;
            reserved_vec::<[u8; BYTES_A_VALUE / 2]>(values)?;
        }
        let own = self.schema.root_schema().get_fields().get(column).zip(self.fields.get(column));
        let (stored, field) =
            own.ok_or_else(|| error!(InvalidArgument, "there is no column {column}"))?;
        let (schema, hint) = (alone(stored)?, Fields::from(vec![as_it_is_read(field)]));
        let levels = parquet_to_arrow_field_levels(&schema, ProjectionMask::all(), Some(&hint))
            .map_err(damaged)?;

        let (failure, rows) = (Failure::default(), self.rows(group).len());
        let pages = self
            .chunks(group, column)
            .map(|(leaf, chunk)| Ok(Some(self.pages(leaf, chunk)?.for_crate(&failure))));
        let pages = Mutex::new(pages.collect::<Result<_>>()?);
        let metadata = ParquetMetaData::new(
            FileMetaData::new(1, rows as i64, None, None, schema.into(), None),
            Vec::new(),
        );
        let (chunk_rows, group) =
            (self.chunk_rows(group, column)?, OneGroup { metadata, rows, pages });
        let batches =
            ParquetRecordBatchReader::try_new_with_row_groups(&levels, &group, chunk_rows, None);
        Ok(ChunkReader::General(batches.map_err(damaged)?, failure))
    }
}

/// The schema of a file that has only this column.
pub(super) fn alone(column: &TypePtr) -> Result<SchemaDescriptor> {
    let root = Type::group_type_builder("schema").with_fields(vec![Arc::clone(column)]).build();
    Ok(SchemaDescriptor::new(root.map_err(damaged)?.into()))
}

pub(super) enum ChunkReader {
    Lists(Lists),
    General(ParquetRecordBatchReader, Failure),
}

/// Plain lists, whose lengths we check; and views, so that a dictionary's strings are not copied
/// before their total is known.
fn as_it_is_read(field: &Field) -> Field {
    fn read_type(data_type: &DataType) -> DataType {
        match (data_type, types::item_of(data_type)) {
            (_, Some(item)) => DataType::LargeList(as_it_is_read(item).into()),
            (DataType::Struct(children), _) => {
                DataType::Struct(children.iter().map(|child| as_it_is_read(child)).collect())
            }
            (DataType::Dictionary(_, values), _) => read_type(values),
            (DataType::Utf8 | DataType::LargeUtf8, _) => DataType::Utf8View,
            (DataType::Binary | DataType::LargeBinary, _) => DataType::BinaryView,
            (other, _) => other.clone(),
        }
    }
    Field::new(field.name(), read_type(field.data_type()), field.is_nullable())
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
        Ok(Box::new(OneChunk(
            self.pages
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .get_mut(leaf)
                .and_then(Option::take),
        )))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(self.metadata.row_groups().iter())
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.metadata
    }
}
