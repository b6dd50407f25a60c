//! The value of a real element, whatever its dtype, and casts by it. This is the definition that the
//! fast [casts](super::cast) are tested against.

use crate::dtype::minifloat::*;
use crate::dtype::{DType, Kind};

/// What a cast does with a value that the new dtype lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CastMode {
    /// It fails. NaN stays NaN between floats, and -0.0 may become the integer 0.
    #[default]
    Exact,
    /// It rounds once, to nearest, ties to even (up, for f8e8m0). It fails for a value that rounds
    /// past the range, and for an infinity or a NaN that the dtype lacks.
    Round,
    /// As `Round`, but what is past the range, or a lacking infinity, becomes the nearest finite
    /// value.
    Saturate,
}

crate::base::named!(CastMode, "cast mode":
    Exact "exact", Round "round", Saturate "saturate");

/// Holds any element of any real dtype exactly.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// Any NaN is as good as another, and only floats tell the two zeros apart.
    fn is_kept_by(self, cast: Self) -> bool {
        match (self, cast) {
            (Self::Float(a), Self::Float(b)) => {
                a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
            }
            (Self::Integer(a), Self::Integer(b)) => a == b,
            (Self::Integer(integer), Self::Float(float))
            | (Self::Float(float), Self::Integer(integer)) => {
                // A float past i128 saturates, to a value that no dtype has.
                float.trunc() == float && float as i128 == integer
            }
        }
    }

    /// An f64 that rounds to a narrower float as the number itself would.
    fn for_narrow_rounding(self) -> f64 {
        let Self::Integer(value) = self else { return self.as_f64() };
        // Bits that an f64 lacks are folded into one, so that a near tie doesn't become a tie.
        let sticky = |n: u64| if n >> 53 == 0 { n } else { (n | ((n & 0x7ff) + 0x7ff)) & !0x7ff };
        (sticky(value.unsigned_abs() as u64) as f64).copysign(value.signum() as i8 as f64)
    }
}

/// How a real dtype's elements hold their values.
#[derive(Clone, Copy)]
pub(crate) enum Real {
    /// Bool is an integer from 0 to 1.
    Integer {
        min: i128,
        max: i128,
    },
    F32,
    F64,
    Mini(&'static MiniFloat),
    E8M0,
}

impl Real {
    pub const fn of(dtype: DType) -> Option<Self> {
        let Some(bits) = dtype.bits() else { return None };
        Some(match (dtype.kind(), dtype) {
            (Kind::Signed, _) => {
                Self::Integer { min: -(1 << (bits - 1)), max: (1 << (bits - 1)) - 1 }
            }
            (Kind::Unsigned, _) => Self::Integer { min: 0, max: (1 << bits) - 1 },
            (Kind::Bool, _) => Self::Integer { min: 0, max: 1 },
            (_, DType::F32) => Self::F32,
            (_, DType::F64) => Self::F64,
            (_, DType::F16) => Self::Mini(&F16),
            (_, DType::BF16) => Self::Mini(&BF16),
            (_, DType::F8E4M3Fn) => Self::Mini(&E4M3FN),
            (_, DType::F8E4M3Fnuz) => Self::Mini(&E4M3FNUZ),
            (_, DType::F8E5M2) => Self::Mini(&E5M2),
            (_, DType::F8E5M2Fnuz) => Self::Mini(&E5M2FNUZ),
            (_, DType::F4E2M1) => Self::Mini(&E2M1),
            (_, DType::F8E8M0) => Self::E8M0,
            _ => return None,
        })
    }

    /// The value of an element's little-endian bytes.
    #[inline]
    pub fn read(self, element: &[u8]) -> Number {
        self.value(element.iter().rfold(0, |bits, byte| bits << 8 | u64::from(*byte)))
    }

    #[inline]
    pub fn value(self, bits: u64) -> Number {
        match self {
            Self::Integer { min, max } if i128::from(bits) > max => {
                Number::Integer(i128::from(bits) + 2 * min)
            }
            Self::Integer { .. } => Number::Integer(bits.into()),
            Self::F32 => Number::Float(f32::from_bits(bits as u32).into()),
            Self::F64 => Number::Float(f64::from_bits(bits)),
            Self::Mini(format) => Number::Float(format.value(bits as u16)),
            Self::E8M0 => Number::Float(e8m0_value(bits as u8)),
        }
    }

    /// The bits of the element that stands for the number, if the mode allows one.
    #[inline]
    pub fn cast(self, number: Number, mode: CastMode) -> Option<u64> {
        let (bits, overflows) = self.nearest(number);
        let is_nan = matches!(number, Number::Float(value) if value.is_nan());
        let loses_nan = is_nan && !self.value(bits).as_f64().is_nan();
        match (mode, self) {
            (CastMode::Exact, _) => number.is_kept_by(self.value(bits)).then_some(bits),
            (CastMode::Round, _) => (!loses_nan && (is_nan || !overflows)).then_some(bits),
            (CastMode::Saturate, _) => (!loses_nan).then_some(bits),
        }
    }

    /// Rounds and saturates, and tells whether it had to saturate.
    #[inline]
    fn nearest(self, number: Number) -> (u64, bool) {
        match self {
            Self::Integer { min, max } => {
                let value = match number {
                    Number::Integer(value) => value,
                    Number::Float(value) => value.round_ties_even() as i128,
                };
                ((value.clamp(min, max) & (max - min)) as u64, !(min..=max).contains(&value))
            }
            Self::F64 => (number.as_f64().to_bits(), false),
            Self::F32 => {
                let value = number.for_narrow_rounding();
                let overflows = value.is_finite() && (value as f32).is_infinite();
                (
                    (if overflows { f32::MAX.copysign(value as f32) } else { value as f32 })
                        .to_bits()
                        .into(),
                    overflows,
                )
            }
            Self::Mini(format) => {
                let value = number.for_narrow_rounding();
                (format.nearest(value).into(), format.overflows(value))
            }
            Self::E8M0 => {
                let value = number.for_narrow_rounding();
                (e8m0_nearest(value).into(), e8m0_overflows(value))
            }
        }
    }
}
