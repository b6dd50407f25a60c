//! Bytes that wait on the disk, and are seen through a map. Nothing else can reach such a file, so
//! unlike an input it can't change under its map.
#![allow(unsafe_code)]

mod shared_file;

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};

use bytes::Bytes;
use memmap2::{Mmap, MmapMut};

use crate::base::{Error, Result};

/// A file without a name. It is buffered, since some append an element at a time.
pub(super) struct Temporary(BufWriter<File>);

impl Temporary {
    pub fn new() -> Result<Self> {
        let file = tempfile::tempfile().map_err(in_temporary_folder)?;
        Ok(Self(BufWriter::with_capacity(64 << 10, file)))
    }

    /// `len` bytes, which `fill` writes in place.
    pub fn filled(len: usize, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Bytes> {
        let mut map = Self::zeroed(len)?;
        fill(&mut map)?;
        Ok(Bytes::from_owner(map))
    }

    pub fn zeroed(len: usize) -> Result<MmapMut> {
        let file = tempfile::tempfile().map_err(in_temporary_folder)?;
        // On a full disk, a store into a hole of the map would end the process.
        let mut zeros = io::BufReader::with_capacity(1 << 20, io::repeat(0).take(len as u64));
        io::copy(&mut zeros, &mut &file).map_err(in_temporary_folder)?;
        // SAFETY: the file has no name, and its only handle ends here.
        unsafe { MmapMut::map_mut(&file) }.map_err(in_temporary_folder)
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.write_all(bytes).map_err(in_temporary_folder)
    }

    /// All that was appended.
    pub fn into_bytes(mut self) -> Result<Bytes> {
        self.0.flush().map_err(in_temporary_folder)?;
        // SAFETY: the file has no name, and its only handle ends here.
        unsafe { Mmap::map(self.0.get_ref()) }.map(Bytes::from_owner).map_err(in_temporary_folder)
    }
}

/// A copy of a few bytes that takes no heap and no file of its own, and is aligned for every dtype.
pub(super) fn in_shared_file(bytes: &[u8]) -> Result<Bytes> {
    shared_file::append(bytes).map_err(in_temporary_folder)
}

/// Names the folder, so that a full one isn't taken for the input's or the output's fault.
fn in_temporary_folder(error: io::Error) -> Error {
    let folder = tempfile::env::temp_dir();
    Error::from(error).in_file(Some(&format!("a temporary file in {}", folder.display())))
}

#[test]
fn a_file_has_the_bytes_that_were_appended_or_filled_in() {
    let written: Vec<u8> = (0..100_000).map(|at| (at % 251) as u8).collect();
    let mut file = Temporary::new().unwrap();
    file.append(&written).unwrap();
    assert!(file.into_bytes().unwrap() == written);

    let filled = Temporary::filled(written.len(), |mut into| Ok(into.write_all(&written)?));
    assert!(filled.unwrap() == written);
}
