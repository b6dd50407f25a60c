//! Short axes, whose elements move alike again and again: small matrices, channels, and narrow steps.
//! The safe twin of their kernel is the [`table`](super::table).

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

/// A longer one would take longer to plan than its whole lanes save.
const MAX_EVEN_PERIOD_BYTES: usize = 256;

/// One axis repeats the axes after it, for each of a few channels. A period is a few of its steps.
pub(super) struct Pattern {
    /// For each channel, the offset in the source of each byte that a period writes.
    pub table: Vec<Vec<usize>>,
    /// How far apart the channels lie in the output.
    pub pitch: usize,
    /// The repeating axis, in the source.
    pub axis: Axis,
    /// The steps of a period.
    pub steps: usize,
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

        let (least, most) =
            (MIN_PERIOD_BYTES.div_ceil(step_bytes * channels.len), axis.len / PERIODS);
        let is_short = |steps: &usize| steps * step_bytes <= MAX_EVEN_PERIOD_BYTES;
        let even = (least..=most)
            .take_while(is_short)
            .find(|steps| (steps * step_bytes).is_multiple_of(LANE));
        let steps = even.unwrap_or(least.max(LANE.div_ceil(step_bytes)).min(most));
        (is_dense && steps * step_bytes >= LANE).then_some(())?;
        let mut period = PerAxis::from(&from[repeating..]);
        period[0].len = steps;
        period.push(Axis { len: source.width, stride: 1 });
        for axes in [&mut from, &mut to] {
            axes.truncate(repeating);
            if short_axis < repeating {
                axes.remove(short_axis);
            }
        }
        let first = Offsets::table(&period);
        let of_channel =
            |start: usize| first.iter().map(|offset| offset.wrapping_add(start)).collect();
        Some(Self {
            table: Offsets::new(0, &[channels]).map(of_channel).collect(),
            pitch,
            axis,
            steps,
            others: [from, to],
            origin: source.origin,
        })
    }

    pub fn period_bytes(&self) -> usize {
        self.table[0].len()
    }

    /// The offsets of each line's first element, in the source and in the output.
    pub fn lines(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        Offsets::new(self.origin, &self.others[0]).zip(Offsets::new(0, &self.others[1]))
    }
}
