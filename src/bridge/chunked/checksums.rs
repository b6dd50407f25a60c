//! The checksums of 32 bits that may stand at either end of a chunk's bytes.

use std::ops::Range;

use super::compression::damaged;
use crate::base::Result;

pub(in crate::bridge) const LEN: usize = 4;

#[derive(Clone, Copy)]
pub(in crate::bridge) enum Algorithm {
    Adler32,
    Crc32,
    Crc32c,
    Fletcher32,
    /// With its seed.
    Lookup3(u32),
}

#[derive(Clone, Copy)]
pub(in crate::bridge) struct Checksum {
    pub algorithm: Algorithm,
    pub is_at_start: bool,
}

impl Checksum {
    /// The one that Zarr's own specification has.
    pub const CRC32C: Self = Self { algorithm: Algorithm::Crc32c, is_at_start: false };

    /// Where the bytes lie that the checksum covers, if they have it.
    pub fn verify(self, all: &[u8]) -> Result<Range<usize>> {
        let parts = match self.is_at_start {
            true => all.split_first_chunk().map(|(sum, bytes)| (sum, bytes, LEN)),
            false => all.split_last_chunk().map(|(bytes, sum)| (sum, bytes, 0)),
        };
        match parts {
            Some((sum, bytes, start)) if self.algorithm.fits(bytes, u32::from_le_bytes(*sum)) => {
                Ok(start..start + bytes.len())
            }
            _ => Err(damaged("its bytes fail their checksum")),
        }
    }
}

impl Algorithm {
    fn fits(self, bytes: &[u8], sum: u32) -> bool {
        match self {
            Self::Adler32 => {
                let [plain, running] = two_sums(bytes.iter().map(|byte| (*byte).into()), 1, 65521);
                sum == running << 16 | plain
            }
            Self::Crc32 => sum == crc32fast::hash(bytes),
            Self::Crc32c => sum == crc32c::crc32c(bytes),
            Self::Fletcher32 => {
                let (pairs, odd) = bytes.as_chunks::<2>();
                let words = pairs.iter().copied().chain(odd.iter().map(|last| [*last, 0]));
                // HDF5 writes 65,535 where the remainder is 0.
                two_sums(words.map(u16::from_be_bytes), 0, 65535)
                    == [sum & 0xffff, sum >> 16].map(|half| half % 65535)
            }
            Self::Lookup3(seed) => sum == lookup3(bytes, seed),
        }
    }
}

/// The sum of the words, and the sum of each sum on the way.
fn two_sums(words: impl Iterator<Item = u16>, start: u64, modulus: u64) -> [u32; 2] {
    let (mut plain, mut running) = (start, 0);
    for word in words {
        plain += u64::from(word);
        running += plain;
        // Dividing is slow, and needed only before an overflow.
        if running >= 1 << 62 {
            (plain, running) = (plain % modulus, running % modulus);
        }
    }
    [plain, running].map(|sum| (sum % modulus) as u32)
}

/// Bob Jenkins's hash, which stirs three words with each 12 bytes.
pub(in crate::bridge) fn lookup3(bytes: &[u8], seed: u32) -> u32 {
    let start = 0xdead_beef_u32.wrapping_add(bytes.len() as u32).wrapping_add(seed);
    let [mut a, mut b, mut c] = [start; 3];
    let mut blocks = bytes.chunks(12).peekable();
    while let Some(block) = blocks.next() {
        for (state, word) in [&mut a, &mut b, &mut c].into_iter().zip(block.chunks(4)) {
            let word = word.iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte));
            *state = state.wrapping_add(word);
        }
        if blocks.peek().is_some() {
            for turn in [4, 6, 8, 16, 19, 4] {
                (a, b, c) = (b, c.wrapping_add(b), a.wrapping_sub(c) ^ c.rotate_left(turn));
            }
        } else {
            for turn in [14, 11, 25, 16, 4, 14, 24] {
                (a, b, c) = (b, (c ^ b).wrapping_sub(b.rotate_left(turn)), a);
            }
            return b;
        }
    }
    c
}
