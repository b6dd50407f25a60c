//! Casts of runs of elements.
//!
//! A loop for each pair of dtypes would take minutes to compile. So a cast is a short chain of
//! [`stages`], through f32, f64, i32 or i64, over runs that stay in the first-level cache. A stage
//! does only the common case, without branches; a run with anything else in it goes element by element.

mod element;
#[cfg(all(target_arch = "x86_64", not(tensorwire_portable)))]
mod f16c;
#[cfg(all(target_arch = "x86_64", not(tensorwire_portable)))]
mod lookup;
mod stages;
#[cfg(test)]
mod tests;
#[cfg(all(tensorwire_avx512, not(tensorwire_portable)))]
mod vbmi;

use element::{INEXACT, OVERFLOW, UNDECIDED};
use smallvec::SmallVec;
use stages::Stage;

use super::number::{CastMode, Real};
use super::prefetch::prefetch;
use crate::dtype::DType;

pub(crate) const RUN_ELEMENTS: usize = 512;
const PREFETCH_DISTANCE: usize = 8 << 10;

pub(crate) struct Cast {
    from: Real,
    to: Real,
    pub widths: [usize; 2],
    mode: CastMode,
    /// Each with the width of what it writes. None if every run goes element by element.
    stages: Option<SmallVec<[(Stage, usize); 4]>>,
    #[cfg(all(target_arch = "x86_64", not(tensorwire_portable)))]
    lookup: std::sync::OnceLock<Option<Box<lookup::Lookup>>>,
}

/// Room for a run between two stages.
#[repr(align(64))]
pub(crate) struct Scratch([[u8; RUN_ELEMENTS * 8]; 2]);

impl Scratch {
    pub fn new() -> Self {
        Self([[0; RUN_ELEMENTS * 8]; 2])
    }
}

impl Cast {
    /// There is a cast only if both dtypes are real.
    pub fn new(from: DType, to: DType, mode: CastMode) -> Option<Self> {
        let (reals, widths) = (Real::of(from).zip(Real::of(to))?, [from.width()?, to.width()?]);

        let stages = stages::chain(from, to, mode == CastMode::Exact);
        Some(Self {
            from: reals.0,
            to: reals.1,
            widths,
            mode,
            stages,
            #[cfg(all(target_arch = "x86_64", not(tensorwire_portable)))]
            lookup: std::sync::OnceLock::new(),
        })
    }

    /// Says that elements of this many bytes will come, which may be worth a table.
    #[allow(unused_variables)]
    pub fn prepare_for(&self, bytes: usize) {
        #[cfg(all(target_arch = "x86_64", not(tensorwire_portable)))]
        if bytes >= 32 << 10 {
            self.lookup.get_or_init(|| lookup::Lookup::of(self).map(Box::new));
        }
    }

    /// Fails with the position of the first element that the mode refuses.
    pub fn run(&self, elements: &[u8], out: &mut [u8], scratch: &mut Scratch) -> Result<(), usize> {
        let [from, to] = self.widths;
        let runs = elements.chunks(RUN_ELEMENTS * from).zip(out.chunks_mut(RUN_ELEMENTS * to));
        self.prepare_for(elements.len());
        // Fewer elements have just been gathered or read, and are in the cache.
        let is_long = elements.len() > 8 * PREFETCH_DISTANCE;
        for (index, (elements, out)) in runs.enumerate() {
            if is_long {
                prefetch(elements, PREFETCH_DISTANCE, elements.len());
            }
            #[cfg(all(target_arch = "x86_64", not(tensorwire_portable)))]
            if matches!(self.lookup.get(), Some(Some(lookup)) if lookup.run(elements, out)) {
                continue;
            }
            if !self.in_stages(elements, out, scratch) {
                self.one_by_one(elements, out).map_err(|at| index * RUN_ELEMENTS + at)?;
            }
        }
        Ok(())
    }

    /// As [`run`](Self::run), with a scratch of its own.
    pub fn run_once(&self, elements: &[u8], out: &mut [u8]) -> Result<(), usize> {
        self.run(elements, out, &mut Scratch::new())
    }

    /// False if the run has an element that the stages can't settle, or that is to be refused.
    fn in_stages(&self, elements: &[u8], out: &mut [u8], scratch: &mut Scratch) -> bool {
        let Some(stages) = &self.stages else { return false };
        let Some(((last, _), before)) = stages.split_last() else {
            out.copy_from_slice(elements);
            return true;
        };
        let count = elements.len() / self.widths[0];
        let [mut made, mut spare] = scratch.0.each_mut();
        let (mut made_len, mut flags) = (None, 0);
        for (stage, width) in before {
            flags |=
                stage(made_len.map_or(elements, |len| &made[..len]), &mut spare[..count * width]);
            (made, spare, made_len) = (spare, made, Some(count * width));
        }
        flags |= last(made_len.map_or(elements, |len| &made[..len]), out);
        let forbidden = match self.mode {
            CastMode::Exact => INEXACT | OVERFLOW,
            CastMode::Round => OVERFLOW,
            CastMode::Saturate => 0,
        };
        flags & (forbidden | UNDECIDED) == 0
    }

    fn one_by_one(&self, elements: &[u8], out: &mut [u8]) -> Result<(), usize> {
        let [from, to] = self.widths;
        for (at, (element, out)) in
            elements.chunks_exact(from).zip(out.chunks_exact_mut(to)).enumerate()
        {
            let bits = self.to.cast(self.from.read(element), self.mode).ok_or(at)?;
            out.iter_mut().zip(bits.to_le_bytes()).for_each(|(out, byte)| *out = byte);
        }
        Ok(())
    }
}
