//! Keeps bytes that pass only once, so that they can be read again: in memory while all spools
//! together are small, and else on the disk.

use std::io::{self, Read, Write};

use bytes::Bytes;

use super::Region;
use super::temporary::{self, Temporary};
use crate::base::{
    GrowingBuffer, Lease, Result, Storage, check_cancelled, memory_share, read_some,
};

const HAS_DISK: bool = cfg!(all(feature = "files", not(target_family = "wasm")));
const PASSING_BYTES: usize = 256 << 10;

/// Up to this size, a spool gathers in memory without a lease, and then shares a file with others if it gets none.
fn is_small(len: usize) -> bool {
    len <= memory_share(32).min(4 << 20)
}

/// Where a format may put a buffer whose size the input decides, such as an inflated page.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Budget {
    /// On the heap, since the caller has all the input in memory and wants the tensors there.
    Heap,
    /// In a spool, so that the heap stays within its bound.
    #[default]
    Bounded,
}

impl Budget {
    pub fn spool(self) -> Spool {
        Spool { budget: self, ..Spool::default() }
    }

    /// `len` new, aligned bytes, which `fill` writes.
    pub fn filled(
        self,
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Storage<'static>> {
        let mut lease = SpoolLease::default();
        if self == Self::Heap {
            Storage::filled(len, fill)
        } else if lease.grow_to(len) {
            Storage::filled(len, fill).map(|storage| lease.keeping(storage))
        } else if is_small(len) {
            Ok(temporary::in_shared_file(Storage::filled(len, fill)?.bytes())?.into())
        } else {
            Ok(Temporary::filled(len, fill)?.into())
        }
    }
}

/// A spool's claim on memory. Without a disk there is no bound.
#[derive(Default)]
pub(super) struct SpoolLease(Option<Lease>);

impl SpoolLease {
    /// The same bytes, which count as leased for as long as any of them live.
    fn keeping(self, storage: Storage<'static>) -> Storage<'static> {
        Bytes::from_owner(Leased { storage, _lease: self }).into()
    }

    fn grow_to(&mut self, bytes: usize) -> bool {
        !HAS_DISK || self.0.get_or_insert_with(Lease::of_spool).grow_to(bytes)
    }
}

struct Leased {
    storage: Storage<'static>,
    _lease: SpoolLease,
}

impl AsRef<[u8]> for Leased {
    fn as_ref(&self) -> &[u8] {
        self.storage.bytes()
    }
}

#[derive(Default)]
pub(crate) struct Spool {
    memory: GrowingBuffer,
    lease: SpoolLease,
    /// Once there is a file, it has all the bytes.
    file: Option<Temporary>,
    budget: Budget,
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
            let arrived @ 1.. = read_some(reader, room)? else { break };
            match &mut self.file {
                Some(file) => file.append(&passing[..arrived])?,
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
            (storage, Some(lease)) => lease.keeping(storage),
            (storage, None) => storage,
        })
    }

    /// The bytes, with their lease if they stay in memory.
    fn place(mut self) -> Result<(Storage<'static>, Option<SpoolLease>)> {
        let on_disk = match self.file {
            Some(file) => file.into_bytes(),
            None if self.budget == Budget::Heap => return Ok((self.memory.into_storage()?, None)),
            None if self.lease.grow_to(self.len) => {
                return Ok((self.memory.into_storage()?, Some(self.lease)));
            }
            None => temporary::in_shared_file(self.memory.bytes()),
        };
        Ok((on_disk?.into(), None))
    }

    /// Whether the spool can have `len` bytes in memory. If not, the bytes so far move to a file.
    fn has_memory_for(&mut self, len: usize) -> Result<bool> {
        let needs_lease = self.budget == Budget::Bounded && !is_small(len);
        if self.file.is_none() && needs_lease && !self.lease.grow_to(len) {
            let file = self.file.insert(Temporary::new()?);
            file.append(std::mem::take(&mut self.memory).bytes())?;
            self.lease = SpoolLease::default();
        }
        Ok(self.file.is_none())
    }
}

impl Write for Spool {
    fn write(&mut self, mut bytes: &[u8]) -> io::Result<usize> {
        let (len, goal) = (bytes.len(), self.len + bytes.len());
        check_cancelled()?;
        self.has_memory_for(goal)?;
        match &mut self.file {
            Some(file) => file.append(bytes)?,
            None => self.memory.append(&mut bytes)?,
        }
        self.len = goal;
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
