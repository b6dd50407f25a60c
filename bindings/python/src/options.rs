//! Keyword arguments: the library's table of options, with underscores for its dashes.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyByteArray, PyBytes, PyDict, PyFrozenSet, PySet, PyString};
use tensorwire::OpenOptions;
use tensorwire::ops::NameOrNumber;
use tensorwire::options::Group::{Changing, Comparing, Connecting, Limits, Reading, Writing};
use tensorwire::options::{Group, Kind, OPTIONS, Setting, Settings};
use tensorwire::report::Spelling;

use crate::errors::OrRaise;
use crate::schema;

pub type Keywords<'py> = Bound<'py, PyDict>;

/// The options that a function takes, and how it names them.
pub struct Use {
    groups: &'static [Group],
    /// Single options of other groups.
    others: &'static [&'static str],
    aliases: &'static [(&'static str, &'static str)],
    pub spelling: Spelling,
}

/// The changes that need no look at other tensors, so that a writer can make them as each one comes.
const CHANGES_OF_EACH: &[&str] = &["drop-dim-names", "cast", "cast-floats", "round", "saturate"];

/// For the methods of a tensor, of which only `cast` has any.
pub const METHOD: Use =
    Use { groups: &[], others: &["round", "saturate"], aliases: &[], spelling: as_keyword };
pub const READING: Use = Use {
    groups: &[Reading, Connecting, Limits],
    others: &[],
    aliases: &[("format", "from"), ("media_tags", "input-media-tags"), ("root", "input-root")],
    spelling: as_keyword,
};
pub const WRITING: Use =
    Use { groups: &[Writing, Connecting, Limits], aliases: &[("format", "to")], ..READING };
pub const SAVING: Use = Use { others: CHANGES_OF_EACH, ..WRITING };
/// For the advice of a function that reads or writes, and changes no tensor.
pub const UNCHANGING: Use = Use { groups: &[Reading, Writing, Connecting, Limits], ..READING };
pub const COMPARING: Use = Use { groups: &[Reading, Comparing, Connecting, Limits], ..READING };
pub const CONVERTING: Use = Use {
    groups: &[Reading, Changing, Writing, Connecting, Limits],
    others: &[],
    // `from` and `except` are keywords of Python.
    aliases: &[("input_format", "from"), ("format", "to"), ("except_", "except")],
    spelling: |name, value| as_keyword(if name == "from" { "input-format" } else { name }, value),
};

impl Use {
    pub fn takes(&self, setting: &Setting) -> bool {
        setting.group.is_among(self.groups) || self.others.contains(&setting.name)
    }
}

fn keyword(name: &str) -> String {
    match name {
        "from" | "to" => "format".into(),
        "except" => "except_".into(),
        _ => name.replace('-', "_"),
    }
}

fn as_keyword(name: &str, value: Option<&str>) -> Option<String> {
    let is_flag = OPTIONS.iter().any(|setting| setting.name == name && setting.kind == Kind::Flag);
    let name = keyword(name);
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
        .map(|setting| (keyword(setting.name), format!("{:?}", setting.group), setting.help))
        .collect()
}

/// An argument that is `None` keeps its default.
pub fn settings(keywords: Option<&Keywords<'_>>, usage: &Use) -> PyResult<Settings> {
    let mut settings = Settings::new(usage.spelling);
    for (key, value) in keywords.into_iter().flatten().filter(|(_, value)| !value.is_none()) {
        let key: String = key.extract()?;
        let alias = usage.aliases.iter().find(|(alias, _)| *alias == key);
        let name = alias.map_or_else(|| key.replace('_', "-"), |(_, name)| (*name).into());
        match OPTIONS.iter().find(|setting| setting.name == name && usage.takes(setting)) {
            Some(setting) => set(&mut settings, setting, &value)?,
            None if key == "map" && usage.groups.contains(&Reading) => {}
            None => {
                return Err(PyTypeError::new_err(format!("unexpected keyword argument {key:?}")));
            }
        }
    }
    settings.check().or_raise().map(|()| settings)
}

/// A str by itself is the command's text. What stands in a list or a dict is taken as it is.
fn set(settings: &mut Settings, setting: &Setting, value: &Bound<'_, PyAny>) -> PyResult<()> {
    let name = setting.name;
    let is_set = value.is_instance_of::<PySet>() || value.is_instance_of::<PyFrozenSet>();
    match setting.kind {
        _ if name == "schema" => {
            return schema::parsed(value).map(|schema| settings.set_schema(&schema));
        }
        // An empty str is false in Python, while the library would take it as true.
        Kind::Flag if !value.is_truthy()? => settings.set(name, "false"),
        _ if value.is_instance_of::<PyString>() => settings.set(name, &text(setting, value)?),
        Kind::Flag => settings.set(name, "true"),
        Kind::Repeated if name == "header" && value.hasattr("items")? => pairs(setting, value)?
            .iter()
            .try_for_each(|(key, value)| settings.set(name, &format!("{key}: {value}"))),
        _ if ["axis", "slice"].contains(&name) && value.hasattr("items")? => {
            let entries =
                pairs(setting, value)?.into_iter().map(|(key, value)| format!("{key}={value}"));
            settings.set_list(name, &Vec::from_iter(entries.map(NameOrNumber::Name)))
        }
        Kind::List if is_set => return Err(wrong_type(setting, "a set, which has no order")),
        Kind::Repeated | Kind::List => settings.set_list(name, &items(setting, value)?),
        Kind::Pairs | Kind::TwoValues => pairs(setting, value)?
            .iter()
            .try_for_each(|(key, value)| settings.set_pair(name, key, value)),
        _ => settings.set(name, &text(setting, value)?),
    }
    .or_raise()
}

fn wrong_type(setting: &Setting, what: &str) -> PyErr {
    PyTypeError::new_err(format!("{} can't take {what}", keyword(setting.name)))
}

/// A mapping, or a sequence of pairs.
fn pairs(setting: &Setting, value: &Bound<'_, PyAny>) -> PyResult<Vec<(String, String)>> {
    let pairs = if value.hasattr("items")? { value.call_method0("items")? } else { value.clone() };
    let pair = |pair: PyResult<Bound<'_, PyAny>>| {
        let (key, value): (String, Bound<'_, PyAny>) = pair?.extract()?;
        let value = match setting.name {
            "fuse" | "split" if !value.is_instance_of::<PyString>() => {
                value.extract::<Vec<String>>()?.join(",")
            }
            "axis" | "slice" => text(setting, &value)?,
            _ => value.extract()?,
        };
        Ok((key, value))
    };
    pairs.try_iter()?.map(pair).collect()
}

/// One item, or several. `None` is the empty name.
fn items(setting: &Setting, value: &Bound<'_, PyAny>) -> PyResult<Vec<NameOrNumber>> {
    let item = |one: &Bound<'_, PyAny>| match one.extract() {
        Ok(number) if !one.is_instance_of::<PyBool>() => Ok(NameOrNumber::Number(number)),
        _ if one.is_none() => Ok(NameOrNumber::Name(String::new())),
        _ => text(setting, one).map(NameOrNumber::Name),
    };
    match value.try_iter() {
        Ok(each) if !is_bytes(value) => each.map(|one| item(&one?)).collect(),
        _ => Ok(vec![item(value)?]),
    }
}

/// The text of a str, a number or a dtype. Bytes and lists are refused, since theirs would be Python's notation.
fn text(setting: &Setting, value: &Bound<'_, PyAny>) -> PyResult<String> {
    if let Ok(text) = value.cast::<PyString>() {
        Ok(text.to_cow()?.into())
    } else if value.try_iter().is_ok() {
        Err(wrong_type(setting, &format!("{} for one value", value.get_type().name()?)))
    } else {
        Ok(value.str()?.to_cow()?.into())
    }
}

fn is_bytes(value: &Bound<'_, PyAny>) -> bool {
    value.is_instance_of::<PyBytes>() || value.is_instance_of::<PyByteArray>()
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

/// The metadata that stands for an attribute, which is given as JSON.
#[pyfunction]
pub fn attribute_text(json: &str) -> PyResult<String> {
    tensorwire::internal::attribute_text(json).or_raise()
}
