//! Comparing real or complex elements.

use bytemuck::pod_read_unaligned;
use num_complex::{Complex32, Complex64};

use super::{Room, Widener};
use crate::dtype::DType;
use crate::kernels::cast::RUN_ELEMENTS;
use crate::kernels::number::Number;
use crate::kernels::vectorised;

const PAIRS_A_RUN: usize = RUN_ELEMENTS / 2;

/// Reads the elements of a real or a complex dtype.
pub(crate) struct Numbers {
    dtype: DType,
    /// A complex dtype has none.
    pub widener: Option<Widener>,
}

/// As many elements on each side, which are both real or both complex.
pub(crate) type Sides<'s> = [(&'s Numbers, &'s [u8]); 2];

impl Numbers {
    pub fn of(dtype: DType) -> Option<Self> {
        let widener = Widener::of(dtype);
        (widener.is_some() || dtype.is_complex()).then_some(Self { dtype, widener })
    }

    pub fn width(&self) -> usize {
        self.dtype.width().unwrap_or(1)
    }

    pub fn complex(&self, elements: &[u8]) -> impl Iterator<Item = Complex64> {
        elements.chunks_exact(self.width()).map(|element| match self.dtype {
            DType::Complex64 => {
                let Complex32 { re, im } = pod_read_unaligned(element);
                Complex64::new(re.into(), im.into())
            }
            _ => pod_read_unaligned(element),
        })
    }
}

/// Visits each pair with its error `b - a`, or the magnitudes of all three if they are complex. The error is 0 between
/// two NaNs or equal infinities.
pub(crate) fn each_pair([(left, a), (right, b)]: Sides<'_>, mut visit: impl FnMut([f64; 3])) {
    let Some((left, right)) = left.widener.as_ref().zip(right.widener.as_ref()) else {
        for (a, b) in left.complex(a).zip(right.complex(b)) {
            let is_same = a == b || (a.is_nan() && b.is_nan());
            visit([a.norm(), b.norm(), if is_same { 0.0 } else { (b - a).norm() }]);
        }
        return;
    };
    let (mut rooms, is_too_wide) =
        ((Room::new(), Room::new()), left.is_too_wide() || right.is_too_wide());
    for (a, b) in left.runs(a, PAIRS_A_RUN).zip(right.runs(b, PAIRS_A_RUN)) {
        let pairs = left.values(a, &mut rooms.0).iter().zip(right.values(b, &mut rooms.1));
        for (at, (&x, &y)) in pairs.enumerate() {
            let error = match x.is_finite() && y.is_finite() {
                true if is_too_wide => exact_error(left.number(a, at), right.number(b, at)),
                false if x == y || (x.is_nan() && y.is_nan()) => 0.0,
                _ => y - x,
            };
            visit([x, y, error]);
        }
    }
}

/// Whole numbers are subtracted before they are rounded.
fn exact_error(a: Number, b: Number) -> f64 {
    let whole = |number| match number {
        Number::Integer(value) => Some(value),
        Number::Float(value) => {
            (value.trunc() == value && value.abs() < 1e30).then_some(value as i128)
        }
    };
    whole(a).zip(whole(b)).map_or(b.as_f64() - a.as_f64(), |(a, b)| (b - a) as f64)
}

/// A Euclidean norm. Very large and very small numbers are summed apart and scaled, so that no square leaves the range.
#[derive(Clone, Copy, Default)]
pub(crate) struct Norm([f64; 3]);

impl Norm {
    const SCALE: f64 = 1e180;

    #[inline(always)]
    fn add(&mut self, value: f64) {
        let [small, usual, large] = &mut self.0;
        match value.abs() {
            ..1e-140 => *small += (value * Self::SCALE).powi(2),
            1e140.. => *large += (value / Self::SCALE).powi(2),
            _ => *usual += value * value,
        }
    }

    /// This norm divided by another, also where either is past the largest float.
    pub fn over(self, other: Self) -> f64 {
        let unit = if self.0[2] + other.0[2] > 0.0 { Self::SCALE } else { 1.0 };
        let [own, others] = [self, other].map(|norm| {
            let [small, usual, large] = norm.0.map(f64::sqrt);
            ((small / Self::SCALE).hypot(usual) / unit).hypot(large)
        });
        if own == 0.0 { 0.0 } else { own / others }
    }
}

/// How some elements of two tensors differ.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mismatch {
    /// The position of the first that differs.
    pub first: Option<usize>,
    pub count: u64,
    /// How many of those have a NaN or an infinity on a side.
    pub not_finite: u64,
    /// The largest distance among the others, and the first position that has it.
    pub largest: Option<(f64, usize)>,
    /// Of the first side and of the errors, over all the finite pairs.
    pub norms: [Norm; 2],
}

impl Mismatch {
    /// Without a tolerance the sides have one dtype, and any bit counts. Positions count from `start`.
    pub fn of(sides: Sides<'_>, tolerance: Option<[f64; 2]>, start: usize) -> Self {
        let ([(numbers, left), (_, right)], mut all) = (sides, Self::default());
        let (width, is_same, mut position) = (numbers.width(), left == right, start);
        each_pair(sides, |[a, b, error]| {
            let bytes = (position - start) * width..(position - start + 1) * width;
            let is_finite = a.is_finite() && b.is_finite();
            let differs = match tolerance {
                Some([absolute, relative]) if is_finite => {
                    error.abs() > absolute + relative * b.abs()
                }
                Some(_) => error != 0.0,
                None => error != 0.0 || (!is_same && left[bytes.clone()] != right[bytes]),
            };
            if is_finite {
                all.norms[0].add(a);
                match error.is_finite() {
                    true => all.norms[1].add(error),
                    // Four halves have the same sum of squares, and don't overflow.
                    false => (0..4).for_each(|_| all.norms[1].add(a.abs() / 2.0 + b.abs() / 2.0)),
                }
            }
            if differs {
                all.first.get_or_insert(position);
                all.count += 1;
                all.not_finite += u64::from(!is_finite);
                if is_finite && all.largest.is_none_or(|(most, _)| error.abs() > most) {
                    all.largest = Some((error.abs(), position));
                }
            }
            position += 1;
        });
        all
    }

    pub fn merged(self, later: Self) -> Self {
        let is_larger = |(own, _): &(f64, usize)| self.largest.is_none_or(|(most, _)| *own > most);
        let sum = |a: Norm, b: Norm| Norm([0, 1, 2].map(|at| a.0[at] + b.0[at]));
        Self {
            first: self.first.or(later.first),
            count: self.count + later.count,
            not_finite: self.not_finite + later.not_finite,
            largest: later.largest.filter(is_larger).or(self.largest),
            norms: [0, 1].map(|side| sum(self.norms[side], later.norms[side])),
        }
    }
}

/// A quick test that no pair differs. Where it fails, [`Mismatch::of`] has the answer.
pub(crate) fn surely_match(
    [(left, a), (right, b)]: Sides<'_>,
    tolerance: Option<[f64; 2]>,
) -> bool {
    if left.dtype == right.dtype && a == b {
        return true;
    }
    let (Some(left), Some(right), Some(tolerance)) = (&left.widener, &right.widener, tolerance)
    else {
        return false;
    };
    let mut rooms = (Room::new(), Room::new());
    !(left.is_too_wide() || right.is_too_wide())
        && left.runs(a, PAIRS_A_RUN).zip(right.runs(b, PAIRS_A_RUN)).all(|(a, b)| {
            are_close(left.values(a, &mut rooms.0), right.values(b, &mut rooms.1), tolerance)
        })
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
