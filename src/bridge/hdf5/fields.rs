//! Reads the numbers, addresses and names in a block of a file's structure.

use std::ops::Deref;

use bytes::Bytes;

use super::damaged;
use crate::base::{Result, error, to_usize};

/// The bytes of an address and of a length, which each file chooses.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub address: usize,
    pub length: usize,
}

/// The bytes of a block that have not been read yet. Numbers are little-endian.
#[derive(Clone)]
pub(super) struct Fields {
    bytes: Bytes,
    sizes: Sizes,
}

impl Fields {
    pub fn new(bytes: Bytes, sizes: Sizes) -> Self {
        Self { bytes, sizes }
    }

    pub fn take(&mut self, len: usize) -> Result<Self> {
        if len > self.len() {
            return Err(error!(Malformed, "a block of its structure ends too soon"));
        }
        Ok(Self { bytes: self.bytes.split_to(len), sizes: self.sizes })
    }

    pub fn skip(&mut self, len: usize) -> Result<&mut Self> {
        self.take(len).map(|_| self)
    }

    /// The fields from an offset on.
    pub fn at(&self, offset: usize) -> Result<Self> {
        let mut rest = self.clone();
        rest.skip(offset)?;
        Ok(rest)
    }

    pub fn number(&mut self, len: usize) -> Result<u64> {
        Ok(self.take(len)?.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    pub fn small(&mut self, len: usize) -> Result<usize> {
        self.number(len).map(to_usize)
    }

    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.number(1)? as u8)
    }

    pub fn length(&mut self) -> Result<u64> {
        self.number(self.sizes.length)
    }

    /// A length that may be unlimited.
    pub fn limit(&mut self) -> Result<Option<u64>> {
        self.unless_all_ones(self.sizes.length)
    }

    /// An address that may be undefined.
    pub fn address(&mut self) -> Result<Option<u64>> {
        self.unless_all_ones(self.sizes.address)
    }

    /// An address that must be there.
    pub fn pointer(&mut self) -> Result<u64> {
        self.address()?.ok_or_else(|| damaged("an address"))
    }

    fn unless_all_ones(&mut self, len: usize) -> Result<Option<u64>> {
        Ok(Some(self.number(len)?).filter(|number| *number != u64::MAX >> (64 - 8 * len)))
    }

    /// A name, whose NUL and padding end at a multiple of `alignment`.
    pub fn name(&mut self, alignment: usize) -> Result<String> {
        let name = text_of(until_nul(self));
        self.skip((until_nul(self).len() + 1).next_multiple_of(alignment)).map(|_| name)
    }
}

impl Deref for Fields {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

pub(super) fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|byte| *byte == 0).next().unwrap_or_default()
}

/// Old programs write Latin-1, as which any bytes can be read.
pub(super) fn text_of(bytes: &[u8]) -> String {
    let as_latin_1 = |_| bytes.iter().map(|byte| char::from(*byte)).collect();
    str::from_utf8(bytes).map_or_else(as_latin_1, String::from)
}
