//! One version of an input, however many files it has.
//!
//! Every file of an input is opened through its snapshot. A file that a listing has shown must still have the
//! version that was listed. Any other must not be newer than the snapshot, as far as its store can tell.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use super::backend::{Backend, OpenFile};
use super::{EntryKind, ListEntry, Versions, changed, dangling_link, locked, no_regular_file};

/// A folder of up to this many entries is listed whole when it is opened. That is one request to a bucket.
const MAX_TREE_ENTRIES: usize = 1000;
/// A file system's clock may stand still for this long.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// The entries of one folder, in the order of their names.
pub(crate) type Entries = Arc<[ListEntry]>;

pub(super) struct Snapshot {
    backend: Arc<dyn Backend>,
    taken: Option<SystemTime>,
    /// What another snapshot of the same input has seen, perhaps on another machine.
    versions: Option<Versions>,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    folders: HashMap<PathBuf, Entries>,
    /// The files that were opened without a listing, and those that were missing. The order keeps a folder's together.
    files: BTreeMap<PathBuf, Option<OpenFile>>,
    /// The folders that [`Snapshot::list_tree`] was asked for, and whether they were small enough.
    trees: HashMap<PathBuf, bool>,
}

/// What the listings say of a path.
enum Known {
    Entry(EntryKind),
    Absent,
    Nothing,
}

impl Snapshot {
    pub fn new(backend: Arc<dyn Backend>, versions: Option<Versions>) -> Self {
        Self { taken: backend.now(), backend, versions, seen: Mutex::default() }
    }

    /// A folder's entries as they were when it was first listed.
    pub fn list(&self, folder: &Path) -> io::Result<Option<Entries>> {
        if let Some(entries) = locked(&self.seen).folders.get(folder) {
            return Ok(Some(Arc::clone(entries)));
        }
        self.backend.list(folder)?.map(|entries| self.keep(folder.into(), entries)).transpose()
    }

    /// Lists all that lies below a folder, if that is little, and tells whether it has.
    pub fn list_tree(&self, root: &Path) -> io::Result<bool> {
        if let Some(is_listed) = locked(&self.seen).trees.get(root) {
            return Ok(*is_listed);
        }
        let tree = self.backend.list_tree(root, MAX_TREE_ENTRIES)?;
        let is_listed = tree.is_some();
        match tree {
            Some(mut tree) => {
                tree.sort_by(|(a, _), (b, _)| a.cmp(b));
                let mut digest = DefaultHasher::new();
                for (folder, entries) in tree {
                    for entry in self.keep(folder, entries)?.iter() {
                        (entry.name(), entry.version().map(|one| one.portable())).hash(&mut digest);
                    }
                }
                self.check_elsewhere(&root.join(""), digest.finish().to_string())?;
            }
            // Without a listing, only a file's time shows a change. After this pause, any new time is later than ours.
            None if self.taken.is_some() => std::thread::sleep(CLOCK_TICK),
            None => {}
        }
        locked(&self.seen).trees.insert(root.into(), is_listed);
        Ok(is_listed)
    }

    pub fn has_listed(&self, folder: &Path) -> bool {
        locked(&self.seen).folders.contains_key(folder)
    }

    /// Whether the path was a file with bytes. Then it is no pipe, whatever it has become.
    pub fn has_bytes(&self, path: &Path) -> bool {
        matches!(self.known(path), Known::Entry(EntryKind::File(version)) if version.len > 0)
            || matches!(locked(&self.seen).files.get(path), Some(Some(_)))
    }

    /// A file that the input needs. It is the same each time. `end` tells where the path's links end.
    pub fn open(
        &self,
        path: &Path,
        end: impl FnOnce() -> io::Result<PathBuf>,
    ) -> io::Result<Option<OpenFile>> {
        let end = end()?;
        if let Some(file) = locked(&self.seen).files.get(path) {
            return Ok(file.clone());
        }
        let file = match self.known(path) {
            Known::Entry(kind) => Some(self.open_entry(&end, &kind)?),
            // A file system may have it under a name in other letter case.
            Known::Absent | Known::Nothing => {
                let file = self.backend.open_as_of(&end, self.taken)?;
                locked(&self.seen).files.entry(path.into()).or_insert(file).clone()
            }
        };
        if let Some(file) = &file {
            self.check_elsewhere(path, file.version.portable())?;
        }
        Ok(file)
    }

    /// A file that the caller has named. The snapshot has only just begun, so any version of it will do.
    pub fn open_named(&self, path: &Path) -> io::Result<Option<OpenFile>> {
        if matches!(self.known(path), Known::Nothing)
            && !locked(&self.seen).files.contains_key(path)
        {
            let file = self.backend.open_as_of(path, None)?;
            locked(&self.seen).files.insert(path.into(), file);
        }
        self.open(path, || Ok(path.into()))
    }

    /// As [`open`](Self::open), for one of very many files, of which nothing is kept.
    pub fn find(
        &self,
        path: &Path,
        end: impl FnOnce() -> io::Result<PathBuf>,
    ) -> io::Result<Option<OpenFile>> {
        if let Some(Some(file)) = locked(&self.seen).files.get(path).cloned() {
            return end().map(|_| Some(file));
        }
        match self.known(path) {
            Known::Entry(kind) => self.open_entry(&end()?, &kind).map(Some),
            Known::Absent => Ok(None),
            Known::Nothing => match self.backend.open_as_of(&end()?, self.taken)? {
                None => self.backend.check_unchanged(path, self.taken).map(|()| None),
                file => Ok(file),
            },
        }
    }

    /// Fails if another folder has taken this one's place. One that was listed needs no check, since each of its
    /// files is checked when it is opened.
    pub fn check_unmoved(&self, folder: &Path) -> io::Result<()> {
        match self.known(folder) {
            Known::Absent => Ok(()),
            _ if self.has_listed(folder) => Ok(()),
            _ => self.backend.check_unchanged(folder, self.taken),
        }
    }

    /// Fails if another snapshot of the same job has seen the path in another version.
    pub fn check_elsewhere(&self, path: &Path, version: String) -> io::Result<()> {
        self.versions.as_ref().map_or(Ok(()), |versions| versions.check(path, version))
    }

    fn open_entry(&self, path: &Path, kind: &EntryKind) -> io::Result<OpenFile> {
        match kind {
            EntryKind::File(version) => self.backend.open_listed(path, version),
            EntryKind::DanglingLink => Err(dangling_link()),
            EntryKind::Folder { .. } | EntryKind::Special => Err(no_regular_file()),
        }
    }

    /// Asks the listing of the nearest folder above the path that has one.
    fn known(&self, path: &Path) -> Known {
        let seen = locked(&self.seen);
        for (depth, own) in path.ancestors().enumerate() {
            let Some((folder, name)) = own.parent().zip(own.file_name()) else { break };
            let Some(entries) = seen.folders.get(folder) else { continue };
            let found = entries.binary_search_by(|entry| entry.name().cmp(name)).ok();
            return match found.map(|at| &entries[at].kind) {
                Some(kind) if depth == 0 => Known::Entry(kind.clone()),
                Some(EntryKind::DanglingLink) => Known::Entry(EntryKind::DanglingLink),
                Some(EntryKind::Folder { .. }) => Known::Nothing,
                _ => Known::Absent,
            };
        }
        Known::Nothing
    }

    /// The first listing of a folder stays. It must agree with the files that were opened before it.
    fn keep(&self, folder: PathBuf, mut entries: Vec<ListEntry>) -> io::Result<Entries> {
        // A bucket may mark a folder with an empty object of its name.
        entries.sort_by(|a, b| a.name().cmp(b.name()).then(b.is_folder().cmp(&a.is_folder())));
        entries.dedup_by(|file, folder| {
            file.name() == folder.name() && file.version().is_some_and(|version| version.len == 0)
        });
        let opened = Vec::from_iter(
            (locked(&self.seen).files.range(folder.clone()..))
                .take_while(|(path, _)| path.starts_with(&folder))
                .filter(|(path, _)| path.parent() == Some(&folder))
                .filter_map(|(path, file)| Some((path.clone(), file.as_ref()?.version.clone()))),
        );
        for (path, version) in opened {
            let found =
                entries.binary_search_by(|entry| Some(entry.name()).cmp(&path.file_name())).ok();
            // A file system may list it in other letter case.
            match found.and_then(|at| entries[at].version()) {
                Some(listed) if !listed.agrees_with(&version) => return Err(changed()),
                Some(_) => {}
                None => {
                    let now = self.backend.open_as_of(&path, None)?;
                    now.filter(|now| now.version.agrees_with(&version)).ok_or_else(changed)?;
                }
            }
        }
        let mut seen = locked(&self.seen);
        Ok(Arc::clone(seen.folders.entry(folder).or_insert_with(|| entries.into())))
    }
}
