//! The Arrow IPC file format, or Feather 2: the [stream](crate::bridge::arrow_stream) with a footer.

use crate::bridge::shared::columns::{self, Container};
use crate::bridge::shared::{Spec, single_tensor_verbs};
use crate::{DecodeOptions, EncodeOptions, Frame, Result, Storage, Tensor, Tensors};

pub(crate) const SPEC: Spec = Spec {
    name: "arrow-file",
    extensions: &["arrow", "feather"],
    has_signature: |bytes| bytes.starts_with(columns::FILE_MAGIC),
    parse_header: None,
};

single_tensor_verbs!();

/// Decodes a file, or a stream, as [`arrow_stream::decode_all`](crate::bridge::arrow_stream::decode_all) does.
///
/// # Errors
///
/// The same as there.
pub fn decode_all<'a>(input: impl Into<Storage<'a>>, options: &DecodeOptions) -> Tensors<'a> {
    columns::decode(input.into(), options)
}

/// Encodes tensors as one uncompressed record batch, laid out as [`EncodeOptions::rows`] says.
///
/// # Errors
///
/// Those of [`to_record_batch`](crate::bridge::arrow_60::to_record_batch), which also says what is copied.
pub fn encode_all<'a>(tensors: &[Tensor<'a>], options: &EncodeOptions) -> Result<Frame<'a>> {
    columns::encode(tensors, Container::File, options)
}
