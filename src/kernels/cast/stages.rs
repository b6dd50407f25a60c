//! The steps of a cast: which a pair of dtypes takes, and the loop of each.

use bytemuck::{Pod, bytes_of, pod_read_unaligned};
use smallvec::SmallVec;

use super::element::*;
use crate::dtype::minifloat::{F16, MiniFloat};
use crate::dtype::{DType, Element};
use crate::kernels::number::Real;
use crate::kernels::vectorised;

/// Reads elements, writes as many, and gives the flags that any of them raised.
pub(super) type Stage = fn(&[u8], &mut [u8]) -> u32;

#[inline(always)]
fn each<A: Pod, B: Pod, F: Fn(A) -> (B, u32)>(elements: &[u8], out: &mut [u8], step: F) -> u32 {
    let mut flags = 0;
    for (element, out) in
        elements.chunks_exact(size_of::<A>()).zip(out.chunks_exact_mut(size_of::<B>()))
    {
        let (made, raised) = step(pod_read_unaligned(element));
        out.copy_from_slice(bytes_of(&made));
        flags |= raised;
    }
    flags
}

/// A [`Stage`] from the function of one element, with the width of its result.
macro_rules! stage {
    ($to:ty, $step:expr) => {
        (
            (|elements, out| {
                vectorised(
                    #[inline(always)]
                    || each::<_, $to, _>(elements, out, $step),
                )
            }) as Stage,
            size_of::<$to>(),
        )
    };
}

/// Runs `$body` with the element of an integer dtype as `$T`, and what holds its bits as `$Bits`.
macro_rules! with_integer {
    ($dtype:expr, $T:ident, $Bits:ident => $body:expr) => {
        with_types!($dtype, $T, $Bits, $body,
            i8: i8, i16: i16, i32: i32, i64: i64, u8: u8, u16: u16, u32: u32, u64: u64,
            bool: u8, crate::dtype::Int4: u8, crate::dtype::UInt4: u8, crate::dtype::Int2: u8, crate::dtype::UInt2: u8)
    };
}

macro_rules! with_minifloat {
    ($dtype:expr, $T:ident, $Bits:ident => $body:expr) => {
        with_types!($dtype, $T, $Bits, $body, half::f16: u16, half::bf16: u16,
            crate::dtype::F8E4M3Fn: u8, crate::dtype::F8E4M3Fnuz: u8, crate::dtype::F8E5M2: u8, crate::dtype::F8E5M2Fnuz: u8,
            crate::dtype::F4E2M1: u8)
    };
}

macro_rules! with_types {
    ($dtype:expr, $T:ident, $Bits:ident, $body:expr, $($element:ty: $bits:ty),*) => {
        match $dtype {
            $(<$element>::DTYPE => {
                type $T = $element;
                type $Bits = $bits;
                Some($body)
            })*
            _ => None,
        }
    };
}

/// Pixels go to a half float in one stage, since nothing can be lost.
fn from_byte(from: DType, to: DType) -> Option<(Stage, usize)> {
    Some(match (from, to) {
        (DType::U8, DType::BF16) => {
            stage!(u16, |value: u8| ((f32::from(value).to_bits() >> 16) as u16, 0))
        }
        (DType::I8, DType::BF16) => {
            stage!(u16, |value: i8| ((f32::from(value).to_bits() >> 16) as u16, 0))
        }
        #[cfg(all(target_arch = "x86_64", not(tensorwire_portable)))]
        (DType::U8 | DType::I8, DType::F16) => (super::f16c::stage::<true>(from, to)?, 2),
        _ => return None,
    })
}

/// Its flags have 16 bits too, or they would halve the elements in a vector.
#[inline(always)]
fn each_half<From: Element, To: Element, const EXACT: bool>(
    elements: &[u8],
    out: &mut [u8],
) -> u32 {
    let (from, to) = const { (minifloat(From::DTYPE), minifloat(To::DTYPE)) };
    let bounds = const { subnormal_bounds(minifloat(From::DTYPE), minifloat(To::DTYPE)) };
    let mut flags = 0;
    for (element, out) in elements.as_chunks().0.iter().zip(out) {
        let bits = i16::from_le_bytes(*element);
        let raised;
        (*out, raised) = match EXACT {
            true => half_to_same_mini(bits, from, to),
            false => half_to_mini(bits, from, to, &bounds),
        };
        flags |= raised;
    }
    flags.into()
}

/// A half float goes to a narrower one, or to the other half float, in one stage.
fn from_half<const EXACT: bool>(from: DType, to: DType) -> Option<(Stage, usize)> {
    use half::{bf16, f16};

    use crate::dtype::{F4E2M1, F8E4M3Fn, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz};
    fn stage<From: Element, To: Element, const EXACT: bool>() -> Stage {
        |elements, out| {
            vectorised(
                #[inline(always)]
                || each_half::<From, To, EXACT>(elements, out),
            )
        }
    }
    let stage = match (from, to) {
        #[cfg(all(target_arch = "x86_64", not(tensorwire_portable)))]
        (DType::BF16 | DType::F16, DType::BF16 | DType::F16) => {
            super::f16c::stage::<EXACT>(from, to)?
        }
        (DType::BF16, DType::F8E4M3Fn) => stage::<bf16, F8E4M3Fn, EXACT>(),
        (DType::BF16, DType::F8E4M3Fnuz) => stage::<bf16, F8E4M3Fnuz, EXACT>(),
        (DType::BF16, DType::F8E5M2) => stage::<bf16, F8E5M2, EXACT>(),
        (DType::BF16, DType::F8E5M2Fnuz) => stage::<bf16, F8E5M2Fnuz, EXACT>(),
        (DType::BF16, DType::F4E2M1) => stage::<bf16, F4E2M1, EXACT>(),
        (DType::F16, DType::F8E4M3Fn) => stage::<f16, F8E4M3Fn, EXACT>(),
        (DType::F16, DType::F8E4M3Fnuz) => stage::<f16, F8E4M3Fnuz, EXACT>(),
        (DType::F16, DType::F8E5M2) => stage::<f16, F8E5M2, EXACT>(),
        (DType::F16, DType::F4E2M1) => stage::<f16, F4E2M1, EXACT>(),
        _ => return None,
    };
    Some((stage, to.width()?))
}

/// The stages of a cast, unless this pair of real dtypes has no fast way.
pub(super) fn chain(from: DType, to: DType, exact: bool) -> Option<SmallVec<[(Stage, usize); 4]>> {
    let from_half = if exact { from_half::<true> } else { from_half::<false> };
    if let Some(stage) = from_byte(from, to).or_else(|| from_half(from, to)) {
        return Some(smallvec::smallvec![stage]);
    }
    let (mut chain, mut at) = (SmallVec::new(), from);
    while at != to {
        let next = next_step(at, to);
        chain.push(if exact {
            step::<true>(at, next, next == to)
        } else {
            step::<false>(at, next, next == to)
        }?);
        at = next;
    }
    Some(chain)
}

/// No step rounds, but the last and one to f32 on the way to a narrower float.
fn next_step(at: DType, to: DType) -> DType {
    let is_narrow = to.bits().is_some_and(|bits| bits <= 16);
    match at {
        DType::F32 if to.is_float() || is_narrow => to,
        DType::F32 => DType::F64,
        DType::F64 | DType::I32 if to.is_float() && is_narrow => DType::F32,
        DType::I64 if to.is_float() && is_narrow => DType::F64,
        DType::F64 | DType::I32 | DType::I64 => to,
        DType::U32 | DType::U64 => DType::I64,
        _ if at.is_float() || to.is_float() => DType::F32,
        _ => DType::I32,
    }
}

fn step<const EXACT: bool>(from: DType, to: DType, is_last: bool) -> Option<(Stage, usize)> {
    use DType::{F32, F64, I32, I64, U32, U64};
    #[cfg(all(target_arch = "x86_64", not(tensorwire_portable)))]
    if let Some(stage) = super::f16c::stage::<EXACT>(from, to) {
        return Some((stage, to.width()?));
    }
    Some(match (from, to) {
        (F32, F64) => stage!(f64, |value: f32| (value.into(), 0)),
        (F64, F32) if is_last => stage!(f32, f64_to_f32::<EXACT>),
        (F64, F32) => stage!(f32, f64_to_odd_f32),
        (I32, F64) => stage!(f64, |value: i32| (value.into(), 0)),
        // Only a large integer can change, and only it must not be rounded twice.
        (I32, F32) if is_last && !EXACT => stage!(f32, |value: i32| (value as f32, 0)),
        (I32, F32) => stage!(f32, |value: i32| (
            value as f32,
            flag(value.unsigned_abs() > 1 << 24, UNDECIDED)
        )),
        (I64, F64) if is_last && !EXACT => stage!(f64, |value: i64| (i64_to_f64(value), 0)),
        (I64, F64) => {
            stage!(f64, |value: i64| (i64_to_f64(value), flag(is_large(value), UNDECIDED)))
        }
        (I64, F32) if EXACT => stage!(f32, |value: i64| {
            let (made, flags) = f64_to_f32::<true>(i64_to_f64(value));
            (made, flags | flag(is_large(value), UNDECIDED))
        }),
        (I64, F32) => stage!(f32, |value: i64| (value as f32, 0)),
        (U32, I64) => stage!(i64, |value: u32| (value.into(), 0)),
        (U64, I64) => stage!(i64, |value: i64| (value, flag(value < 0, UNDECIDED))),
        (F32, _) if to.is_float() => with_minifloat!(to, T, Bits => stage!(Bits, |value| {
            let (bits, flags) = f32_to_mini::<EXACT>(value, const { minifloat(T::DTYPE) });
            (bits as Bits, flags)
        }))?,
        (F32, _) => with_integer!(to, T, Bits => stage!(Bits, |value| {
            let (integer, flags) = f32_to_integer::<EXACT>(value, const { range(T::DTYPE) });
            (stored(integer.into(), T::DTYPE) as Bits, flags)
        }))?,
        (F64, _) => with_integer!(to, T, Bits => stage!(Bits, |value| {
            let (integer, flags) = f64_to_integer::<EXACT>(value, const { range(T::DTYPE) });
            (stored(integer, T::DTYPE) as Bits, flags)
        }))?,
        (I32, _) => with_integer!(to, T, Bits => stage!(Bits, |value: i32| {
            let (min, max) = const { range(T::DTYPE) };
            let made = value.clamp(min.max(i32::MIN.into()) as i32, max.min(i32::MAX.into()) as i32);
            (stored(made.into(), T::DTYPE) as Bits, flag(made != value, OVERFLOW))
        }))?,
        (I64, _) => with_integer!(to, T, Bits => stage!(Bits, |value: i64| {
            let (min, max) = const { range(T::DTYPE) };
            (stored(value.clamp(min, max), T::DTYPE) as Bits, flag(value < min || value > max, OVERFLOW))
        }))?,
        _ if from.is_float() => with_minifloat!(from, T, Bits => stage!(f32, |bits: Bits| {
            (mini_to_f32(bits.into(), const { minifloat(T::DTYPE) }), 0)
        }))?,
        (_, F32) => {
            with_integer!(from, T, Bits => stage!(f32, |bits: Bits| (widened(bits as _, T::DTYPE) as f32, 0)))?
        }
        _ => {
            with_integer!(from, T, Bits => stage!(i32, |bits: Bits| (widened(bits as _, T::DTYPE), 0)))?
        }
    })
}

const fn minifloat(dtype: DType) -> &'static MiniFloat {
    match Real::of(dtype) {
        Some(Real::Mini(format)) => format,
        _ => &F16,
    }
}

/// An integer dtype's range, as far as it lies within an i64's.
const fn range(dtype: DType) -> (i64, i64) {
    match Real::of(dtype) {
        Some(Real::Integer { min, max }) if max <= i64::MAX as i128 => (min as i64, max as i64),
        _ => (0, i64::MAX),
    }
}
