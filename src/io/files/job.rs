//! One output folder that many processes write to, on a disk that they share or in a bucket.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::detect::{format_of_index, is_table};
use super::folder::{Contents, is_partition, part_of_a_table_with_a_log, subfolders_at_any_depth};
use super::{OpenOptions, SaveOptions};
use crate::base::{Error, Limits, Result, error, named};
use crate::io::Format;
use crate::store::{
    Exchange, FOLDER_MARK, Footprint, Location, Mark, OldFiles, Remote, StagedFile, Staging,
};

/// Parquet's summaries of all the parts. They would be wrong once the parts have changed.
const SUMMARIES: [&str; 2] = ["_metadata", "_common_metadata"];

/// What a [`Job`] does about the tensor files that its folder has already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SaveMode {
    /// It fails.
    Error,
    /// It removes them, if they are all of one output.
    Overwrite,
    /// It keeps them.
    Append,
}

named!(SaveMode, "mode": Error "error", Overwrite "overwrite", Append "append");

/// Each worker saves with the job's [`save_options`](Self::save_options), and passes what it has
/// [`staged`](Self::staged) to the one that commits. No byte of a file passes through that one.
#[derive(Clone, Debug)]
pub struct Job {
    staging: Staging,
    format: Format,
    mode: SaveMode,
}

impl Job {
    /// All processes of one job give the same arguments.
    pub fn new(
        folder: impl AsRef<Path>,
        id: &str,
        format: Format,
        mode: SaveMode,
        remote: Remote,
    ) -> Self {
        Self { staging: Staging::new(folder.as_ref(), id, remote), format, mode }
    }

    /// Options whose paths are names in the job's folder.
    pub fn save_options(&self, options: SaveOptions) -> SaveOptions {
        options.store(Arc::new(self.staging.clone())).format(self.format)
    }

    /// The files that this process has saved since the last call.
    pub fn staged(&self) -> Vec<StagedFile> {
        self.staging.take_staged()
    }

    /// Refuses now what the commit would refuse.
    #[expect(clippy::missing_errors_doc)]
    pub fn check(&self) -> Result<()> {
        let folder = &self.staging.folder;
        let checked = Mark::read_if_allowed(&folder.child(FOLDER_MARK))
            .and_then(|mark| self.survey(mark.as_ref()));
        checked.map(drop).map_err(|error| folder.locate(error))
    }

    /// Makes these files appear. With `as_checkpoint`, or if they join one, they get an index.
    #[expect(clippy::missing_errors_doc)]
    pub fn commit(&self, files: &[StagedFile], as_checkpoint: bool) -> Result<()> {
        self.exchange(files, as_checkpoint).map_err(|error| self.staging.folder.locate(error))
    }

    /// Drops all that any process of the job has begun, and that has not been committed.
    #[expect(clippy::missing_errors_doc)]
    pub fn clean_up(&self) -> Result<()> {
        self.staging.clean_up().map_err(|error| self.staging.folder.locate(error))
    }

    fn exchange(&self, files: &[StagedFile], as_checkpoint: bool) -> Result<()> {
        let folder = &self.staging.folder;
        // A task's own index would hide the other tasks' files.
        let files =
            files.iter().filter(|file| format_of_index(&folder.child(&file.name)).is_none());
        let new = files.map(|file| self.staging.adopt(file)).collect::<Result<Vec<_>, _>>()?;
        folder.make_folder()?;
        let mut exchange =
            Exchange::begin(&folder.child(FOLDER_MARK), Footprint::UniqueFiles, false)?;
        let Earlier { old, mut kept, had_index } = self.survey(exchange.earlier())?;
        kept.extend(new.iter().map(|(name, _)| name.clone()));
        exchange.replace(&old, new)?;
        if (as_checkpoint || had_index)
            && let Some((name, text)) = self.index_of(&kept)?
        {
            exchange
                .put_indexes(vec![(name.into(), folder.child(name).stage(text.as_bytes())?)])?;
        }
        exchange.finish()
    }

    /// What the folder has, and what the mode makes of that.
    fn survey(&self, unfinished: Option<&Mark>) -> Result<Earlier> {
        let folder = &self.staging.folder;
        let is_index = |path: &Path| format_of_index(&folder.child(path)).is_some();
        let is_unfinished = |path: &PathBuf| {
            unfinished.is_some_and(|mark| mark.added.contains(&*path.to_string_lossy()))
        };
        let (left, whole): (Vec<_>, Vec<_>) =
            self.files_that_a_reader_takes()?.into_iter().partition(is_unfinished);
        let (indexes, mut files): (Vec<_>, Vec<_>) =
            whole.into_iter().partition(|path| is_index(path));
        let removed = unfinished.iter().flat_map(|mark| &mark.removed).map(Path::new);
        let (lost_indexes, lost): (Vec<_>, Vec<_>) = removed.partition(|path| is_index(path));
        let summaries = SUMMARIES.iter().map(PathBuf::from);
        let entries = folder.list()?.unwrap_or_default();
        let summaries = summaries.filter(|name| entries.iter().any(|entry| entry.name() == name));

        let had_index = !indexes.is_empty() || !lost_indexes.is_empty();
        let mut old = OldFiles { indexes, others: left };
        match (self.mode, files.first().or(old.indexes.first())) {
            (SaveMode::Overwrite, _) => {
                old.indexes.extend(summaries);
                old.others.append(&mut files);
                Ok(Earlier { old, kept: Vec::new(), had_index: false })
            }
            _ if !lost.is_empty() => Err(error!(
                InvalidArgument,
                "an unfinished job has removed some of its files; pass mode=\"overwrite\""
            )),
            (SaveMode::Error, Some(file)) => Err(error!(
                InvalidArgument,
                "{} exists; pass mode=\"overwrite\" or mode=\"append\"",
                folder.child(file)
            )),
            _ => {
                old.others.extend(summaries);
                Ok(Earlier { old, kept: files, had_index })
            }
        }
    }

    /// The files that would be read together with this job's, by their relative paths. Unless it appends, it refuses
    /// one that is no part of the old output.
    fn files_that_a_reader_takes(&self) -> Result<Vec<PathBuf>> {
        let (folder, appends) = (&self.staging.folder, self.mode == SaveMode::Append);
        part_of_a_table_with_a_log(folder)?;
        let entries = folder.list()?.unwrap_or_default();
        let top = Contents::of_unfinished(folder, &entries, Some(self.format))?;
        let saved = top.saved_by_a_tool(None, &Limits::new()).ok().flatten();
        if top.is_store || saved.as_ref().is_some_and(|(format, _)| is_table(*format)) {
            return Err(error!(
                InvalidArgument,
                "it is a Zarr store or a saved dataset; write to another folder"
            ));
        }
        let besides = saved.map(|(_, saved)| top.files_besides(&saved, None)).unwrap_or_default();
        let besides: HashSet<_> = besides.iter().map(Location::path).collect();
        let is_part = |file: &Location| file.name().starts_with("part-");
        let mut files = Vec::from_iter(top.files.into_iter().filter_map(|(file, role)| {
            let format = role.format()?;
            let is_data = is_part(&file) || (file.extension().is_some() && format.name() != "json");
            is_data.then_some((file, format))
        }));
        files.extend(self.files_of_partitions(top.subfolders)?);

        let of_parts = files.iter().find(|(file, _)| is_part(file));
        let old_format = of_parts.map_or(self.format, |(_, format)| *format);
        let is_old = |file: &Location, format| {
            is_part(file) || (format == old_format && !besides.contains(file.path()))
        };
        match files.iter().find(|(file, format)| !appends && !is_old(file, *format)) {
            Some((file, _)) => {
                Err(in_the_way(file, "is no part of an output that this one would replace"))
            }
            None => Ok(files.iter().map(|(file, _)| file.path_below(folder).into()).collect()),
        }
    }

    fn files_of_partitions(&self, subfolders: Vec<Location>) -> Result<Vec<(Location, Format)>> {
        let (folder, appends) = (&self.staging.folder, self.mode == SaveMode::Append);
        let (root, mut files) = (folder.real(), Vec::new());
        for below in subfolders_at_any_depth(folder, subfolders, None)? {
            let relative = below.folder.path_below(folder);
            let is_linked = below.folder.real().path() != root.path().join(relative);
            for (file, role) in below.files {
                let Some(format) = role.format().filter(|format| is_table(*format)) else {
                    continue;
                };
                if relative.iter().all(is_partition) {
                    if is_linked && !appends {
                        return Err(in_the_way(
                            &file,
                            "lies behind a link, where nothing is removed",
                        ));
                    }
                    files.push((file, format));
                } else if is_table(self.format) && !appends {
                    let why = "would be read as a part of the new table, but lies in no partition";
                    return Err(in_the_way(&file, why));
                }
            }
        }
        Ok(files)
    }

    /// The name and the text of an index of these files, unless two tensors have one name.
    #[cfg(feature = "safetensors")]
    fn index_of(&self, files: &[PathBuf]) -> Result<Option<(&'static str, String)>> {
        use crate::store::Ahead;

        let files = files.iter().map(|name| self.staging.folder.child(name));
        let files = Vec::from_iter(
            files.filter(|file| super::detect::by_name(file) == Some(Format::Safetensors)),
        );
        let tensors =
            Ahead::each(&files, |file| OpenOptions::new().open_one(file, None)?.collect());
        let shards = files.iter().zip(tensors).map(|(file, tensors)| Ok((file.name(), tensors?)));
        let index = crate::bridge::shards::index::of_shards(&shards.collect::<Result<Vec<_>>>()?);
        Ok(index.map(|text| ("model.safetensors.index.json", text)))
    }

    #[cfg(not(feature = "safetensors"))]
    fn index_of(&self, _: &[PathBuf]) -> Result<Option<(&'static str, String)>> {
        Ok(None)
    }
}

fn in_the_way(file: &Location, why: &str) -> Error {
    error!(InvalidArgument, "{file} {why}; move it, or write to another folder")
}

/// The files that a job finds in its folder.
struct Earlier {
    /// Those that its commit removes.
    old: OldFiles,
    kept: Vec<PathBuf>,
    /// Whether those that it keeps are a checkpoint.
    had_index: bool,
}
