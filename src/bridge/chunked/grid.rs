//! Positions along an array's axes, the chunks that they fall in, and the bands that hold whole chunks.

use std::ops::Range;

use crate::base::{Layout, PerAxis, Result, index_of, memory_share, resize};
use crate::kernels::gather::{Offsets, Strided};

/// A band has about this many bytes, if its chunks allow that. A larger one waits in a temporary file.
pub(in crate::bridge) fn band_bytes() -> usize {
    memory_share(8)
}

/// Evenly spaced positions along an axis that is cut into chunks.
#[derive(Clone, Copy)]
pub(in crate::bridge) struct Positions {
    pub start: usize,
    pub step: isize,
    pub len: usize,
    pub chunk_len: usize,
}

impl Positions {
    pub fn all(len: usize, chunk_len: usize) -> Self {
        Self { start: 0, step: 1, len, chunk_len }
    }

    pub fn at(self, index: usize) -> usize {
        self.start.wrapping_add_signed(self.step.wrapping_mul(index as isize))
    }

    pub fn part(self, indexes: Range<usize>) -> Self {
        Self { start: self.at(indexes.start), len: indexes.len(), ..self }
    }

    /// The number of chunks that they touch.
    pub fn chunks(self) -> usize {
        self.len.checked_sub(1).map_or(0, |last| self.touched_before(last) + 1)
    }

    /// How many chunks come before that of the position with this index.
    fn touched_before(self, index: usize) -> usize {
        match self.step.unsigned_abs() < self.chunk_len {
            true => (self.at(index) / self.chunk_len).abs_diff(self.start / self.chunk_len),
            false => index,
        }
    }

    /// The indexes of the positions in these of the touched chunks.
    pub fn within(self, chunks: Range<usize>) -> Range<usize> {
        let (step, offset) = (self.step.unsigned_abs(), self.start % self.chunk_len);
        let passed = if self.step > 0 { offset } else { self.chunk_len - 1 - offset };
        let [start, end] = [chunks.start, chunks.end].map(|chunks| match step < self.chunk_len {
            true => chunks
                .saturating_mul(self.chunk_len)
                .saturating_sub(passed)
                .div_ceil(step)
                .min(self.len),
            false => chunks.min(self.len),
        });
        start..end
    }
}

pub(in crate::bridge) fn shape_of(axes: &[Positions]) -> PerAxis<usize> {
    axes.iter().map(|axis| axis.len).collect()
}

/// All the positions of a shape that is cut into such chunks.
pub(in crate::bridge) fn all_positions(shape: &[usize], chunk: &[usize]) -> PerAxis<Positions> {
    shape.iter().zip(chunk).map(|(len, chunk_len)| Positions::all(*len, *chunk_len)).collect()
}

/// A run of a box's elements in row-major order, which has all that the box takes of its chunks. Going band by band
/// decodes or encodes each chunk once.
pub(in crate::bridge) struct Band {
    pub elements: Range<usize>,
    pub axes: PerAxis<Positions>,
}

impl Band {
    /// The band that has the element at this position. `workers` threads are to share its chunks.
    pub fn around(position: usize, axes: &[Positions], width: usize, workers: usize) -> Self {
        let chunk_bytes = axes
            .iter()
            .fold(width, |bytes, axis| bytes.saturating_mul(axis.chunk_len.min(axis.len)));
        // A band may exceed its usual size, so that each thread gets a chunk.
        let goal = chunk_bytes
            .saturating_mul(workers)
            .clamp(band_bytes().min(16 << 20), 16 * band_bytes());
        let shape = shape_of(axes);
        let (mut band, mut slab) =
            (Self { elements: 0..0, axes: axes.into() }, shape.iter().product::<usize>());
        for (axis, index) in band.axes.iter_mut().zip(index_of(&shape, position)) {
            slab /= axis.len;
            let run = axis.chunk_len.div_ceil(axis.step.unsigned_abs()).min(axis.len);
            let count = goal / (run * slab * width);
            let first = axis.touched_before(index) / count.max(1) * count.max(1);
            let own = axis.within(first..first + count.max(1));
            band.elements.start += own.start * slab;
            *axis = axis.part(own);
            // The band is one run of elements, so the next axis can be cut only if it has one position of this one.
            if count > 0 || run > 1 {
                break;
            }
        }
        band.elements.end =
            band.elements.start + band.axes.iter().map(|axis| axis.len).product::<usize>();
        band
    }
}

/// What one chunk has of a box.
pub(in crate::bridge) struct Piece {
    /// Where it starts in the box.
    pub corner: PerAxis<usize>,
    pub axes: PerAxis<Positions>,
}

impl Piece {
    pub fn shape(&self) -> PerAxis<usize> {
        shape_of(&self.axes)
    }
}

pub(in crate::bridge) fn chunk_count(axes: &[Positions]) -> usize {
    axes.iter().map(|axis| axis.chunks()).product()
}

/// The piece of each chunk that a box touches, in row-major order.
pub(in crate::bridge) fn pieces(axes: &[Positions]) -> impl Iterator<Item = Piece> + Send {
    let counts: PerAxis<usize> = axes.iter().map(|axis| axis.chunks()).collect();
    (0..chunk_count(axes)).map(move |position| {
        let own = axes
            .iter()
            .zip(index_of(&counts, position))
            .map(|(axis, at)| (axis, axis.within(at..at + 1)));
        let (corner, axes) = own.map(|(axis, indexes)| (indexes.start, axis.part(indexes))).unzip();
        Piece { corner, axes }
    })
}

/// Some of the elements in a buffer.
pub(in crate::bridge) struct Placed {
    /// Where the layout's span starts.
    start: usize,
    layout: Layout,
}

impl Placed {
    /// The box of this shape that starts at `corner` of a layout without reversed axes.
    pub fn part_of(all: &Layout, corner: &[usize], shape: PerAxis<usize>) -> Result<Self> {
        let strides = all.strides();
        let origin =
            corner.iter().zip(&strides).map(|(at, stride)| at * stride.unsigned_abs()).sum();
        let layout =
            Layout::row_major(shape, all.width())?.with_strides(strides.iter().copied())?;
        Ok(Self::new(origin, layout))
    }

    /// The first element lies at `origin`.
    pub fn new(origin: usize, layout: Layout) -> Self {
        Self { start: origin - layout.origin(), layout }
    }

    /// Where each element lies, in row-major order.
    pub fn offsets(&self) -> impl Iterator<Item = usize> {
        Offsets::of(&self.layout).map(|offset| self.start + offset)
    }

    /// How many of the last axes lie without gaps.
    fn dense_axes(&self) -> usize {
        let axes = self.layout.shape().iter().zip(self.layout.strides()).rev();
        let axes = axes.zip(self.layout.row_major_strides_from_last());
        axes.take_while(|((len, stride), dense)| **len == 1 || stride == dense).count()
    }

    /// Where each run of so many of the last axes starts, and the bytes of one.
    fn runs(&self, axes: usize) -> Result<(impl Iterator<Item = usize> + use<>, usize)> {
        let (outer, inner) = self.layout.shape().split_at(self.layout.shape().len() - axes);
        let strides = self.layout.strides();
        let starts = Layout::row_major(outer.into(), 1)?
            .with_strides(strides.iter().copied().take(outer.len()))?;
        let (start, len) = (self.start, inner.iter().product::<usize>() * self.layout.width());
        Ok((Offsets::of(&starts).map(move |offset| start + offset), len))
    }

    /// Copies these elements of `from` to a box of the same shape in `to`, whose last axis has no gaps.
    pub fn copy(
        &self,
        from: &[u8],
        place: &Self,
        to: &mut [u8],
        spare: &mut Vec<u8>,
    ) -> Result<()> {
        const GATHERED_BYTES: usize = 256 << 10;
        let (source, axes) =
            (Strided::new(from.split_at(self.start).1, &self.layout), place.dense_axes());
        if axes == place.layout.shape().len() {
            source.gather(to.split_at_mut(place.start).1.split_at_mut(place.layout.byte_len()).0);
            return Ok(());
        }
        let (mut places, len) = place.runs(axes)?;
        if self.dense_axes() >= axes {
            let runs = self.runs(axes)?.0.map(|start| from.split_at(start).1.split_at(len).0);
            scatter(runs, places, to);
            return Ok(());
        }
        // A block has whole runs, since it has whole slabs along one axis.
        for block in source.blocks(GATHERED_BYTES.max(len)) {
            resize(spare, block.byte_len())?;
            block.gather(spare);
            scatter(spare.chunks_exact(len), places.by_ref(), to);
        }
        Ok(())
    }

    /// Sets each of these elements of `to`.
    pub fn fill(&self, element: &[u8], to: &mut [u8]) -> Result<()> {
        let (places, len) = self.runs(self.dense_axes())?;
        let only_byte = element.first().filter(|first| element.iter().all(|byte| byte == *first));
        for start in places {
            let run = to.split_at_mut(start).1.split_at_mut(len).0;
            match only_byte {
                Some(byte) => run.fill(*byte),
                None => {
                    run.chunks_exact_mut(element.len()).for_each(|own| own.copy_from_slice(element))
                }
            }
        }
        Ok(())
    }
}

fn scatter<'r>(
    runs: impl Iterator<Item = &'r [u8]>,
    places: impl Iterator<Item = usize>,
    to: &mut [u8],
) {
    for (run, start) in runs.zip(places) {
        to.split_at_mut(start).1.split_at_mut(run.len()).0.copy_from_slice(run);
    }
}
