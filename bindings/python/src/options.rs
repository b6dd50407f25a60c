//! Keyword arguments: the library's table of options, with underscores for its dashes.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use tensorwire::OpenOptions;
use tensorwire::options::{Group, Kind, OPTIONS, Setting, Settings};

use crate::errors::OrRaise;

pub type Keywords<'py> = Bound<'py, PyDict>;

/// What a function does: the groups that it takes besides the limits, and its short names.
pub struct Use {
    groups: &'static [Group],
    aliases: &'static [(&'static str, &'static str)],
}

pub const READING: Use = Use {
    groups: &[Group::Reading, Group::Connecting],
    aliases: &[("format", "from"), ("media_tags", "input-media-tags")],
};
pub const WRITING: Use =
    Use { groups: &[Group::Writing, Group::Connecting], aliases: &[("format", "to")] };
pub const COMPARING: Use =
    Use { groups: &[Group::Reading, Group::Comparing, Group::Connecting], ..READING };
pub const CONVERTING: Use = Use {
    groups: &[Group::Reading, Group::Changing, Group::Writing, Group::Connecting],
    // `from` is a keyword of Python.
    aliases: &[("input_format", "from"), ("format", "to")],
};

pub fn as_keyword(name: &str, value: Option<&str>) -> Option<String> {
    let is_flag = OPTIONS.iter().any(|setting| setting.name == name && setting.kind == Kind::Flag);
    let name =
        if ["from", "to"].contains(&name) { "format".into() } else { name.replace('-', "_") };
    Some(match value {
        Some(value) => format!("{name}={value:?}"),
        None if is_flag => format!("{name}=True"),
        None => format!("{name}="),
    })
}

/// The name, the group and the help of each option, for the package's documentation.
#[pyfunction]
pub fn described_options() -> Vec<(String, String, &'static str)> {
    let named = OPTIONS.iter().filter(|setting| !["from", "to"].contains(&setting.name));
    named
        .map(|setting| {
            (setting.name.replace('-', "_"), format!("{:?}", setting.group), setting.help)
        })
        .collect()
}

/// An argument that is `None` keeps its default.
pub fn settings(keywords: Option<&Keywords<'_>>, usage: &Use) -> PyResult<Settings> {
    let mut settings = Settings::new(as_keyword);
    for (key, value) in keywords.into_iter().flatten().filter(|(_, value)| !value.is_none()) {
        let key: String = key.extract()?;
        let alias = usage.aliases.iter().find(|(alias, _)| *alias == key);
        let name = alias.map_or_else(|| key.replace('_', "-"), |(_, name)| (*name).into());
        let is_taken = |group| group == Group::Limits || usage.groups.contains(&group);
        match OPTIONS.iter().find(|setting| setting.name == name && is_taken(setting.group)) {
            Some(setting) => set(&mut settings, setting, &value)?,
            None if key == "map" && is_taken(Group::Reading) => {}
            None => {
                return Err(PyTypeError::new_err(format!("unexpected keyword argument {key:?}")));
            }
        }
    }
    settings.check().or_raise().map(|()| settings)
}

fn set(settings: &mut Settings, setting: &Setting, value: &Bound<'_, PyAny>) -> PyResult<()> {
    let name = setting.name;
    match setting.kind {
        Kind::Flag => settings.set(name, &value.is_truthy()?.to_string()),
        Kind::Repeated if name == "header" && value.hasattr("items")? => pairs(value)?
            .iter()
            .try_for_each(|(key, value)| settings.set(name, &format!("{key}: {value}"))),
        Kind::Repeated => texts(value)?.iter().try_for_each(|text| settings.set(name, text)),
        Kind::List => settings.set(name, &texts(value)?.join(",")),
        Kind::Pairs | Kind::TwoValues => {
            pairs(value)?.iter().try_for_each(|(key, value)| settings.set_pair(name, key, value))
        }
        _ => settings.set(name, &value.str()?.to_cow()?),
    }
    .or_raise()
}

/// A mapping, or a sequence of pairs.
fn pairs(value: &Bound<'_, PyAny>) -> PyResult<Vec<(String, String)>> {
    let pairs = if value.hasattr("items")? { value.call_method0("items")? } else { value.clone() };
    pairs.try_iter()?.map(|pair| pair?.extract()).collect()
}

/// One value, or several.
fn texts(value: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
    let text = |one: &Bound<'_, PyAny>| {
        Ok(if one.is_none() { String::new() } else { one.str()?.to_string() })
    };
    match value.try_iter().ok().filter(|_| !value.is_instance_of::<PyString>()) {
        Some(each) => each.map(|one| text(&one?)).collect(),
        None => Ok(vec![text(value)?]),
    }
}

/// The table has no `map`, since a mistake in its use can crash the process.
pub fn open_options(settings: &Settings, keywords: Option<&Keywords<'_>>) -> PyResult<OpenOptions> {
    let map = keywords.map(|keywords| keywords.get_item("map")).transpose()?.flatten();
    let map = map.map_or(Ok(false), |map| map.is_truthy())?;
    #[allow(unsafe_code)]
    // SAFETY: the package's documentation makes that the promise of whoever passes `map=True`.
    Ok(unsafe { settings.open_options().map(map) })
}

pub fn reading(keywords: Option<&Keywords<'_>>) -> PyResult<OpenOptions> {
    open_options(&settings(keywords, &READING)?, keywords)
}
