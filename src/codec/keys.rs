//! The `tensorwire:` metadata keys, which state what a format can't. They are a stored format;
//! docs/formats.md describes their values.

use crate::base::{Quoted, Result, WarningKind, Warnings, error};
use crate::tensor::{DimNames, Entry};

pub(crate) const DTYPE: &str = "tensorwire:dtype";
pub(crate) const DIM_NAMES: &str = "tensorwire:dim_names";
pub(crate) const FIRST_AXIS: &str = "tensorwire:first_axis";
pub(crate) const IMPLIED: &str = "tensorwire:implied";
pub(crate) const LABELS: &str = "tensorwire:labels";
pub(crate) const NAME: &str = "tensorwire:name";
pub(crate) const ORDER: &str = "tensorwire:order";
pub(crate) const ROWS: &str = "tensorwire:rows";

/// A key's value, parsed as JSON.
pub(crate) fn parsed<T>(key: &str, json: serde_json::Result<T>) -> Result<T> {
    json.map_err(|cause| error!(Malformed, "the value of {} is wrong: {cause}", Quoted(key)))
}

/// Tells of a key that another program's change has left behind.
pub(crate) fn note_stale(key: &str, warnings: &mut Warnings) {
    warnings.add_about(WarningKind::StaleKeyIgnored, [key]);
}

pub(crate) fn dim_names_to_json(entry: &Entry) -> Option<String> {
    entry.has_dim_names().then(|| serde_json::Value::from_iter(entry.dim_names()).to_string())
}

/// It gives no names, and a warning, if the tensor has another rank by now.
pub(crate) fn dim_names_from_json(
    key: &str,
    json: &str,
    rank: usize,
    warnings: &mut Warnings,
) -> Result<DimNames> {
    let mut names: Vec<Option<String>> = parsed(key, serde_json::from_str(json))?;
    if names.len() != rank {
        note_stale(key, warnings);
        names.clear();
    }
    Ok(names.into_iter().map(Option::unwrap_or_default).collect())
}

/// The value of [`NAME`], if a tensor is stored under a name that is not its own.
pub(crate) fn name_to_json(name: Option<&str>, stored: &str) -> Option<String> {
    (name != Some(stored)).then(|| serde_json::Value::from(name).to_string())
}

/// The name of a tensor that is stored under `stored`, with this value of [`NAME`]. A stored name
/// that we didn't make up is the user's, and wins.
pub(crate) fn name_from_json(json: Option<&String>, stored: &str) -> Result<Option<String>> {
    let real: Option<Option<String>> =
        json.map(|json| parsed(NAME, serde_json::from_str(json))).transpose()?;
    let real = real.filter(|real| super::names::is_made_up(stored, real.as_deref()));
    Ok(real.unwrap_or_else(|| Some(stored.into())))
}
