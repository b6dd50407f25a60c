//! Sums over runs of real elements: for statistics, and for comparing within a tolerance.
//!
//! Floating-point sums depend on their order. Here that is fixed by the position of each element, so
//! the result is the same for any layout, any processor and any number of threads.

#[cfg(all(target_arch = "x86_64", not(tensorwire_portable)))]
mod avx2;
#[cfg(all(tensorwire_avx512, not(tensorwire_portable)))]
mod avx512;
mod mismatch;
mod moments;
mod short;

use std::slice::Chunks;

pub(crate) use mismatch::{Mismatch, Numbers, each_pair, surely_match};
pub(crate) use moments::Moments;
use moments::{float_moments, wide_range};

use super::cast::{Cast, RUN_ELEMENTS, Scratch};
use super::number::{CastMode, Number, Real};
use super::vectorised;
use crate::dtype::DType;

const VALUES_A_RUN: usize = 2 * RUN_ELEMENTS;

/// Gives runs of one dtype's elements as f64.
pub(crate) struct Widener {
    dtype: DType,
    real: Real,
    cast: Cast,
    /// Floats of one byte are summed as bf16, which has all their values.
    to_bf16: Option<Cast>,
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
            to_bf16: Cast::new(dtype, DType::BF16, CastMode::Exact)
                .filter(|_| dtype.is_float() && dtype.width() == Some(1)),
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

    /// Visits the values some at a time, with the position of the first.
    pub fn for_each(&self, elements: &[u8], mut visit: impl FnMut(usize, &[f64])) {
        let mut room = Room::new();
        for (index, run) in self.runs(elements, VALUES_A_RUN).enumerate() {
            visit(index * VALUES_A_RUN, self.values(run, &mut room));
        }
    }

    /// The exact value of one of the elements.
    pub fn number(&self, elements: &[u8], position: usize) -> Number {
        self.real.read(&elements[position * self.width()..][..self.width()])
    }

    /// Whether an f64 may not hold an element.
    fn is_too_wide(&self) -> bool {
        matches!(self.dtype, DType::I64 | DType::U64)
    }

    pub fn moments(&self, elements: &[u8]) -> Moments {
        let mut room = Room::new();
        let mut in_f64 = |elements| {
            let runs = self
                .runs(elements, VALUES_A_RUN)
                .map(|run| float_moments(self.values(run, &mut room)));
            runs.fold(Moments::default(), Moments::merged)
        };
        if self.width() > 2 {
            let range = || {
                vectorised(
                    #[inline(always)]
                    || wide_range(elements, self.dtype == DType::I64),
                )
            };
            return Moments { integers: self.is_too_wide().then(range), ..in_f64(elements) };
        }
        let (mut halves, mut scratch) = ([0; 2 * short::RUN_ELEMENTS], Scratch::new());
        self.to_bf16.iter().for_each(|cast| cast.prepare_for(elements.len()));
        let each = self.runs(elements, short::RUN_ELEMENTS).map(|run| {
            let moments = match &self.to_bf16 {
                Some(cast) => {
                    let halves = &mut halves[..2 * run.len()];
                    cast.run(run, halves, &mut scratch)
                        .ok()
                        .and_then(|()| short::moments(DType::BF16, halves))
                }
                None => short::moments(self.dtype, run),
            };
            moments.unwrap_or_else(|| in_f64(run))
        });
        each.fold(Moments::default(), Moments::merged)
    }
}
