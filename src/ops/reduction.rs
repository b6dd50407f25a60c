//! Many values in few cells, as a picture needs them.

use std::ops::ControlFlow::Continue;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};

use super::Values;
use crate::base::{Result, error, reserved_vec};
use crate::kernels::measure::Widener;

/// What [`Values::reduce`] gives. Each list has the cells in row-major order.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Reduction {
    /// The number of cells along each axis.
    pub shape: Vec<usize>,
    /// The number of elements that a cell has along each axis. The last cell may have fewer.
    pub steps: Vec<usize>,
    /// Each cell's first value. Unlike means, these look as the elements do.
    pub first: Vec<f64>,
    /// Its smallest value, which may be infinite. It is NaN only if all are.
    pub min: Vec<f64>,
    /// Its largest.
    pub max: Vec<f64>,
    /// Whether it has a NaN.
    pub nan: Vec<bool>,
}

/// The threads share the cells, since the order of their updates makes no difference.
struct Cell {
    first: AtomicI64,
    min: AtomicI64,
    max: AtomicI64,
    nan: AtomicBool,
}

/// Turns a float's bits into an integer that sorts as the float does, and back.
fn ordered(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

fn key(value: f64) -> i64 {
    ordered(value.to_bits() as i64)
}

impl Cell {
    /// Read as floats, these extremes are NaNs. So a cell without any number gives NaN.
    fn new() -> Self {
        Self { first: 0.into(), min: i64::MAX.into(), max: i64::MIN.into(), nan: false.into() }
    }

    #[inline(always)]
    fn add(&self, values: &[f64]) {
        let (mut min, mut max) = (i64::MAX, i64::MIN);
        for value in values {
            match value.is_nan() {
                true => self.nan.store(true, Relaxed),
                false => (min, max) = (min.min(key(*value)), max.max(key(*value))),
            }
        }
        if min < self.min.load(Relaxed) {
            self.min.fetch_min(min, Relaxed);
        }
        if max > self.max.load(Relaxed) {
            self.max.fetch_max(max, Relaxed);
        }
    }
}

impl Values<'_> {
    /// Cuts each axis into at most `size` cells, and keeps the extremes of each cell, so that no outlier and no NaN
    /// is lost. The memory grows only with the number of cells.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless each axis has a size of at least 1, and those of
    /// [`LazyTensor::load`](crate::LazyTensor::load).
    pub fn reduce(&self, size: &[usize]) -> Result<Reduction> {
        let lens = self.tensor.shape();
        if size.len() != lens.len() || size.contains(&0) {
            return Err(error!(InvalidArgument, "{lens:?} can't be reduced to the size {size:?}"));
        }
        let steps = lens.iter().zip(size).map(|(len, most)| len.div_ceil(*most).max(1));
        let steps = Vec::from_iter(steps);
        let shape = Vec::from_iter(lens.iter().zip(&steps).map(|(len, step)| len.div_ceil(*step)));
        let count = shape.iter().product();
        let mut cells = reserved_vec(count)?;
        cells.resize_with(count, Cell::new);

        // Each axis's length, step and cells, the fastest first. Those of length 1 would only make the rows short.
        let axes = (0..lens.len()).rev().map(|axis| (lens[axis], steps[axis], shape[axis]));
        let axes = Vec::from_iter(axes.filter(|(len, ..)| *len > 1));
        let (&(row_len, step, row_cells), outer) = axes.split_first().unwrap_or((&(1, 1, 1), &[]));
        let add_row = |mut row: usize, column: usize, mut values: &[f64]| {
            let (mut at, mut stride, mut is_first_row) = (column / step, row_cells, true);
            for &(len, step, cells) in outer {
                at += row % len / step * stride;
                is_first_row &= (row % len).is_multiple_of(step);
                (row, stride) = (row / len, stride * cells);
            }
            let mut room = step - column % step;
            while !values.is_empty() {
                let own;
                (own, values) = values.split_at(room.min(values.len()));
                if is_first_row && room == step {
                    cells[at].first.store(key(own[0]), Relaxed);
                }
                cells[at].add(own);
                (at, room) = (at + 1, step);
            }
        };
        let measure = |start: usize, widener: &Widener, run: &[u8]| {
            widener.for_each(run, |first, mut values| {
                let (mut row, mut column) = ((start + first) / row_len, (start + first) % row_len);
                while !values.is_empty() {
                    let own;
                    (own, values) = values.split_at((row_len - column).min(values.len()));
                    add_row(row, column, own);
                    (row, column) = (row + 1, 0);
                }
            });
            Continue(())
        };
        self.measure(0, measure, drop)?;
        let floats = |field: fn(&Cell) -> &AtomicI64| {
            let bits = cells.iter().map(|cell| ordered(field(cell).load(Relaxed)) as u64);
            bits.map(f64::from_bits).collect()
        };
        Ok(Reduction {
            first: floats(|cell| &cell.first),
            min: floats(|cell| &cell.min),
            max: floats(|cell| &cell.max),
            nan: cells.iter().map(|cell| cell.nan.load(Relaxed)).collect(),
            shape,
            steps,
        })
    }
}
