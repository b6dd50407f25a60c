//! ggml's quantized blocks as f32. Each product and sum is rounded by itself, as in ggml's own code, so the
//! values are the same to the bit.

use half::f16;

use super::vectorised;

/// Turns whole blocks into little-endian f32.
pub(crate) type Dequantize = fn(&[u8], &mut [u8]);

type Floats<const N: usize> = [[u8; 4]; N];

/// Defines a [`Dequantize`] from what it does with one block.
macro_rules! blocks {
    ($(fn $name:ident($block:ident: $bytes:literal, $out:ident: $len:literal) $body:block)*) => {$(
        pub(crate) fn $name(blocks: &[u8], out: &mut [u8]) {
            #[inline(always)]
            fn one($block: &[u8; $bytes], $out: &mut Floats<$len>) $body

            vectorised(#[inline(always)] || {
                let (floats, _) = out.as_chunks_mut();
                for (block, out) in blocks.as_chunks().0.iter().zip(floats.as_chunks_mut().0) {
                    one(block, out);
                }
            });
        }
    )*};
}

mod codebooks;

pub(crate) use codebooks::*;

const NON_LINEAR: [f32; 16] =
    [-127., -104., -83., -65., -49., -35., -22., -10., 1., 13., 25., 38., 53., 69., 89., 113.];
/// Twice the values of f4e2m1, with no negative zero.
const DOUBLED_F4: [f32; 16] =
    [0., 1., 2., 3., 4., 6., 8., 12., 0., -1., -2., -3., -4., -6., -8., -12.];

blocks! {
    fn q4_0(block: 18, out: 32) {
        let scale = half_at(block, 0);
        nibbles(&block[2..], out, |_, q| scale * f32::from(q as i8 - 8));
    }

    fn q4_1(block: 20, out: 32) {
        let (scale, least) = (half_at(block, 0), half_at(block, 2));
        nibbles(&block[4..], out, |_, q| scale * f32::from(q) + least);
    }

    fn q5_0(block: 22, out: 32) {
        let (scale, high) = (half_at(block, 0), word_at(block, 2));
        nibbles(&block[6..], out, |at, q| scale * (with_fifth(q, high, at) - 16) as f32);
    }

    fn q5_1(block: 24, out: 32) {
        let (scale, least, high) = (half_at(block, 0), half_at(block, 2), word_at(block, 4));
        nibbles(&block[8..], out, |at, q| scale * with_fifth(q, high, at) as f32 + least);
    }

    fn q8_0(block: 34, out: 32) {
        let scale = half_at(block, 0);
        fill(out, |at| f32::from(block[2 + at] as i8) * scale);
    }

    fn q2_k(block: 84, out: 256) {
        let (scale, least) = (half_at(block, 80), half_at(block, 82));
        for (group, out) in out.as_chunks_mut::<16>().0.iter_mut().enumerate() {
            let (scale, least) = (scale * f32::from(block[group] & 15), least * f32::from(block[group] >> 4));
            let low = two_bits(&block[16..80], group);
            fill(out, |at| scale * f32::from(low[at]) - least);
        }
    }

    fn q3_k(block: 110, out: 256) {
        let scale = half_at(block, 108);
        for (group, out) in out.as_chunks_mut::<16>().0.iter_mut().enumerate() {
            let own = (block[96 + group % 8] >> (group / 8 * 4)) & 15
                | ((block[104 + group % 4] >> (group / 4 * 2)) & 3) << 4;
            let scale = scale * f32::from(own as i8 - 32);
            let (low, high) = (two_bits(&block[32..96], group), &block[group % 2 * 16..][..16]);
            fill(out, |at| scale * f32::from((low[at] | ((high[at] >> (group / 2)) & 1) << 2) as i8 - 4));
        }
    }

    fn q4_k(block: 144, out: 256) {
        for (group, out) in out.as_chunks_mut::<32>().0.iter_mut().enumerate() {
            let ((scale, least), low) = (scale_and_least(block, group), &block[16 + group / 2 * 32..][..32]);
            fill(out, |at| scale * f32::from((low[at] >> (group % 2 * 4)) & 15) - least);
        }
    }

    fn q5_k(block: 176, out: 256) {
        for (group, out) in out.as_chunks_mut::<32>().0.iter_mut().enumerate() {
            let ((scale, least), low) = (scale_and_least(block, group), &block[48 + group / 2 * 32..][..32]);
            fill(out, |at| {
                let q = (low[at] >> (group % 2 * 4)) & 15 | ((block[16 + at] >> group) & 1) << 4;
                scale * f32::from(q) - least
            });
        }
    }

    fn q6_k(block: 210, out: 256) {
        let scale = half_at(block, 208);
        for (group, out) in out.as_chunks_mut::<16>().0.iter_mut().enumerate() {
            let scale = scale * f32::from(block[192 + group] as i8);
            let (low, high) = (&block[group / 8 * 64 + group % 4 * 16..][..16], two_bits(&block[128..192], group));
            fill(out, |at| scale * f32::from(((low[at] >> (group / 4 % 2 * 4)) & 15 | high[at] << 4) as i8 - 32));
        }
    }

    fn iq4_nl(block: 18, out: 32) {
        let scale = half_at(block, 0);
        nibbles(&block[2..], out, |_, q| scale * NON_LINEAR[usize::from(q)]);
    }

    fn iq4_xs(block: 136, out: 256) {
        let scale = half_at(block, 0);
        for (group, out) in out.as_chunks_mut::<32>().0.iter_mut().enumerate() {
            let own = (block[4 + group / 2] >> (group % 2 * 4)) & 15
                | ((block[2 + group / 4] >> (group % 4 * 2)) & 3) << 4;
            let scale = scale * f32::from(own as i8 - 32);
            nibbles(&block[8 + group * 16..], out, |_, q| scale * NON_LINEAR[usize::from(q)]);
        }
    }

    fn mxfp4(block: 17, out: 32) {
        // Half of the power of two, which is subnormal for the least two.
        let exponent = u32::from(block[0]);
        let scale = f32::from_bits(if exponent < 2 { 1 << (21 + exponent) } else { (exponent - 1) << 23 });
        nibbles(&block[1..], out, |_, q| scale * DOUBLED_F4[usize::from(q)]);
    }

    fn nvfp4(block: 36, out: 64) {
        for (group, out) in out.as_chunks_mut::<16>().0.iter_mut().enumerate() {
            // Half of an f8e4m3 without a sign, whose NaN counts as 0.
            let (exponent, mantissa) = (block[group] >> 3 & 15, block[group] & 7);
            let steps = if exponent == 0 { u32::from(mantissa) } else { u32::from(8 + mantissa) << (exponent - 1) };
            let scale = if block[group] == 0x7f { 0.0 } else { steps as f32 / 1024.0 };
            let own = &block[4 + group * 8..][..8];
            fill(out, |at| scale * DOUBLED_F4[usize::from((own[at % 8] >> (at / 8 * 4)) & 15)]);
        }
    }

    fn tq1_0(block: 54, out: 256) {
        let scale = half_at(block, 52);
        // Each byte is a fraction, whose digits in base 3 are the values.
        fill(out, |at| {
            let (byte, digit) = match at {
                0..160 => (block[at % 32], at / 32),
                160..240 => (block[32 + at % 16], (at - 160) / 16),
                _ => (block[48 + at % 4], (at - 240) / 4),
            };
            let shifted = byte.wrapping_mul([1, 3, 9, 27, 81][digit]);
            scale * f32::from(((i16::from(shifted) * 3) >> 8) - 1)
        });
    }

    fn tq2_0(block: 66, out: 256) {
        let scale = half_at(block, 64);
        for (group, out) in out.as_chunks_mut::<16>().0.iter_mut().enumerate() {
            let values = two_bits(&block[..64], group);
            fill(out, |at| scale * f32::from(values[at] as i8 - 1));
        }
    }
}

#[inline(always)]
fn half_at(block: &[u8], at: usize) -> f32 {
    f16::from_le_bytes([block[at], block[at + 1]]).to_f32_const()
}

#[inline(always)]
fn word_at(block: &[u8], at: usize) -> u32 {
    u32::from_le_bytes([block[at], block[at + 1], block[at + 2], block[at + 3]])
}

#[inline(always)]
fn fill<const N: usize>(out: &mut Floats<N>, value: impl Fn(usize) -> f32) {
    for (at, out) in out.iter_mut().enumerate() {
        *out = value(at).to_le_bytes();
    }
}

/// 16 bytes have the first 16 values in their low halves, and the others in their high ones.
#[inline(always)]
fn nibbles(bytes: &[u8], out: &mut Floats<32>, value: impl Fn(usize, u8) -> f32) {
    let mut all = [0; 32];
    for (at, byte) in bytes[..16].iter().enumerate() {
        (all[at], all[at + 16]) = (byte & 15, byte >> 4);
    }
    fill(out, |at| value(at, all[at]));
}

#[inline(always)]
fn with_fifth(low: u8, high: u32, at: usize) -> i32 {
    i32::from(low) | ((high >> at) as i32 & 1) << 4
}

/// One of 16 groups of 16 values. Each half of the 64 bytes has four runs of 32 values, low bits first.
#[inline(always)]
fn two_bits(bytes: &[u8], group: usize) -> [u8; 16] {
    let (own, mut values) = (&bytes[group / 8 * 32 + group % 2 * 16..][..16], [0; 16]);
    for (value, byte) in values.iter_mut().zip(own) {
        *value = (byte >> (group / 2 % 4 * 2)) & 3;
    }
    values
}

/// Two f16 start the block, and 12 bytes then have a factor of 6 bits for each, for 8 groups.
#[inline(always)]
fn scale_and_least(block: &[u8], group: usize) -> (f32, f32) {
    let [a, b, rest] = [4, 8, 12].map(|start| block[start + group % 4]);
    let (scale, least) = match group {
        0..4 => (a & 63, b & 63),
        _ => (rest & 15 | (a >> 6) << 4, rest >> 4 | (b >> 6) << 4),
    };
    (half_at(block, 0) * f32::from(scale), half_at(block, 2) * f32::from(least))
}
