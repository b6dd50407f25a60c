//! One conversion that many processes share. One of them plans it from headers and commits it; the others get tasks, and
//! write from store to store.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::detect::format_of_index;
use super::to_folder::{FolderPlan, Item, Target, Work, write_items};
use super::{OpenOptions, SaveOptions, TensorFiles};
use crate::base::{Result, Share, Warning, error, to_usize};
use crate::io::Format;
use crate::ops::Changes;
use crate::store::{
    FolderWriter, Location, Replacing, Staged, StagedFile, Staging, Transaction, Versions,
};

/// All processes of one conversion make this from the same arguments.
#[derive(Debug)]
pub struct SharedConversion {
    inputs: Vec<PathBuf>,
    output: PathBuf,
    open: OpenOptions,
    changes: Changes,
    save: SaveOptions,
    id: String,
}

/// What one worker is told.
#[derive(Serialize, Deserialize)]
struct Task {
    assignment: Assignment,
    format: Option<String>,
    /// The versions in which the planning has seen the input's files.
    versions: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
enum Assignment {
    /// Some files of an output that is a folder of files.
    Items(Vec<Item<PathBuf>>),
    /// A share of one file, checkpoint or Zarr store.
    Share(Share),
}

impl Task {
    fn text(
        assignment: Assignment,
        format: Option<Format>,
        versions: BTreeMap<String, String>,
    ) -> Result<String> {
        let task = Self { assignment, format: format.map(|own| own.name().into()), versions };
        Ok(serde_json::to_string(&task).map_err(io::Error::from)?)
    }
}

/// What the process that has planned needs for the commit.
pub struct Commit {
    output: Location,
    staging: Staging,
    /// It has none if the output is a file or a checkpoint.
    replacing: Option<Replacing>,
    format: Option<Format>,
    inputs: Vec<Location>,
    save: SaveOptions,
}

impl std::fmt::Debug for Commit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Commit").field("output", &self.output).finish_non_exhaustive()
    }
}

impl SharedConversion {
    /// The paths must mean the same to every process, and `id` must be new.
    pub fn new(
        inputs: Vec<PathBuf>,
        output: PathBuf,
        id: &str,
        open: OpenOptions,
        changes: Changes,
        save: SaveOptions,
    ) -> Self {
        Self { open: open.except(&output), inputs, output, changes, save, id: id.into() }
    }

    /// The tasks, as text that can go to another process. There are about two for each worker, and more if one would
    /// have over `task_bytes`. A table's part of over that size becomes several.
    #[expect(clippy::missing_errors_doc)]
    pub fn plan(
        &self,
        workers: usize,
        task_bytes: u64,
    ) -> Result<(Vec<String>, Commit, Vec<Warning>)> {
        let (_entered, versions) = (self.save.encode.resources.enter(), Versions::default());
        let open = self.open.clone().versions(&versions);
        let (named, output) = (open.named(&self.inputs), self.save.locate(&self.output));
        let usual_bytes = |total: u64| (total / (2 * workers.max(1) as u64)).min(task_bytes).max(1);
        let mut commit = Commit {
            staging: self.staging(true),
            output,
            replacing: None,
            format: None,
            inputs: Vec::new(),
            save: self.save.clone(),
        };

        let save = match Target::of(&named, &self.output, &open, &self.save)? {
            Target::One(save) => save,
            Target::Folder(save) => {
                let plan = FolderPlan::new(&named, &self.output, &open, &self.changes, &save)?;
                plan.replacing.survey(&plan.output).map_err(|error| plan.output.locate(error))?;
                let bytes = usual_bytes(plan.stored_len());
                let items = parted(plan.items, &open, &self.changes, &save, [bytes, task_bytes])?;
                let tasks = tasks_of_items(&items, bytes, save.format, &versions.entries())?;
                commit.replacing = Some(plan.replacing);
                return Ok((tasks, commit, plan.warnings.as_slice().into()));
            }
        };
        let format = save.format_of(&commit.output).map_err(|error| commit.output.locate(error))?;
        let mut inputs = TensorFiles::open(named, None, open)?;
        let mut count = 1;
        if format.spec().folder.is_some() || save.max_shard_size.is_some() {
            let tensors = self.changes.start(save.encode.limits)?.apply(inputs.tensors())?.0;
            let total = tensors
                .iter()
                .map(|tensor| tensor.layout().byte_len() as u64)
                .fold(0, u64::saturating_add);
            count =
                to_usize(total.div_ceil(usual_bytes(total).max(save.max_shard_size.unwrap_or(0))))
                    .max(1);
        }
        let versions = versions.entries();
        commit.inputs = versions.keys().map(|path| self.open.location(path)).collect();
        (commit.format, commit.replacing) =
            (Some(format), format.spec().folder.map(Replacing::Format));
        commit.staging = self.staging(commit.replacing.is_some());
        commit.refuse_own_input(std::slice::from_ref(&commit.output))?;
        if let Some(replacing) = &commit.replacing {
            replacing.survey(&commit.output).map_err(|error| commit.output.locate(error))?;
        }
        let task = |index| {
            Task::text(Assignment::Share(Share { index, count }), Some(format), versions.clone())
        };
        Ok(((0..count).map(task).collect::<Result<_>>()?, commit, Vec::new()))
    }

    /// Does one task. Its files only wait for the commit, so a task that is run twice does no harm.
    #[expect(clippy::missing_errors_doc)]
    pub fn run(&self, task: &str) -> Result<(Vec<StagedFile>, Vec<Warning>)> {
        let _entered = self.save.encode.resources.enter();
        let Task { assignment, format, versions } =
            serde_json::from_str(task).map_err(io::Error::from)?;
        let open = self.open.clone().versions(&versions.into());
        let format = format.as_deref().map(str::parse::<Format>).transpose()?;
        let is_folder =
            matches!(assignment, Assignment::Items(_)) || format.is_some_and(Format::is_folder);
        let staging = self.staging(is_folder);
        let mut save = SaveOptions { format, ..self.save.clone() }.store(Arc::new(staging.clone()));

        let share = match assignment {
            Assignment::Share(share) => share,
            Assignment::Items(items) => {
                let located = |item: &Item<PathBuf>| item.with_input(open.location(&item.input));
                let items = Vec::from_iter(items.iter().map(located));
                let folder = FolderWriter::of_worker(&save.locate("".as_ref()), &save.progress);
                let warnings = write_items(&items, &folder, &open, &self.changes, &save)?;
                return Ok((staging.take_staged(), warnings.as_slice().into()));
            }
        };
        let name =
            if is_folder { String::new() } else { self.save.locate(&self.output).exact_name()? };
        save.encode.share = Some(share);
        let mut writer = save.create(&name)?;
        writer.convert_all(open.open_all(&self.inputs)?, &self.changes)?;
        let (warnings, mut staged) = (writer.finish()?, staging.take_staged());
        // A checkpoint that fits one file is the first task's.
        staged.retain(|file| share.is_first() || file.name != name);
        Ok((staged, warnings))
    }

    /// Files are staged in the output if that is a folder, and else beside it.
    fn staging(&self, is_folder: bool) -> Staging {
        let output = self.save.locate(&self.output);
        let folder = if is_folder { output } else { output.parent() };
        Staging::new(&folder.absolute(), &self.id, self.save.stores.remote.clone())
    }
}

impl Commit {
    /// Makes these files the output, in the place of any old one.
    #[expect(clippy::missing_errors_doc)]
    pub fn commit(&self, files: &[StagedFile]) -> Result<()> {
        let files =
            files.iter().map(|file| self.staging.adopt(file)).collect::<Result<Vec<_>, _>>()?;
        let committed = match &self.replacing {
            Some(replacing) => FolderWriter::commit_staged(&self.output, replacing.clone(), files),
            None => self.commit_files(files),
        };
        committed.map_err(|error| self.output.locate(error))
    }

    /// Drops all that any task has begun, and that has not been committed.
    #[expect(clippy::missing_errors_doc)]
    pub fn clean_up(&self) -> Result<()> {
        self.staging.clean_up().map_err(|error| self.output.locate(error))
    }

    fn commit_files(&self, mut files: Vec<Staged>) -> Result<()> {
        files.sort_by_key(|(name, _)| format_of_index(&self.output.parent().child(name)).is_some());
        let transaction = Transaction::of_staged(&self.output, files);
        #[cfg(feature = "safetensors")]
        let transaction = match self.format {
            Some(Format::Safetensors) => {
                crate::bridge::safetensors::replacing_shards(transaction, self.save.encode.limits)?
            }
            _ => transaction,
        };
        transaction.commit(|replaced| self.refuse_own_input(replaced))
    }

    /// Only a task learns what is left out, so no output may take the place of an input.
    fn refuse_own_input(&self, replaced: &[Location]) -> Result<()> {
        let old = Vec::from_iter(replaced.iter().filter_map(Location::identity));
        let is_replaced = |input: &&Location| {
            input.identity().is_some_and(|own| old.iter().any(|old| own.starts_with(old)))
        };
        match self.inputs.iter().find(is_replaced) {
            Some(input) => Err(error!(
                WouldLoseData,
                "it would replace its own input {input}; write it elsewhere"
            )),
            None => Ok(()),
        }
    }
}

/// Cuts checkpoints into shares of `usual` bytes, and a table's parts of over `most` bytes into pieces.
#[cfg_attr(not(feature = "arrow-60-core"), expect(unused_variables))]
fn parted(
    items: Vec<Item>,
    open: &OpenOptions,
    changes: &Changes,
    save: &SaveOptions,
    [usual, most]: [u64; 2],
) -> Result<Vec<Item>> {
    // A saved dataset lists its files by name, so those must stay whole.
    let has_list = items.iter().any(|item| item.output == "state.json");
    let mut all = Vec::new();
    for item in items {
        let with = |work, output, count: usize| Item {
            work,
            output,
            stored_len: item.stored_len / count as u64,
            ..item.clone()
        };
        match &item.work {
            Work::Checkpoint(_) => {
                let count = to_usize(item.stored_len.div_ceil(usual)).max(1);
                all.extend((0..count).map(|index| {
                    with(Work::Checkpoint(Share { index, count }), item.output.clone(), count)
                }));
            }
            #[cfg(feature = "arrow-60-core")]
            Work::Convert { among, .. }
                if item.stored_len > most
                    && !has_list
                    && !item.output.contains("-of-")
                    && !item.replaces_input =>
            {
                let count = to_usize(item.stored_len.div_ceil(most));
                let pieces = super::to_folder::pieces_of(&item, count, open, changes, save)?;
                let Some((stem, extension)) =
                    item.output.rsplit_once('.').filter(|_| pieces.len() > 1)
                else {
                    all.push(item);
                    continue;
                };
                for (number, piece) in pieces.iter().enumerate() {
                    let work = Work::Convert { among: *among, piece: Some(piece.clone()) };
                    all.push(Item {
                        is_one_of_many: true,
                        ..with(work, format!("{stem}.{number:05}.{extension}"), pieces.len())
                    });
                }
            }
            _ => all.push(item),
        }
    }
    Ok(all)
}

/// Gathers the items into tasks of about this many bytes.
fn tasks_of_items(
    items: &[Item],
    bytes: u64,
    format: Option<Format>,
    versions: &BTreeMap<String, String>,
) -> Result<Vec<String>> {
    let path_of = |item: &Item| item.input.absolute().to_string_lossy().into_owned();
    let inputs = HashSet::<String>::from_iter(items.iter().map(path_of));
    // Any task may read the files that inputs name, such as shards, so each gets the versions of those.
    let named = Vec::from_iter(versions.iter().filter(|(path, _)| !inputs.contains(*path)));
    let mut filled = 0u64;
    let has_room = |last: &Item, next: &Item| {
        filled = filled.saturating_add(last.stored_len);
        let fits = filled.saturating_add(next.stored_len) <= bytes
            && !matches!(last.work, Work::Checkpoint(_));
        if !fits {
            filled = 0;
        }
        fits
    };
    let task = |items: &[Item]| {
        let own = items.iter().filter_map(|item| versions.get_key_value(&path_of(item)));
        let versions = own.chain(named.iter().copied());
        let versions = versions.map(|(path, version)| (path.clone(), version.clone())).collect();
        let items = items.iter().map(|item| item.with_input(item.input.absolute().into_owned()));
        Task::text(Assignment::Items(items.collect()), format, versions)
    };
    items.chunk_by(has_room).map(task).collect()
}
