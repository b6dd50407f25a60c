//! Casts of one-byte elements by a table that AVX-512 keeps in its registers. Their safe twins are the
//! [`stages`](super::stages).
#![allow(unsafe_code)]
#![allow(clippy::incompatible_msrv, reason = "only Rust that has AVX-512 compiles this")]

use std::arch::x86_64::*;

use super::lookup::Lookup;

const VECTOR: usize = 64;

/// It gives `None` without VBMI, and else as [`Lookup::run`].
pub(super) fn run(lookup: &Lookup, elements: &[u8], out: &mut [u8]) -> Option<bool> {
    let (vectors, []) = elements.as_chunks() else { return None };
    // SAFETY: it needs only VBMI, which is found first.
    is_x86_feature_detected!("avx512vbmi").then(|| unsafe {
        if out.len() == elements.len() {
            each::<1>(lookup, vectors, out)
        } else {
            each::<2>(lookup, vectors, out)
        }
    })
}

#[target_feature(enable = "avx512vbmi")]
fn each<const WIDTH: usize>(lookup: &Lookup, vectors: &[[u8; VECTOR]], out: &mut [u8]) -> bool {
    let [lows, highs, is_refused] =
        [load(&lookup.results[0]), load(&lookup.results[1]), load(&lookup.is_refused)];
    let riffles: [__m512i; 2] = load(&RIFFLE);
    let mut refused = _mm512_setzero_si512();
    for (elements, out) in
        vectors.iter().zip(out.as_chunks_mut::<VECTOR>().0.as_chunks_mut::<WIDTH>().0)
    {
        let [elements] = load(elements);
        refused = _mm512_or_si512(refused, look_up(is_refused, elements));
        let (low, high) = (look_up(lows, elements), look_up(highs, elements));
        for half in 0..WIDTH {
            let made =
                if WIDTH == 1 { low } else { _mm512_permutex2var_epi8(low, riffles[half], high) };
            // SAFETY: the place is a reference to a vector's bytes.
            unsafe { _mm512_storeu_si512(out[half].as_mut_ptr().cast(), made) };
        }
    }
    _mm512_test_epi8_mask(refused, refused) == 0
}

/// Takes the bytes of two vectors in turns.
const RIFFLE: [u8; 2 * VECTOR] = {
    let (mut indexes, mut at) = ([0; 2 * VECTOR], 0);
    while at < indexes.len() {
        indexes[at] = (at / 2 + at % 2 * VECTOR) as u8;
        at += 1;
    }
    indexes
};

#[inline]
#[target_feature(enable = "avx512vbmi")]
fn look_up(column: [__m512i; 4], elements: __m512i) -> __m512i {
    let under_128 = _mm512_permutex2var_epi8(column[0], elements, column[1]);
    let from_128 = _mm512_permutex2var_epi8(column[2], elements, column[3]);
    _mm512_mask_blend_epi8(_mm512_movepi8_mask(elements), under_128, from_128)
}

/// bytemuck has these vectors only for newer Rust than ours.
#[inline(always)]
fn load<const N: usize>(bytes: &[u8]) -> [__m512i; N] {
    // SAFETY: the slice has the bytes of `N` vectors, and any bits are a vector.
    unsafe { bytes[..N * VECTOR].as_ptr().cast::<[__m512i; N]>().read_unaligned() }
}
