//! The native module of the Python package. It only calls the library; `python/tensorwire/` has the
//! part that is easier said in Python.

#![allow(missing_debug_implementations, reason = "only Python sees the types")]

mod arrow;
mod capsules;
mod errors;
mod files;
mod job;
mod new_bytes;
mod objects;
mod options;
mod reader;
mod schema;
mod tensor;
mod writer;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::arrow::{ArrowTable, from_arrow_stream};
    #[pymodule_export]
    use super::files::{concat, convert, decode, describe, diff, encode, formats, inspect, stack};
    #[pymodule_export]
    use super::job::{Commit, Job, SharedConversion, plan, table_rows, table_stream};
    #[pymodule_export]
    use super::options::{attribute_text, described_options};
    #[pymodule_export]
    use super::reader::{Reader, load_all};
    #[pymodule_export]
    use super::schema::Schema;
    #[pymodule_export]
    use super::tensor::Tensor;
    #[pymodule_export]
    use super::writer::Writer;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
