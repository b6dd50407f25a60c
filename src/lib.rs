#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

#[cfg(target_endian = "big")]
compile_error!("tensorwire views little-endian cells in place, so it needs a little-endian target");

pub mod bridge;
pub mod stream;

mod cells;
mod dtype;
mod error;
mod float8;
mod format;
mod frame;
mod gather;
mod labels;
mod layout;
mod limits;
mod media;
mod notice;
mod options;
mod select;
mod sink;
mod storage;
mod tensor;
mod tensors;

pub use dtype::{DType, Element};
pub use error::{Error, ErrorKind, Remedy, Result};
pub use float8::{F8E4M3Fn, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F8E8M0};
pub use format::Format;
pub use frame::{Frame, FrameBuf};
pub use layout::MemoryOrder;
pub use limits::Limits;
pub use media::Media;
pub use notice::Notice;
pub use options::{DecodeOptions, EncodeOptions, MediaTags, Rows};
pub use storage::Storage;
pub use tensor::{Difference, Tensor};
pub use tensors::Tensors;
pub use {bytes, half, ndarray, num_complex};

#[cfg(all(doctest, feature = "arrow-60"))]
#[doc = include_str!("../docs/columns.md")]
#[doc = include_str!("../docs/embedding.md")]
struct Manual;
