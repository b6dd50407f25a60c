//! Formats chosen at run time, and streams.

pub(crate) mod format;
pub mod stream;
