//! Formats that are chosen at run time, files and streams.

#[cfg(feature = "json")]
pub(crate) mod answers;
#[cfg(feature = "files")]
pub(crate) mod files;
mod format;
mod in_place;
#[cfg(feature = "files")]
pub(crate) mod options;
pub mod stream;

pub use format::Format;
