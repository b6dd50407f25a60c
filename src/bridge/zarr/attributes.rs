//! The attributes that only Zarr has, or spells its own way.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::base::{Result, ZarrVersion};
use crate::bridge::chunked::attributes::{parsed, raw};
use crate::bridge::chunked::json::Object;
use crate::codec::keys;
use crate::dtype::DType;
use crate::tensor::Entry;
use crate::tensor::meaning::{
    FILL_VALUE, MISSING_VALUE, OFFSET, SCALE, UNSIGNED, parse_numbers, spell,
};

/// Version 2 has no other place for the names of axes.
pub(super) const DIMENSIONS_2: &str = "_ARRAY_DIMENSIONS";

/// The paths of the arrays that we have written, from their root's attributes.
pub(super) fn order(root: &Object) -> Option<Vec<String>> {
    serde_json::from_str(root.get(keys::ORDER)?.get()).ok()
}

/// Gives the keys that say what the numbers mean the types that xarray needs, whatever format they came through.
pub(super) fn write_meaning(
    attributes: &mut Object,
    entry: &Entry,
    version: ZarrVersion,
) -> Result<()> {
    for key in [SCALE, OFFSET, FILL_VALUE, MISSING_VALUE] {
        let text = entry.metadata().get(key).filter(|_| entry.dtype.is_real());
        let Some((text, numbers)) = text.and_then(|text| Some((text, parse_numbers(text)?))) else {
            continue;
        };
        let value = match numbers[..] {
            _ if entry.dtype == DType::Bool => continue,
            [only] if key == FILL_VALUE && entry.dtype.is_float() && version == ZarrVersion::V3 => {
                raw(BASE64_STANDARD.encode(only.as_f64().to_le_bytes()))?
            }
            [only] if !text.starts_with('[') => parsed(&spell(only))?,
            [] => continue,
            _ => {
                parsed(&format!("[{}]", Vec::from_iter(numbers.into_iter().map(spell)).join(",")))?
            }
        };
        attributes.insert(key.into(), value);
    }
    // xarray opens no store of version 3 in which a string has this key, and takes the other for the same.
    if entry.dtype.width().is_none()
        && version == ZarrVersion::V3
        && !attributes.contains_key(MISSING_VALUE)
        && let Some(mark) = attributes.remove(FILL_VALUE)
    {
        attributes.insert(MISSING_VALUE.into(), mark);
    }
    if let Some(text) = entry.metadata().get(UNSIGNED) {
        attributes.insert(UNSIGNED.into(), raw(text.trim_matches('"'))?);
    }
    Ok(())
}
