//! The numbers of a `.fbs`, and the names of their types.

use super::tokens::Token;
use crate::base::Result;
use crate::bridge::flatbuffer_message::model::width;
use crate::dtype::DType;

pub(super) fn number_type(name: &str) -> Option<DType> {
    Some(match name {
        "bool" => DType::Bool,
        "byte" | "int8" => DType::I8,
        "ubyte" | "uint8" => DType::U8,
        "short" | "int16" => DType::I16,
        "ushort" | "uint16" => DType::U16,
        "int" | "int32" => DType::I32,
        "uint" | "uint32" => DType::U32,
        "long" | "int64" => DType::I64,
        "ulong" | "uint64" => DType::U64,
        "float" | "float32" => DType::F32,
        "double" | "float64" => DType::F64,
        _ => return None,
    })
}

/// A whole number, in decimal or in hexadecimal.
pub(super) fn integer(token: &Token) -> Result<i128> {
    let (is_negative, digits) = unsigned(&token.text);
    let value = match hexadecimal(digits) {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => digits.parse(),
    };
    let value = i128::from(value.map_err(|_| token.unexpected("a whole number"))?);
    Ok(if is_negative { -value } else { value })
}

/// The bits of a whole number, if the dtype holds it.
pub(super) fn bits_of(value: i128, dtype: DType, token: &Token) -> Result<u64> {
    let count = 1i128 << (8 * width(dtype));
    let is_signed = matches!(dtype, DType::I8 | DType::I16 | DType::I32 | DType::I64);
    let least = if is_signed { -count / 2 } else { 0 };
    match dtype {
        DType::Bool => Ok(u64::from(value != 0)),
        _ if (least..least + count).contains(&value) => Ok(value as u64),
        _ => Err(token.error(format_args!("{value} doesn't fit {dtype}"))),
    }
}

/// Any number, also `nan`, `-inf` and `0x1.8p3`.
pub(super) fn real(token: &Token) -> Result<f64> {
    let (is_negative, digits) = unsigned(&token.text);
    let value = hexadecimal(digits).map_or_else(|| digits.parse().ok(), hexadecimal_real);
    let value: f64 = value.ok_or_else(|| token.unexpected("a number"))?;
    // flatc gives a NaN no sign.
    Ok(if is_negative && !value.is_nan() { -value } else { value })
}

/// The result of one of the functions that a default may call, to the 12 places that flatc keeps.
pub(super) fn call(function: &Token, argument: f64) -> Result<String> {
    let function: fn(f64) -> f64 = match function.text.as_str() {
        "deg" => f64::to_degrees,
        "rad" => f64::to_radians,
        "sin" => f64::sin,
        "cos" => f64::cos,
        "tan" => f64::tan,
        "asin" => f64::asin,
        "acos" => f64::acos,
        "atan" => f64::atan,
        _ => return Err(function.unexpected("a function such as rad or sin")),
    };
    Ok(format!("{:.12}", function(argument)))
}

/// What `force_align` takes. flatc stops at 32, unless it was built for more.
pub(super) fn alignment(value: i128) -> Result<usize, &'static str> {
    let value =
        usize::try_from(value).ok().filter(|value| value.is_power_of_two() && *value <= 256);
    value.ok_or("an alignment must be a power of two, up to 256")
}

/// Whether the number is negative, and the rest of it.
fn unsigned(text: &str) -> (bool, &str) {
    let text = text.trim();
    (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(text))
}

fn hexadecimal(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or(text.strip_prefix("0X"))
}

fn hexadecimal_real(text: &str) -> Option<f64> {
    let (digits, exponent) = text.split_once(['p', 'P']).unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mantissa = u128::from_str_radix(&[whole, fraction].concat(), 16).ok()?;
    let exponent = i32::from(exponent.parse::<i16>().ok()?) - 4 * fraction.len() as i32;
    // One power of two might be too small for an f64, although the product is not.
    Some(mantissa as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2))
}
