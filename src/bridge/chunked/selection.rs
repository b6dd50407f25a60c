//! A box of an array as a source of elements, which are decoded a band at a time.

use std::ops::Range;
use std::sync::Arc;

use super::array::{Array, Buffers, Target};
use super::grid::{Band, Positions, all_positions, band_bytes, shape_of};
use super::is_variable;
use super::texts::{Texts, text_of};
use crate::base::{Layout, PerAxis, Result, Spares, Storage};
use crate::lazy::{Block, Chunked, Cursor, Source};
use crate::store::Workspace;
use crate::tensor::elements::RawElement;

const BLOCK_STRINGS: usize = 4096;

pub(super) struct Selection {
    array: Arc<Array>,
    /// Each of the array's axes in the order of the result, and what is taken of it.
    order: PerAxis<usize>,
    axes: PerAxis<Positions>,
}

impl Selection {
    pub fn all(array: Arc<Array>) -> Self {
        let axes = all_positions(&array.format.shape, array.chunk.shape());
        Self { order: (0..axes.len()).collect(), axes, array }
    }

    fn band(&self, position: usize) -> Band {
        Band::around(position, &self.axes, self.array.chunk.width(), self.array.jobs.count())
    }

    /// Decodes a band into `out`. For strings that gets records, and the result has the text that they point to.
    fn read(
        &self,
        band: &Band,
        buffers: &Spares<Buffers>,
        out: &mut [u8],
    ) -> Result<Storage<'static>> {
        let texts = Texts::default();
        let target = Target { order: &self.order, axes: &band.axes, texts: &texts };
        self.array.read(&target, buffers, out)?;
        texts.finish()
    }
}

impl Source for Selection {
    fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        self.check_size()?;
        let (band, texts) = (Workspace::new(band_bytes()), Vec::new().into());
        Ok(Box::new(Bands { selection: self, buffers: Spares::default(), band, held: 0..0, texts }))
    }

    fn next_cut(&self, position: usize) -> Option<usize> {
        if self.array.chunks.is_remote() {
            return None;
        } else if position >= self.axes.iter().map(|axis| axis.len).product() {
            return Some(position);
        }
        let band = self.band(position).elements;
        Some(if band.start == position { position } else { band.end })
    }

    fn chunked(&self) -> Option<&dyn Chunked> {
        Some(self)
    }

    fn is_slow_to_read(&self) -> bool {
        true
    }

    fn place_bytes(&self) -> usize {
        let bytes = self
            .axes
            .iter()
            .fold(self.array.chunk.width(), |bytes, axis| bytes.saturating_mul(axis.len));
        bytes.min(band_bytes()) + self.array.chunk.byte_len().min(band_bytes()) * 2
    }
}

impl Chunked for Selection {
    /// Each axis of the view must step along one of ours, and stay within it.
    fn view(&self, origin: usize, layout: &Layout) -> Option<Arc<dyn Source>> {
        let array = Arc::clone(&self.array);
        if layout.element_count() == 0 {
            let (order, axes) = [(0, Positions::all(0, 1))].into_iter().unzip();
            return Some(Arc::new(Self { array, order, axes }));
        }
        let own = Layout::row_major(shape_of(&self.axes), layout.width()).ok()?;
        let corner = own.index_of(origin / layout.width());
        // These are our axes that the view doesn't step along, each with the view's first index and with its stride.
        let mut left = Vec::from_iter(
            self.order.iter().zip(&self.axes).zip(corner.into_iter().zip(own.strides())),
        );
        let mut taken = Vec::new();
        for (&len, stride) in
            layout.shape().iter().zip(layout.strides()).filter(|(len, _)| **len > 1)
        {
            let fits = |&((_, axis), (start, unit)): &((_, &Positions), (usize, isize))| {
                let last = (stride / unit)
                    .checked_mul(len as isize - 1)
                    .and_then(|span| start.checked_add_signed(span));
                stride != 0 && stride % unit == 0 && last.is_some_and(|last| last < axis.len)
            };
            let ((stored, axis), (start, unit)) = left.remove(left.iter().position(fits)?);
            let (start, step) = (axis.at(start), axis.step * (stride / unit));
            taken.push((*stored, Positions { start, step, len, ..*axis }));
        }
        let single = |((stored, axis), (start, _)): ((&usize, &Positions), (usize, _))| {
            (*stored, Positions { start: axis.at(start), step: 1, len: 1, ..*axis })
        };
        let (order, axes) = left.into_iter().map(single).chain(taken).unzip();
        Some(Arc::new(Self { array, order, axes }))
    }

    fn check_size(&self) -> Result<()> {
        self.array.check_size(&self.axes)
    }
}

struct Bands<'s> {
    selection: &'s Selection,
    buffers: Spares<Buffers>,
    band: Workspace,
    /// The elements that are in the band, and the text that its records point to.
    held: Range<usize>,
    texts: Storage<'static>,
}

impl Cursor for Bands<'_> {
    fn block(&mut self, elements: Range<usize>) -> Result<Block<'_>> {
        let (array, width) = (&self.selection.array, self.selection.array.chunk.width());
        if !self.held.contains(&elements.start) {
            let band = self.selection.band(elements.start);
            (self.held, self.texts) = (0..0, Vec::new().into());
            let room = self.band.room(band.elements.len() * width)?;
            self.texts = self.selection.read(&band, &self.buffers, room)?;
            self.held = band.elements;
        }
        let held = self.band.room(self.held.len() * width)?;
        let block = Block::within(held, width, self.held.start, elements);
        if !is_variable(array.format.element.dtype) {
            return Ok(block);
        }
        let records = block.bytes().chunks_exact(width).take(BLOCK_STRINGS);
        Ok(Block::Variable(
            records
                .map(|record| RawElement::untagged(text_of(record, self.texts.bytes())))
                .collect(),
        ))
    }

    /// Whole bands are decoded in place.
    fn copy(&mut self, mut elements: Range<usize>, mut out: &mut [u8]) -> Result<()> {
        let width = self.selection.array.chunk.width();
        while !elements.is_empty() {
            let band = self.selection.band(elements.start);
            let own = elements.start..elements.end.min(band.elements.end);
            let (room, rest) = out.split_at_mut(own.len() * width);
            if own == band.elements && own != self.held {
                self.selection.read(&band, &self.buffers, room)?;
            } else {
                room.copy_from_slice(self.block(own.clone())?.bytes());
            }
            (elements.start, out) = (own.end, rest);
        }
        Ok(())
    }
}

impl Drop for Bands<'_> {
    fn drop(&mut self) {
        self.selection.array.chunks.forget();
    }
}
