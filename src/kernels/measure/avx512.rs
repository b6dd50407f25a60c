//! The sums of half floats, as in [`avx2`](super::avx2) but in vectors of twice the width. Those of
//! integers gain nothing by that.
#![allow(unsafe_code)]
#![allow(clippy::incompatible_msrv, reason = "only Rust that has AVX-512 compiles this")]

use std::arch::x86_64::*;

use bytemuck::cast;

use super::avx2::{from_ordered, range};
use super::short::{LANES, Sums, of_lanes};
use crate::dtype::DType;

type Vector = [u8; 64];

/// It gives `None` on another processor, for another dtype, or if the run is no whole number of vectors.
pub(super) fn sums(dtype: DType, run: &[u8]) -> Option<Sums> {
    let (vectors, []) = run.as_chunks() else { return None };
    is_x86_feature_detected!("avx512vbmi").then_some(())?;
    // SAFETY: they need only the feature that was just found.
    unsafe {
        match dtype {
            DType::F16 => Some(floats::<false>(vectors)),
            DType::BF16 => Some(floats::<true>(vectors)),
            _ => None,
        }
    }
}

#[inline]
#[target_feature(enable = "avx512vbmi")]
fn load(vector: &Vector) -> __m512i {
    // SAFETY: it is a reference to a vector's bytes.
    unsafe { _mm512_loadu_si512(vector.as_ptr().cast()) }
}

#[inline]
#[target_feature(enable = "avx512vbmi")]
fn halves(vector: __m512i) -> [__m256i; 2] {
    [_mm512_castsi512_si256(vector), _mm512_extracti64x4_epi64::<1>(vector)]
}

#[target_feature(enable = "avx512vbmi")]
fn floats<const IS_BF16: bool>(vectors: &[Vector]) -> Sums {
    let (mut min, mut max) = (_mm512_set1_epi16(i16::MAX), _mm512_set1_epi16(i16::MIN));
    let (mut zeros, [mut values, mut squares]) = (0, [[_mm512_setzero_pd(); 2]; 2]);
    for vector in vectors {
        let bits = load(vector);
        let ordered = _mm512_xor_si512(bits, _mm512_srli_epi16::<1>(_mm512_srai_epi16::<15>(bits)));
        (min, max) = (_mm512_min_epi16(min, ordered), _mm512_max_epi16(max, ordered));
        zeros += u64::from(_mm512_testn_epi16_mask(bits, _mm512_set1_epi16(i16::MAX)).count_ones());
        for (at, eight) in cast::<_, [__m128i; 4]>(*vector).into_iter().enumerate() {
            let wide = _mm512_cvtps_pd(match IS_BF16 {
                true => _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(eight))),
                false => _mm256_cvtph_ps(eight),
            });
            values[at % 2] = _mm512_add_pd(wide, values[at % 2]);
            squares[at % 2] = _mm512_fmadd_pd(wide, wide, squares[at % 2]);
        }
    }
    let lanes = |[low, high]: [__m512d; 2]| -> [f64; LANES] {
        cast([halves(_mm512_castpd_si512(low)), halves(_mm512_castpd_si512(high))])
    };
    let range = range::<i16, 32>(cast(halves(min)), cast(halves(max)));
    of_lanes(range.map(from_ordered::<IS_BF16>), zeros, [lanes(values), lanes(squares)])
}
