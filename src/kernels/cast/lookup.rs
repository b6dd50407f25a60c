//! Casts of one-byte elements, by a table that vectors hold. Their safe twins are the
//! [`stages`](super::stages).
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::cast;

use super::Cast;

const VECTOR: usize = 32;

/// A byte for each value of an element.
type ByteTable = [u8; 256];

/// There is one only if the processor has AVX2.
pub(super) struct Lookup {
    /// The low and the high byte of the result.
    #[cfg(tensorwire_avx512)]
    pub results: [ByteTable; 2],
    #[cfg(tensorwire_avx512)]
    pub is_refused: ByteTable,
    /// The same in rows of 16, for both lanes, each as its difference from the row before it in its half.
    differences: [[__m256i; 16]; 2],
    /// The result that a refused element has there, and no other.
    refusal: Option<u16>,
}

impl Lookup {
    /// None unless the cast is from one byte to one or two, and a table is the faster way.
    pub fn of(cast: &Cast) -> Option<Self> {
        // One stage is faster than the rows of two tables.
        let has_one_stage = cast.stages.as_ref().is_some_and(|stages| stages.len() <= 1);
        (matches!(cast.widths, [1, 1 | 2]) && !has_one_stage && is_x86_feature_detected!("avx2"))
            .then_some(())?;
        let results: [Option<u16>; 256] = std::array::from_fn(|element| {
            let mut made = [0; 2];
            cast.one_by_one(&[element as u8], &mut made[..cast.widths[1]]).ok()?;
            Some(u16::from_le_bytes(made))
        });
        // If an element is refused, the others can't have all 256 results.
        let refusal = (0..256)
            .rev()
            .find(|unused| !results.contains(&Some(*unused)))
            .filter(|_| results.contains(&None));
        let tables: [ByteTable; 2] = [0, 1]
            .map(|byte| results.map(|result| result.or(refusal).unwrap_or(0).to_le_bytes()[byte]));
        let difference = |table: &ByteTable, at: usize| {
            table[at] ^ if at % 128 < 16 { 0 } else { table[at - 16] }
        };
        let row = |table: &ByteTable, row: usize| -> [u8; VECTOR] {
            std::array::from_fn(|at| difference(table, 16 * row + at % 16))
        };
        Some(Self {
            #[cfg(tensorwire_avx512)]
            results: tables,
            #[cfg(tensorwire_avx512)]
            is_refused: results.map(|result| result.is_none().into()),
            differences: tables
                .map(|table| std::array::from_fn(|at| bytemuck::cast(row(&table, at)))),
            refusal,
        })
    }

    /// False if an element is refused, or the elements fill no whole number of vectors.
    pub fn run(&self, elements: &[u8], out: &mut [u8]) -> bool {
        #[cfg(tensorwire_avx512)]
        if let Some(is_done) = super::vbmi::run(self, elements, out) {
            return is_done;
        }
        let (vectors, []) = elements.as_chunks::<VECTOR>() else { return false };
        let (pairs, []) = vectors.as_chunks() else { return false };
        // SAFETY: it needs only AVX2, which `of` found.
        unsafe {
            if out.len() == elements.len() {
                self.each::<1>(pairs, out)
            } else {
                self.each::<2>(pairs, out)
            }
        }
    }

    #[target_feature(enable = "avx2")]
    fn each<const WIDTH: usize>(&self, pairs: &[[[u8; VECTOR]; 2]], out: &mut [u8]) -> bool {
        let (zero, refusal) = (_mm256_setzero_si256(), self.refusal.unwrap_or(0));
        let mut refused = zero;
        let places =
            out.as_chunks_mut::<VECTOR>().0.as_chunks_mut::<WIDTH>().0.as_chunks_mut::<2>().0;
        for (pair, places) in pairs.iter().zip(places) {
            let mut elements: [__m256i; 2] = cast(*pair);
            if WIDTH == 2 {
                // Unpacking works within lanes, and this order makes up for that.
                elements = [
                    _mm256_permute4x64_epi64::<0xd8>(elements[0]),
                    _mm256_permute4x64_epi64::<0xd8>(elements[1]),
                ];
            }
            let mut made = [[zero; WIDTH]; 2];
            self.add_half(0, elements, &mut made);
            if _mm256_movemask_epi8(_mm256_or_si256(elements[0], elements[1])) != 0 {
                let top = _mm256_set1_epi8(i8::MIN);
                self.add_half(
                    8,
                    [_mm256_xor_si256(elements[0], top), _mm256_xor_si256(elements[1], top)],
                    &mut made,
                );
            }
            for (made, place) in made.into_iter().zip(places) {
                let (low, high) = (made[0], made[WIDTH - 1]);
                let results = if WIDTH == 1 {
                    [low; 2]
                } else {
                    [_mm256_unpacklo_epi8(low, high), _mm256_unpackhi_epi8(low, high)]
                };
                for (result, place) in results.into_iter().zip(place) {
                    *place = cast(result);
                    let is_refused = match WIDTH {
                        1 => _mm256_cmpeq_epi8(result, _mm256_set1_epi8(refusal as i8)),
                        _ => _mm256_cmpeq_epi16(result, _mm256_set1_epi16(refusal as i16)),
                    };
                    refused = _mm256_or_si256(refused, is_refused);
                }
            }
        }
        self.refusal.is_none() || _mm256_movemask_epi8(refused) == 0
    }

    /// A shuffle gives 0 for a negative index. So an index under 128 gets the differences of all the
    /// rows up to its own, which add up to its result, and any other gets none.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn add_half<const WIDTH: usize>(
        &self,
        first_row: usize,
        mut indexes: [__m256i; 2],
        made: &mut [[__m256i; WIDTH]; 2],
    ) {
        for row in first_row..first_row + 8 {
            for (index, made) in indexes.iter_mut().zip(made.iter_mut()) {
                for (made, table) in made.iter_mut().zip(&self.differences) {
                    *made = _mm256_xor_si256(*made, _mm256_shuffle_epi8(table[row], *index));
                }
                *index = _mm256_subs_epi8(*index, _mm256_set1_epi8(16));
            }
        }
    }
}
