//! Attributes, which are any JSON, as metadata, which is text.

use std::sync::Arc;

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::json::{self, Object};
use crate::base::Result;
use crate::tensor::{Metadata, metadata_of};

pub(super) fn to_metadata(attributes: &Object) -> Option<Arc<Metadata>> {
    metadata_of(attributes.iter().map(|(key, value)| (key, to_text(value))))
}

pub(super) fn of_metadata(metadata: &Metadata) -> Result<Object> {
    let entry = |(key, text): (&String, &String)| {
        Ok((key.clone(), as_json(text).map_or_else(|| raw(text), Ok)?))
    };
    metadata.iter().map(entry).collect()
}

pub(super) fn raw(value: impl serde::Serialize) -> Result<Box<RawValue>> {
    Ok(to_raw_value(&value).map_err(std::io::Error::from)?)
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
