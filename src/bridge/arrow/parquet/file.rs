//! An open file: what its footer says of the row groups, and a reader for each of their columns.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_schema::{DataType, Field, Fields};
use parquet::arrow::arrow_reader::{self, ParquetRecordBatchReader};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::{SchemaDescriptor, Type};

use super::pages::{pages, size};
use super::{damaged, float_lists};
use crate::base::{Limits, Result, error, reserved_vec};
use crate::bridge::arrow::types;
use crate::store::Region;

/// About the values of a chunk: few enough for them and their levels to stay in the cache.
const CHUNK_VALUES: usize = 64 << 10;
const CHUNK_BYTES: usize = 4 << 20;
/// What the crate holds for a value, at most: itself, two levels and an offset.
const BYTES_A_VALUE: usize = 28;

pub(super) struct File {
    bytes: Region<'static>,
    metadata: ParquetMetaData,
    fields: Fields,
    /// The leaf columns of each field.
    leaves: Vec<Range<usize>>,
    encrypted_leaves: BTreeSet<usize>,
    /// The row that each group starts at, and the end.
    starts: Vec<usize>,
    limits: Limits,
}

impl File {
    pub fn new(
        bytes: Region<'static>,
        metadata: ParquetMetaData,
        fields: Fields,
        encrypted_leaves: BTreeSet<usize>,
        limits: Limits,
    ) -> Result<Self> {
        let described = metadata.file_metadata().schema_descr();
        let roots: Vec<usize> =
            (0..described.num_columns()).map(|leaf| described.get_column_root_idx(leaf)).collect();
        let first_leaf = |root| roots.partition_point(|other| *other < root);
        let leaves: Vec<_> = (0..described.root_schema().get_fields().len())
            .map(|root| first_leaf(root)..first_leaf(root + 1))
            .collect();
        if leaves.len() != fields.len() {
            return Err(error!(Unsupported, "the schema has a group without columns"));
        }
        let (mut starts, mut rows) = (vec![0], 0usize);
        for group in metadata.row_groups() {
            rows = rows
                .checked_add(size(group.num_rows())?)
                .ok_or_else(|| error!(Malformed, "the number of rows overflows"))?;
            starts.push(rows);
        }
        Ok(Self { bytes, metadata, fields, leaves, encrypted_leaves, starts, limits })
    }

    pub fn groups(&self) -> Range<usize> {
        0..self.metadata.num_row_groups()
    }

    pub fn group_of(&self, row: usize) -> usize {
        self.starts.partition_point(|start| *start <= row) - 1
    }

    pub fn start(&self, group: usize) -> usize {
        self.starts.get(group).copied().unwrap_or(0)
    }

    fn chunks(&self, group: usize, column: usize) -> &[ColumnChunkMetaData] {
        let found = self.metadata.row_groups().get(group).zip(self.leaves.get(column));
        found.and_then(|(group, leaves)| group.columns().get(leaves.clone())).unwrap_or_default()
    }

    pub fn rows(&self, group: usize) -> Range<usize> {
        self.start(group)..self.start(group + 1)
    }

    /// The bytes of a column in these groups as it is stored, and once it is inflated.
    pub fn sizes(&self, groups: Range<usize>, column: usize) -> Result<(usize, usize)> {
        let leaves = self.leaves.get(column).cloned().unwrap_or_default();
        if self.encrypted_leaves.range(leaves).next().is_some() {
            return Err(error!(Unsupported, "it is encrypted"));
        }
        let (mut stored, mut inflated) = (0usize, 0usize);
        for chunk in groups.flat_map(|group| self.chunks(group, column)) {
            stored = stored.saturating_add(size(chunk.compressed_size())?);
            inflated =
                inflated.saturating_add(size(chunk.uncompressed_size().max(chunk.num_values()))?);
        }
        Ok((stored.min(self.bytes.len()), inflated))
    }

    /// How many rows to decode at a time.
    fn chunk_rows(&self, group: usize, column: usize) -> Result<usize> {
        let (chunks, rows) = (self.chunks(group, column), self.rows(group).len());
        let sum = |of: fn(&ColumnChunkMetaData) -> i64| {
            chunks.iter().try_fold(0usize, |all, chunk| {
                Ok::<_, crate::base::Error>(all.saturating_add(size(of(chunk))?))
            })
        };
        let a_row = |all: usize| all.div_ceil(rows.max(1)).max(1);
        let (values, bytes) = (
            a_row(sum(ColumnChunkMetaData::num_values)?),
            a_row(sum(ColumnChunkMetaData::uncompressed_size)?),
        );
        if values > CHUNK_VALUES {
            // The crate holds whole rows, and would abort if it got no memory.
            self.limits.check_expansion(
                bytes.saturating_mul(BYTES_A_VALUE),
                values.saturating_mul(BYTES_A_VALUE),
            )?;
            reserved_vec::<[u8; BYTES_A_VALUE / 2]>(values)?;
        }
        Ok((CHUNK_VALUES / values).min(CHUNK_BYTES / bytes).clamp(1, rows.max(1)))
    }

    /// None unless the column is one of float lists.
    pub fn quick_reader(&self, group: usize, column: usize) -> Result<Option<Reader>> {
        let ([chunk], Some(field)) = (self.chunks(group, column), self.fields.get(column)) else {
            return Ok(None);
        };
        let lists = float_lists::open(
            as_it_is_read(field).data_type(),
            chunk.column_descr_ptr(),
            || pages(&self.bytes, chunk, self.rows(group).len()),
            self.chunk_rows(group, column)?,
        );
        Ok(lists?.map(Reader::Quick))
    }

    /// The column is read as a file of its own, so that the time doesn't grow with the others.
    pub fn reader(&self, group: usize, column: usize) -> Result<Reader> {
        let (chunks, rows) = (self.chunks(group, column), self.rows(group).len());
        let chunk_rows = self.chunk_rows(group, column)?;
        let own = self
            .metadata
            .file_metadata()
            .schema()
            .get_fields()
            .get(column)
            .zip(self.fields.get(column));
        let (stored, field) =
            own.ok_or_else(|| error!(InvalidArgument, "there is no column {column}"))?;
        let root = Type::group_type_builder("schema")
            .with_fields(vec![Arc::clone(stored)])
            .build()
            .map_err(damaged)?;
        let hint = Fields::from(vec![as_it_is_read(field)]);
        let levels = parquet_to_arrow_field_levels(
            &SchemaDescriptor::new(root.into()),
            ProjectionMask::all(),
            Some(&hint),
        )
        .map_err(damaged)?;
        let pages = chunks
            .iter()
            .map(|chunk| pages(&self.bytes, chunk, rows).map(Some))
            .collect::<Result<_>>()?;
        let group = OneGroup { metadata: &self.metadata, group, rows, pages: Mutex::new(pages) };
        ParquetRecordBatchReader::try_new_with_row_groups(&levels, &group, chunk_rows, None)
            .map(Reader::General)
            .map_err(damaged)
    }
}

pub(super) enum Reader {
    Quick(float_lists::FloatLists),
    General(ParquetRecordBatchReader),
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

struct OneGroup<'f> {
    metadata: &'f ParquetMetaData,
    group: usize,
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

impl arrow_reader::RowGroups for OneGroup<'_> {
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
        Box::new(self.metadata.row_groups().get(self.group).into_iter())
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}
