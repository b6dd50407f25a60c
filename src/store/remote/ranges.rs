//! A set of offsets.

use std::collections::BTreeMap;
use std::ops::Range;

/// The end of each range by its start. No two touch.
#[derive(Default)]
pub(super) struct Ranges(BTreeMap<u64, u64>);

impl Ranges {
    pub fn insert(&mut self, mut range: Range<u64>) {
        while let Some((&start, &end)) =
            self.0.range(..=range.end).next_back().filter(|(_, end)| **end >= range.start)
        {
            self.0.remove(&start);
            range = range.start.min(start)..range.end.max(end);
        }
        self.0.insert(range.start, range.end);
    }

    pub fn remove(&mut self, range: Range<u64>) {
        while let Some((&start, &end)) =
            self.0.range(..range.end).next_back().filter(|(_, end)| **end > range.start)
        {
            self.0.remove(&start);
            self.0.extend(
                [(start, range.start), (range.end, end)]
                    .into_iter()
                    .filter(|(start, end)| start < end),
            );
        }
    }

    /// The first offsets in a row, from this one on.
    pub fn first_from(&self, offset: u64) -> Option<Range<u64>> {
        let around = self.0.range(..=offset).next_back().filter(|(_, end)| **end > offset);
        around
            .or_else(|| self.0.range(offset..).next())
            .map(|(start, end)| offset.max(*start)..*end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_list_of_flags() {
        let (mut random, mut ranges, mut flags) =
            (fastrand::Rng::with_seed(1), Ranges::default(), [false; 65]);
        for _ in 0..2000 {
            let (start, is_in) = (random.usize(..56), random.bool());
            let end = start + random.usize(1..8);
            flags[start..end].fill(is_in);
            (if is_in { Ranges::insert } else { Ranges::remove })(
                &mut ranges,
                start as u64..end as u64,
            );
            let find = |from: usize, flag| (from..65).find(|at| flags[*at] == flag);
            let from = random.usize(..64);
            let expected =
                find(from, true).map(|start| start as u64..find(start, false).unwrap() as u64);
            assert_eq!(ranges.first_from(from as u64), expected);
        }
    }
}
