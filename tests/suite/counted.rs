//! A blob that tells how it was read.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use tensorwire::store::Blob;

pub struct Counted {
    bytes: Bytes,
    is_remote: bool,
    reads: AtomicU64,
    bytes_read: AtomicU64,
    fails_at: AtomicU64,
}

impl Counted {
    pub fn local(bytes: Vec<u8>) -> Arc<Self> {
        Self::new(bytes, false)
    }

    pub fn remote(bytes: Vec<u8>) -> Arc<Self> {
        Self::new(bytes, true)
    }

    fn new(bytes: Vec<u8>, is_remote: bool) -> Arc<Self> {
        let [reads, bytes_read, fails_at] = [0, 0, u64::MAX].map(AtomicU64::new);
        Arc::new(Self { bytes: bytes.into(), is_remote, reads, bytes_read, fails_at })
    }

    pub fn reads(&self) -> u64 {
        self.reads.load(Ordering::Relaxed)
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }

    /// Counts bytes anew, and fails once it has given so many.
    pub fn fail_after(&self, bytes: u64) {
        self.bytes_read.store(0, Ordering::Relaxed);
        self.fails_at.store(bytes, Ordering::Relaxed);
    }
}

impl Blob for Counted {
    fn len(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.reads.fetch_add(1, Ordering::Relaxed);
        let before = self.bytes_read.fetch_add(into.len() as u64, Ordering::Relaxed);
        if before >= self.fails_at.load(Ordering::Relaxed) {
            return Err(io::Error::other("the network is down"));
        }
        self.bytes.read_at(offset, into)
    }

    fn is_remote(&self) -> bool {
        self.is_remote
    }
}
