//! The stages to and from f16 by the processor's own conversion. Their safe twins are in
//! [`element`](super::element).
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::{Pod, bytes_of, bytes_of_mut, pod_read_unaligned};

use super::element::{INEXACT, UNDECIDED, flag};
use super::stages::Stage;
use crate::dtype::DType;

/// The least that rounds past the range of f16.
pub(super) const OVERFLOWING: f32 = 65520.0;

pub(super) fn stage<const EXACT: bool>(from: DType, to: DType) -> Option<Stage> {
    #[cfg(tensorwire_avx512)]
    if let Some(stage) = super::vbmi::stage::<EXACT>(from, to) {
        return Some(stage);
    }
    in_avx2::<EXACT>(from, to)
}

pub(super) fn in_avx2<const EXACT: bool>(from: DType, to: DType) -> Option<Stage> {
    (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("f16c")).then_some(())?;
    let stage: Stage = match (from, to) {
        // SAFETY: it needs only the features that were just found.
        (DType::F16, DType::F32) => |elements, out| unsafe { widen(elements, out) },
        // SAFETY: the same.
        (DType::F32, DType::F16) => |elements, out| unsafe { narrow::<EXACT>(elements, out) },
        // SAFETY: the same.
        (DType::BF16, DType::F16) => |elements, out| unsafe { from_bf16::<EXACT>(elements, out) },
        // SAFETY: the same.
        (DType::F16, DType::BF16) => |elements, out| unsafe { to_bf16::<EXACT>(elements, out) },
        // SAFETY: the same.
        (DType::U8, DType::F16) => |elements, out| unsafe { from_bytes::<false>(elements, out) },
        // SAFETY: the same.
        (DType::I8, DType::F16) => |elements, out| unsafe { from_bytes::<true>(elements, out) },
        _ => return None,
    };
    Some(stage)
}

/// f16 has every value of a byte.
#[target_feature(enable = "avx2,f16c")]
fn from_bytes<const IS_SIGNED: bool>(elements: &[u8], out: &mut [u8]) -> u32 {
    each_vector(elements, out, |bytes| {
        let bytes = _mm_cvtsi64_si128(bytes);
        let integers =
            if IS_SIGNED { _mm256_cvtepi8_epi32(bytes) } else { _mm256_cvtepu8_epi32(bytes) };
        (
            _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_cvtepi32_ps(integers)),
            _mm256_setzero_ps(),
        )
    });
    0
}

/// A NaN is left undecided, since the processor would keep its payload.
#[target_feature(enable = "avx2,f16c")]
fn widen(elements: &[u8], out: &mut [u8]) -> u32 {
    let has_nan = each_vector(elements, out, |halves| {
        let made = _mm256_cvtph_ps(halves);
        (made, _mm256_cmp_ps::<_CMP_UNORD_Q>(made, made))
    });
    flag(has_nan, UNDECIDED)
}

#[target_feature(enable = "avx2,f16c")]
fn narrow<const EXACT: bool>(elements: &[u8], out: &mut [u8]) -> u32 {
    let is_unusual = each_vector(elements, out, |values| narrowed::<EXACT>(values));
    flag(is_unusual, if EXACT { INEXACT } else { UNDECIDED })
}

#[inline]
#[target_feature(enable = "avx2,f16c")]
fn narrowed<const EXACT: bool>(values: __m256) -> (__m128i, __m256) {
    let made = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(values);
    let magnitudes = _mm256_andnot_ps(_mm256_set1_ps(-0.0), values);
    match EXACT {
        true => (made, _mm256_cmp_ps::<_CMP_NEQ_UQ>(_mm256_cvtph_ps(made), values)),
        false => (made, _mm256_cmp_ps::<_CMP_NLT_UQ>(magnitudes, _mm256_set1_ps(OVERFLOWING))),
    }
}

#[target_feature(enable = "avx2,f16c")]
fn from_bf16<const EXACT: bool>(elements: &[u8], out: &mut [u8]) -> u32 {
    let is_unusual = each_vector(elements, out, |halves| {
        let bits = _mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(halves));
        narrowed::<EXACT>(_mm256_castsi256_ps(bits))
    });
    flag(is_unusual, if EXACT { INEXACT } else { UNDECIDED })
}

/// bf16 has the range of f16, so only a NaN or a lost bit is unusual.
#[target_feature(enable = "avx2,f16c")]
fn to_bf16<const EXACT: bool>(elements: &[u8], out: &mut [u8]) -> u32 {
    let rounded = |halves| {
        let values = _mm256_cvtph_ps(halves);
        let bits = _mm256_castps_si256(values);
        let is_odd = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
        let to_even = _mm256_add_epi32(is_odd, _mm256_set1_epi32(0x7fff));
        let made =
            _mm256_srli_epi32::<16>(if EXACT { bits } else { _mm256_add_epi32(bits, to_even) });
        let back = if EXACT { _mm256_castsi256_ps(_mm256_slli_epi32::<16>(made)) } else { values };
        (made, _mm256_cmp_ps::<_CMP_NEQ_UQ>(back, values))
    };
    let is_unusual = each_vector(elements, out, |[low, high]: [__m128i; 2]| {
        let (low, high) = (rounded(low), rounded(high));
        let made = _mm256_permute4x64_epi64::<0xd8>(_mm256_packus_epi32(low.0, high.0));
        (made, _mm256_or_ps(low.1, high.1))
    });
    flag(is_unusual, UNDECIDED)
}

/// Tells whether `step` has marked any element.
#[inline]
#[target_feature(enable = "avx2,f16c")]
fn each_vector<A: Pod, B: Pod>(
    elements: &[u8],
    out: &mut [u8],
    step: impl Fn(A) -> (B, __m256),
) -> bool {
    let (vectors, mut marks) = (elements.chunks_exact(size_of::<A>()), _mm256_setzero_ps());
    if !vectors.remainder().is_empty() {
        let (mut padded, last) = (A::zeroed(), &mut out[vectors.len() * size_of::<B>()..]);
        bytes_of_mut(&mut padded)[..vectors.remainder().len()].copy_from_slice(vectors.remainder());
        let (made, marked) = step(padded);
        last.copy_from_slice(&bytes_of(&made)[..last.len()]);
        marks = marked;
    }
    for (elements, out) in vectors.zip(out.chunks_exact_mut(size_of::<B>())) {
        let (made, marked) = step(pod_read_unaligned(elements));
        out.copy_from_slice(bytes_of(&made));
        marks = _mm256_or_ps(marks, marked);
    }
    _mm256_movemask_ps(marks) != 0
}
