//! Tensors that differ only in their shapes and elements, such as the frames of a video. A table
//! gives each a row, and so needs to keep nothing else of any.

use crate::base::{EncodeOptions, Result, Rows, error, reserve};
use crate::lazy::{Concatenation, LazyTensor};
use crate::tensor::{Entry, Outgoing};

/// The shapes of a column's rows.
#[derive(Default)]
pub(crate) struct RowShapes {
    rank: usize,
    count: usize,
    /// One shape while all the rows have that, and else the shape of each row, end to end.
    lens: Vec<usize>,
}

impl RowShapes {
    /// All the shapes have one rank.
    pub fn push(&mut self, shape: &[usize]) -> Result<()> {
        if self.count == 0 {
            (self.rank, self.lens) = (shape.len(), shape.into());
        } else if !self.are_equal() || self.lens != shape {
            let missing = self.count * self.rank - self.lens.len();
            reserve(&mut self.lens, missing + self.rank)?;
            (0..missing / self.rank).for_each(|_| self.lens.extend_from_within(..self.rank));
            self.lens.extend(shape);
        }
        self.count += 1;
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn are_equal(&self) -> bool {
        self.lens.len() == self.rank
    }

    pub fn get(&self, row: usize) -> &[usize] {
        &self.lens[if self.are_equal() { 0 } else { row * self.rank }..][..self.rank]
    }

    /// The length of each axis on which all the rows agree.
    pub fn common(&self) -> Vec<Option<usize>> {
        let common = |(axis, len): (usize, &usize)| {
            self.lens.iter().skip(axis).step_by(self.rank).all(|other| other == len).then_some(*len)
        };
        self.get(0).iter().enumerate().map(common).collect()
    }
}

pub(crate) struct Frames<'a> {
    pub first: LazyTensor<'a>,
    pub shapes: RowShapes,
    pub elements: Concatenation<'a>,
}

impl<'a> Frames<'a> {
    /// The tensors as frames, if they are that and the options make rows of them.
    pub fn of(tensors: &[LazyTensor<'a>], options: &EncodeOptions) -> Result<Option<Self>> {
        let Some(first) = tensors.first().filter(|first| Self::are_rows(first, options)) else {
            return Ok(None);
        };
        let (shapes, elements) = Default::default();
        let mut frames = Self { first: first.clone(), shapes, elements };
        if !tensors.iter().all(|tensor| frames.fits(tensor)) {
            return Ok(None);
        }
        tensors.iter().try_for_each(|tensor| frames.push(tensor.clone()))?;
        Ok(Some(frames))
    }

    /// Whether several tensors that are like this one, also in name, become the rows of a column.
    pub fn are_rows(first: &LazyTensor<'_>, options: &EncodeOptions) -> bool {
        match options.rows {
            Some(rows) => rows == Rows::Tensors,
            // Whoever says what to do about repeated names doesn't mean them as frames.
            None => options.on_duplicate.is_none() || first.name().is_none(),
        }
    }

    pub fn fits(&self, tensor: &LazyTensor<'_>) -> bool {
        let (first, metadata) = (&self.first, tensor.metadata());
        (tensor.dtype(), tensor.name()) == (first.dtype(), first.name())
            && tensor.dim_names().eq(first.dim_names())
            && (std::ptr::eq(metadata, first.metadata()) || metadata == first.metadata())
    }

    pub fn push(&mut self, tensor: LazyTensor<'a>) -> Result<()> {
        self.shapes.push(tensor.shape())?;
        self.elements.push(tensor)?;
        self.elements.compact()
    }

    /// Makes a tensor of each frame again.
    pub fn into_tensors(self) -> Result<Vec<LazyTensor<'a>>> {
        let mut lens = (0..self.shapes.count()).map(|row| self.shapes.get(row).iter().product());
        let total = lens
            .try_fold(0usize, usize::checked_add)
            .ok_or_else(|| error!(LimitExceeded, "the tensors have too many elements"))?;
        let all = LazyTensor::computed(
            Entry::new(self.first.dtype(), [total][..].into())?,
            self.elements,
        );
        let mut offset = 0;
        let frame = |row| {
            let entry = self.first.entry().with_elements(all.dtype(), self.shapes.get(row))?;
            let frame = all.viewed(entry, offset);
            offset += frame.layout().byte_len();
            Ok(frame)
        };
        (0..self.shapes.count()).map(frame).collect()
    }
}
