//! Which files belong to one checkpoint, by the names that the Hugging Face libraries give them.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::{Limits, Quoted, Result, error};
use crate::store::Location;

pub(super) const EXTENSION: &str = ".safetensors";
pub(super) const INDEX_SUFFIX: &str = ".safetensors.index.json";

/// `NAME.safetensors.index.json`, or a variant's `NAME.safetensors.index.fp16.json`.
pub(super) fn is_index(name: &str) -> bool {
    name.contains(".safetensors.index.") && name.ends_with(".json")
}

/// What the shards `STEM-00001-of-00003.safetensors` and so on have in common.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Series<'n> {
    pub stem: &'n str,
    count: u64,
    /// The extension, perhaps after a variant.
    pub suffix: &'n str,
}

/// The series and the number of a file that is named as a shard.
pub(super) fn numbered(name: &str) -> Option<(Series<'_>, u64)> {
    let (before, after) = name.rsplit_once("-of-").filter(|_| name.ends_with(EXTENSION))?;
    let (stem, number) = before.rsplit_once('-')?;
    let (count, suffix) = after.split_at(after.find('.')?);
    Some((Series { stem, count: count.parse().ok()?, suffix }, number.parse().ok()?))
}

/// Refuses a series that lacks a shard, if at least `least` of its shards are among the names.
pub(super) fn check_whole<'n>(names: impl Iterator<Item = &'n str>, least: usize) -> Result<()> {
    let mut all = BTreeMap::<Series<'_>, BTreeSet<u64>>::new();
    for (series, number) in names.filter_map(numbered) {
        all.entry(series).or_default().insert(number);
    }
    for (Series { stem, count, .. }, numbers) in
        all.into_iter().filter(|(_, numbers)| numbers.len() >= least)
    {
        // Some writers count from 0.
        let mut expected = if numbers.contains(&0) { 0..count } else { 1..count.saturating_add(1) };
        if let Some(missing) = expected.find(|number| !numbers.contains(number)) {
            return Err(error!(
                Malformed,
                "the checkpoint {} is not whole: its shard {missing:05}-of-{count:05} is missing",
                Quoted(stem)
            ));
        }
    }
    Ok(())
}

/// One shard may be named by itself. Several are taken to be meant as the checkpoint.
pub(super) fn check_inputs(files: &[Location]) -> Result<()> {
    let names: Vec<_> = files.iter().map(Location::name).collect();
    check_whole(names.iter().map(AsRef::as_ref), 2)
}

pub(super) fn inputs_of_folder(files: Vec<Location>) -> Result<Vec<Location>> {
    let names: BTreeSet<String> = files.iter().map(|file| file.name()).collect();
    let two_of_one_name = |plain: &str, other: &str| {
        error!(
            InvalidArgument,
            "{} and {} are two checkpoints of one name; name the one to read, or remove the other",
            Quoted(plain),
            Quoted(other)
        )
    };
    let (mut indexes, others): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| is_index(&file.name()));
    if indexes.is_empty() {
        for name in &names {
            let plain =
                numbered(name).map(|(series, _)| format!("{}{}", series.stem, series.suffix));
            if let Some(plain) = plain.filter(|plain| names.contains(plain)) {
                return Err(two_of_one_name(&plain, name));
            }
        }
        return check_whole(names.iter().map(String::as_str), 1).map(|()| others);
    }
    let is_plain = |index: &Location| index.name().ends_with(INDEX_SUFFIX);
    if indexes.iter().any(is_plain) {
        indexes.retain(is_plain);
    } else if let [first, second, ..] = indexes.as_slice() {
        return Err(error!(
            InvalidArgument,
            "the folder has several variants, {} and {}; name the index to read",
            Quoted(&first.name()),
            Quoted(&second.name())
        ));
    }
    for index in &indexes {
        let name = index.name();
        if let Some(plain) = name.strip_suffix(".index.json").filter(|plain| names.contains(*plain))
            && !super::index::listed(index, &Limits::new())?.iter().any(|listed| listed == plain)
        {
            return Err(two_of_one_name(plain, &name));
        }
    }
    Ok(indexes)
}
