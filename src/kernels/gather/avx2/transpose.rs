//! Transposition, tile by tile.
//!
//! Blocks are transposed in registers into a staged tile, whose rows then leave in whole, aligned
//! cache lines, although the output may start at any address. One tile leaves while the next is
//! filled, so that memory is read and written at once. The stage's pitch is no power of two, so its
//! rows don't evict each other from the cache, as those of the source and the output may.

use std::arch::x86_64::*;
use std::ops::Range;

use super::{Avx2, Fence, LANE, LINE, stream, transpose_lanes};
use crate::kernels::gather::grid::{Grid, Side};
use crate::kernels::prefetch::prefetch;

/// The bytes of one output row from a tile to the next.
const TILE_STEP: usize = 512;
/// One line more, so that each row can be cut at its own line boundaries.
const TILE_WIDTH: usize = TILE_STEP + LINE;

/// Filling and leaving take turns. Shorter ones would spend much of their time on keeping count.
const TURN_ROWS: usize = 16;
const TURN_BYTES: usize = TURN_ROWS * 2 * LANE;

const MAX_TILE_ROWS: usize = 512;
/// How many rows before its turn a row's place is fetched, where it isn't streamed.
const ROWS_AHEAD: usize = 4;

/// A smaller output is in the caches, and would take longer to clear a stage for than that saves.
const STAGED_BYTES: usize = 2 << 20;
/// A grid that fits the first-level cache needs no stage, however large the output is.
const SMALL_GRID_BYTES: usize = 8 << 10;

type StagedRow = [u8; TILE_WIDTH];

pub(super) struct Transposer<const W: usize> {
    /// Room for two tiles.
    stages: Vec<__m256i>,
    avx2: Avx2,
    streams: bool,
}

impl<const W: usize> Transposer<W> {
    /// Long enough runs of the source, in stages that still fit the second-level cache. Short
    /// columns aren't cut, since reading them whole pays more.
    fn tile_rows(grid: &Grid) -> usize {
        match grid.rows.len {
            rows @ ..=MAX_TILE_ROWS => rows,
            _ if W <= 2 => MAX_TILE_ROWS,
            _ => MAX_TILE_ROWS / 2,
        }
    }

    /// It gives `None` unless the output is worth a stage, and the grid fills the registers.
    pub fn new(grid: &Grid, avx2: Avx2) -> Option<Self> {
        let (column_bytes, row_bytes) = (grid.rows.len * W, grid.columns.len * W);
        let stage_bytes = 2 * Self::tile_rows(grid) * TILE_WIDTH;
        (avx2.output_bytes >= STAGED_BYTES
            && grid.rows.len * row_bytes > SMALL_GRID_BYTES
            && column_bytes >= LANE
            && row_bytes >= 2 * LANE)
            .then(|| Self {
                stages: bytemuck::zeroed_vec(stage_bytes / size_of::<__m256i>()),
                avx2,
                streams: avx2.is_large() && row_bytes >= TILE_STEP / 2,
            })
    }

    #[target_feature(enable = "avx2")]
    pub fn run(&mut self, grid: &Grid, bytes: &[u8], out: &mut [u8]) {
        match W {
            1 => self.tiles::<16>(grid, bytes, out),
            2 => self.tiles::<8>(grid, bytes, out),
            4 => self.tiles::<4>(grid, bytes, out),
            _ => self.tiles::<2>(grid, bytes, out),
        }
    }

    /// `N` is the number of elements in a lane.
    #[target_feature(enable = "avx2")]
    fn tiles<const N: usize>(&mut self, grid: &Grid, bytes: &[u8], out: &mut [u8]) {
        let _fence = Fence;
        let (rows, columns, tile_rows) = (grid.rows.len, grid.columns.len, Self::tile_rows(grid));
        let stages: &mut [StagedRow] = bytemuck::cast_slice_mut(&mut self.stages);
        let (mut filling, mut filled) = stages.split_at_mut(stages.len() / 2);
        let mut leaving = Leaving {
            side: &grid.rows,
            rows: 0..0,
            top: 0,
            corner: 0,
            width: 0,
            is_leftmost: true,
            is_rightmost: true,
            avx2: self.avx2,
            streams: self.streams,
        };
        let mut starts = Vec::new();
        for (origin, corner) in grid.corners() {
            for first_new in (0..rows).step_by(tile_rows) {
                // A last band of fewer than `N` rows stages some of those before it again.
                let band = first_new.min(rows - N)..rows.min(first_new + tile_rows);
                // The last tile takes in what would be left for another.
                for left in (0..columns.saturating_sub(LINE / W).max(1)).step_by(TILE_STEP / W) {
                    let width = (TILE_WIDTH / W).min(columns - left);
                    let start = |column| grid.columns.step(origin + band.start * W, column);
                    starts.clear();
                    starts.extend((left..left + width + 4 * N).map(start));
                    let mut owed = 0;
                    fill::<W, N>(bytes, &starts, width, &mut filling[..band.len()], || {
                        owed += TURN_BYTES;
                        while owed >= width * W {
                            owed -= width * W;
                            leaving.move_row(filled, out);
                        }
                    });
                    while leaving.move_row(filled, out) {}
                    (filling, filled) = (filled, filling);
                    leaving = Leaving {
                        rows: first_new - band.start..band.len(),
                        top: band.start,
                        corner: corner + left * W,
                        width: width * W,
                        is_leftmost: left == 0,
                        is_rightmost: left + width == columns,
                        ..leaving
                    };
                }
            }
        }
        while leaving.move_row(filled, out) {}
    }
}

/// Transposes `width` columns, each from its start on, to `stage`, `N` rows by `2 * N` columns at a
/// time. At a ragged edge, the last block overlaps the one before it. `starts` go on past the tile.
#[inline]
#[target_feature(enable = "avx2")]
fn fill<const W: usize, const N: usize>(
    bytes: &[u8],
    starts: &[usize],
    width: usize,
    stage: &mut [StagedRow],
    mut after_turn: impl FnMut(),
) {
    let height = stage.len();
    assert!(height >= N && width >= 2 * N && N * W == LANE);
    let passes_ahead = if height * W > 1024 { 1 } else { 2 };
    for left in (0..width).step_by(2 * N).map(|left| left.min(width - 2 * N)) {
        let (own, mut columns) = (&starts[left..][..2 * N], [[bytes.as_ptr(); 2]; N]);
        for at in 0..N {
            columns[at] = [
                bytes[own[at]..][..height * W].as_ptr(),
                bytes[own[at + N]..][..height * W].as_ptr(),
            ];
        }
        let mut ahead = Ahead::new(&starts[left + passes_ahead * 2 * N..], height * W);
        for turn in (0..height).step_by(TURN_ROWS) {
            ahead.fetch_a_turn(bytes);
            let block = |top: usize, rows: &mut [StagedRow]| {
                let mut vectors = [_mm256_setzero_si256(); N];
                for (vector, [low, high]) in vectors.iter_mut().zip(columns) {
                    let (low, high) = (low.wrapping_add(top * W), high.wrapping_add(top * W));
                    // SAFETY: `top + N <= height`, so each lane lies in a column's `height * W`
                    // bytes, which were sliced from `bytes`.
                    *vector = unsafe { _mm256_loadu2_m128i(high.cast(), low.cast()) };
                }
                transpose_lanes::<W, N>(&mut vectors);
                for (row, vector) in rows[..N].iter_mut().zip(&vectors) {
                    row[left * W..][..2 * LANE].copy_from_slice(bytemuck::bytes_of(vector));
                }
            };
            if let Some(rows) = stage[turn..].first_chunk_mut::<TURN_ROWS>() {
                for at in 0..TURN_ROWS / N {
                    block(turn + at * N, &mut rows[at * N..]);
                }
            } else {
                for top in (turn..height).step_by(N).map(|top| top.min(height - N)) {
                    block(top, &mut stage[top..]);
                }
            }
            after_turn();
        }
    }
}

/// Fetches the columns of a later pass, one whole run after another.
struct Ahead<'s> {
    starts: std::slice::Iter<'s, usize>,
    run_bytes: usize,
    unfetched: Range<usize>,
}

impl<'s> Ahead<'s> {
    fn new(starts: &'s [usize], run_bytes: usize) -> Self {
        Self { starts: starts.iter(), run_bytes, unfetched: 0..0 }
    }

    #[inline]
    fn fetch_a_turn(&mut self, bytes: &[u8]) {
        const PIECE: usize = 2 * LINE;
        for _ in 0..TURN_BYTES / PIECE {
            if self.unfetched.is_empty() {
                let Some(&start) = self.starts.next() else { return };
                self.unfetched = start..start.wrapping_add(self.run_bytes);
            }
            prefetch(bytes, self.unfetched.start, PIECE);
            self.unfetched.start = self.unfetched.start.wrapping_add(PIECE);
        }
    }
}

/// A staged tile on its way to the output.
struct Leaving<'g> {
    side: &'g Side,
    /// The rows of the stage that have yet to go.
    rows: Range<usize>,
    /// The grid's row that is the stage's first.
    top: usize,
    /// Where the tile's columns start in the grid's first row.
    corner: usize,
    width: usize,
    is_leftmost: bool,
    is_rightmost: bool,
    avx2: Avx2,
    streams: bool,
}

impl Leaving<'_> {
    /// False if no row was left. As a call it would cost a tenth of the kernel's time.
    #[inline(always)]
    fn move_row(&mut self, stage: &[StagedRow], out: &mut [u8]) -> bool {
        let Some(row) = self.rows.next() else { return false };
        let place = &mut out[self.side.step(self.corner, self.top + row)..][..self.width];
        let boundary = place.as_ptr().addr().wrapping_neg() % LINE;
        if self.streams && !self.is_leftmost && !self.is_rightmost {
            // SAFETY: `self.avx2` shows AVX2. The kernel holds its fence, reads no output, and
            // writes each byte once.
            unsafe {
                stream(&stage[row][boundary..][..TILE_STEP], &mut place[boundary..][..TILE_STEP])
            };
            return true;
        }
        let start = if self.is_leftmost { 0 } else { boundary };
        let end = if self.is_rightmost { self.width } else { boundary + TILE_STEP };
        let (staged, place) = (&stage[row][start..end], &mut place[start..end]);
        if self.streams {
            // SAFETY: as above.
            unsafe { stream_ragged(staged, place) };
        } else {
            place.copy_from_slice(staged);
        }
        if self.avx2.is_large() {
            self.fetch_place(row + ROWS_AHEAD, out);
        }
        true
    }

    /// A plain store has to read its cache line first.
    #[inline]
    fn fetch_place(&self, row: usize, out: &[u8]) {
        let start = self.side.step(self.corner, self.top + row);
        if !self.streams {
            return prefetch(out, start, self.width + LINE - 1);
        }
        let splits_line = |at: usize| !out.as_ptr().addr().wrapping_add(at).is_multiple_of(LINE);
        let end = start.wrapping_add(self.width);
        for (is_edge, at) in [(self.is_leftmost, start), (self.is_rightmost, end)] {
            if is_edge && splits_line(at) {
                prefetch(out, at, 1);
            }
        }
    }
}

/// The ends of an output row share their lines with its neighbours, and so can't be streamed.
///
/// # Safety
///
/// As for [`stream`].
#[inline(never)]
#[target_feature(enable = "avx2")]
unsafe fn stream_ragged(staged: &[u8], place: &mut [u8]) {
    let boundary = place.as_ptr().addr().wrapping_neg() % LINE;
    let lines = boundary..place.len() - (place.len() - boundary) % LINE;
    // SAFETY: that is the caller's promise.
    unsafe { stream(&staged[lines.clone()], &mut place[lines.clone()]) };
    for partial in [0..lines.start, lines.end..place.len()] {
        place[partial.clone()].copy_from_slice(&staged[partial]);
    }
}
