//! One module for each format, and [`ndarray`] for arrays.
//!
//! Every format has the same four verbs, which [`Format`](crate::Format) also offers for a format
//! that is chosen at run time:
//!
//! | verb | takes | gives |
//! |---|---|---|
//! | `decode` | bytes that hold exactly one tensor | a [`Tensor`](crate::Tensor) |
//! | `decode_all` | bytes and [`DecodeOptions`](crate::DecodeOptions) | [`Tensors`](crate::read::Tensors) |
//! | `encode` | a tensor | a [`Frame`](crate::Frame) |
//! | `encode_all` | tensors and [`EncodeOptions`](crate::EncodeOptions) | a [`Frame`](crate::Frame) |
//!
//! # Errors
//!
//! Decoding fails with [`Truncated`], [`Malformed`], [`Unsupported`] or [`LimitExceeded`], as the
//! input is; and with [`InvalidArgument`] if a selector matches nothing. Encoding fails with
//! [`WouldLoseData`] if the format has no place for a dtype, for dimension names or for that many
//! tensors, and with [`LimitExceeded`]. Whatever copies may fail with [`OutOfMemory`].
//!
//! [`Truncated`]: crate::ErrorKind::Truncated
//! [`Malformed`]: crate::ErrorKind::Malformed
//! [`Unsupported`]: crate::ErrorKind::Unsupported
//! [`LimitExceeded`]: crate::ErrorKind::LimitExceeded
//! [`InvalidArgument`]: crate::ErrorKind::InvalidArgument
//! [`WouldLoseData`]: crate::ErrorKind::WouldLoseData
//! [`OutOfMemory`]: crate::ErrorKind::OutOfMemory
#![cfg_attr(not(test), warn(clippy::indexing_slicing))]

#[cfg(any(feature = "npy", feature = "raw"))]
mod array_data;
#[cfg(feature = "arrow-60-core")]
mod arrow;
#[cfg(any(feature = "hdf5", feature = "zarr"))]
pub(crate) mod chunked;
pub mod compact;
#[cfg(any(feature = "arrow-60-core", feature = "hdf5", feature = "zarr"))]
mod compressed;
#[cfg(feature = "dlpack")]
pub mod dlpack;
#[cfg(feature = "executorch")]
pub mod executorch;
mod flatbuffers;
#[cfg(feature = "gguf")]
pub mod gguf;
#[cfg(feature = "hdf5")]
pub mod hdf5;
#[cfg(feature = "json")]
pub mod json;
#[cfg(feature = "kserve")]
pub mod kserve;
mod mapped;
pub mod ndarray;
#[cfg(feature = "npy")]
pub mod npy;
#[cfg(feature = "npz")]
pub mod npz;
#[cfg(feature = "onnx")]
pub mod onnx;
#[cfg(feature = "onnx")]
pub mod onnx_model;
#[cfg(any(feature = "onnx", feature = "pytorch", feature = "safetensors", feature = "tflite"))]
mod packed;
#[cfg(feature = "png")]
pub mod png;
#[cfg(feature = "pytorch")]
pub mod pytorch;
#[cfg(feature = "raw")]
pub mod raw;
#[cfg(any(feature = "json", feature = "serde"))]
mod readable;
mod repeated;
#[cfg(feature = "safetensors")]
pub mod safetensors;
mod scaled;
#[cfg(feature = "serde")]
mod serde;
pub(crate) mod shards;
#[cfg(feature = "tflite")]
pub mod tflite;
#[cfg(feature = "vecs")]
mod vecs;
#[cfg(feature = "zarr")]
pub mod zarr;
#[cfg(any(feature = "npz", feature = "pytorch"))]
mod zip;

#[cfg(feature = "parquet")]
pub use self::arrow::parquet;
#[cfg(all(feature = "arrow-60-core", feature = "files"))]
pub(crate) use self::arrow::rewrite::{NULL_PARTITION, Rewrite, for_saved_dataset};
#[cfg(feature = "arrow-60-core")]
pub use self::arrow::{arrow_60, arrow_file, arrow_stream};
#[cfg(feature = "flatbuffers-26")]
pub use self::flatbuffers::flatbuffers_26;
pub use self::flatbuffers::{
    arrow_tensor, flatbuffer, flatbuffer_bundle, flatbuffer_message, flatbuffers_25,
};
#[cfg(feature = "vecs")]
pub use self::vecs::{bvecs, fvecs, ivecs};
