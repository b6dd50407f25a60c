//! The moments of elements of one or two bytes, from plain sums in one pass.
//!
//! A sum of squares less a squared sum cancels badly in general. Here it can't: a short float has 11
//! bits, so where the values lie close together, both sums of a run are exact in an f64.

use half::{bf16, f16};

use super::Moments;
use crate::dtype::DType;

/// Few enough for a run's sums to be exact, and for those of bytes to fit 32 bits.
pub(super) const RUN_ELEMENTS: usize = 4096;
/// Independent sums of floats. Element `i` goes to sum `i % LANES`, on any processor.
pub(super) const LANES: usize = 16;

#[derive(Debug, PartialEq)]
pub(super) struct Sums {
    pub min: f64,
    pub max: f64,
    pub zeros: u64,
    pub values: f64,
    pub squares: f64,
}

type Kernel = fn(DType, &[u8]) -> Option<Sums>;

/// The fastest first. Each gives `None` for what it can't do.
const KERNELS: &[Kernel] = &[
    #[cfg(all(tensorwire_avx512, not(tensorwire_portable)))]
    super::avx512::sums,
    #[cfg(all(target_arch = "x86_64", not(tensorwire_portable)))]
    super::avx2::sums,
];

/// It gives `None` if an element is not finite.
pub(super) fn moments(dtype: DType, run: &[u8]) -> Option<Moments> {
    let sums = KERNELS.iter().find_map(|sums| sums(dtype, run));
    let sums = sums.unwrap_or_else(|| plain_sums(dtype, run));
    let (Sums { min, max, zeros, values, squares }, count) = (sums, run.len() / dtype.width()?);
    let spread = match dtype.is_float() {
        true => (squares * count as f64 - values * values).max(0.0),
        // These products pass 53 bits.
        false => (squares as i64 * count as i64 - (values as i64).pow(2)) as f64,
    };
    let (finite, mean, squares) = (count as u64, values / count as f64, spread / count as f64);
    values.is_finite().then_some(Moments {
        finite,
        zeros,
        min,
        max,
        mean,
        squares,
        ..Moments::default()
    })
}

/// The sign bit of an integer dtype's elements, or 0. Flipping it gives a value plus that much.
pub(super) fn sign_of(dtype: DType) -> u16 {
    match (dtype.kind(), dtype.bits()) {
        (crate::dtype::Kind::Signed, Some(bits)) => 1 << (bits - 1),
        _ => 0,
    }
}

fn plain_sums(dtype: DType, run: &[u8]) -> Sums {
    let (sign, halves) = (sign_of(dtype), run.as_chunks().0.iter().copied());
    match dtype {
        DType::F16 => float_sums(halves.map(|bits| f16::from_le_bytes(bits).to_f64())),
        DType::BF16 => float_sums(halves.map(|bits| bf16::from_le_bytes(bits).to_f32().into())),
        DType::I16 | DType::U16 => integer_sums(halves.map(u16::from_le_bytes), sign),
        _ => integer_sums(run.iter().map(|byte| (*byte).into()), sign),
    }
}

fn integer_sums(elements: impl Iterator<Item = u16>, sign: u16) -> Sums {
    let (mut min, mut max, mut zeros, mut values, mut squares) =
        (i32::MAX, i32::MIN, 0u32, 0i32, 0u64);
    for value in elements.map(|bits| i32::from(bits ^ sign) - i32::from(sign)) {
        (min, max) = (min.min(value), max.max(value));
        zeros += u32::from(value == 0);
        values += value;
        squares += u64::from(value.unsigned_abs().pow(2));
    }
    Sums {
        min: min.into(),
        max: max.into(),
        zeros: zeros.into(),
        values: values.into(),
        squares: squares as f64,
    }
}

fn float_sums(elements: impl Iterator<Item = f64>) -> Sums {
    let (mut min, mut max, mut zeros, mut lanes) = (f64::MAX, f64::MIN, 0, [[0.0; LANES]; 2]);
    for (at, value) in elements.enumerate() {
        (min, max) = (min.min(value), max.max(value));
        zeros += u64::from(value == 0.0);
        lanes[0][at % LANES] += value;
        lanes[1][at % LANES] += value * value;
    }
    of_lanes([min, max], zeros, lanes)
}

/// Which of two zeros is the least depends on the instruction, so neither keeps its sign.
pub(super) fn of_lanes([min, max]: [f64; 2], zeros: u64, lanes: [[f64; LANES]; 2]) -> Sums {
    let [values, squares] = lanes.map(|lanes| lanes.iter().sum());
    Sums { min: min + 0.0, max: max + 0.0, zeros, values, squares }
}

#[cfg(test)]
mod tests {
    use super::super::{Room, Widener, float_moments};
    use super::*;

    #[test]
    fn the_sums_agree_with_their_safe_twin_and_with_two_passes_in_f64() {
        let is_short = |dtype: &&DType| dtype.is_real() && dtype.width() <= Some(2);
        for &dtype in DType::ALL.iter().filter(is_short) {
            let widener = Widener::of(dtype).unwrap();
            // All bits; finite floats; only negative ones; nearly equal ones; and the extremes.
            for (and, or) in
                [(0xff, 0), (0xb7, 0), (0x37, 0x80), (0x01, 0x3c), (0, 0x80), (0, 0xff), (0, 0)]
            {
                for len in [2, 62, 64, 2 * RUN_ELEMENTS + 1] {
                    let mask =
                        if dtype == DType::Bool { 1 } else { dtype.mask().unwrap_or(u8::MAX) };
                    let byte =
                        |at: usize| ((at.wrapping_mul(0x9e37_79b9) >> 13) as u8 & and | or) & mask;
                    let bytes = Vec::from_iter((0..len * widener.width()).map(byte));
                    let each = bytes
                        .chunks(512)
                        .map(|run| float_moments(widener.values(run, &mut Room::new())));
                    let (fast, slow) =
                        (widener.moments(&bytes), each.fold(Moments::default(), Moments::merged));
                    let is_near = |a: f64, b: f64, scale: f64| (a - b).abs() <= 1e-12 * scale.abs();
                    let is_close =
                        is_near(fast.mean, slow.mean, slow.max.abs().max(slow.min.abs()))
                            && is_near(fast.squares, slow.squares, slow.squares);
                    assert!(is_close || slow.finite == 0, "{dtype}: {fast:?} and {slow:?}");
                    let exact = |moments| Moments { mean: 0.0, squares: 0.0, ..moments };
                    assert_eq!(exact(fast), exact(slow), "{dtype}");

                    for run in bytes
                        .chunks(RUN_ELEMENTS * widener.width())
                        .filter(|_| widener.to_bf16.is_none() && slow.nan + slow.infinite == 0)
                    {
                        for sums in KERNELS.iter().filter_map(|sums| sums(dtype, run)) {
                            assert_eq!(sums, plain_sums(dtype, run), "{dtype}");
                        }
                    }
                }
            }
        }
    }
}
