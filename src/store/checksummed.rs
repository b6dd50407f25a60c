//! Bytes that have a CRC-32, which is computed while they are read for their use.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crc32fast::Hasher;

use super::{Blob, Region, locked};
use crate::base::{Result, error, to_usize};

const STEP_BYTES: usize = 256 << 10;

/// A read that reaches the last byte fails unless all the bytes have the checksum. A reader that
/// stops sooner must call [`verify`](Self::verify).
pub(crate) struct Checksummed {
    region: Region<'static>,
    expected: u32,
    /// How many of the first bytes have been hashed, and their hash.
    progress: Mutex<(u64, Hasher)>,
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
        let (hashed, hasher) = &mut *locked(&self.progress);
        let mut buffer = vec![0; STEP_BYTES.min(to_usize(self.len() - *hashed))];
        self.region.will_read(*hashed..self.len());
        while *hashed < self.len() {
            buffer.truncate(to_usize(self.len() - *hashed));
            self.region.read_at(*hashed, &mut buffer)?;
            hasher.update(&buffer);
            *hashed += buffer.len() as u64;
        }
        compare(hasher.clone().finalize(), self.expected)
    }

    fn hash(&self, offset: u64, bytes: &[u8]) {
        let (hashed, hasher) = &mut *locked(&self.progress);
        if let Some(new) = hashed.checked_sub(offset).and_then(|seen| bytes.get(to_usize(seen)..)) {
            hasher.update(new);
            *hashed += new.len() as u64;
        }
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
