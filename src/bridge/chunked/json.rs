//! The JSON of attributes and of Zarr's documents, kept as text. Parsed, its values would take a hundred times the
//! memory, and would lose large integers and Python's bare `NaN`.

use std::collections::BTreeMap;

use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::base::without_bom;

pub(in crate::bridge) type Object = BTreeMap<String, Box<RawValue>>;

/// Python writes these words bare, which JSON forbids. Here each is a string, with an escape that no writer uses.
const SPECIALS: [(&str, &str); 3] = [
    ("NaN", r#""\u004eaN""#),
    ("Infinity", r#""\u0049nfinity""#),
    ("-Infinity", r#""-\u0049nfinity""#),
];
/// Most readers of JSON stop at a depth of 128, and an attribute lies a few levels down in its document.
const MAX_DEPTH: usize = 100;

pub(in crate::bridge) fn parse<T: serde::de::DeserializeOwned>(
    text: &[u8],
) -> serde_json::Result<T> {
    serde_json::from_slice(&with_quoted_specials(without_bom(text)))
}

/// The value as an object. Anything else is an empty one.
pub(in crate::bridge) fn object(value: Option<&RawValue>) -> Object {
    value.and_then(|value| serde_json::from_str(value.get()).ok()).unwrap_or_default()
}

/// It gives `None` if the value is no object.
pub(in crate::bridge) fn count_keys(value: &RawValue) -> Option<usize> {
    struct Keys;

    impl<'de> Visitor<'de> for Keys {
        type Value = usize;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<usize, A::Error> {
            let mut count = 0;
            while entries.next_entry::<String, IgnoredAny>()?.is_some() {
                count += 1;
            }
            Ok(count)
        }
    }
    serde_json::Deserializer::from_str(value.get()).deserialize_map(Keys).ok()
}

pub(in crate::bridge) fn as_string(value: &RawValue) -> Option<String> {
    serde_json::from_str(value.get()).ok().filter(|_| bare(value.get()).is_none())
}

/// The one spelling of a value: without spaces, with its keys in order, and with its floats as short as can be. It gives
/// `None` if the value lies too deep.
pub(in crate::bridge) fn canonical(value: &RawValue) -> Option<String> {
    let mut text = String::new();
    spell(value, MAX_DEPTH, &mut text).map(|()| text)
}

fn spell(value: &RawValue, depth: usize, out: &mut String) -> Option<()> {
    let text = value.get();
    if text.starts_with('[') {
        let mut items = serde_json::Deserializer::from_str(text);
        items.deserialize_seq(Items { depth: depth.checked_sub(1)?, out }).ok()
    } else if text.starts_with('{') {
        let (entries, depth): (BTreeMap<String, &RawValue>, _) =
            (serde_json::from_str(text).ok()?, depth.checked_sub(1)?);
        out.push('{');
        for (index, (key, value)) in entries.into_iter().enumerate() {
            out.extend([if index == 0 { "" } else { "," }, &Value::from(key).to_string(), ":"]);
            spell(value, depth, out)?;
        }
        out.push('}');
        Some(())
    } else {
        let is_integer = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
        match (bare(text), serde_json::from_str::<Value>(text)) {
            (Some(word), _) => out.push_str(word),
            (None, Ok(scalar)) if !is_integer => out.push_str(&scalar.to_string()),
            _ => out.push_str(text),
        }
        Some(())
    }
}

/// Spells a list's items one by one, since a list of them would take eight times their text.
struct Items<'o> {
    depth: usize,
    out: &'o mut String,
}

impl<'de> Visitor<'de> for Items<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.out.push('[');
        let mut separator = "";
        while let Some(item) = items.next_element::<&RawValue>()? {
            self.out.push_str(std::mem::replace(&mut separator, ","));
            spell(item, self.depth, self.out)
                .ok_or_else(|| serde::de::Error::custom("too deep"))?;
        }
        self.out.push(']');
        Ok(())
    }
}

fn bare(text: &str) -> Option<&'static str> {
    SPECIALS.iter().find(|(_, quoted)| *quoted == text).map(|(word, _)| *word)
}

/// A document's text as Python would write it.
pub(in crate::bridge) fn with_bare_specials(text: String) -> String {
    SPECIALS.iter().fold(text, |text, (word, quoted)| text.replace(quoted, word))
}

fn with_quoted_specials(json: &[u8]) -> Vec<u8> {
    let (mut rest, mut quoted, mut is_in_string) = (json, Vec::with_capacity(json.len()), false);
    while let Some(&first) = rest.first() {
        let special =
            SPECIALS.iter().find(|(word, _)| !is_in_string && rest.starts_with(word.as_bytes()));
        let len = special.map_or(if first == b'\\' { 2 } else { 1 }, |(word, _)| word.len());
        let (token, after) = rest.split_at(len.min(rest.len()));
        quoted.extend_from_slice(special.map_or(token, |(_, quoted)| quoted.as_bytes()));
        (rest, is_in_string) = (after, is_in_string != (first == b'"'));
    }
    quoted
}
