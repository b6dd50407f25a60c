//! Reads a FlatBuffer's tables where they lie. The crate's reader needs all of a buffer in memory,
//! and most of one that carries tensors is their elements.

use std::collections::HashMap;
use std::sync::Arc;

use byteorder::{ByteOrder, LittleEndian};

use crate::base::{Limits, Result, error, to_usize, truncated};
use crate::store::Region;
use crate::tensor::Metadata;

const PAGE_BYTES: u64 = 4096;
const MAX_PAGES: usize = 256;

pub(crate) struct TableReader<'a> {
    region: Region<'a>,
    pub(super) limits: Limits,
    pages: HashMap<u64, Vec<u8>>,
    /// The bytes of all the text and shapes so far. Any number of fields may point at the same ones.
    header_len: usize,
    /// By the position of its vector, so that tables that share one share its map.
    pub(super) metadata: HashMap<u64, Option<Arc<Metadata>>>,
}

/// The position of a vector's first element, and its length.
#[derive(Clone, Copy)]
pub(crate) struct Vector {
    pub start: u64,
    pub len: u64,
}

impl Vector {
    pub fn positions(self, width: u64) -> impl Iterator<Item = u64> {
        (0..self.len).map(move |index| self.start + index * width)
    }
}

impl<'a> TableReader<'a> {
    pub fn new(region: Region<'a>, limits: Limits) -> Self {
        Self { region, limits, pages: HashMap::new(), header_len: 0, metadata: HashMap::new() }
    }

    /// The unsigned integer of `width` bytes at a position, which a valid buffer has aligned.
    pub fn number(&mut self, position: u64, width: usize) -> Result<u64> {
        self.check_has(position, width as u64)?;
        if let Some(all) = self.region.in_memory() {
            return Ok(LittleEndian::read_uint(all.bytes().split_at(position as usize).1, width));
        }
        let start = position - position % PAGE_BYTES;
        if self.pages.len() == MAX_PAGES {
            self.pages.clear();
        }
        let page = self.pages.entry(start).or_default();
        if page.is_empty() {
            // A number may start on the page's last byte.
            page.resize((self.region.len() - start).min(PAGE_BYTES + 8) as usize, 0);
            self.region.read_at(start, page)?;
        }
        Ok(LittleEndian::read_uint(page.split_at((position - start) as usize).1, width))
    }

    /// Where the offset at this position points.
    pub fn follow(&mut self, position: u64) -> Result<u64> {
        let target = position + self.number(position, 4)?;
        if !target.is_multiple_of(4) {
            return Err(
                error!(Malformed, "an offset of the FlatBuffer is not aligned").at_byte(position)
            );
        }
        Ok(target)
    }

    /// Where a table has the field of this slot, unless it is left out.
    pub fn field(&mut self, table: u64, slot: u16) -> Result<Option<u64>> {
        let vtable = table.checked_add_signed(-i64::from(self.number(table, 4)? as i32));
        let vtable = vtable
            .ok_or_else(|| error!(Malformed, "a vtable lies before the buffer").at_byte(table))?;
        if u64::from(slot) + 2 > self.number(vtable, 2)? {
            return Ok(None);
        }
        let offset = self.number(vtable + u64::from(slot), 2)?;
        Ok((offset > 0).then_some(table + offset))
    }

    /// A scalar field whose default is 0.
    pub fn scalar(&mut self, table: u64, slot: u16, width: usize) -> Result<u64> {
        self.field(table, slot)?.map_or(Ok(0), |field| self.number(field, width))
    }

    pub fn table(&mut self, table: u64, slot: u16) -> Result<Option<u64>> {
        self.field(table, slot)?.map(|field| self.follow(field)).transpose()
    }

    pub fn vector(&mut self, table: u64, slot: u16, width: u64) -> Result<Option<Vector>> {
        let Some(position) = self.table(table, slot)? else { return Ok(None) };
        let vector = Vector { start: position + 4, len: self.number(position, 4)? };
        self.check_has(vector.start, vector.len * width).map(|()| Some(vector))
    }

    /// As [`vector`](Self::vector), with no elements if it is left out.
    #[cfg(any(feature = "executorch", feature = "tflite"))]
    pub fn vector_or_none(&mut self, table: u64, slot: u16, width: u64) -> Result<Vector> {
        Ok(self.vector(table, slot, width)?.unwrap_or(Vector { start: 0, len: 0 }))
    }

    /// A vector with a number for each axis.
    #[cfg(any(feature = "executorch", feature = "tflite"))]
    pub fn per_axis(&mut self, table: u64, slot: u16, width: u64) -> Result<Vec<u64>> {
        let vector = self.vector_or_none(table, slot, width)?;
        Limits::new().check_rank(to_usize(vector.len))?;
        self.count(to_usize(vector.len) * size_of::<u64>())?;
        vector.positions(width).map(|position| self.number(position, width as usize)).collect()
    }

    /// A string field, which is empty if it is left out.
    pub fn text(&mut self, table: u64, slot: u16) -> Result<String> {
        let Some(Vector { start, len }) = self.vector(table, slot, 1)? else {
            return Ok(String::new());
        };
        self.count(to_usize(len))?;
        let mut bytes = Vec::with_capacity(len as usize);
        for position in (start..start + len).step_by(8) {
            let width = (start + len - position).min(8) as usize;
            bytes.extend(self.number(position, width)?.to_le_bytes().into_iter().take(width));
        }
        String::from_utf8(bytes).map_err(|_| {
            error!(Malformed, "a string of the FlatBuffer is not UTF-8").at_byte(start)
        })
    }

    /// Counts bytes toward the limit on a header.
    pub fn count(&mut self, bytes: usize) -> Result<()> {
        self.header_len = self.header_len.saturating_add(bytes);
        self.limits.check_tensor_list(self.header_len)
    }

    fn check_has(&self, position: u64, len: u64) -> Result<()> {
        match position + len {
            end if end > self.region.len() => Err(truncated(self.region.len(), end)),
            _ => Ok(()),
        }
    }
}
