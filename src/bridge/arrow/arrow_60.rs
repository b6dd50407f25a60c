//! Tensors as columns in memory, in the types of arrow-rs 60. A later major version will get a
//! module and a feature beside these.
//!
//! Numbers that are aligned, in row-major order and not borrowed share their buffer both ways, and
//! a column's `permutation` is read as strides. Arrow's buffers own their bytes, so a tensor that
//! borrows is copied; one from an owned array or from `Bytes` is not.
//!
//! ```
//! use tensorwire::{Tensor, bridge::arrow_60, ndarray::Array3};
//!
//! let images = Tensor::try_from(Array3::<u8>::zeros((10, 28, 28)))?.with_name("image");
//! let (field, array) = arrow_60::to_column(&images)?;
//! assert_eq!(field.extension_type_name(), Some("arrow.fixed_shape_tensor"));
//! assert_eq!(array.len(), 10);
//!
//! let back = arrow_60::from_column(&field, &array).single()?;
//! assert_eq!(back.view::<u8>()?.as_ptr(), images.view::<u8>()?.as_ptr());
//! # Ok::<(), tensorwire::Error>(())
//! ```

use std::sync::Arc;

#[cfg(feature = "arrow-60-ffi")]
pub use super::c_data::{from_c_array, from_c_stream};
use super::read::{InMemory, open_in_memory};
pub use arrow_array;
use arrow_array::{Array, ArrayRef, RecordBatch};
pub use arrow_schema;
use arrow_schema::{Field, Schema};

use crate::base::{DecodeOptions, EncodeOptions, Result, error};
use crate::codec::{Column, Tensors};
use crate::lazy::LazyTensor;
use crate::tensor::Tensor;

/// The tensors of a column: one whose first axis is the rows, or one for each row of a
/// variable-shape tensor column. For options, use [`from_record_batches`].
///
/// # Errors
///
/// The iterator gives those of [decoding](crate::bridge#errors), with the column and row: nulls,
/// ragged lists and other types are unsupported. A field of another type than the array's is an
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument).
pub fn from_column(field: &Field, array: &dyn Array) -> Tensors<'static> {
    Tensors::open(&DecodeOptions::new(), |reading| {
        let (stated, actual) = (field.data_type(), array.data_type());
        if !stated.equals_datatype(actual) {
            return Err(error!(
                InvalidArgument,
                "the field has the type {stated}, and the array {actual}"
            ));
        }
        let schema = Schema::new([Arc::new(field.clone())]);
        let table = InMemory::new(schema.fields(), [vec![array.slice(0, array.len())]]);
        open_in_memory(&schema, table.fields(), table, reading)
    })
}

/// A column whose rows are the tensor's first axis; or, if that can't be, whose one row is the
/// tensor. For options, use [`to_record_batch`].
///
/// # Errors
///
/// Those of [`to_record_batch`].
pub fn to_column(tensor: &Tensor<'_>) -> Result<(Field, ArrayRef)> {
    let batch = to_record_batch(std::slice::from_ref(tensor), &EncodeOptions::new())?;
    Ok((batch.schema_ref().field(0).clone(), Arc::clone(batch.column(0))))
}

/// The tensors of all columns, or of those that the options select, with the batches joined.
///
/// # Errors
///
/// As for [`from_column`].
pub fn from_record_batches(
    schema: &Schema,
    batches: &[RecordBatch],
    options: &DecodeOptions,
) -> Tensors<'static> {
    Tensors::open(options, |reading| {
        if let Some(index) =
            batches.iter().position(|batch| batch.schema_ref().fields() != schema.fields())
        {
            return Err(error!(InvalidArgument, "batch {index} has another schema"));
        }
        let table =
            InMemory::new(schema.fields(), batches.iter().map(|batch| batch.columns().into()));
        open_in_memory(schema, table.fields(), table, reading)
    })
}

/// The tensors as columns, laid out as [`EncodeOptions::rows`] says. Reading the batch gives them
/// back exactly, with their labels.
///
/// # Errors
///
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if they don't fit the rows that were
/// asked for; [`LimitExceeded`](crate::ErrorKind::LimitExceeded) past Arrow's 32-bit list sizes
/// and offsets; [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
pub fn to_record_batch(tensors: &[Tensor<'_>], options: &EncodeOptions) -> Result<RecordBatch> {
    super::write::record_batch(
        &Vec::from_iter(tensors.iter().cloned().map(LazyTensor::from)),
        options,
    )
}

/// A batch whose schema depends only on these columns, from a tensor for each. The tensors' names
/// and metadata are not stored.
///
/// # Errors
///
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if a tensor doesn't fit its column, or two
/// differ in their number of rows; and those of [`to_record_batch`].
pub fn to_columns(columns: &[Column], tensors: &[Tensor<'_>]) -> Result<RecordBatch> {
    super::write::fixed_record_batch(
        columns,
        &Vec::from_iter(tensors.iter().cloned().map(LazyTensor::from)),
    )
}
