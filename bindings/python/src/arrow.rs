//! Arrow's C stream interface, as Python passes it in capsules.

#![allow(unsafe_code)]

use std::ffi::CStr;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, RecordBatchIterator};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tensorwire::bridge::arrow_60::{self, arrow_array};

use crate::errors::{OrRaise, detached, warn};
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
    let mut tensors = py.detach(|| arrow_60::from_c_stream(stream, &options)).or_raise()?;
    let all = detached(py, || {
        tensors.by_ref().map(|tensor| tensor.map(Tensor::from)).collect::<tensorwire::Result<_>>()
    })
    .or_raise()?;
    warn(py, tensors.warnings()).map(|()| all)
}
