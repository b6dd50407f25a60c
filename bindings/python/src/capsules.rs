//! DLPack, as Python passes it in capsules.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use tensorwire::bridge::dlpack::{self, LegacyManagedTensor, ManagedTensor};

use crate::errors::{OrRaise, detached};

const VERSIONED: &CStr = c"dltensor_versioned";
const LEGACY: &CStr = c"dltensor";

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
    detached(capsule.py(), import).or_raise()
}

/// Who takes a tensor. One that shares it must not write.
#[derive(Clone, Copy, PartialEq)]
pub enum Receiver {
    Numpy,
    Sharing,
    Copying,
    /// From before DLPack 1, which can only have a copy.
    Legacy,
}

pub fn export<'py>(
    py: Python<'py>,
    tensor: &tensorwire::Tensor<'static>,
    receiver: Receiver,
) -> PyResult<Bound<'py, PyCapsule>> {
    unsafe extern "C" fn delete_unless_taken(capsule: *mut ffi::PyObject) {
        // SAFETY: Python passes the capsule. While it has its first name, it owns such a tensor.
        unsafe {
            let kept = |name: &CStr| {
                (ffi::PyCapsule_IsValid(capsule, name.as_ptr()) == 1)
                    .then(|| ffi::PyCapsule_GetPointer(capsule, name.as_ptr()))
                    .and_then(NonNull::new)
            };
            if let Some(managed) = kept(VERSIONED) {
                ManagedTensor::delete(managed.cast());
            } else if let Some(managed) = kept(LEGACY) {
                LegacyManagedTensor::delete(managed.cast());
            }
        }
    }
    let managed = match receiver {
        Receiver::Numpy => dlpack::export_for_numpy(tensor).map(|managed| Owned(managed.cast())),
        Receiver::Sharing => dlpack::export(tensor).map(|managed| Owned(managed.cast())),
        Receiver::Copying => {
            py.detach(|| dlpack::export_copy(tensor).map(|managed| Owned(managed.cast())))
        }
        Receiver::Legacy => {
            py.detach(|| dlpack::export_copy_legacy(tensor).map(|managed| Owned(managed.cast())))
        }
    };
    let managed = managed.map_err(|error| PyBufferError::new_err(error.reason()))?;
    // SAFETY: the pointer is valid until the destructor, or whoever takes it, deletes it.
    unsafe {
        PyCapsule::new_with_pointer_and_destructor(
            py,
            managed.0,
            if receiver == Receiver::Legacy { LEGACY } else { VERSIONED },
            Some(delete_unless_taken),
        )
    }
}

/// Gives numpy a tensor's own memory, whatever its strides.
#[pyclass(frozen, module = "tensorwire")]
pub struct Shared(pub tensorwire::Tensor<'static>);

#[pymethods]
impl Shared {
    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    #[allow(unused_variables)]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<Bound<'py, PyAny>>,
        max_version: Option<Bound<'py, PyAny>>,
        dl_device: Option<Bound<'py, PyAny>>,
        copy: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        export(py, &self.0, Receiver::Numpy)
    }
}
