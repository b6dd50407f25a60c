//! What the changes do to a table's column, in a form that can be applied to a few rows at a time.

use std::ops::Range;

use super::{Changes, Cut, Join, NameOrNumber, Slice};
use crate::base::Result;
use crate::dtype::DType;
use crate::lazy::LazyTensor;
use crate::tensor::{Entry, Outgoing};

/// How much of a table one output has.
#[derive(Clone)]
pub(crate) enum Scope {
    Whole,
    /// All of a folder whose parts will each be written by themselves. This plan only checks the options.
    Folder,
    /// One such part, or a piece of its rows.
    Part {
        /// The rows of the parts before it and of all, which a slice counts.
        among: Option<[usize; 2]>,
        piece: Option<Range<usize>>,
    },
}

/// The changes of shape, for a tensor whose first axis is the rows.
#[derive(Default)]
pub(crate) struct RowChange {
    /// Whether the slice is meant for this tensor, and what it takes of the rows unless that is all.
    pub is_sliced: bool,
    pub rows: Option<Cut>,
    slice: Option<Slice>,
    order: Option<Vec<usize>>,
    row_shape: Option<Vec<usize>>,
}

impl Changes {
    /// Whether each of a table's columns stays one column, with rows along its first axis.
    pub(crate) fn keeps_columns(&self) -> bool {
        let is_first = |axis: &NameOrNumber| matches!(axis, NameOrNumber::Number(0));
        self.join != Some(Join::Stack)
            && !self.unstack
            && (self.fuses.is_empty() && self.splits.is_empty())
            && self.axes.iter().all(|rule| rule.glob.is_none() && is_first(&rule.axis))
    }

    /// Whether they may change a tensor's axes, or their names.
    pub(crate) fn changes_axes(&self) -> bool {
        self.slices() || self.rearranges() || self.dim_names.is_some()
    }

    /// Whether they leave all axes but the first as they are.
    pub(crate) fn only_cuts_rows(&self) -> bool {
        // With one axis, the last is also the first.
        let leaves_rest = |slice: &Slice, shape: &[usize]| {
            let split = Entry::new(DType::U8, shape.into()).and_then(|own| slice.split_first(&own));
            split.is_ok_and(|(_, rest)| rest.is_none())
        };
        let is_of_rows = |slice: &Slice| leaves_rest(slice, &[0]) && leaves_rest(slice, &[0, 0]);
        !self.rearranges() && self.dim_names.is_none() && self.slice.iter().all(is_of_rows)
    }

    pub(crate) fn rearranges(&self) -> bool {
        self.transpose.is_some() || self.reshape.is_some()
    }

    pub(crate) fn slices(&self) -> bool {
        self.slice.is_some()
    }

    pub(crate) fn drops_dim_names(&self) -> bool {
        self.drop_dim_names
    }

    pub(crate) fn cuts_first_axis(&self, tensor: &LazyTensor<'_>) -> Result<bool> {
        let is_chosen =
            self.choice()?.is_none_or(|choice| choice.has(tensor.name().unwrap_or_default()));
        let slice = self
            .slice
            .as_ref()
            .filter(|_| is_chosen)
            .and_then(|all| all.for_axes(tensor.dim_names()));
        slice.map_or(Ok(false), |slice| Ok(slice.split_first(tensor.entry())?.0.is_some()))
    }

    /// What the slice takes of a tensor of one axis, unless that is all. It gives `None` if it isn't meant for one.
    pub(crate) fn row_cut(&self, plain: &LazyTensor<'_>) -> Option<Option<Cut>> {
        let (cut, _) = self.slice.as_ref()?.split_first(plain.entry()).ok()?;
        cut.is_none_or(|cut| cut.len.is_some()).then_some(cut)
    }

    /// The change of a column, and its tensor afterwards. It gives `None` if the first axis would no longer be the rows.
    pub(crate) fn for_column<'a>(
        &self,
        mut tensor: LazyTensor<'a>,
        is_chosen: bool,
    ) -> Result<Option<(RowChange, LazyTensor<'a>)>> {
        let mut change = RowChange::default();
        if is_chosen {
            if let Some(slice) =
                self.slice.as_ref().and_then(|all| all.for_axes(tensor.dim_names()))
            {
                (change.rows, change.slice) = slice.split_first(tensor.entry())?;
                (change.is_sliced, tensor) = (true, tensor.slice(&slice)?);
            }
            change.order = self.axis_order(&tensor)?;
            let rows = tensor.shape().first().copied();
            tensor = self.after_slice(tensor, true)?;
            if change.rows.is_some_and(|cut| cut.len.is_none())
                || change.order.as_ref().is_some_and(|order| order.first() != Some(&0))
                || tensor.shape().first().copied() != rows
            {
                return Ok(None);
            }
            change.row_shape = self.reshape.as_ref().map(|_| tensor.shape()[1..].into());
        }
        let named = match &self.dim_names {
            Some(names) if is_chosen => tensor.with_dim_names(names)?,
            _ if self.drop_dim_names => tensor.without_dim_names(),
            _ => tensor,
        };
        Ok(Some((change, named)))
    }
}

impl RowChange {
    /// Whether it moves or leaves out elements within a row.
    pub fn moves(&self) -> bool {
        self.slice.is_some() || self.order.is_some() || self.row_shape.is_some()
    }

    /// Makes those moves in some rows.
    pub fn apply<'a>(&self, mut rows: LazyTensor<'a>) -> Result<LazyTensor<'a>> {
        if let Some(slice) = &self.slice {
            rows = rows.slice(slice)?;
        }
        if let Some(order) = &self.order {
            rows = rows.transpose(order)?;
        }
        let Some(row_shape) = &self.row_shape else { return Ok(rows) };
        let shape = rows.shape().iter().take(1).chain(row_shape);
        rows.reshape(&Vec::from_iter(shape.map(|len| *len as isize)))
    }
}
