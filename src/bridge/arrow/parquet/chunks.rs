//! Encodes the arrays of a batch as the column chunks of a row group.

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::errors::Result;
use parquet::file::writer::SerializedFileWriter;

use super::float_rows::FloatRows;

/// The crate makes levels for all that it is given at once.
const STEP_VALUES: usize = 64 << 10;

pub(super) type File = SerializedFileWriter<Vec<u8>>;

pub(super) struct Encoder {
    factory: ArrowRowGroupWriterFactory,
    fields: Vec<FieldEncoder>,
    row_groups: usize,
}

#[derive(Default)]
struct FieldEncoder {
    leaves: usize,
    float_rows: Option<FloatRows>,
    /// What the crate has encoded of any other field.
    chunks: Vec<ArrowColumnChunk>,
}

impl Encoder {
    pub fn new(schema: &Schema, file: &File, factory: ArrowRowGroupWriterFactory) -> Self {
        let mut fields = Vec::from_iter(schema.fields().iter().map(|_| FieldEncoder::default()));
        for (leaf, column) in file.schema_descr().columns().iter().enumerate() {
            let root = file.schema_descr().get_column_root_idx(leaf);
            let compression = file.properties().compression(column.path());
            if let Some(field) = fields.get_mut(root) {
                field.leaves += 1;
                field.float_rows =
                    FloatRows::new(schema.field(root).data_type(), column.clone(), compression);
            }
        }
        Self { factory, fields, row_groups: 0 }
    }

    /// No column of the batch has more than `values`. The chunks wait for [`append`](Self::append).
    pub fn encode(&mut self, batch: &RecordBatch, values: usize) -> Result<()> {
        let rows = batch.num_rows();
        let step = (STEP_VALUES / values.div_ceil(rows).max(1)).max(1);
        let mut all_writers = self.factory.create_column_writers(self.row_groups)?.into_iter();
        for (index, encoder) in self.fields.iter_mut().enumerate() {
            let (field, array) = (batch.schema_ref().field(index), batch.column(index));
            let mut writers = Vec::from_iter(all_writers.by_ref().take(encoder.leaves));
            if let Some(float_rows) = &mut encoder.float_rows {
                float_rows.encode(array)?;
                continue;
            }
            for start in (0..rows).step_by(step) {
                let leaves = compute_leaves(field, &array.slice(start, step.min(rows - start)))?;
                for (writer, leaf) in writers.iter_mut().zip(leaves) {
                    writer.write(&leaf)?;
                }
            }
            encoder.chunks = writers.into_iter().map(|it| it.close()).collect::<Result<_>>()?;
        }
        Ok(())
    }

    pub fn append(&mut self, file: &mut File) -> Result<()> {
        let mut group = file.next_row_group()?;
        for encoder in &mut self.fields {
            match &mut encoder.float_rows {
                Some(float_rows) => float_rows.append(&mut group)?,
                None => encoder
                    .chunks
                    .drain(..)
                    .try_for_each(|it| it.append_to_row_group(&mut group))?,
            }
        }
        self.row_groups += 1;
        group.close().map(drop)
    }
}
