//! ggml's types of elements.

use crate::dtype::DType;
use crate::kernels::dequantize::{self as kernel, Dequantize};

pub(super) const EXACT: &[(DType, u32)] = &[
    (DType::F32, 0),
    (DType::F16, 1),
    (DType::I8, 24),
    (DType::I16, 25),
    (DType::I32, 26),
    (DType::I64, 27),
    (DType::F64, 28),
    (DType::BF16, 30),
];

pub(super) fn has_dtype(dtype: DType) -> bool {
    dtype.code_in(EXACT).is_some()
}

/// The bytes of a tensor of this type, if we know the type.
pub(super) fn stored_len(code: u32, shape: &[usize]) -> Option<u64> {
    let (elements, bytes) = match DType::with_code(&code, EXACT) {
        Some(dtype) => (1, dtype.width()?),
        None => quantized(code).map(|kind| (kind.elements, kind.bytes))?,
    };
    let count = shape.iter().try_fold(1u64, |count, len| count.checked_mul(*len as u64))?;
    count.div_ceil(elements as u64).checked_mul(bytes as u64)
}

/// A type that stores its elements in blocks.
pub(super) struct Quantized {
    pub name: &'static str,
    pub elements: usize,
    pub bytes: usize,
    pub dequantize: Option<Dequantize>,
}

pub(super) fn quantized(code: u32) -> Option<Quantized> {
    let (name, elements, bytes, dequantize): (_, _, _, Option<Dequantize>) = match code {
        2 => ("Q4_0", 32, 18, Some(kernel::q4_0)),
        3 => ("Q4_1", 32, 20, Some(kernel::q4_1)),
        6 => ("Q5_0", 32, 22, Some(kernel::q5_0)),
        7 => ("Q5_1", 32, 24, Some(kernel::q5_1)),
        8 => ("Q8_0", 32, 34, Some(kernel::q8_0)),
        9 => ("Q8_1", 32, 36, None),
        10 => ("Q2_K", 256, 84, Some(kernel::q2_k)),
        11 => ("Q3_K", 256, 110, Some(kernel::q3_k)),
        12 => ("Q4_K", 256, 144, Some(kernel::q4_k)),
        13 => ("Q5_K", 256, 176, Some(kernel::q5_k)),
        14 => ("Q6_K", 256, 210, Some(kernel::q6_k)),
        15 => ("Q8_K", 256, 292, None),
        16 => ("IQ2_XXS", 256, 66, Some(kernel::iq2_xxs)),
        17 => ("IQ2_XS", 256, 74, Some(kernel::iq2_xs)),
        18 => ("IQ3_XXS", 256, 98, Some(kernel::iq3_xxs)),
        19 => ("IQ1_S", 256, 50, Some(kernel::iq1_s)),
        20 => ("IQ4_NL", 32, 18, Some(kernel::iq4_nl)),
        21 => ("IQ3_S", 256, 110, Some(kernel::iq3_s)),
        22 => ("IQ2_S", 256, 82, Some(kernel::iq2_s)),
        23 => ("IQ4_XS", 256, 136, Some(kernel::iq4_xs)),
        29 => ("IQ1_M", 256, 56, Some(kernel::iq1_m)),
        34 => ("TQ1_0", 256, 54, Some(kernel::tq1_0)),
        35 => ("TQ2_0", 256, 66, Some(kernel::tq2_0)),
        39 => ("MXFP4", 32, 17, Some(kernel::mxfp4)),
        40 => ("NVFP4", 64, 36, Some(kernel::nvfp4)),
        41 => ("Q1_0", 128, 18, None),
        _ => return None,
    };
    Some(Quantized { name, elements, bytes, dequantize })
}
