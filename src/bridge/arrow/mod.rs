//! Arrow's columns.

pub mod arrow_60;
pub mod arrow_file;
pub mod arrow_stream;
