//! An output that is a folder, which appears whole or not at all.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use super::transaction::{cancelled, watching};
use super::{
    Ahead, Cancellation, Destination, Location, NewBlob, NewFolder, ProgressCallback, locked,
};
use crate::base::{Result, error};

/// Takes a folder's files, from any number of threads.
#[derive(Clone)]
pub(crate) struct FolderWriter {
    pub location: Location,
    /// It is gone once it is committed or cancelled.
    folder: Arc<RwLock<Option<Box<dyn NewFolder>>>>,
    cancellation: Cancellation,
    progress: ProgressCallback,
}

impl FolderWriter {
    /// Only a folder that has a file with the name of one of the `markers`, or nothing, is ever replaced.
    pub(super) fn create(
        location: &Location,
        markers: &'static [&'static str],
        cancellation: &Cancellation,
        progress: &ProgressCallback,
    ) -> Result<Self> {
        let is_marker = |file: &Location| markers.contains(&file.name().as_str());
        let has_files = match location.list()? {
            Some(files) if files.iter().any(is_marker) => true,
            Some(files) if files.is_empty() && location.folders()?.is_empty() => false,
            None if location.store.open(&location.path)?.is_none() => false,
            _ => {
                return Err(error!(
                    InvalidArgument,
                    "it exists and has no {}, so it is not ours to replace",
                    markers.first().unwrap_or(&"")
                ));
            }
        };
        let folder = match location.store.create_folder(&location.path)? {
            Some(folder) => folder,
            None => {
                let old = if has_files { files_below(location)? } else { BTreeSet::new() };
                Box::new(FileByFile {
                    location: location.clone(),
                    markers,
                    old,
                    new: Mutex::default(),
                })
            }
        };
        let (location, cancellation, progress) =
            (location.clone(), cancellation.clone(), progress.clone());
        Ok(Self { location, folder: Arc::new(RwLock::new(Some(folder))), cancellation, progress })
    }

    #[cfg_attr(not(feature = "zarr"), expect(dead_code))]
    pub fn add(
        &self,
        relative: &str,
        mut fill: impl FnMut(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let folder = self.folder.read().unwrap_or_else(PoisonError::into_inner);
        let mut fill = |out: &mut (dyn Write + Send)| {
            Ok(fill(&mut Destination::of_writer(out).watched(&self.cancellation, &self.progress))?)
        };
        let added = watching(&self.cancellation, || {
            folder.as_ref().ok_or_else(cancelled)?.add(relative.as_ref(), &mut fill)
        });
        Ok(added?)
    }

    fn take(&self) -> Option<Box<dyn NewFolder>> {
        self.folder.write().unwrap_or_else(PoisonError::into_inner).take()
    }
}

/// The folder as a transaction holds it.
pub(super) struct PendingFolder(pub FolderWriter);

impl Write for PendingFolder {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        Err(io::ErrorKind::IsADirectory.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewBlob for PendingFolder {
    fn close(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn commit(self: Box<Self>) -> io::Result<()> {
        self.0.take().ok_or_else(cancelled)?.commit()
    }
}

impl Drop for PendingFolder {
    fn drop(&mut self) {
        self.0.take();
    }
}

fn files_below(folder: &Location) -> Result<BTreeSet<PathBuf>> {
    let (mut files, mut level) = (BTreeSet::new(), vec![folder.clone()]);
    while !level.is_empty() {
        let listings = Ahead::each(&std::mem::take(&mut level), |folder| {
            Ok((folder.list()?, folder.folders()?))
        });
        for listing in listings {
            let (own, below) = listing?;
            files.extend(own.into_iter().flatten().map(|file| file.path));
            level.extend(below);
        }
    }
    Ok(files)
}

/// A folder in a store that can't rename one. It has no marker while its files are of two versions.
struct FileByFile {
    location: Location,
    markers: &'static [&'static str],
    old: BTreeSet<PathBuf>,
    new: Mutex<Vec<Added>>,
}

/// A new file, and what waits for its commit unless it has had that.
type Added = (PathBuf, Option<Box<dyn NewBlob>>);

impl FileByFile {
    fn is_marker(&self, path: &Path) -> bool {
        self.markers.iter().any(|marker| path.ends_with(marker))
    }

    fn commit_all(&self, blobs: Vec<(PathBuf, Box<dyn NewBlob>)>) -> io::Result<()> {
        let mut committing = Ahead::new();
        for (_, blob) in blobs {
            committing.push(self.location.is_remote(), || Ok(blob.commit()?));
        }
        Ok(committing.collect::<Result<()>>()?)
    }
}

impl NewFolder for FileByFile {
    fn add(
        &self,
        relative: &Path,
        fill: &mut dyn FnMut(&mut (dyn Write + Send)) -> io::Result<()>,
    ) -> io::Result<()> {
        let path = self.location.path.join(relative);
        let mut blob = self.location.store.create(&path, &path)?;
        fill(&mut blob)?;
        blob.close()?;
        // Where there was nothing, a file that no marker leads to changes nothing for any reader.
        if self.old.is_empty() && !self.is_marker(&path) {
            locked(&self.new).push((path, None));
            return blob.commit();
        }
        locked(&self.new).push((path, Some(blob)));
        Ok(())
    }

    fn commit(self: Box<Self>) -> io::Result<()> {
        let (new, store) = (std::mem::take(&mut *locked(&self.new)), &self.location.store);
        let kept: BTreeSet<&PathBuf> = new.iter().map(|(path, _)| path).collect();
        let gone = self.old.iter().filter(|path| self.is_marker(path) || !kept.contains(path));
        let (old_markers, stale): (Vec<_>, Vec<_>) =
            gone.cloned().partition(|path| self.is_marker(path));
        let waiting = new.into_iter().filter_map(|(path, blob)| Some((path, blob?)));
        let (markers, others): (Vec<_>, Vec<_>) =
            waiting.partition(|(path, _)| self.is_marker(path));
        let (own, inner) =
            markers.into_iter().partition(|(path, _)| path.parent() == Some(&self.location.path));
        store.remove(&old_markers)?;
        self.commit_all(others)?;
        store.remove(&stale)?;
        self.commit_all(inner)?;
        self.commit_all(own)
    }
}

impl Drop for FileByFile {
    fn drop(&mut self) {
        let new = std::mem::take(&mut *locked(&self.new));
        let committed = Vec::from_iter(
            new.into_iter().filter(|(_, blob)| blob.is_none()).map(|(path, _)| path),
        );
        if !committed.is_empty() {
            // Nobody is left to tell of a failure.
            let _ = self.location.store.remove(&committed);
        }
    }
}
