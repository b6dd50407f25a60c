//! A file as shared bytes, without reading it. The safe twin is `fs::read`, which small files get;
//! docs/performance.md has the figures that earn the difference.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::sync::Arc;

use memmap2::Mmap;
use tensorwire::bytes::Bytes;

#[derive(Clone)]
pub struct Mapping(Arc<Mmap>);

impl Mapping {
    pub fn new(file: &File) -> io::Result<Self> {
        // SAFETY: the bytes must not change while they are mapped. This program writes a regular
        // file only as a new one that then takes the name, so it never changes an input. That no
        // other program does is a condition of use, which docs/command.md states.
        Ok(Self(Arc::new(unsafe { Mmap::map(file) }?)))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn has_the_bytes_that_reading_gives_also_after_a_release() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, (0..100_000).map(|at| (at % 251) as u8).collect::<Vec<_>>()).unwrap();
        let mapping = Mapping::new(file.as_file()).unwrap();
        let bytes = mapping.bytes();
        assert!(bytes == std::fs::read(&file).unwrap());
        mapping.release();
        assert!(bytes == std::fs::read(&file).unwrap());
    }
}
