//! Formats that are chosen at run time, files and streams.

#[cfg(feature = "files")]
pub(crate) mod files;
mod format;
pub mod stream;

pub use format::Format;
