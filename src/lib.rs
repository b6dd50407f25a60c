#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
// The formats, the files and the command each use only some of what they share.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

#[cfg(target_endian = "big")]
compile_error!(
    "tensorwire views little-endian elements in place, so it needs a little-endian target"
);

pub mod bridge;
pub mod dtype;
pub mod ops;
pub mod store;

mod base;
mod codec;
mod io;
mod kernels;
mod lazy;
mod tensor;

pub use base::Resources;
pub use base::{DecodeOptions, EncodeOptions, Error, ErrorKind, Limits, Result, Warning};
pub use bytes;
#[cfg(any(feature = "files", feature = "arrow-60-core"))]
pub use codec::Column;
pub use dtype::{DType, Element};
pub use half;
#[cfg(feature = "files")]
pub use io::files::{
    OpenOptions, SaveOptions, TensorFile, TensorWriter, convert, load, open, save,
};
pub use io::{Format, stream};
pub use kernels::number::CastMode;
pub use lazy::LazyTensor;
pub use ndarray;
pub use num_complex;
pub use ops::{Changes, DiffOptions};
pub use tensor::{Frame, FrameBuf, Tensor};

/// The values that options take, and the table from which front ends set them by name.
pub mod options {
    pub use crate::base::{
        Columns, Compression, Endian, MediaTags, OnDuplicate, Rows, ZarrVersion,
    };
    #[cfg(feature = "files")]
    pub use crate::io::options::{Group, Kind, Listed, OPTIONS, Setting, Settings, parse_seconds};
}

/// What errors and warnings tell besides their messages.
pub mod report {
    pub use crate::base::{Remedy, Spelling, WarningKind};
}

/// What decoders take, and the iterators that they give.
pub mod read {
    pub use crate::base::Storage;
    pub use crate::codec::Tensors;
    #[cfg(feature = "files")]
    pub use crate::io::files::TensorFiles;
}

/// What only our own front ends need. It may change in any release.
#[doc(hidden)]
pub mod internal {
    #[cfg(all(feature = "files", target_os = "linux"))]
    pub use crate::base::huge_pages::prefer_huge_pages;
    #[cfg(feature = "zarr")]
    pub use crate::bridge::chunked::attributes::attribute_text;
    #[cfg(feature = "json")]
    pub use crate::io::answers::{GroupRow, Row, TensorRow};
    #[cfg(feature = "files")]
    pub use crate::io::files::measure_each;
    #[cfg(feature = "remote")]
    pub use crate::io::files::{Commit, Job, SaveMode, SharedConversion};
    #[cfg(feature = "remote")]
    pub use crate::store::remote::StagedFile;
    pub use crate::store::versions::Versions;
    pub use crate::tensor::meaning::PACKING_KEYS;
}

#[cfg(all(doctest, feature = "cli"))]
#[doc = include_str!("../docs/columns.md")]
#[doc = include_str!("../docs/embedding.md")]
#[doc = include_str!("../docs/snapshots.md")]
struct Manual;
