//! A [`Pattern`] as byte shuffles, for several periods at once.

use std::arch::x86_64::*;

use bytemuck::cast;

use crate::kernels::gather::pattern::{LANE, PERIODS, Pattern};
use crate::kernels::prefetch::prefetch;

/// What a lane of the source gives to one of the output.
struct BytePick {
    /// The offset counts from the lowest byte that a period reads.
    offset: usize,
    shuffle: [u8; LANE],
}

pub(super) struct Shuffler<'p> {
    pattern: &'p Pattern,
    /// Each lane of a period: its place in the output, and its picks.
    lanes: Vec<(usize, Vec<BytePick>)>,
    /// The offset of a period's lowest byte from its first.
    lowest: isize,
    /// The bytes from the lowest on, which hold every pick's lane.
    reach: usize,
}

impl<'p> Shuffler<'p> {
    pub fn new(pattern: &'p Pattern) -> Option<Self> {
        const NOTHING: u8 = 0x80;
        let signed = || pattern.table.iter().flatten().map(|offset| *offset as isize);
        let lowest = signed().min()?;
        let reach = signed().max()?.abs_diff(lowest) + 1;
        let last_lane = reach.checked_sub(LANE)?;

        let picks = |offsets: &[usize]| {
            let mut wanted: Vec<(usize, usize)> = offsets
                .iter()
                .map(|offset| offset.wrapping_sub(lowest as usize))
                .zip(0..)
                .collect();
            wanted.sort_unstable();
            let mut picks = Vec::<BytePick>::new();
            for (offset, byte) in wanted {
                if picks.last().is_none_or(|pick| offset >= pick.offset + LANE) {
                    picks
                        .push(BytePick { offset: offset.min(last_lane), shuffle: [NOTHING; LANE] });
                }
                let pick = picks.len() - 1;
                picks[pick].shuffle[byte] = (offset - picks[pick].offset) as u8;
            }
            picks
        };
        let lanes = pattern.table.iter().enumerate().flat_map(|(channel, table)| {
            (channel * pattern.pitch..).step_by(LANE).zip(table.chunks(LANE).map(picks))
        });
        Some(Self { pattern, lanes: lanes.collect(), lowest, reach })
    }

    /// Copies all the whole periods of a line, of which there are at least `PERIODS`.
    #[target_feature(enable = "avx2")]
    pub fn line(&self, bytes: &[u8], origin: usize, out: &mut [u8]) -> usize {
        let (periods, period_bytes) = (self.pattern.periods, self.pattern.period_bytes());
        // The last few overlap those before them.
        for first in (0..periods.len).step_by(PERIODS).map(|first| first.min(periods.len - PERIODS))
        {
            let mut windows = [bytes.as_ptr(); PERIODS];
            for (at, window) in windows.iter_mut().enumerate() {
                *window = bytes
                    [periods.step(origin, first + at).wrapping_add_signed(self.lowest)..]
                    [..self.reach]
                    .as_ptr();
            }
            if self.reach <= 2 * periods.stride.unsigned_abs() {
                prefetch(bytes, periods.step(origin, first + 3 * PERIODS), PERIODS * self.reach);
            }
            for channel in 0..self.pattern.table.len() {
                prefetch(
                    out,
                    channel * self.pattern.pitch + (first + 3 * PERIODS) * period_bytes,
                    PERIODS * period_bytes,
                );
            }
            for (place, picks) in &self.lanes {
                let mut made = [_mm256_setzero_si256(); PERIODS / 2];
                for pick in picks {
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
                let places = out[place + first * period_bytes..]
                    [..(PERIODS - 1) * period_bytes + LANE]
                    .as_mut_ptr();
                for (at, lane) in cast::<_, [__m128i; PERIODS]>(made).into_iter().enumerate() {
                    // SAFETY: `at < PERIODS`, so the lane lies in what was just sliced from `out`.
                    unsafe { _mm_storeu_si128(places.add(at * period_bytes).cast(), lane) };
                }
            }
        }
        periods.len
    }
}
