//! Reduces a layout to as few axes as it has, and picks the kernel for it.

use super::grid::Grid;
use super::lines::{self, RowKernel};
use super::pattern::LANE;
use super::planes::{self, Plane, PlaneKernel};
use super::{Axis, Kernel, Offsets, Strided, table};
use crate::base::{PerAxis, copy_payload};

/// A last axis shorter than this is too short to be a kernel's inner loop.
const SHORT_LINE: usize = 16;
/// Longer rows are streams by themselves.
const LONG_ROW_BYTES: usize = 4096;
/// A plane with fewer elements than this isn't worth starting a kernel for.
const SMALL_PLANE_ELEMENTS: usize = 256;

/// Calls a method of `Avx2` that gives an `Option`; it is `None` too where there is no AVX2.
macro_rules! with_avx2 {
    ($output_bytes:expr, $($call:tt)*) => {{
        #[cfg(all(target_arch = "x86_64", not(tensorwire_portable)))]
        let outcome = super::avx2::Avx2::detect($output_bytes).and_then(|avx2| avx2.$($call)*);
        #[cfg(not(all(target_arch = "x86_64", not(tensorwire_portable))))]
        let (outcome, _) = (None, $output_bytes);
        outcome
    }};
}

/// The same steps: unit axes are dropped, and neighbours that step as one axis are one.
pub(super) fn merged_axes(all: &[Axis]) -> PerAxis<Axis> {
    let mut axes = PerAxis::<Axis>::new();
    for &axis in all.iter().filter(|axis| axis.len != 1) {
        match axes.last_mut() {
            Some(outer) if axis.stride.checked_mul(axis.len as isize) == Some(outer.stride) => {
                *outer = Axis { len: outer.len * axis.len, stride: axis.stride };
            }
            _ => axes.push(axis),
        }
    }
    axes
}

/// The same bytes in the same order, with merged axes. A contiguous last axis becomes one wide element.
pub(super) fn merged<'s>(source: &Strided<'s>) -> Strided<'s> {
    let (mut axes, mut width) = (merged_axes(&source.axes), source.width);
    if let Some(run) = axes.last().filter(|axis| axis.stride == width as isize) {
        width *= run.len;
        axes.pop();
    }
    Strided { axes, width, ..*source }
}

/// `whole_len` is the size of the output that `out` is a piece of.
pub(super) fn gather(source: &Strided<'_>, out: &mut [u8], whole_len: usize) {
    if !out.is_empty() {
        plan(source, whole_len)(source.bytes, out);
    }
}

/// The kernel for any bytes whose elements lie as the source's do. There must be some.
pub(super) fn plan(source: &Strided<'_>, whole_len: usize) -> Kernel {
    let source = merged(source);
    #[cfg(all(tensorwire_avx512, not(tensorwire_portable)))]
    if let Some(kernel) = in_tiles(&source, whole_len) {
        return kernel;
    }
    plan_without_tiles(&source, whole_len)
}

/// Tiles are for the short axes of an output that the caches hold. Long lines, a few plain channels
/// and large squares each have a faster kernel.
#[cfg(all(tensorwire_avx512, not(tensorwire_portable)))]
fn in_tiles(source: &Strided<'_>, whole_len: usize) -> Option<Kernel> {
    use super::tile::VECTOR;
    /// A smaller source is copied in the time that it takes to plan a tile.
    const LEAST_BYTES: usize = 2048;
    const MOST_BYTES: usize = 8 << 20;

    let (width, (&columns, outer)) = (source.width, source.axes.split_last()?);
    let is_candidate =
        width <= VECTOR / 2 && whole_len < MOST_BYTES && source.byte_len() >= LEAST_BYTES;
    (is_candidate && super::vbmi::is_available()).then_some(())?;
    if matches!(width, 1 | 2 | 4 | 8) {
        let at = row_axis(outer, columns)?;
        let (rows, is_last_but_one) = (outer[at], at + 1 == outer.len());
        let is_packed = |axis: Axis, len: usize| axis.stride == (len * width) as isize;
        let has_channels =
            columns.len <= 4 && is_last_but_one || rows.len <= 4 && is_packed(columns, rows.len);
        let is_long = is_packed(rows, 1) && rows.len * columns.len * width >= 2 * LEAST_BYTES;
        let has_squares = |grid: Grid| grid.rows.len.min(grid.columns.len) * width >= VECTOR;
        if has_channels && is_long || Grid::of(source).is_some_and(has_squares) {
            return None;
        }
    }
    // The other kernels are at their slowest with single bytes.
    super::vbmi::kernel(source, if width == 1 { 9 } else { 7 })
}

/// The source's axes are merged.
pub(super) fn plan_without_tiles(source: &Strided<'_>, whole_len: usize) -> Kernel {
    match source.width {
        _ if source.axes.is_empty() => rows(source, whole_len),
        1 => elements::<1>(source, whole_len),
        2 => elements::<2>(source, whole_len),
        4 => elements::<4>(source, whole_len),
        8 => elements::<8>(source, whole_len),
        _ => wide_elements(source, whole_len),
    }
}

/// The transposition in registers has no such widths.
#[allow(unused_variables)]
fn wide_elements(source: &Strided<'_>, whole_len: usize) -> Kernel {
    let (width, last) = (source.width, source.axes.len() - 1);
    let is_large =
        |grid: &Grid| width > table::MAX_WIDTH || grid.rows.len.min(grid.columns.len) >= 8;
    if let Some(grid) = Grid::of(source).filter(|grid| width < LONG_ROW_BYTES && is_large(grid)) {
        let in_streams: Kernel = Box::new(move |bytes, out| {
            with_avx2!(whole_len, pixels(&grid, bytes, width, out))
                .unwrap_or_else(|| grid.copy_elements(bytes, width, out));
        });
        return with_avx2!(whole_len, spiller(source)).unwrap_or(in_streams);
    } else if width > table::MAX_WIDTH {
        return rows(source, whole_len);
    }
    let short_axis = row_axis(&source.axes[..last], source.axes[last]);
    let shuffled = (width < LANE).then(|| shuffled(source, short_axis.unwrap_or(last), whole_len));
    shuffled.flatten().unwrap_or_else(|| table::kernel(source))
}

fn rows(source: &Strided<'_>, whole_len: usize) -> Kernel {
    let (offsets, width) = (Offsets::new(source.origin, &source.axes), source.width);
    let copy: RowKernel = with_avx2!(whole_len, row_streamer(width)).unwrap_or(copy_payload);
    Box::new(move |bytes, out| {
        for (offset, row) in offsets.clone().zip(out.chunks_exact_mut(width)) {
            copy(row, &bytes[offset..][..width]);
        }
    })
}

fn elements<const W: usize>(source: &Strided<'_>, whole_len: usize) -> Kernel {
    let (outer, columns) =
        (&source.axes[..source.axes.len() - 1], source.axes[source.axes.len() - 1]);
    let Some(row_axis) = row_axis(outer, columns) else {
        let (kernel, origins) =
            (line_kernel::<W>(columns, whole_len), Offsets::new(source.origin, outer));
        return Box::new(move |bytes, out| {
            for (origin, line) in
                origins.clone().zip(out.as_chunks_mut().0.chunks_exact_mut(columns.len))
            {
                kernel(bytes, origin, line);
            }
        });
    };

    // The same axes in the output, with strides in elements.
    let (mut source_axes, mut out_axes) =
        (PerAxis::from(outer), Strided { width: 1, ..source.clone() }.axes_in_output());
    out_axes.pop();
    let (rows, pitch) = (source_axes.remove(row_axis), out_axes.remove(row_axis).stride as usize);
    let first = Plane { bytes: &[], origin: source.origin, rows, columns, pitch };
    let is_small = rows.len * columns.len < SMALL_PLANE_ELEMENTS;
    let mut kernel = match channel_kernel::<W>(&first, whole_len).filter(|_| !is_small) {
        Some(kernel) => kernel,
        None => {
            let shuffled = || shuffled(source, row_axis, whole_len);
            // A block of a few elements costs as much as a full one, and a pattern of many channels
            // takes a shuffle for each.
            let grid = Grid::of(source);
            let is_sparse = |grid: &Grid| grid.rows.len * W < 8 || grid.columns.len * W < LANE;
            let is_tiny = |grid: &Grid| grid.rows.len * grid.columns.len * W < 128;
            let shuffles_first = grid.as_ref().is_none_or(|grid| is_sparse(grid) || is_tiny(grid));
            let grid = grid.filter(|grid| !is_tiny(grid) && grid.rows.len * grid.columns.len >= 32);
            let kernel = shuffles_first
                .then(shuffled)
                .flatten()
                .or_else(|| transposed::<W>(grid?, whole_len));
            match kernel {
                Some(kernel) => return kernel,
                None if is_small || columns.len < SHORT_LINE => return table::kernel(source),
                None => planes::tiles(&first),
            }
        }
    };
    let corners = Offsets::new(source.origin, &source_axes).zip(Offsets::new(0, &out_axes));
    Box::new(move |bytes, out| {
        for (origin, start) in corners.clone() {
            kernel(&Plane { bytes, origin, ..first }, &mut out.as_chunks_mut().0[start..]);
        }
    })
}

#[allow(unused_variables)]
fn shuffled(source: &Strided<'_>, short_axis: usize, whole_len: usize) -> Option<Kernel> {
    with_avx2!(whole_len, shuffler(super::pattern::Pattern::of(source, short_axis)?))
}

#[allow(unused_variables)]
fn transposed<const W: usize>(grid: Grid, whole_len: usize) -> Option<Kernel> {
    #[cfg(all(target_arch = "aarch64", target_feature = "neon", not(tensorwire_portable)))]
    return {
        let blocks = super::blocks::Blocks::new(grid, W);
        Some(Box::new(move |bytes, out| blocks.run::<W>(super::neon::Neon, bytes, out)))
    };
    #[cfg(not(all(target_arch = "aarch64", target_feature = "neon", not(tensorwire_portable))))]
    with_avx2!(whole_len, transposer::<W>(grid))
}

/// Takes the source, the offset in it of a line's first element, and the line's place in the output.
type LineKernel<const W: usize> = Box<dyn Fn(&[u8], usize, &mut [[u8; W]])>;

fn line_kernel<const W: usize>(axis: Axis, whole_len: usize) -> LineKernel<W> {
    match (axis.stride % W as isize == 0).then_some(axis.stride / W as isize) {
        Some(-1) => stepper::<W, -1>(whole_len),
        Some(0) => Box::new(|bytes, origin, out| out.fill(bytes[origin..].as_chunks().0[0])),
        Some(2) => stepper::<W, 2>(whole_len),
        Some(3) => stepper::<W, 3>(whole_len),
        Some(4) => stepper::<W, 4>(whole_len),
        _ => Box::new(move |bytes, origin, out| {
            lines::one_by_one(bytes, origin, axis, out.iter_mut())
        }),
    }
}

fn stepper<const W: usize, const STEP: isize>(whole_len: usize) -> LineKernel<W> {
    Box::new(move |bytes, origin, out| {
        let line = lines::Line::<W, STEP>::new(bytes, origin);
        with_avx2!(whole_len, stream_line(line, out)).unwrap_or_else(|| lines::stepped(line, out));
    })
}

/// The axis to copy together with the last, if copying line by line would be slow: the one along
/// which the source's elements lie closest, or any beside a short line.
fn row_axis(outer: &[Axis], columns: Axis) -> Option<usize> {
    let distance = |axis: &Axis| axis.stride.unsigned_abs();
    let closer =
        (0..outer.len()).filter(|&at| (1..distance(&columns)).contains(&distance(&outer[at])));
    let beside_short_line = outer.len().checked_sub(1).filter(|_| columns.len < SHORT_LINE);
    closer.min_by_key(|&at| distance(&outer[at])).or(beside_short_line)
}

fn channel_kernel<const W: usize>(plane: &Plane<'_>, whole_len: usize) -> Option<PlaneKernel<W>> {
    let Plane { rows, columns, pitch, .. } = *plane;
    (rows.stride == W as isize).then_some(())?;
    let channels_in_source = (columns.stride == (rows.len * W) as isize).then_some(rows.len);
    let channels_in_output = (pitch == columns.len).then_some(columns.len);
    Some(match (channels_in_source, channels_in_output) {
        (_, Some(2)) => Box::new(planes::interleave::<W, 2>),
        (_, Some(3)) => Box::new(planes::interleave::<W, 3>),
        (_, Some(4)) => Box::new(planes::interleave::<W, 4>),
        (Some(2), _) => deinterleaver::<W, 2>(whole_len),
        (Some(3), _) => deinterleaver::<W, 3>(whole_len),
        (Some(4), _) => deinterleaver::<W, 4>(whole_len),
        _ => return None,
    })
}

fn deinterleaver<const W: usize, const K: usize>(whole_len: usize) -> PlaneKernel<W> {
    with_avx2!(whole_len, deinterleaver::<W, K>())
        .unwrap_or_else(|| Box::new(planes::deinterleave::<W, K>))
}
