//! Comparing real elements within a tolerance.

use super::{Room, Widener};
use crate::kernels::cast::RUN_ELEMENTS;
use crate::kernels::number::Number;
use crate::kernels::vectorised;

const PAIRS_A_RUN: usize = RUN_ELEMENTS / 2;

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
