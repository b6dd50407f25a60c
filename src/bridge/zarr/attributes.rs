//! Attributes, which are any JSON, as metadata, which is text.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::json::{self, Object};
use crate::base::{Result, ZarrVersion};
use crate::codec::keys;
use crate::dtype::DType;
use crate::kernels::number::Number;
use crate::tensor::meaning::{
    FILL_VALUE, MISSING_VALUE, OFFSET, SCALE, UNSIGNED, parse_numbers, spell,
};
use crate::tensor::{Entry, Metadata, metadata_of};

/// Version 2 has no other place for the names of axes.
pub(super) const DIMENSIONS_2: &str = "_ARRAY_DIMENSIONS";

pub(super) fn to_metadata(attributes: &Object) -> Option<Arc<Metadata>> {
    metadata_of(attributes.iter().map(|(key, value)| (key, to_text(value))))
}

/// Text can't tell the number NaN from the word, so what is unchanged is taken from the `originals`.
pub(super) fn of_metadata(metadata: &Metadata, originals: Option<&Object>) -> Result<Object> {
    let entry = |(key, text): (&String, &String)| {
        let original = originals.and_then(|all| all.get(key)).filter(|own| to_text(own) == *text);
        let value = original.cloned().or_else(|| as_json(text));
        Ok((key.clone(), value.map_or_else(|| raw(text), Ok)?))
    };
    metadata.iter().map(entry).collect()
}

/// netCDF-C's lists of a store's arrays, axes and types would be wrong of any other store.
pub(super) fn is_bookkeeping(key: &str) -> bool {
    key.starts_with("_nczarr") || key.starts_with("_NCZARR") || key == "_NCProperties"
}

/// The paths of the arrays that we have written, from their root's attributes.
pub(super) fn order(root: &Object) -> Option<Vec<String>> {
    serde_json::from_str(root.get(keys::ORDER)?.get()).ok()
}

/// Spells `_FillValue` as a decimal. `mark` is the fill value of version 2, which xarray takes in its place.
pub(super) fn read_fill_value(entry: &mut Entry, mark: Option<Number>) {
    let stated =
        || one_number(entry.metadata().get(FILL_VALUE)?).filter(|_| entry.dtype.is_float());
    if let Some(number) = mark.or_else(stated) {
        entry.change_metadata([(FILL_VALUE, Some(spell(number)))]);
    }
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
    if let Some(text) = entry.metadata().get(UNSIGNED) {
        attributes.insert(UNSIGNED.into(), raw(text.trim_matches('"'))?);
    }
    Ok(())
}

fn one_number(text: &str) -> Option<Number> {
    <[Number; 1]>::try_from(parse_numbers(text)?).ok().map(|[only]| only)
}

fn parsed(text: &str) -> Result<Box<RawValue>> {
    Ok(json::parse(text.as_bytes()).map_err(std::io::Error::from)?)
}

pub(super) fn raw(value: impl serde::Serialize) -> Result<Box<RawValue>> {
    Ok(to_raw_value(&value).map_err(std::io::Error::from)?)
}

/// The metadata that stands for an attribute, which is given as JSON. Python's `NaN` may be part of that.
///
/// # Errors
///
/// If it is no JSON.
pub fn attribute_text(json: &str) -> Result<String> {
    Ok(to_text(&parsed(json)?))
}

/// A string is itself, unless it could be taken for other JSON. That and all else is JSON.
fn to_text(value: &RawValue) -> String {
    let plain = json::as_string(value).filter(|text| as_json(text).is_none());
    plain
        .or_else(|| json::canonical(value))
        .unwrap_or_else(|| json::with_bare_specials(value.get().into()))
}

/// The value for which [`to_text`] gives this text, unless that is the text itself.
fn as_json(text: &str) -> Option<Box<RawValue>> {
    let value: Box<RawValue> = json::parse(text.as_bytes()).ok()?;
    let is_json = match json::as_string(&value) {
        Some(inner) => as_json(&inner).is_some(),
        None if text.starts_with(['[', '{']) => true,
        // `NaN` by itself is taken for a word, and digits past 64 bits for an id.
        None => {
            serde_json::from_str::<Value>(text).ok().map(|value| value.to_string()).as_deref()
                == Some(text)
        }
    };
    (is_json && json::canonical(&value)? == text).then_some(value)
}
