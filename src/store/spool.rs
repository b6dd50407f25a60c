//! Keeps bytes that pass only once, so that they can be read again: in memory while all spools
//! together are small, and else on the disk.

use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;

use super::Region;
use crate::base::{Arriving, Result, Storage};

/// For all the spools of a process. Without a disk there is no bound.
const MEMORY_BYTES: usize = if cfg!(feature = "files") { 16 << 20 } else { isize::MAX as usize };
/// Up to this size, a spool gathers in memory even so, and then shares a file with others.
const SMALL_BYTES: usize = 4 << 20;
const PASSING_BYTES: usize = 256 << 10;

static LEASED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// A share of [`MEMORY_BYTES`].
#[derive(Default)]
pub(super) struct Lease(usize);

impl Lease {
    fn grow_to(&mut self, bytes: usize) -> bool {
        let more = bytes.saturating_sub(self.0);
        let grown = |all: usize| all.checked_add(more).filter(|all| *all <= MEMORY_BYTES);
        let has_grown =
            LEASED_BYTES.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grown).is_ok();
        self.0 += if has_grown { more } else { 0 };
        has_grown
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        LEASED_BYTES.fetch_sub(self.0, Ordering::Relaxed);
    }
}

struct Leased {
    storage: Storage<'static>,
    _lease: Lease,
}

impl AsRef<[u8]> for Leased {
    fn as_ref(&self) -> &[u8] {
        self.storage.bytes()
    }
}

#[derive(Default)]
pub(crate) struct Spool {
    memory: Arriving,
    lease: Lease,
    /// Once there is one, it has all the bytes.
    file: Option<disk::Temporary>,
    len: usize,
}

impl Spool {
    /// Takes bytes until it has `goal` in all, or the reader ends.
    pub fn read_from(&mut self, reader: &mut dyn Read, goal: usize) -> Result<()> {
        let mut passing = Vec::new();
        while self.len < goal {
            let room = match self.has_memory_for(goal.min(self.len + PASSING_BYTES))? {
                true => self.memory.room(goal)?,
                false => {
                    passing.resize(PASSING_BYTES.min(goal - self.len), 0);
                    &mut passing
                }
            };
            let arrived = match reader.read(room) {
                Ok(0) => break,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
                arrived => arrived?,
            };
            match &mut self.file {
                Some(file) => file.append(&passing[..arrived]).map_err(disk::blamed)?,
                None => self.memory.grow(arrived),
            }
            self.len += arrived;
        }
        Ok(())
    }

    /// What is loaded from the region is the caller's, and no longer counts as a spool's memory.
    pub fn finish(self) -> Result<Region<'static>> {
        Ok(match self.place()? {
            (storage, Some(lease)) => Region::leased(storage, lease),
            (storage, None) => storage.into(),
        })
    }

    /// The bytes count as a spool's memory for as long as any of them live.
    pub fn into_storage(self) -> Result<Storage<'static>> {
        Ok(match self.place()? {
            (storage, Some(_lease)) => Bytes::from_owner(Leased { storage, _lease }).into(),
            (storage, None) => storage,
        })
    }

    /// The bytes, with their lease if they stay in memory.
    fn place(mut self) -> Result<(Storage<'static>, Option<Lease>)> {
        let on_disk = match self.file {
            Some(file) => disk::mapped(file),
            None if self.lease.grow_to(self.len) => {
                return Ok((self.memory.into_storage()?, Some(self.lease)));
            }
            None => disk::shelved(self.memory.bytes()),
        };
        Ok((on_disk.map_err(disk::blamed)?.into(), None))
    }

    /// If it hasn't, the bytes so far move to a file.
    fn has_memory_for(&mut self, len: usize) -> Result<bool> {
        if self.file.is_none() && len > SMALL_BYTES && !self.lease.grow_to(len) {
            let file = self.file.insert(disk::Temporary::new().map_err(disk::blamed)?);
            file.append(std::mem::take(&mut self.memory).bytes()).map_err(disk::blamed)?;
            self.lease = Lease::default();
        }
        Ok(self.file.is_none())
    }
}

impl Write for Spool {
    fn write(&mut self, mut bytes: &[u8]) -> io::Result<usize> {
        let (len, goal) = (bytes.len(), self.len + bytes.len());
        self.has_memory_for(goal)?;
        match &mut self.file {
            Some(file) => file.append(bytes).map_err(disk::blamed)?,
            None => self.memory.append(&mut bytes)?,
        }
        self.len = goal;
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(feature = "files")]
mod disk {
    use std::io;

    use bytes::Bytes;

    use super::super::Mapping;
    pub(super) use super::super::mapping::Temporary;
    pub(super) use super::super::shelf::shelved;
    use crate::base::Error;

    pub fn mapped(file: Temporary) -> io::Result<Bytes> {
        Ok(Mapping::of_temporary(file)?.bytes())
    }

    /// So that a full folder for temporary files isn't taken for the input's or the output's fault.
    pub fn blamed(error: io::Error) -> Error {
        let folder = tempfile::env::temp_dir();
        Error::from(error).in_file(Some(&format!("a temporary file in {}", folder.display())))
    }
}

/// Never reached: memory has no bound here.
#[cfg(not(feature = "files"))]
mod disk {
    use std::io::ErrorKind::Unsupported;
    use std::io::{self};

    use bytes::Bytes;

    use crate::base::Error;

    pub enum Temporary {}

    impl Temporary {
        pub fn new() -> io::Result<Self> {
            Err(Unsupported.into())
        }

        pub fn append(&mut self, _: &[u8]) -> io::Result<()> {
            match *self {}
        }
    }

    pub fn mapped(file: Temporary) -> io::Result<Bytes> {
        match file {}
    }

    pub fn shelved(_: &[u8]) -> io::Result<Bytes> {
        Err(Unsupported.into())
    }

    pub fn blamed(error: io::Error) -> Error {
        error.into()
    }
}
