//! One serialized ONNX `TensorProto`, as in the `.pb` files of ONNX test data.
//!
//! It holds every dtype but media, and labels; its `doc_string` is the metadata key of that name.
//!
//! ```
//! use tensorwire::{Tensor, bridge::onnx, ndarray::array};
//!
//! let tensor = Tensor::try_from(array![[0.5f32, 1.5]])?.with_dim_names(["batch", "class"])?;
//! assert_eq!(onnx::decode(onnx::encode(&tensor)?.to_vec()?)?, tensor);
//! # Ok::<(), tensorwire::Error>(())
//! ```

mod proto;
mod read;
mod write;

use super::shared::{Spec, loss, single_tensor_verbs};
use crate::base::error::Result;
use crate::base::options::{DecodeOptions, EncodeOptions};
use crate::base::storage::Storage;
use crate::codec::tensors::Tensors;
use crate::dtype::DType;
use crate::tensor::Tensor;
use crate::tensor::frame::Frame;

pub(crate) const SPEC: Spec =
    Spec { name: "onnx", extensions: &["pb"], has_signature: |_| false, parse_header: None };

const DATA_TYPES: &[(DType, i64)] = &[
    (DType::F32, 1),
    (DType::U8, 2),
    (DType::I8, 3),
    (DType::U16, 4),
    (DType::I16, 5),
    (DType::I32, 6),
    (DType::I64, 7),
    (DType::String, 8),
    (DType::Binary, 8),
    (DType::Bool, 9),
    (DType::F16, 10),
    (DType::F64, 11),
    (DType::U32, 12),
    (DType::U64, 13),
    (DType::Complex64, 14),
    (DType::Complex128, 15),
    (DType::BF16, 16),
    (DType::F8E4M3Fn, 17),
    (DType::F8E4M3Fnuz, 18),
    (DType::F8E5M2, 19),
    (DType::F8E5M2Fnuz, 20),
    (DType::F8E8M0, 24),
];

/// The metadata key that stands for the field.
const DOC_STRING: &str = "doc_string";

single_tensor_verbs!();

/// Decodes the one tensor of a message. Raw data, packed floats and packed doubles share its bytes.
///
/// # Errors
///
/// The iterator gives those of [decoding](crate::bridge#errors). External data, segments, types
/// narrower than a byte and whole models are unsupported.
pub fn decode_all<'a>(input: impl Into<Storage<'a>>, options: &DecodeOptions) -> Tensors<'a> {
    Tensors::new([read::read(input.into(), &options.limits)].into_iter(), options)
}

/// Encodes exactly one tensor, as raw data or as strings.
///
/// # Errors
///
/// Those of [encoding](crate::bridge#errors). A message must stay under 2 GiB.
pub fn encode_all<'a>(tensors: &[Tensor<'a>], options: &EncodeOptions) -> Result<Frame<'a>> {
    loss::encode_only(SPEC.name, tensors, |tensor| write::write(tensor, options))
}
