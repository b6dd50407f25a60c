//! The kernels for AVX-512 with VBMI: a [`Tile`], whose safe twin is the [`table`](super::table), and the
//! squares of a [`Panel`], whose twin is [`tiles`](super::planes::tiles).
#![allow(unsafe_code)]
#![allow(clippy::incompatible_msrv, reason = "only Rust that has AVX-512 compiles this")]

use std::arch::x86_64::*;

use super::blocks::Panel;
use super::tile::{MAX_VECTORS, OUTPUT, SOURCE, Tile, TileAxis, VECTOR};
use super::{Kernel, Strided};

pub(super) fn is_available() -> bool {
    is_x86_feature_detected!("avx512vbmi")
}

/// It gives `None` without VBMI, or if the best tile takes more than `most_cycles` for a vector.
pub(super) fn kernel(source: &Strided<'_>, most_cycles: usize) -> Option<Kernel> {
    is_available().then_some(())?;
    let (tile, origin, out_len) =
        (Tile::of(source, most_cycles)?, source.origin, source.byte_len());
    let (mut start, mut end) = (origin as i128, (origin + source.width) as i128);
    for axis in &source.axes {
        let reach = (axis.len - 1) as i128 * axis.stride as i128;
        (start, end) = (start + reach.min(0), end + reach.max(0));
    }
    Some(Box::new(move |bytes, out| {
        assert!(start >= 0 && end <= bytes.len() as i128 && out.len() == out_len);
        let (from, to) = (bytes.as_ptr().wrapping_add(origin), out.as_mut_ptr());
        // SAFETY: VBMI was found, and every element has just been shown to lie in its slice.
        unsafe {
            match tile.vectors {
                1 => walk::<1>(&tile, &tile.axes, from, to),
                2 => walk::<2>(&tile, &tile.axes, from, to),
                4 => walk::<4>(&tile, &tile.axes, from, to),
                8 => walk::<8>(&tile, &tile.axes, from, to),
                _ => walk::<MAX_VECTORS>(&tile, &tile.axes, from, to),
            }
        }
    }))
}

/// Runs `$body` with `$from` and `$to` moved to each tile along an axis.
macro_rules! for_each_tile {
    ($axis:expr, $from:ident, $to:ident => $body:expr) => {
        let mut start = 0;
        loop {
            let $from = $from.wrapping_offset(start as isize * $axis.strides[SOURCE]);
            let $to = $to.wrapping_offset(start as isize * $axis.strides[OUTPUT]);
            $body;
            if start == $axis.last_start {
                break;
            }
            start = $axis.last_start.min(start + $axis.tile_len);
        }
    };
}

/// Copies the tiles along these axes.
///
/// # Safety
///
/// `from` and `to` point to the first element of the first tile, and all elements of these tiles may
/// be read there and written here.
#[target_feature(enable = "avx512vbmi")]
unsafe fn walk<const N: usize>(tile: &Tile, axes: &[TileAxis], from: *const u8, to: *mut u8) {
    const ONE: TileAxis = TileAxis { tile_len: 1, last_start: 0, strides: [0; 2] };
    let [outer, inner] = match *axes {
        [] => [ONE; 2],
        [inner] => [ONE, inner],
        [outer, inner] => [outer, inner],
        [first, ..] => {
            // SAFETY: these are some of the caller's tiles.
            for_each_tile!(first, from, to => unsafe { walk::<N>(tile, &axes[1..], from, to) });
            return;
        }
    };
    let [into_slots, out_of_slots, low, high] =
        [&tile.into_slots, &tile.out_of_slots, &const { riffle(N, 0) }, &const { riffle(N, 1) }];
    // SAFETY: each is a reference to a vector's bytes.
    let load = |bytes: &[u8; VECTOR]| unsafe { _mm512_loadu_si512(bytes.as_ptr().cast()) };
    let (into_slots, out_of_slots) = (load(into_slots), load(out_of_slots));
    let (low, high, [read, written]) = (load(low), load(high), tile.masks);
    // A vector that the tile has no use for reads the first window again.
    let [sources, places]: [[isize; N]; 2] = tile
        .windows
        .each_ref()
        .map(|windows| std::array::from_fn(|at| *windows.get(at).unwrap_or(&windows[0])));
    let place_count = tile.windows[OUTPUT].len();

    for_each_tile!(outer, from, to => {
        for_each_tile!(inner, from, to => {
            let mut vectors = [_mm512_setzero_si512(); N];
            for at in 0..N {
                // SAFETY: the mask has only bytes of the tile's elements, and no others are touched.
                let window =
                    unsafe { _mm512_maskz_loadu_epi8(read, from.wrapping_offset(sources[at]).cast()) };
                vectors[at] = _mm512_permutexvar_epi8(into_slots, window);
            }
            for _ in 0..N.ilog2() {
                let before = vectors;
                for at in 0..N / 2 {
                    let (a, b) = (before[at], before[at + N / 2]);
                    vectors[2 * at] = _mm512_permutex2var_epi32(a, low, b);
                    vectors[2 * at + 1] = _mm512_permutex2var_epi32(a, high, b);
                }
            }
            for at in 0..N {
                if at < place_count {
                    let window = _mm512_permutexvar_epi8(out_of_slots, vectors[at]);
                    // SAFETY: as for the loads.
                    unsafe { _mm512_mask_storeu_epi8(to.wrapping_offset(places[at]).cast(), written, window) };
                }
            }
        });
    });
}

/// Indexes of four-byte words that take slots from two vectors in turns, from their low or high `half`.
const fn riffle(slots: usize, half: usize) -> [u8; VECTOR] {
    const WORDS: usize = VECTOR / 4;
    let (mut indexes, slot_words, mut word) = ([0; VECTOR], WORDS / slots, 0);
    while word < WORDS {
        let slot = word / slot_words;
        let in_vector = half * WORDS / 2 + slot / 2 * slot_words + word % slot_words;
        indexes[4 * word] = (slot % 2 * WORDS + in_vector) as u8;
        word += 1;
    }
    indexes
}

/// Copies as many of a panel's first rows as fill squares of a vector each way, and tells how many.
/// A lane has `N` elements of `W` bytes.
///
/// # Safety
///
/// The panel is as its type says.
#[inline]
pub(super) unsafe fn squares<const W: usize, const N: usize>(panel: &Panel<'_>) -> usize {
    if panel.columns.len() < 4 * N || panel.rows.len() < 4 * N || !is_available() {
        return 0;
    }
    // SAFETY: it is the caller's panel, its columns fill a square, and VBMI was just found.
    unsafe { run_squares::<W, N>(panel) };
    panel.rows.len() - panel.rows.len() % (4 * N)
}

/// # Safety
///
/// The panel is as its type says, and has at least `4 * N` columns.
#[target_feature(enable = "avx512vbmi")]
unsafe fn run_squares<const W: usize, const N: usize>(panel: &Panel<'_>) {
    let side = 4 * N;
    let mut quarters = [[_mm512_setzero_si512(); N]; 4];
    for (index, rows) in panel.rows.chunks_exact(side).enumerate() {
        let origin = panel.origin.wrapping_add(index * VECTOR);
        for square in 0..panel.columns.len().div_ceil(side) {
            // At a ragged edge, the last square overlaps the one before it.
            let left = (square * side).min(panel.columns.len() - side);
            let columns = panel.columns[left..][..side].as_chunks::<N>().0;
            for (quarter, columns) in quarters.iter_mut().zip(columns) {
                let mut vectors = [_mm512_setzero_si512(); N];
                for at in 0..N {
                    // SAFETY: these are the elements that the column has for `rows`.
                    vectors[at] =
                        unsafe { _mm512_loadu_si512(origin.wrapping_add(columns[at]).cast()) };
                }
                for _ in 0..N.ilog2() {
                    let before = vectors;
                    for at in 0..N / 2 {
                        [vectors[2 * at], vectors[2 * at + 1]] =
                            riffle_lanes::<W>(before[at], before[at + N / 2]);
                    }
                }
                *quarter = vectors;
            }
            // Each lane now has a quarter of one row.
            let corner = panel.corner.wrapping_add(left * W);
            for at in 0..N {
                let [a, b] = sort_lanes(quarters[0][at], quarters[1][at]);
                let [c, d] = sort_lanes(quarters[2][at], quarters[3][at]);
                let ([first, third], [second, fourth]) = (sort_lanes(a, c), sort_lanes(b, d));
                for (lane, row) in [first, second, third, fourth].into_iter().enumerate() {
                    // SAFETY: these are the places that one of the rows has for `columns`.
                    unsafe {
                        _mm512_storeu_si512(corner.wrapping_add(rows[lane * N + at]).cast(), row)
                    };
                }
            }
        }
    }
}

/// In each lane, takes elements of `W` bytes from `a` and `b` in turns.
#[inline]
#[target_feature(enable = "avx512vbmi")]
fn riffle_lanes<const W: usize>(a: __m512i, b: __m512i) -> [__m512i; 2] {
    match W {
        1 => [_mm512_unpacklo_epi8(a, b), _mm512_unpackhi_epi8(a, b)],
        2 => [_mm512_unpacklo_epi16(a, b), _mm512_unpackhi_epi16(a, b)],
        4 => [_mm512_unpacklo_epi32(a, b), _mm512_unpackhi_epi32(a, b)],
        _ => [_mm512_unpacklo_epi64(a, b), _mm512_unpackhi_epi64(a, b)],
    }
}

/// The even lanes of both vectors, and the odd ones.
#[inline]
#[target_feature(enable = "avx512vbmi")]
fn sort_lanes(a: __m512i, b: __m512i) -> [__m512i; 2] {
    [_mm512_shuffle_i64x2::<0x88>(a, b), _mm512_shuffle_i64x2::<0xdd>(a, b)]
}
