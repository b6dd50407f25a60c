//! A file as shared bytes, without reading it. The safe twin is a [`Region`](super::Region) of the
//! file, which reads it; docs/performance.md has the figures that earn the difference.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use memmap2::Mmap;

#[derive(Clone)]
pub(crate) struct Mapping(Arc<Mmap>);

impl Mapping {
    /// # Safety
    ///
    /// Nothing may change or shorten the file while this, or any of its bytes, lives.
    pub unsafe fn new(file: &File) -> io::Result<Self> {
        // SAFETY: that is the caller's promise.
        Ok(Self(Arc::new(unsafe { Mmap::map(file) }?)))
    }

    /// Maps all that was written to a temporary file.
    pub(super) fn of_temporary(file: Temporary) -> io::Result<Self> {
        // SAFETY: the file has no name, and its only handle ends here.
        unsafe { Self::new(&file.0) }
    }

    pub fn bytes(&self) -> Bytes {
        Bytes::from_owner(self.clone())
    }

    /// Takes the pages that were read out of this process's memory. They come back if needed.
    pub fn release(&self) {
        // SAFETY: in a shared, read-only map of a file, a dropped page reads as the same bytes.
        #[cfg(unix)]
        let _ = unsafe { self.0.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
    }
}

impl AsRef<[u8]> for Mapping {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// A file that nothing else can reach.
pub(super) struct Temporary(File);

impl Temporary {
    pub fn new() -> io::Result<Self> {
        tempfile::tempfile().map(Self)
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        io::Write::write_all(&mut self.0, bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg_attr(miri, ignore = "Miri maps no files")]
    fn has_the_bytes_that_were_written_also_after_a_release() {
        let written: Vec<u8> = (0..100_000).map(|at| (at % 251) as u8).collect();
        let mut file = Temporary::new().unwrap();
        file.append(&written).unwrap();
        let mapping = Mapping::of_temporary(file).unwrap();
        let bytes = mapping.bytes();
        assert!(bytes == written);
        mapping.release();
        assert!(bytes == written);
    }
}
