//! Which files belong to one checkpoint, by the names that the Hugging Face libraries give them.

#[cfg(any(feature = "pytorch", feature = "safetensors"))]
pub(crate) mod index;
#[cfg(any(feature = "pytorch", feature = "safetensors"))]
mod inputs;
#[cfg(any(feature = "pytorch", feature = "safetensors"))]
pub(super) mod pieces;
#[cfg(any(feature = "pytorch", feature = "safetensors"))]
pub(crate) mod split;

use std::collections::{BTreeMap, BTreeSet};

use crate::base::{Quoted, Result, error};

/// If this is the name of an index, the name that its checkpoint would have as one file. An index is called
/// `model.safetensors.index.json`, or `model.safetensors.index.fp16.json` for a variant.
pub(crate) fn plain_of_index(name: &str) -> Option<&str> {
    name.rsplit_once(".index.").filter(|_| name.ends_with(".json")).map(|(plain, _)| plain)
}

pub(crate) fn is_index(name: &str) -> bool {
    plain_of_index(name).is_some()
}

/// The names of one format's shards, by their extension with its dot.
#[derive(Clone, Copy)]
pub(super) struct Naming(pub &'static str);

/// What the shards `STEM-00001-of-00003.safetensors` and so on have in common.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Series<'n> {
    pub stem: &'n str,
    pub count: u64,
    /// The extension, perhaps after a variant.
    pub suffix: &'n str,
}

impl Series<'_> {
    /// The name that the checkpoint would have as one file.
    fn plain(self) -> String {
        format!("{}{}", self.stem, self.suffix)
    }
}

impl Naming {
    /// The series and the number of a file that is named as a shard.
    pub fn numbered(self, name: &str) -> Option<(Series<'_>, u64)> {
        let (before, after) = name.rsplit_once("-of-").filter(|_| name.ends_with(self.0))?;
        let (stem, number) = before.rsplit_once('-')?;
        let (count, suffix) = after.split_at(after.find('.')?);
        Some((Series { stem, count: count.parse().ok()?, suffix }, number.parse().ok()?))
    }

    /// Refuses a series that lacks a shard, if at least `least` of its shards are among the names.
    pub fn check_whole<'n>(self, names: impl Iterator<Item = &'n str>, least: usize) -> Result<()> {
        let mut all = BTreeMap::<Series<'_>, BTreeSet<u64>>::new();
        for (series, number) in names.filter_map(|name| self.numbered(name)) {
            all.entry(series).or_default().insert(number);
        }
        for (Series { stem, count, .. }, numbers) in
            all.into_iter().filter(|(_, numbers)| numbers.len() >= least)
        {
            // Some writers count from 0.
            let mut expected =
                if numbers.contains(&0) { 0..count } else { 1..count.saturating_add(1) };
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
}
