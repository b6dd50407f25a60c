//! The inputs that the files of indexed checkpoints stand for.

use std::collections::BTreeSet;

use super::Naming;
use crate::base::{Limits, Quoted, Result, error};
use crate::store::Location;

impl Naming {
    /// `NAME.safetensors.index.json`, or a variant's `NAME.safetensors.index.fp16.json`.
    pub fn is_index(self, name: &str) -> bool {
        name.contains(&format!("{}.index.", self.0)) && name.ends_with(".json")
    }

    /// One shard may be named by itself. Several are taken to be meant as the checkpoint.
    pub fn check_named<'f>(self, files: impl Iterator<Item = &'f Location>) -> Result<()> {
        let names: Vec<_> = files.map(Location::name).collect();
        self.check_whole(names.iter().map(AsRef::as_ref), 2)
    }

    pub fn inputs_of_folder(self, files: Vec<Location>) -> Result<Vec<Location>> {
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
            files.into_iter().partition(|file| self.is_index(&file.name()));
        if indexes.is_empty() {
            for name in &names {
                let plain = self
                    .numbered(name)
                    .map(|(series, _)| format!("{}{}", series.stem, series.suffix));
                if let Some(plain) = plain.filter(|plain| names.contains(plain)) {
                    return Err(two_of_one_name(&plain, name));
                }
            }
            return self.check_whole(names.iter().map(String::as_str), 1).map(|()| others);
        }
        let is_plain = |index: &Location| index.name().ends_with(".index.json");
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
            if let Some(plain) =
                name.strip_suffix(".index.json").filter(|plain| names.contains(*plain))
                && !super::index::listed(index, &Limits::new())?
                    .iter()
                    .any(|listed| listed == plain)
            {
                return Err(two_of_one_name(plain, &name));
            }
        }
        Ok(indexes)
    }
}
