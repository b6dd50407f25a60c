//! The numbers that a plot shows: their scale, their histogram and their landmarks.

use std::fmt;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Mutex;

use super::Stats;
use super::runs::measure_runs;
use crate::base::{Result, error, locked, named};
use crate::dtype::DType;
use crate::kernels::measure::{Moments, Numbers, Widener, each_pair};
use crate::kernels::number::Number;
use crate::lazy::LazyTensor;

/// The most elements from which the usual range is estimated.
const SAMPLES: usize = 1 << 15;
const MAX_BINS: usize = 1 << 16;

/// A real number for each element: its value, the magnitude of a complex one, or the error between two tensors.
///
/// Each measure reads the elements in bounded memory, and its result doesn't depend on the layout or on threads.
///
/// ```
/// use tensorwire::Tensor;
/// use tensorwire::ops::{Landmark, Values};
///
/// let tensor = Tensor::from_vec(&[2, 3], vec![1.0, 2.0, f32::NAN, 4.0, 9.0, 4.0])?;
/// let values = Values::of(&tensor.lazy())?;
/// assert_eq!(values.histogram(2, [0.0, 8.0])?.counts, [2, 2]);
/// assert_eq!(values.find(Landmark::Nan, 0)?, Some(vec![0, 2]));
/// assert_eq!(values.reduce(&[1, 3])?.max, [4.0, 9.0, 4.0]);
/// # Ok::<(), tensorwire::Error>(())
/// ```
pub struct Values<'a> {
    pub(super) tensor: LazyTensor<'a>,
    numbers: Numbers,
    other: Option<(LazyTensor<'a>, Numbers)>,
}

/// What [`Values::summary`] finds.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// The statistics.
    pub stats: Stats,
    /// The range of all but about a thousandth at each end, with a margin. What lies outside it is an outlier.
    pub usual: [f64; 2],
    /// The range for a scale of colors. It ends at the extremes, unless they lie so far out that all else would have
    /// one color. If it has both signs, 0 is its middle.
    pub scale: [f64; 2],
}

/// What [`Values::histogram`] counts. NaNs and infinities are in none of the counts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Histogram {
    /// For bins of one width. Each includes its start, and the last its end too.
    pub counts: Vec<u64>,
    /// The values before the range.
    pub below: u64,
    /// The values past it.
    pub above: u64,
}

/// What [`Values::find`] looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Landmark {
    /// A NaN.
    Nan,
    /// An infinity of either sign.
    Inf,
    /// The smallest finite value.
    Min,
    /// The largest finite value.
    Max,
}

named!(Landmark, "landmark": Nan "nan", Inf "inf", Min "min", Max "max");

#[expect(clippy::missing_errors_doc, reason = "the measures have those of `LazyTensor::load`")]
impl<'a> Values<'a> {
    /// The values of real numbers or bools, or the magnitudes of complex ones. Other dtypes are refused.
    pub fn of(tensor: &LazyTensor<'a>) -> Result<Self> {
        let dtype = tensor.dtype();
        let numbers = Numbers::of(dtype)
            .ok_or_else(|| error!(TypeMismatch, "{dtype} elements are no numbers"))?;
        Ok(Self { tensor: tensor.clone(), numbers, other: None })
    }

    /// The errors `b - a` between real tensors of one shape, or their magnitudes between complex ones. The error is 0
    /// between two NaNs or equal infinities.
    pub fn errors(a: &LazyTensor<'a>, b: &LazyTensor<'a>) -> Result<Self> {
        if a.shape() != b.shape() || a.dtype().is_complex() != b.dtype().is_complex() {
            let [a, b] = [a, b].map(|side| format!("{} {:?}", side.dtype(), side.shape()));
            return Err(error!(TypeMismatch, "{a} can't be subtracted from {b}"));
        }
        let Self { tensor, numbers, .. } = Self::of(b)?;
        Ok(Self { other: Some((tensor, numbers)), ..Self::of(a)? })
    }

    /// The statistics, and the ranges that a picture needs. Without a finite value, those are from 0 to 0.
    pub fn summary(&self) -> Result<Summary> {
        let step = self.tensor.len().div_ceil(SAMPLES).max(1);
        let measure = |start: usize, widener: &Widener, run: &[u8]| {
            let end = start + run.len() / widener.width();
            // Samples at even steps might all fall into one column, so each is moved by a hash of its number.
            let jitter = |nth: usize| (nth as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 33;
            let samples = (start / step..end.div_ceil(step))
                .map(|nth| nth * step + jitter(nth) as usize % step)
                .filter(|position| (start..end).contains(position))
                .map(|position| widener.number(run, position - start).as_f64());
            Continue((widener.moments(run), Vec::from_iter(samples)))
        };
        let (mut moments, mut samples) = (Moments::default(), Vec::new());
        self.measure(0, measure, |(own, more)| {
            moments = moments.merged(own);
            samples.extend(more.into_iter().filter(|value| value.is_finite()));
        })?;
        let is_float = self.plain().is_none() || self.tensor.dtype().is_float();
        Ok(Summary::new(Stats { moments, is_float }, samples))
    }

    /// Counts the values in 1 to 65,536 bins over a finite range.
    pub fn histogram(&self, bins: usize, [low, high]: [f64; 2]) -> Result<Histogram> {
        if !(1..=MAX_BINS).contains(&bins) || !low.is_finite() || !high.is_finite() || low > high {
            return Err(error!(
                InvalidArgument,
                "a histogram takes 1 to {MAX_BINS} bins over a finite range, not {bins} from {low} to {high}"
            ));
        }
        // Where the range's width would overflow, all the numbers are halved.
        let half = if (high - low).is_finite() { 1.0 } else { 0.5 };
        let (start, width) = (low * half, high * half - low * half);
        // The counts of the bins are followed by those below the range and above it.
        let all = Mutex::new(vec![0; bins + 2]);
        let measure = |_, widener: &Widener, run: &[u8]| {
            let mut own = vec![0; bins + 2];
            widener.for_each(run, |_, values| {
                for &value in values.iter().filter(|value| value.is_finite()) {
                    let bin = match value {
                        _ if value < low => bins,
                        _ if value > high => bins + 1,
                        _ => {
                            (((value * half - start) / width * bins as f64) as usize).min(bins - 1)
                        }
                    };
                    own[bin] += 1;
                }
            });
            locked(&all).iter_mut().zip(own).for_each(|(sum, count)| *sum += count);
            Continue(())
        };
        self.measure(0, measure, drop)?;
        let all = locked(&all);
        Ok(Histogram { counts: all[..bins].into(), below: all[bins], above: all[bins + 1] })
    }

    /// The index of the first such element from this position on, in row-major order.
    pub fn find(&self, landmark: Landmark, from: usize) -> Result<Option<Vec<usize>>> {
        let (extreme, exact) = match landmark {
            Landmark::Nan | Landmark::Inf => (None, None),
            _ => {
                let (stats, end) = (self.summary()?.stats, usize::from(landmark == Landmark::Max));
                ([stats.min(), stats.max()][end], stats.integer_range().map(|(a, b)| [a, b][end]))
            }
        };
        let measure = |start: usize, widener: &Widener, run: &[u8]| {
            let is_it = |at: usize, value: f64| match landmark {
                Landmark::Nan => value.is_nan(),
                Landmark::Inf => value.is_infinite(),
                // Several wide integers round to one float.
                _ => {
                    Some(value) == extreme
                        && !matches!(widener.number(run, at), Number::Integer(own) if Some(own) != exact)
                }
            };
            let mut found = None;
            widener.for_each(run, |first, values| {
                let mut all = (first..).zip(values);
                let is_due =
                    |(at, value): &(usize, &f64)| start + at >= from && is_it(*at, **value);
                found = found.or_else(|| Some(start + all.find(is_due)?.0));
            });
            if found.is_some() { Break(found) } else { Continue(None) }
        };
        let mut found = None;
        self.measure(from, measure, |position| found = position)?;
        Ok(found.map(|position| self.tensor.layout().index_of(position)))
    }

    /// The reader of the elements, if those are the values themselves and no magnitudes or errors.
    fn plain(&self) -> Option<&Widener> {
        self.numbers.widener.as_ref().filter(|_| self.other.is_none())
    }

    /// As [`measure_runs`], for the values. Magnitudes and errors are first computed as f64.
    pub(super) fn measure<T: Send>(
        &self,
        from: usize,
        measure: impl Fn(usize, &Widener, &[u8]) -> ControlFlow<T, T> + Sync,
        take: impl FnMut(T),
    ) -> Result<()> {
        let floats = Widener::of(DType::F64).ok_or_else(|| error!(TypeMismatch, "f64 is real"))?;
        let of_run = |start, [a, b]: [&[u8]; 2]| {
            if let Some(widener) = self.plain() {
                return measure(start, widener, a);
            }
            let mut values = Vec::with_capacity(a.len() / self.numbers.width());
            match &self.other {
                Some((_, other)) => {
                    each_pair([(&self.numbers, a), (other, b)], |[.., error]| values.push(error));
                }
                None => {
                    values.extend(self.numbers.complex(a).map(|number| match number.is_nan() {
                        true => f64::NAN,
                        false => number.norm(),
                    }))
                }
            }
            measure(start, &floats, bytemuck::cast_slice(&values))
        };
        let other = self.other.as_ref().map(|(tensor, _)| tensor);
        measure_runs((&self.tensor, other), from, of_run, take)
    }
}

impl Summary {
    fn new(stats: Stats, mut samples: Vec<f64>) -> Self {
        /// Among fewer values than this, none is unusual.
        const FEWEST: usize = 32;
        let [min, max] = [stats.min(), stats.max()].map(|extreme| extreme.unwrap_or(0.0));
        samples.sort_unstable_by(f64::total_cmp);
        let tail = samples.len().div_ceil(1000);
        let [low, high] = match samples.len() {
            ..FEWEST => [min, max],
            len => [samples[tail], samples[len - 1 - tail]],
        };
        let margin = high / 8.0 - low / 8.0;
        let usual = [(low - margin).max(min), (high + margin).min(max)];
        let is_far = |distance: f64| margin > 0.0 && distance > 4.0 * margin;
        let start = if is_far(low - min) { usual[0] } else { min };
        let end = if is_far(max - high) { usual[1] } else { max };
        let reach = end.max(-start);
        let scale = if start < 0.0 && end > 0.0 { [-reach, reach] } else { [start, end] };
        Self { stats, usual, scale }
    }
}

impl fmt::Debug for Values<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Values").field("tensor", &self.tensor).finish_non_exhaustive()
    }
}
