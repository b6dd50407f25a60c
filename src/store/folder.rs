//! An output that is a folder, which appears whole or not at all.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::SystemTime;

use super::backend::{Fill, NewFolder};
use super::exchange::{Exchange, Footprint, OldFiles, STREAMING_CHECK, Staged};
use super::mark::{FOLDER_MARK, Mark};
use super::{Destination, ListEntry, Location, NewBlob, ProgressCallback, locked};
use crate::base::{Quoted, Result, cancelled, check_cancelled, error};

/// What file managers leave in the folders that they show.
const LITTER: [&str; 4] = [".DS_Store", "Thumbs.db", "desktop.ini", "._"];

/// The rules of a format that is a folder.
#[derive(Clone, Copy)]
pub(crate) struct FolderRules {
    /// A folder of the format has a file of one of these names, and so may its subfolders. The first is the usual one.
    pub markers: &'static [&'static str],
    /// The names of all files that describe others. Without them, no reader takes the rest.
    pub documents: &'static [&'static str],
    /// Finds a file that is no part of the output, among the relative paths of all a folder's files. After an
    /// unfinished commit, the documents may be missing.
    pub foreign_file: fn(&Location, &[&Path], is_unfinished: bool) -> Result<Option<PathBuf>>,
    /// Refuses a place where a new folder would harm what lies around it.
    pub check_place: fn(&Location) -> Result<()>,
}

/// As [`FolderRules::foreign_file`]. It may also refuse to replace anything.
type ForeignFile = dyn Fn(&[&Path], bool) -> Result<Option<PathBuf>> + Send + Sync;

/// What a new folder is, and so which old files it may take the place of.
#[derive(Clone)]
pub(crate) enum Replacing {
    Format(FolderRules),
    /// A folder of files that each stand by themselves. The function tells by its name whether a file describes others.
    Files(fn(&str) -> bool, Arc<ForeignFile>),
}

impl Replacing {
    fn is_document(&self, path: &Path) -> bool {
        match self {
            Self::Format(rules) => rules.documents.iter().any(|name| path.ends_with(name)),
            Self::Files(is_document, _) => {
                is_document(&path.file_name().unwrap_or_default().to_string_lossy())
            }
        }
    }

    /// The files of the folder, if all of them are ours to replace.
    fn old_files(&self, folder: &Location, is_unfinished: bool) -> Result<OldFiles> {
        let entries = folder.files_below()?;
        let is_mark = |entry: &&ListEntry| entry.name() == FOLDER_MARK;
        let is_empty = |entry: &ListEntry| entry.version().is_some_and(|version| version.len == 0);
        let is_litter = |path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            LITTER.iter().any(|litter| name.starts_with(litter))
        };
        // A bucket's empty objects stand for folders.
        let counts =
            |entry: &&ListEntry| !(is_mark(entry) || (folder.is_remote() && is_empty(entry)));
        let paths = entries.iter().filter(counts).map(|entry| Path::new(entry.name()));
        let paths = Vec::from_iter(paths.filter(|path| !is_litter(path)));

        let foreign = match self {
            Self::Files(_, foreign_file) => foreign_file(&paths, is_unfinished)?,
            Self::Format(rules) => {
                let has_marker =
                    rules.markers.iter().any(|marker| paths.contains(&Path::new(marker)));
                if !(paths.is_empty() || has_marker || is_unfinished) {
                    return Err(self.not_ours());
                }
                (rules.foreign_file)(folder, &paths, is_unfinished)?
            }
        };
        if let Some(file) = foreign {
            return Err(error!(
                InvalidArgument,
                "replacing it would remove {}, which is no part of it; move that, or write elsewhere",
                Quoted(&file.to_string_lossy())
            ));
        }
        let all = entries.iter().filter(|entry| !is_mark(entry)).map(|entry| entry.name().into());
        let (mut indexes, others): (Vec<PathBuf>, _) =
            all.partition(|path: &PathBuf| self.is_document(path));
        indexes.sort_by_key(|path| path.iter().count());
        Ok(OldFiles { indexes, others })
    }

    fn not_ours(&self) -> crate::base::Error {
        let Self::Format(rules) = self else {
            return error!(InvalidArgument, "it is a file, and no folder");
        };
        let marker = rules.markers.first().unwrap_or(&"");
        error!(InvalidArgument, "it exists and has no {marker}, so it is not ours to replace")
    }

    /// As [`old_files`](Self::old_files), for a folder that other writers may still replace, or that is absent.
    pub fn survey(&self, folder: &Location) -> Result<OldFiles> {
        let id = || folder.backend.renaming().map(|disk| disk.folder_id(&folder.absolute()));
        loop {
            let before = id();
            match self.look(folder) {
                // Another writer has put its own folder there, so the look may have seen parts of both.
                Err(_) if id() != before => check_cancelled()?,
                seen => return seen,
            }
        }
    }

    fn look(&self, folder: &Location) -> Result<OldFiles> {
        let old = match folder.list_or_pin()? {
            Some(entries) => {
                let is_unfinished = entries.iter().any(|entry| entry.name() == FOLDER_MARK)
                    && Mark::read_if_allowed(&folder.child(FOLDER_MARK))?.is_some();
                self.old_files(folder, is_unfinished)?
            }
            None if folder.exists()? => return Err(self.not_ours()),
            None => OldFiles::default(),
        };
        if let Self::Format(rules) = self {
            (rules.check_place)(folder)?;
        }
        Ok(old)
    }
}

/// Takes a folder's files, from any number of threads.
#[derive(Clone)]
pub(crate) struct FolderWriter {
    pub location: Location,
    /// A worker has none, since another process commits its files.
    rules: Option<Replacing>,
    /// It is gone once it is committed or cancelled.
    folder: Arc<RwLock<Option<Box<dyn NewFolder>>>>,
    progress: ProgressCallback,
}

impl FolderWriter {
    pub(super) fn create(
        location: &Location,
        rules: Replacing,
        progress: &ProgressCallback,
    ) -> Result<Self> {
        if location.backend.is_staging() {
            return Ok(Self::of_worker(location, progress));
        }
        // The commit looks again. This only saves the work of a write that it would refuse.
        let old = rules.survey(location)?;
        let is_format = matches!(rules, Replacing::Format(_));
        let folder = match location.backend.renaming() {
            // A folder of files that is there stays, since it may be a mount point or somebody's current folder.
            Some(renaming) if is_format || location.list()?.is_none() => {
                if !is_format {
                    location.parent().make_folder()?;
                }
                renaming.create_folder(&location.absolute())?
            }
            _ => {
                // Other programs know nothing of marks, and would take some of a table's parts for all.
                let streams = is_format && old.is_empty();
                Box::new(FileByFile::new(location, rules.clone(), streams)?)
            }
        };
        let folder = Arc::new(RwLock::new(Some(folder)));
        Ok(Self {
            location: location.clone(),
            rules: Some(rules),
            folder,
            progress: progress.clone(),
        })
    }

    /// For one of a job's workers, whose files are only staged.
    pub fn of_worker(location: &Location, progress: &ProgressCallback) -> Self {
        let folder: Box<dyn NewFolder> = Box::new(WorkersFolder(location.clone()));
        let (folder, progress) = (Arc::new(RwLock::new(Some(folder))), progress.clone());
        Self { location: location.clone(), rules: None, folder, progress }
    }

    /// Makes the files that a job's workers have staged the folder's, in the place of its old ones.
    pub fn commit_staged(location: &Location, rules: Replacing, files: Vec<Staged>) -> Result<()> {
        location.make_folder()?;
        let folder =
            FileByFile { staged: files.into(), ..FileByFile::new(location, rules, false)? };
        Ok(Box::new(folder).commit(&|_| Ok(()))?)
    }

    pub fn add(
        &self,
        relative: &str,
        mut fill: impl FnMut(&mut (dyn Write + Send)) -> Result<()>,
    ) -> Result<()> {
        let folder = self.folder.read().unwrap_or_else(PoisonError::into_inner);
        let mut fill = |out: &mut (dyn Write + Send)| {
            Ok(fill(&mut Destination::of_writer(out).watched(&self.progress))?)
        };
        Ok(folder.as_ref().ok_or_else(cancelled)?.add(relative.as_ref(), &mut fill)?)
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

    fn commit(self: Box<Self>) -> io::Result<Option<String>> {
        let FolderWriter { location, rules, .. } = &self.0;
        let check_old = |old: &Path| match rules {
            Some(rules) => Ok(rules.survey(&location.at(old.into())).map(drop)?),
            None => Ok(()),
        };
        self.0.take().ok_or_else(cancelled)?.commit(&check_old).map(|()| None)
    }
}

impl Drop for PendingFolder {
    fn drop(&mut self) {
        self.0.take();
    }
}

struct WorkersFolder(Location);

impl NewFolder for WorkersFolder {
    fn add(&self, relative: &Path, fill: Fill<'_>) -> io::Result<()> {
        filled(&self.0.child(relative), fill)?.commit().map(drop)
    }

    fn commit(self: Box<Self>, _: &dyn Fn(&Path) -> io::Result<()>) -> io::Result<()> {
        Ok(())
    }
}

/// A closed file that waits for its commit.
fn filled(file: &Location, fill: Fill<'_>) -> io::Result<Box<dyn NewBlob>> {
    file.parent().make_folder()?;
    let mut blob = file.create_like(file)?;
    fill(&mut blob)?;
    blob.close().map(|()| blob)
}

/// A folder whose files are exchanged one by one, since it can't be renamed as a whole.
struct FileByFile {
    location: Location,
    rules: Replacing,
    staged: Mutex<Vec<Staged>>,
    /// If there is no old output, files go to their places at once, and need not wait in a spool. So the exchange has
    /// begun already. The time is that of the last check that its mark is still ours.
    streaming: Option<Mutex<(Exchange, Option<SystemTime>)>>,
}

impl FileByFile {
    fn new(location: &Location, rules: Replacing, streams: bool) -> Result<Self> {
        let mut folder =
            Self { location: location.clone(), rules, staged: Mutex::default(), streaming: None };
        if streams {
            let exchange = folder.begin_exchange(true)?;
            let old = folder.rules.old_files(location, exchange.earlier().is_some())?;
            // Another writer may have come and gone since the first look.
            if old.is_empty() {
                folder.streaming = Some(Mutex::new((exchange, location.backend.now())));
            }
        }
        Ok(folder)
    }

    fn begin_exchange(&self, is_streaming: bool) -> Result<Exchange> {
        Exchange::begin(&self.location.child(FOLDER_MARK), Footprint::Tree, is_streaming)
    }
}

impl NewFolder for FileByFile {
    fn add(&self, relative: &Path, fill: Fill<'_>) -> io::Result<()> {
        let blob = filled(&self.location.child(relative), fill)?;
        let Some(streaming) = self.streaming.as_ref().filter(|_| !self.rules.is_document(relative))
        else {
            locked(&self.staged).push((relative.into(), blob));
            return Ok(());
        };
        {
            let (exchange, checked) = &mut *locked(streaming);
            let now = self.location.backend.now();
            if checked.is_none_or(|checked| now > Some(checked + STREAMING_CHECK)) {
                exchange.check_mark()?;
                *checked = now;
            }
            exchange.note_put(relative, None);
        }
        let version = blob.commit()?;
        locked(streaming).0.note_put(relative, version);
        Ok(())
    }

    fn commit(mut self: Box<Self>, _: &dyn Fn(&Path) -> io::Result<()>) -> io::Result<()> {
        let (mut exchange, old) = match self.streaming.take() {
            Some(streaming) => (
                streaming.into_inner().unwrap_or_else(PoisonError::into_inner).0,
                OldFiles::default(),
            ),
            None => {
                let exchange = self.begin_exchange(false)?;
                let old = self.rules.old_files(&self.location, exchange.earlier().is_some())?;
                (exchange, old)
            }
        };
        let staged = std::mem::take(&mut *locked(&self.staged));
        let (documents, others): (Vec<_>, _) =
            staged.into_iter().partition(|(path, _)| self.rules.is_document(path));
        let (own, inner) = documents.into_iter().partition(|(path, _)| path.iter().count() == 1);
        exchange.replace(&old, others)?;
        exchange.put_indexes(inner)?;
        exchange.put_indexes(own)?;
        Ok(exchange.finish()?)
    }
}
