//! The types whose blocks hold indexes into a codebook, each entry of which is eight values or four.
//!
//! The entries are part of ggml's format. `codebooks.bin` has each as a u16 with a few bits for each value, the first
//! lowest; `scripts/make_codebooks.py` makes it.

use half::f16;

use super::{Floats, fill, half_at, vectorised, word_at};

static ENTRIES: &[u8; 9216] = include_bytes!("codebooks.bin");

/// Where a codebook starts among the entries, and what the bits of a value stand for.
struct Codebook<const LEVELS: usize> {
    start: usize,
    levels: [f32; LEVELS],
}

const TWO_BITS: [f32; 4] = [8., 25., 43., 0.];
const IQ2_XXS: Codebook<4> = Codebook { start: 0, levels: TWO_BITS };
const IQ2_XS: Codebook<4> = Codebook { start: 256, levels: TWO_BITS };
const IQ2_S: Codebook<4> = Codebook { start: 768, levels: TWO_BITS };
const IQ1: Codebook<4> = Codebook { start: 1792, levels: [-1., 0., 1., 0.] };
const IQ3_XXS: Codebook<8> =
    Codebook { start: 3840, levels: [4., 12., 20., 28., 36., 44., 52., 62.] };
const IQ3_S: Codebook<8> = Codebook { start: 4096, levels: [1., 3., 5., 7., 9., 11., 13., 15.] };

impl<const LEVELS: usize> Codebook<LEVELS> {
    #[inline(always)]
    fn value(&self, index: usize, at: usize) -> f32 {
        let entry = usize::from(short_at(ENTRIES, 2 * (self.start + index)));
        self.levels[(entry >> (at * LEVELS.ilog2() as usize)) % LEVELS]
    }
}

// Each block has 32 runs of eight values, and each four runs are a group.
blocks! {
    fn iq2_xxs(block: 66, out: 256) {
        for (run, out) in runs(out) {
            let group = &block[2 + run / 4 * 8..];
            let (index, word) = (group[run % 4].into(), word_at(group, 4));
            let scale = half_at(block, 0) * (0.5 + (word >> 28) as f32) * 0.25;
            signed(out, with_parity(word >> (run % 4 * 7)), |at| scale * IQ2_XXS.value(index, at));
        }
    }

    fn iq2_xs(block: 74, out: 256) {
        for (run, out) in runs(out) {
            let short = short_at(block, 2 + 2 * run);
            let scale = half_at(block, 0) * (0.5 + nibble(&block[66..], run / 2)) * 0.25;
            signed(out, with_parity((short >> 9).into()), |at| scale * IQ2_XS.value(usize::from(short & 511), at));
        }
    }

    fn iq2_s(block: 82, out: 256) {
        for (run, out) in runs(out) {
            let high = (block[66 + run / 4] >> (run % 4 * 2)) & 3;
            let index = usize::from(high) << 8 | usize::from(block[2 + run]);
            let scale = half_at(block, 0) * (0.5 + nibble(&block[74..], run / 2)) * 0.25;
            signed(out, block[34 + run], |at| scale * IQ2_S.value(index, at));
        }
    }

    fn iq3_xxs(block: 98, out: 256) {
        for (run, out) in runs(out) {
            let word = word_at(block, 66 + run / 4 * 4);
            let scale = half_at(block, 0) * (0.5 + (word >> 28) as f32) * 0.5;
            let value = |at: usize| IQ3_XXS.value(block[2 + 2 * run + at / 4].into(), at % 4);
            signed(out, with_parity(word >> (run % 4 * 7)), |at| scale * value(at));
        }
    }

    fn iq3_s(block: 110, out: 256) {
        for (run, out) in runs(out) {
            let scale = half_at(block, 0) * (1.0 + 2.0 * nibble(&block[106..], run / 4));
            let index = |n: usize| usize::from((block[66 + n / 8] >> (n % 8)) & 1) << 8 | usize::from(block[2 + n]);
            signed(out, block[74 + run], |at| scale * IQ3_S.value(index(2 * run + at / 4), at % 4));
        }
    }

    fn iq1_s(block: 50, out: 256) {
        for (run, out) in runs(out) {
            let short = short_at(block, 34 + run / 4 * 2);
            let index = usize::from((short >> (run % 4 * 3)) & 7) << 8 | usize::from(block[2 + run]);
            ternary(out, half_at(block, 0), short >> 12, index, short >> 15 == 1);
        }
    }

    fn iq1_m(block: 56, out: 256) {
        let shorts = [48, 50, 52, 54].map(|at| short_at(block, at));
        // The block's scale lies in the top four bits of each.
        let scale = f16::from_bits(shorts.iter().rev().fold(0, |bits, short| bits << 4 | short >> 12));
        for (run, out) in runs(out) {
            let high = block[32 + run / 2] >> (run % 2 * 4);
            let index = usize::from(high & 7) << 8 | usize::from(block[run]);
            ternary(out, scale.to_f32_const(), shorts[run / 8] >> (run / 2 % 4 * 3), index, high & 8 != 0);
        }
    }
}

#[inline(always)]
fn runs(out: &mut Floats<256>) -> impl Iterator<Item = (usize, &mut Floats<8>)> {
    out.as_chunks_mut().0.iter_mut().enumerate()
}

#[inline(always)]
fn short_at(bytes: &[u8], at: usize) -> u16 {
    u16::from_le_bytes([bytes[at], bytes[at + 1]])
}

#[inline(always)]
fn nibble(bytes: &[u8], index: usize) -> f32 {
    f32::from((bytes[index / 2] >> (index % 2 * 4)) & 15)
}

/// Seven signs are stored, and the eighth makes the number of negative ones even.
#[inline(always)]
fn with_parity(bits: u32) -> u8 {
    let seven = bits as u8 & 127;
    seven | (seven.count_ones() as u8 & 1) << 7
}

#[inline(always)]
fn signed(out: &mut Floats<8>, signs: u8, value: impl Fn(usize) -> f32) {
    fill(out, |at| if (signs >> at) & 1 == 1 { -value(at) } else { value(at) });
}

/// Values of -1, 0 and 1, all moved by an eighth. The low three bits of `factor` are the run's own.
#[inline(always)]
fn ternary(out: &mut Floats<8>, scale: f32, factor: u16, index: usize, moves_down: bool) {
    let (scale, shift) =
        (scale * f32::from(2 * (factor & 7) + 1), if moves_down { -0.125 } else { 0.125 });
    fill(out, |at| scale * (IQ1.value(index, at) + shift));
}
