//! The sums of short elements, by AVX2. Their safe twins are in [`short`](super::short).
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::{cast, pod_read_unaligned};
use half::{bf16, f16};

use super::short::{Sums, of_lanes, sign_of};
use crate::dtype::DType;

type Vector = [u8; 32];

/// It gives `None` on another processor, or if the run is no whole number of vectors.
pub(super) fn sums(dtype: DType, run: &[u8]) -> Option<Sums> {
    let (vectors, []) = run.as_chunks() else { return None };
    let has_all = is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("f16c");
    // SAFETY: they need only the features that were just found.
    has_all.then(|| unsafe {
        match dtype {
            DType::F16 => floats::<false>(vectors),
            DType::BF16 => floats::<true>(vectors),
            DType::I16 | DType::U16 => shorts(vectors, sign_of(dtype)),
            _ => bytes(vectors, sign_of(dtype) as u8),
        }
    })
}

/// The sums of values, from those of the values plus `bias`.
fn unbiased(
    [min, max]: [i64; 2],
    zeros: u64,
    [values, squares]: [i64; 2],
    count: usize,
    bias: i64,
) -> Sums {
    let count = count as i64;
    Sums {
        min: (min - bias) as f64,
        max: (max - bias) as f64,
        zeros,
        values: (values - count * bias) as f64,
        squares: (squares - 2 * bias * values + count * bias * bias) as f64,
    }
}

fn total<T: Into<i64>, const N: usize>(lanes: [T; N]) -> i64 {
    lanes.into_iter().map(Into::into).sum()
}

pub(super) fn range<T: Into<i64> + Ord, const N: usize>(least: [T; N], most: [T; N]) -> [i64; 2] {
    [least.into_iter().min(), most.into_iter().max()].map(|end| end.map_or(0, Into::into))
}

#[target_feature(enable = "avx2")]
fn bytes(vectors: &[Vector], sign: u8) -> Sums {
    let (zero, flip) = (_mm256_setzero_si256(), _mm256_set1_epi8(sign as i8));
    let (mut min, [mut max, mut zeros, mut values, mut squares]) =
        (_mm256_set1_epi8(-1), [zero; 4]);
    for vector in vectors {
        let biased = _mm256_xor_si256(cast(*vector), flip);
        (min, max) = (_mm256_min_epu8(min, biased), _mm256_max_epu8(max, biased));
        // A run has 128 vectors, so a byte can count them.
        zeros = _mm256_sub_epi8(zeros, _mm256_cmpeq_epi8(biased, flip));
        values = _mm256_add_epi64(values, _mm256_sad_epu8(biased, zero));
        let (low, high) = (_mm256_unpacklo_epi8(biased, zero), _mm256_unpackhi_epi8(biased, zero));
        squares = _mm256_add_epi32(
            squares,
            _mm256_add_epi32(_mm256_madd_epi16(low, low), _mm256_madd_epi16(high, high)),
        );
    }
    let sums = [total::<i64, 4>(cast(values)), total::<i32, 8>(cast(squares))];
    let zeros = total::<i64, 4>(cast(_mm256_sad_epu8(zeros, zero))) as u64;
    unbiased(range::<u8, 32>(cast(min), cast(max)), zeros, sums, 32 * vectors.len(), sign.into())
}

#[target_feature(enable = "avx2")]
fn shorts(vectors: &[Vector], sign: u16) -> Sums {
    // The instructions take signed elements, so it is the unsigned ones that are flipped.
    let flip = sign as i16 ^ i16::MIN;
    let (zero, flips) = (_mm256_setzero_si256(), _mm256_set1_epi16(flip));
    let (mut min, mut max) = (_mm256_set1_epi16(i16::MAX), _mm256_set1_epi16(i16::MIN));
    let [mut zeros, mut values, mut squares] = [zero; 3];
    for vector in vectors {
        let biased = _mm256_xor_si256(cast(*vector), flips);
        (min, max) = (_mm256_min_epi16(min, biased), _mm256_max_epi16(max, biased));
        zeros = _mm256_sub_epi16(zeros, _mm256_cmpeq_epi16(biased, flips));
        values = _mm256_add_epi32(values, _mm256_madd_epi16(biased, _mm256_set1_epi16(1)));
        // Two squares may reach 2^31, so they are taken as unsigned.
        let pairs = _mm256_madd_epi16(biased, biased);
        let (even, odd) = (_mm256_blend_epi32::<0xaa>(pairs, zero), _mm256_srli_epi64::<32>(pairs));
        squares = _mm256_add_epi64(squares, _mm256_add_epi64(even, odd));
    }
    let sums = [total::<i32, 8>(cast(values)), total::<i64, 4>(cast(squares))];
    let zeros = total::<u16, 16>(cast(zeros)) as u64;
    unbiased(range::<i16, 16>(cast(min), cast(max)), zeros, sums, 16 * vectors.len(), flip.into())
}

#[target_feature(enable = "avx2,fma,f16c")]
fn floats<const IS_BF16: bool>(vectors: &[Vector]) -> Sums {
    let (zero, one) = (_mm256_setzero_si256(), _mm256_set1_pd(1.0));
    let (mut min, mut max) = (_mm256_set1_epi16(i16::MAX), _mm256_set1_epi16(i16::MIN));
    let (mut zeros, [mut values, mut squares]) = (zero, [[_mm256_setzero_pd(); 4]; 2]);
    for vector in vectors {
        // With the magnitude of a negative float inverted, floats are in the order of integers.
        let bits: __m256i = cast(*vector);
        let ordered = _mm256_xor_si256(bits, _mm256_srli_epi16::<1>(_mm256_srai_epi16::<15>(bits)));
        (min, max) = (_mm256_min_epi16(min, ordered), _mm256_max_epi16(max, ordered));
        zeros = _mm256_sub_epi16(zeros, _mm256_cmpeq_epi16(_mm256_add_epi16(bits, bits), zero));
        for (at, four) in vector.as_chunks::<8>().0.iter().enumerate() {
            let four = _mm_cvtsi64_si128(pod_read_unaligned(four));
            let wide = _mm256_cvtps_pd(match IS_BF16 {
                true => _mm_castsi128_ps(_mm_unpacklo_epi16(_mm_setzero_si128(), four)),
                false => _mm_cvtph_ps(four),
            });
            // Both products are exact, so fusing changes nothing. It only leaves the adders free.
            values[at] = _mm256_fmadd_pd(wide, one, values[at]);
            squares[at] = _mm256_fmadd_pd(wide, wide, squares[at]);
        }
    }
    let zeros = total::<u16, 16>(cast(zeros)) as u64;
    let range = range::<i16, 16>(cast(min), cast(max)).map(from_ordered::<IS_BF16>);
    of_lanes(range, zeros, cast([values, squares]))
}

/// The value of a half float whose bits were put in the order of integers.
pub(super) fn from_ordered<const IS_BF16: bool>(ordered: i64) -> f64 {
    let bits = if ordered < 0 { ordered ^ 0x7fff } else { ordered } as u16;
    if IS_BF16 { bf16::from_bits(bits).to_f64() } else { f16::from_bits(bits).to_f64() }
}
