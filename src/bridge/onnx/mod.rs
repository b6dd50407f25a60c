//! One serialized ONNX `TensorProto`, as in the `.pb` files of ONNX test data.
//!
//! It holds every dtype but media, and labels; its `doc_string` is the metadata key of that name.
//! Raw data, packed floats and packed doubles share the input's bytes. A message must stay under
//! 2 GiB.
//!
//! ```
//! use tensorwire::{Tensor, bridge::onnx, ndarray::array};
//!
//! let tensor = Tensor::try_from(array![[0.5f32, 1.5]])?.with_dim_names(["batch", "class"])?;
//! assert_eq!(onnx::decode(onnx::encode(&tensor)?.to_vec()?)?, tensor);
//! # Ok::<(), tensorwire::Error>(())
//! ```

pub(super) mod attribute;
pub(super) mod external;
pub(super) mod fields;
mod proto;
pub(super) mod read;
mod values;
mod write;

use crate::codec::{Count, Holds, Spec, verbs, wire};
use crate::dtype::DType;

pub(crate) static SPEC: Spec = Spec {
    name: "onnx",
    extensions: &["pb"],
    media_type: "application/x-onnx",
    holds: HOLDS,
    open: read::open,
    write: wire::write_each!(write::encode_one),
    ..Spec::DEFAULTS
};

pub(super) const HOLDS: Holds = Holds {
    dtype: |dtype| dtype.code_in(DATA_TYPES).is_some(),
    tensors: Count::One,
    ..Holds::TENSORS
};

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
    (DType::UInt4, 21),
    (DType::Int4, 22),
    (DType::F4E2M1, 23),
    (DType::UInt2, 25),
    (DType::Int2, 26),
];

/// The metadata key that stands for the field.
const DOC_STRING: &str = "doc_string";

verbs!();
