//! Arrow's `Tensor` table, which the `arrow-tensor` and `flatbuffer` envelopes both hold.

mod carried;
mod read;
mod reader;
mod write;

#[cfg(feature = "executorch")]
pub(crate) use read::unknown_field;
pub(crate) use read::{data_range, describe_head, invalid, verifier_options};
pub(crate) use reader::{TableReader, Vector};
pub(crate) use write::{
    body, build_head, build_metadata, build_table, check_flatbuffer_len, has_extension,
    row_major_body, table_bytes,
};

use super::arrow_type::{ArrowType, NATIVE, arrow_type};
