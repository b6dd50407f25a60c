//! From an element to what stands for it.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{part_of, usual_nan};
use crate::dtype::{DType, Kind};
use crate::kernels::number::{Number, Real};
use crate::tensor::elements::RawElement;

pub(in crate::bridge) enum Value<'c> {
    Bool(bool),
    Integer(i128),
    /// A finite f32, or a narrower float.
    F32(f32),
    /// A finite f64.
    F64(f64),
    Text(Cow<'c, str>),
    Complex(Box<[Self; 2]>),
    Media {
        tag: Cow<'c, str>,
        data: String,
    },
}

impl<'c> Value<'c> {
    #[inline]
    pub fn of(dtype: DType, RawElement { tag, data }: RawElement<'c>) -> Self {
        match (dtype.kind(), Real::of(dtype)) {
            (Kind::Bool, _) => Self::Bool(data != [0]),
            (_, Some(real)) => Self::number(real, data),
            (Kind::Complex, _) => {
                let (re, im) = data.split_at(data.len() / 2);
                Self::Complex(Box::new(
                    [re, im].map(|part| Self::of(part_of(dtype), RawElement::untagged(part))),
                ))
            }
            (Kind::String, _) => Self::Text(String::from_utf8_lossy(data)),
            (Kind::Media, _) => Self::Media {
                tag: String::from_utf8_lossy(tag),
                data: BASE64_STANDARD.encode(data),
            },
            _ => Self::Text(BASE64_STANDARD.encode(data).into()),
        }
    }

    #[inline]
    fn number(real: Real, element: &[u8]) -> Self {
        let bits = element.iter().rfold(0, |bits, byte| bits << 8 | u64::from(*byte));
        match real.value(bits) {
            Number::Integer(value) => Self::Integer(value),
            Number::Float(value) if value.is_finite() && matches!(real, Real::F64) => {
                Self::F64(value)
            }
            Number::Float(value) if value.is_finite() => Self::F32(value as f32),
            Number::Float(f64::INFINITY) => Self::Text("Infinity".into()),
            Number::Float(f64::NEG_INFINITY) => Self::Text("-Infinity".into()),
            Number::Float(_) if Some(bits) == usual_nan(real) => Self::Text("NaN".into()),
            Number::Float(_) => {
                Self::Text(format!("0x{bits:0digits$x}", digits = 2 * element.len()).into())
            }
        }
    }
}
