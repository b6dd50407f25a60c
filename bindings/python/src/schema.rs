//! A FlatBuffers schema that is parsed once.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyString;
use tensorwire::bridge::flatbuffer_message;

use crate::errors::OrRaise;

/// A FlatBuffers schema for the option `schema`, which would otherwise be parsed in each call.
///
/// It is made from the path of a .fbs or a .bfbs, or from its text or its bytes.
#[pyclass(frozen, module = "tensorwire")]
pub struct Schema {
    parsed: flatbuffer_message::Schema,
    source: Py<PyAny>,
}

#[pymethods]
impl Schema {
    #[new]
    fn new(source: Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self { parsed: parsed(&source)?, source: source.unbind() })
    }

    fn __getnewargs__(&self, py: Python<'_>) -> (Py<PyAny>,) {
        (self.source.clone_ref(py),)
    }
}

pub fn parsed(source: &Bound<'_, PyAny>) -> PyResult<flatbuffer_message::Schema> {
    if let Ok(schema) = source.cast::<Schema>() {
        Ok(schema.get().parsed.clone())
    } else if let Ok(bytes) = source.extract::<PyBackedBytes>() {
        flatbuffer_message::Schema::from_bytes(&bytes).or_raise()
    } else if let Ok(text) = source.cast::<PyString>() {
        flatbuffer_message::Schema::from_text_or_path(&text.to_cow()?).or_raise()
    } else {
        flatbuffer_message::Schema::open(source.extract::<std::path::PathBuf>()?).or_raise()
    }
}
