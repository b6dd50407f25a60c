//! Writes each batch as a row group, a column at a time and a page at a time.
//!
//! The `parquet` crate gives the schema, and the dictionaries and statistics of plain columns. The
//! pages and the footer are made here: the crate writes no checksums, holds whole rows and all the
//! columns of a group, and declares an order of floats that older readers fail on.

mod chunk;
mod dictionary;
mod footer;
mod levels;
mod lists;
#[cfg(feature = "files")]
pub(in crate::bridge::arrow) mod rewrite;
mod values;

use std::io::Write;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};
use chunk::{ChunkWriter, PageBuffers, WrittenChunk};
use footer::{FooterWriter, ListedChunk};
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::Type;
use parquet::schema::types::SchemaDescriptor;

use super::MAGIC;
use super::codec::PageCodec;
use crate::base::{Compression, EncodeOptions, Error, Result, Spares, error};
use crate::bridge::arrow::types;
use crate::bridge::arrow::write::{BatchEncoder, ColumnBatch, TableWriter};
use crate::codec::Output;
use crate::store::Budget;

const ROW_GROUP_BYTES: u64 = 24 << 20;
/// A wide table gets larger groups, or else its footer would grow with the square of its width.
const BYTES_A_COLUMN: u64 = 64 << 10;
const MAX_ROW_GROUP_BYTES: u64 = 1 << 30;
/// A codec takes a whole page at once, so a chunk with a longer value is not compressed.
const MAX_COMPRESSED_VALUE_BYTES: usize = 8 << 20;

pub(super) struct ParquetWriter {
    schema: Arc<Schema>,
    footer: FooterWriter,
    position: u64,
    options: EncodeOptions,
}

fn refused(cause: impl std::fmt::Display) -> Error {
    error!(Unsupported, "Parquet can't hold the columns: {cause}")
}

/// Arrow C++ drops a tensor type, and with it the shape, unless Parquet's children are optional.
fn adapted(field: &Field) -> Field {
    match field.extension_type_name() {
        Some(_) => types::with_nullable_children(field),
        None => field.clone(),
    }
}

/// The codec of a leaf, unless the caller chooses one. Floats and opaque bytes gain little from Snappy.
fn default_compression(leaf: Type) -> Compression {
    match leaf {
        Type::BYTE_ARRAY | Type::INT32 | Type::INT64 | Type::BOOLEAN => Compression::Snappy,
        _ => Compression::None,
    }
}

fn stored_schema(schema: &Schema) -> Result<SchemaDescriptor> {
    let is_empty = |own: &DataType| *types::value_type(own) == DataType::FixedSizeBinary(0);
    if schema.fields().iter().any(|field| types::any_type(field.data_type(), is_empty)) {
        return Err(refused("its readers take no binary type of the fixed length 0"));
    }
    // This names the children of lists as Parquet's specification does.
    ArrowSchemaConverter::new().with_coerce_types(true).convert(schema).map_err(refused)
}

fn row_group_bytes(columns: usize) -> u64 {
    (columns as u64 * BYTES_A_COLUMN).clamp(ROW_GROUP_BYTES, MAX_ROW_GROUP_BYTES)
}

impl TableWriter for ParquetWriter {
    type Encoder = GroupEncoder;

    fn adapt(schema: Arc<Schema>) -> Arc<Schema> {
        let fields = schema.fields().iter().map(|field| adapted(field));
        Arc::new(Schema::new_with_metadata(Vec::from_iter(fields), schema.metadata().clone()))
    }

    fn start(
        schema: Arc<Schema>,
        options: &EncodeOptions,
        out: &mut Output<'_, '_>,
    ) -> Result<Self> {
        let footer = FooterWriter::new(stored_schema(&schema)?);
        out.write_all(MAGIC)?;
        Ok(Self { schema, footer, position: MAGIC.len() as u64, options: options.clone() })
    }

    fn default_batch_bytes(&self) -> Option<u64> {
        Some(row_group_bytes(self.schema.fields().len()))
    }

    fn encoder(&self) -> GroupEncoder {
        let (schema, described) = (Arc::clone(&self.schema), self.footer.schema.clone());
        GroupEncoder { schema, described, options: self.options.clone(), spares: Spares::default() }
    }

    fn note(&mut self, (rows, mut chunks): (usize, Vec<WrittenChunk>)) -> Result<()> {
        for chunk in &mut chunks {
            chunk.start = self.position;
            self.position += chunk.stored_len;
        }
        let leaves = chunks.iter().zip(self.footer.schema.columns());
        let listed = Vec::from_iter(leaves.map(|(chunk, leaf)| ListedChunk::of(chunk, leaf)));
        if rows == 0 { Ok(()) } else { self.footer.add_row_group(rows, &listed) }
    }

    fn finish(self, out: &mut Output<'_, '_>) -> Result<()> {
        self.footer.write(&self.schema, true, out)
    }
}

pub(super) struct GroupEncoder {
    schema: Arc<Schema>,
    described: SchemaDescriptor,
    options: EncodeOptions,
    spares: Spares<PageBuffers>,
}

impl BatchEncoder for GroupEncoder {
    /// The number of rows, and each leaf's chunk.
    type Written = (usize, Vec<WrittenChunk>);

    fn computes(&self) -> bool {
        true
    }

    fn write<'a>(
        &self,
        rows: usize,
        columns: Vec<ColumnBatch<'_, '_, 'a>>,
        _: Budget,
        out: &mut Output<'_, 'a>,
    ) -> Result<Self::Written> {
        let mut chunks = Vec::new();
        for (mut column, field) in
            columns.into_iter().zip(self.schema.fields()).filter(|_| rows > 0)
        {
            // Even a list without elements has its levels.
            let lists = column.nodes.iter().rev().skip(1).map(|node| node.len).max();
            self.options.limits.check_expansion(0, lists.unwrap_or(0))?;
            for mut leaf in lists::leaves(field, std::mem::take(&mut column.nodes))? {
                let described = self.described.column(chunks.len());
                let usual = default_compression(described.physical_type());
                let has_long_value = leaf.values.longest() > MAX_COMPRESSED_VALUE_BYTES;
                let compression = match self.options.compression {
                    _ if has_long_value => Compression::None,
                    asked => asked.unwrap_or(usual),
                };
                // DuckDB and polars refuse this encoding for the narrower floats.
                if compression == Compression::Zstd
                    && matches!(described.physical_type(), Type::FLOAT | Type::DOUBLE)
                {
                    leaf.values.split_bytes();
                }
                let mut chunk = ChunkWriter::new(PageCodec::of(compression), out);
                chunk.buffers = self.spares.take();
                // What gains nothing from Snappy gains nothing from a dictionary.
                if usual != Compression::None && leaf.is_flat() && !has_long_value {
                    dictionary::write(&mut leaf.values, column.cursor, &described, &mut chunk)?;
                } else {
                    lists::write(leaf, rows, column.cursor, &mut chunk)?;
                }
                let (written, _, buffers) = chunk.finish()?;
                chunks.push(written);
                self.spares.put(buffers);
            }
            column.rest_if_told();
        }
        Ok((rows, chunks))
    }
}
