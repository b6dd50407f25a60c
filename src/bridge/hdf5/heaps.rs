//! The fractal heap, which holds many links or attributes, and the global heap, which holds strings.

use std::collections::HashMap;

use super::fields::{Fields, until_nul};
use super::file::{File, OVERHEAD};
use super::trees::{Tree, len_of_count};
use super::{damaged, unsupported};
use crate::base::{Result, locked, memory_share, to_usize};
use crate::bridge::chunked::checksums::lookup3;

/// A table of blocks, whose rows double in size from the second on. A large block is such a table itself.
pub(super) struct FractalHeap<'f, 'a> {
    file: &'f File<'a>,
    has_checksums: bool,
    /// The tree of the objects that are too large for a block.
    huge: Option<u64>,
    columns: u64,
    least_block: u64,
    /// A larger block is a table.
    most_block: u64,
    /// The bytes of an object's offset and length, in its id.
    offset_len: usize,
    length_len: usize,
    root: Option<u64>,
    root_rows: u64,
}

impl<'f, 'a> FractalHeap<'f, 'a> {
    pub fn read(file: &'f File<'a>, address: u64) -> Result<Self> {
        let (address_len, length_len) = (file.sizes.address, file.sizes.length);
        if file.read(address, 9, "FRHP")?.skip(3)?.small(2)? != 0 {
            return Err(unsupported("a group whose links are compressed"));
        }
        let mut fields = file.checked(address, 22 + 12 * length_len + 3 * address_len, "FRHP")?;
        let (flags, most_object) = (fields.skip(5)?.byte()?, fields.number(4)?);
        let huge = fields.skip(length_len)?.address()?;
        let columns = fields.skip(9 * length_len + address_len)?.number(2)?;
        let (least_block, most_block, bits) =
            (fields.length()?, fields.length()?, fields.small(2)?);
        if columns == 0 || least_block == 0 || least_block > most_block || most_block >> 32 != 0 {
            return Err(damaged("a heap").at_byte(address));
        }
        Ok(Self {
            file,
            has_checksums: flags & 2 != 0,
            huge,
            columns,
            least_block,
            most_block,
            offset_len: bits.div_ceil(8),
            length_len: (most_block.ilog2().div_ceil(8) as usize).min(len_of_count(most_object)),
            root: fields.skip(2)?.address()?,
            root_rows: fields.number(2)?,
        })
    }

    pub fn object(&self, mut id: Fields) -> Result<Fields> {
        let object = match id.byte()? >> 4 {
            0 => self.in_a_block(id.number(self.offset_len)?, id.small(self.length_len)?)?,
            1 => self.huge_object(id.number(id.len().min(8))?)?,
            _ => return Err(damaged("a heap")),
        };
        self.file.count(object.len()).map(|()| object)
    }

    fn in_a_block(&self, mut offset: u64, len: usize) -> Result<Fields> {
        let (address_len, first_row) = (self.file.sizes.address, self.columns * self.least_block);
        let prefix = 5 + address_len + self.offset_len;
        let mut address = self.root.ok_or_else(|| damaged("a heap"))?;
        let (mut rows, mut block_len) = (self.root_rows, self.least_block);
        while rows > 0 {
            let table_len = to_usize(rows * self.columns).saturating_mul(address_len);
            let table = self.file.checked(address, table_len.saturating_add(prefix), "FHIB")?;
            let doublings = (offset / first_row).checked_ilog2();
            block_len = self.least_block << doublings.unwrap_or(0);
            offset -= doublings.map_or(0, |count| first_row << count);
            let row = doublings.map_or(0, |count| u64::from(count) + 1);
            let index = to_usize(row * self.columns + offset / block_len);
            address = table.at(prefix - 4 + index * address_len)?.pointer()?;
            offset %= block_len;
            rows = match block_len > self.most_block {
                true => u64::from((block_len / first_row).max(1).ilog2()) + 1,
                false => 0,
            };
        }
        // This checksum lies within its block, where it counts as zeros.
        let is_sound = |block: &[u8]| {
            let Some((before, rest)) = block.split_at_checked(prefix) else { return false };
            rest.split_first_chunk().is_some_and(|(sum, after)| {
                !self.has_checksums
                    || lookup3(&[before, &[0; 4], after].concat(), 0).to_le_bytes() == *sum
            })
        };
        let block = self.file.read_if(address, to_usize(block_len), "FHDB", is_sound)?;
        block.at(to_usize(offset).saturating_sub(4))?.take(len)
    }

    fn huge_object(&self, id: u64) -> Result<Fields> {
        let tree = Tree::read(self.file, self.huge.ok_or_else(|| damaged("a heap"))?)?;
        let id_start = self.file.sizes.address + self.file.sizes.length;
        let record = tree.find(|record| Ok(record.at(id_start)?.length()?.cmp(&id)))?;
        let mut record = record.ok_or_else(|| damaged("a heap"))?;
        self.file.read(record.pointer()?, to_usize(record.length()?), "")
    }
}

/// The parts of the global heap that were read last: each one's objects by their numbers.
#[derive(Default)]
pub(super) struct Collections {
    by_address: HashMap<u64, HashMap<u64, Fields>>,
    bytes: usize,
}

/// The string that a stored element points to.
pub(super) fn heap_text(file: &File<'_>, element: &[u8]) -> Result<Fields> {
    let mut text = in_global_heap(file, &mut file.fields(element.to_vec().into()), 1)?;
    text.take(until_nul(&text).len())
}

/// The items that an element of variable length points to, each of `width` bytes.
pub(super) fn in_global_heap(
    file: &File<'_>,
    element: &mut Fields,
    width: usize,
) -> Result<Fields> {
    let (count, address, number) = (element.small(4)?, element.address()?, element.number(4)?);
    let Some(address) = address.filter(|_| count > 0) else { return element.take(0) };
    let mut kept = locked(&file.collections);
    if !kept.by_address.contains_key(&address) {
        if kept.bytes > memory_share(16) {
            *kept = Collections::default();
        }
        let len = to_usize(file.read(address, 16, "GCOL")?.skip(4)?.length()?);
        let objects = objects_of(file.read(address, len, "GCOL")?.at(12)?)?;
        kept.bytes += len + objects.len() * OVERHEAD;
        kept.by_address.insert(address, objects);
    }
    let object = kept.by_address.get(&address).and_then(|objects| objects.get(&number));
    object
        .ok_or_else(|| damaged("a string").at_byte(address))?
        .clone()
        .take(count.saturating_mul(width))
}

/// The number 0 stands for the free space at the end.
fn objects_of(mut rest: Fields) -> Result<HashMap<u64, Fields>> {
    let mut objects = HashMap::new();
    while let Ok(mut head) = rest.take(16)
        && let number @ 1.. = head.number(2)?
    {
        let len = to_usize(head.skip(6)?.length()?);
        objects.insert(number, rest.take(len)?);
        rest.skip((len.wrapping_neg() % 8).min(rest.len()))?;
    }
    Ok(objects)
}
