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

use crate::base::{Error, Result, error};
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

/// In a field that we have decoded, why it can't be a tensor. It is never stored.
const UNSUPPORTED: &str = "tensorwire:unsupported";

/// In a field that we have decoded, that its stored type said more. It is never stored.
const TYPE_LEFT_OUT: &str = "tensorwire:type_left_out";
/// In a field that we have taken out of a struct, the struct's column. It is never stored.
const STRUCT_COLUMN: &str = "tensorwire:struct_column";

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
