//! The two C interfaces that Python passes in capsules: DLPack, and Arrow's stream.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tensorwire::ErrorKind;
use tensorwire::bridge::arrow_60;
use tensorwire::bridge::dlpack::{self, LegacyManagedTensor, ManagedTensor};

use crate::errors::{OrRaise, refusal, warn};
use crate::options;
use crate::tensor::{Tensor, loaded};
use pyo3::types::PyDict;

const VERSIONED: &CStr = c"dltensor_versioned";
const LEGACY: &CStr = c"dltensor";
const ARROW_STREAM: &CStr = c"arrow_array_stream";

/// A pointer that this thread owns, on its way through work without the GIL.
struct Owned(NonNull<c_void>);

// SAFETY: DLPack lets any thread use and delete a managed tensor.
unsafe impl Send for Owned {}

/// With `share`, the caller promises that the memory doesn't change while a tensor has it.
pub fn import(
    capsule: &Bound<'_, PyCapsule>,
    share: bool,
) -> PyResult<tensorwire::Tensor<'static>> {
    let is_versioned = capsule.is_valid_checked(Some(VERSIONED));
    let (name, used) = if is_versioned {
        (VERSIONED, c"used_dltensor_versioned")
    } else {
        (LEGACY, c"used_dltensor")
    };
    let managed = Owned(capsule.pointer_checked(Some(name))?);
    // SAFETY: it is a capsule, and the name is static. By this name it gives up its tensor.
    unsafe { ffi::PyCapsule_SetName(capsule.as_ptr(), used.as_ptr()) };
    let import = move || {
        let managed = { managed }.0;
        // SAFETY: a capsule of its name holds such a tensor, which is ours now. As in numpy, no
        // thread may write to an array while another reads it.
        unsafe {
            match (is_versioned, share) {
                (true, true) => dlpack::import_shared(managed.cast()),
                (true, false) => dlpack::import(managed.cast()),
                (false, _) => dlpack::import_legacy(managed.cast()),
            }
        }
    };
    capsule.py().detach(import).or_raise()
}

/// With `share`, the receiver must not write.
pub fn export<'py>(
    py: Python<'py>,
    tensor: &tensorwire::Tensor<'static>,
    is_versioned: bool,
    share: bool,
) -> PyResult<Bound<'py, PyCapsule>> {
    unsafe extern "C" fn delete_unless_taken(capsule: *mut ffi::PyObject) {
        // SAFETY: Python passes the capsule. While it has its first name, it owns such a tensor.
        unsafe {
            let kept = |name: &CStr| {
                (ffi::PyCapsule_IsValid(capsule, name.as_ptr()) == 1)
                    .then(|| ffi::PyCapsule_GetPointer(capsule, name.as_ptr()))
                    .and_then(NonNull::new)
            };
            kept(VERSIONED).into_iter().for_each(|managed| ManagedTensor::delete(managed.cast()));
            kept(LEGACY)
                .into_iter()
                .for_each(|managed| LegacyManagedTensor::delete(managed.cast()));
        }
    }
    let managed = match (is_versioned, share) {
        (true, true) => dlpack::export(tensor).map(|managed| Owned(managed.cast())),
        (true, false) => {
            py.detach(|| dlpack::export_copy(tensor).map(|managed| Owned(managed.cast())))
        }
        (false, false) => {
            py.detach(|| dlpack::export_copy_legacy(tensor).map(|managed| Owned(managed.cast())))
        }
        (false, true) => {
            return Err(PyBufferError::new_err("only DLPack 1 can share memory as read-only"));
        }
    };
    let managed = managed.map_err(|error| PyBufferError::new_err(error.reason()))?;
    // SAFETY: the pointer is valid until the destructor, or whoever takes it, deletes it.
    unsafe {
        PyCapsule::new_with_pointer_and_destructor(
            py,
            managed.0,
            if is_versioned { VERSIONED } else { LEGACY },
            Some(delete_unless_taken),
        )
    }
}

/// Tensors as a table, for any library that takes the Arrow PyCapsule interface.
#[pyclass(frozen, module = "tensorwire")]
pub struct ArrowTable(RecordBatch);

#[pymethods]
impl ArrowTable {
    #[new]
    #[pyo3(signature = (tensors, **options))]
    fn new(
        py: Python<'_>,
        tensors: Vec<Tensor>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let (_, options) = options::writing(options)?;
        py.detach(|| arrow_60::to_record_batch(&loaded(&tensors)?, &options)).or_raise().map(Self)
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

#[pyfunction]
#[pyo3(signature = (capsule, **options))]
pub fn from_arrow_stream(
    capsule: &Bound<'_, PyCapsule>,
    options: Option<&Bound<'_, PyDict>>,
) -> PyResult<Vec<Tensor>> {
    let (py, (_, options)) = (capsule.py(), options::reading(options)?);
    let failed = |cause| refusal(ErrorKind::Malformed, cause);
    // SAFETY: a capsule of this name holds such a stream, and this leaves a released one in its place.
    let reader = unsafe {
        RecordBatchStreamReader::from_raw(
            capsule.pointer_checked(Some(ARROW_STREAM))?.cast().as_ptr(),
        )
    }
    .map_err(failed)?;
    let schema = reader.schema();
    let batches = py.detach(|| reader.collect::<Result<Vec<_>, _>>()).map_err(failed)?;
    let mut tensors = arrow_60::from_record_batches(&schema, &batches, &options);
    let all = py
        .detach(|| {
            tensors
                .by_ref()
                .map(|tensor| tensor.map(Tensor::from))
                .collect::<tensorwire::Result<_>>()
        })
        .or_raise()?;
    warn(py, tensors.warnings()).map(|()| all)
}
