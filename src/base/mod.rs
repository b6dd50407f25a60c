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
mod options;
mod owned;
mod remedy;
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
pub use options::*;
pub(crate) use owned::{Owned, Pool};
pub use remedy::*;
pub(crate) use sink::*;
pub use storage::*;
pub use warning::*;
