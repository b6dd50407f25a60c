//! Sums over runs of real elements: for statistics, and for comparing within a tolerance.
//!
//! Floating-point sums depend on their order. Here that is fixed by the position of each element, so
//! the result is the same for any layout, any processor and any number of threads.

use std::slice::Chunks;

use super::cast::{Cast, RUN_ELEMENTS, Scratch};
use super::number::{CastMode, Number, Real};
use super::vectorised;
use crate::dtype::DType;

/// Independent sums, which the compiler keeps in vectors.
const LANES: usize = 32;
const VALUES_A_RUN: usize = 2 * RUN_ELEMENTS;
const PAIRS_A_RUN: usize = RUN_ELEMENTS / 2;

/// Gives runs of one dtype's elements as f64.
pub(crate) struct Widener {
    dtype: DType,
    real: Real,
    cast: Cast,
}

#[repr(align(64))]
struct Room {
    values: [f64; VALUES_A_RUN],
    scratch: Scratch,
}

impl Room {
    fn new() -> Self {
        Self { values: [0.0; VALUES_A_RUN], scratch: Scratch::new() }
    }
}

impl Widener {
    pub fn of(dtype: DType) -> Option<Self> {
        Some(Self {
            dtype,
            real: Real::of(dtype)?,
            cast: Cast::new(dtype, DType::F64, CastMode::Saturate)?,
        })
    }

    pub fn width(&self) -> usize {
        self.cast.widths[0]
    }

    fn runs<'c>(&self, elements: &'c [u8], len: usize) -> Chunks<'c, u8> {
        elements.chunks(len * self.width())
    }

    fn values<'r>(&self, run: &'r [u8], room: &'r mut Room) -> &'r [f64] {
        if let (DType::F64, Ok(values)) = (self.dtype, bytemuck::try_cast_slice(run)) {
            return values;
        }
        let values = &mut room.values[..run.len() / self.width()];
        // A saturating cast to f64 refuses nothing.
        let _ = self.cast.run(run, bytemuck::cast_slice_mut(values), &mut room.scratch);
        values
    }

    /// Whether an f64 may not hold an element.
    fn is_too_wide(&self) -> bool {
        matches!(self.dtype, DType::I64 | DType::U64)
    }

    pub fn moments(&self, elements: &[u8]) -> Moments {
        let bias = match self.dtype {
            DType::U8 | DType::Bool | DType::UInt4 | DType::UInt2 => 0,
            DType::I8 => 128,
            _ => {
                let mut room = Room::new();
                let moments = self
                    .runs(elements, VALUES_A_RUN)
                    .map(|run| float_moments(self.values(run, &mut room)));
                let moments = moments.fold(Moments::default(), Moments::merged);
                return Moments {
                    integers: self.is_too_wide().then(|| {
                        vectorised(
                            #[inline(always)]
                            || wide_range(elements, self.dtype == DType::I64),
                        )
                    }),
                    ..moments
                };
            }
        };
        elements
            .chunks(BYTE_RUN_ELEMENTS)
            .map(|run| {
                vectorised(
                    #[inline(always)]
                    || byte_moments(run, bias),
                )
            })
            .fold(Moments::default(), Moments::merged)
    }
}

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

fn float_moments(values: &[f64]) -> Moments {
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

/// Few enough for the sum of their squares to fit 32 bits.
const BYTE_RUN_ELEMENTS: usize = 16 << 10;

/// Adding `bias` makes an element unsigned.
#[inline(always)]
fn byte_moments(elements: &[u8], bias: u8) -> Moments {
    let (mut min, mut max, mut zeros, mut sum, mut squares) = (u8::MAX, 0, 0u16, 0u32, 0i32);
    // Each loop has sums of one width, so that its vectors are full.
    for element in elements {
        (min, max) = (min.min(element.wrapping_add(bias)), max.max(element.wrapping_add(bias)));
    }
    for element in elements {
        zeros = zeros.wrapping_add((*element == 0).into());
    }
    for element in elements {
        sum = sum.wrapping_add(element.wrapping_add(bias).into());
    }
    for element in elements {
        squares = squares.wrapping_add(i32::from(element.wrapping_add(bias)).pow(2));
    }
    let (count, sum, bias) = (elements.len() as u64, u64::from(sum), f64::from(bias));
    Moments {
        finite: count,
        zeros: zeros.into(),
        min: f64::from(min) - bias,
        max: f64::from(max) - bias,
        mean: sum as f64 / count as f64 - bias,
        squares: (squares as u64 * count - sum * sum) as f64 / count as f64,
        ..Moments::default()
    }
}

#[inline(always)]
fn wide_range(elements: &[u8], is_signed: bool) -> (i128, i128) {
    let flip = if is_signed { 0 } else { i64::MIN };
    let (mut min, mut max) = (i64::MAX, i64::MIN);
    for element in elements.as_chunks().0 {
        let value = i64::from_le_bytes(*element) ^ flip;
        (min, max) = (min.min(value), max.max(value));
    }
    (i128::from(min) - i128::from(flip), i128::from(max) - i128::from(flip))
}

/// How some elements of two tensors differ.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mismatch {
    /// The position of the first.
    pub first: Option<usize>,
    pub count: u64,
    /// The largest distance among them; infinite where only one side is finite or NaN.
    pub largest: f64,
}

impl Mismatch {
    /// `later` counts its positions from `start`.
    pub fn merged(self, later: Self, start: usize) -> Self {
        let first = self.first.or(later.first.map(|first| start + first));
        Self { first, count: self.count + later.count, largest: self.largest.max(later.largest) }
    }

    /// Sums up the distances of the pairs that differ.
    pub fn among(distances: impl Iterator<Item = Option<f64>>) -> Self {
        distances.enumerate().fold(Self::default(), |all, (at, distance)| match distance {
            Some(largest) => all.merged(Self { first: Some(0), count: 1, largest }, at),
            None => all,
        })
    }
}

/// The distance of two numbers, unless it is within `absolute + relative * |b|`.
pub(crate) fn excess(a: Number, b: Number, [absolute, relative]: [f64; 2]) -> Option<f64> {
    let whole = |number| match number {
        Number::Integer(value) => Some(value),
        Number::Float(value) => {
            (value.trunc() == value && value.abs() < 1e30).then_some(value as i128)
        }
    };
    let (x, y) = (a.as_f64(), b.as_f64());
    let distance = whole(a).zip(whole(b)).map_or((x - y).abs(), |(a, b)| a.abs_diff(b) as f64);
    match x.is_finite() && y.is_finite() {
        true => (distance > absolute + relative * y.abs()).then_some(distance),
        false => (x != y && !(x.is_nan() && y.is_nan())).then_some(f64::INFINITY),
    }
}

/// Compares as many elements on each side.
pub(crate) fn mismatch([a, b]: [(&Widener, &[u8]); 2], tolerance: [f64; 2]) -> Mismatch {
    let (mut all, mut rooms) = (Mismatch::default(), (Room::new(), Room::new()));
    let is_too_wide = a.0.is_too_wide() || b.0.is_too_wide();
    for (index, (x, y)) in a.0.runs(a.1, PAIRS_A_RUN).zip(b.0.runs(b.1, PAIRS_A_RUN)).enumerate() {
        let is_same = a.0.dtype == b.0.dtype && x == y;
        if is_same
            || (!is_too_wide
                && are_close(a.0.values(x, &mut rooms.0), b.0.values(y, &mut rooms.1), tolerance))
        {
            continue;
        }
        let pairs = x.chunks_exact(a.0.width()).zip(y.chunks_exact(b.0.width()));
        let run = Mismatch::among(
            pairs.map(|(x, y)| excess(a.0.real.read(x), b.0.real.read(y), tolerance)),
        );
        all = all.merged(run, index * PAIRS_A_RUN);
    }
    all
}

/// A value that is not finite is close to nothing here.
fn are_close(a: &[f64], b: &[f64], [absolute, relative]: [f64; 2]) -> bool {
    vectorised(
        #[inline(always)]
        move || {
            let mut close = 0;
            for (a, b) in a.iter().zip(b) {
                close += usize::from((a - b).abs() - (absolute + relative * b.abs()) <= 0.0);
            }
            close == a.len()
        },
    )
}
