//! Strings as records of a fixed width, so that they are cut and arranged as numbers are.

use std::io::Write;
use std::sync::Mutex;

use byteorder::{ByteOrder, LittleEndian};

use crate::base::{Result, Storage, to_usize};
use crate::store::{Spool, locked};

/// Where a string starts among the texts, and where it ends.
pub(super) const RECORD_LEN: usize = 16;
pub(in crate::bridge) type Record = [u8; RECORD_LEN];

/// The text of the strings that have been decoded, one after another, and its length.
#[derive(Default)]
pub(in crate::bridge) struct Texts(Mutex<(Spool, u64)>);

impl Texts {
    pub fn add(&self, text: &[u8]) -> Result<Record> {
        let (spool, len) = &mut *locked(&self.0);
        spool.write_all(text)?;
        let start = std::mem::replace(len, *len + text.len() as u64);
        Ok(record(start, *len))
    }

    pub fn finish(self) -> Result<Storage<'static>> {
        std::mem::take(&mut locked(&self.0).0).into_storage()
    }
}

pub(in crate::bridge) fn record(start: u64, end: u64) -> Record {
    (u128::from(end) << 64 | u128::from(start)).to_le_bytes()
}

pub(super) fn text_of<'t>(record: &[u8], texts: &'t [u8]) -> &'t [u8] {
    let (start, end) = record.split_at(8);
    texts
        .get(to_usize(LittleEndian::read_u64(start))..to_usize(LittleEndian::read_u64(end)))
        .unwrap_or_default()
}
