//! Statistics of real numbers.

use std::ops::ControlFlow::Continue;

use super::runs::measure_runs;
use crate::base::{Result, error};
use crate::kernels::measure::{Moments, Widener};
use crate::lazy::LazyTensor;
use crate::tensor::Tensor;

/// The statistics of a tensor of real numbers or bools. All but the counts are over its finite
/// elements, and are `None` if it has none. They don't depend on the layout or on threads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stats {
    pub(super) moments: Moments,
    pub(super) is_float: bool,
}

impl Stats {
    /// The smallest value.
    pub fn min(&self) -> Option<f64> {
        self.if_any(self.moments.min)
    }

    /// The largest value.
    pub fn max(&self) -> Option<f64> {
        self.if_any(self.moments.max)
    }

    /// The smallest and the largest of integers or bools, exactly.
    pub fn integer_range(&self) -> Option<(i128, i128)> {
        let range = self.moments.integers.or(Some((self.min()? as i128, self.max()? as i128)));
        range.filter(|_| !self.is_float)
    }

    /// The mean.
    pub fn mean(&self) -> Option<f64> {
        self.if_any(self.moments.mean)
    }

    /// The standard deviation of the population, as numpy's default is.
    pub fn std(&self) -> Option<f64> {
        self.if_any((self.moments.squares / self.moments.finite as f64).sqrt())
    }

    /// The number of NaNs.
    pub fn nan(&self) -> u64 {
        self.moments.nan
    }

    /// The number of infinities, of either sign.
    pub fn inf(&self) -> u64 {
        self.moments.infinite
    }

    /// The number of zeros, of either sign.
    pub fn zeros(&self) -> u64 {
        self.moments.zeros
    }

    /// The statistics of both tensors' elements together.
    pub(crate) fn merged(self, other: Self) -> Self {
        let is_float = self.is_float || other.is_float;
        let [a, b] =
            [self, other].map(|own| Moments { integers: own.integer_range(), ..own.moments });
        Self { moments: a.merged(b), is_float }
    }

    fn if_any(&self, value: f64) -> Option<f64> {
        (self.moments.finite > 0).then_some(value)
    }
}

impl Tensor<'_> {
    /// The statistics of real numbers or bools.
    ///
    /// ```
    /// use tensorwire::Tensor;
    ///
    /// let stats = Tensor::from_vec(&[3], vec![1.0, f32::NAN, 3.0])?.stats()?;
    /// assert_eq!((stats.mean(), stats.std(), stats.nan()), (Some(2.0), Some(1.0), 1));
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) for other dtypes.
    pub fn stats(&self) -> Result<Stats> {
        self.lazy().stats()
    }
}

impl LazyTensor<'_> {
    /// As [`Tensor::stats`], in bounded memory.
    ///
    /// # Errors
    ///
    /// The same as there, and those of [`load`](Self::load).
    pub fn stats(&self) -> Result<Stats> {
        let dtype = self.dtype();
        let widener = Widener::of(dtype)
            .ok_or_else(|| error!(TypeMismatch, "{dtype} elements are no real numbers"))?;
        let mut moments = Moments::default();
        let measure = |_, [run, _]: [&[u8]; 2]| Continue(widener.moments(run));
        measure_runs((self, None), 0, measure, |own| moments = moments.merged(own))?;
        Ok(Stats { moments, is_float: dtype.is_float() })
    }
}
