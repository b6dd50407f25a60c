//! Transposition, tile by tile.
//!
//! Blocks are transposed in registers into a staged tile, whose rows then leave in whole, aligned
//! cache lines, although the output may start at any address. One tile leaves while the next is
//! filled, so that memory is read and written at once. The stage's pitch is no power of two, so its
//! rows don't evict each other from the cache, as those of the source and the output may.

use std::arch::x86_64::*;
use std::ops::Range;

use super::{Fence, LANE, LINE, prefetch, stream, transpose_lanes};
use crate::kernels::gather::planes::Plane;

/// The bytes of one output row from a tile to the next.
const TILE_STEP: usize = 512;
/// One line more, so that each row can be cut at its own line boundaries.
const TILE_WIDTH: usize = TILE_STEP + LINE;

type StagedRow = [u8; TILE_WIDTH];

pub(super) struct Transposer<const W: usize> {
    /// Room for two tiles.
    stages: Vec<__m256i>,
    streams: bool,
}

impl<const W: usize> Transposer<W> {
    /// Long enough runs of the source, in stages that still fit the second-level cache.
    const TILE_ROWS: usize = if W <= 2 { 512 } else { 256 };

    pub fn new(plane: &Plane<'_>, is_large: bool) -> Option<Self> {
        let (column_bytes, row_bytes) = (plane.rows.len * W, plane.columns.len * W);
        let stage_bytes = 2 * Self::TILE_ROWS.min(plane.rows.len) * TILE_WIDTH;
        (matches!(W, 1 | 2 | 4 | 8) && column_bytes >= LANE && row_bytes >= 2 * LANE).then(|| {
            Self {
                stages: bytemuck::zeroed_vec(stage_bytes / size_of::<__m256i>()),
                streams: is_large && row_bytes >= TILE_STEP,
            }
        })
    }

    #[target_feature(enable = "avx2")]
    pub fn run(&mut self, plane: &Plane<'_>, out: &mut [u8]) {
        match W {
            1 => self.tiles::<16>(plane, out),
            2 => self.tiles::<8>(plane, out),
            4 => self.tiles::<4>(plane, out),
            _ => self.tiles::<2>(plane, out),
        }
    }

    /// `N` is the number of cells in a lane.
    #[target_feature(enable = "avx2")]
    fn tiles<const N: usize>(&mut self, plane: &Plane<'_>, out: &mut [u8]) {
        let _fence = Fence;
        let (rows, columns, pitch) = (plane.rows.len, plane.columns.len, plane.pitch * W);
        let stages: &mut [StagedRow] = bytemuck::cast_slice_mut(&mut self.stages);
        let (mut filling, mut filled) = stages.split_at_mut(stages.len() / 2);
        let mut leaving = Leaving { pitch, streams: self.streams, ..Leaving::default() };
        for first_new in (0..rows).step_by(Self::TILE_ROWS) {
            // A last band of fewer than `N` rows stages some of those before it again.
            let band = first_new.min(rows - N)..rows.min(first_new + Self::TILE_ROWS);
            // The last tile takes in what would be left for another.
            for left in (0..columns.saturating_sub(LINE / W).max(1)).step_by(TILE_STEP / W) {
                let width = (TILE_WIDTH / W).min(columns - left);
                let tile = Plane { origin: plane.offset(band.start, left), ..*plane };
                let mut owed = 0;
                fill::<W, N>(&tile, width, &mut filling[..band.len()], || {
                    owed += N * 2 * LANE;
                    if owed >= TILE_WIDTH {
                        owed -= TILE_WIDTH;
                        leaving.move_row(filled, out);
                    }
                });
                while leaving.move_row(filled, out) {}
                (filling, filled) = (filled, filling);
                leaving = Leaving {
                    rows: first_new - band.start..band.len(),
                    corner: band.start * pitch + left * W,
                    width: width * W,
                    is_leftmost: left == 0,
                    is_rightmost: left + width == columns,
                    ..leaving
                };
            }
        }
        while leaving.move_row(filled, out) {}
    }
}

/// Transposes the plane's first rows and columns to `stage`, `N` rows by `2 * N` columns at a time.
/// At a ragged edge, the last block overlaps the one before it.
#[inline]
#[target_feature(enable = "avx2")]
fn fill<const W: usize, const N: usize>(
    plane: &Plane<'_>,
    width: usize,
    stage: &mut [StagedRow],
    mut after_block: impl FnMut(),
) {
    let (height, stride) = (stage.len(), plane.columns.stride);
    assert!(height >= N && (2 * N..=plane.columns.len).contains(&width) && N * W == LANE);
    // A layout's offsets don't overflow, so the other columns lie between these two.
    for start in [plane.origin, plane.offset(0, width - 1)] {
        assert!(plane.bytes.get(start..).is_some_and(|column| column.len() >= height * W));
    }
    let source = plane.bytes.as_ptr().wrapping_add(plane.origin);

    for left in (0..width).step_by(2 * N).map(|left| left.min(width - 2 * N)) {
        let column = |at: usize| source.wrapping_offset(stride.wrapping_mul((left + at) as isize));
        // The columns of the pass after next are fetched one whole run after another.
        let (mut ahead, mut fetched) = (column(4 * N), 0);
        for top in (0..height).step_by(N).map(|top| top.min(height - N)) {
            prefetch(ahead.wrapping_add(fetched), N / 2);
            fetched += N / 2 * LINE;
            if fetched >= height * W {
                (ahead, fetched) = (ahead.wrapping_offset(stride), 0);
            }

            let mut vectors = [_mm256_setzero_si256(); N];
            for (at, vector) in vectors.iter_mut().enumerate() {
                let (low, high) =
                    (column(at).wrapping_add(top * W), column(at + N).wrapping_add(top * W));
                // SAFETY: `left + at + N < width` and `top + N <= height`, so each lane lies in a
                // column's `height * W` bytes, which were asserted to lie in `plane.bytes`.
                *vector = unsafe { _mm256_loadu2_m128i(high.cast(), low.cast()) };
            }
            transpose_lanes::<W, N>(&mut vectors);
            for (row, vector) in stage[top..top + N].iter_mut().zip(&vectors) {
                row[left * W..][..2 * LANE].copy_from_slice(bytemuck::bytes_of(vector));
            }
            after_block();
        }
    }
}

/// A staged tile on its way to the output.
#[derive(Default)]
struct Leaving {
    /// Those of the stage that have yet to go.
    rows: Range<usize>,
    /// The place in the output of the stage's first byte.
    corner: usize,
    pitch: usize,
    width: usize,
    is_leftmost: bool,
    is_rightmost: bool,
    streams: bool,
}

impl Leaving {
    /// False if no row was left.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn move_row(&mut self, stage: &[StagedRow], out: &mut [u8]) -> bool {
        let Some(row) = self.rows.next() else { return false };
        let place = &mut out[self.corner + row * self.pitch..][..self.width];
        let boundary = place.as_ptr().addr().wrapping_neg() % LINE;
        if self.streams && !self.is_leftmost && !self.is_rightmost {
            stream(&stage[row][boundary..][..TILE_STEP], &mut place[boundary..][..TILE_STEP]);
        } else {
            self.move_ragged(&stage[row], place, boundary);
        }
        true
    }

    /// The ends of an output row share their lines with its neighbours, and so can't be streamed.
    #[inline(never)]
    #[target_feature(enable = "avx2")]
    fn move_ragged(&self, staged: &StagedRow, place: &mut [u8], boundary: usize) {
        let start = if self.is_leftmost { 0 } else { boundary };
        let end = if self.is_rightmost { self.width } else { boundary + TILE_STEP };
        if !self.streams {
            return place[start..end].copy_from_slice(&staged[start..end]);
        }
        let lines = boundary..end - (end - boundary) % LINE;
        stream(&staged[lines.clone()], &mut place[lines.clone()]);
        for partial in [start..lines.start, lines.end..end] {
            place[partial.clone()].copy_from_slice(&staged[partial]);
        }
    }
}
