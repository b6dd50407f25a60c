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
        let ends = tensors.iter().scan(0usize, |end, tensor| {
            *end = end.saturating_add(tensor.len());
            Some(*end)
        });
        Self { tensors, ends: ends.collect(), current: None }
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
