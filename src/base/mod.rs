//! What everything else stands on: errors, limits, options, warnings, bytes and layouts.

mod copy;
mod error;
mod growing_buffer;
#[cfg(all(feature = "files", target_os = "linux"))]
mod huge_pages;
mod interrupt;
mod layout;
pub(crate) mod leb128;
mod limits;
mod named;
mod natural;
mod options;
mod owned;
mod remedy;
mod rest;
mod sink;
mod storage;
mod warning;

pub(crate) use copy::*;
pub use error::*;
pub(crate) use growing_buffer::*;
pub use interrupt::*;
pub use layout::*;
pub use limits::*;
pub(crate) use named::*;
pub(crate) use natural::natural_key;
pub use options::*;
pub(crate) use owned::{Owned, Pool};
pub use remedy::*;
pub(crate) use rest::Rest;
pub(crate) use sink::*;
pub use storage::*;
pub use warning::*;

/// Editors on Windows start a text with a byte order mark.
pub(crate) fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}
