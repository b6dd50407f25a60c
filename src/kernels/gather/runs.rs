//! All the elements in runs of the row-major order, gathered tile by tile into a buffer that stays in
//! the cache. Whatever is done with a run, such as a cast, then costs no second pass over memory.

use super::{Axis, Kernel, Offsets, Strided, planner};
use crate::base::PerAxis;

/// What a tile should have at least: for a run of the output, for one of the source, and in all.
const RUN_ELEMENTS: usize = 512;
const SOURCE_RUN_BYTES: usize = 128;
const TILE_BYTES: usize = 32 << 10;

impl Strided<'_> {
    /// Gives `visit` each run, in no order, with the position of its first element.
    pub fn for_each_run<E>(
        &self,
        mut visit: impl FnMut(usize, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.byte_len() == 0 {
            return Ok(());
        }
        // The last axis is there for a tensor of one element.
        let mut whole = Self { axes: planner::merged_axes(&self.axes), ..*self };
        whole.axes.extend(whole.axes.is_empty().then_some(Axis { len: 1, stride: 0 }));
        let (lens, positions) =
            (whole.tile_lens(), Self { width: 1, ..whole.clone() }.axes_in_output());
        let tiles = |axes: &[Axis]| -> PerAxis<Axis> {
            let step = |(axis, len): (&Axis, &usize)| Axis {
                len: axis.len.div_ceil(*len),
                stride: axis.stride.wrapping_mul(*len as isize),
            };
            axes.iter().zip(&lens).map(step).collect()
        };
        // The axes from the last that a tile cuts make one run.
        let cut = (0..lens.len()).rfind(|at| lens[*at] < whole.axes[*at].len).unwrap_or(0);

        // The tiles at the edges have shapes of their own.
        let (mut kernels, mut buffer) = (Vec::<(PerAxis<usize>, usize, Kernel)>::new(), Vec::new());
        for (corner, position) in
            Offsets::new(self.origin, &tiles(&whole.axes)).zip(Offsets::new(0, &tiles(&positions)))
        {
            let left = |at: usize| {
                positions[at].len - position / positions[at].stride as usize % positions[at].len
            };
            let shape: PerAxis<usize> = (0..lens.len()).map(|at| lens[at].min(left(at))).collect();
            let shaped = |axes: &[Axis]| -> PerAxis<Axis> {
                axes.iter().zip(&shape).map(|(axis, &len)| Axis { len, ..*axis }).collect()
            };
            let known =
                kernels.iter().position(|(other, ..)| *other == shape).unwrap_or_else(|| {
                    let axes = shaped(&whole.axes);
                    let origin = axes
                        .iter()
                        .map(|axis| (axis.len - 1) * axis.stride.min(0).unsigned_abs())
                        .sum();
                    kernels.push((
                        shape.clone(),
                        origin,
                        planner::plan(&Self { origin, axes, ..*self }, 0),
                    ));
                    kernels.len() - 1
                });
            let ((_, origin, kernel), len) =
                (&mut kernels[known], shape.iter().product::<usize>() * self.width);
            buffer.resize(len.max(buffer.len()), 0);
            kernel(&self.bytes[corner - *origin..], &mut buffer[..len]);
            let runs = buffer.chunks(shape[cut..].iter().product::<usize>() * self.width);
            Offsets::new(position, &shaped(&positions)[..cut])
                .zip(runs)
                .try_for_each(|(position, run)| visit(position, run))?;
        }
        Ok(())
    }

    /// A tile's length along each axis.
    fn tile_lens(&self) -> PerAxis<usize> {
        let mut lens: PerAxis<usize> = self.axes.iter().map(|_| 1).collect();
        let mut in_source: PerAxis<usize> =
            (0..lens.len()).filter(|at| self.axes[*at].stride != 0).collect();
        in_source.sort_by_key(|at| self.axes[*at].stride.unsigned_abs());
        let in_output: PerAxis<usize> = (0..lens.len()).rev().collect();
        let grow = |lens: &mut PerAxis<usize>, order: &[usize], mut wanted: usize| {
            for &at in order {
                // An axis is taken whole rather than leaving a sliver of it.
                let len = self.axes[at].len;
                lens[at] = lens[at].max(if len < 2 * wanted {
                    len
                } else if wanted > 32 {
                    wanted.next_multiple_of(32)
                } else {
                    wanted
                });
                wanted = wanted.div_ceil(lens[at]);
            }
        };
        grow(&mut lens, &in_output, RUN_ELEMENTS);
        grow(&mut lens, &in_source, SOURCE_RUN_BYTES / self.width);
        let mut run = RUN_ELEMENTS;
        while lens.iter().product::<usize>() * self.width < TILE_BYTES / 2 && run < TILE_BYTES {
            run *= 2;
            grow(&mut lens, &in_output, run);
        }
        lens
    }
}
