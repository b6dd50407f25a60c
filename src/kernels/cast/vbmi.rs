//! Casts by AVX-512: of one-byte elements by a table that its registers hold, and to and from f16. Their
//! safe twins are the [`stages`](super::stages).
#![allow(unsafe_code)]
#![allow(clippy::incompatible_msrv, reason = "only Rust that has AVX-512 compiles this")]

use std::arch::x86_64::*;

use super::element::{INEXACT, UNDECIDED, flag};
use super::f16c::OVERFLOWING;
use super::lookup::Lookup;
use super::stages::Stage;
use crate::dtype::DType;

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

/// As [`f16c::stage`](super::f16c::stage), for the casts that requests need most.
pub(super) fn stage<const EXACT: bool>(from: DType, to: DType) -> Option<Stage> {
    (is_x86_feature_detected!("avx512vbmi") && is_x86_feature_detected!("avx512vl"))
        .then_some(())?;
    let stage: Stage = match (from, to) {
        // SAFETY: it needs only the features that were just found.
        (DType::F16, DType::F32) => |elements, out| unsafe { widen(elements, out) },
        // SAFETY: the same.
        (DType::F32, DType::F16) => |elements, out| unsafe { narrow::<EXACT>(elements, out) },
        // SAFETY: the same.
        (DType::U8, DType::F16) => |elements, out| unsafe { from_bytes(elements, out) },
        _ => return None,
    };
    Some(stage)
}

#[target_feature(enable = "avx512vbmi,avx512vl")]
fn from_bytes(elements: &[u8], out: &mut [u8]) -> u32 {
    each_sixteen::<1, 2>(elements, out, |bytes| {
        let values = _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm512_castsi512_si128(bytes)));
        (_mm512_castsi256_si512(_mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(values)), 0)
    });
    0
}

#[target_feature(enable = "avx512vbmi,avx512vl")]
fn widen(elements: &[u8], out: &mut [u8]) -> u32 {
    let has_nan = each_sixteen::<2, 4>(elements, out, |halves| {
        let made = _mm512_cvtph_ps(_mm512_castsi512_si256(halves));
        (_mm512_castps_si512(made), _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(made, made))
    });
    flag(has_nan, UNDECIDED)
}

#[target_feature(enable = "avx512vbmi,avx512vl")]
fn narrow<const EXACT: bool>(elements: &[u8], out: &mut [u8]) -> u32 {
    let is_unusual = each_sixteen::<4, 2>(elements, out, |bits| {
        let (values, limit) = (_mm512_castsi512_ps(bits), _mm512_set1_ps(OVERFLOWING));
        let made = _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(values);
        let marks = match EXACT {
            true => _mm512_cmp_ps_mask::<_CMP_NEQ_UQ>(_mm512_cvtph_ps(made), values),
            false => _mm512_cmp_ps_mask::<_CMP_NLT_UQ>(_mm512_abs_ps(values), limit),
        };
        (_mm512_castsi256_si512(made), marks)
    });
    flag(is_unusual, if EXACT { INEXACT } else { UNDECIDED })
}

/// Takes elements of `FROM` bytes to ones of `TO`, which lie at the start of a vector. Tells whether
/// `step` has marked any; it must not mark a zero.
#[inline]
#[target_feature(enable = "avx512vbmi,avx512vl")]
fn each_sixteen<const FROM: usize, const TO: usize>(
    elements: &[u8],
    out: &mut [u8],
    step: impl Fn(__m512i) -> (__m512i, __mmask16),
) -> bool {
    let mut marks = 0;
    let mut convert = |elements: &[u8], out: &mut [u8]| {
        let mut padded = [0; VECTOR];
        padded[..elements.len()].copy_from_slice(elements);
        let (made, marked) = step(load::<1>(&padded)[0]);
        // SAFETY: the place is a reference to a vector's bytes.
        unsafe { _mm512_storeu_si512(padded.as_mut_ptr().cast(), made) };
        out.copy_from_slice(&padded[..out.len()]);
        marks |= marked;
    };
    let (mut runs, mut places) = (elements.chunks_exact(16 * FROM), out.chunks_exact_mut(16 * TO));
    for (elements, out) in runs.by_ref().zip(places.by_ref()) {
        convert(elements, out);
    }
    if !runs.remainder().is_empty() {
        convert(runs.remainder(), places.into_remainder());
    }
    marks != 0
}

/// bytemuck has these vectors only for newer Rust than ours.
#[inline(always)]
fn load<const N: usize>(bytes: &[u8]) -> [__m512i; N] {
    // SAFETY: the slice has the bytes of `N` vectors, and any bits are a vector.
    unsafe { bytes[..N * VECTOR].as_ptr().cast::<[__m512i; N]>().read_unaligned() }
}
