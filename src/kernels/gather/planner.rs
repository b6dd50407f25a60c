//! Reduces a layout to as few axes as it has, and picks the kernel for the innermost one or two.

use super::grid::Grid;
use super::lines::{self, RowKernel};
use super::pattern::Pattern;
use super::planes::{self, Plane, PlaneKernel};
use super::{Axis, Offsets, Strided};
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

/// The same bytes in the same order: unit axes are dropped, neighbours that step as one axis are
/// one, and a contiguous last axis becomes one wide element.
pub(super) fn merged<'s>(source: &Strided<'s>) -> Strided<'s> {
    let mut axes = PerAxis::<Axis>::new();
    for &axis in source.axes.iter().filter(|axis| axis.len != 1) {
        match axes.last_mut() {
            Some(outer) if axis.stride.checked_mul(axis.len as isize) == Some(outer.stride) => {
                *outer = Axis { len: outer.len * axis.len, stride: axis.stride };
            }
            _ => axes.push(axis),
        }
    }
    let mut width = source.width;
    if let Some(run) = axes.last().filter(|axis| axis.stride == width as isize) {
        width *= run.len;
        axes.pop();
    }
    Strided { axes, width, ..*source }
}

/// `whole_len` is the size of the output that `out` is a piece of.
pub(super) fn gather(source: &Strided<'_>, out: &mut [u8], whole_len: usize) {
    if out.is_empty() {
        return;
    }
    let source = merged(source);
    // The transposition in registers has no such widths.
    if source.width > 2
        && !matches!(source.width, 4 | 8)
        && source.width < LONG_ROW_BYTES
        && let Some(grid) = Grid::of(&source)
            .filter(|grid| source.width > 16 || grid.rows.len.min(grid.columns.len) >= 8)
    {
        return with_avx2!(whole_len, pixels(&grid, source.bytes, source.width, out))
            .unwrap_or_else(|| grid.copy_elements(source.bytes, source.width, out));
    }
    match source.width {
        1 => gather_elements::<1>(&source, out, whole_len),
        2 => gather_elements::<2>(&source, out, whole_len),
        3 => gather_elements::<3>(&source, out, whole_len),
        4 => gather_elements::<4>(&source, out, whole_len),
        8 => gather_elements::<8>(&source, out, whole_len),
        16 => gather_elements::<16>(&source, out, whole_len),
        _ => copy_rows(&source, out, whole_len),
    }
}

fn copy_rows(source: &Strided<'_>, out: &mut [u8], whole_len: usize) {
    let offsets = Offsets::new(source.origin, &source.axes);
    let copy: RowKernel = with_avx2!(whole_len, row_streamer(source.width)).unwrap_or(copy_payload);
    for (offset, row) in offsets.zip(out.chunks_exact_mut(source.width)) {
        copy(row, &source.bytes[offset..][..source.width]);
    }
}

fn gather_elements<const W: usize>(source: &Strided<'_>, out: &mut [u8], whole_len: usize) {
    let Some((&columns, outer)) = source.axes.split_last() else {
        return copy_rows(source, out, whole_len);
    };
    let out = out.as_chunks_mut::<W>().0;
    let Some(row_axis) = row_axis(outer, columns) else {
        let kernel = line_kernel::<W>(columns, whole_len);
        for (origin, line) in
            Offsets::new(source.origin, outer).zip(out.chunks_exact_mut(columns.len))
        {
            kernel(source.bytes, origin, line);
        }
        return;
    };

    // The same axes in the output, with strides in elements.
    let (mut source_axes, mut out_axes) = (PerAxis::from(outer), PerAxis::from(outer));
    let mut elements = columns.len;
    for axis in out_axes.iter_mut().rev() {
        (axis.stride, elements) = (elements as isize, elements * axis.len);
    }
    let (rows, pitch) = (source_axes.remove(row_axis), out_axes.remove(row_axis).stride as usize);
    let first = Plane { bytes: source.bytes, origin: source.origin, rows, columns, pitch };
    let mut kernel = match channel_kernel::<W>(&first, whole_len)
        .filter(|_| rows.len * columns.len >= SMALL_PLANE_ELEMENTS)
    {
        Some(kernel) => kernel,
        None if shuffled(source, row_axis, out.as_flattened_mut()).is_some() => return,
        None if by_table(source, row_axis, out).is_some() => return,
        None if transposed::<W>(source, out.as_flattened_mut(), whole_len).is_some() => return,
        None => planes::tiles(&first),
    };
    for (origin, start) in Offsets::new(source.origin, &source_axes).zip(Offsets::new(0, &out_axes))
    {
        kernel(&Plane { origin, ..first }, &mut out[start..]);
    }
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

/// Copies many small matrices by a table of where each element of a few of them lies. It does nothing
/// unless the axes from `row_axis` on are that small.
fn by_table<const W: usize>(
    source: &Strided<'_>,
    row_axis: usize,
    out: &mut [[u8; W]],
) -> Option<()> {
    let elements = |from: usize| source.axes[from..].iter().map(|axis| axis.len).product::<usize>();
    let first = (0..=row_axis).find(|from| elements(*from) < SMALL_PLANE_ELEMENTS)?;
    let (outer, inner) = source.axes.split_at(first);
    let table: Vec<usize> = Offsets::new(0, inner).collect();
    for (origin, matrix) in
        Offsets::new(source.origin, outer).zip(out.chunks_exact_mut(table.len()))
    {
        for (element, offset) in matrix.iter_mut().zip(&table) {
            element.copy_from_slice(&source.bytes[origin.wrapping_add(*offset)..][..W]);
        }
    }
    Some(())
}

#[allow(unused_variables)]
fn shuffled(source: &Strided<'_>, row_axis: usize, out: &mut [u8]) -> Option<()> {
    let pattern = Pattern::of(source, row_axis).filter(|_| source.width <= 4)?;
    with_avx2!(out.len(), shuffle(&pattern, source.bytes, out))
}

#[allow(unused_variables)]
fn transposed<const W: usize>(
    source: &Strided<'_>,
    out: &mut [u8],
    whole_len: usize,
) -> Option<()> {
    with_avx2!(whole_len, transpose::<W>(&Grid::of(source)?, source.bytes, out))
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
