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

use std::path::Path;

pub(super) use self::item::{Item, Work};
#[cfg(feature = "arrow-60-core")]
pub(super) use self::tables::pieces_of;
use super::detect::by_name;
use super::inputs::Pending;
use super::{OpenOptions, SaveOptions};
use crate::base::{
    Job, Result, Warning, Warnings, Workers, error, in_order, memory_share, to_usize,
};
use crate::ops::Changes;
use crate::store::{FolderWriter, Location, Replacing, Transaction};

/// Files of this size take longer to reach in a bucket than to convert.
const SMALL_FILE_BYTES: u64 = 4 << 20;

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
        let save = format.into_iter().fold(save.clone(), SaveOptions::format);
        // A store has no files to convert one by one, so it goes to a store.
        if let ([_], None) = (named, format)
            && let Ok([Pending::Marked(_, marker)]) = open.inputs(named).as_deref()
            && let Some(own) =
                by_name(marker).filter(|own| own.is_writable() && own.spec().folder.is_some())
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
        let mut found = listing::Found::default();
        for input in named {
            found.add(input, &output, open, save).map_err(|error| input.locate(error))?;
        }
        checks::check_changes(&mut found, open, changes, save)?;
        #[cfg(any(feature = "pytorch", feature = "safetensors"))]
        checkpoint::warn_of_stale_config(&found.items, open, changes, &mut found.warnings)?;
        let listing::Found { mut items, warnings, .. } = found;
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

/// Several files are converted at a time.
pub(super) fn write_items(
    items: &[Item],
    folder: &FolderWriter,
    open: &OpenOptions,
    changes: &Changes,
    save: &SaveOptions,
) -> Result<Warnings> {
    let is_distant = folder.location.is_remote() || items.iter().any(|item| item.input.is_remote());
    let are_small = items.iter().all(|item| item.stored_len <= SMALL_FILE_BYTES);
    let workers = if is_distant && are_small { Workers::Waiting } else { Workers::Any };
    let jobs = items
        .iter()
        .map(|item| Ok(Job { bytes: to_usize(item.stored_len).min(memory_share(8)), input: item }));
    let (write, mut all) =
        (|item: &Item| item.write(folder, open, changes, save), Warnings::default());
    in_order(
        workers,
        jobs,
        || &write,
        |warnings| {
            all.extend(warnings.as_slice());
            Ok(())
        },
    )?;
    Ok(all)
}
