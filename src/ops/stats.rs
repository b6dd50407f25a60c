//! Statistics of real numbers.

use crate::base::{Result, error};
use crate::kernels::map_in_order;
use crate::kernels::measure::{Moments, Widener};
use crate::lazy::LazyTensor;
use crate::tensor::Tensor;

/// The elements that are summed by themselves, and so the least that a thread is given.
pub(super) const PIECE_ELEMENTS: usize = 64 << 10;

/// The elements that are fetched at a time.
pub(super) fn step_elements(parallel: bool) -> usize {
    if parallel { 16 * PIECE_ELEMENTS } else { PIECE_ELEMENTS }
}

/// The statistics of a tensor of real numbers or bools. All but the counts are over its finite
/// elements, and are `None` if it has none. They don't depend on the layout or on threads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stats {
    moments: Moments,
    is_float: bool,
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
        let (mut cursor, mut spare, mut moments) = (self.cursor()?, Vec::new(), Moments::default());
        let step = step_elements(self.is_parallel());
        for start in (0..self.len()).step_by(step) {
            let pieces = cursor.with_run(start..self.len(), step, &mut spare, |elements| {
                Ok(map_in_order(
                    self.is_parallel(),
                    elements.chunks(PIECE_ELEMENTS * widener.width()),
                    |piece| widener.moments(piece),
                ))
            })?;
            moments = pieces.into_iter().fold(moments, Moments::merged);
        }
        Ok(Stats { moments, is_float: dtype.is_float() })
    }
}
