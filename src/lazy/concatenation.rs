//! Any number of tensors end to end, in memory that doesn't grow with the number of small ones.

use std::io::Write;
use std::sync::{Arc, OnceLock};

use super::joined::ends_of;
use super::{Backing, Cursor, JoinedCursor, LazyTensor, Source, spooled_variable};
use crate::base::{Result, push};
use crate::store::Spool;
use crate::tensor::Entry;
use crate::tensor::elements::Elements;

/// Once this many small tensors have come in a row, they are read and kept as one.
pub(crate) const MAX_LOOSE_TENSORS: usize = 4096;
const SMALL_BYTES: usize = 16 << 10;

/// The tensors have one dtype. Their elements follow one another in row-major order.
#[derive(Default)]
pub(crate) struct Concatenation<'a> {
    parts: Vec<LazyTensor<'a>>,
    /// How many of the last parts are small, and not yet spooled together.
    loose: usize,
    /// The position that follows each part, once it is asked for.
    ends: OnceLock<Vec<usize>>,
}

impl<'a> Concatenation<'a> {
    /// Keeps the tensor as it is, and so reads nothing.
    pub fn push(&mut self, tensor: LazyTensor<'a>) -> Result<()> {
        self.loose = if tensor.layout().byte_len() <= SMALL_BYTES { self.loose + 1 } else { 0 };
        push(&mut self.parts, tensor)
    }

    /// Spools the last parts together, if there are many small ones.
    pub fn compact(&mut self) -> Result<()> {
        if self.loose < MAX_LOOSE_TENSORS {
            return Ok(());
        }
        let loose = self.parts.split_off(self.parts.len() - std::mem::take(&mut self.loose));
        let (dtype, len) = (loose[0].dtype(), loose.iter().map(LazyTensor::len).sum());
        let entry = Entry::new(dtype, [len][..].into())?;
        let cursor: &mut dyn Cursor = &mut JoinedCursor::new(&loose);
        self.parts.push(if dtype.width().is_some() {
            let mut spool = Spool::default();
            cursor.for_each(0..len, |block| Ok(spool.write_all(block.bytes())?))?;
            LazyTensor::stored(entry, spool.finish()?)?
        } else {
            let elements = Elements::Variable(Arc::new(spooled_variable(cursor, 0..len, dtype)?));
            LazyTensor::new(entry, Backing::Ready(elements))
        });
        Ok(())
    }

    /// The tensors, if they are still the `count` that were pushed.
    pub fn as_pushed(&self, count: usize) -> Option<&[LazyTensor<'a>]> {
        Some(&self.parts[..]).filter(|parts| parts.len() == count)
    }

    pub fn into_parts(self) -> Vec<LazyTensor<'a>> {
        self.parts
    }
}

impl Source for Concatenation<'_> {
    fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        Ok(Box::new(JoinedCursor::new(&self.parts)))
    }

    /// Each part starts at a cut, so the files of a folder are read side by side.
    fn next_cut(&self, position: usize) -> Option<usize> {
        let ends = self.ends.get_or_init(|| ends_of(&self.parts));
        let index = ends.partition_point(|end| *end < position);
        let (part, end) = self.parts.get(index).zip(ends.get(index))?;
        let start = end - part.len();
        (!part.is_remote()).then(|| part.next_cut(position - start).map_or(*end, |cut| start + cut))
    }

    fn inputs(&self) -> &[LazyTensor<'_>] {
        &self.parts
    }

    fn place_bytes(&self) -> usize {
        self.parts.iter().map(LazyTensor::place_bytes).max().unwrap_or(0)
    }
}
