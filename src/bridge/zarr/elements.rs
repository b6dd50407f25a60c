//! Zarr's data types and fill values.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::base::{Quoted, Result, ZarrVersion, error};
use crate::bridge::chunked::Element;
use crate::bridge::npy::descr::Descr;
use crate::dtype::DType;
use crate::kernels::number::{CastMode, Number, Real};
use crate::tensor::Tensor;
use crate::tensor::meaning::spell;

/// The names of version 3. An element of less than a byte has one to itself.
pub(super) const NAMES: &[(DType, &str)] = &[
    (DType::Bool, "bool"),
    (DType::I8, "int8"),
    (DType::I16, "int16"),
    (DType::I32, "int32"),
    (DType::I64, "int64"),
    (DType::U8, "uint8"),
    (DType::U16, "uint16"),
    (DType::U32, "uint32"),
    (DType::U64, "uint64"),
    (DType::F16, "float16"),
    (DType::F32, "float32"),
    (DType::F64, "float64"),
    (DType::Complex64, "complex64"),
    (DType::Complex128, "complex128"),
    (DType::BF16, "bfloat16"),
    (DType::F8E4M3Fn, "float8_e4m3fn"),
    (DType::F8E4M3Fnuz, "float8_e4m3fnuz"),
    (DType::F8E5M2, "float8_e5m2"),
    (DType::F8E5M2Fnuz, "float8_e5m2fnuz"),
    (DType::F8E8M0, "float8_e8m0fnu"),
    (DType::F4E2M1, "float4_e2m1fn"),
    (DType::Int4, "int4"),
    (DType::UInt4, "uint4"),
    (DType::Int2, "int2"),
    (DType::UInt2, "uint2"),
    (DType::String, "string"),
    // zarr-python knows only the first.
    (DType::Binary, "variable_length_bytes"),
    (DType::Binary, "bytes"),
];

impl Element {
    pub fn of_version_3(data_type: &Value) -> Result<Self> {
        let name = data_type.as_str().or(data_type["name"].as_str()).unwrap_or_default();
        let padded = data_type
            .pointer("/configuration/length_bytes")
            .and_then(Value::as_u64)
            .map(crate::base::to_usize);
        match (name, padded) {
            ("fixed_length_utf32", Some(width @ 1..)) if width % 4 == 0 => {
                Ok(Self::new(DType::String, Some(width)))
            }
            ("null_terminated_bytes", Some(width @ 1..)) => {
                Ok(Self::new(DType::Binary, Some(width)))
            }
            _ => Self::named(name),
        }
    }

    /// numpy's type strings, such as `<f4`. tensorstore has the names of version 3 for what those lack.
    pub fn of_version_2(text: &str) -> Result<Self> {
        // Zarr has only the spelling with a size, and not those such as `<l` that depend on a platform.
        let has_size = text.get(2..).is_some_and(|size| size.parse::<usize>().is_ok());
        let descr = Descr::parse(text).ok().filter(|_| has_size);
        match descr.and_then(|descr| Some((descr.dtype()?, descr.width(), descr.is_big_endian))) {
            Some((dtype, width @ 1.., is_big_endian)) => {
                Ok(Self { dtype, width: Some(width), is_big_endian })
            }
            _ => Self::named(text),
        }
    }

    fn named(name: &str) -> Result<Self> {
        let dtype = DType::with_code(&name, NAMES).ok_or_else(|| {
            error!(Unsupported, "the data type {} is not supported", Quoted(name))
        })?;
        Ok(Self::new(dtype, dtype.width()))
    }
}

/// The bytes of the element that a fill value stands for.
pub(super) fn fill_bytes(dtype: DType, fill: &Value) -> Result<Vec<u8>> {
    let bytes = match (dtype, fill) {
        (_, Value::Null) => Some(vec![0; dtype.width().unwrap_or(0)]),
        // Version 2 gave arrays of objects the fill value of numbers.
        (DType::String | DType::Binary, Value::Number(zero)) if zero.as_u64() == Some(0) => {
            Some(Vec::new())
        }
        (DType::String, Value::String(text)) => Some(text.clone().into()),
        (DType::Binary, Value::String(text)) => BASE64_STANDARD.decode(text).ok(),
        (DType::Binary, Value::Array(bytes)) => {
            bytes.iter().map(|byte| byte.as_u64()?.try_into().ok()).collect()
        }
        (DType::Complex64 | DType::Complex128, _) => {
            let part = if dtype == DType::Complex64 { DType::F32 } else { DType::F64 };
            match fill.as_array().map(Vec::as_slice) {
                Some([real, imaginary]) => {
                    number(part, real).zip(number(part, imaginary)).map(|(a, b)| [a, b].concat())
                }
                _ => None,
            }
        }
        _ => number(dtype, fill),
    };
    bytes.ok_or_else(|| {
        error!(Malformed, "the fill value {} is no {dtype}", Quoted(&fill.to_string()))
    })
}

fn number(dtype: DType, value: &Value) -> Option<Vec<u8>> {
    let scalar = match value {
        Value::Bool(value) => Tensor::scalar(*value),
        Value::Number(value) if value.is_u64() => Tensor::scalar(value.as_u64()?),
        Value::Number(value) if value.is_i64() => Tensor::scalar(value.as_i64()?),
        Value::Number(value) => Tensor::scalar(value.as_f64()?),
        Value::String(text) => match (text.as_str(), text.strip_prefix("0x")) {
            ("NaN", _) => Tensor::scalar(f64::NAN),
            ("Infinity" | "+Infinity", _) => Tensor::scalar(f64::INFINITY),
            ("-Infinity", _) => Tensor::scalar(f64::NEG_INFINITY),
            (_, digits) => {
                let width = dtype
                    .width()
                    .filter(|width| digits.is_some_and(|digits| digits.len() == 2 * width))?;
                let mut bits =
                    u64::from_str_radix(digits?, 16).ok()?.to_le_bytes().get(..width)?.to_vec();
                crate::tensor::elements::normalise(dtype, &mut bits);
                return Some(bits);
            }
        },
        _ => return None,
    };
    let mode = if dtype.is_float() { CastMode::Round } else { CastMode::Exact };
    scalar.and_then(|scalar| scalar.lazy().cast_with(dtype, mode)?.element_bytes()?.to_vec()).ok()
}

/// The reverse of [`fill_bytes`].
pub(super) fn fill_json(dtype: DType, element: &[u8], version: ZarrVersion) -> Value {
    let Some(real) = Real::of(dtype) else {
        let part = if dtype == DType::Complex64 { DType::F32 } else { DType::F64 };
        return match dtype {
            DType::String => String::from_utf8_lossy(element).into(),
            DType::Binary => BASE64_STANDARD.encode(element).into(),
            _ => {
                element.chunks(element.len() / 2).map(|own| fill_json(part, own, version)).collect()
            }
        };
    };
    let plain = match real.read(element) {
        value if dtype == DType::Bool => json!(value.as_f64() != 0.0),
        Number::Float(value) if !value.is_finite() => spell(Number::Float(value)).into(),
        value => spell(value).parse().unwrap_or_default(),
    };
    // Only version 3 can spell any bits.
    let is_exact = dtype != DType::F8E8M0 && number(dtype, &plain).as_deref() == Some(element);
    if is_exact || version == ZarrVersion::V2 {
        return plain;
    }
    format!("0x{}", String::from_iter(element.iter().rev().map(|byte| format!("{byte:02x}"))))
        .into()
}
