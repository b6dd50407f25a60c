//! Pixels of `K` channels to planar channels, by byte shuffles.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{LANE, transpose_lanes};
use crate::kernels::gather::planes::{self, Plane};
use crate::kernels::prefetch::prefetch;

const PREFETCH_DISTANCE: usize = 2048;

type Shuffle = [[u8; LANE]; 2];

/// For each channel and each of `K` consecutive lanes of pixels, what that lane gives the channel.
const fn picks<const W: usize, const K: usize>() -> [[Shuffle; K]; K] {
    const NOTHING: u8 = 0x80;
    let mut picks = [[[[NOTHING; LANE]; 2]; K]; K];
    let mut at = 0;
    while at < K * LANE {
        let (channel, byte) = (at / LANE, at % LANE);
        let from = (byte / W * K + channel) * W + byte % W;
        picks[channel][from / LANE % K][0][byte] = (from % LANE) as u8;
        picks[channel][from / LANE % K][1][byte] = (from % LANE) as u8;
        at += 1;
    }
    picks
}

/// Sorts a lane of whole four-channel pixels by channel, which then has 4 bytes each.
const fn by_channel<const W: usize>() -> Shuffle {
    let mut lane = [0; LANE];
    let mut byte = 0;
    while byte < LANE {
        lane[byte] = ((byte % 4 / W * 4 + byte / 4) * W + byte % W) as u8;
        byte += 1;
    }
    [lane; 2]
}

/// `W` is 1, 2 or 4.
#[target_feature(enable = "avx2")]
pub(super) fn deinterleave<const W: usize, const K: usize>(
    plane: &Plane<'_>,
    out: &mut [[u8; W]],
    prefetches: bool,
) {
    let len = plane.columns.len;
    let lanes = plane.bytes[plane.origin..][..len * K * W].as_chunks::<LANE>().0;
    let groups = lanes.as_chunks::<K>().0.as_chunks::<2>().0;
    let mut rows = out.chunks_mut(plane.pitch);
    let channels: [&mut [[u8; 2 * LANE]]; K] = std::array::from_fn(|_| {
        &mut rows.next().unwrap_or_default().as_flattened_mut().as_chunks_mut().0[..groups.len()]
    });

    // If the compiler sees this shuffle, it merges it with the later ones into a slower mix.
    let sort = std::hint::black_box(cast(const { by_channel::<W>() }));
    for (at, [low, high]) in groups.iter().enumerate() {
        if prefetches {
            prefetch(low.as_flattened(), PREFETCH_DISTANCE, 2 * K * LANE);
        }
        let mut sorted = [_mm256_setzero_si256(); K];
        for lane in 0..K {
            let pixels = _mm256_set_m128i(cast(high[lane]), cast(low[lane]));
            if K == 4 {
                sorted[lane] = _mm256_shuffle_epi8(pixels, sort);
                continue;
            }
            for (sorted, picks) in sorted.iter_mut().zip(const { picks::<W, K>() }) {
                *sorted = _mm256_or_si256(*sorted, _mm256_shuffle_epi8(pixels, cast(picks[lane])));
            }
        }
        if K == 4 {
            transpose_lanes::<4, K>(&mut sorted);
        }
        for channel in 0..K {
            channels[channel][at] = cast(sorted[channel]);
        }
    }

    let done = groups.len() * 2 * LANE / W;
    if done < len {
        let mut rest = Plane { origin: plane.offset(0, done), ..*plane };
        rest.columns.len -= done;
        planes::deinterleave::<W, K>(&rest, &mut out[done..]);
    }
}
