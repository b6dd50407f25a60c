//! Reads a FlatBuffer's tables where they lie. The crate's reader needs all of a buffer in memory,
//! and most of one that carries tensors is their elements.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use byteorder::{ByteOrder, LittleEndian};

use crate::base::{Limits, Result, WarningKind, Warnings, error, to_usize, truncated};
use crate::store::Region;
use crate::tensor::Metadata;

const PAGE_BYTES: u64 = 4096;
const MAX_PAGES: usize = 256;

pub(crate) struct TableReader<'a> {
    region: Region<'a>,
    /// Where the buffer ends. A nested one ends before the region does.
    len: u64,
    /// The last table that was looked at, and its vtable. Most of its fields are read in a row.
    last_vtable: Option<(u64, (u64, u64))>,
    pub(super) limits: Limits,
    pages: BTreeMap<u64, Vec<u8>>,
    /// The bytes of all the text and shapes so far. Any number of fields may point at the same ones.
    header_len: usize,
    /// The end of the last table or vector that was looked at.
    end: u64,
    /// The metadata that has been read, by the position of its vector. Tables that share a vector share one map.
    pub(super) metadata: BTreeMap<u64, Option<Arc<Metadata>>>,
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
    #[inline]
    pub fn new(region: Region<'a>, limits: Limits) -> Self {
        Self {
            len: region.len(),
            last_vtable: None,
            region,
            limits,
            pages: BTreeMap::new(),
            header_len: 0,
            end: 0,
            metadata: BTreeMap::new(),
        }
    }

    pub fn region(&self) -> &Region<'a> {
        &self.region
    }

    /// The end of all that has been looked at.
    pub fn end(&self) -> u64 {
        self.end
    }

    /// What has been [counted](Self::count) so far.
    pub fn header_len(&self) -> usize {
        self.header_len
    }

    /// Takes the buffer to end at this byte, and gives where it ended before.
    pub fn end_at(&mut self, len: u64) -> u64 {
        std::mem::replace(&mut self.len, len)
    }

    /// The unsigned integer of `width` bytes at a position, which a valid buffer has aligned.
    #[inline(always)]
    pub fn number(&mut self, position: u64, width: usize) -> Result<u64> {
        self.claim(position, width as u64)?;
        match self.region.in_memory() {
            Some(all) => {
                Ok(LittleEndian::read_uint(all.bytes().split_at(position as usize).1, width))
            }
            None => self.number_in_page(position, width),
        }
    }

    #[inline(never)]
    fn number_in_page(&mut self, position: u64, width: usize) -> Result<u64> {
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
    #[inline]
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
    #[inline]
    pub fn field(&mut self, table: u64, slot: u16) -> Result<Option<u64>> {
        let (vtable, vtable_len) = self.vtable(table)?;
        if u64::from(slot) + 2 > vtable_len {
            return Ok(None);
        }
        let offset = self.number(vtable + u64::from(slot), 2)?;
        Ok((offset > 0).then_some(table + offset))
    }

    /// Whether a table has a field in any slot after this one, as it may in a later schema than ours.
    pub fn has_field_after(&mut self, table: u64, slot: u16) -> Result<bool> {
        let (vtable, vtable_len) = self.vtable(table)?;
        for later in (u64::from(slot) + 2..vtable_len & !1).step_by(2) {
            self.count(2)?;
            if self.number(vtable + later, 2)? != 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Where a table's vtable lies, and its length.
    #[inline]
    pub fn vtable(&mut self, table: u64) -> Result<(u64, u64)> {
        match self.last_vtable {
            Some((last, vtable)) if last == table => Ok(vtable),
            _ => self.find_vtable(table),
        }
    }

    fn find_vtable(&mut self, table: u64) -> Result<(u64, u64)> {
        let vtable = table.checked_add_signed(-i64::from(self.number(table, 4)? as i32));
        let vtable = vtable
            .ok_or_else(|| error!(Malformed, "a vtable lies before the buffer").at_byte(table))?;
        let (vtable_len, table_len) = (self.number(vtable, 2)?, self.number(vtable + 2, 2)?);
        self.end = self.end.max(vtable + vtable_len).max(table + table_len);
        self.last_vtable = Some((table, (vtable, vtable_len)));
        Ok((vtable, vtable_len))
    }

    /// Accounts for the bytes after all that was looked at. A FlatBuffer doesn't state its length, so only
    /// a walk of all its tables finds its end. The rest may belong to a field that we don't know, so it is
    /// an error only if it has the `identifier` of a second file.
    pub fn check_rest(&self, identifier: &str, warnings: &mut Warnings) -> Result<()> {
        let start = self.end.min(self.region.len());
        let len = self.region.len() - start;
        let first = self.region.slice(start, len.min(PAGE_BYTES))?.load()?;
        if first.bytes().windows(identifier.len()).any(|bytes| bytes == identifier.as_bytes()) {
            return Err(error!(Malformed, "a second file follows the first").at_byte(start));
        }
        let is_padding = len <= PAGE_BYTES && first.bytes().iter().all(|byte| *byte == 0);
        if !is_padding {
            warnings.add_about(WarningKind::PartLeftOut, [format!("the last {len} bytes")]);
        }
        Ok(())
    }

    /// A scalar field whose default is 0.
    #[inline]
    pub fn scalar(&mut self, table: u64, slot: u16, width: usize) -> Result<u64> {
        self.field(table, slot)?.map_or(Ok(0), |field| self.number(field, width))
    }

    #[inline]
    pub fn table(&mut self, table: u64, slot: u16) -> Result<Option<u64>> {
        self.field(table, slot)?.map(|field| self.follow(field)).transpose()
    }

    #[inline]
    pub fn vector(&mut self, table: u64, slot: u16, width: u64) -> Result<Option<Vector>> {
        let Some(position) = self.table(table, slot)? else { return Ok(None) };
        let vector = Vector { start: position + 4, len: self.number(position, 4)? };
        self.claim(vector.start, vector.len * width).map(|()| Some(vector))
    }

    /// As [`vector`](Self::vector), with no elements if it is left out.
    pub fn vector_or_none(&mut self, table: u64, slot: u16, width: u64) -> Result<Vector> {
        Ok(self.vector(table, slot, width)?.unwrap_or(Vector { start: 0, len: 0 }))
    }

    /// A vector with a number for each axis.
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
        self.copy(Vector { start, len }, &mut bytes)?;
        String::from_utf8(bytes).map_err(|_| {
            error!(Malformed, "a string of the FlatBuffer is not UTF-8").at_byte(start)
        })
    }

    /// Copies a vector of bytes. Short ones lie close together, so they are read through the pages.
    pub fn copy(&mut self, Vector { start, len }: Vector, out: &mut impl Write) -> Result<()> {
        if self.region.in_memory().is_some() || len > PAGE_BYTES {
            return Ok(out.write_all(self.region.slice(start, len)?.hold()?.bytes())?);
        }
        for position in (start..start + len).step_by(8) {
            let width = (start + len - position).min(8) as usize;
            out.write_all(self.number(position, width)?.to_le_bytes().split_at(width).0)?;
        }
        Ok(())
    }

    /// Counts bytes toward the limit on a header.
    #[inline]
    pub fn count(&mut self, bytes: usize) -> Result<()> {
        self.header_len = self.header_len.saturating_add(bytes);
        self.limits.check_tensor_list(self.header_len)
    }

    /// Checks that the buffer has these bytes, and notes them as a part of it.
    #[inline]
    pub fn claim(&mut self, position: u64, len: u64) -> Result<()> {
        let end = position.saturating_add(len);
        if end > self.len {
            return Err(truncated(self.len, end));
        }
        self.end = self.end.max(end);
        Ok(())
    }
}
