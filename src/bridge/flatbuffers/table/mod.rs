//! Arrow's `Tensor` table, which the `arrow-tensor` and `flatbuffer` envelopes both hold.

mod read;
mod write;

pub(crate) use read::{
    data_range, describe_head, describe_with_cells, entries, invalid, member, verifier_options,
};
pub(crate) use write::{
    body, build_head, build_metadata, build_table, check_flatbuffer_len, row_major_body,
    table_bytes,
};

use super::arrow_type::{ArrowType, NATIVE, arrow_type};
