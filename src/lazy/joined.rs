//! The elements of several tensors, end to end.

use std::ops::Range;

use super::{Block, Cursor, LazyTensor};
use crate::base::{Result, error};

pub(crate) struct JoinedCursor<'t, 'a> {
    tensors: &'t [LazyTensor<'a>],
    /// The position that follows each tensor's last element.
    ends: Vec<usize>,
    current: Option<(usize, Box<dyn Cursor + 't>)>,
}

impl<'t, 'a> JoinedCursor<'t, 'a> {
    /// The number of all their elements must not overflow.
    pub fn new(tensors: &'t [LazyTensor<'a>]) -> Self {
        Self { tensors, ends: ends_of(tensors), current: None }
    }

    /// As [`new`](Self::new), where the first tensor's first element has this position.
    pub fn starting_at(start: usize, tensors: &'t [LazyTensor<'a>]) -> Self {
        let ends = ends_of(tensors).into_iter().map(|end| start + end).collect();
        Self { tensors, ends, current: None }
    }

    /// The tensors that hold these elements, and the position at which the first of them starts. It gives `None` unless
    /// the range starts and ends at cuts, so that a new cursor can read it without waste.
    pub fn around(&self, elements: &Range<usize>) -> Option<(usize, &'t [LazyTensor<'a>])> {
        let last = elements.end.checked_sub(1).filter(|last| *last >= elements.start)?;
        let ((first, own), (end, at)) =
            (self.locate(elements).ok()?, self.locate(&(last..elements.end)).ok()?);
        let is_cut = first.is_cut_around(&own) && end.is_cut_around(&(0..at.end));
        let tensors = self.tensors.get(self.index_at(elements.start)..=self.index_at(last))?;
        is_cut.then_some((elements.start - own.start, tensors))
    }

    /// The tensor that has the first of these elements, and which of its own elements are among them.
    pub fn locate(&self, elements: &Range<usize>) -> Result<(&'t LazyTensor<'a>, Range<usize>)> {
        let index = self.index_at(elements.start);
        let Some((tensor, end)) = self.tensors.get(index).zip(self.ends.get(index)) else {
            return Err(error!(InvalidArgument, "there is no element {}", elements.start));
        };
        let start = end - tensor.len();
        Ok((tensor, elements.start - start..elements.end.min(*end) - start))
    }

    /// Lets go of the buffers that it has.
    pub fn rest(&mut self) {
        self.current = None;
    }

    fn index_at(&self, position: usize) -> usize {
        self.ends.partition_point(|end| *end <= position)
    }
}

/// The position that follows each tensor's last element.
pub(super) fn ends_of(tensors: &[LazyTensor<'_>]) -> Vec<usize> {
    let ends = tensors.iter().scan(0usize, |end, tensor| {
        *end = end.saturating_add(tensor.len());
        Some(*end)
    });
    ends.collect()
}

impl Cursor for JoinedCursor<'_, '_> {
    fn block(&mut self, elements: Range<usize>) -> Result<Block<'_>> {
        let (index, (tensor, own)) = (self.index_at(elements.start), self.locate(&elements)?);
        let current = match self.current.take().filter(|(current, _)| *current == index) {
            Some(current) => current,
            None => (index, tensor.cursor()?),
        };
        self.current.insert(current).1.block(own)
    }
}
