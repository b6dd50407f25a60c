//! The checkpoint that a folder stands for.

use super::{Naming, plain_of_index};
use crate::base::{Limits, Quoted, Result, error, natural_key};
use crate::codec::SavedFolder;
use crate::store::Location;

impl Naming {
    pub fn is_index(self, name: &str) -> bool {
        plain_of_index(name).is_some_and(|plain| plain.ends_with(self.0))
    }

    /// A user may name one shard to read only that. Whoever names several means the checkpoint, which must be whole.
    pub fn check_named<'f>(self, files: impl Iterator<Item = &'f Location>) -> Result<()> {
        let names: Vec<_> = files.map(Location::name).collect();
        self.check_whole(names.iter().map(AsRef::as_ref), 2)
    }

    /// Refuses a series that lacks a shard, or that has a plain file of its name beside it.
    pub fn check_unindexed(self, files: &[Location]) -> Result<()> {
        let mut names = Vec::from_iter(files.iter().map(Location::name));
        names.sort();
        for name in &names {
            let plain = self.numbered(name).map(|(series, _)| series.plain());
            if let Some(plain) = plain.filter(|plain| names.binary_search(plain).is_ok()) {
                return Err(two_of_one_name(&plain, name));
            }
        }
        self.check_whole(names.iter().map(String::as_str), 1)
    }

    /// The folder's indexes, or else its files whose names start with one of the `stems` that models are saved under.
    pub fn checkpoint_in(
        self,
        folder: &Location,
        names: &[String],
        stems: &[&str],
        limits: &Limits,
    ) -> Result<Option<SavedFolder>> {
        let indexes = self.indexes_among(names)?;
        if indexes.is_empty() {
            return self.unindexed_model(folder, names, stems);
        }
        let mut accounted = Vec::new();
        for index in &indexes {
            let plain = plain_of_index(index).unwrap_or(index);
            // If all files of the format are one series of the index's name, the index need not be read yet.
            let of_format = names.iter().filter(|name| name.ends_with(self.0));
            let mut series =
                of_format.clone().map(|name| self.numbered(name).map(|(series, _)| series));
            let is_clear = series.next().is_none_or(|first| {
                first.is_some_and(|own| own.plain() == plain) && series.all(|other| other == first)
            });
            if is_clear {
                accounted.extend(of_format.map(|name| folder.child(name)));
                continue;
            }
            let listed = super::index::listed(&folder.child(index), limits)?;
            let has_plain = |names: &[String]| names.iter().any(|name| name == plain);
            if index.ends_with(".index.json") && has_plain(names) && !has_plain(&listed) {
                return Err(two_of_one_name(plain, index));
            }
            accounted.extend(listed.iter().map(|name| folder.child(name)));
        }
        Ok(Some(SavedFolder {
            inputs: indexes.iter().map(|name| folder.child(name)).collect(),
            accounted,
        }))
    }

    /// The plain indexes, or else the only variant's.
    fn indexes_among(self, names: &[String]) -> Result<Vec<&str>> {
        let indexes = names.iter().map(String::as_str).filter(|name| self.is_index(name));
        let (mut plain, variants): (Vec<_>, Vec<_>) =
            indexes.partition(|name| name.ends_with(".index.json"));
        plain.sort_by_cached_key(|name| natural_key(name));
        match variants.as_slice() {
            _ if !plain.is_empty() => Ok(plain),
            [first, second, ..] => Err(error!(
                InvalidArgument,
                "the folder has several variants, {} and {}; name the index to read",
                Quoted(first),
                Quoted(second)
            )),
            _ => Ok(variants),
        }
    }

    fn unindexed_model(
        self,
        folder: &Location,
        names: &[String],
        stems: &[&str],
    ) -> Result<Option<SavedFolder>> {
        let of_stem = |stem: &&str| {
            let mut own = Vec::from_iter(
                names.iter().filter(|name| name.starts_with(stem) && name.ends_with(self.0)),
            );
            // `model.fp16.safetensors` is another copy of `model.safetensors`.
            let plain = format!("{stem}{}", self.0);
            if names.contains(&plain) {
                own.retain(|name| **name == plain || !name.starts_with(&format!("{stem}.")));
            }
            Some(own).filter(|own| !own.is_empty())
        };
        let Some(mut own) = stems.iter().find_map(of_stem) else { return Ok(None) };
        own.sort_by_cached_key(|name| natural_key(name));
        let inputs = Vec::from_iter(own.iter().map(|name| folder.child(name)));
        self.check_unindexed(&inputs)?;
        Ok(Some(SavedFolder { inputs, accounted: Vec::new() }))
    }
}

fn two_of_one_name(plain: &str, other: &str) -> crate::base::Error {
    error!(
        InvalidArgument,
        "{} and {} are two checkpoints of one name; name the one to read, or remove the other",
        Quoted(plain),
        Quoted(other)
    )
}
