//! A few tensors joined along an inner axis. Each is read in its own order, a run at a time, so nothing is reordered.
//!
//! A *row* of the result has the elements of one position of the outer axes. It is a run of each tensor in turn.

use std::ops::Range;

use super::{BLOCK_BYTES, Cursor, LazyTensor, Source, filling};
use crate::base::{Result, memory_share, resize};

const MAX_PARTS: usize = 64;

pub(crate) struct Interleaved<'a> {
    parts: Vec<LazyTensor<'a>>,
    /// Where each part's run lies within a row.
    runs: Vec<Range<usize>>,
    row_len: usize,
    width: usize,
}

impl<'a> Interleaved<'a> {
    /// It gives `None` if the tensors have elements of variable length, or are too many to keep their places at once.
    pub fn new(mut parts: Vec<LazyTensor<'a>>, axis: usize) -> Option<Self> {
        let width = parts.first()?.dtype().width().filter(|_| parts.len() <= MAX_PARTS)?;
        parts.retain(|part| !part.is_empty());
        let (mut runs, mut row_len) = (Vec::new(), 0);
        for part in &parts {
            let start = row_len;
            row_len += part.shape()[axis..].iter().product::<usize>();
            runs.push(start..row_len);
        }
        Some(Self { parts, runs, row_len, width })
            .filter(|all| all.place_bytes() <= memory_share(2))
    }

    /// Puts one part's elements into `out`, which has the first of the `wanted` elements of the result.
    fn fill_runs(
        &self,
        cursor: &mut dyn Cursor,
        run: &Range<usize>,
        wanted: &Range<usize>,
        out: &mut [u8],
    ) -> Result<()> {
        let (row_len, width) = (self.row_len, self.width);
        // How many of the part's elements come before a position of the result.
        let before = |position: usize| {
            let in_row = (position % row_len).clamp(run.start, run.end) - run.start;
            position / row_len * run.len() + in_row
        };
        let (mut next, end) = (before(wanted.start), before(wanted.start + out.len() / width));
        while next < end {
            let block = cursor.block(next..before(wanted.end))?;
            let mut bytes = &block.bytes()[..block.len().min(end - next) * width];
            while !bytes.is_empty() {
                let (row, in_run) = (next / run.len(), next % run.len());
                let (piece, rest) = bytes.split_at(bytes.len().min((run.len() - in_run) * width));
                let position = row * row_len + run.start + in_run;
                out[(position - wanted.start) * width..][..piece.len()].copy_from_slice(piece);
                (next, bytes) = (next + piece.len() / width, rest);
            }
        }
        Ok(())
    }
}

impl Source for Interleaved<'_> {
    fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        let mut cursors = self.parts.iter().map(LazyTensor::cursor).collect::<Result<Vec<_>>>()?;
        Ok(filling(self.width, move |wanted, out| {
            resize(out, wanted.len().min(BLOCK_BYTES / self.width) * self.width)?;
            for (cursor, run) in cursors.iter_mut().zip(&self.runs) {
                self.fill_runs(cursor.as_mut(), run, &wanted, out)?;
            }
            Ok(wanted.start)
        }))
    }

    /// Any position is a cut, if each part can be read from anywhere.
    fn next_cut(&self, position: usize) -> Option<usize> {
        self.parts.iter().all(|part| part.next_cut(1) == Some(1)).then_some(position)
    }

    fn inputs(&self) -> &[LazyTensor<'_>] {
        &self.parts
    }

    fn place_bytes(&self) -> usize {
        self.parts.iter().map(|part| part.place_bytes().max(BLOCK_BYTES)).sum()
    }
}
