//! Encodes levels: a long run as its length and its level, and others packed in groups of eight.

use super::super::{level_bits, start_packed_run};
use crate::base::leb128;

/// A shorter run takes less room when it is packed.
const MIN_RUN: usize = 24;
const GROUP: usize = 8;

pub(super) struct LevelWriter {
    bits: usize,
    encoded: Vec<u8>,
    unpacked: Vec<u8>,
    /// The last level, and how often it has come in a row.
    run: (u8, usize),
}

impl LevelWriter {
    pub fn new(max_level: u8) -> Self {
        let bits = level_bits(max_level.into());
        Self { bits, encoded: Vec::new(), unpacked: Vec::new(), run: (0, 0) }
    }

    #[inline]
    pub fn push(&mut self, level: u8, count: usize) {
        if level != self.run.0 {
            self.end_run();
        }
        self.run = (level, self.run.1 + count);
    }

    /// Moves the levels to a version 1 page, after their length. A column that can have only the
    /// level 0 stores none.
    pub fn drain_to(&mut self, page: &mut Vec<u8>) {
        self.end_run();
        self.pack();
        if self.bits > 0 {
            page.extend((self.encoded.len() as u32).to_le_bytes());
            page.extend_from_slice(&self.encoded);
        }
        self.encoded.clear();
    }

    fn end_run(&mut self) {
        let (level, count) = std::mem::take(&mut self.run);
        // Only the last group of a page may be padded, so a run first fills the one before it.
        let packed =
            if count < MIN_RUN { count } else { self.unpacked.len().wrapping_neg() % GROUP };
        self.unpacked.resize(self.unpacked.len() + packed, level);
        if count > packed {
            self.pack();
            leb128::put(((count - packed) as u64) << 1, &mut self.encoded);
            self.encoded.push(level);
        }
    }

    fn pack(&mut self) {
        if !self.unpacked.is_empty() {
            start_packed_run(self.unpacked.len(), &mut self.encoded);
        }
        for group in self.unpacked.chunks(GROUP) {
            let word =
                group.iter().rfold(0u64, |word, level| word << self.bits | u64::from(*level));
            self.encoded.extend(word.to_le_bytes().iter().take(self.bits));
        }
        self.unpacked.clear();
    }
}
