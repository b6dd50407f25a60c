//! The Arrow IPC stream format, with tensors as columns, which every Arrow library opens.
//!
//! A column's record batches are joined. Numbers in one uncompressed batch share the input, if that
//! is a `Vec` or `Bytes`; Arrow's buffers own their bytes, so a borrowed input is copied once. An
//! IPC file is read too. Tensors are written as [`EncodeOptions::rows`](crate::EncodeOptions::rows)
//! says, and share their elements where those are row-major.
//!
//! ```
//! use tensorwire::{Tensor, bridge::arrow_stream, ndarray::Array2};
//!
//! let embeddings = Tensor::try_from(Array2::<f32>::ones((100, 384)))?.with_name("embedding");
//! let stream = arrow_stream::encode(&embeddings)?.to_vec()?;
//! assert_eq!(arrow_stream::decode(stream)?, embeddings);
//! # Ok::<(), tensorwire::Error>(())
//! ```

use super::ipc::{self, IpcWriter};
use super::write;
use crate::bridge::flatbuffers::ipc::{SCHEMA, peek_header_type};
use crate::codec::{Spec, verbs};

pub(crate) static SPEC: Spec = Spec {
    name: "arrow-stream",
    extensions: &["arrows"],
    media_type: "application/vnd.apache.arrow.stream",
    has_signature: |bytes| peek_header_type(bytes) == Some(SCHEMA),
    holds: super::HOLDS,
    open: super::read::open::<ipc::IpcReader>,
    write: write::write::<IpcWriter<false>>,
    compressions: ipc::COMPRESSIONS,
    tables: Some(write::tables::<ipc::IpcReader, IpcWriter<false>>()),
    shards: Some(super::saved_dataset::SHARDS),
    ..Spec::DEFAULTS
};

verbs!();
