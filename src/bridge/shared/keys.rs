//! The `tensorwire:` metadata keys, which state what a format can't. They are a stored format;
//! docs/formats.md describes their values.
// Each format uses only some.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

use std::collections::{HashMap, HashSet};

use crate::base::error::{Quoted, Result, error};
use crate::tensor::Tensor;
use crate::tensor::labels::DimNames;

pub(crate) const DTYPE: &str = "tensorwire:dtype";
pub(crate) const DIM_NAMES: &str = "tensorwire:dim_names";
pub(crate) const FIRST_AXIS: &str = "tensorwire:first_axis";
pub(crate) const LABELS: &str = "tensorwire:labels";
pub(crate) const NAME: &str = "tensorwire:name";
pub(crate) const ORDER: &str = "tensorwire:order";
pub(crate) const ROWS: &str = "tensorwire:rows";

/// A key's value, parsed as JSON.
pub(crate) fn parsed<T>(key: &str, json: serde_json::Result<T>) -> Result<T> {
    json.map_err(|cause| error!(Malformed, "the value of {} is wrong: {cause}", Quoted(key)))
}

pub(crate) fn dim_names_to_json(tensor: &Tensor<'_>) -> Option<String> {
    tensor.has_dim_names().then(|| serde_json::Value::from_iter(tensor.dim_names()).to_string())
}

pub(crate) fn dim_names_from_json(json: &str, rank: usize) -> Result<DimNames> {
    let names: Vec<Option<String>> = parsed(DIM_NAMES, serde_json::from_str(json))?;
    if names.len() != rank {
        return Err(error!(Malformed, "{DIM_NAMES} has {} names for {rank} axes", names.len()));
    }
    Ok(names.into_iter().map(Option::unwrap_or_default).collect())
}

/// The value of [`NAME`], if the tensor is stored under a name that is not its own.
pub(crate) fn name_to_json(tensor: &Tensor<'_>, stored: &str) -> Option<String> {
    (tensor.name() != Some(stored)).then(|| serde_json::Value::from(tensor.name()).to_string())
}

/// The name of a tensor that is stored under `stored`, with this value of [`NAME`].
pub(crate) fn name_from_json(json: Option<&String>, stored: &str) -> Result<Option<String>> {
    json.map_or_else(|| Ok(Some(stored.into())), |json| parsed(NAME, serde_json::from_str(json)))
}

/// A distinct name for each tensor: its own, unless that is missing, repeated or `forbidden`.
pub(crate) fn distinct_names(tensors: &[Tensor<'_>], forbidden: &str) -> Vec<String> {
    let mut uses = HashMap::from([(forbidden, 1)]);
    tensors.iter().filter_map(Tensor::name).for_each(|name| *uses.entry(name).or_default() += 1);
    let digits = tensors.len().saturating_sub(1).to_string().len();
    let mut made_up = HashSet::new();
    let name = |(index, tensor): (usize, &Tensor<'_>)| match tensor.name() {
        Some(name) if uses.get(name) == Some(&1) => name.to_owned(),
        name => {
            let mut name = format!("{}_{index:0digits$}", name.unwrap_or("tensor"));
            while uses.contains_key(name.as_str()) || !made_up.insert(name.clone()) {
                name.push('_');
            }
            name
        }
    };
    tensors.iter().enumerate().map(name).collect()
}
