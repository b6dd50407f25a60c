//! Arrow's C stream interface, as Python passes it in capsules.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{
    Array, ArrayRef, RecordBatch, RecordBatchIterator, RecordBatchOptions, make_array,
};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tensorwire::ErrorKind;
use tensorwire::bridge::arrow_60;
use tensorwire::bridge::arrow_60::arrow_schema::{ArrowError, DataType, Field, Schema};

use crate::errors::{OrRaise, detached, refusal, warn};
use crate::options::{Keywords, READING, WRITING, settings};
use crate::tensor::{Tensor, loaded};

const ARROW_STREAM: &CStr = c"arrow_array_stream";

/// Tensors as a table, for any library that takes the Arrow PyCapsule interface.
#[pyclass(frozen, module = "tensorwire")]
pub struct ArrowTable(RecordBatch);

#[pymethods]
impl ArrowTable {
    #[new]
    #[pyo3(signature = (tensors, **options))]
    fn new(py: Python<'_>, tensors: Vec<Tensor>, options: Option<&Keywords<'_>>) -> PyResult<Self> {
        let options = settings(options, &WRITING)?.encode_options();
        detached(py, || arrow_60::to_record_batch(&loaded(&tensors)?, &options))
            .or_raise()
            .map(Self)
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The interface lets a producer keep to its own schema.
        let _ = requested_schema;
        let batches = RecordBatchIterator::new([Ok(self.0.clone())], self.0.schema());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(batches)), ARROW_STREAM)
    }
}

/// The tensors of a stream of tables, or of the chunks of one column.
#[pyfunction]
#[pyo3(signature = (capsule, **options))]
pub fn from_arrow_stream(
    capsule: &Bound<'_, PyCapsule>,
    options: Option<&Keywords<'_>>,
) -> PyResult<Vec<Tensor>> {
    let (py, options) = (capsule.py(), settings(options, &READING)?.decode_options());
    let pointer = capsule.pointer_checked(Some(ARROW_STREAM))?.cast().as_ptr();
    // SAFETY: a capsule of this name holds such a stream, and this leaves a released one in its place.
    let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer) };
    let failed = |cause| refusal(ErrorKind::Malformed, cause);
    let (field, arrays) = py.detach(|| read_stream(stream)).map_err(failed)?;
    let is_table =
        matches!(field.data_type(), DataType::Struct(_)) && field.extension_type_name().is_none();
    if is_table && arrays.iter().any(|array| array.null_count() > 0) {
        return Err(refusal(
            ErrorKind::Unsupported,
            "the struct has null rows, and a tensor can't hold a null",
        ));
    }
    let schema = Arc::new(match field.data_type() {
        DataType::Struct(fields) if is_table => {
            Schema::new(fields.clone()).with_metadata(field.metadata().clone())
        }
        _ => Schema::new([Arc::new(field)]),
    });
    let batch = |array: ArrayRef| {
        let rows = RecordBatchOptions::new().with_row_count(Some(array.len()));
        let columns = if is_table { array.as_struct().columns().into() } else { vec![array] };
        RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &rows)
    };
    let batches = arrays.into_iter().map(batch).collect::<Result<Vec<_>, _>>().map_err(failed)?;
    let mut tensors = arrow_60::from_record_batches(&schema, &batches, &options);
    let all = detached(py, || {
        tensors.by_ref().map(|tensor| tensor.map(Tensor::from)).collect::<tensorwire::Result<_>>()
    })
    .or_raise()?;
    warn(py, tensors.warnings()).map(|()| all)
}

/// arrow-rs's own reader of batches takes a struct's fields, and drops its nulls.
fn read_stream(mut stream: FFI_ArrowArrayStream) -> Result<(Field, Vec<ArrayRef>), ArrowError> {
    let calls = stream.release().and(stream.get_schema().zip(stream.get_next()));
    let (get_schema, get_next) =
        calls.ok_or_else(|| ArrowError::CDataInterface("the stream was read before".into()))?;
    let (mut schema, mut arrays) = (FFI_ArrowSchema::empty(), Vec::new());
    // SAFETY: the stream is not released, and the call fills a schema that is.
    let code = unsafe { get_schema(&raw mut stream, &raw mut schema) };
    check(code, &mut stream)?;
    let field = Field::try_from(&schema)?;
    loop {
        let mut array = FFI_ArrowArray::empty();
        // SAFETY: as above, for an array.
        let code = unsafe { get_next(&raw mut stream, &raw mut array) };
        check(code, &mut stream)?;
        if array.is_released() {
            return Ok((field, arrays));
        }
        // SAFETY: the interface makes every array of a stream have the type of its schema.
        arrays
            .push(make_array(unsafe { from_ffi_and_data_type(array, field.data_type().clone()) }?));
    }
}

fn check(code: i32, stream: &mut FFI_ArrowArrayStream) -> Result<(), ArrowError> {
    if code == 0 {
        return Ok(());
    }
    // SAFETY: after a failure this gives null, or a string that lasts until the stream's next call.
    let message = stream.get_last_error().and_then(|get_last_error| unsafe {
        let message = get_last_error(stream);
        (!message.is_null()).then(|| CStr::from_ptr(message).to_string_lossy().into_owned())
    });
    Err(ArrowError::CDataInterface(
        message.unwrap_or_else(|| format!("the stream failed with {code}")),
    ))
}
