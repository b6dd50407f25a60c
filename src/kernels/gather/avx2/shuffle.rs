//! A [`Pattern`] as byte shuffles, for several periods at once.

use std::arch::x86_64::*;
use std::ops::Range;

use bytemuck::cast;

use crate::kernels::gather::pattern::{LANE, PERIODS, Pattern};
use crate::kernels::prefetch::prefetch;

/// What a lane of the source gives to one of the output.
struct BytePick {
    /// The offset counts from the lowest byte that a period reads.
    offset: usize,
    shuffle: [u8; LANE],
}

pub(super) struct Shuffler {
    pub pattern: Pattern,
    /// Each lane of a period: its place in the output, and which of the picks are its.
    lanes: Vec<(usize, Range<usize>)>,
    picks: Vec<BytePick>,
    /// The offset of a period's lowest byte from its first.
    lowest: isize,
    /// The bytes from the lowest on, which hold every pick's lane.
    reach: usize,
    prefetches: bool,
}

impl Shuffler {
    pub fn new(pattern: Pattern, prefetches: bool) -> Option<Self> {
        const NOTHING: u8 = 0x80;
        let signed = || pattern.table.iter().flatten().map(|offset| *offset as isize);
        let lowest = signed().min()?;
        let reach = signed().max()?.abs_diff(lowest) + 1;
        let last_lane = reach.checked_sub(LANE)?;

        let (mut lanes, mut picks, len) = (Vec::new(), Vec::new(), pattern.period_bytes());
        for (channel, table) in pattern.table.iter().enumerate() {
            // The last lane may overlap the one before it.
            for place in (0..len).step_by(LANE).map(|place| place.min(len - LANE)) {
                let mut wanted: [usize; LANE] =
                    std::array::from_fn(|at| table[place + at].wrapping_sub(lowest as usize));
                let first = picks.len();
                while let Some(offset) = wanted.into_iter().min().filter(|offset| *offset < reach) {
                    let mut pick =
                        BytePick { offset: offset.min(last_lane), shuffle: [NOTHING; LANE] };
                    for (wanted, index) in wanted
                        .iter_mut()
                        .zip(&mut pick.shuffle)
                        .filter(|(wanted, _)| **wanted - pick.offset < LANE)
                    {
                        *index = (std::mem::replace(wanted, usize::MAX) - pick.offset) as u8;
                    }
                    picks.push(pick);
                }
                lanes.push((channel * pattern.pitch + place, first..picks.len()));
            }
        }
        Some(Self { pattern, lanes, picks, lowest, reach, prefetches })
    }

    /// Copies a line, which has at least `PERIODS` periods.
    #[target_feature(enable = "avx2")]
    pub fn line(&self, bytes: &[u8], origin: usize, out: &mut [u8]) {
        let (Pattern { axis, steps, .. }, period_bytes) =
            (&self.pattern, self.pattern.period_bytes());
        let (group, step_bytes) = (PERIODS * steps, period_bytes / steps);
        // The last few overlap those before them.
        for first in (0..axis.len).step_by(group).map(|first| first.min(axis.len - group)) {
            let mut windows = [bytes.as_ptr(); PERIODS];
            for (at, window) in windows.iter_mut().enumerate() {
                *window = bytes
                    [axis.step(origin, first + at * steps).wrapping_add_signed(self.lowest)..]
                    [..self.reach]
                    .as_ptr();
            }
            if self.prefetches {
                if self.reach <= 2 * steps * axis.stride.unsigned_abs() {
                    prefetch(bytes, axis.step(origin, first + 3 * group), PERIODS * self.reach);
                }
                for channel in 0..self.pattern.table.len() {
                    prefetch(
                        out,
                        channel * self.pattern.pitch + (first + 3 * group) * step_bytes,
                        PERIODS * period_bytes,
                    );
                }
            }
            for (place, picks) in &self.lanes {
                let mut made = [_mm256_setzero_si256(); PERIODS / 2];
                for pick in &self.picks[picks.clone()] {
                    let shuffle = _mm256_broadcastsi128_si256(cast(pick.shuffle));
                    for (made, [low, high]) in made.iter_mut().zip(windows.as_chunks().0) {
                        // SAFETY: `new` keeps a pick's lane within `reach`, and each window was sliced
                        // from `bytes` with that length.
                        let pair = unsafe {
                            _mm256_loadu2_m128i(
                                high.add(pick.offset).cast(),
                                low.add(pick.offset).cast(),
                            )
                        };
                        *made = _mm256_or_si256(*made, _mm256_shuffle_epi8(pair, shuffle));
                    }
                }
                let places = out[place + first * step_bytes..]
                    [..(PERIODS - 1) * period_bytes + LANE]
                    .as_mut_ptr();
                for (at, lane) in cast::<_, [__m128i; PERIODS]>(made).into_iter().enumerate() {
                    // SAFETY: `at < PERIODS`, so the lane lies in what was just sliced from `out`.
                    unsafe { _mm_storeu_si128(places.add(at * period_bytes).cast(), lane) };
                }
            }
        }
    }
}
