//! Unpacks a group of indexes with one shuffle and one shift. Its safe twin is
//! [`unpack_groups`](super::unpack_groups).
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::{cast, pod_read_unaligned};

/// With its offset in a byte, an index of more bits may not fit 32.
const MAX_BITS: usize = 25;
const LANE: usize = 16;

/// For each width, the four bytes that hold each index, and its offset in those.
const PLACES: [([u8; 32], [u32; 8]); MAX_BITS + 1] = {
    let mut all = [([0; 32], [0; 8]); MAX_BITS + 1];
    let mut at = 0;
    while at < 32 * all.len() {
        let (bits, byte) = (at / 32, at % 32);
        let start = byte / 4 * bits - byte / LANE * 8 * high_start(bits);
        all[bits].0[byte] = (start / 8 + byte % 4) as u8;
        all[bits].1[byte / 4] = (start % 8) as u32;
        at += 1;
    }
    all
};

/// The byte in which the second half of a group starts.
const fn high_start(bits: usize) -> usize {
    4 * bits / 8
}

/// Unpacks the first groups, and tells how many. It leaves those whose lanes would pass the end.
pub(super) fn unpack(bits: usize, packed: &[u8], out: &mut [[u32; 8]]) -> usize {
    if !(1..=MAX_BITS).contains(&bits) || !is_x86_feature_detected!("avx2") {
        return 0;
    }
    // SAFETY: it needs only AVX2, which was just found.
    unsafe { each_group(bits, packed, out) }
}

#[target_feature(enable = "avx2")]
fn each_group(bits: usize, packed: &[u8], out: &mut [[u32; 8]]) -> usize {
    let (bytes, shifts) = PLACES[bits];
    let (mask, high) = (_mm256_set1_epi32((1 << bits) - 1), high_start(bits));
    for (at, out) in out.iter_mut().enumerate() {
        let Some(window) = packed.get(at * bits..at * bits + 2 * LANE) else { return at };
        let lane = |start: usize| pod_read_unaligned(&window[start..start + LANE]);
        let words = _mm256_shuffle_epi8(_mm256_set_m128i(lane(high), lane(0)), cast(bytes));
        *out = cast(_mm256_and_si256(_mm256_srlv_epi32(words, cast(shifts)), mask));
    }
    out.len()
}
