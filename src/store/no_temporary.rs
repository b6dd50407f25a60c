//! Stands in for temporary files where there is no disk. A spool's memory has no bound there, so
//! nothing here is reached.

use bytes::Bytes;

use crate::base::{Result, error};

pub(super) enum Temporary {}

impl Temporary {
    pub fn new() -> Result<Self> {
        Err(error!(OutOfMemory, "the bytes fit no memory, and there is no disk"))
    }

    pub fn filled(_: usize, _: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Bytes> {
        Self::new()?.into_bytes()
    }

    #[cfg(feature = "files")]
    pub fn zeroed(_: usize) -> Result<memmap2::MmapMut> {
        match Self::new()? {}
    }

    pub fn append(&mut self, _: &[u8]) -> Result<()> {
        match *self {}
    }

    pub fn into_bytes(self) -> Result<Bytes> {
        match self {}
    }
}

pub(super) fn in_shared_file(_: &[u8]) -> Result<Bytes> {
    Temporary::new()?.into_bytes()
}
