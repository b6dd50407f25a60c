//! Writes each batch as a row group.

use std::io::Write;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, FieldRef, Schema};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{self, Type};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::chunks::{Encoder, File};
use crate::base::{Compression, EncodeOptions, Error, Limits, Result, error};
use crate::bridge::arrow::without_panic;
use crate::bridge::arrow::write::{ColumnBatch, TableWriter};
use crate::codec::Output;
use crate::kernels::side_by_side;

/// Three are in memory at a time: the cells, their encoding, and the group that is being written.
const ROW_GROUP_BYTES: u64 = 24 << 20;

pub(super) struct ParquetWriter {
    schema: Arc<Schema>,
    file: File,
    encoder: Encoder,
    limits: Limits,
    parallel: bool,
}

fn refused(cause: impl std::fmt::Display) -> Error {
    error!(Unsupported, "Parquet can't hold the columns: {cause}")
}

fn with_nullable_children(field: &Field) -> Field {
    let nullable = |child: &FieldRef| Arc::new(with_nullable_children(child).with_nullable(true));
    field.clone().with_data_type(match field.data_type() {
        DataType::List(item) => DataType::List(nullable(item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(nullable(item), *size),
        DataType::Struct(children) => DataType::Struct(children.iter().map(nullable).collect()),
        leaf => leaf.clone(),
    })
}

impl TableWriter for ParquetWriter {
    /// Arrow C++ drops a tensor type, and with it the shape, unless Parquet's children are optional.
    fn adapt(schema: Arc<Schema>) -> Arc<Schema> {
        let fields = schema.fields().iter().map(|field| match field.extension_type_name() {
            Some(_) => Arc::new(with_nullable_children(field)),
            None => Arc::clone(field),
        });
        Arc::new(Schema::new_with_metadata(Vec::from_iter(fields), schema.metadata().clone()))
    }

    fn start(schema: Arc<Schema>, options: &EncodeOptions, _: &mut Output<'_, '_>) -> Result<Self> {
        let codec = options.compression.map(|compression| match compression {
            Compression::None => basic::Compression::UNCOMPRESSED,
            Compression::Lz4 => basic::Compression::LZ4_RAW,
            Compression::Zstd => basic::Compression::ZSTD(Default::default()),
            Compression::Snappy => basic::Compression::SNAPPY,
            Compression::Deflate => basic::Compression::GZIP(Default::default()),
        });
        // Tools that don't know Arrow's schema look for the file's metadata here.
        let entries =
            schema.metadata().iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
        let mut properties = WriterProperties::builder()
            .set_key_value_metadata(Some(entries.collect()))
            .set_compression(codec.unwrap_or(basic::Compression::SNAPPY))
            // Names the children of lists as Parquet's specification does.
            .set_coerce_types(true);
        for column in ArrowSchemaConverter::new()
            .with_coerce_types(true)
            .convert(&schema)
            .map_err(refused)?
            .columns()
        {
            let path = || column.path().clone();
            if matches!(
                column.physical_type(),
                Type::FLOAT | Type::DOUBLE | Type::FIXED_LEN_BYTE_ARRAY
            ) {
                properties = properties.set_column_dictionary_enabled(path(), false);
                properties = properties.set_column_compression(
                    path(),
                    codec.unwrap_or(basic::Compression::UNCOMPRESSED),
                );
            }
            // No query filters by the range of a tensor's cells.
            if column.max_rep_level() > 0 {
                properties =
                    properties.set_column_statistics_enabled(path(), EnabledStatistics::None);
            }
        }
        let (file, factory) =
            ArrowWriter::try_new(Vec::new(), Arc::clone(&schema), Some(properties.build()))
                .and_then(ArrowWriter::into_serialized_writer)
                .map_err(refused)?;
        let encoder = Encoder::new(&schema, &file, factory);
        Ok(Self { schema, file, encoder, limits: options.limits, parallel: options.parallel })
    }

    fn default_batch_bytes(&self) -> Option<u64> {
        Some(ROW_GROUP_BYTES)
    }

    fn write<'a>(
        &mut self,
        rows: usize,
        columns: Vec<ColumnBatch<'_, '_, 'a>>,
        out: &mut Output<'_, 'a>,
    ) -> Result<()> {
        let values =
            columns.iter().flat_map(|column| &column.nodes).map(|node| node.len).max().unwrap_or(0);
        // Even a list without cells has its levels.
        self.limits.check_expansion(0, values)?;
        let arrays = columns.into_iter().map(ColumnBatch::into_array).collect::<Result<_>>()?;
        let batch = RecordBatch::try_new_with_options(
            Arc::clone(&self.schema),
            arrays,
            &RecordBatchOptions::new().with_row_count(Some(rows)),
        );
        let batch = batch.map_err(refused)?;
        if rows == 0 {
            return Ok(());
        }
        // The row group before this one is written while this one is encoded.
        let encode = || without_panic(|| self.encoder.encode(&batch, values).map_err(refused));
        side_by_side(self.parallel, encode, || pass_on(&mut self.file, out))?;
        drop(batch);
        self.encoder.append(&mut self.file).map_err(refused)
    }

    fn finish(mut self, out: &mut Output<'_, '_>) -> Result<()> {
        pass_on(&mut self.file, out)?;
        self.file.finish().map_err(refused)?;
        pass_on(&mut self.file, out)
    }
}

fn pass_on(file: &mut File, out: &mut Output<'_, '_>) -> Result<()> {
    file.flush()?;
    out.write_all(file.inner())?;
    file.inner_mut().clear();
    Ok(())
}
