//! What the changes do to a table's column, in a form that can be applied to a few rows at a time.

use super::{Changes, Cut, Join, NameOrNumber, Slice};
use crate::base::Result;
use crate::dtype::DType;
use crate::lazy::LazyTensor;
use crate::tensor::{Entry, Outgoing};

/// The changes of shape, for a tensor whose first axis is the rows.
#[derive(Default)]
pub(crate) struct RowChange {
    /// Whether the slice is meant for this tensor.
    pub is_sliced: bool,
    /// What the slice takes of the rows, unless that is all.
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
            && !self.fuses_or_splits()
            && self.axes.iter().all(|rule| rule.glob.is_none() && is_first(&rule.axis))
    }

    /// Whether they may change a tensor's axes, or their names.
    pub(crate) fn changes_axes(&self) -> bool {
        self.slices() || self.rearranges() || self.dim_names.is_some()
    }

    /// Whether they leave all axes but the first as they are.
    pub(crate) fn only_cuts_rows(&self) -> bool {
        // A slice of the last axis cuts the rows of a column of one axis, so two ranks are tried.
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
        let name = tensor.name().unwrap_or_default();
        let is_chosen = self.choice()?.is_none_or(|choice| choice.has(name));
        match self.slice_for(tensor) {
            Some(slice) if is_chosen => Ok(slice.split_first(tensor.entry())?.0.is_some()),
            _ => Ok(false),
        }
    }

    /// What the slice takes of a tensor of one axis, unless that is all. The outer `None` means that the slice
    /// doesn't fit such a tensor, or drops its axis.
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
            if let Some(slice) = self.slice_for(&tensor) {
                (change.rows, change.slice) = slice.split_first(tensor.entry())?;
                (change.is_sliced, tensor) = (true, tensor.slice(&slice)?);
            }
            change.order = self.axis_order(&tensor)?;
            let rows = tensor.shape().first().copied();
            tensor = self.with_cast(self.rearranged(tensor)?)?;
            if change.rows.is_some_and(|cut| cut.len.is_none())
                || change.order.as_ref().is_some_and(|order| order.first() != Some(&0))
                || tensor.shape().first().copied() != rows
            {
                return Ok(None);
            }
            change.row_shape = self.reshape.as_ref().map(|_| tensor.shape()[1..].into());
        }
        Ok(Some((change, self.with_final_dim_names(tensor, is_chosen)?)))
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
