//! Short axes, whose elements move alike again and again: small matrices, channels, and narrow steps.

use std::cmp::Ordering;

use super::{Axis, Offsets, Strided};
use crate::base::PerAxis;

pub(super) const LANE: usize = 16;
/// Those that are copied at once, and so the fewest that a line must have.
pub(super) const PERIODS: usize = 8;
/// The most elements of a small matrix.
const MAX_ELEMENTS: usize = 255;
/// A shorter period wouldn't earn what it costs to start one.
const MIN_PERIOD_BYTES: usize = 128;

/// One axis repeats the axes after it, for each of a few channels. A period is as many of its steps
/// as fill whole lanes of the output.
pub(super) struct Pattern {
    /// For each channel, the offset in the source of each byte that a period writes.
    pub table: Vec<Vec<usize>>,
    /// How far apart the channels lie in the output.
    pub pitch: usize,
    /// The step from one period to the next, in the source.
    pub periods: Axis,
    /// What the repeating axis writes for each channel.
    line_bytes: usize,
    /// The other axes, in the source and in the output.
    others: [PerAxis<Axis>; 2],
    origin: usize,
}

impl Pattern {
    /// None unless `short_axis` is short, or the axes from it on, or after it, are.
    pub fn of(source: &Strided<'_>, short_axis: usize) -> Option<Self> {
        let (mut from, mut to) = (source.axes.clone(), source.axes_in_output());
        let elements =
            |first: usize| source.axes[first..].iter().map(|axis| axis.len).product::<usize>();
        let repeating = (0..from.len()).find(|at| elements(at + 1) <= MAX_ELEMENTS)?;
        // Otherwise each element of a lane would come from a lane of its own.
        let is_dense = match short_axis.cmp(&repeating) {
            Ordering::Less => {
                from[short_axis].len < LANE
                    && from[from.len() - 1].stride.unsigned_abs() < LANE * source.width
            }
            Ordering::Equal => elements(repeating + 1) * source.width < 2 * LANE,
            Ordering::Greater => true,
        };
        let channels =
            (short_axis < repeating).then(|| (from[short_axis], to[short_axis].stride as usize));
        let (channels, pitch) = channels.unwrap_or((Axis { len: 1, stride: 0 }, 0));
        let (axis, step_bytes) = (from[repeating], to[repeating].stride as usize);

        let fills_lanes = |steps: &usize| {
            (steps * step_bytes).is_multiple_of(LANE)
                && steps * step_bytes * channels.len >= MIN_PERIOD_BYTES
        };
        let steps = (1..=axis.len / PERIODS).find(fills_lanes).filter(|_| is_dense)?;
        let mut period = PerAxis::from(&from[repeating..]);
        period[0].len = steps;
        period.push(Axis { len: source.width, stride: 1 });
        for axes in [&mut from, &mut to] {
            axes.truncate(repeating);
            if short_axis < repeating {
                axes.remove(short_axis);
            }
        }
        Some(Self {
            table: Offsets::new(0, &[channels])
                .map(|start| Offsets::new(start, &period).collect())
                .collect(),
            pitch,
            periods: Axis { len: axis.len / steps, stride: axis.stride * steps as isize },
            line_bytes: axis.len * step_bytes,
            others: [from, to],
            origin: source.origin,
        })
    }

    pub fn period_bytes(&self) -> usize {
        self.table[0].len()
    }

    /// `fast` takes the offset of a line's first period and the line's place, and gives how many
    /// periods it has done. The rest go byte by byte.
    pub fn copy(
        &self,
        bytes: &[u8],
        out: &mut [u8],
        mut fast: impl FnMut(usize, &mut [u8]) -> usize,
    ) {
        for (origin, corner) in
            Offsets::new(self.origin, &self.others[0]).zip(Offsets::new(0, &self.others[1]))
        {
            let done = fast(origin, &mut out[corner..]);
            for (channel, table) in self.table.iter().enumerate() {
                let line = &mut out[corner + channel * self.pitch..][..self.line_bytes];
                for (period, place) in line.chunks_mut(table.len()).enumerate().skip(done) {
                    let start = self.periods.step(origin, period);
                    place
                        .iter_mut()
                        .zip(table)
                        .for_each(|(byte, offset)| *byte = bytes[start.wrapping_add(*offset)]);
                }
            }
        }
    }
}
