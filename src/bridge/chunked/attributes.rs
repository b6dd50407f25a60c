//! Attributes, which are any JSON, as metadata, which is text.

use std::sync::Arc;

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::json::{self, Object};
use crate::base::Result;
use crate::kernels::number::Number;
use crate::tensor::meaning::{FILL_VALUE, parse_numbers, spell};
use crate::tensor::{Entry, Metadata, metadata_of};

pub(in crate::bridge) fn to_metadata(attributes: &Object) -> Option<Arc<Metadata>> {
    metadata_of(attributes.iter().map(|(key, value)| (key, to_text(value))))
}

/// The reverse of [`to_metadata`]. As text the number NaN looks like the word, so an attribute that is unchanged is taken
/// from the `originals`.
pub(in crate::bridge) fn of_metadata(
    metadata: &Metadata,
    originals: Option<&Object>,
) -> Result<Object> {
    let entry = |(key, text): (&String, &String)| {
        let original = originals.and_then(|all| all.get(key)).filter(|own| to_text(own) == *text);
        let value = original.cloned().or_else(|| as_json(text));
        Ok((key.clone(), value.map_or_else(|| raw(text), Ok)?))
    };
    metadata.iter().map(entry).collect()
}

/// netCDF-C's lists of a store's arrays, axes and types would be wrong of any other store.
pub(in crate::bridge) fn is_bookkeeping(key: &str) -> bool {
    key.starts_with("_nczarr") || key.starts_with("_NCZARR") || key == "_NCProperties"
}

/// Spells `_FillValue` as a decimal. `mark` is the fill value of version 2, which xarray takes in its place.
pub(in crate::bridge) fn read_fill_value(entry: &mut Entry, mark: Option<Number>) {
    let stated =
        || one_number(entry.metadata().get(FILL_VALUE)?).filter(|_| entry.dtype.is_float());
    if let Some(number) = mark.or_else(stated) {
        entry.change_metadata([(FILL_VALUE, Some(spell(number)))]);
    }
}

fn one_number(text: &str) -> Option<Number> {
    <[Number; 1]>::try_from(parse_numbers(text)?).ok().map(|[only]| only)
}

pub(in crate::bridge) fn parsed(text: &str) -> Result<Box<RawValue>> {
    Ok(json::parse(text.as_bytes()).map_err(std::io::Error::from)?)
}

pub(in crate::bridge) fn raw(value: impl serde::Serialize) -> Result<Box<RawValue>> {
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

/// An attribute as text. A string goes without its quotes, unless it would then be read back as other JSON.
fn to_text(value: &RawValue) -> String {
    let plain = json::as_string(value).filter(|text| as_json(text).is_none());
    plain
        .or_else(|| json::canonical(value))
        .unwrap_or_else(|| json::with_bare_specials(value.get().into()))
}

/// The reverse of [`to_text`]. It gives `None` for text that stands for itself, as a plain string.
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
