//! An output that is a folder: each file of the input goes to the same relative path there, in one commit.

#[cfg(any(feature = "pytorch", feature = "safetensors"))]
mod checkpoint;
mod checks;
mod item;
mod listing;
mod names;
mod replacing;
#[cfg(feature = "arrow-60-core")]
mod tables;
mod write;

use std::path::Path;

pub(super) use self::item::{Item, Work};
#[cfg(feature = "arrow-60-core")]
pub(super) use self::tables::pieces_of;
pub(super) use self::write::write_items;
use super::detect::by_name;
use super::named::{Found, find};
use super::{OpenOptions, SaveOptions};
use crate::base::{Result, Warning, Warnings, error};
use crate::ops::Changes;
use crate::store::{Location, Replacing, Transaction};

/// What an output's path stands for, with the options that follow from that.
pub(super) enum Target {
    /// A file, a checkpoint or a Zarr store.
    One(SaveOptions),
    Folder(SaveOptions),
}

impl Target {
    pub fn of(
        named: &[Location],
        output: &Path,
        open: &OpenOptions,
        save: &SaveOptions,
    ) -> Result<Self> {
        let output = save.locate(output);
        let format = save.format.or_else(|| by_name(&output));
        if !output.has_slash() || format.is_some_and(|format| format.spec().folder.is_some()) {
            return Ok(Self::One(save.clone()));
        }
        let save = SaveOptions { format, ..save.clone() };
        // A Zarr store has no files to convert one by one, so it goes to a Zarr store.
        if let ([only], None) = (named, format)
            && let Ok(Found::Marker(marker)) = open.decode.resources.run(|| find(only, open.format))
            && let Some(own) =
                by_name(&marker).filter(|own| own.is_writable() && own.spec().folder.is_some())
        {
            return Ok(Self::One(save.format(own)));
        }
        Ok(Self::Folder(save))
    }
}

/// All the files of the output, from what the inputs' listings and headers tell.
pub(super) struct FolderPlan {
    pub output: Location,
    pub items: Vec<Item>,
    pub replacing: Replacing,
    pub warnings: Warnings,
}

impl FolderPlan {
    pub fn new(
        named: &[Location],
        output: &Path,
        open: &OpenOptions,
        changes: &Changes,
        save: &SaveOptions,
    ) -> Result<Self> {
        let output = save.locate(output);
        if changes.join.is_some() {
            return Err(output.locate(error!(
                InvalidArgument,
                "a join gives one output; name a file, and no folder"
            )));
        }
        let mut found = listing::Listing::default();
        for input in named {
            found.add(input, &output, open, save).map_err(|error| input.locate(error))?;
        }
        checks::check_changes(&mut found, open, changes, save)?;
        #[cfg(any(feature = "pytorch", feature = "safetensors"))]
        checkpoint::warn_of_stale_config(&found.items, open, changes, &mut found.warnings)?;
        let listing::Listing { mut items, warnings, .. } = found;
        let replacing = replacing::of(named, &mut items, &output, save)
            .map_err(|error| output.locate(error))?;
        Ok(Self { output, items, replacing, warnings })
    }

    pub fn stored_len(&self) -> u64 {
        self.items.iter().map(|item| item.stored_len).fold(0, u64::saturating_add)
    }

    pub fn write(
        mut self,
        open: &OpenOptions,
        changes: &Changes,
        save: &SaveOptions,
    ) -> Result<Vec<Warning>> {
        let begun = Transaction::begin_folder(&self.output, self.replacing, &save.progress);
        let (transaction, folder) = begun.map_err(|error| self.output.locate(error))?;
        self.warnings.extend(write_items(&self.items, &folder, open, changes, save)?.as_slice());
        transaction.commit(|_| Ok(())).map_err(|error| self.output.locate(error))?;
        Ok(self.warnings.as_slice().into())
    }
}
