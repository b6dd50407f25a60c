//! Kernels for one output row. With a constant step, the compiler vectorises a plain loop.

use multiversion::multiversion;

use super::Axis;

pub(super) fn gather<const W: usize>(bytes: &[u8], origin: usize, axis: Axis, out: &mut [[u8; W]]) {
    let cells_apart = (axis.stride % W as isize == 0).then_some(axis.stride / W as isize);
    let from_origin = || bytes[origin..].as_chunks().0;
    match cells_apart {
        Some(-1) => reversed(bytes[..origin + W].as_rchunks().1, out),
        Some(0) => out.fill(from_origin()[0]),
        Some(2) => stepped::<W, 2>(from_origin(), out),
        Some(3) => stepped::<W, 3>(from_origin(), out),
        Some(4) => stepped::<W, 4>(from_origin(), out),
        _ => one_by_one(bytes, origin, axis, out.iter_mut()),
    }
}

#[inline(always)]
pub(super) fn one_by_one<'o, const W: usize>(
    bytes: &[u8],
    mut offset: usize,
    axis: Axis,
    out: impl Iterator<Item = &'o mut [u8; W]>,
) {
    for cell in out {
        cell.copy_from_slice(&bytes[offset..offset + W]);
        offset = axis.step(offset, 1);
    }
}

/// From the end of `cells` backwards.
#[multiversion(targets("x86_64+avx2", "x86_64+sse4.1"))]
fn reversed<const W: usize>(cells: &[[u8; W]], out: &mut [[u8; W]]) {
    let cells = &cells[cells.len() - out.len()..];
    for (out, cell) in out.iter_mut().zip(cells.iter().rev()) {
        *out = *cell;
    }
}

#[multiversion(targets("x86_64+avx2", "x86_64+sse4.1"))]
fn stepped<const W: usize, const STEP: usize>(cells: &[[u8; W]], out: &mut [[u8; W]]) {
    // The source may end with the last cell, before its group does.
    let Some((last, out)) = out.split_last_mut() else { return };
    *last = cells[out.len() * STEP];
    for (out, group) in out.iter_mut().zip(cells.as_chunks::<STEP>().0) {
        *out = group[0];
    }
}
