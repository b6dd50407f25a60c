//! The delta encodings, which state counts and lengths of their own that the crate would allocate.

use std::io::Write;

use bytes::Bytes;
use parquet::basic::{Encoding, Type};
use parquet::schema::types::ColumnDescriptor;

use super::packed_value;
use super::pages::PageParts;
use crate::base::{Error, Result, error, leb128, to_usize};
use crate::store::Budget;

const MAX_BLOCK: u64 = 1 << 16;

fn damaged() -> Error {
    error!(Malformed, "a page's deltas are damaged")
}

/// The same page, if its counts are sound. Strings that share prefixes are written out in full, once
/// `count_strings` has accepted their bytes.
pub(super) fn checked(
    page: PageParts,
    column: &ColumnDescriptor,
    count_strings: impl FnMut(usize) -> Result<()>,
    budget: Budget,
) -> Result<PageParts> {
    match page.encoding {
        _ if page.values.is_empty() => Ok(page),
        Encoding::DELTA_BINARY_PACKED | Encoding::DELTA_LENGTH_BYTE_ARRAY => {
            Deltas::new(&page.values, page.count).and_then(Deltas::rest).ok_or_else(damaged)?;
            Ok(page)
        }
        Encoding::DELTA_BYTE_ARRAY => {
            let values =
                expanded(&page, column.physical_type() == Type::BYTE_ARRAY, count_strings, budget)?;
            Ok(PageParts { encoding: Encoding::PLAIN, values, ..page })
        }
        _ => Ok(page),
    }
}

/// The plain form, in which a value follows its length if it `has_lengths`.
fn expanded(
    page: &PageParts,
    has_lengths: bool,
    mut count_strings: impl FnMut(usize) -> Result<()>,
    budget: Budget,
) -> Result<Bytes> {
    let parse = || {
        let prefixes = Deltas::new(&page.values, page.count)?;
        let suffixes = Deltas::new(prefixes.clone().rest()?, page.count)?;
        Some((prefixes.zip(suffixes.clone()), suffixes.rest()?))
    };
    let (lens, mut suffixes) = parse().ok_or_else(damaged)?;
    let lens = lens.map(|(prefix, suffix)| (to_usize(prefix as i32), to_usize(suffix as i32)));
    let head_len = if has_lengths { size_of::<u32>() } else { 0 };

    let (mut total, mut last_len, mut suffix_bytes) = (0usize, 0, suffixes.len());
    for (prefix, suffix) in lens.clone() {
        suffix_bytes =
            suffix_bytes.checked_sub(suffix).filter(|_| prefix <= last_len).ok_or_else(damaged)?;
        last_len = prefix + suffix;
        total = total.saturating_add(head_len + last_len);
        count_strings(head_len + last_len)?;
    }
    let plain = budget.filled(total, |plain| {
        let (mut end, mut last_start) = (0, 0);
        for (prefix, suffix) in lens {
            let start = end + head_len;
            plain.copy_within(last_start..last_start + prefix, start);
            if let Some(head) = plain.get_mut(end..start).filter(|_| has_lengths) {
                head.copy_from_slice(&((prefix + suffix) as u32).to_le_bytes());
            }
            plain
                .get_mut(start + prefix..)
                .unwrap_or_default()
                .write_all(suffixes.split_off(..suffix).unwrap_or_default())?;
            (end, last_start) = (start + prefix + suffix, start);
        }
        Ok(())
    });
    Ok(plain?.into_bytes())
}

/// A run of integers: the first, and then blocks of differences. A block has its least difference,
/// the width of each of its parts, and the parts, packed.
#[derive(Clone)]
struct Deltas<'b> {
    bytes: &'b [u8],
    parts_a_block: usize,
    part_len: usize,
    left: u64,
    /// The value to give next.
    value: i64,
    least: i64,
    widths: &'b [u8],
    /// The present part, its width, and how many of its differences have been taken.
    part: (&'b [u8], usize, usize),
}

impl<'b> Deltas<'b> {
    fn new(mut bytes: &'b [u8], most: u32) -> Option<Self> {
        let mut number = || leb128::take(&mut bytes);
        let (block, parts, left, first) = (number()?, number()?, number()?, number()?);
        (left <= u64::from(most) && block <= MAX_BLOCK && (1..=block).contains(&parts))
            .then_some(())?;
        let (part_len, value) = ((block / parts) as usize, leb128::unzigzag(first));
        Some(Self {
            bytes,
            parts_a_block: parts as usize,
            part_len,
            left,
            value,
            least: 0,
            widths: &[],
            part: (&[], 0, part_len),
        })
    }

    fn next_part(&mut self) -> Option<()> {
        if self.widths.is_empty() {
            self.least = leb128::unzigzag(leb128::take(&mut self.bytes)?);
            self.widths = self.bytes.split_off(..self.parts_a_block)?;
        }
        let width = usize::from(*self.widths.split_off_first().filter(|width| **width <= 64)?);
        // The last part's padding may be missing.
        let packed = self.bytes.split_off(..self.bytes.len().min(self.part_len * width / 8))?;
        self.part = (packed, width, 0);
        Some(())
    }

    /// The bytes that follow the run, of which nothing has been taken yet.
    fn rest(mut self) -> Option<&'b [u8]> {
        for _ in 0..self.left.saturating_sub(1).div_ceil(self.part_len as u64) {
            self.next_part()?;
        }
        Some(self.bytes)
    }
}

impl Iterator for Deltas<'_> {
    type Item = i64;

    fn next(&mut self) -> Option<i64> {
        self.left = self.left.checked_sub(1)?;
        let value = self.value;
        if self.left > 0 {
            if self.part.2 == self.part_len {
                self.next_part()?;
            }
            let (packed, width, taken) = self.part;
            self.value = value
                .wrapping_add(self.least)
                .wrapping_add(packed_value(packed, width, taken) as i64);
            self.part.2 += 1;
        }
        Some(value)
    }
}
