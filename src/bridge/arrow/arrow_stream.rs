//! The Arrow IPC stream format, with tensors as columns, which every Arrow library opens.
//!
//! ```
//! use tensorwire::{Tensor, bridge::arrow_stream, ndarray::Array2};
//!
//! let embeddings = Tensor::try_from(Array2::<f32>::ones((100, 384)))?.with_name("embedding");
//! let stream = arrow_stream::encode(&embeddings)?.to_vec()?;
//! assert_eq!(arrow_stream::decode(stream)?, embeddings);
//! # Ok::<(), tensorwire::Error>(())
//! ```

use crate::bridge::shared::columns::{self, Container};
use crate::bridge::shared::{Spec, ipc, single_tensor_verbs};
use crate::{DecodeOptions, EncodeOptions, Frame, Result, Storage, Tensor, Tensors};

pub(crate) const SPEC: Spec = Spec {
    name: "arrow-stream",
    extensions: &["arrows"],
    has_signature: |bytes| ipc::peek_header_type(bytes) == Some(ipc::SCHEMA),
    parse_header: None,
};

single_tensor_verbs!();

/// Decodes the tensors of all columns, or of those selected, with their record batches joined.
///
/// Numbers in one uncompressed batch share the input, if that is a `Vec` or `Bytes`. Arrow's
/// buffers own their bytes, so a borrowed input is copied once. An IPC file is read too.
///
/// # Errors
///
/// The iterator gives those of [decoding](crate::bridge#errors), with the column and row: nulls,
/// ragged lists and other types are unsupported.
pub fn decode_all<'a>(input: impl Into<Storage<'a>>, options: &DecodeOptions) -> Tensors<'a> {
    columns::decode(input.into(), options)
}

/// Encodes tensors as one uncompressed record batch, laid out as [`EncodeOptions::rows`] says.
///
/// # Errors
///
/// Those of [`to_record_batch`](crate::bridge::arrow_60::to_record_batch), which also says what is copied.
pub fn encode_all<'a>(tensors: &[Tensor<'a>], options: &EncodeOptions) -> Result<Frame<'a>> {
    columns::encode(tensors, Container::Stream, options)
}
