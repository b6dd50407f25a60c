//! The value of a real cell, whatever its dtype.

use half::{bf16, f16};

use super::minifloat::{BF16, E4M3FN, E4M3FNUZ, E5M2, E5M2FNUZ, F16, e8m0_nearest, e8m0_value};
use crate::dtype::DType;
use crate::dtype::narrow::{F8E4M3Fn, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F8E8M0};

/// Holds any cell of any real dtype exactly.
#[derive(Clone, Copy)]
pub(super) enum Number {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
}

impl Number {
    /// Whether a cast from this to `cast` changed nothing. Any NaN is as good as another, and only
    /// floats tell the two zeros apart.
    #[inline]
    fn is_kept_by(self, cast: Self) -> bool {
        match (self, cast) {
            (Self::Float(a), Self::Float(b)) => {
                a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
            }
            _ => self.integer().is_some_and(|integer| Some(integer) == cast.integer()),
        }
    }

    #[inline]
    fn integer(self) -> Option<i128> {
        match self {
            Self::Signed(value) => Some(value.into()),
            Self::Unsigned(value) => Some(value.into()),
            // A float past i128 saturates, to a value that no dtype has.
            Self::Float(value) => (value.trunc() == value).then_some(value as i128),
        }
    }

    /// An f64 that rounds to a narrow float as the number itself would.
    #[inline]
    fn for_narrow_rounding(self) -> f64 {
        // Bits that an f64 lacks are folded into one, so that a near tie doesn't become a tie.
        let sticky = |n: u64| if n >> 53 == 0 { n } else { (n | ((n & 0x7ff) + 0x7ff)) & !0x7ff };
        match self {
            Self::Signed(value) => (sticky(value.unsigned_abs()) as f64).copysign(value as f64),
            Self::Unsigned(value) => sticky(value) as f64,
            Self::Float(value) => value,
        }
    }
}

trait Real: bytemuck::Pod {
    fn number(self) -> Number;
    /// Rounds and saturates.
    fn nearest(number: Number) -> Self;
}

macro_rules! integers {
    ($variant:ident: $($integer:ty),*) => {$(
        impl Real for $integer {
            fn number(self) -> Number {
                Number::$variant(self.into())
            }

            fn nearest(number: Number) -> Self {
                match number {
                    Number::Signed(value) if value < 0 => value.try_into().unwrap_or(Self::MIN),
                    Number::Signed(value) => value.try_into().unwrap_or(Self::MAX),
                    Number::Unsigned(value) => value.try_into().unwrap_or(Self::MAX),
                    Number::Float(value) => value.round_ties_even() as Self,
                }
            }
        }
    )*};
}
integers!(Signed: i8, i16, i32, i64);
integers!(Unsigned: u8, u16, u32, u64);

macro_rules! floats {
    ($($float:ty),*) => {$(
        impl Real for $float {
            fn number(self) -> Number {
                Number::Float(self.into())
            }

            fn nearest(number: Number) -> Self {
                match number {
                    Number::Signed(value) => value as Self,
                    Number::Unsigned(value) => value as Self,
                    Number::Float(value) if value.is_infinite() => value as Self,
                    Number::Float(value) => (value as Self).clamp(Self::MIN, Self::MAX),
                }
            }
        }
    )*};
}
floats!(f32, f64);

macro_rules! minifloats {
    ($($float:ty: $format:ident),*) => {$(
        impl Real for $float {
            fn number(self) -> Number {
                Number::Float($format.value(self.to_bits().into()))
            }

            fn nearest(number: Number) -> Self {
                Self::from_bits($format.nearest(number.for_narrow_rounding()) as _)
            }
        }
    )*};
}
minifloats!(f16: F16, bf16: BF16, F8E4M3Fn: E4M3FN, F8E4M3Fnuz: E4M3FNUZ, F8E5M2: E5M2, F8E5M2Fnuz: E5M2FNUZ);

impl Real for F8E8M0 {
    fn number(self) -> Number {
        Number::Float(e8m0_value(self.to_bits()))
    }

    fn nearest(number: Number) -> Self {
        Self::from_bits(e8m0_nearest(number.for_narrow_rounding()))
    }
}

/// A bool cell, as a type that any byte is valid for.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
struct Flag(u8);

impl Real for Flag {
    fn number(self) -> Number {
        Number::Unsigned(self.0.into())
    }

    fn nearest(number: Number) -> Self {
        Self((number.integer() != Some(0)).into())
    }
}

/// Reads and writes runs of one real dtype's cells. Casts go through [`Number`]s so that they need
/// two loops for each dtype, not one for each pair.
pub(super) struct RealCells {
    pub width: usize,
    pub read: fn(&[u8], &mut Vec<Number>),
    /// With `exact`, it stops at the first number that would change, and gives its position.
    pub write: fn(&[Number], &mut [u8], exact: bool) -> Option<usize>,
}

impl RealCells {
    pub fn of(dtype: DType) -> Option<Self> {
        Some(match dtype {
            DType::F32 => Self::new::<f32>(),
            DType::F64 => Self::new::<f64>(),
            DType::I8 => Self::new::<i8>(),
            DType::I16 => Self::new::<i16>(),
            DType::I32 => Self::new::<i32>(),
            DType::I64 => Self::new::<i64>(),
            DType::U8 => Self::new::<u8>(),
            DType::U16 => Self::new::<u16>(),
            DType::U32 => Self::new::<u32>(),
            DType::U64 => Self::new::<u64>(),
            DType::F16 => Self::new::<f16>(),
            DType::BF16 => Self::new::<bf16>(),
            DType::F8E4M3Fn => Self::new::<F8E4M3Fn>(),
            DType::F8E4M3Fnuz => Self::new::<F8E4M3Fnuz>(),
            DType::F8E5M2 => Self::new::<F8E5M2>(),
            DType::F8E5M2Fnuz => Self::new::<F8E5M2Fnuz>(),
            DType::F8E8M0 => Self::new::<F8E8M0>(),
            DType::Bool => Self::new::<Flag>(),
            _ => return None,
        })
    }

    fn new<T: Real>() -> Self {
        Self {
            width: size_of::<T>(),
            read: |bytes, numbers| {
                let cells = bytes.chunks_exact(size_of::<T>());
                numbers.extend(cells.map(|cell| bytemuck::pod_read_unaligned::<T>(cell).number()));
            },
            write: |numbers, out, exact| {
                numbers.iter().zip(out.chunks_exact_mut(size_of::<T>())).position(
                    |(number, out)| {
                        let cell = T::nearest(*number);
                        out.copy_from_slice(bytemuck::bytes_of(&cell));
                        exact && !number.is_kept_by(cell.number())
                    },
                )
            },
        }
    }
}

impl DType {
    /// Whether it can be cast.
    pub(crate) fn is_real(self) -> bool {
        RealCells::of(self).is_some()
    }
}
