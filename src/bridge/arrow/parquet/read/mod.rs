//! Reads Parquet. The `parquet` crate parses the schema and decodes values. The footer and the pages
//! are read here, since the crate allocates what they state, and holds a row of any size.

mod columns;
mod coverage;
mod deltas;
mod file;
mod footer;
mod general;
mod indexes;
mod int96;
mod levels;
mod lists;
mod open;
mod pages;
mod table;

pub(super) use open::ParquetReader;
pub(super) use {columns::Column, file::File, footer::Chunk, table::RowGroups};

use crate::base::{Result, error};

fn size<T: TryFrom<i64>>(stated: i64) -> Result<T> {
    stated.try_into().map_err(|_| error!(Malformed, "it states the size {stated}"))
}

/// The value of `width` bits, at most 64, that is the `index`th of those packed in `bytes`, lowest
/// bits first. Padding may be missing at the end, and counts as zeros.
fn packed_value(bytes: &[u8], width: usize, index: usize) -> u64 {
    let (start, shift) = (index * width / 8, index * width % 8);
    let covering = bytes.iter().skip(start).take((shift + width).div_ceil(8));
    let word = covering.rfold(0u128, |word, byte| word << 8 | u128::from(*byte));
    ((word >> shift) & ((1 << width) - 1)) as u64
}
