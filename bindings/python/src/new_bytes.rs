//! A `bytes` that is filled in place.
#![allow(unsafe_code)]

use pyo3::prelude::*;
use pyo3::types::PyBytes;

/// `PyBytes::new_with` zeroes its bytes, and from this size on the faults on their small pages take longer than the work.
const LARGE_BYTES: usize = 32 << 20;

pub fn new_bytes(
    py: Python<'_>,
    len: usize,
    fill: impl FnOnce(&mut [u8]) -> PyResult<()>,
) -> PyResult<Bound<'_, PyBytes>> {
    if len < LARGE_BYTES {
        return PyBytes::new_with(py, len, fill);
    }
    // Python gets these zeros from the system, and doesn't touch them.
    let zeros = py.get_type::<PyBytes>().call1((len,))?.cast_into::<PyBytes>()?;
    // SAFETY: the object has `len` bytes, all of them set. It is new and has not been hashed, and Python shares no
    // `bytes` of this size, so nothing else can see them change.
    let out = unsafe {
        std::slice::from_raw_parts_mut(pyo3::ffi::PyBytes_AsString(zeros.as_ptr()).cast(), len)
    };
    #[cfg(target_os = "linux")]
    tensorwire::internal::prefer_huge_pages(out);
    fill(out).map(|()| zeros)
}
