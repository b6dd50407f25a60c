//! The rows that stay, and the batches that they are written in.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;

use crate::base::{Result, push};
use crate::bridge::arrow::read::lists::copy_of_runs;
use crate::ops::Cut;

pub(super) struct KeptRows {
    /// No row outside this stays.
    range: Range<usize>,
    /// Which of the table's rows stay, unless that is all of the range.
    mask: Option<BooleanBuffer>,
    pub is_reversed: bool,
}

/// The input's rows that one batch is made from, and how many of them stay.
pub(in crate::bridge::arrow) struct Window {
    pub rows: Range<usize>,
    pub len: usize,
}

impl KeptRows {
    /// The cut counts only the rows in `mask`. If the table is a part, its first such row has the number `before`.
    pub fn new(rows: usize, mask: Option<BooleanBuffer>, cut: Option<Cut>, before: usize) -> Self {
        let Some(Cut { start, step, len }) = cut else {
            return Self { range: 0..rows, mask, is_reversed: false };
        };
        let (stride, len) = (step.unsigned_abs(), len.unwrap_or(1));
        let reach = len.saturating_sub(1) * stride;
        let first = if step < 0 { start - reach } else { start };
        let taken = first..first + reach + usize::from(len > 0);
        let here = |rank: usize| rank.saturating_sub(before).min(rows);
        let range = if mask.is_some() { 0..rows } else { here(taken.start)..here(taken.end) };

        let mut ranks = before..;
        let is_kept = |row| {
            let counts = mask.as_ref().is_none_or(|mask| mask.value(row));
            let rank = counts.then(|| ranks.next()).flatten();
            rank.is_some_and(|rank| taken.contains(&rank) && (rank - first) % stride == 0)
        };
        let has_gaps = mask.is_some() || stride > 1;
        let mask = has_gaps.then(|| BooleanBuffer::collect_bool(range.end, is_kept));
        Self { range, mask, is_reversed: step < 0 }
    }

    pub fn within(self, piece: &Range<usize>) -> Self {
        let inside = |row: usize| row.clamp(self.range.start, self.range.end);
        Self { range: inside(piece.start)..inside(piece.end), ..self }
    }

    /// Whether the rows that stay follow one another without gaps, in their old order.
    pub fn is_one_run(&self) -> bool {
        self.mask.is_none() && !self.is_reversed
    }

    /// The row that follows the next `count` that stay, or else the end.
    fn after(&self, start: usize, count: usize) -> usize {
        let Some(mask) = &self.mask else { return start.saturating_add(count).min(self.range.end) };
        let rest = mask.slice(start, self.range.end - start);
        rest.set_indices().nth(count - 1).map_or(self.range.end, |at| start + at + 1)
    }

    /// The first of these that stays.
    pub fn first_of(&self, rows: Range<usize>) -> Option<usize> {
        let Some(mask) = &self.mask else { return rows.clone().next() };
        mask.slice(rows.start, rows.len()).set_indices().next().map(|at| rows.start + at)
    }

    fn count(&self, rows: &Range<usize>) -> usize {
        self.mask
            .as_ref()
            .map_or(rows.len(), |mask| mask.slice(rows.start, rows.len()).count_set_bits())
    }

    /// Those of these rows that stay, in the order of the output, as positions in a chunk that starts at `first`.
    pub fn runs(&self, rows: Range<usize>, first: usize) -> Vec<Range<usize>> {
        let offset = rows.start - first;
        let runs = match &self.mask {
            Some(mask) => mask.slice(rows.start, rows.len()).set_slices().collect(),
            None => vec![(0, rows.len())],
        };
        let runs = runs.into_iter().map(|(start, end)| offset + start..offset + end);
        if self.is_reversed {
            runs.flatten().rev().map(|at| at..at + 1).collect()
        } else {
            runs.collect()
        }
    }

    /// The windows, in stretches that each end where a batch of the input does, so that each is decoded once and by
    /// itself. A window has at most `most` rows, or else it is one batch of the input.
    pub fn stretches(
        &self,
        most: Option<usize>,
        batch_end: impl Fn(usize) -> usize,
    ) -> Result<Vec<Vec<Window>>> {
        let (mut stretches, mut done) = (Vec::new(), self.range.start);
        while let Some(mut start) = self.first_of(done..self.range.end) {
            done = batch_end(self.after(start, most.unwrap_or(1)) - 1).min(self.range.end);
            let (mut windows, mut left) = (Vec::new(), self.count(&(start..done)));
            let step = most.map_or(left, |most| left.div_ceil(left.div_ceil(most)));
            while left > 0 {
                let len = step.min(left);
                let end = self.after(start, len);
                push(&mut windows, Window { rows: start..end, len })?;
                (start, left) = (end, left - len);
            }
            push(&mut stretches, windows)?;
        }
        if self.is_reversed {
            stretches.reverse();
        }
        Ok(stretches)
    }
}

/// These items of an array. One run of them is shared, and several are copied.
pub(super) fn picked(array: &ArrayRef, runs: &[Range<usize>]) -> Result<ArrayRef> {
    match runs {
        [only] => Ok(array.slice(only.start, only.len())),
        _ => copied(array, runs),
    }
}

/// As [`picked`], but the lists of the result hold nothing besides their own items.
pub(super) fn copied(array: &ArrayRef, runs: &[Range<usize>]) -> Result<ArrayRef> {
    match runs {
        [only] if only.len() == array.len() => Ok(Arc::clone(array)),
        _ => copy_of_runs(array, runs.iter().cloned()),
    }
}
