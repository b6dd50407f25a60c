#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

#[cfg(target_endian = "big")]
compile_error!("tensorwire views little-endian cells in place, so it needs a little-endian target");

pub mod bridge;

mod base;
mod codec;
mod dtype;
mod io;
mod kernels;
mod tensor;

pub use base::error::{Error, ErrorKind, Remedy, Result};
pub use base::layout::MemoryOrder;
pub use base::limits::Limits;
pub use base::notice::Notice;
pub use base::options::{DecodeOptions, EncodeOptions, MediaTags, Rows};
pub use base::storage::Storage;
pub use codec::tensors::Tensors;
pub use dtype::media::Media;
pub use dtype::narrow::{F8E4M3Fn, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F8E8M0};
pub use dtype::{DType, Element};
pub use io::format::Format;
pub use io::stream;
pub use tensor::frame::{Frame, FrameBuf};
pub use tensor::{Difference, Tensor};
pub use {bytes, half, ndarray, num_complex};

#[cfg(all(doctest, feature = "arrow-60"))]
#[doc = include_str!("../docs/columns.md")]
#[doc = include_str!("../docs/embedding.md")]
struct Manual;
