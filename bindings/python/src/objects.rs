//! Python's file objects and callbacks, as the library's blobs, readers and writers.

use std::io::{self, Read, Write};

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use tensorwire::store::Blob;

use crate::errors::keep_raised;

/// The most bytes to pass through one `bytes` object.
const STEP_BYTES: usize = 8 << 20;

/// An adapter from `tensorwire._objects`, or a callable.
pub struct Object(pub Py<PyAny>);

impl Object {
    /// What Python raises is raised again when the library's call ends.
    fn call<T>(&self, call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> io::Result<T> {
        Python::attach(|py| call(self.0.bind(py))).map_err(|raised| {
            keep_raised(raised);
            io::Error::other("Python has raised an exception")
        })
    }

    /// An exception of the callable stops the work at its next step.
    pub fn tell(&self, bytes: u64) {
        let _ = self.call(|callable| callable.call1((bytes,)).map(drop));
    }
}

pub struct Seekable {
    pub object: Object,
    pub len: u64,
}

impl Blob for Seekable {
    fn len(&self) -> u64 {
        self.len
    }

    fn read_at(&self, mut offset: u64, into: &mut [u8]) -> io::Result<()> {
        for step in into.chunks_mut(STEP_BYTES) {
            let read: PyBackedBytes = self.object.call(|file| {
                Ok(file.call_method1("read_at", (offset, step.len()))?.extract()?)
            })?;
            (&read[..]).read_exact(step)?;
            offset += step.len() as u64;
        }
        Ok(())
    }
}

impl Read for Object {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let read: PyBackedBytes =
            self.call(|file| Ok(file.call_method1("read", (into.len(),))?.extract()?))?;
        (&read[..]).read(into)
    }
}

impl Write for Object {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let step = &bytes[..bytes.len().min(STEP_BYTES)];
        self.call(|file| file.call_method1("write", (PyBytes::new(file.py(), step),))?.extract())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.call(|file| file.call_method0("flush").map(drop))
    }
}
