//! The six ways in which a file says where each chunk of a dataset lies.

use std::cmp::Ordering;

use super::damaged;
use super::fields::Fields;
use super::file::File;
use super::trees::{Tree, find_in_old};
use crate::base::{PerAxis, Result, to_usize};

/// A signature, a version and a kind start each block of an array, and then comes the address of its header.
const PREFIX_LEN: usize = 6;

pub(super) struct Index {
    pub kind: Kind,
    pub address: u64,
    /// The shape of a chunk, and the bytes of one that has no filters.
    pub chunk: PerAxis<usize>,
    pub chunk_bytes: u64,
    /// How long each axis may become. An index that is an array has a place for each chunk that there may ever be.
    pub limits: PerAxis<Option<u64>>,
    /// Whether a chunk that sticks out of the dataset has no filters.
    pub has_plain_edges: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    OldTree,
    /// The only chunk, with its length and its skipped filters if it has any.
    Single(Option<(u64, u64)>),
    /// All the chunks follow one another.
    Implicit,
    FixedArray,
    ExtensibleArray,
    Tree,
}

pub(super) struct Place {
    pub address: u64,
    pub len: u64,
    /// A bit for each filter that the chunk has not gone through.
    pub skipped: u64,
}

impl Index {
    /// Where the chunk lies that has this element, unless it was never written.
    pub fn find(&self, file: &File<'_>, element: &[usize]) -> Result<Option<Place>> {
        let numbers: PerAxis<u64> =
            element.iter().zip(&self.chunk).map(|(at, len)| (at / len) as u64).collect();
        let (rank, plain) =
            (numbers.len(), |address| Place { address, len: self.chunk_bytes, skipped: 0 });
        let entry = match self.kind {
            Kind::Single(_) if numbers.iter().any(|number| *number > 0) => {
                return Err(damaged("its index"));
            }
            Kind::Single(None) => return Ok(Some(plain(self.address))),
            Kind::Single(Some((len, skipped))) => {
                return Ok(Some(Place { address: self.address, len, skipped }));
            }
            Kind::Implicit => {
                let offset = self.position(&numbers).saturating_mul(self.chunk_bytes);
                return Ok(Some(plain(self.address.saturating_add(offset))));
            }
            Kind::OldTree => {
                let corner =
                    || numbers.iter().zip(&self.chunk).map(|(number, len)| number * *len as u64);
                let found = find_in_old(file, self.address, 16 + 8 * rank, |key| {
                    compare(key.at(8)?, corner())
                })?;
                let Some(mut key) = found else { return Ok(None) };
                let (len, skipped) = (key.number(4)?, key.number(4)?);
                let address = key.skip(8 + 8 * rank)?.pointer()?;
                return Ok(Some(Place { address, len, skipped }));
            }
            Kind::FixedArray => in_fixed_array(file, self.address, self.position(&numbers))?,
            Kind::ExtensibleArray => {
                in_extensible_array(file, self.address, self.position(&numbers))?
            }
            Kind::Tree => {
                let entry_len = |record: &Fields| record.len().saturating_sub(8 * rank);
                let found = Tree::read(file, self.address)?.find(|record| {
                    compare(record.at(entry_len(&record))?, numbers.iter().copied())
                })?;
                found.map(|mut record| record.take(entry_len(&record))).transpose()?
            }
        };
        // An entry is an address. With filters, a length of any width and the skipped ones follow.
        let Some(mut entry) = entry else { return Ok(None) };
        let Some(address) = entry.address()? else { return Ok(None) };
        if entry.is_empty() {
            return Ok(Some(plain(address)));
        }
        let len = entry.number(entry.len().saturating_sub(4))?;
        Ok(Some(Place { address, len, skipped: entry.number(4)? }))
    }

    /// A chunk's place in row-major order, where an unlimited axis counts as the first.
    fn position(&self, numbers: &[u64]) -> u64 {
        let axes = || numbers.iter().zip(&self.limits).zip(&self.chunk);
        let first =
            axes().find(|((_, limit), _)| limit.is_none()).map_or(0, |((number, _), _)| *number);
        axes().fold(first, |position, ((number, limit), len)| match limit {
            Some(limit) => {
                position.saturating_mul(limit.div_ceil(*len as u64)).saturating_add(*number)
            }
            None => position,
        })
    }
}

fn compare(mut key: Fields, wanted: impl Iterator<Item = u64>) -> Result<Ordering> {
    for number in wanted {
        if let order @ (Ordering::Less | Ordering::Greater) = key.number(8)?.cmp(&number) {
            return Ok(order);
        }
    }
    Ok(Ordering::Equal)
}

/// A block of an array's entries. A long one is cut into pages, each with a checksum, which follow its prefix.
struct Entries {
    count: u64,
    entry_len: usize,
    page_bits: u8,
}

impl Entries {
    /// The number of pages, which is 0 for a block that is not cut.
    fn pages(&self) -> u64 {
        if self.count > self.in_a_page() { self.count.div_ceil(self.in_a_page()) } else { 0 }
    }

    fn in_a_page(&self) -> u64 {
        1 << self.page_bits.min(32)
    }

    fn bytes_of(&self, count: u64) -> usize {
        to_usize(count).saturating_mul(self.entry_len)
    }

    /// The entry with this index, unless its page was never written, which `is_written` tells.
    fn get(
        &self,
        file: &File<'_>,
        (address, signature, prefix): (u64, &'static str, usize),
        index: u64,
        is_written: impl FnOnce(u64) -> Result<bool>,
    ) -> Result<Option<Fields>> {
        let (page, in_page) = (index / self.in_a_page(), index % self.in_a_page());
        let entries = if index >= self.count {
            return Err(damaged("its index"));
        } else if self.pages() == 0 {
            file.checked(address, prefix.saturating_add(self.bytes_of(self.count)), signature)?
                .at(prefix - 4)?
        } else if is_written(page)? {
            let before =
                (self.bytes_of(self.in_a_page()) as u64).saturating_add(4).saturating_mul(page);
            let start =
                address.saturating_add(prefix as u64).saturating_add(4).saturating_add(before);
            let count = self.in_a_page().min(self.count - (index - in_page));
            file.checked(start, self.bytes_of(count), "")?
        } else {
            return Ok(None);
        };
        entries.at(self.bytes_of(in_page))?.take(self.entry_len).map(Some)
    }
}

/// The highest bit of a byte comes first.
fn has_bit(bitmap: &Fields, bit: u64) -> Result<bool> {
    Ok(bitmap.at(to_usize(bit / 8))?.byte()? & 0x80 >> (bit % 8) != 0)
}

fn in_fixed_array(file: &File<'_>, address: u64, index: u64) -> Result<Option<Fields>> {
    let mut header = file.checked(address, 8 + file.sizes.length + file.sizes.address, "FAHD")?;
    let (entry_len, page_bits, count) =
        (header.skip(2)?.small(1)?, header.byte()?, header.length()?);
    let Some(block) = header.address()? else { return Ok(None) };
    let (entries, start) =
        (Entries { count, entry_len, page_bits }, PREFIX_LEN + file.sizes.address);
    let prefix = start.saturating_add(to_usize(entries.pages().div_ceil(8)));
    let is_written = |page| has_bit(&file.checked(block, prefix, "FADB")?.at(start - 4)?, page);
    entries.get(file, (block, "FADB", prefix), index, is_written)
}

/// Its first entries lie in the index block. The others lie in rows of blocks, each row twice as large as the one
/// before. The index block points to the blocks of the first rows, and to a super block for each later one.
fn in_extensible_array(file: &File<'_>, address: u64, index: u64) -> Result<Option<Fields>> {
    let address_len = file.sizes.address;
    let mut header = file.checked(address, 12 + 6 * file.sizes.length + address_len, "EAHD")?;
    let (entry_len, bits, inline) =
        (header.skip(2)?.small(1)?, header.small(1)?, header.number(1)?);
    let (least, least_pointers, page_bits) = (header.number(1)?, header.small(1)?, header.byte()?);
    let Some(block) = header.skip(6 * file.sizes.length)?.address()? else { return Ok(None) };
    if !least.is_power_of_two() || !least_pointers.is_power_of_two() || index >> 62 != 0 {
        return Err(damaged("its index"));
    }
    let (rows, first_rows) =
        ((bits + 1).saturating_sub(least.ilog2() as usize), 2 * least_pointers.ilog2());
    let (start, first_blocks) = (PREFIX_LEN + address_len, 2 * (least_pointers - 1));
    let pointer_count = first_blocks + rows.saturating_sub(first_rows as usize);
    let inline_len = to_usize(inline) * entry_len;
    let top = file
        .checked(block, start + inline_len + pointer_count * address_len, "EAIB")?
        .at(start - 4)?;
    let Some(index) = index.checked_sub(inline) else {
        return top.at(to_usize(index) * entry_len)?.take(entry_len).map(Some);
    };

    let row = (index / least + 1).ilog2();
    let (blocks_in, in_row) = (|row: u32| 1u64 << (row / 2), index - least * ((1 << row) - 1));
    let entries = Entries { count: least << row.div_ceil(2), entry_len, page_bits };
    let (column, prefix) = (in_row / entries.count, start + bits.div_ceil(8));
    let pointer =
        |all: &Fields, index: u64| all.at(to_usize(index).saturating_mul(address_len))?.address();
    let (pointers, mut bitmap) = (top.at(inline_len)?, None);
    let block = if row < first_rows {
        pointer(&pointers, (0..row).map(blocks_in).sum::<u64>() + column)?
    } else if let Some(block) =
        pointer(&pointers, first_blocks as u64 + u64::from(row - first_rows))?
    {
        let bitmap_len = to_usize(blocks_in(row) * entries.pages().div_ceil(8));
        let len = to_usize(blocks_in(row)).saturating_mul(address_len).saturating_add(bitmap_len);
        let mut fields = file.checked(block, len.saturating_add(prefix), "EASB")?.at(prefix - 4)?;
        bitmap = Some(fields.take(bitmap_len)?);
        pointer(&fields, column)?
    } else {
        None
    };
    let Some(block) = block else { return Ok(None) };
    let is_written = |page| {
        has_bit(&bitmap.ok_or_else(|| damaged("its index"))?, column * entries.pages() + page)
    };
    entries.get(file, (block, "EADB", prefix), in_row % entries.count, is_written)
}
