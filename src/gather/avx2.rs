//! Transposition with AVX2. Its safe twin is [`planes::tiles`](super::planes::tiles), and
//! docs/performance.md has the figures of both.
//!
//! A tile is transposed in registers into a staging buffer, and its rows then leave in whole,
//! aligned cache lines. That lets stores bypass the cache, and so skip reading the output first,
//! although the output may start at any address.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::pod_read_unaligned;

use super::planes::Plane;

const LINE: usize = 64;
const LANE: usize = 16;
const TILE_ROWS: usize = 512;
const TILE_BYTES: usize = 512;
/// A tile is one line wider than its step, so that each row can be cut at its own line boundaries.
const STAGE_PITCH: usize = TILE_BYTES + LINE;
/// A smaller output is better left in the cache.
const MIN_STREAMED_BYTES: usize = 8 << 20;

/// There is one only if the processor has AVX2.
pub(super) struct Transposer<const W: usize> {
    stage: Vec<[u8; STAGE_PITCH]>,
    streams: bool,
}

impl<const W: usize> Transposer<W> {
    /// For planes with the axes of this one, whose rows are one cell apart.
    pub fn new(plane: &Plane<'_>, output_bytes: usize) -> Option<Self> {
        let fits = matches!(W, 1 | 2 | 4 | 8)
            && plane.rows.len * W >= LANE
            && plane.columns.len * W >= 2 * LANE;
        (fits && is_x86_feature_detected!("avx2")).then(|| Self {
            stage: vec![[0; STAGE_PITCH]; TILE_ROWS.min(plane.rows.len)],
            streams: output_bytes >= MIN_STREAMED_BYTES && plane.columns.len * W >= TILE_BYTES,
        })
    }

    pub fn transpose(&mut self, plane: &Plane<'_>, out: &mut [[u8; W]]) {
        let out = out.as_flattened_mut();
        // SAFETY: these need only AVX2, which `new` found.
        unsafe {
            match W {
                1 => self.tiles::<16>(plane, out),
                2 => self.tiles::<8>(plane, out),
                4 => self.tiles::<4>(plane, out),
                _ => self.tiles::<2>(plane, out),
            }
        }
    }

    /// `N` is the number of cells in a lane.
    #[target_feature(enable = "avx2")]
    fn tiles<const N: usize>(&mut self, plane: &Plane<'_>, out: &mut [u8]) {
        let _fence = Fence;
        let (rows, columns) = (plane.rows.len, plane.columns.len);
        for left in (0..columns).step_by(TILE_BYTES / W) {
            let width = (STAGE_PITCH / W).min(columns - left);
            let is_last = left + width == columns;
            for first_new in (0..rows).step_by(TILE_ROWS) {
                // A last tile of fewer than `N` rows stages some of the one before it again.
                let top = first_new.min(rows - N);
                let stage = &mut self.stage[..TILE_ROWS.min(rows - top)];
                fill::<W, N>(&Plane { origin: plane.offset(top, left), ..*plane }, width, stage);

                let is_bottom = top + stage.len() == rows;
                let next =
                    if is_bottom { (0, left + TILE_BYTES / W) } else { (top + TILE_ROWS, left) };
                let mut ahead = Prefetcher::new::<W>(plane, next, stage.len());
                for (row, staged) in stage.iter().enumerate().skip(first_new - top) {
                    let place = &mut out[((top + row) * plane.pitch + left) * W..][..width * W];
                    if !self.streams {
                        place.copy_from_slice(&staged[..width * W]);
                        continue;
                    }
                    ahead.fetch(STAGE_PITCH / LINE);
                    let boundary = place.as_ptr().addr().wrapping_neg() % LINE;
                    let start = if left == 0 { 0 } else { boundary };
                    let end = if is_last { width * W } else { boundary + TILE_BYTES };
                    stream(&staged[start..end], &mut place[start..end]);
                }
            }
            if is_last {
                break;
            }
        }
    }
}

/// Transposes the first `width` columns of the plane's first rows, `N` rows by `2 * N` at a time.
#[target_feature(enable = "avx2")]
fn fill<const W: usize, const N: usize>(
    plane: &Plane<'_>,
    width: usize,
    stage: &mut [[u8; STAGE_PITCH]],
) {
    let height = stage.len();
    for left in (0..width).step_by(2 * N).map(|left| left.min(width - 2 * N)) {
        let column = |at: usize| &plane.bytes[plane.offset(0, left + at)..][..height * W];
        let columns: [[&[u8]; 2]; N] = std::array::from_fn(|at| [column(at), column(at + N)]);
        for top in (0..height).step_by(N).map(|top| top.min(height - N)) {
            let mut vectors = [_mm256_setzero_si256(); N];
            for (vector, [low, high]) in vectors.iter_mut().zip(&columns) {
                let lane = |column: &[u8]| pod_read_unaligned(&column[top * W..top * W + LANE]);
                *vector = _mm256_set_m128i(lane(high), lane(low));
            }
            // Riffling the two halves log2(N) times transposes each lane.
            for _ in 0..N.ilog2() {
                let before = vectors;
                for at in 0..N / 2 {
                    [vectors[2 * at], vectors[2 * at + 1]] =
                        riffle::<W>(before[at], before[at + N / 2]);
                }
            }
            for (row, vector) in stage[top..top + N].iter_mut().zip(&vectors) {
                row[left * W..][..2 * LANE].copy_from_slice(bytemuck::bytes_of(vector));
            }
        }
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn riffle<const W: usize>(a: __m256i, b: __m256i) -> [__m256i; 2] {
    match W {
        1 => [_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b)],
        2 => [_mm256_unpacklo_epi16(a, b), _mm256_unpackhi_epi16(a, b)],
        4 => [_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)],
        _ => [_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)],
    }
}

/// Copies `from` to `to`, past the cache. A [`Fence`] must drop before `to` is read.
#[inline]
#[target_feature(enable = "avx2")]
fn stream(from: &[u8], to: &mut [u8]) {
    let (head, vectors, tail) = bytemuck::pod_align_to_mut::<u8, __m256i>(to);
    let (from_head, from) = from.split_at(head.len());
    let (from_vectors, from_tail) = from.as_chunks::<{ 2 * LANE }>();
    for (to, from) in vectors.iter_mut().zip(from_vectors) {
        // SAFETY: `to` is a reference, so it is aligned and writable. `tiles` holds the whole
        // output and a `Fence` until it ends, reads none of it, and writes each byte once.
        unsafe { _mm256_stream_si256(to, bytemuck::cast(*from)) };
    }
    if !head.is_empty() || !tail.is_empty() {
        head.copy_from_slice(from_head);
        tail.copy_from_slice(from_tail);
    }
}

/// Orders streamed stores before all later accesses, also if a panic unwinds.
struct Fence;

impl Drop for Fence {
    fn drop(&mut self) {
        // SAFETY: every x86-64 processor has SSE.
        unsafe { _mm_sfence() };
    }
}

/// Loads the next tile's source while this tile's rows leave, so that reads and writes overlap.
struct Prefetcher {
    column: *const u8,
    column_stride: isize,
    column_bytes: usize,
    fetched: usize,
}

impl Prefetcher {
    fn new<const W: usize>(plane: &Plane<'_>, (top, left): (usize, usize), height: usize) -> Self {
        let column = plane.bytes.as_ptr().wrapping_add(plane.offset(top, left));
        Self { column, column_stride: plane.columns.stride, column_bytes: height * W, fetched: 0 }
    }

    /// A prefetch is only a hint, so it may run past the source.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn fetch(&mut self, lines: usize) {
        for _ in 0..lines {
            _mm_prefetch::<_MM_HINT_T1>(self.column.wrapping_add(self.fetched).cast());
            self.fetched += LINE;
            if self.fetched >= self.column_bytes {
                (self.column, self.fetched) = (self.column.wrapping_offset(self.column_stride), 0);
            }
        }
    }
}
