//! Distinct names, for the formats that need them.

use std::collections::{HashMap, HashSet};

use crate::base::{
    EncodeOptions, OnDuplicate, Quoted, Remedy, Result, WarningKind, Warnings, error,
};
use crate::lazy::LazyTensor;

const UNNAMED: &str = "tensor";

/// The tensors that are left once the options have settled their repeated names.
pub(crate) fn without_duplicates<'a>(
    tensors: &[LazyTensor<'a>],
    options: &EncodeOptions,
    warnings: &mut Warnings,
) -> Result<Vec<LazyTensor<'a>>> {
    let (mut kept, mut places) = (Vec::with_capacity(tensors.len()), HashMap::new());
    for (index, tensor) in tensors.iter().enumerate() {
        let first = tensor.name().map(|name| (name, *places.entry(name).or_insert(kept.len())));
        match (first.filter(|(_, place)| *place < kept.len()), options.on_duplicate) {
            (None, _) | (_, Some(OnDuplicate::Rename)) => kept.push(tensor.clone()),
            (Some((name, _)), None) => {
                warnings.add_about(WarningKind::NameRepeated, [name]);
                kept.push(tensor.clone());
            }
            (Some(_), Some(OnDuplicate::First)) => {}
            (Some((_, place)), Some(OnDuplicate::Last)) => kept[place] = tensor.clone(),
            (Some((name, _)), Some(OnDuplicate::Error)) => {
                let error =
                    error!(WouldLoseData, "an earlier tensor is called {} too", Quoted(name));
                return Err(tensor.locate_as(index, error.with_remedy(Remedy::ChooseDuplicates)));
            }
        }
    }
    Ok(kept)
}

/// A distinct name for each tensor: its own, unless that is missing, repeated or `forbidden`.
pub(crate) fn distinct(tensors: &[LazyTensor<'_>], forbidden: &[&str]) -> Vec<String> {
    let mut uses: HashMap<&str, usize> = forbidden.iter().map(|name| (*name, 1)).collect();
    tensors
        .iter()
        .filter_map(LazyTensor::name)
        .for_each(|name| *uses.entry(name).or_default() += 1);
    let digits = tensors.len().saturating_sub(1).to_string().len();
    let mut made_up = HashSet::new();
    let name = |(index, tensor): (usize, &LazyTensor<'_>)| match tensor.name() {
        Some(name) if uses.get(name) == Some(&1) => name.to_owned(),
        name => {
            let mut name = format!("{}_{index:0digits$}", name.unwrap_or(UNNAMED));
            while uses.contains_key(name.as_str()) || !made_up.insert(name.clone()) {
                name.push('_');
            }
            name
        }
    };
    tensors.iter().enumerate().map(name).collect()
}

/// The name of one place that holds tensors of this name, or of none.
pub(crate) fn or_unnamed(name: Option<&str>) -> &str {
    name.unwrap_or(UNNAMED)
}

/// Whether we may have made up `stored` for a tensor of this name. If not, someone has renamed it.
pub(crate) fn is_made_up(stored: &str, name: Option<&str>) -> bool {
    let Some(suffix) = stored.strip_prefix(or_unnamed(name)) else { return false };
    let index = suffix.trim_end_matches('_').strip_prefix('_').unwrap_or("none");
    suffix.is_empty() || index.bytes().all(|byte| byte.is_ascii_digit())
}
