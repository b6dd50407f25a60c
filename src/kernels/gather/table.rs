//! Tables of offsets, and the copy that needs nothing else: for short axes that no other kernel takes.

use super::{Axis, Kernel, Offsets, Strided};

/// The offsets of the first few steps along some axes. Later steps repeat those from other starts.
pub(super) struct Table {
    pub offsets: Vec<usize>,
    /// The step from one repeat to the next.
    repeats: Axis,
    len: usize,
}

impl Table {
    /// It has all the steps of the axes after the first, and at least `least` if there are so many.
    pub fn new(axes: &[Axis], least: usize) -> Self {
        let (mut first, inner) = (
            crate::base::PerAxis::from(axes),
            axes[1..].iter().map(|axis| axis.len).product::<usize>(),
        );
        first[0].len = least.div_ceil(inner).min(axes[0].len);
        let repeats = Axis {
            len: axes[0].len.div_ceil(first[0].len),
            stride: axes[0].stride.wrapping_mul(first[0].len as isize),
        };
        Self { offsets: Offsets::table(&first), repeats, len: inner * axes[0].len }
    }

    /// Each repeat: the number of its first step, its start, and its offsets from there.
    pub fn repeats(&self, start: usize) -> impl Iterator<Item = (usize, usize, &[usize])> {
        (0..self.repeats.len).map(move |at| {
            let first = at * self.offsets.len();
            (
                first,
                self.repeats.step(start, at),
                &self.offsets[..self.offsets.len().min(self.len - first)],
            )
        })
    }
}

/// The most steps that the inner axes of a table have.
const MAX_INNER: usize = 512;
pub(super) const MAX_WIDTH: usize = 64;

/// Copies elements of up to [`MAX_WIDTH`] bytes in their order.
pub(super) fn kernel(source: &Strided<'_>) -> Kernel {
    let elements_after =
        |at: usize| source.axes[at + 1..].iter().map(|axis| axis.len).product::<usize>();
    let first = (0..source.axes.len()).find(|at| elements_after(*at) <= MAX_INNER).unwrap_or(0);
    let (table, outer) = (
        Table::new(&source.axes[first..], MAX_INNER / 2),
        Offsets::new(source.origin, &source.axes[..first]),
    );
    let width = source.width;
    let copy = match width {
        1 => copy::<1>,
        2 => copy::<2>,
        3..=4 => copy::<4>,
        5..=8 => copy::<8>,
        9..=16 => copy::<16>,
        17..=32 => copy::<32>,
        _ => copy::<64>,
    };
    Box::new(move |bytes, out| {
        for (origin, line) in outer.clone().zip(out.chunks_exact_mut(table.len * width)) {
            for (first, start, offsets) in table.repeats(origin) {
                copy(
                    bytes,
                    start,
                    offsets,
                    width,
                    &mut line[first * width..][..offsets.len() * width],
                );
            }
        }
    })
}

/// An element of up to `N` bytes is moved as `N`, and the next one overwrites what is too much.
fn copy<const N: usize>(
    bytes: &[u8],
    start: usize,
    offsets: &[usize],
    width: usize,
    out: &mut [u8],
) {
    let (last_source, last_place) = (bytes.len().checked_sub(N), out.len().checked_sub(N));
    for (at, offset) in offsets.iter().enumerate() {
        let (from, to) = (start.wrapping_add(*offset), at * width);
        if last_source.is_some_and(|last| from <= last) && last_place.is_some_and(|last| to <= last)
        {
            out[to..to + N].copy_from_slice(&bytes[from..from + N]);
        } else {
            out[to..][..width].copy_from_slice(&bytes[from..][..width]);
        }
    }
}
