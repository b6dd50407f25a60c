//! A stretch of bytes that can be read at any place, any number of times, and is cheap to hold.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use super::spool::Lease;
use crate::base::{Result, Storage, copy_payload, truncated};

#[derive(Clone)]
pub(crate) struct Region<'a>(Place<'a>);

#[derive(Clone)]
enum Place<'a> {
    /// Spooled bytes hold a share of the memory for spools.
    Memory(Storage<'a>, Option<Arc<Lease>>),
    File {
        file: Arc<File>,
        start: u64,
        len: usize,
    },
}

impl<'a> Region<'a> {
    pub fn of_file(file: File, start: u64, len: usize) -> Self {
        Self(Place::File { file: Arc::new(file), start, len })
    }

    pub(super) fn leased(storage: Storage<'a>, lease: Lease) -> Self {
        Self(Place::Memory(storage, Some(Arc::new(lease))))
    }

    pub fn len(&self) -> usize {
        match &self.0 {
            Place::Memory(storage, _) => storage.len(),
            Place::File { len, .. } => *len,
        }
    }

    /// The bytes, if they need no reading.
    pub fn in_memory(&self) -> Option<&Storage<'a>> {
        match &self.0 {
            Place::Memory(storage, _) => Some(storage),
            Place::File { .. } => None,
        }
    }

    /// A range that an input claims to have.
    pub fn claim(&self, offset: usize, len: usize) -> Result<Self> {
        Ok(Self(match &self.0 {
            Place::Memory(storage, lease) => {
                Place::Memory(storage.clone().claim(offset, len)?, lease.clone())
            }
            _ if offset.saturating_add(len) > self.len() => {
                return Err(truncated(self.len(), offset.saturating_add(len)));
            }
            Place::File { file, start, .. } => {
                Place::File { file: Arc::clone(file), start: start + offset as u64, len }
            }
        }))
    }

    /// All the bytes: shared if they are in memory, else read to an aligned place.
    pub fn load(&self) -> Result<Storage<'a>> {
        match self.in_memory() {
            Some(storage) => Ok(storage.clone()),
            None => Storage::filled(self.len(), |out| Ok(self.reader().read_exact(out)?)),
        }
    }

    /// The same bytes in a region that borrows nothing: a copy only if these are borrowed.
    pub fn into_owned(self) -> Result<Region<'static>> {
        Ok(Region(match self.0 {
            Place::Memory(storage, lease) => Place::Memory(storage.shared_at(1)?, lease),
            Place::File { file, start, len } => Place::File { file, start, len },
        }))
    }

    pub fn reader(&self) -> RegionReader<'a> {
        RegionReader { region: self.clone(), position: 0 }
    }
}

impl<'a> From<Storage<'a>> for Region<'a> {
    fn from(storage: Storage<'a>) -> Self {
        Self(Place::Memory(storage, None))
    }
}

/// It has no buffer.
pub(crate) struct RegionReader<'a> {
    region: Region<'a>,
    position: usize,
}

impl RegionReader<'_> {
    pub fn read_at(&mut self, offset: usize, out: &mut [u8]) -> Result<()> {
        self.position = offset;
        Ok(self.read_exact(out)?)
    }
}

impl Read for RegionReader<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let position = self.position.min(self.region.len());
        let len = out.len().min(self.region.len() - position);
        let out = &mut out[..len];
        match &self.region.0 {
            Place::Memory(storage, _) => copy_payload(out, &storage.bytes()[position..][..len]),
            Place::File { file, start, .. } => {
                read_exact_at(file, out, start + position as u64).map_err(|error| {
                    match error.kind() {
                        io::ErrorKind::UnexpectedEof => io::Error::new(
                            error.kind(),
                            "the file has become shorter since it was opened",
                        ),
                        _ => error,
                    }
                })?;
            }
        }
        self.position += len;
        Ok(len)
    }
}

/// A file's position is shared with every process that is forked, such as a data loader's workers.
#[cfg(unix)]
fn read_exact_at(file: &File, out: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, out, offset)
}

#[cfg(not(unix))]
fn read_exact_at(mut file: &File, out: &mut [u8], offset: u64) -> io::Result<()> {
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = TURN.lock();
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(out)
}

impl Seek for RegionReader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(offset) => (self.region.len() as u64).checked_add_signed(offset),
            SeekFrom::Current(offset) => (self.position as u64).checked_add_signed(offset),
        };
        let position = position.and_then(|position| usize::try_from(position).ok());
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position as u64)
    }
}
