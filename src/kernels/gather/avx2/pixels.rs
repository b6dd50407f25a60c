//! Transposition of three-byte elements, which are widened to four on their way.

use std::arch::x86_64::*;

use bytemuck::{bytes_of, pod_read_unaligned};

use super::{LANE, transpose_lanes};
use crate::kernels::gather::grid::{STREAMS, copy_block};

const WIDTH: usize = 3;
const ROWS: usize = 4;

/// As [`copy_block`].
#[target_feature(enable = "avx2")]
pub(super) fn block(streams: [&[u8]; STREAMS], places: &[usize], out: &mut [u8]) {
    let widen = _mm256_broadcastsi128_si256(_mm_setr_epi8(
        0, 1, 2, -1, 3, 4, 5, -1, 6, 7, 8, -1, 9, 10, 11, -1,
    ));
    let narrow = _mm256_broadcastsi128_si256(_mm_setr_epi8(
        0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1,
    ));
    let close_up = _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 7, 7);

    // A lane is longer than its elements, and must not end past a stream.
    let shortest = streams.iter().map(|stream| stream.len()).min().unwrap_or(0);
    let groups =
        (places.len() / ROWS).min(shortest.saturating_sub(LANE - ROWS * WIDTH) / (ROWS * WIDTH));
    for (group, places) in places.as_chunks::<ROWS>().0[..groups].iter().enumerate() {
        let mut vectors = [_mm256_setzero_si256(); ROWS];
        for (at, vector) in vectors.iter_mut().enumerate() {
            let low = pod_read_unaligned(&streams[at][group * ROWS * WIDTH..][..LANE]);
            let high = pod_read_unaligned(&streams[at + ROWS][group * ROWS * WIDTH..][..LANE]);
            *vector = _mm256_shuffle_epi8(_mm256_set_m128i(high, low), widen);
        }
        transpose_lanes::<4, ROWS>(&mut vectors);
        for (place, vector) in places.iter().zip(vectors) {
            let row = _mm256_permutevar8x32_epi32(_mm256_shuffle_epi8(vector, narrow), close_up);
            out[*place..][..STREAMS * WIDTH].copy_from_slice(&bytes_of(&row)[..STREAMS * WIDTH]);
        }
    }
    let done = groups * ROWS;
    if done < places.len() {
        copy_block::<2>(streams.map(|stream| &stream[done * WIDTH..]), WIDTH, &places[done..], out);
    }
}
