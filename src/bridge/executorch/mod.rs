//! ExecuTorch's `.ptd`: named tensors in aligned segments, behind a FlatBuffer that lists them.
//!
//! A tensor's `dim_order` gives its strides, and it shares the input's bytes. Tensors are written
//! row-major.
//!
//! ```
//! use tensorwire::{Tensor, bridge::executorch};
//!
//! let bias = Tensor::from_vec(&[2], vec![0.5f32, 1.5])?.with_name("fc.bias");
//! assert_eq!(executorch::decode(executorch::encode(&bias)?.to_vec()?)?, bias);
//! # Ok::<(), tensorwire::Error>(())
//! ```

mod read;
mod write;

use crate::codec::{Count, Holds, Spec, verbs};
use crate::dtype::DType;

/// flatc's output for `executorch.fbs`.
#[allow(unsafe_code, warnings, clippy::all, clippy::pedantic, clippy::restriction)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/executorch_generated.rs"));
}
use generated::executorch as fb;

pub(crate) static SPEC: Spec = Spec {
    name: "executorch",
    extensions: &["ptd"],
    media_type: "application/x-executorch-data",
    looks_like: |bytes| bytes.get(4..8) == Some(IDENTIFIER.as_bytes()),
    holds: Holds {
        dtype: |dtype| dtype.code_in(DTYPES).is_some(),
        names: true,
        tensors: Count::Together,
        ..Holds::ELEMENTS
    },
    open: read::open,
    write: write::write,
    ..Spec::DEFAULTS
};

const IDENTIFIER: &str = "FT01";
/// After the identifier stands a header: this, its own length, and then as u64 the FlatBuffer's offset and
/// size, and those of the segments.
const HEADER_MAGIC: &[u8] = b"FH01";
const HEADER_LEN: usize = 40;

const DTYPES: &[(DType, i8)] = &[
    (DType::U8, 0),
    (DType::I8, 1),
    (DType::I16, 2),
    (DType::I32, 3),
    (DType::I64, 4),
    (DType::F16, 5),
    (DType::F32, 6),
    (DType::F64, 7),
    (DType::Bool, 11),
    (DType::BF16, 15),
    (DType::F8E5M2, 23),
    (DType::F8E4M3Fn, 24),
    (DType::F8E5M2Fnuz, 25),
    (DType::F8E4M3Fnuz, 26),
    (DType::U16, 27),
    (DType::U32, 28),
    (DType::U64, 29),
];

/// The order in which a weight's axes were stored. The runtime refuses a weight in another order than its program's.
struct DimOrder(Vec<usize>);

verbs!();
