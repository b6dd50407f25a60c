//! The values of floats narrower than f32, and rounding to them.
//!
//! The `half` crate may round an f64 twice on its way to 16 bits, so those go through here too.

/// A float with a sign, an exponent and a mantissa. Its patterns are given without the sign.
pub(crate) struct MiniFloat {
    pub sign: u16,
    pub mantissa_bits: i32,
    pub bias: i32,
    pub largest: u16,
    pub infinity: Option<u16>,
    /// Equal to `sign` where NaN takes the place of negative zero.
    pub nan: Option<u16>,
}

#[rustfmt::skip]
mod formats {
    use super::MiniFloat as M;
    pub const F16: M      = M { sign: 0x8000, mantissa_bits: 10, bias: 15,  largest: 0x7bff, infinity: Some(0x7c00), nan: Some(0x7e00) };
    pub const BF16: M     = M { sign: 0x8000, mantissa_bits: 7,  bias: 127, largest: 0x7f7f, infinity: Some(0x7f80), nan: Some(0x7fc0) };
    pub const E4M3FN: M   = M { sign: 0x80,   mantissa_bits: 3,  bias: 7,   largest: 0x7e,   infinity: None,         nan: Some(0x7f) };
    pub const E4M3FNUZ: M = M { sign: 0x80,   mantissa_bits: 3,  bias: 8,   largest: 0x7f,   infinity: None,         nan: Some(0x80) };
    pub const E5M2: M     = M { sign: 0x80,   mantissa_bits: 2,  bias: 15,  largest: 0x7b,   infinity: Some(0x7c),   nan: Some(0x7e) };
    pub const E5M2FNUZ: M = M { sign: 0x80,   mantissa_bits: 2,  bias: 16,  largest: 0x7f,   infinity: None,         nan: Some(0x80) };
    pub const E2M1: M     = M { sign: 0x8,    mantissa_bits: 1,  bias: 1,   largest: 0x7,    infinity: None,         nan: None };
}
pub(crate) use formats::*;

impl MiniFloat {
    #[inline]
    pub fn value(&self, bits: u16) -> f64 {
        let pattern = bits & !self.sign;
        let magnitude = if Some(pattern) == self.infinity {
            f64::INFINITY
        } else if pattern > self.largest || Some(bits) == self.nan {
            f64::NAN
        } else {
            // Subnormals have the exponent of the smallest normal, and no leading 1.
            let exponent = (i32::from(pattern) >> self.mantissa_bits).max(1);
            let significand = i32::from(pattern) - ((exponent - 1) << self.mantissa_bits);
            f64::from(significand) * power_of_two(exponent - self.bias - self.mantissa_bits)
        };
        if bits & self.sign == 0 { magnitude } else { -magnitude }
    }

    /// Rounds to nearest, ties to even. A finite value stays finite, and a NaN that has no pattern
    /// is 0.
    #[inline]
    pub fn nearest(&self, value: f64) -> u16 {
        let pattern = match (self.nan, self.infinity) {
            (None, _) if value.is_nan() => return 0,
            (Some(nan), _) if value.is_nan() => nan,
            (_, Some(infinity)) if value.is_infinite() => infinity,
            _ => self.unbounded_pattern(value).min(self.largest.into()) as u16,
        };
        let lacks_sign = pattern == 0 && self.nan == Some(self.sign);
        if value.is_sign_negative() && !lacks_sign { pattern | self.sign } else { pattern }
    }

    /// Whether a value that is no NaN rounds past the range, or is an infinity that is lacking.
    pub fn overflows(&self, value: f64) -> bool {
        if value.is_infinite() {
            self.infinity.is_none()
        } else {
            self.unbounded_pattern(value) > self.largest.into()
        }
    }

    #[inline]
    fn unbounded_pattern(&self, value: f64) -> i32 {
        let magnitude = value.abs().min(f32::MAX.into());
        let exponent = exponent_of(magnitude).max(1 - self.bias);
        let scaled = magnitude * power_of_two(self.mantissa_bits - exponent);
        // A significand that rounds up to the next power carries into the exponent.
        ((exponent + self.bias - 1) << self.mantissa_bits) + scaled.round_ties_even() as i32
    }
}

const E8M0_BIAS: i32 = 127;

pub(crate) fn e8m0_value(bits: u8) -> f64 {
    if bits == u8::MAX { f64::NAN } else { power_of_two(i32::from(bits) - E8M0_BIAS) }
}

/// The nearest power of two, ties up. Zero and negative values have the smallest.
pub(crate) fn e8m0_nearest(value: f64) -> u8 {
    if value.is_nan() {
        return u8::MAX;
    }
    let value = value.clamp(power_of_two(-E8M0_BIAS), power_of_two(E8M0_BIAS));
    let exponent = exponent_of(value);
    (exponent + i32::from(value >= 1.5 * power_of_two(exponent)) + E8M0_BIAS) as u8
}

pub(crate) fn e8m0_overflows(value: f64) -> bool {
    !(0.75 * power_of_two(-E8M0_BIAS)..1.5 * power_of_two(E8M0_BIAS)).contains(&value)
}

#[inline]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

#[inline]
fn exponent_of(magnitude: f64) -> i32 {
    (magnitude.to_bits() >> 52) as i32 - 1023
}
