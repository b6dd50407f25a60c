//! What everything else stands on: errors, limits, options, notices, bytes and layouts.

mod arriving;
mod copy;
mod error;
#[cfg(all(feature = "files", target_os = "linux"))]
mod huge_pages;
mod interrupt;
mod layout;
pub(crate) mod leb128;
mod limits;
mod named;
mod notice;
mod options;
mod remedy;
mod sink;
mod storage;

pub(crate) use arriving::*;
pub(crate) use copy::*;
pub use error::*;
pub use interrupt::*;
pub use layout::*;
pub use limits::*;
pub(crate) use named::*;
pub use notice::*;
pub use options::*;
pub use remedy::*;
pub(crate) use sink::*;
pub use storage::*;
