//! The strings of a chunk, which are padded or each behind its length.

use byteorder::{ByteOrder, LittleEndian};

use crate::base::{Result, to_usize};
use crate::bridge::chunked::Element;
use crate::bridge::chunked::compression::{check_len, cut_short, damaged};
use crate::bridge::chunked::texts::{Record, Texts, record};
use crate::bridge::npy::descr::unpadded;
use crate::dtype::DType;

/// `chunk` has been decompressed, and is changed.
pub(super) fn to_records(
    element: Element,
    chunk: &mut [u8],
    texts: &Texts,
    records: &mut [Record],
) -> Result<()> {
    let text = match element.width {
        Some(width) => unpad(element.dtype, width, chunk, records)?,
        None => find_prefixed(element.dtype, chunk, records)?,
    };
    // The records count from the start of the chunk's text, which now follows that of other chunks.
    let start = LittleEndian::read_u64(&texts.add(text)?);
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
        let text = number(&mut rest).and_then(|len| rest.split_off(..len)).ok_or_else(cut_short)?;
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
