#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
// The formats, the files and the command each use only some of what they share.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

#[cfg(target_endian = "big")]
compile_error!("tensorwire views little-endian cells in place, so it needs a little-endian target");

pub mod bridge;

mod base;
mod codec;
mod dtype;
mod io;
mod kernels;
mod lazy;
mod ops;
mod store;
mod tensor;

pub use base::{
    Columns, Compression, DecodeOptions, EncodeOptions, Error, ErrorKind, Limits, MediaTags,
    MemoryOrder, Notice, OnDuplicate, Remedy, Result, Rows, Storage, Warning,
};
pub use bytes;
#[cfg(feature = "files")]
pub use codec::Column;
pub use codec::Tensors;
pub use dtype::{
    DType, Element, F4E2M1, F8E4M3Fn, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F8E8M0, Int2, Int4, Media,
    UInt2, UInt4,
};
pub use half;
#[cfg(feature = "files")]
pub use io::files::{
    Cancellation, OpenOptions, SaveOptions, TensorFile, TensorFiles, TensorWriter, load, open, save,
};
pub use io::{Format, stream};
pub use kernels::number::CastMode;
pub use lazy::LazyTensor;
pub use ndarray;
pub use num_complex;
pub use ops::{Changes, DiffOptions, Difference, Inspection, Join, Slice, Stats, diff_all};
pub use tensor::{Frame, FrameBuf, Tensor};

#[cfg(all(doctest, feature = "cli"))]
#[doc = include_str!("../docs/columns.md")]
#[doc = include_str!("../docs/embedding.md")]
#[doc = include_str!("../docs/snapshots.md")]
struct Manual;
