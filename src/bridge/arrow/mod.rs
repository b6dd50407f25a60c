//! Tensors as Arrow columns, on arrow-rs: in memory, and in the containers that hold a table.
//!
//! [`read`] and [`write`] map between columns and tensors. A container supplies only a
//! [`read::Table`] and a [`write::TableWriter`].

pub mod arrow_60;
pub mod arrow_file;
pub mod arrow_stream;

#[cfg(feature = "arrow-60-ffi")]
mod c_data;
mod extension;
#[cfg(feature = "arrow-60-ffi")]
mod foreign;
mod ipc;
#[cfg(feature = "parquet")]
pub mod parquet;
mod read;
#[cfg(feature = "files")]
pub(super) mod rewrite;
mod saved_dataset;
mod types;
mod write;

use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_schema::ArrowError;

use crate::base::{Error, Quoted, Result, error};
use crate::codec::{Count, Holds};

const HOLDS: Holds = Holds { file_metadata: true, tensors: Count::Together, ..Holds::TENSORS };

/// The values of `tensorwire:rows`. Without the key, the rows are the first axis.
const ROWS_ARE_TENSORS: &str = "tensors";
const ONE_ROW: &str = "one";

/// The columns that hold each row's labels.
const NAME_COLUMN: &str = "tensorwire:name";
const METADATA_COLUMN: &str = "tensorwire:metadata";

/// Field metadata under this prefix is Arrow's own.
const EXTENSION_PREFIX: &str = "ARROW:extension:";

// These keys are notes that a reader puts in a field's metadata. They are never stored.
/// Why the field's values can't be read.
const UNSUPPORTED: &str = "tensorwire:unsupported";
/// The field has a Parquet type that Arrow lacks, such as UUID.
const TYPE_LEFT_OUT: &str = "tensorwire:type_left_out";
/// The name of the struct column that the field was taken out of.
const STRUCT_COLUMN: &str = "tensorwire:struct_column";

fn in_column(error: Error, name: &str) -> Error {
    error.in_member(format_args!("column {}", Quoted(name)))
}

fn malformed(cause: ArrowError) -> Error {
    error!(Malformed, "{cause}")
}

/// arrow-rs asserts some of what it should check.
fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let cause = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        Err(error!(Malformed, "the Arrow data is damaged: {cause}"))
    })
}
