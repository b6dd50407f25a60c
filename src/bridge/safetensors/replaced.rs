//! The files of the checkpoint that a new one of its name replaces.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{EXTENSION, NAMING};
use crate::base::{Limits, Quoted, Result, error};
use crate::bridge::shards::index::listed;
use crate::store::{Location, Mark, OldFiles};

/// Only our own extension is taken off. Else the shards of `model.small` and `model.large` would have the same names.
pub(super) fn stem_of(name: &str) -> &str {
    name.strip_suffix(EXTENSION).unwrap_or(name)
}

pub(super) fn index_beside(output: &Location) -> Location {
    output.with_name(&format!("{}{EXTENSION}.index.json", stem_of(&output.name())))
}

/// The files to remove: the plain file, the index, and the shards that the index or an unfinished commit lists.
///
/// Any other shard of this name is an error, since it may be someone else's, and would be read as ours if it stayed.
/// `new_shards` is empty if the result is one plain file.
pub(super) fn old_files(
    output: &Location,
    new_shards: &[String],
    unfinished: Option<&Mark>,
    limits: &Limits,
) -> Result<OldFiles> {
    let (plain, index) = (output.name(), index_beside(output));
    let entries = output.parent().list_if_allowed()?;
    let files = entries.iter().filter(|entry| !entry.is_folder());
    let mut beside: BTreeSet<String> =
        files.filter_map(|entry| Some(entry.name().to_str()?.into())).collect();
    let mut ours = shards_of(&index, limits)?;
    ours.extend(unfinished.iter().flat_map(|mark| mark.added.iter().chain(&mark.removed)).cloned());
    // Someone who may not list the folder still has to replace these.
    if beside.is_empty() {
        for name in ours.iter().cloned().chain([plain.clone(), index.name()]) {
            if !name.contains(['/', '\\']) && output.with_name(&name).exists()? {
                beside.insert(name);
            }
        }
    }
    let mut of_others = BTreeSet::new();
    for other in beside.iter().filter(|name| NAMING.is_index(name) && **name != index.name()) {
        of_others.append(&mut shards_of(&output.with_name(other), limits)?);
    }

    let mut old = OldFiles::default();
    old.indexes.extend(beside.get(&index.name()).map(PathBuf::from));
    old.others.extend(beside.get(&plain).map(PathBuf::from));
    for name in beside.iter().filter(|name| **name != plain && name.ends_with(EXTENSION)) {
        let series = NAMING.numbered(name).map(|(series, _)| (series.stem, series.suffix));
        match (new_shards.contains(name), of_others.contains(name)) {
            (true, true) => {
                return Err(error!(
                    InvalidArgument,
                    "it would replace {}, which another index lists",
                    Quoted(name)
                ));
            }
            (false, true) => {}
            (is_new, false) if is_new || ours.contains(name) => old.others.push(name.into()),
            _ if series == Some((stem_of(&plain), EXTENSION)) => {
                return Err(error!(
                    InvalidArgument,
                    "{} is a shard of this name that no index lists; remove it, or choose another name",
                    Quoted(name)
                ));
            }
            _ => {}
        }
    }
    Ok(old)
}

/// An index that is missing or damaged lists nothing. One that can't be read is an error.
fn shards_of(index: &Location, limits: &Limits) -> Result<BTreeSet<String>> {
    if !index.exists()? {
        return Ok(BTreeSet::new());
    }
    match listed(index, limits) {
        Err(error) if error.is_failed_work() => Err(error),
        shards => Ok(shards.unwrap_or_default().into_iter().collect()),
    }
}
