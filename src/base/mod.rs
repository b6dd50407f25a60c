//! What everything else stands on: errors, limits, options, warnings, bytes, layouts, threads and memory.

mod cancellation;
mod copy;
mod error;
mod growing_buffer;
#[cfg(all(feature = "files", target_os = "linux"))]
pub(crate) mod huge_pages;
mod jobs;
mod layout;
pub(crate) mod leb128;
mod limits;
mod named;
mod natural;
mod options;
mod owned;
mod remedy;
mod resources;
mod rest;
mod share;
mod sink;
mod stopping;
mod storage;
mod warning;

pub use cancellation::*;
pub(crate) use copy::*;
pub use error::*;
pub(crate) use growing_buffer::*;
pub(crate) use jobs::*;
pub use layout::*;
pub use limits::*;
pub(crate) use named::*;
pub(crate) use natural::natural_key;
pub use options::*;
pub(crate) use owned::{Owned, Pool};
pub use remedy::*;
pub use resources::*;
pub(crate) use rest::Rest;
pub(crate) use share::Share;
pub(crate) use sink::*;
pub use stopping::*;
pub use storage::*;
pub use warning::*;

/// Editors on Windows start a text with a byte order mark.
pub(crate) fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// No lock in this crate guards a state that a panic could leave half changed.
pub(crate) fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
