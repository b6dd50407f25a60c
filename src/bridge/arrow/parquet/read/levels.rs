//! Repetition and definition levels, a run at a time.

use bytes::{Buf, Bytes};

use super::packed_value;
use crate::base::{leb128, to_usize};

#[derive(Default)]
pub(super) struct Levels {
    bytes: Bytes,
    bits: usize,
    /// The levels that the page has besides those of the present run.
    left: usize,
    /// The level of the present run, and how many are left of it.
    run: (usize, usize),
    /// Levels that are packed one by one, and which of them are left.
    packed: (Bytes, std::ops::Range<usize>),
}

impl Levels {
    pub fn new(bytes: Bytes, bits: usize, count: usize) -> Self {
        Self { bytes, bits, left: count, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.left == 0 && self.run.1 == 0
    }

    /// The next level, and how often it is known to repeat; or `None` if the levels are damaged.
    #[inline]
    pub fn peek(&mut self) -> Option<(usize, usize)> {
        while self.run.1 == 0 {
            let (level, count) = self.next_run()?;
            self.run = (level, count.min(self.left));
            self.left -= self.run.1;
        }
        Some(self.run)
    }

    /// Passes over some of the levels that [`peek`](Self::peek) has shown.
    #[inline]
    pub fn advance(&mut self, count: usize) {
        self.run.1 -= count;
    }

    /// Whether all the levels are this one.
    pub fn are_all(mut self, expected: usize) -> bool {
        while !self.is_empty() {
            let Some((_, count)) = self.peek().filter(|(level, _)| *level == expected) else {
                return false;
            };
            self.advance(count);
        }
        true
    }

    fn next_run(&mut self) -> Option<(usize, usize)> {
        if let Some(index) = self.packed.1.next() {
            // One list has levels of one bit, and each of its rows starts with a group of those.
            if let Some(byte) = self.packed.0.get(index / 8).filter(|_| self.bits == 1) {
                let (rest, most) = (byte >> (index % 8), 8 - index % 8);
                let count = most.min(if rest & 1 == 1 {
                    rest.trailing_ones()
                } else {
                    rest.trailing_zeros()
                } as usize);
                self.packed.1.start = index + count;
                return Some(((rest & 1).into(), count));
            }
            return Some((packed_value(&self.packed.0, self.bits, index) as usize, 1));
        }
        let (header, len) = leb128::read(&self.bytes)?;
        self.bytes.advance(len);
        let count = to_usize(header >> 1);
        if header & 1 == 0 {
            return Some((self.bytes.try_get_u8().ok()?.into(), count));
        }
        // The last group's padding may be missing.
        let packed = self.bytes.split_to(count.saturating_mul(self.bits).min(self.bytes.len()));
        let levels = 0..packed.len() * 8 / self.bits;
        self.packed = (packed, levels);
        Some((0, 0))
    }
}
