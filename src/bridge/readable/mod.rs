//! Elements as the numbers, strings and nested lists that people read. JSON and serde share this form;
//! docs/formats.md describes it.

// Each of the two uses only some of this.
#![cfg_attr(not(all(feature = "json", feature = "serde")), allow(dead_code, unused_imports))]

mod builder;
mod decimal;
mod guess;
mod nesting;
mod value;

pub(super) use builder::{Builder, Fields, Token};
pub(super) use guess::Guess;
pub(super) use value::Value;

use crate::dtype::DType;
use crate::kernels::number::{CastMode, Number, Real};

/// The dtype of the numbers in an element, of which a complex one has two.
fn part_of(dtype: DType) -> DType {
    match dtype {
        DType::Complex64 => DType::F32,
        DType::Complex128 => DType::F64,
        other => other,
    }
}

/// The bits that `"NaN"` stands for.
fn usual_nan(real: Real) -> Option<u64> {
    match real {
        Real::F32 => Some(0x7fc0_0000),
        Real::F64 => Some(0x7ff8 << 48),
        _ => real.cast(Number::Float(f64::NAN.copysign(1.0)), CastMode::Exact),
    }
}

/// The f32 of a decimal, if its nearest f64 settles that.
#[inline(always)]
pub(super) fn plain_f32(nearest: f64) -> Option<f32> {
    /// Every tie between two f32 has these bits clear.
    const LOW_BITS: u64 = (1 << 28) - 1;
    let narrowed = nearest as f32;
    // So has an f32 that was printed as an f64, as Python does.
    let is_no_tie = nearest.to_bits() & LOW_BITS != 0 || f64::from(narrowed) == nearest;
    (is_no_tie && nearest.abs() < f32::MAX.into()).then_some(narrowed)
}

#[inline(always)]
pub(super) fn plain_f64(nearest: f64) -> Option<f64> {
    nearest.is_finite().then_some(nearest)
}
