//! What a stage does to one element: arithmetic without branches, which the compiler vectorises.

use crate::dtype::minifloat::MiniFloat;
use crate::dtype::{DType, Kind};

/// A value changed. Only the stages of an exact cast tell.
pub(super) const INEXACT: u32 = 1;
/// A value was saturated.
pub(super) const OVERFLOW: u32 = 2;
/// The result may be wrong.
pub(super) const UNDECIDED: u32 = 4;

#[inline(always)]
pub(super) fn flag(is_raised: bool, flag: u32) -> u32 {
    if is_raised { flag } else { 0 }
}

#[inline(always)]
pub(super) fn stored(value: i64, dtype: DType) -> i64 {
    dtype.mask().map_or(value, |mask| value & i64::from(mask))
}

#[inline(always)]
pub(super) fn widened(bits: i32, dtype: DType) -> i32 {
    match (dtype.kind(), dtype.bits()) {
        (Kind::Signed, Some(used @ ..8)) => bits << (32 - used) >> (32 - used),
        _ => bits,
    }
}

#[inline(always)]
pub(super) fn is_large(value: i64) -> bool {
    value.wrapping_add(1 << 53) as u64 >> 54 != 0
}

/// AVX2 can't convert 64-bit integers. Each half is exact as the mantissa of a power of two, and
/// their sum rounds once.
#[inline(always)]
pub(super) fn i64_to_f64(value: i64) -> f64 {
    const HIGH: u64 = (1023 + 84) << 52 | 1 << 31;
    const LOW: u64 = (1023 + 52) << 52;
    let high =
        f64::from_bits((value as u64 >> 32) ^ HIGH) - (f64::from_bits(HIGH) + f64::from_bits(LOW));
    high + f64::from_bits(value as u64 & 0xffff_ffff | LOW)
}

#[inline(always)]
pub(super) fn f64_to_f32<const EXACT: bool>(value: f64) -> (f32, u32) {
    let made = value as f32;
    match EXACT {
        true => (made, flag((f64::from(made) - value).abs() > 0.0, INEXACT)),
        false => (made, flag((value.abs() > f32::MAX.into()) & value.is_finite(), UNDECIDED)),
    }
}

/// Rounds to odd, after which rounding to a narrower float is as if done from the f64. Only within
/// the normal range is that a matter of the low bits.
#[inline(always)]
pub(super) fn f64_to_odd_f32(value: f64) -> (f32, u32) {
    const LOW: u64 = (1 << 29) - 1;
    let (bits, magnitude) = (value.to_bits(), value.abs());
    let made = f64::from_bits((bits | ((bits & LOW) + LOW)) & !LOW) as f32;
    let is_tiny = (magnitude < f32::MIN_POSITIVE.into()) & (magnitude != 0.0);
    (made, flag(is_tiny | ((magnitude > f32::MAX.into()) & value.is_finite()), UNDECIDED))
}

/// Adding 1.5 × 2^23 rounds, and leaves the integer in the mantissa.
#[inline(always)]
pub(super) fn f32_to_integer<const EXACT: bool>(value: f32, (min, max): (i64, i64)) -> (i32, u32) {
    const SHIFT: f32 = 12_582_912.0;
    let (shifted, low, high) = (value + SHIFT, min as f32 + SHIFT, max as f32 + SHIFT);
    let above = if shifted > low { shifted } else { low };
    let within = if above < high { above } else { high };
    let flags = match EXACT {
        true => flag(within - SHIFT != value, INEXACT),
        false => flag(within != shifted, OVERFLOW) | flag(value.is_nan(), UNDECIDED),
    };
    (within.to_bits().wrapping_sub(SHIFT.to_bits()) as i32, flags)
}

/// As [`f32_to_integer`], which holds for integers of up to 51 bits.
#[inline(always)]
pub(super) fn f64_to_integer<const EXACT: bool>(value: f64, (min, max): (i64, i64)) -> (i64, u32) {
    const SHIFT: f64 = 6_755_399_441_055_744.0;
    const MOST: i64 = (1 << 51) - 1;
    let (shifted, low, high) =
        (value + SHIFT, min.max(-MOST) as f64 + SHIFT, max.min(MOST) as f64 + SHIFT);
    let above = if shifted > low { shifted } else { low };
    let within = if above < high { above } else { high };
    let flags = match EXACT {
        true => flag(within - SHIFT != value, INEXACT),
        false if max > MOST => flag(within != shifted, UNDECIDED),
        false => flag(within != shifted, OVERFLOW) | flag(value.is_nan(), UNDECIDED),
    };
    (within.to_bits().wrapping_sub(SHIFT.to_bits()) as i64, flags)
}

const F32_INFINITY: i32 = 0x7f80_0000;
const F32_NAN: i32 = 0x7fc0_0000;

#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((exponent + 127) << 23) as u32)
}

#[inline(always)]
pub(super) fn mini_to_f32(bits: i32, format: &MiniFloat) -> f32 {
    let (sign, shift) = (i32::from(format.sign), 23 - format.mantissa_bits);
    let pattern = bits & !sign;
    let mut made = (pattern << shift) + ((127 - format.bias) << 23);
    if format.bias != 127 {
        let subnormal = pattern as f32 * power_of_two(1 - format.bias - format.mantissa_bits);
        made = if pattern < 1 << format.mantissa_bits { subnormal.to_bits() as i32 } else { made };
        made = if format.infinity.is_some_and(|infinity| pattern == i32::from(infinity)) {
            F32_INFINITY
        } else {
            made
        };
    }
    let is_nan = match (format.nan, format.infinity) {
        (Some(nan), _) if nan == format.sign => bits == sign,
        (_, Some(infinity)) => pattern > infinity.into(),
        _ => pattern > format.largest.into(),
    };
    made = if is_nan { F32_NAN } else { made };
    f32::from_bits((made | (bits & sign) << (31 - sign.trailing_zeros())) as u32)
}

#[inline(always)]
pub(super) fn f32_to_mini<const EXACT: bool>(value: f32, format: &MiniFloat) -> (i32, u32) {
    let (magnitude, shift) = (value.abs(), 23 - format.mantissa_bits);
    let (bits, dropped) = (magnitude.to_bits() as i32, (1 << shift) - 1);
    let to_even = if EXACT { 0 } else { (dropped >> 1) + (bits >> shift & 1) };
    let mut pattern = bits.wrapping_add(to_even - ((127 - format.bias) << 23)) >> shift;
    let mut has_changed = bits & dropped != 0;
    if format.bias != 127 {
        // Adding this rounds to the step of the subnormals, and leaves them in the mantissa.
        let offset = power_of_two(24 - format.bias - format.mantissa_bits);
        let (shifted, is_subnormal) =
            (magnitude + offset, magnitude < power_of_two(1 - format.bias));
        pattern = if is_subnormal {
            shifted.to_bits().wrapping_sub(offset.to_bits()) as i32
        } else {
            pattern
        };
        has_changed |= is_subnormal & (shifted - offset != magnitude);
    }
    let (largest, is_negative) = (i32::from(format.largest), (value.to_bits() as i32) < 0);
    let loses_sign = (format.nan == Some(format.sign)) & (pattern == 0);
    let sign = if is_negative & !loses_sign { format.sign.into() } else { 0 };
    if EXACT {
        return (
            pattern | sign,
            flag(has_changed | (pattern > largest) | (loses_sign & is_negative), INEXACT),
        );
    }
    (
        pattern.min(largest) | sign,
        flag(pattern > largest, OVERFLOW) | flag(bits >= F32_INFINITY, UNDECIDED),
    )
}

/// Rounds a float of 16 bits to one of at most 8, without leaving 16-bit lanes. Both have the same
/// bias, or else the subnormals of `to` are normal in `from`.
#[inline(always)]
pub(super) fn half_to_mini(
    bits: i16,
    from: &MiniFloat,
    to: &MiniFloat,
    bounds: &[i16; 8],
) -> (u8, u16) {
    let (magnitude, shift) = (bits & i16::MAX, from.mantissa_bits - to.mantissa_bits);
    let rebias = ((from.bias - to.bias) << from.mantissa_bits) as i16;
    let to_even = (1 << (shift - 1)) - 1 + (magnitude >> shift & 1);
    let mut pattern = (magnitude - rebias).wrapping_add(to_even) >> shift;
    if rebias != 0 {
        // There are so few subnormals that counting those below is quicker than a shift by the exponent.
        let mut below = 0;
        for bound in bounds {
            below += i16::from(magnitude > *bound);
        }
        pattern = pattern.max(below);
    }
    let loses_sign = (to.nan == Some(to.sign)) & (pattern == 0);
    let sign = if (bits < 0) & !loses_sign { to.sign as i16 } else { 0 };
    let (largest, is_special) = (to.largest as i16, magnitude > from.largest as i16);
    let flags = flag(is_special, UNDECIDED) | flag(pattern > largest, OVERFLOW);
    ((pattern.min(largest) | sign) as u8, flags as u16)
}

/// As [`half_to_mini`], for a cast that may change no value.
#[inline(always)]
pub(super) fn half_to_same_mini(bits: i16, from: &MiniFloat, to: &MiniFloat) -> (u8, u16) {
    let magnitude = (bits & i16::MAX) as u16;
    // Each exponent below the least normal one of `to` shifts one more bit out.
    let least_normal = (from.bias - to.bias + 1) as u16;
    let exponent = (magnitude >> from.mantissa_bits).clamp(1, least_normal);
    let rebiased = magnitude - ((exponent - 1) << from.mantissa_bits);
    let shift = ((from.mantissa_bits - to.mantissa_bits) as u16 + least_normal - exponent).min(15);
    let pattern = rebiased >> shift;
    let sign = if bits < 0 { to.sign } else { 0 };
    let loses_sign = (to.nan == Some(to.sign)) & (bits == i16::MIN);
    let is_unusual = (pattern << shift != rebiased) | (pattern > to.largest) | loses_sign;
    ((pattern | sign) as u8, flag(is_unusual, UNDECIDED) as u16)
}

/// For zero and each subnormal of `to`, the most of `from` that rounds to it.
pub(super) const fn subnormal_bounds(from: &MiniFloat, to: &MiniFloat) -> [i16; 8] {
    let (mut bounds, mut at) = ([i16::MAX; 8], 0i32);
    while at < 1 << to.mantissa_bits {
        // The tie with the next one is so many half steps, and goes to the even one.
        let half_steps = 2 * at + 1;
        let high = half_steps.ilog2() as i32;
        let exponent = high - to.bias - to.mantissa_bits + from.bias;
        let tie =
            ((exponent - 1) << from.mantissa_bits) + (half_steps << (from.mantissa_bits - high));
        bounds[at as usize] = (tie - at % 2) as i16;
        at += 1;
    }
    bounds
}
