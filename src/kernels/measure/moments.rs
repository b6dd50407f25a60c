//! The range, the mean and the spread of f64s.

use crate::kernels::vectorised;

/// Independent sums, which the compiler keeps in vectors.
const LANES: usize = 32;

/// Of some elements. All but the counts are over the finite ones.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Moments {
    pub finite: u64,
    pub nan: u64,
    pub infinite: u64,
    pub zeros: u64,
    pub min: f64,
    pub max: f64,
    pub mean: f64,
    /// The sum of the squared distances from the mean.
    pub squares: f64,
    /// The exact range of 64-bit integers.
    pub integers: Option<(i128, i128)>,
}

impl Moments {
    pub fn merged(self, other: Self) -> Self {
        let (finite, shift) = (self.finite + other.finite, other.mean - self.mean);
        let share = other.finite as f64 / finite as f64;
        let over_finite = match (self.finite, other.finite) {
            (_, 0) => self,
            (0, _) => other,
            _ => Self {
                min: self.min.min(other.min),
                max: self.max.max(other.max),
                mean: if shift.is_finite() {
                    self.mean + shift * share
                } else {
                    self.mean * (1.0 - share) + other.mean * share
                },
                squares: self.squares + other.squares + shift * shift * share * self.finite as f64,
                integers: self
                    .integers
                    .zip(other.integers)
                    .map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))),
                ..self
            },
        };
        let (nan, infinite, zeros) =
            (self.nan + other.nan, self.infinite + other.infinite, self.zeros + other.zeros);
        Self { finite, nan, infinite, zeros, ..over_finite }
    }
}

pub(super) fn float_moments(values: &[f64]) -> Moments {
    let (whole, rest) = values.as_chunks::<LANES>();
    match vectorised(
        #[inline(always)]
        || finite_moments(whole),
    ) {
        Some(moments) if rest.is_empty() => moments,
        Some(moments) => moments.merged(any_moments(rest)),
        None => any_moments(values),
    }
}

/// There is a result only if all the values, and their sum, are finite.
#[inline(always)]
fn finite_moments(values: &[[f64; LANES]]) -> Option<Moments> {
    let (finite, mut zeros) = (values.as_flattened().len() as u64, 0);
    let sum = reduced(values, 0.0, |value| value, |a, b| a + b);
    let mean = Some(sum / finite as f64).filter(|mean| mean.is_finite())?;
    for value in values.as_flattened() {
        zeros += u64::from(*value == 0.0);
    }
    Some(Moments {
        finite,
        zeros,
        min: reduced(values, f64::MAX, |value| value, |a, b| if a < b { a } else { b }),
        max: reduced(values, f64::MIN, |value| value, |a, b| if a > b { a } else { b }),
        mean,
        squares: reduced(values, 0.0, |value| (value - mean) * (value - mean), |a, b| a + b),
        ..Moments::default()
    })
}

#[inline(always)]
fn reduced(
    values: &[[f64; LANES]],
    start: f64,
    term: impl Fn(f64) -> f64,
    join: impl Fn(f64, f64) -> f64,
) -> f64 {
    let mut lanes = [start; LANES];
    for values in values {
        for lane in 0..LANES {
            lanes[lane] = join(lanes[lane], term(values[lane]));
        }
    }
    // If the compiler sees how the lanes are joined, it keeps them in vectors of two.
    let mut lanes = std::hint::black_box(lanes);
    for half in (0..LANES.ilog2()).rev().map(|level| 1 << level) {
        for lane in 0..half {
            lanes[lane] = join(lanes[lane], lanes[lane + half]);
        }
    }
    lanes[0]
}

fn any_moments(values: &[f64]) -> Moments {
    let count =
        |is_one: fn(f64) -> bool| values.iter().filter(|value| is_one(**value)).count() as u64;
    let (each, finite) =
        (values.iter().copied().filter(|value| value.is_finite()), count(f64::is_finite));
    let sum = each.clone().sum::<f64>();
    let mean = if sum.is_finite() {
        sum / finite as f64
    } else {
        each.clone().map(|value| value / finite as f64).sum()
    };
    Moments {
        finite,
        nan: count(f64::is_nan),
        infinite: count(f64::is_infinite),
        zeros: count(|value| value == 0.0),
        min: each.clone().fold(f64::MAX, f64::min),
        max: each.clone().fold(f64::MIN, f64::max),
        mean,
        squares: each.map(|value| (value - mean) * (value - mean)).sum(),
        integers: None,
    }
}

#[inline(always)]
pub(super) fn wide_range(elements: &[u8], is_signed: bool) -> (i128, i128) {
    let flip = if is_signed { 0 } else { i64::MIN };
    let (mut min, mut max) = (i64::MAX, i64::MIN);
    for element in elements.as_chunks().0 {
        let value = i64::from_le_bytes(*element) ^ flip;
        (min, max) = (min.min(value), max.max(value));
    }
    (i128::from(min) - i128::from(flip), i128::from(max) - i128::from(flip))
}
