//! Portable kernels for two axes at once.

use multiversion::multiversion;

use super::{Axis, lines};

/// Two axes of a source. Its element `(row, column)` belongs at `row * pitch + column` of the output.
#[derive(Clone, Copy)]
pub(super) struct Plane<'s> {
    pub bytes: &'s [u8],
    pub origin: usize,
    pub rows: Axis,
    pub columns: Axis,
    pub pitch: usize,
}

impl Plane<'_> {
    #[inline(always)]
    pub fn offset(&self, row: usize, column: usize) -> usize {
        self.columns.step(self.rows.step(self.origin, row), column)
    }
}

pub(super) type PlaneKernel<const W: usize> = Box<dyn FnMut(&Plane<'_>, &mut [[u8; W]])>;

/// For any planes with the axes of this one. A tile's columns are copied to a stage and its rows
/// read from there: in the source, columns may lie so that they evict each other from the cache.
pub(super) fn tiles<const W: usize>(plane: &Plane<'_>) -> PlaneKernel<W> {
    const TILE_COLUMNS: usize = 64;
    const TILE_BYTES: usize = 512;
    /// No power of two.
    const STAGE_PITCH: usize = TILE_BYTES + 64;
    const NARROW: usize = 8;

    let mut stage = vec![[0; STAGE_PITCH]; TILE_COLUMNS.min(plane.columns.len)];
    Box::new(move |plane, out| {
        let Plane { bytes, rows, columns, pitch, .. } = *plane;
        for top in (0..rows.len).step_by(TILE_BYTES / W) {
            let height = (TILE_BYTES / W).min(rows.len - top);
            for left in (0..columns.len).step_by(TILE_COLUMNS) {
                let stage = &mut stage[..TILE_COLUMNS.min(columns.len - left)];
                if stage.len() < NARROW {
                    for column in left..columns.len {
                        let elements =
                            out[top * pitch + column..].iter_mut().step_by(pitch).take(height);
                        lines::one_by_one(bytes, plane.offset(top, column), rows, elements);
                    }
                    continue;
                }
                for (column, staged) in (left..).zip(stage.iter_mut()) {
                    let (start, staged) = (plane.offset(top, column), &mut staged[..height * W]);
                    if rows.stride == W as isize {
                        staged.copy_from_slice(&bytes[start..][..staged.len()]);
                    } else {
                        lines::one_by_one::<W>(
                            bytes,
                            start,
                            rows,
                            staged.as_chunks_mut().0.iter_mut(),
                        );
                    }
                }
                for row in 0..height {
                    for (element, staged) in
                        out[(top + row) * pitch + left..].iter_mut().zip(stage.iter())
                    {
                        element.copy_from_slice(&staged[row * W..][..W]);
                    }
                }
            }
        }
    })
}

/// `K` contiguous columns to rows that lie end to end: planar channels to pixels.
#[multiversion(targets("x86_64+avx2", "x86_64+sse4.1"))]
pub(super) fn interleave<const W: usize, const K: usize>(plane: &Plane<'_>, out: &mut [[u8; W]]) {
    let len = plane.rows.len;
    let channels: [&[[u8; W]]; K] = std::array::from_fn(|channel| {
        &plane.bytes[plane.offset(0, channel)..].as_chunks().0[..len]
    });
    let pixels = &mut out.as_chunks_mut::<K>().0[..len];
    for at in 0..len {
        for channel in 0..K {
            pixels[at][channel] = channels[channel][at];
        }
    }
}

/// Columns of `K` elements that lie end to end, to `K` rows: pixels to planar channels.
#[multiversion(targets("x86_64+avx2", "x86_64+sse4.1"))]
pub(super) fn deinterleave<const W: usize, const K: usize>(plane: &Plane<'_>, out: &mut [[u8; W]]) {
    let len = plane.columns.len;
    let pixels = &plane.bytes[plane.origin..].as_chunks::<W>().0.as_chunks::<K>().0[..len];
    let mut rows = out.chunks_mut(plane.pitch);
    let channels: [&mut [[u8; W]]; K] =
        std::array::from_fn(|_| &mut rows.next().unwrap_or_default()[..len]);
    for at in 0..len {
        for channel in 0..K {
            channels[channel][at] = pixels[at][channel];
        }
    }
}
