//! A provider's settings, by the names of its environment variables.

use std::collections::BTreeMap;

pub(super) type Variables = BTreeMap<String, String>;

/// Those of the environment, with the `given` ones over them. An empty one is unset.
pub(super) fn starting_with(prefix: &str, given: &Variables) -> Variables {
    let environment = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let mut variables: Variables = environment
        .chain(given.clone())
        .filter(|(name, _)| name.starts_with(prefix) || name == "IDENTITY_ENDPOINT")
        // A file of variables that was saved on Windows leaves a carriage return on each.
        .map(|(name, value)| (name, value.trim().to_owned()))
        .collect();
    variables.retain(|_, value| !value.is_empty());
    variables
}

/// These are the words that the `object_store` crate takes for true.
pub(super) fn is_on(variables: &Variables, name: &str) -> bool {
    let value = variables.get(name).map(|value| value.to_ascii_lowercase());
    matches!(value.as_deref(), Some("1" | "true" | "on" | "yes" | "y"))
}

pub(super) fn has_any(variables: &Variables, names: &[&str]) -> bool {
    names.iter().any(|name| variables.contains_key(*name))
}

#[cfg(test)]
pub(super) fn of(pairs: &[(&str, &str)]) -> Variables {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}
