//! The flat run of cells under a lazy tensor.

use std::ops::Range;
use std::sync::Arc;

use super::{BLOCK_BYTES, Block, Cursor, Source, over};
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
    let (offsets, values) = (data.clone().slice(0, split)?, data.slice(split, len - split)?);
    VariableCells::from_offsets(offsets, values, layout.cells(), dtype, |at| layout.index_of(at))
}

#[derive(Clone)]
pub(super) enum Backing<'a> {
    /// In memory, and validated.
    Ready(Cells<'a>),
    /// The little-endian bytes of fixed-width cells.
    Stored(Region<'a>),
    Packed(Arc<Packed<'a>>),
    /// With the bytes of all that the source has.
    Made(Arc<dyn Source + 'a>, usize),
}

/// Cells of variable length as a format stores them, not yet validated.
pub(crate) struct Packed<'a> {
    pub region: Region<'a>,
    pub layout: Layout,
    pub unpack: Unpack,
    pub media_tags: Option<MediaTags>,
    /// Of the region in its input, for messages.
    pub offset: u64,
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
                Some(Cells::fixed(dtype, region.slice(range.start, range.len())?.load()?)?)
            }
            Self::Packed(packed) => packed.cells(packed.region.load()?, dtype)?.narrow(range),
            Self::Made(source, _) => source.whole()?.and_then(|cells| cells.narrow(range)),
        })
    }

    /// See [`Source::verify`].
    pub fn verify(&self) -> Result<()> {
        match self {
            Self::Stored(region) => region.verify(),
            Self::Made(source, _) => source.verify(),
            Self::Ready(_) | Self::Packed(_) => Ok(()),
        }
    }

    /// Whether it may have more than this many bytes.
    pub fn has_more_than(&self, bytes: usize) -> bool {
        match self {
            Self::Stored(region) => region.len() > bytes as u64,
            Self::Made(_, len) => *len > bytes,
            Self::Ready(_) | Self::Packed(_) => true,
        }
    }

    /// The cursor's position 0 is the cell that lies `start` bytes into the backing.
    pub fn cursor(&self, entry: &Entry, start: usize) -> Result<Box<dyn Cursor + '_>> {
        let (dtype, width) = (entry.dtype, entry.layout.width());
        if let Some(cells) = self.ready(dtype, start..start + entry.layout.span()) {
            return Ok(over(width, cells));
        }
        let cursor = match self {
            Self::Ready(cells) => over(width, cells.clone()),
            Self::Stored(region) => {
                Box::new(Reading { region, dtype, width, buffer: Vec::new(), filled: 0..0 })
            }
            Self::Packed(packed) => over(width, packed.cells(packed.region.hold()?, dtype)?),
            Self::Made(source, _) => source.cursor()?,
        };
        Ok(if start == 0 { cursor } else { Box::new(Shifted(cursor, start / width)) })
    }
}

impl<'a> Packed<'a> {
    /// `stored` has the bytes of the region.
    pub(super) fn cells(&self, stored: Storage<'a>, dtype: DType) -> Result<Cells<'a>> {
        let cells = (self.unpack)(stored, &self.layout, dtype, self.media_tags);
        Ok(Cells::Variable(Arc::new(cells.map_err(|error| error.shifted(self.offset))?)))
    }
}

/// A cursor over stored cells, which reads only those that are asked for.
struct Reading<'r, 'a> {
    region: &'r Region<'a>,
    dtype: DType,
    width: usize,
    buffer: Vec<u8>,
    filled: Range<usize>,
}

impl Cursor for Reading<'_, '_> {
    fn block(&mut self, cells: Range<usize>) -> Result<Block<'_>> {
        if !self.filled.contains(&cells.start) {
            let run = cells.start..cells.end.min(cells.start + BLOCK_BYTES / self.width);
            let mut buffer = std::mem::take(&mut self.buffer);
            self.filled = 0..0;
            resize(&mut buffer, run.len() * self.width)?;
            self.copy(run.clone(), &mut buffer)?;
            (self.buffer, self.filled) = (buffer, run);
        }
        Ok(Block::within(&self.buffer, self.width, self.filled.start, cells))
    }

    fn copy(&mut self, cells: Range<usize>, out: &mut [u8]) -> Result<()> {
        self.region.read_at(cells.start * self.width, out)?;
        normalise(self.dtype, out);
        Ok(())
    }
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
