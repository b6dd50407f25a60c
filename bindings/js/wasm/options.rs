//! The library's table of options, in camel case.

use serde_json::Value;
use tensorwire::options::{Group, Kind, OPTIONS, Setting, Settings};

use crate::{Error, Result};

pub type Options = serde_json::Map<String, Value>;

pub fn camel_case(name: &str) -> String {
    let words = name.split('-').enumerate();
    words
        .map(
            |(index, word)| {
                if index == 0 { word.into() } else { word[..1].to_uppercase() + &word[1..] }
            },
        )
        .collect()
}

/// There are no links and no folders to write to here.
pub fn is_offered(setting: &Setting) -> bool {
    !setting.is_about_files || ["from", "to"].contains(&setting.name)
}

pub fn as_property(name: &str, value: Option<&str>) -> Option<String> {
    let setting = OPTIONS.iter().find(|setting| setting.name == name && is_offered(setting))?;
    let name = if setting.is_about_files { "format".into() } else { camel_case(name) };
    Some(match value {
        Some(value) => format!("{{ {name}: {value:?} }}"),
        None if setting.kind == Kind::Flag => format!("{{ {name}: true }}"),
        None => format!("{{ {name} }}"),
    })
}

pub fn settings(options: &Options, groups: &[Group]) -> Result<Settings> {
    let mut settings = Settings::new(as_property);
    for (key, value) in options {
        let found =
            OPTIONS.iter().find(|setting| is_offered(setting) && camel_case(setting.name) == *key);
        let Setting { name, kind, .. } =
            found.ok_or_else(|| Error::Invalid(format!("there is no option {key:?}")))?;
        match kind {
            Kind::Repeated => {
                items(value).iter().try_for_each(|item| settings.set(name, &text(item)))?
            }
            Kind::List => {
                settings.set(name, &Vec::from_iter(items(value).iter().map(text)).join(","))?
            }
            Kind::Pairs | Kind::TwoValues => {
                for pair in items(value) {
                    let [key, value] = items(pair) else {
                        return Err(Error::Invalid(format!("{key} takes an object, or pairs")));
                    };
                    settings.set_pair(name, &text(key), &text(value))?;
                }
            }
            _ => settings.set(name, &text(value))?,
        }
    }
    settings.check_for(groups)?;
    Ok(settings)
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}
