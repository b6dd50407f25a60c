//! A tensor on its way through the changes.

use crate::base::{Error, Result, error};
use crate::lazy::LazyTensor;
use crate::tensor::Outgoing;

#[derive(Clone)]
pub(super) struct Passing<'a> {
    pub tensor: LazyTensor<'a>,
    /// Its name before any renaming.
    pub old_name: String,
    /// Its place among the tensors that have come, for messages.
    pub index: usize,
    /// Whether `only` and `except` let the changes apply to it.
    pub is_chosen: bool,
    /// Whether its dimension names will be dropped or replaced in the end.
    pub loses_dim_names: bool,
}

impl<'a> Passing<'a> {
    pub fn with(&self, tensor: LazyTensor<'a>) -> Self {
        Self { tensor, ..self.clone() }
    }

    pub fn name(&self) -> &str {
        self.tensor.name().unwrap_or_default()
    }

    pub fn locate(&self, error: Error) -> Error {
        self.tensor.locate_as(self.index, error)
    }

    /// Whether the tensor has one axis, and is named after it.
    pub fn is_coordinate(&self) -> bool {
        let own_name = self.old_name.rsplit('/').next();
        self.tensor.rank() == 1 && self.tensor.dim_names().eq([own_name])
    }

    /// Whether it is a 0-d tensor, or a count of steps that has one element. Others of one element may be biases.
    pub fn is_scalar(&self) -> bool {
        let last_part = self.name().rsplit(['.', '/']).next().unwrap_or_default();
        self.tensor.rank() == 0 || (self.tensor.len() == 1 && last_part.contains("step"))
    }

    /// The tensor, ready to be joined to `first`. Dimension names that the result won't have need not agree, so it then
    /// takes those of `first`. Its own must not show that its axes are in another order.
    pub fn to_join_with(&self, first: &Self) -> Result<LazyTensor<'a>> {
        let (theirs, own) = (first.tensor.entry(), self.tensor.entry());
        if !(self.loses_dim_names && first.loses_dim_names) || own.rank() != theirs.rank() {
            return Ok(self.tensor.clone());
        }
        let has_moved = |(was, is): (Option<&str>, Option<&str>)| {
            was != is && is.is_some_and(|name| theirs.axes_named(name).next().is_some())
        };
        if theirs.dim_names().zip(own.dim_names()).any(has_moved) {
            let [theirs, own] = [theirs, own].map(|entry| entry.shown_dim_names());
            return Err(self.locate(error!(
                InvalidArgument,
                "its axes are {own}, and those of the first tensor that it is joined to {theirs}"
            )));
        }
        self.tensor.clone().with_dim_names(theirs.dim_names().map(Option::unwrap_or_default))
    }
}
