//! A regular file as a blob: one version of it, through a handle that it may have to give up.

use std::collections::VecDeque;
use std::fs::{File, Metadata};
use std::io::{self, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use crate::store::{Blob, Version, changed, locked};

/// Far under the least limit that systems set, which is 256.
const MAX_OPEN_FILES: usize = 32;

/// The handles of all blobs, each under its blob's id, with the last that was used at the back.
static OPEN_FILES: Mutex<VecDeque<(u64, Arc<File>)>> = Mutex::new(VecDeque::new());

pub(super) struct DiskFile {
    handle: Handle,
    stat: FileStat,
    /// Standard input may have been read in part.
    start: u64,
}

enum Handle {
    /// A descriptor has no path to open again.
    Kept(Arc<File>),
    Pooled {
        id: u64,
        path: PathBuf,
    },
}

/// What a write to the file changes. A new name or new permissions don't count.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct FileStat {
    len: u64,
    modified: Option<SystemTime>,
    inode: Option<u64>,
}

impl FileStat {
    pub fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let inode = Some(std::os::unix::fs::MetadataExt::ino(metadata));
        #[cfg(not(unix))]
        let inode = None;
        Self { len: metadata.len(), modified: metadata.modified().ok(), inode }
    }

    pub fn version(self) -> Version {
        let modified =
            self.modified.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
        let tag = modified.map(|time| time.as_nanos().to_string());
        Version { len: self.len, tag, second: None, inode: self.inode }
    }
}

impl DiskFile {
    pub fn of_path(file: File, stat: FileStat, path: &Path) -> io::Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (id, path) = (NEXT_ID.fetch_add(1, Ordering::Relaxed), std::path::absolute(path)?);
        keep_open(id, Arc::new(file));
        Ok(Self { handle: Handle::Pooled { id, path }, stat, start: 0 })
    }

    /// The bytes from the descriptor's position on. That moves to the end, as if they had been read.
    pub fn of_descriptor(mut file: File) -> io::Result<Self> {
        let stat = FileStat::of(&file.metadata()?);
        let start = file.stream_position()?.min(stat.len);
        file.seek(SeekFrom::Start(stat.len))?;
        Ok(Self { handle: Handle::Kept(Arc::new(file)), stat, start })
    }

    fn file(&self) -> io::Result<Arc<File>> {
        let (id, path) = match &self.handle {
            Handle::Kept(file) => return Ok(Arc::clone(file)),
            Handle::Pooled { id, path } => (*id, path),
        };
        if let Some(file) = still_open(id) {
            return Ok(file);
        }
        // The path may lead to a pipe by now, which opening would wait for.
        self.check_version(&path.metadata()?)?;
        let file = Arc::new(File::open(path)?);
        keep_open(id, Arc::clone(&file));
        Ok(file)
    }

    fn check_version(&self, now: &Metadata) -> io::Result<()> {
        if FileStat::of(now) != self.stat {
            return Err(changed());
        }
        Ok(())
    }
}

/// The blob's handle, unless others have pushed it out. It then counts as used last.
fn still_open(id: u64) -> Option<Arc<File>> {
    let mut open = locked(&OPEN_FILES);
    let at = open.iter().rposition(|(other, _)| *other == id)?;
    let (_, file) = open.remove(at)?;
    open.push_back((id, Arc::clone(&file)));
    Some(file)
}

fn keep_open(id: u64, file: Arc<File>) {
    let mut open = locked(&OPEN_FILES);
    if open.len() == MAX_OPEN_FILES {
        open.pop_front();
    }
    open.push_back((id, file));
}

impl Drop for DiskFile {
    fn drop(&mut self) {
        if let Handle::Pooled { id, .. } = self.handle {
            locked(&OPEN_FILES).retain(|(other, _)| *other != id);
        }
    }
}

impl Blob for DiskFile {
    fn len(&self) -> u64 {
        self.stat.len - self.start
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.read_each(&mut [(offset, into)].into_iter())
    }

    fn version(&self) -> Option<String> {
        self.stat.version().tag
    }

    fn read_each(&self, reads: &mut dyn Iterator<Item = (u64, &mut [u8])>) -> io::Result<()> {
        let file = self.file()?;
        let outcome = (&mut &mut *reads)
            .try_for_each(|(offset, into)| read_exact_at(&file, into, self.start + offset));
        // A write sets the time before it changes a byte, so a check after the reads covers them.
        self.check_version(&file.metadata()?).and(outcome)
    }
}

/// A file's position is shared with every process that is forked, such as a data loader's workers.
#[cfg(unix)]
fn read_exact_at(file: &File, into: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, into, offset)
}

#[cfg(not(unix))]
fn read_exact_at(mut file: &File, into: &mut [u8], offset: u64) -> io::Result<()> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    file.seek(SeekFrom::Start(offset))?;
    io::Read::read_exact(&mut file, into)
}
