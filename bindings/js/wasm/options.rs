//! The library's table of options, in camel case.

use std::cell::RefCell;

use serde::Deserialize;
use serde_json::Value;
use tensorwire::bridge::flatbuffer_message::Schema;
use tensorwire::ops::NameOrNumber;
use tensorwire::options::{Group, Kind, OPTIONS, Setting, Settings};

use crate::{Error, Result};

pub type Options = serde_json::Map<String, Value>;

pub fn camel_case(name: &str) -> String {
    camel_letters(name).map(char::from).collect()
}

fn camel_letters(name: &str) -> impl Iterator<Item = u8> {
    let mut letters = name.bytes();
    std::iter::from_fn(move || match letters.next()? {
        b'-' => letters.next().map(|first| first.to_ascii_uppercase()),
        letter => Some(letter),
    })
}

/// There are no links and no folders to write to here.
pub fn is_offered(setting: &Setting) -> bool {
    !setting.is_about_files || ["from", "to", "schema"].contains(&setting.name)
}

pub fn as_property(name: &str, value: Option<&str>) -> Option<String> {
    let setting = OPTIONS.iter().find(|setting| setting.name == name && is_offered(setting))?;
    if ["from", "to"].contains(&name) {
        // It is an option of `open`, and an argument of the other calls.
        return Some("`format`".into());
    }
    let name = camel_case(name);
    Some(match value {
        Some(value) => format!("{{ {name}: {value:?} }}"),
        None if setting.kind == Kind::Flag => format!("{{ {name}: true }}"),
        None => format!("{{ {name} }}"),
    })
}

pub fn settings(options: &Options, groups: &[Group]) -> Result<Settings> {
    let mut settings = Settings::new(as_property);
    for (key, value) in options {
        let is_it = |setting: &&Setting| camel_letters(setting.name).eq(key.bytes());
        let found = OPTIONS.iter().find(is_it).filter(|setting| is_offered(setting));
        let setting = found.ok_or_else(|| Error::Invalid(format!("there is no option {key:?}")))?;
        set(&mut settings, setting, value)?;
    }
    settings.check_for(groups)?;
    Ok(settings)
}

/// A string by itself is the command's text. What stands in an array or an object is taken as it is.
fn set(settings: &mut Settings, setting: &Setting, value: &Value) -> Result<()> {
    let Setting { name, kind, .. } = *setting;
    let wrong = |what| Error::Invalid(format!("{} takes {what}", camel_case(name)));
    match (kind, value) {
        _ if name == "schema" => settings.set_schema(&schema(value)?),
        // An empty string is false in JavaScript, while the library would take it as true.
        (Kind::Flag, Value::String(text)) if text.is_empty() => settings.set(name, "false")?,
        (_, Value::String(text)) => settings.set(name, text)?,
        (Kind::Repeated | Kind::List, _) => {
            let items: Option<Vec<_>> = items(value).iter().map(item).collect();
            settings.set_list(name, &items.ok_or_else(|| wrong("strings or numbers"))?)?;
        }
        (Kind::Pairs | Kind::TwoValues, _) => {
            for pair in items(value) {
                let texts: Vec<_> = items(pair).iter().map(text).collect();
                let [Some(key), Some(value)] = texts.as_slice() else {
                    return Err(wrong("an object of strings, or pairs of them"));
                };
                settings.set_pair(name, key, value)?;
            }
        }
        _ => settings.set(name, &text(value).ok_or_else(|| wrong("one value"))?)?,
    }
    Ok(())
}

/// From pairs of a path and its bytes. Most programs have one schema, which is then parsed once.
fn schema(files: &Value) -> Result<Schema> {
    thread_local! {
        static LAST: RefCell<Option<(Value, Schema)>> = const { RefCell::new(None) };
    }
    let kept = |last: &Option<(Value, Schema)>| {
        Some(last.as_ref().filter(|(of, _)| of == files)?.1.clone())
    };
    if let Some(schema) = LAST.with_borrow(kept) {
        return Ok(schema);
    }
    let all = Vec::<(String, Vec<u8>)>::deserialize(files).unwrap_or_default();
    let (name, bytes) =
        all.first().ok_or_else(|| Error::Invalid("the schema has no file".into()))?;
    let read = |wanted: &str| {
        Ok(all.iter().find(|(path, _)| path == wanted).map(|(_, bytes)| bytes.clone()))
    };
    let schema = Schema::with_includes(name, bytes, read)?;
    LAST.set(Some((files.clone(), schema.clone())));
    Ok(schema)
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// `null` is the empty name.
fn item(value: &Value) -> Option<NameOrNumber> {
    match value {
        Value::Null => Some(NameOrNumber::Name(String::new())),
        Value::String(name) => Some(NameOrNumber::Name(name.clone())),
        Value::Number(number) => Some(number.into()),
        _ => None,
    }
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}
