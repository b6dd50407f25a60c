//! Strings as records of a fixed width, so that they are cut and arranged as numbers are.

use std::io::Write;
use std::sync::Mutex;

use byteorder::{ByteOrder, LittleEndian};

use crate::base::{Result, Storage, to_usize};
use crate::bridge::npy::descr::unpadded;
use crate::bridge::zarr::compression::{check_len, damaged};
use crate::bridge::zarr::elements::Element;
use crate::dtype::DType;
use crate::store::{Spool, locked};

/// Where a string starts among the texts, and where it ends.
pub(super) const RECORD_LEN: usize = 16;
type Record = [u8; RECORD_LEN];

/// The bytes of the strings that have been decoded, and how many they are.
#[derive(Default)]
pub(super) struct Texts(Mutex<(Spool, u64)>);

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

fn record(start: u64, end: u64) -> Record {
    (u128::from(end) << 64 | u128::from(start)).to_le_bytes()
}

pub(super) fn text_of<'t>(record: &[u8], texts: &'t [u8]) -> &'t [u8] {
    let (start, end) = record.split_at(8);
    texts
        .get(to_usize(LittleEndian::read_u64(start))..to_usize(LittleEndian::read_u64(end)))
        .unwrap_or_default()
}

/// `chunk` has been decompressed, and is changed.
pub(super) fn to_records(
    element: Element,
    chunk: &mut [u8],
    texts: &Texts,
    records: &mut [u8],
) -> Result<()> {
    let records = records.as_chunks_mut::<RECORD_LEN>().0;
    let start = match element.width {
        Some(width) => unpad(element.dtype, width, chunk, records)?,
        None => find_prefixed(element.dtype, chunk, records)?,
    };
    let start = LittleEndian::read_u64(&texts.add(start)?);
    for own in records {
        *own =
            (u128::from_le_bytes(*own) + u128::from_le_bytes(record(start, start))).to_le_bytes();
    }
    Ok(())
}

/// The count, and then each string behind its length.
fn find_prefixed<'c>(dtype: DType, chunk: &'c [u8], records: &mut [Record]) -> Result<&'c [u8]> {
    let mut rest = chunk;
    let number =
        |rest: &mut &[u8]| rest.split_off(..4).map(|len| to_usize(LittleEndian::read_u32(len)));
    if number(&mut rest) != Some(records.len()) {
        return Err(damaged(format_args!("it doesn't have {} strings", records.len())));
    }
    for own in records {
        let text = number(&mut rest)
            .and_then(|len| rest.split_off(..len))
            .ok_or_else(|| damaged("it is cut short"))?;
        if dtype == DType::String {
            str::from_utf8(text).map_err(|_| damaged("a string is not UTF-8"))?;
        }
        let end = (chunk.len() - rest.len()) as u64;
        *own = record(end - text.len() as u64, end);
    }
    check_len(chunk.len(), chunk.len() - rest.len()).map(|()| chunk)
}

/// Strings of one width, less the NULs at their ends. UTF-8 is never longer than the UTF-32 that it replaces.
fn unpad<'c>(
    dtype: DType,
    width: usize,
    chunk: &'c mut [u8],
    records: &mut [Record],
) -> Result<&'c [u8]> {
    let mut text = Vec::new();
    for (index, (padded, own)) in chunk.chunks_exact_mut(width).zip(records).enumerate() {
        let len = unpadded(padded, dtype, false, &mut text)?.len();
        if dtype == DType::String {
            padded.split_at_mut(len).0.copy_from_slice(&text);
        }
        *own = record((index * width) as u64, (index * width + len) as u64);
    }
    Ok(chunk)
}
