//! The cursors over a tensor's elements, and what they cost.

use std::ops::Range;

use super::backing::Backing;
use super::{Block, Cursor, LazyTensor, over, picked, rearranged};
use crate::base::{MemoryOrder, Result};
use crate::tensor::elements::{Elements, Payload};

impl LazyTensor<'_> {
    /// Says that all the elements will be read soon; see [`Blob::will_read`](crate::store::Blob::will_read).
    pub(crate) fn will_read(&self) {
        let span = self.span();
        match &self.backing {
            _ if self.has_gaps() => {}
            Backing::Stored(region) => region.will_read(span.start as u64..span.end as u64),
            Backing::Packed(packed) => packed.region.will_read(0..u64::MAX),
            Backing::Computed(source, len) if *len == span.len() => source.will_read(),
            Backing::Computed(..) | Backing::Ready(_) => {}
        }
    }

    pub(crate) fn is_slow_to_read(&self) -> bool {
        matches!(&self.backing, Backing::Computed(source, _) if source.is_slow_to_read())
    }

    /// The type and the stored bytes of quantized elements that are only listed.
    #[doc(hidden)]
    pub fn quantized(&self) -> Option<(&'static str, usize)> {
        if let Backing::Computed(source, _) = &self.backing { source.quantized() } else { None }
    }

    /// As [`Source::place_bytes`], for a [`cursor`](Self::cursor) over fixed-width elements.
    pub(crate) fn place_bytes(&self) -> usize {
        let flat = match &self.backing {
            Backing::Computed(source, _) => source.place_bytes(),
            _ => 0,
        };
        let is_direct = self.layout().order() == MemoryOrder::RowMajor || self.ready().is_some();
        let most = match self.backing {
            _ if is_direct => 0,
            Backing::Stored(_) => picked::cursor_bytes(),
            // One window is held before it is reordered, and one after.
            _ => 2 * rearranged::window_bytes(),
        };
        flat + most.min(self.layout().span().saturating_add(self.layout().byte_len()))
    }

    /// Gives the elements in row-major order.
    pub(crate) fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        if self.layout().order() == MemoryOrder::RowMajor {
            return self.flat_cursor();
        }
        let (dtype, layout) = (self.dtype(), self.layout().clone());
        let in_memory = match self.backing.ready(dtype, self.span()) {
            None => self.copied_span().map_err(|error| self.locate(error))?,
            ready => ready,
        };
        if let Some(Payload::Fixed(storage)) = in_memory.as_ref().map(Elements::payload) {
            return Ok(rearranged::gathering(storage.clone(), layout));
        }
        let picking = || {
            let Backing::Stored(region) = &self.backing else { return Ok(None) };
            self.verify_if_partial()?;
            picked::picking(region.slice(self.start, layout.span())?, layout, dtype)
        };
        match picking().map_err(|error| self.locate(error))? {
            Some(cursor) => Ok(Box::new(LocatingCursor(cursor, self))),
            None => rearranged::rearranging(self.flat_cursor()?, &self.entry)
                .map_err(|error| self.locate(error)),
        }
    }

    /// See [`Source::verify`].
    pub(crate) fn verify(&self) -> Result<()> {
        self.backing.verify().map_err(|error| self.locate(error))
    }

    /// A checksum covers all of a backing, so a view that leaves some of that out must test it first.
    pub(super) fn verify_if_partial(&self) -> Result<()> {
        let layout = self.layout();
        if layout.order() == MemoryOrder::Strided || self.backing.has_more_than(layout.span()) {
            self.verify()?;
        }
        Ok(())
    }

    /// Gives the elements of the span, as they lie.
    pub(crate) fn flat_cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        if let Some(elements) = self.copied_span().map_err(|error| self.locate(error))? {
            return Ok(over(self.layout().width(), elements));
        }
        self.verify_if_partial()?;
        self.unverified_cursor()
    }

    /// As [`flat_cursor`](Self::flat_cursor), for a preview, which isn't worth reading all that a checksum covers.
    pub(crate) fn unverified_cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        let cursor =
            self.backing.cursor(&self.entry, self.start).map_err(|error| self.locate(error))?;
        Ok(if self.origin.is_some() { Box::new(LocatingCursor(cursor, self)) } else { cursor })
    }
}

/// Says in each error which tensor it is of.
struct LocatingCursor<'t, 'a>(Box<dyn Cursor + 't>, &'t LazyTensor<'a>);

impl Cursor for LocatingCursor<'_, '_> {
    fn block(&mut self, elements: Range<usize>) -> Result<Block<'_>> {
        self.0.block(elements).map_err(|error| self.1.locate(error))
    }

    fn copy(&mut self, elements: Range<usize>, out: &mut [u8]) -> Result<()> {
        self.0.copy(elements, out).map_err(|error| self.1.locate(error))
    }
}
