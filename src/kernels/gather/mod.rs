//! The one strided copy: elements at any strides and alignment, into row-major order.
//!
//! [`planner`] merges axes and picks a kernel: from [`lines`] where the elements of an output row lie
//! closest together in the source too, else from [`planes`], or for a [`grid`], a [`pattern`] or a [`table`].
//! With AVX-512, short axes go by the `tile`.

#[cfg(all(target_arch = "x86_64", not(tensorwire_portable)))]
mod avx2;
#[cfg_attr(
    any(tensorwire_portable, not(any(target_arch = "x86_64", target_arch = "aarch64"))),
    allow(dead_code)
)]
mod blocks;
mod grid;
mod lines;
#[cfg(all(target_arch = "aarch64", target_feature = "neon", not(tensorwire_portable)))]
mod neon;
#[cfg_attr(any(tensorwire_portable, not(target_arch = "x86_64")), allow(dead_code))]
mod pattern;
mod planes;
mod planner;
mod runs;
mod table;
#[cfg(test)]
mod tests;
#[cfg(all(tensorwire_avx512, not(tensorwire_portable)))]
mod tile;
#[cfg(all(tensorwire_avx512, not(tensorwire_portable)))]
mod vbmi;

use smallvec::smallvec;

use crate::base::{Layout, PerAxis, Result, Workers, each, threads};

/// Takes a source's bytes, and the place for its elements.
type Kernel = Box<dyn FnMut(&[u8], &mut [u8])>;

#[derive(Clone, Copy, Debug)]
struct Axis {
    len: usize,
    /// The stride counts bytes.
    stride: isize,
}

impl Axis {
    fn all_of(layout: &Layout) -> PerAxis<Self> {
        let axes = layout.shape().iter().zip(layout.strides());
        axes.map(|(&len, stride)| Self { len, stride }).collect()
    }

    /// The offset that lies `steps` along the axis from `offset`.
    #[inline(always)]
    fn step(self, offset: usize, steps: usize) -> usize {
        offset.wrapping_add_signed(self.stride.wrapping_mul(steps as isize))
    }
}

/// The offset of each element, in row-major order.
#[derive(Clone)]
pub(crate) struct Offsets {
    axes: PerAxis<Axis>,
    index: PerAxis<usize>,
    next: Option<usize>,
}

impl Offsets {
    pub fn of(layout: &Layout) -> Self {
        Self::new(layout.origin(), &Axis::all_of(layout))
    }

    /// From the element at this row-major position on, which the layout has.
    pub fn from_position(layout: &Layout, position: usize) -> Self {
        let (axes, index) = (Axis::all_of(layout), PerAxis::from_vec(layout.index_of(position)));
        let steps = axes.iter().zip(&index);
        let next = Some(steps.fold(layout.origin(), |offset, (axis, at)| axis.step(offset, *at)));
        Self { axes, index, next }
    }

    /// All of them from 0, faster than the iterator gives them.
    fn table(axes: &[Axis]) -> Vec<usize> {
        let mut table = Vec::with_capacity(axes.iter().map(|axis| axis.len).product());
        table.push(0);
        for axis in axes.iter().rev() {
            let inner = table.len();
            table.resize(inner * axis.len, 0);
            for at in inner..table.len() {
                table[at] = axis.step(table[at - inner], 1);
            }
        }
        table
    }

    fn new(origin: usize, axes: &[Axis]) -> Self {
        let next = axes.iter().all(|axis| axis.len > 0).then_some(origin);
        Self { axes: axes.into(), index: smallvec![0; axes.len()], next }
    }
}

impl Iterator for Offsets {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        let current = self.next.take()?;
        let mut offset = current;
        for (axis, index) in self.axes.iter().zip(&mut self.index).rev() {
            if *index + 1 < axis.len {
                *index += 1;
                self.next = Some(axis.step(offset, 1));
                break;
            }
            offset = axis.step(offset, std::mem::take(index).wrapping_neg());
        }
        Some(current)
    }
}

/// Fixed-width elements within `bytes`.
#[derive(Clone)]
pub(crate) struct Strided<'s> {
    bytes: &'s [u8],
    origin: usize,
    width: usize,
    axes: PerAxis<Axis>,
}

impl<'s> Strided<'s> {
    /// `bytes` are the layout's span.
    pub fn new(bytes: &'s [u8], layout: &Layout) -> Self {
        Self { bytes, origin: layout.origin(), width: layout.width(), axes: Axis::all_of(layout) }
    }

    /// The same axes, as they lie once they are gathered.
    fn axes_in_output(&self) -> PerAxis<Axis> {
        let (mut axes, mut bytes) = (self.axes.clone(), self.width);
        for axis in axes.iter_mut().rev() {
            (axis.stride, bytes) = (bytes as isize, bytes * axis.len);
        }
        axes
    }

    pub fn byte_len(&self) -> usize {
        self.axes.iter().map(|axis| axis.len).product::<usize>() * self.width
    }

    /// Cuts the axes along which both repeat one value to length 1, so that a comparison of
    /// broadcast tensors doesn't expand them.
    pub fn drop_repeats_shared_with(&mut self, other: &mut Strided<'_>) {
        for (own, other) in self.axes.iter_mut().zip(&mut other.axes) {
            if own.stride == 0 && other.stride == 0 {
                (own.len, other.len) = (own.len.min(1), other.len.min(1));
            }
        }
    }

    /// Consecutive pieces of the row-major order, each of at most `max_bytes` or one element. The
    /// cuts depend on the shape and width alone.
    pub fn blocks(&self, max_bytes: usize) -> impl Iterator<Item = Self> + use<'s> {
        let mut block = self.clone();
        // A leading unit axis gives even a scalar an axis to cut.
        block.axes.insert(0, Axis { len: 1, stride: 0 });
        let (mut cut, mut slab_bytes) = (block.axes.len() - 1, self.width);
        while cut > 0 && slab_bytes * block.axes[cut].len <= max_bytes {
            slab_bytes *= block.axes[cut].len;
            cut -= 1;
        }
        let outer = Offsets::new(self.origin, &block.axes[..cut]);
        block.axes.drain(..cut);
        let axis = block.axes[0];
        let slabs = (max_bytes / slab_bytes.max(1)).max(1);
        let starts = move |origin| (0..axis.len).step_by(slabs).map(move |first| (origin, first));
        outer.take(if slab_bytes == 0 { 0 } else { usize::MAX }).flat_map(starts).map(
            move |(origin, first)| {
                let mut block = Self { origin: axis.step(origin, first), ..block.clone() };
                block.axes[0].len = slabs.min(axis.len - first);
                block
            },
        )
    }

    /// The elements in row-major order: where they lie if they are, else gathered into `scratch`.
    pub fn row_major<'r>(&'r self, scratch: &'r mut Vec<u8>) -> &'r [u8] {
        let merged = planner::merged(self);
        if merged.axes.is_empty() {
            return &self.bytes[self.origin..][..merged.width];
        }
        scratch.resize(self.byte_len(), 0);
        self.gather(scratch);
        scratch
    }

    /// Copies the elements to `out`, which has their [`byte_len`](Self::byte_len).
    pub fn gather(&self, out: &mut [u8]) {
        planner::gather(self, out, out.len());
    }

    /// As [`gather`](Self::gather), on several threads if the work is worth it.
    pub fn gather_on_threads(&self, out: &mut [u8]) -> Result<()> {
        const MIN_PIECE_BYTES: usize = 2 << 20;
        let most = out.len() / MIN_PIECE_BYTES;
        if most < 2 || threads() == 1 {
            self.gather(out);
            return Ok(());
        }
        // More pieces than threads even out their speeds, if each piece stays large.
        self.gather_in_pieces(threads().clamp(most / 4, most), out)
    }

    fn gather_in_pieces(&self, pieces: usize, mut out: &mut [u8]) -> Result<()> {
        let total = out.len();
        // Whole slabs of the first axis where it has enough, so that no sliver is left over.
        let slabs =
            self.axes.iter().map(|axis| axis.len).find(|len| *len >= pieces).unwrap_or(pieces);
        let blocks = self.blocks(total.div_ceil(slabs) * slabs.div_ceil(pieces));
        let pieces = blocks.map(|block| (out.split_off_mut(..block.byte_len()), block));
        each(Workers::Any, pieces, 0, |(piece, block)| {
            planner::gather(&block, piece.unwrap_or_default(), total);
            Ok(())
        })
    }
}
