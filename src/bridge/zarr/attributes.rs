//! Attributes, which are any JSON, as metadata, which is text. Each comes back as it was.

use serde_json::{Map, Value};

use crate::tensor::Metadata;

/// A string is itself, unless it could be taken for other JSON. That and all else is JSON.
pub(super) fn to_text(value: &Value) -> String {
    match value {
        Value::String(text) if as_json(text).is_none() => text.clone(),
        _ => value.to_string(),
    }
}

pub(super) fn of_metadata(metadata: &Metadata) -> Map<String, Value> {
    let entry = |(key, text): (&String, &String)| {
        (key.clone(), as_json(text).unwrap_or_else(|| text.as_str().into()))
    };
    metadata.iter().map(entry).collect()
}

/// The value for which [`to_text`] gives this text, unless that is the text itself.
fn as_json(text: &str) -> Option<Value> {
    // A document's reader stops at a depth of 128, and this value lies a few levels down in one.
    let value: Value = serde_json::from_str(text).ok().filter(|value| is_within(value, 100))?;
    let is_json = value.as_str().is_none_or(|inner| as_json(inner).is_some());
    let spelled = value.to_string();
    (is_json && spelled == text).then_some(value)
}

fn is_within(value: &Value, depth: usize) -> bool {
    match value {
        Value::Array(items) => depth > 0 && items.iter().all(|item| is_within(item, depth - 1)),
        Value::Object(entries) => {
            depth > 0 && entries.values().all(|item| is_within(item, depth - 1))
        }
        _ => true,
    }
}

/// Python writes `NaN` and `Infinity` bare, which JSON lacks. This makes strings of them.
pub(super) fn with_quoted_specials(json: &[u8]) -> Vec<u8> {
    let (mut rest, mut quoted, mut is_in_string) = (json, Vec::with_capacity(json.len()), false);
    while let Some(first) = rest.first() {
        let special = ["NaN", "Infinity", "-Infinity"]
            .into_iter()
            .find(|word| !is_in_string && rest.starts_with(word.as_bytes()));
        let len = special.map_or(if *first == b'\\' { 2 } else { 1 }, str::len);
        let (token, after) = rest.split_at(len.min(rest.len()));
        quoted.extend(special.map(|_| b'"').iter().chain(token).chain(&special.map(|_| b'"')));
        (rest, is_in_string) = (after, is_in_string != (*first == b'"'));
    }
    quoted
}
