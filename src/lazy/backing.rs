//! The flat run of cells under a lazy tensor.

use std::ops::Range;
use std::sync::Arc;

use super::{BLOCK_BYTES, Block, Cursor, Source, filling, over};
use crate::base::{Layout, MediaTags, Result, Storage, resize};
use crate::dtype::DType;
use crate::store::Region;
use crate::tensor::Entry;
use crate::tensor::cells::{Cells, VariableCells, normalise};

/// Validates the stored bytes of cells of variable length.
pub(crate) type Unpack =
    for<'a> fn(Storage<'a>, &Layout, DType, Option<MediaTags>) -> Result<VariableCells<'a>>;

/// The bytes of the offsets that go before the values, in Arrow's packing.
pub(crate) fn offsets_len(layout: &Layout) -> usize {
    (layout.cells() + 1).saturating_mul(size_of::<i64>())
}

/// An [`Unpack`] for offsets and then values.
pub(crate) fn unpack_offsets<'a>(
    data: Storage<'a>,
    layout: &Layout,
    dtype: DType,
    _: Option<MediaTags>,
) -> Result<VariableCells<'a>> {
    let (split, len) = (offsets_len(layout), data.len());
    let (offsets, values) = (data.clone().claim(0, split)?, data.claim(split, len - split)?);
    VariableCells::from_offsets(offsets, values, layout.cells(), dtype, |at| layout.index_of(at))
}

#[derive(Clone)]
pub(super) enum Backing<'a> {
    /// In memory, and validated.
    Ready(Cells<'a>),
    /// The little-endian bytes of fixed-width cells.
    Stored(Region<'a>),
    Packed(Arc<Packed<'a>>),
    Made(Arc<dyn Source + 'a>),
}

/// Cells of variable length as a format stores them, not yet validated.
pub(crate) struct Packed<'a> {
    pub region: Region<'a>,
    pub layout: Layout,
    pub unpack: Unpack,
    pub media_tags: Option<MediaTags>,
    /// Of the region in its input, for messages.
    pub offset: usize,
}

impl<'a> Backing<'a> {
    /// The cells in this range of bytes, if they are in memory and need no check.
    pub fn ready(&self, dtype: DType, range: Range<usize>) -> Option<Cells<'a>> {
        match self {
            Self::Ready(cells) => cells.clone().narrow(range),
            Self::Stored(region) if dtype.takes_any_bytes() => {
                region.in_memory()?.clone().narrow(range).map(Cells::Plain)
            }
            _ => None,
        }
    }

    /// As [`ready`](Self::ready), also if they must be read or checked first.
    pub fn whole(&self, dtype: DType, range: Range<usize>) -> Result<Option<Cells<'a>>> {
        Ok(match self {
            Self::Ready(_) => self.ready(dtype, range),
            Self::Stored(region) => {
                Some(Cells::fixed(dtype, region.claim(range.start, range.len())?.load()?)?)
            }
            Self::Packed(packed) => packed.cells(dtype)?.narrow(range),
            Self::Made(source) => source.whole()?.and_then(|cells| cells.narrow(range)),
        })
    }

    /// Its position 0 is the cell that lies `start` bytes into the backing.
    pub fn cursor(&self, entry: &Entry, start: usize) -> Result<Box<dyn Cursor + '_>> {
        let (dtype, width) = (entry.dtype, entry.layout.width());
        if let Some(cells) = self.ready(dtype, start..start + entry.layout.span()) {
            return Ok(over(width, cells));
        }
        let cursor = match self {
            Self::Ready(cells) => over(width, cells.clone()),
            Self::Stored(region) => return Ok(reading(region, dtype, width, start)),
            Self::Packed(packed) => over(width, packed.cells(dtype)?),
            Self::Made(source) => source.cursor()?,
        };
        Ok(if start == 0 { cursor } else { Box::new(Shifted(cursor, start / width)) })
    }
}

impl<'a> Packed<'a> {
    fn cells(&self, dtype: DType) -> Result<Cells<'a>> {
        let cells = (self.unpack)(self.region.load()?, &self.layout, dtype, self.media_tags);
        Ok(Cells::Variable(Arc::new(cells.map_err(|error| error.shifted(self.offset as u64))?)))
    }
}

fn reading<'s>(
    region: &Region<'s>,
    dtype: DType,
    width: usize,
    start: usize,
) -> Box<dyn Cursor + 's> {
    let mut reader = region.reader();
    filling(width, move |cells, buffer| {
        resize(buffer, cells.len().min(BLOCK_BYTES / width) * width)?;
        reader.read_at(start + cells.start * width, buffer)?;
        normalise(dtype, buffer);
        Ok(cells.start)
    })
}

struct Shifted<'s>(Box<dyn Cursor + 's>, usize);

impl Cursor for Shifted<'_> {
    fn block(&mut self, cells: Range<usize>) -> Result<Block<'_>> {
        self.0.block(cells.start + self.1..cells.end + self.1)
    }

    fn copy(&mut self, cells: Range<usize>, out: &mut [u8]) -> Result<()> {
        self.0.copy(cells.start + self.1..cells.end + self.1, out)
    }
}
