//! From tensors to a schema and record batches, for any container.

mod batches;
mod buffers;
mod elements;
mod field;
mod plan;

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::Schema;
#[cfg(feature = "parquet")]
pub(super) use batches::last_that;
use batches::write_batches;
pub(super) use buffers::{Buffer, ColumnBatch};
use elements::ColumnElements;
#[cfg(feature = "parquet")]
pub(super) use elements::offset_at;
use field::SchemaBuilder;
pub(super) use field::{MAX_LIST_DEPTH, field};
use plan::{Plan, PlannedColumn};

use super::{METADATA_COLUMN, NAME_COLUMN, malformed};
use crate::base::{EncodeOptions, Quoted, Result, Rows, WarningKind, Warnings, error};
use crate::codec::{BatchWriter, Column, Output, Tables};
use crate::lazy::LazyTensor;
use crate::store::Budget;
use crate::tensor::Metadata;

/// What a container implements.
pub(super) trait TableWriter: Sized + Send + 'static {
    type Encoder: BatchEncoder;

    /// The schema as this container stores it.
    fn adapt(schema: Arc<Schema>) -> Arc<Schema> {
        schema
    }

    fn start(
        schema: Arc<Schema>,
        options: &EncodeOptions,
        out: &mut Output<'_, '_>,
    ) -> Result<Self>;

    /// The most bytes of a batch, or `None` for all rows in one.
    fn default_batch_bytes(&self) -> Option<u64>;

    fn encoder(&self) -> Self::Encoder;

    /// Takes note of a batch that has been written, for the footer.
    fn note(&mut self, batch: <Self::Encoder as BatchEncoder>::Written) -> Result<()>;

    fn finish(self, out: &mut Output<'_, '_>) -> Result<()>;
}

/// Makes the bytes of a batch. They don't depend on where they will lie, so threads can make several at a time.
pub(super) trait BatchEncoder: Sync {
    type Written: Send;

    /// Whether that takes more than copying the elements.
    fn computes(&self) -> bool;

    fn write<'a>(
        &self,
        rows: usize,
        columns: Vec<ColumnBatch<'_, '_, 'a>>,
        budget: Budget,
        out: &mut Output<'_, 'a>,
    ) -> Result<Self::Written>;
}

/// A [`Spec::write`](crate::codec::Spec::write).
pub(super) fn write<'a, W: TableWriter>(
    tensors: &[LazyTensor<'a>],
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    write_plan::<W>(Plan::new(tensors, options, &mut out.warnings)?, options, out)
}

pub(super) const fn tables<R: super::read::TableReader, W: TableWriter>() -> Tables {
    Tables {
        open_parts: super::read::open_parts::<R>,
        start_batches: start_batches::<W>,
        write_frames: |frames, options, out| {
            write_plan::<W>(Plan::of_frames(frames, options)?, options, out)
        },
    }
}

fn write_plan<'a, W: TableWriter>(
    mut plan: Plan<'a>,
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    plan.schema = W::adapt(plan.schema);
    let mut writer = W::start(Arc::clone(&plan.schema), options, out)?;
    write_batches(&mut writer, plan, options, out)?;
    writer.finish(out)
}

pub(super) fn record_batch(
    tensors: &[LazyTensor<'_>],
    options: &EncodeOptions,
) -> Result<RecordBatch> {
    let options =
        &EncodeOptions { label_columns: options.label_columns.or(Some(false)), ..options.clone() };
    into_record_batch(Plan::new(tensors, options, &mut Warnings::default())?, options)
}

pub(super) fn fixed_record_batch(
    columns: &[Column],
    tensors: &[LazyTensor<'_>],
) -> Result<RecordBatch> {
    if columns.len() != tensors.len() {
        return Err(error!(
            InvalidArgument,
            "{} tensors are given for {} columns",
            tensors.len(),
            columns.len()
        ));
    }
    let (options, rows) = (&EncodeOptions::new(), Column::rows_of_batch(columns, tensors)?);
    let planned = tensors
        .iter()
        .zip(columns)
        .map(|(tensor, column)| PlannedColumn::fitting(tensor, column, rows));
    let (schema, columns) =
        (fixed_schema(columns, None, options)?, planned.collect::<Result<_>>()?);
    into_record_batch(Plan { schema, columns, rows }, options)
}

fn into_record_batch(plan: Plan<'_>, options: &EncodeOptions) -> Result<RecordBatch> {
    plan.columns.iter().flat_map(|column| &column.tensors).try_for_each(|tensor| {
        options.limits.check_expansion(tensor.layout().span(), tensor.layout().byte_len())
    })?;
    let array = |mut column: ColumnElements<'_, '_>| column.batch(0..plan.rows, true)?.into_array();
    let arrays =
        elements_of(&plan, true, options)?.into_iter().map(array).collect::<Result<_>>()?;
    let rows = RecordBatchOptions::new().with_row_count(Some(plan.rows));
    RecordBatch::try_new_with_options(Arc::clone(&plan.schema), arrays, &rows).map_err(malformed)
}

fn elements_of<'t, 'a>(
    plan: &'t Plan<'a>,
    in_memory: bool,
    options: &'t EncodeOptions,
) -> Result<Vec<ColumnElements<'t, 'a>>> {
    let columns = plan.columns.iter().zip(plan.schema.fields());
    columns
        .map(|(column, field)| {
            ColumnElements::new(column, field.data_type(), plan.rows, in_memory, options)
        })
        .collect()
}

fn start_batches<W: TableWriter>(
    columns: &[Column],
    options: &EncodeOptions,
    out: &mut Output<'_, '_>,
) -> Result<Box<dyn BatchWriter>> {
    let first_of_rows = columns.iter().position(|column| column.rows == Rows::Tensors);
    let labelled = first_of_rows.filter(|_| options.label_columns == Some(true));
    let schema = W::adapt(fixed_schema(columns, labelled, options)?);
    let writer = W::start(Arc::clone(&schema), options, out)?;
    Ok(Box::new(FixedSchema {
        writer,
        schema,
        columns: columns.into(),
        labelled,
        options: options.clone(),
    }))
}

/// Label columns follow the column `labelled`.
fn fixed_schema(
    columns: &[Column],
    labelled: Option<usize>,
    options: &EncodeOptions,
) -> Result<Arc<Schema>> {
    let (mut schema, mut names) =
        (SchemaBuilder::default(), std::collections::HashSet::from([NAME_COLUMN, METADATA_COLUMN]));
    for (index, column) in columns.iter().enumerate() {
        if !names.insert(&column.name) {
            return Err(error!(
                InvalidArgument,
                "the column name {} is taken",
                Quoted(&column.name)
            ));
        }
        schema.add(column, Metadata::new(), options)?;
        for name in [NAME_COLUMN, METADATA_COLUMN].into_iter().filter(|_| labelled == Some(index)) {
            schema.add(&plan::label_column(name), Metadata::new(), options)?;
        }
    }
    schema.finish(options)
}

struct FixedSchema<W> {
    writer: W,
    schema: Arc<Schema>,
    columns: Vec<Column>,
    /// The column that label columns follow.
    labelled: Option<usize>,
    options: EncodeOptions,
}

impl<W: TableWriter> BatchWriter for FixedSchema<W> {
    fn write<'a>(
        &mut self,
        tensors: &[LazyTensor<'a>],
        rows: usize,
        out: &mut Output<'_, 'a>,
    ) -> Result<()> {
        let mut columns = Vec::new();
        for (index, (tensor, column)) in tensors.iter().zip(&self.columns).enumerate() {
            columns.push(PlannedColumn::fitting(tensor, column, rows)?);
            if self.labelled == Some(index) {
                for name in [NAME_COLUMN, METADATA_COLUMN] {
                    columns.push(plan::labels_of(
                        name,
                        std::slice::from_ref(tensor),
                        &self.options.limits,
                    )?);
                }
            } else {
                out.warnings.add_about(
                    WarningKind::NameLeftOut,
                    tensor.name().filter(|own| *own != column.name),
                );
                crate::tensor::Outgoing::entry(tensor)
                    .meaning()
                    .refuse_loss("a fixed schema", |_| false)?;
                out.warnings.add_about(WarningKind::MetadataLeftOut, tensor.metadata().keys());
            }
        }
        write_batches(
            &mut self.writer,
            Plan { schema: Arc::clone(&self.schema), columns, rows },
            &self.options,
            out,
        )
    }

    fn finish(self: Box<Self>, out: &mut Output<'_, '_>) -> Result<()> {
        self.writer.finish(out)
    }
}
