//! A few tensors joined along an inner axis. Each is read in its own order, a run at a time, so nothing is reordered.

use super::{BLOCK_BYTES, Cursor, LazyTensor, Source, filling};
use crate::base::{Result, memory_share, resize};

const MAX_PARTS: usize = 64;

pub(crate) struct Interleaved<'a> {
    /// Each tensor, with the elements that it gives for one position of the outer axes.
    parts: Vec<(LazyTensor<'a>, usize)>,
    width: usize,
}

impl<'a> Interleaved<'a> {
    /// It gives `None` if the tensors have elements of variable length, or are too many to keep their places at once.
    pub fn new(tensors: &[LazyTensor<'a>], axis: usize) -> Option<Self> {
        let width = tensors.first()?.dtype().width()?;
        let run =
            |tensor: &LazyTensor<'a>| (tensor.clone(), tensor.shape()[axis..].iter().product());
        let parts = (tensors.len() <= MAX_PARTS)
            .then(|| tensors.iter().filter(|one| !one.is_empty()).map(run))?;
        Some(Self { parts: parts.collect(), width })
            .filter(|all| all.place_bytes() <= memory_share(2))
    }
}

impl Source for Interleaved<'_> {
    fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        let mut cursors =
            self.parts.iter().map(|(tensor, _)| tensor.cursor()).collect::<Result<Vec<_>>>()?;
        let (row_len, width) = (self.parts.iter().map(|(_, run)| run).sum::<usize>(), self.width);
        Ok(filling(width, move |wanted, out| {
            let end = wanted.end.min(wanted.start + BLOCK_BYTES / width);
            resize(out, (end - wanted.start) * width)?;
            let mut start_in_row = 0;
            for ((tensor, run), cursor) in self.parts.iter().zip(&mut cursors) {
                // How many of this tensor's elements come before a position of the result.
                let own = |position: usize| {
                    position / row_len * run
                        + (position % row_len).clamp(start_in_row, start_in_row + run)
                        - start_in_row
                };
                let (mut next, last) = (own(wanted.start), own(end));
                while next < last {
                    let block = cursor.block(next..own(wanted.end).min(tensor.len()))?;
                    let mut bytes = &block.bytes()[..block.len().min(last - next) * width];
                    while !bytes.is_empty() {
                        let (piece, rest) =
                            bytes.split_at(bytes.len().min((run - next % run) * width));
                        let position = next / run * row_len + start_in_row + next % run;
                        out[(position - wanted.start) * width..][..piece.len()]
                            .copy_from_slice(piece);
                        (next, bytes) = (next + piece.len() / width, rest);
                    }
                }
                start_in_row += run;
            }
            Ok(wanted.start)
        }))
    }

    fn next_cut(&self, position: usize) -> Option<usize> {
        self.parts.iter().all(|(tensor, _)| tensor.next_cut(1) == Some(1)).then_some(position)
    }

    fn verify(&self) -> Result<()> {
        self.parts.iter().try_for_each(|(tensor, _)| tensor.verify())
    }

    fn will_read(&self) {
        for (tensor, _) in &self.parts {
            tensor.will_read();
        }
    }

    fn is_slow_to_read(&self) -> bool {
        self.parts.iter().any(|(tensor, _)| tensor.is_slow_to_read())
    }

    fn place_bytes(&self) -> usize {
        self.parts.iter().map(|(tensor, _)| tensor.place_bytes().max(BLOCK_BYTES)).sum()
    }
}
