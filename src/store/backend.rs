//! What the library knows of its own stores beyond storage: pipes, links, clocks and the form of paths.

use std::any::Any;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::{Blob, ListEntry, NewBlob, Store, Version, changed, url};

/// A blob, with all that its store knows of its version.
#[derive(Clone)]
pub(crate) struct OpenFile {
    pub blob: Arc<dyn Blob>,
    pub version: Version,
}

/// Each folder at or below a path, with its entries.
pub(crate) type Tree = Vec<(PathBuf, Vec<ListEntry>)>;

/// A web server's 403 that names no cause, in an `io::Error`. Some servers answer so for what is absent.
#[derive(Debug)]
#[cfg_attr(not(feature = "remote"), allow(dead_code))]
pub(super) struct BareDenial(pub String);

impl fmt::Display for BareDenial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for BareDenial {}

/// The defaults are right for a store that is only storage.
pub(crate) trait Backend: Store {
    /// The time, if the store can tell what has changed since. WebAssembly has no clock to ask.
    fn now(&self) -> Option<SystemTime> {
        None
    }

    /// As [`Store::open`], but it fails if the file is known to have been written after `time`.
    fn open_as_of(&self, path: &Path, _time: Option<SystemTime>) -> io::Result<Option<OpenFile>> {
        let with_version =
            |blob: Arc<dyn Blob>| OpenFile { version: Version::of_blob(&*blob), blob };
        Ok(self.open(path)?.map(with_version))
    }

    /// Fails if a folder, or a file that can't be found, may have been otherwise at `time`.
    fn check_unchanged(&self, _path: &Path, _time: Option<SystemTime>) -> io::Result<()> {
        Ok(())
    }

    /// Whether the caller has said that a [`BareDenial`] stands for an absent file.
    fn is_forbidden_absent(&self) -> bool {
        false
    }

    /// Opens the version of a file that a listing has shown.
    fn open_listed(&self, path: &Path, listed: &Version) -> io::Result<OpenFile> {
        self.open_as_of(path, None)?
            .filter(|file| file.version.agrees_with(listed))
            .ok_or_else(changed)
    }

    /// All that lies below a folder, unless that is more than `most` entries. No link to a folder is followed.
    fn list_tree(&self, root: &Path, most: usize) -> io::Result<Option<Tree>> {
        walk(root, most, |folder, _| self.list(folder))
    }

    /// Some entries of a folder. A store that can, stops after about `most`.
    fn list_some(&self, folder: &Path, _most: usize) -> io::Result<Vec<ListEntry>> {
        Ok(self.list(folder)?.unwrap_or_default())
    }

    fn join(&self, folder: &Path, name: &OsStr) -> io::Result<PathBuf> {
        Ok(folder.join(name))
    }

    fn parent(&self, path: &Path) -> PathBuf {
        path.with_file_name("")
    }

    /// The last part of a path, whose extension tells a format.
    fn file_name(&self, path: &Path) -> OsString {
        path.file_name().unwrap_or_default().into()
    }

    /// What messages call the file.
    fn describe(&self, path: &Path) -> String {
        match url::describe(path.strip_prefix(".").unwrap_or(path)) {
            name if name.is_empty() => "the files".into(),
            name => name,
        }
    }

    /// A path that is the same for all the names of one file.
    fn identity(&self, path: &Path) -> Option<PathBuf> {
        Some(path.strip_prefix(".").unwrap_or(path).into())
    }

    /// Where a path ends that the file `input` names. It refuses a link that leads somewhere else.
    fn confine(&self, _input: &Path, path: &Path) -> io::Result<PathBuf> {
        Ok(path.into())
    }

    /// Whether the path is a pipe or a device, which can only be read in order.
    fn is_stream(&self, _path: &Path) -> bool {
        false
    }

    fn read_stream(&self, _path: &Path) -> io::Result<Box<dyn Read + Send>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// A writer, if the path is a pipe or a device, which can't be replaced.
    fn write_stream(&self, _path: &Path) -> io::Result<Option<Box<dyn Write + Send>>> {
        Ok(None)
    }

    /// As [`Store::create`], but it takes the place of a link. If there is no file of that path, it gets the
    /// permissions of `like`.
    fn create_like(&self, path: &Path, _like: &Path) -> io::Result<Box<dyn NewBlob>> {
        self.create(path)
    }

    /// Whether a file that is committed here still waits for the commit of a whole job.
    fn is_staging(&self) -> bool {
        false
    }

    /// The store's way to rename, if it has one.
    fn renaming(&self) -> Option<&dyn Renaming> {
        None
    }
}

/// What a file system can do for a commit, and an object store can't.
pub(crate) trait Renaming {
    /// Keeps our other processes from committing in this folder while the result lives. It gives `None` while one
    /// of them does.
    fn try_lock(&self, folder: &Path) -> Option<Box<dyn Any + Send + Sync>>;

    fn make_folder(&self, path: &Path) -> io::Result<()>;

    fn remove_if_empty(&self, folder: &Path);

    /// What tells the folder at this path from another that takes its place.
    fn folder_id(&self, path: &Path) -> FolderId;

    /// Gives a file or a link another name, if it exists.
    fn set_aside(&self, path: &Path) -> io::Result<Option<Box<dyn SetAside>>>;

    /// Starts a folder that takes the place of the one at `path` in one step.
    fn create_folder(&self, path: &Path) -> io::Result<Box<dyn NewFolder>>;
}

/// A folder's inode and the time of its creation, as far as they are known. A new folder may get an old one's inode.
pub(crate) type FolderId = (Option<u64>, Option<SystemTime>);

/// A file that has made way for a new one. Dropping this removes it.
pub(crate) trait SetAside: Send + Sync {
    fn put_back(self: Box<Self>) -> io::Result<()>;
}

/// Writes the bytes of one file.
pub(crate) type Fill<'f> = &'f mut dyn FnMut(&mut (dyn Write + Send)) -> io::Result<()>;

/// A folder that is being written, by any number of threads. Dropped before its commit, it leaves nothing.
pub(crate) trait NewFolder: Send + Sync {
    /// `relative` has no root and no `..`.
    fn add(&self, relative: &Path, fill: Fill<'_>) -> io::Result<()>;

    /// Makes the folder appear, with none of an older one's files. `check_old` refuses a folder that is not ours to
    /// replace.
    fn commit(self: Box<Self>, check_old: &dyn Fn(&Path) -> io::Result<()>) -> io::Result<()>;
}

/// A [`Backend::list_tree`] from the listings of single folders. `list` is told how many entries are of use.
pub(super) fn walk(
    root: &Path,
    mut room: usize,
    list: impl Fn(&Path, usize) -> io::Result<Option<Vec<ListEntry>>>,
) -> io::Result<Option<Tree>> {
    let (mut tree, mut due) = (Tree::new(), vec![root.to_owned()]);
    while let Some(folder) = due.pop() {
        // Another writer's hidden folder may come and go.
        let may_be_missing = folder == root
            || folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let entries = list(&folder, room.saturating_add(1))?
            .or(may_be_missing.then(Vec::new))
            .ok_or_else(changed)?;
        let Some(left) = room.checked_sub(entries.len()) else { return Ok(None) };
        room = left;
        let subfolders = entries.iter().filter(|entry| entry.is_own_folder());
        due.extend(subfolders.map(|entry| folder.join(entry.name())));
        tree.push((folder, entries));
    }
    Ok(Some(tree))
}

/// A user's own store.
#[derive(Debug)]
pub(crate) struct PlainStore(pub Arc<dyn Store>);

impl Store for PlainStore {
    fn open(&self, path: &Path) -> io::Result<Option<Arc<dyn Blob>>> {
        self.0.open(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Option<Vec<ListEntry>>> {
        self.0.list(folder)
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn NewBlob>> {
        self.0.create(path)
    }

    fn remove(&self, paths: &[PathBuf]) -> io::Result<()> {
        self.0.remove(paths)
    }

    fn is_remote(&self) -> bool {
        self.0.is_remote()
    }
}

impl Backend for PlainStore {}
