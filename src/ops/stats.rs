//! Statistics of real numbers.

use crate::base::{Job, Result, Workers, error, in_order};
use crate::kernels::measure::{Moments, Widener};
use crate::lazy::{LazyTensor, OwnCursor, Piece, pieces};
use crate::tensor::Tensor;

/// The elements that are summed by themselves. Runs start at its multiples, wherever the pieces of threads do, so that
/// the rounding is always the same.
pub(super) const RUN_ELEMENTS: usize = 64 << 10;

/// What a piece has of a run.
enum Run {
    Whole(Moments),
    Part(Vec<u8>),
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
        let (_entered, width) = (self.resources.enter(), widener.width());
        let (has_cuts, pieces) = pieces(0..self.len(), width, |at| self.next_cut(at));
        let jobs = pieces.map(|input| Ok(Job { bytes: self.place_bytes(), input }));
        let new_worker = || {
            let (mut cursor, mut spare, widener) = (OwnCursor::new(self), Vec::new(), &widener);
            move |piece| runs_of(piece, &mut cursor, widener, &mut spare)
        };
        let (mut moments, mut parts) = (Moments::default(), Vec::new());
        in_order(Workers::any_if(has_cuts), jobs, new_worker, |runs| {
            for run in runs {
                match run {
                    Run::Whole(own) => moments = moments.merged(own),
                    Run::Part(bytes) => parts.extend(bytes),
                }
                if parts.len() == RUN_ELEMENTS * width {
                    moments = moments.merged(widener.moments(&std::mem::take(&mut parts)));
                }
            }
            Ok(())
        })?;
        if !parts.is_empty() {
            moments = moments.merged(widener.moments(&parts));
        }
        Ok(Stats { moments, is_float: dtype.is_float() })
    }
}

fn runs_of(
    Piece { elements, horizon }: Piece,
    cursor: &mut OwnCursor<'_, '_>,
    widener: &Widener,
    spare: &mut Vec<u8>,
) -> Result<Vec<Run>> {
    let (mut runs, mut start) = (Vec::new(), elements.start);
    while start < elements.end {
        let len = (RUN_ELEMENTS - start % RUN_ELEMENTS).min(elements.end - start);
        runs.push(cursor.get()?.with_run(start..horizon, len, spare, |bytes| {
            Ok(if len == RUN_ELEMENTS {
                Run::Whole(widener.moments(bytes))
            } else {
                Run::Part(bytes.into())
            })
        })?);
        start += len;
    }
    Ok(runs)
}
