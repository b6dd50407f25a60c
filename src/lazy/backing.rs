//! The flat run of elements under a lazy tensor.

use std::ops::Range;
use std::sync::Arc;

use super::{BLOCK_BYTES, Block, Cursor, Source, over};
use crate::base::{Layout, MediaTags, Result, Storage, resize};
use crate::dtype::DType;
use crate::store::Region;
use crate::tensor::Entry;
use crate::tensor::elements::{Elements, VariableElements, normalise};

/// Validates the stored bytes of elements of variable length.
pub(crate) type Unpack =
    for<'a> fn(Storage<'a>, &Layout, DType, Option<MediaTags>) -> Result<VariableElements<'a>>;

/// The bytes of the offsets that go before the values, in Arrow's packing.
pub(crate) fn offsets_len(layout: &Layout) -> usize {
    (layout.element_count() + 1).saturating_mul(size_of::<i64>())
}

/// An [`Unpack`] for offsets and then values.
pub(crate) fn unpack_offsets<'a>(
    data: Storage<'a>,
    layout: &Layout,
    dtype: DType,
    _: Option<MediaTags>,
) -> Result<VariableElements<'a>> {
    let (split, len) = (offsets_len(layout), data.len());
    let (offsets, values) = (data.clone().slice(0, split)?, data.slice(split, len - split)?);
    VariableElements::from_offsets(offsets, values, layout.element_count(), dtype, |at| {
        layout.index_of(at)
    })
}

#[derive(Clone)]
pub(super) enum Backing<'a> {
    /// The elements are in memory, and validated.
    Ready(Elements<'a>),
    /// The little-endian bytes of fixed-width elements.
    Stored(Region<'a>),
    Packed(Arc<Packed<'a>>),
    /// A source, and the bytes of all the elements that it has.
    Computed(Arc<dyn Source + 'a>, usize),
}

/// Elements of variable length as a format stores them, not yet validated.
pub(crate) struct Packed<'a> {
    pub region: Region<'a>,
    pub layout: Layout,
    pub unpack: Unpack,
    pub media_tags: Option<MediaTags>,
    /// The region's offset in its input, for messages.
    pub offset: u64,
}

impl<'a> Backing<'a> {
    /// The elements in this range of bytes, if they are in memory and need no check.
    pub fn ready(&self, dtype: DType, range: Range<usize>) -> Option<Elements<'a>> {
        match self {
            Self::Ready(elements) => elements.clone().narrow(range),
            Self::Stored(region) if dtype.takes_any_bytes() => {
                region.in_memory()?.clone().narrow(range).map(Elements::Plain)
            }
            _ => None,
        }
    }

    /// As [`ready`](Self::ready), also if they must be read or checked first.
    pub fn whole(&self, dtype: DType, range: Range<usize>) -> Result<Option<Elements<'a>>> {
        Ok(match self {
            Self::Ready(_) => self.ready(dtype, range),
            Self::Stored(region) => {
                let own = region.slice(range.start, range.len())?;
                let read = || dtype.storage(range.len(), |into| own.read_at(0, into));
                Some(Elements::fixed(dtype, own.in_memory().cloned().map_or_else(read, Ok)?)?)
            }
            Self::Packed(packed) => packed.elements(packed.region.load()?, dtype)?.narrow(range),
            Self::Computed(source, _) => {
                source.whole()?.and_then(|elements| elements.narrow(range))
            }
        })
    }

    /// See [`Source::verify`].
    pub fn verify(&self) -> Result<()> {
        match self {
            Self::Stored(region) => region.verify(),
            Self::Computed(source, _) => source.verify(),
            Self::Ready(_) | Self::Packed(_) => Ok(()),
        }
    }

    /// Whether it may have more than this many bytes. Only a backing that can have a checksum tells exactly.
    pub fn has_more_than(&self, bytes: usize) -> bool {
        match self {
            Self::Stored(region) => region.len() > bytes as u64,
            Self::Computed(_, len) => *len > bytes,
            Self::Ready(_) | Self::Packed(_) => true,
        }
    }

    /// The cursor's position 0 is the element that lies `start` bytes into the backing.
    pub fn cursor(&self, entry: &Entry, start: usize) -> Result<Box<dyn Cursor + '_>> {
        let (dtype, width) = (entry.dtype, entry.layout.width());
        if let Some(elements) = self.ready(dtype, start..start + entry.layout.span()) {
            return Ok(over(width, elements));
        }
        let cursor = match self {
            Self::Ready(elements) => over(width, elements.clone()),
            Self::Stored(region) => Box::new(StoredCursor {
                region,
                dtype,
                width,
                buffer: Vec::new(),
                filled: 0..0,
                announced: 0..0,
            }),
            Self::Packed(packed) => over(width, packed.elements(packed.region.hold()?, dtype)?),
            Self::Computed(source, _) => source.cursor()?,
        };
        Ok(if start == 0 { cursor } else { Box::new(Shifted(cursor, start / width)) })
    }
}

impl<'a> Packed<'a> {
    /// `stored` has the bytes of the region.
    pub(super) fn elements(&self, stored: Storage<'a>, dtype: DType) -> Result<Elements<'a>> {
        let elements = (self.unpack)(stored, &self.layout, dtype, self.media_tags);
        Ok(Elements::Variable(Arc::new(elements.map_err(|error| error.shifted(self.offset))?)))
    }
}

/// A cursor over stored elements, which reads only those that are asked for.
struct StoredCursor<'r, 'a> {
    region: &'r Region<'a>,
    dtype: DType,
    width: usize,
    buffer: Vec<u8>,
    filled: Range<usize>,
    announced: Range<usize>,
}

impl Cursor for StoredCursor<'_, '_> {
    fn block(&mut self, elements: Range<usize>) -> Result<Block<'_>> {
        if !self.filled.contains(&elements.start) {
            if elements.start < self.announced.start || elements.end > self.announced.end {
                self.region.will_read(
                    (elements.start * self.width) as u64..(elements.end * self.width) as u64,
                );
                self.announced = elements.clone();
            }
            let run = elements.start..elements.end.min(elements.start + BLOCK_BYTES / self.width);
            let mut buffer = std::mem::take(&mut self.buffer);
            self.filled = 0..0;
            resize(&mut buffer, run.len() * self.width)?;
            self.copy(run.clone(), &mut buffer)?;
            (self.buffer, self.filled) = (buffer, run);
        }
        Ok(Block::within(&self.buffer, self.width, self.filled.start, elements))
    }

    fn copy(&mut self, elements: Range<usize>, out: &mut [u8]) -> Result<()> {
        self.region.read_at(elements.start * self.width, out)?;
        normalise(self.dtype, out);
        Ok(())
    }
}

struct Shifted<'s>(Box<dyn Cursor + 's>, usize);

impl Cursor for Shifted<'_> {
    fn block(&mut self, elements: Range<usize>) -> Result<Block<'_>> {
        self.0.block(elements.start + self.1..elements.end + self.1)
    }

    fn copy(&mut self, elements: Range<usize>, out: &mut [u8]) -> Result<()> {
        self.0.copy(elements.start + self.1..elements.end + self.1, out)
    }
}
