//! Tensors as Arrow columns, on arrow-rs: in memory, and in the two IPC containers.

mod column;
mod column_type;
mod decode;
mod encode;
mod extension;
mod leaf;
mod lists;
mod read;
mod write;

pub(crate) use decode::{FILE_MAGIC, decode};
pub(crate) use encode::{Container, encode};
pub(crate) use read::read;
pub(crate) use write::write;

use arrow_schema::ArrowError;

use crate::base::error::{Error, Result, error};
use crate::base::limits::Limits;

/// The values of `tensorwire:rows`. Without the key, the rows are the first axis.
const ROWS_ARE_TENSORS: &str = "tensors";
const ONE_ROW: &str = "one";

/// Field metadata under this prefix is Arrow's own.
const EXTENSION_PREFIX: &str = "ARROW:extension:";

/// The bytes that reading one input has made up so far, out of nothing that it holds.
struct Expansion {
    limits: Limits,
    bytes: usize,
}

impl Expansion {
    fn add(&mut self, bytes: usize) -> Result<()> {
        self.bytes = self.bytes.saturating_add(bytes);
        self.limits.check_expansion(0, self.bytes)
    }
}

fn malformed(cause: ArrowError) -> Error {
    error!(Malformed, "{cause}")
}

/// For arrays that we build, which arrow-rs refuses only for their size.
fn too_large(cause: ArrowError) -> Error {
    error!(LimitExceeded, "Arrow can't hold the column ({cause}); write arrow-tensor")
}
