//! The weights of a TFLite model: the tensors of every subgraph that have data. The format is only read.
//!
//! A quantized tensor gives its integers, and then `NAME.scale` and `NAME.zero_point`. With
//! [`DecodeOptions::dequantize`](crate::DecodeOptions::dequantize) it gives the f32 values that those
//! stand for. Elements share the input's bytes.

mod model;
mod read;
mod rest;

use crate::codec::{Count, Holds, Spec, verbs};
use crate::dtype::DType;

/// flatc's output for `tflite.fbs`.
#[allow(unsafe_code, warnings, clippy::all, clippy::pedantic, clippy::restriction)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/tflite_generated.rs"));
}

pub(crate) static SPEC: Spec = Spec {
    name: "tflite",
    extensions: &["tflite"],
    media_type: "application/x-tflite",
    looks_like: has_identifier,
    holds: Holds {
        dtype: |dtype| dtype.code_in(DTYPES).is_some(),
        names: true,
        tensors: Count::None,
        ..Holds::ELEMENTS
    },
    open: read::open,
    ..Spec::DEFAULTS
};

const IDENTIFIER: &str = "TFL3";

const DTYPES: &[(DType, u64)] = &[
    (DType::F32, 0),
    (DType::F16, 1),
    (DType::I32, 2),
    (DType::U8, 3),
    (DType::I64, 4),
    // TFLite's strings are any bytes.
    (DType::Binary, 5),
    (DType::Bool, 6),
    (DType::I16, 7),
    (DType::Complex64, 8),
    (DType::I8, 9),
    (DType::F64, 10),
    (DType::Complex128, 11),
    (DType::U64, 12),
    (DType::U32, 15),
    (DType::U16, 16),
    (DType::Int4, 17),
    (DType::BF16, 18),
    (DType::Int2, 19),
    (DType::UInt4, 20),
    (DType::F8E4M3Fn, 21),
    (DType::F8E5M2, 22),
];

verbs!();

fn has_identifier(start: &[u8]) -> bool {
    start.get(4..8) == Some(IDENTIFIER.as_bytes())
}
