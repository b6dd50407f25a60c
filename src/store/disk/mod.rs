//! The machine's own file system, with its pipes and its standard streams.

mod file;
mod links;
mod listing;
mod new_file;
mod new_folder;
mod renaming;
mod reserve;

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use file::{DiskFile, FileStat};
use new_file::NewFile;

use super::backend::{Backend, OpenFile, Renaming, Tree, walk};
use super::{Blob, ListEntry, NewBlob, Store, TEMPORARY_PREFIX, Version, no_regular_file, url};

/// The file system, which is the store that files are in unless you name another.
///
/// A file that changes while it is read gives an error. A few files are open at a time, however many
/// blobs live. A new file is written beside its place, as `.tensorwire-…`, and then renamed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Disk {
    /// What messages call the standard stream that the path `-` stands for, if it does.
    pub(crate) dash: Option<&'static str>,
    pub(crate) follows_links: bool,
    pub(crate) syncs: bool,
    /// There is one only if the caller has promised what mapping needs.
    map: Option<fn(&File) -> io::Result<memmap2::Mmap>>,
}

/// A smaller file is never mapped, since a process can have only so many maps.
const MIN_MAPPED_BYTES: u64 = 1 << 20;

impl Disk {
    /// The file system, with the defaults of [`OpenOptions`](crate::OpenOptions) and
    /// [`SaveOptions`](crate::SaveOptions).
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether what is written to the path, or for `-` to standard output, would reach a terminal.
    pub fn is_terminal(path: impl AsRef<Path>) -> bool {
        let path = path.as_ref();
        if path == Path::new("-") {
            return io::stdout().is_terminal();
        }
        // Opening a named pipe would wait for its other end.
        #[cfg(unix)]
        if !path
            .metadata()
            .is_ok_and(|file| std::os::unix::fs::FileTypeExt::is_char_device(&file.file_type()))
        {
            return false;
        }
        File::options().write(true).open(path).is_ok_and(|file| file.is_terminal())
    }

    /// # Safety
    ///
    /// Nothing may change or shorten a file of this store while any of its bytes live.
    #[allow(unsafe_code)]
    pub(crate) unsafe fn set_map(&mut self, map: bool) {
        // SAFETY: that is the caller's promise.
        self.map = map.then_some(|file| unsafe { memmap2::Mmap::map(file) });
    }

    pub(super) fn is_dash(&self, path: &Path) -> bool {
        self.dash.is_some() && path == Path::new("-")
    }
}

impl Store for Disk {
    fn open(&self, path: &Path) -> io::Result<Option<Arc<dyn Blob>>> {
        Ok(self.open_as_of(path, None)?.map(|file| file.blob))
    }

    fn list(&self, folder: &Path) -> io::Result<Option<Vec<ListEntry>>> {
        url::refuse(folder)?;
        if self.is_dash(folder) { Ok(None) } else { listing::entries(folder, usize::MAX) }
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn NewBlob>> {
        self.create_like(&links::end(path)?, path)
    }

    fn remove(&self, paths: &[PathBuf]) -> io::Result<()> {
        // After a crash, the old files must not be gone while the new ones lack their names.
        paths.first().map_or(Ok(()), |first| sync_folder_of(first))?;
        paths.iter().try_for_each(|path| unless_missing(fs::remove_file(path)).map(drop))
    }
}

impl Backend for Disk {
    fn now(&self) -> Option<SystemTime> {
        cfg!(not(target_family = "wasm")).then(SystemTime::now)
    }

    fn open_as_of(&self, path: &Path, time: Option<SystemTime>) -> io::Result<Option<OpenFile>> {
        if self.is_dash(path) {
            let blob = Arc::new(DiskFile::of_descriptor(duplicate(io::stdin())?)?);
            return Ok(Some(OpenFile { version: Version::of_blob(&*blob), blob }));
        }
        let Some(metadata) = unless_missing(path.metadata())? else { return Ok(None) };
        // Opening a pipe would wait for its writer.
        if !metadata.is_file() {
            return Err(no_regular_file());
        }
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        listing::check_not_newer(&metadata, time)?;
        let stat = FileStat::of(&metadata);
        // What can't be mapped, on some file systems or in too little address space, is read.
        let map = self.map.filter(|_| metadata.len() >= MIN_MAPPED_BYTES);
        let blob: Arc<dyn Blob> = match map.and_then(|map| map(&file).ok()) {
            Some(map) => Arc::new(Bytes::from_owner(map)),
            None if links::is_descriptor(path) => Arc::new(DiskFile::of_descriptor(file)?),
            None => Arc::new(DiskFile::of_path(file, stat, path)?),
        };
        Ok(Some(OpenFile { blob, version: stat.version() }))
    }

    fn check_unchanged(&self, path: &Path, time: Option<SystemTime>) -> io::Result<()> {
        listing::check_unchanged(path, time)
    }

    fn list_tree(&self, root: &Path, most: usize) -> io::Result<Option<Tree>> {
        walk(root, most, listing::entries)
    }

    fn list_some(&self, folder: &Path, most: usize) -> io::Result<Vec<ListEntry>> {
        Ok(listing::entries(folder, most)?.unwrap_or_default())
    }

    fn describe(&self, path: &Path) -> String {
        self.dash.filter(|_| self.is_dash(path)).map_or_else(|| url::describe(path), Into::into)
    }

    fn identity(&self, path: &Path) -> Option<PathBuf> {
        if self.is_dash(path) { Path::new("/dev/stdin") } else { path }.canonicalize().ok()
    }

    fn confine(&self, input: &Path, path: &Path) -> io::Result<PathBuf> {
        if self.is_dash(input) || links::is_descriptor(input) {
            let why = "an open descriptor has no folder to look in; name the input by its path";
            return Err(io::Error::new(ErrorKind::Unsupported, why));
        }
        if self.follows_links { Ok(path.into()) } else { links::confined(input, path) }
    }

    fn is_stream(&self, path: &Path) -> bool {
        let metadata = match self.is_dash(path) {
            true => duplicate(io::stdin()).and_then(|stdin| stdin.metadata()),
            false => path.metadata(),
        };
        // The kernel's own files say that they are empty.
        metadata.is_ok_and(|own| !own.is_dir() && (!own.is_file() || own.len() == 0))
    }

    fn read_stream(&self, path: &Path) -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(if self.is_dash(path) { duplicate(io::stdin()) } else { File::open(path) }?))
    }

    fn create_like(&self, path: &Path, like: &Path) -> io::Result<Box<dyn NewBlob>> {
        Ok(Box::new(NewFile::create(path, like, self)?))
    }

    fn renaming(&self) -> Option<&dyn Renaming> {
        Some(self)
    }

    fn write_stream(&self, path: &Path) -> io::Result<Option<Box<dyn Write + Send>>> {
        url::refuse(path)?;
        let is_stdout =
            |link: &Path| ["/dev/fd/1", "/proc/self/fd/1"].map(Path::new).contains(&link);
        // A descriptor's file is someone's open stream, and is not ours to replace.
        let file = match links::chain(path)?.iter().find(|link| links::is_descriptor(link)) {
            _ if self.is_dash(path) => duplicate(io::stdout())?,
            Some(link) if is_stdout(link) => duplicate(io::stdout())?,
            Some(_) => File::options().append(true).open(path)?,
            None if path.metadata().is_ok_and(|existing| !existing.is_file()) => {
                File::options().write(true).open(path)?
            }
            None => return Ok(None),
        };
        let must_sync = self.syncs && file.metadata()?.is_file();
        Ok(Some(if must_sync { Box::new(SyncedOnFlush(file)) } else { Box::new(file) }))
    }
}

struct SyncedOnFlush(File);

impl Write for SyncedOnFlush {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.sync_all()
    }
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

/// Waits until the names in a file's folder are on the disk. Only Unix can open a folder for that.
fn sync_folder_of(path: &Path) -> io::Result<()> {
    match std::path::absolute(path)?.parent() {
        Some(folder) if cfg!(unix) => File::open(folder)?.sync_all(),
        _ => Ok(()),
    }
}

/// A standard stream as a file: without a buffer, and able to tell what it is.
#[cfg(unix)]
fn duplicate(stream: impl std::os::fd::AsFd) -> io::Result<File> {
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}

#[cfg(windows)]
fn duplicate(stream: impl std::os::windows::io::AsHandle) -> io::Result<File> {
    Ok(stream.as_handle().try_clone_to_owned()?.into())
}

#[cfg(not(any(unix, windows)))]
fn duplicate<S>(_: S) -> io::Result<File> {
    Err(ErrorKind::Unsupported.into())
}
