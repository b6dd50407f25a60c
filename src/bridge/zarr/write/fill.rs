//! The value that a new array's absent chunks stand for.

use serde_json::Value;

use super::version_2::is_labelled;
use crate::base::{Result, ZarrVersion};
use crate::bridge::chunked::rest::StoredArray;
use crate::bridge::zarr::elements::{fill_bytes, fill_json};
use crate::kernels::number::{CastMode, Number, Real};
use crate::tensor::Entry;
use crate::tensor::meaning::FILL_VALUE;

pub(super) struct Fill {
    pub json: Value,
    /// The bytes of that element. Without a fill value, every chunk must be stored.
    pub element: Option<Vec<u8>>,
}

impl Fill {
    pub fn of(entry: &Entry, version: ZarrVersion) -> Result<Self> {
        let mark = mark(entry);
        let element = match version {
            // Any other fill value would make xarray hide the elements that have it.
            ZarrVersion::V2 if is_labelled(entry) => mark,
            _ => Some(kept(entry).or(mark).unwrap_or(vec![0; entry.dtype.width().unwrap_or(0)])),
        };
        let Some(element) = element else { return Ok(Self { json: Value::Null, element: None }) };
        let json = fill_json(entry.dtype, &element, version);
        // JSON may lose a NaN's bits, and only what it says counts.
        Ok(Self { element: Some(fill_bytes(entry.dtype, &json)?), json })
    }
}

fn bytes_of(entry: &Entry, bits: u64) -> Option<Vec<u8>> {
    Some(bits.to_le_bytes().get(..entry.dtype.width()?)?.into())
}

/// The element that `_FillValue` names.
fn mark(entry: &Entry) -> Option<Vec<u8>> {
    match entry.meaning().marks_of(FILL_VALUE).ok()?[..] {
        [only] => bytes_of(entry, only),
        _ => None,
    }
}

/// The fill value of the array that the tensor was, as far as its present dtype has that.
fn kept(entry: &Entry) -> Option<Vec<u8>> {
    let stored = entry.rest::<StoredArray>()?;
    if stored.fill_is_mark {
        let nan = || Real::of(entry.dtype)?.cast(Number::Float(f64::NAN), CastMode::Exact);
        let missing = || entry.meaning().marks().ok()?.first().copied();
        return mark(entry).or_else(|| bytes_of(entry, missing().or_else(nan)?));
    } else if stored.dtype == entry.dtype {
        return Some(stored.fill.clone());
    }
    let value = Real::of(stored.dtype)?.read(&stored.fill);
    bytes_of(entry, Real::of(entry.dtype)?.cast(value, CastMode::Round)?)
}
