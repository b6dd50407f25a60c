//! Bytes that have a CRC-32, which is computed while they are read for their use.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crc32fast::Hasher;

use super::{Blob, Region, locked};
use crate::base::{Result, error, threads, to_usize};

const STEP_BYTES: usize = 256 << 10;
const LONG_BYTES: usize = 32 << 10;

/// A read that reaches the last byte fails unless all the bytes have the checksum. A reader that
/// stops sooner must call [`verify`](Self::verify).
pub(crate) struct Checksummed {
    region: Region<'static>,
    expected: u32,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// How many of the first bytes have been hashed, and their hash.
    hashed: u64,
    hasher: Hasher,
    /// Long runs that threads have read ahead of that, by their starts, with their lengths and hashes.
    later: BTreeMap<u64, (u64, Hasher)>,
}

impl Progress {
    /// Takes in the later runs that now follow on.
    fn catch_up(&mut self) {
        while let Some(run) = self.later.first_entry().filter(|run| *run.key() <= self.hashed) {
            let (start, (len, hasher)) = run.remove_entry();
            if start == self.hashed {
                self.hasher.combine(&hasher);
                self.hashed += len;
            }
        }
    }

    /// `bytes` start at or before the first that has not been hashed, or else are of no use.
    fn add(&mut self, offset: u64, bytes: &[u8]) {
        let seen = self.hashed.checked_sub(offset);
        if let Some(new) = seen.and_then(|seen| bytes.get(to_usize(seen)..)) {
            self.hasher.update(new);
            self.hashed += new.len() as u64;
        }
        self.catch_up();
    }
}

impl Checksummed {
    /// Bytes in memory are verified now, so that tensors can share them.
    pub fn wrap<'a>(region: Region<'a>, expected: u32) -> Result<Region<'a>> {
        if let Some(storage) = region.in_memory() {
            return compare(crc32fast::hash(storage.bytes()), expected).map(|()| region);
        }
        let checksummed =
            Self { region: region.into_owned()?, expected, progress: Mutex::default() };
        Ok(Region::of_checksummed(Arc::new(checksummed)))
    }

    /// Reads what has not been hashed yet.
    pub fn verify(&self) -> Result<()> {
        let mut progress = locked(&self.progress);
        let mut buffer = Vec::new();
        self.region.will_read(progress.hashed..self.len());
        while progress.hashed < self.len() {
            let (start, end) = (progress.hashed, progress.later.keys().next().copied());
            buffer.resize(STEP_BYTES.min(to_usize(end.unwrap_or(self.len()) - start)), 0);
            self.region.read_at(start, &mut buffer)?;
            progress.add(start, &buffer);
        }
        compare(progress.hasher.clone().finalize(), self.expected)
    }

    fn hash(&self, offset: u64, bytes: &[u8]) {
        if bytes.len() < LONG_BYTES || threads() == 1 {
            return locked(&self.progress).add(offset, bytes);
        }
        let mut hasher = Hasher::new();
        hasher.update(bytes);
        let mut progress = locked(&self.progress);
        progress.later.insert(offset, (bytes.len() as u64, hasher));
        progress.catch_up();
        progress.add(offset, bytes);
    }
}

fn compare(actual: u32, expected: u32) -> Result<()> {
    if actual != expected {
        return Err(error!(Malformed, "its bytes fail their checksum, so the file is damaged"));
    }
    Ok(())
}

impl Blob for Checksummed {
    fn len(&self) -> u64 {
        self.region.len()
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.region.read_at(offset, into)?;
        self.hash(offset, into);
        if offset + into.len() as u64 == self.len() {
            self.verify()?;
        }
        Ok(())
    }

    fn will_read(&self, range: Range<u64>) {
        self.region.will_read(range);
    }

    fn is_remote(&self) -> bool {
        self.region.is_remote()
    }
}
