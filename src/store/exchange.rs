//! Replaces an output of several files, one file at a time.
//!
//! The new files are staged before this begins. Then the writer
//!
//! 1. marks the output as unfinished, and looks at what is there;
//! 2. takes away the old index, so that no reader finds a mix, not even one that knows nothing of marks;
//! 3. puts the new files in place, and takes away the stale ones;
//! 4. checks that the files are still its own;
//! 5. puts the new index in place, and clears the mark.
//!
//! A link is replaced, and never written through: the files that it leads to are another folder's output.
//!
//! After a failure, a file system gets its old files back. A bucket can't, and keeps the mark. A writer that finds
//! another's mark in the place of its own has lost, and sees to it that nothing it has touched can be read.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::backend::SetAside;
use super::mark::Mark;
use super::{Ahead, Location, NewBlob, cannot_be_listed, is_denied};
use crate::base::{Error, Result, check_cancelled};

/// How long a writer waits for another's commit before it takes over.
const PATIENCE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(100);
/// An older mark is not worth waiting for.
const STALE_AFTER: Duration = Duration::from_secs(60);
/// How often a streaming writer looks whether the mark is still its own.
pub(super) const STREAMING_CHECK: Duration = Duration::from_secs(1);

/// A closed file that waits for its commit, with its path relative to the output's folder.
pub(crate) type Staged = (PathBuf, Box<dyn NewBlob>);

/// The files of the output that is replaced, by their relative paths.
#[derive(Default)]
pub(crate) struct OldFiles {
    /// Those without which no reader finds the others.
    pub indexes: Vec<PathBuf>,
    pub others: Vec<PathBuf>,
}

impl OldFiles {
    pub fn is_empty(&self) -> bool {
        self.indexes.is_empty() && self.others.is_empty()
    }
}

/// How an output lies in its folder.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Footprint {
    /// Some of the folder's files, under names that another writer may use too.
    Files,
    /// As `Files`, but no other writer uses these names.
    UniqueFiles,
    /// All that is below the folder.
    Tree,
}

pub(crate) struct Exchange {
    folder: Location,
    footprint: Footprint,
    mark_file: Location,
    mark: Mark,
    /// The mark that an earlier writer has left.
    earlier: Option<Mark>,
    _lock: Option<Box<dyn Any + Send + Sync>>,
    /// Each file that may be in place, with its version if the store has told that.
    put: BTreeMap<PathBuf, Option<String>>,
    new_indexes: Vec<PathBuf>,
    set_aside: Vec<(PathBuf, Box<dyn SetAside>)>,
    /// Whether an old file may be gone for good.
    has_destroyed: bool,
    is_finished: bool,
}

impl Exchange {
    /// Marks the output, once it is this writer's turn.
    pub fn begin(mark_file: &Location, footprint: Footprint, is_streaming: bool) -> Result<Self> {
        let folder = mark_file.parent();
        let lock = wait_for_lock(&folder)?;
        let earlier = wait_for_mark(mark_file)?;
        let writer = format!("{:016x}", RandomState::new().hash_one(folder.backend.now()));
        let exchange = Self {
            mark: Mark { writer, is_streaming, ..earlier.clone().unwrap_or_default() },
            mark_file: mark_file.clone(),
            folder,
            footprint,
            earlier,
            _lock: lock,
            put: BTreeMap::new(),
            new_indexes: Vec::new(),
            set_aside: Vec::new(),
            has_destroyed: false,
            is_finished: false,
        };
        exchange.write_mark()?;
        if exchange.earlier.as_ref().is_some_and(|mark| mark.is_streaming) && mark_file.is_remote()
        {
            // That writer may be alive. It now sees that it has lost, and marks the output once more as it stops.
            std::thread::sleep(2 * STREAMING_CHECK);
            exchange.write_mark()?;
        }
        Ok(exchange)
    }

    /// What an unfinished commit has left, if there was one.
    pub fn earlier(&self) -> Option<&Mark> {
        self.earlier.as_ref()
    }

    /// Takes away the old files, puts the new ones but their indexes in place, and checks that they are still ours.
    pub fn replace(&mut self, old: &OldFiles, new: Vec<Staged>) -> Result<()> {
        let new_paths: BTreeSet<PathBuf> = new.iter().map(|(path, _)| path.clone()).collect();
        let (replaced, stale): (Vec<_>, Vec<_>) =
            old.others.iter().cloned().partition(|path| new_paths.contains(path));
        self.check_mark()?;
        if self.folder.is_remote() && !(old.indexes.is_empty() && stale.is_empty()) {
            self.check_right_to_delete()?;
        }
        // Without its index, only the mark tells the next writer which files are the output's.
        if self.footprint != Footprint::Tree {
            let text = |path: &PathBuf| path.to_string_lossy().into_owned();
            let whole = old.indexes.iter().chain(&old.others).map(text);
            self.mark.removed.extend(whole.filter(|name| !self.mark.added.contains(name)));
            self.mark.added.extend(new_paths.iter().map(text));
            self.write_mark()?;
        }
        self.take_away(&old.indexes)?;
        if self.folder.backend.renaming().is_some() {
            self.take_away(&replaced)?;
        } else {
            self.has_destroyed |= !replaced.is_empty();
        }
        self.put_all(new)?;
        self.take_away(&stale)?;
        self.check_files()
    }

    /// Puts indexes in place, by which readers find the other files. Those of subfolders should come first.
    pub fn put_indexes(&mut self, indexes: Vec<Staged>) -> Result<()> {
        self.new_indexes.extend(indexes.iter().map(|(path, _)| path.clone()));
        self.put_all(indexes)
    }

    pub fn finish(mut self) -> Result<()> {
        self.check_mark()?;
        Mark::clear(&self.mark_file)?;
        self.is_finished = true;
        self.remove_old_files();
        Ok(())
    }

    /// Removes what was set aside, and the subfolders that are empty then, such as a table's old partitions.
    fn remove_old_files(&mut self) {
        let paths = Vec::from_iter(self.set_aside.drain(..).map(|(path, _dropped)| path));
        let Some(renaming) = self.folder.backend.renaming() else { return };
        let subfolders =
            BTreeSet::from_iter(paths.iter().flat_map(|path| path.ancestors().skip(1)));
        for subfolder in subfolders.iter().rev().filter(|path| path.file_name().is_some()) {
            renaming.remove_if_empty(&self.folder.child(subfolder).absolute());
        }
    }

    /// Takes note of a file that a streaming writer commits by itself: before it does, and again with the version.
    pub(super) fn note_put(&mut self, path: &Path, version: Option<String>) {
        self.put.insert(path.into(), version);
    }

    pub(super) fn check_mark(&self) -> Result<()> {
        if self.has_mark()? { Ok(()) } else { Err(lost()) }
    }

    /// Whether the mark is still ours. Someone who may write but not read has to assume so.
    fn has_mark(&self) -> Result<bool> {
        match Mark::read(&self.mark_file) {
            Err(error) if error.io_error().is_some_and(is_denied) => Ok(true),
            mark => Ok(mark?.is_some_and(|mark| mark.writer == self.mark.writer)),
        }
    }

    /// Deletes a file that isn't there. A bucket denies even that, so a lack of the right shows before any harm is done.
    fn check_right_to_delete(&self) -> Result<()> {
        let absent = PathBuf::from(format!("{}-{}", self.mark_file.name(), self.mark.writer));
        self.remove([&absent].into_iter()).map_err(|error| match is_denied(&error) {
            true => Error::from(error).within("replacing it needs the right to delete"),
            false => error.into(),
        })
    }

    fn write_mark(&self) -> io::Result<()> {
        self.mark_file.put(self.mark.to_string().as_bytes())
    }

    fn take_away(&mut self, paths: &[PathBuf]) -> Result<()> {
        let Some(renaming) = self.folder.backend.renaming() else {
            self.has_destroyed |= !paths.is_empty();
            return Ok(self.remove(paths.iter())?);
        };
        for path in paths {
            let file = self.folder.child(path);
            let aside = renaming.set_aside(&file.absolute());
            let aside = aside.map_err(|error| file.locate(error))?;
            self.set_aside.extend(aside.map(|aside| (path.clone(), aside)));
        }
        Ok(())
    }

    fn remove<'p>(&self, paths: impl Iterator<Item = &'p PathBuf>) -> io::Result<()> {
        let paths =
            Vec::from_iter(paths.map(|path| self.folder.child(path).absolute().into_owned()));
        if paths.is_empty() { Ok(()) } else { self.folder.backend.remove(&paths) }
    }

    fn put_all(&mut self, files: Vec<Staged>) -> Result<()> {
        let mut committing = Ahead::new();
        for (path, blob) in files {
            // Unlike a rename, a request that fails may still have had its effect.
            if self.folder.backend.renaming().is_none() {
                self.put.insert(path.clone(), None);
            }
            committing.push(self.folder.is_remote(), move || Ok((blob.commit()?, path)));
        }
        committing.for_all(|(version, path)| _ = self.put.insert(path, version))
    }

    fn check_files(&self) -> Result<()> {
        let is_nested = self.put.keys().any(|path| path.iter().count() > 1);
        let listed = match is_nested || self.footprint == Footprint::Tree {
            true => self.folder.files_below(),
            false => self.folder.list().map(|entries| entries.unwrap_or_default().to_vec()),
        };
        let listed = match listed {
            Err(error) if cannot_be_listed(&error) => return self.check_mark(),
            listed => listed?,
        };
        let mut found = 0;
        for entry in &listed {
            let Some(version) = entry.version() else { continue };
            let is_right = match self.put.get(Path::new(entry.name())) {
                Some(own) => {
                    found += 1;
                    own.is_none() || version.tag.is_none() || *own == version.tag
                }
                None => {
                    self.footprint != Footprint::Tree
                        || version.len == 0
                        || entry.name() == self.mark_file.name().as_str()
                }
            };
            if !is_right {
                return Err(lost());
            }
        }
        if found == self.put.len() { self.check_mark() } else { Err(lost()) }
    }

    /// Leaves the old output, or else one that no reader takes.
    fn abandon(&mut self) -> Result<()> {
        let has_touched = self.has_destroyed || !self.put.is_empty() || !self.set_aside.is_empty();
        let only_adds = !self.has_destroyed && self.set_aside.is_empty();
        match self.has_mark()? {
            false if !has_touched => Ok(()),
            false if self.footprint == Footprint::UniqueFiles && only_adds => {
                Ok(self.remove(self.put.keys())?)
            }
            false => {
                // The other writer may be about to clear the mark, but it has written its index by then.
                self.write_mark()?;
                self.remove(self.new_indexes.iter())?;
                Ok(self.write_mark()?)
            }
            true if self.has_destroyed => Ok(()),
            true => self.roll_back(),
        }
    }

    fn roll_back(&mut self) -> Result<()> {
        // A new file that has replaced an old one needs no removal, since putting the old one back overwrites it.
        let old: BTreeSet<&PathBuf> = self.set_aside.iter().map(|(path, _)| path).collect();
        self.remove(self.new_indexes.iter().filter(|path| !old.contains(path)))?;
        self.remove(self.put.keys().filter(|path| !old.contains(path)))?;
        while let Some((_, file)) = self.set_aside.pop() {
            file.put_back()?;
        }
        Ok(match &self.earlier {
            Some(earlier) => self.mark_file.put(earlier.to_string().as_bytes()),
            None => Mark::clear(&self.mark_file),
        }?)
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if !self.is_finished && self.abandon().is_err() {
            // The mark stays, and what could not be put back is better hidden than gone.
            std::mem::forget(std::mem::take(&mut self.set_aside));
        }
    }
}

fn lost() -> Error {
    io::Error::other("another program is writing the same output; run this again when it has ended")
        .into()
}

/// Calls `attempt` until it gives something, or our patience ends.
fn patiently<T>(mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    for _ in 0..PATIENCE.as_millis() / POLL.as_millis() {
        if let Some(outcome) = attempt()? {
            return Ok(Some(outcome));
        }
        check_cancelled()?;
        std::thread::sleep(POLL);
    }
    Ok(None)
}

fn wait_for_lock(folder: &Location) -> Result<Option<Box<dyn Any + Send + Sync>>> {
    let Some(renaming) = folder.backend.renaming() else { return Ok(None) };
    patiently(|| Ok(renaming.try_lock(&folder.absolute())))
}

/// Gives the mark, if it stays. A bucket has no locks, so there a young mark may be that of a writer at work.
fn wait_for_mark(file: &Location) -> Result<Option<Mark>> {
    let read = || Mark::read_if_allowed(file);
    let Some(mark) = read()? else { return Ok(None) };
    let lately = file.backend.now().map(|now| now - STALE_AFTER);
    if !file.is_remote() || file.backend.open_as_of(&file.absolute(), lately).is_ok() {
        return Ok(Some(mark));
    }
    match patiently(|| Ok(read()?.is_none().then_some(())))? {
        Some(()) => Ok(None),
        None => read(),
    }
}
