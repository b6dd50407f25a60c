//! The changes that a conversion makes to its tensors, in one fixed order.

use std::collections::HashSet;
use std::sync::Arc;

use super::renames::Renames;
use super::{Join, NameOrNumber, Slice};
use crate::base::{Result, error};
use crate::codec::Choice;
use crate::dtype::DType;
use crate::kernels::number::CastMode;
use crate::lazy::LazyTensor;

/// What to do to every tensor of a conversion. The changes are made in the order in which their
/// methods stand here, whatever the order of the calls.
///
/// ```
/// use tensorwire::{CastMode, Changes, DType, open};
///
/// let halve = Changes::new().cast_floats(DType::BF16).cast_mode(CastMode::Round);
/// let tensors = halve.apply(open("samples/model.safetensors")?)?;
/// assert!(tensors.iter().all(|tensor| tensor.dtype() == DType::BF16));
/// # Ok::<(), tensorwire::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Changes {
    /// Without this, every tensor is changed.
    pub(crate) only: Option<Vec<String>>,
    pub(crate) except: Vec<String>,
    pub(super) renames: Renames,
    pub(crate) drop_metadata: Vec<String>,
    pub(super) slice: Option<Slice>,
    pub(super) transpose: Option<Vec<NameOrNumber>>,
    pub(super) drop_dim_names: bool,
    pub(super) reshape: Option<Vec<isize>>,
    cast: Option<DType>,
    cast_floats: Option<DType>,
    cast_mode: CastMode,
    pub(super) splits: Vec<Split>,
    pub(crate) join: Option<Join>,
    pub(super) fuses: Vec<Fuse>,
    pub(super) unstack: bool,
    pub(super) axes: Vec<AxisRule>,
    pub(super) dim_names: Option<Vec<String>>,
}

/// The axis of the tensors whose names match, or of all.
#[derive(Clone, Debug)]
pub(super) struct AxisRule {
    pub glob: Option<String>,
    pub axis: NameOrNumber,
}

#[derive(Clone, Debug)]
pub(super) struct Fuse {
    pub new: String,
    pub olds: Vec<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Split {
    pub old: String,
    /// Each with its length along the axis. Those without one share the rest equally.
    pub parts: Vec<(String, Option<usize>)>,
}

impl Changes {
    /// No changes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Slices, transposes, reshapes, casts and names the axes of only the tensors whose old names match
    /// one of these globs. An empty list changes none. A glob that matches nothing is an error.
    #[cfg(feature = "files")]
    pub fn only(self, globs: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { only: Some(globs.into_iter().map(Into::into).collect()), ..self }
    }

    /// As [`only`](Self::only), for the tensors that match none of these.
    #[cfg(feature = "files")]
    pub fn except(self, globs: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { except: globs.into_iter().map(Into::into).collect(), ..self }
    }

    /// Replaces `old` at the start of a name. Of several calls, the first that fits counts. One that
    /// fits no name is an error.
    pub fn rename(mut self, old: impl Into<String>, new: impl Into<String>) -> Self {
        self.renames.add(old.into(), new.into());
        self
    }

    /// As [`rename`](Self::rename), for each match of a regular expression. `$1` stands for a group.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the pattern is wrong, or lacks a group.
    #[cfg(feature = "files")]
    pub fn rename_regex(mut self, pattern: &str, replacement: &str) -> Result<Self> {
        self.renames.add_pattern(pattern, replacement).map(|()| self)
    }

    /// Leaves out the keys of the metadata that match one of these globs, without a warning.
    #[cfg(feature = "files")]
    pub fn drop_metadata(self, globs: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { drop_metadata: globs.into_iter().map(Into::into).collect(), ..self }
    }

    /// Takes a part of each tensor. An axis that the slice names is cut in every tensor that has it.
    pub fn slice(self, slice: Slice) -> Self {
        Self { slice: Some(slice), ..self }
    }

    /// Puts the axes in this order. Each is a number, which may be negative, or else a name.
    pub fn transpose(self, axes: impl IntoIterator<Item = impl Into<NameOrNumber>>) -> Self {
        Self { transpose: Some(axes.into_iter().map(Into::into).collect()), ..self }
    }

    /// Removes the dimension names.
    pub fn drop_dim_names(self, drop_dim_names: bool) -> Self {
        Self { drop_dim_names, ..self }
    }

    /// See [`Tensor::reshape`](crate::Tensor::reshape). Named axes must be dropped or named anew.
    pub fn reshape(self, sizes: &[isize]) -> Self {
        Self { reshape: Some(sizes.into()), ..self }
    }

    /// Casts every tensor, but those that [`cast_floats`](Self::cast_floats) does.
    pub fn cast(self, dtype: DType) -> Self {
        Self { cast: Some(dtype), ..self }
    }

    /// Casts the tensors of a floating-point dtype. In a PyTorch file it narrows no 0-d tensor, and no `step` of one element.
    pub fn cast_floats(self, dtype: DType) -> Self {
        Self { cast_floats: Some(dtype), ..self }
    }

    /// Sets the mode of those casts, which are exact by default.
    pub fn cast_mode(self, cast_mode: CastMode) -> Self {
        Self { cast_mode, ..self }
    }

    /// Splits each tensor that has `old` as a whole part of its name, as `qkv` is of `h.0.qkv.weight`. Each new part comes
    /// with its length along the [`axis`](Self::axis). Those without one share the rest equally.
    pub fn split(
        mut self,
        old: impl Into<String>,
        parts: impl IntoIterator<Item = (impl Into<String>, Option<usize>)>,
    ) -> Self {
        let parts = parts.into_iter().map(|(new, len)| (new.into(), len)).collect();
        self.splits.push(Split { old: old.into(), parts });
        self
    }

    /// Joins the tensors of each name, which every input must have. Those without one are a group too.
    pub fn join(self, join: Join) -> Self {
        Self { join: Some(join), ..self }
    }

    /// The reverse of [`split`](Self::split): joins, in this order, the tensors whose names differ only in these parts.
    pub fn fuse(
        mut self,
        new: impl Into<String>,
        olds: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.fuses.push(Fuse { new: new.into(), olds: olds.into_iter().map(Into::into).collect() });
        self
    }

    /// Sets the axis of splitting, joining, fusing and unstacking, which is the first by default. It is a number, which
    /// may be negative, or a name.
    ///
    /// Of several calls, the first that fits a tensor counts. A tensor that none fits is not joined or unstacked: it must
    /// be equal in all inputs, and is given once.
    pub fn axis(mut self, axis: impl Into<NameOrNumber>) -> Self {
        self.axes.push(AxisRule { glob: None, axis: axis.into() });
        self
    }

    /// As [`axis`](Self::axis), for the tensors whose old or new names match the glob.
    #[cfg(feature = "files")]
    pub fn axis_for(mut self, glob: impl Into<String>, axis: impl Into<NameOrNumber>) -> Self {
        self.axes.push(AxisRule { glob: Some(glob.into()), axis: axis.into() });
        self
    }

    /// Gives one tensor for each position of an axis.
    pub fn unstack(self, unstack: bool) -> Self {
        Self { unstack, ..self }
    }

    /// Names the axes of the result. An empty name leaves its axis unnamed.
    pub fn dim_names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { dim_names: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Refuses changes that no tensors could take.
    pub(super) fn check(&self) -> Result<()> {
        fn is_valid(whole: &str, parts: Vec<&String>) -> bool {
            let are_distinct = HashSet::<_>::from_iter(&parts).len() == parts.len();
            let are_named = !whole.is_empty() && parts.iter().all(|name| !name.is_empty());
            parts.len() > 1 && are_distinct && are_named
        }
        let can_fuse = |fuse: &Fuse| is_valid(&fuse.new, fuse.olds.iter().collect());
        let can_split =
            |split: &Split| is_valid(&split.old, split.parts.iter().map(|(new, _)| new).collect());
        let changes_rank = self.unstack || self.join == Some(Join::Stack);
        if !self.fuses.iter().all(can_fuse) || !self.splits.iter().all(can_split) {
            Err(error!(
                InvalidArgument,
                "fusing and splitting take a name, and two or more parts of different names"
            ))
        } else if changes_rank && self.fuses_or_splits() {
            Err(error!(
                InvalidArgument,
                "stacking and unstacking renumber the axes, so fuse or split in a step of its own"
            ))
        } else {
            Ok(())
        }
    }

    /// The slice, if it has an entry for one of the tensor's axes.
    pub(super) fn slice_for(&self, tensor: &LazyTensor<'_>) -> Option<Slice> {
        self.slice.as_ref()?.for_axes(tensor.dim_names())
    }

    /// The tensor after the transposition and the reshape.
    pub(super) fn rearranged<'a>(&self, mut tensor: LazyTensor<'a>) -> Result<LazyTensor<'a>> {
        if let Some(order) = self.axis_order(&tensor)? {
            tensor = tensor.transpose(&order)?;
        }
        if self.reshape.is_some() && self.replaces_dim_names(true) {
            tensor = tensor.without_dim_names();
        }
        if let Some(sizes) = &self.reshape {
            tensor = tensor.reshape(sizes)?;
        }
        Ok(tensor)
    }

    pub(super) fn axis_order(&self, tensor: &LazyTensor<'_>) -> Result<Option<Vec<usize>>> {
        let Some(axes) = &self.transpose else { return Ok(None) };
        // As in xarray, a tensor whose axes are all named takes the order of those that it has.
        let has_all_names = tensor.dim_names().all(|name| name.is_some());
        let is_its_own = |axis: &&NameOrNumber| match axis {
            NameOrNumber::Name(name) if has_all_names && axes.len() > tensor.rank() => {
                tensor.axis(name).is_ok()
            }
            _ => true,
        };
        axes.iter()
            .filter(is_its_own)
            .map(|axis| axis.axis_of(tensor))
            .collect::<Result<_>>()
            .map(Some)
    }

    pub(crate) fn with_cast<'a>(&self, tensor: LazyTensor<'a>) -> Result<LazyTensor<'a>> {
        match self.cast_floats.filter(|_| tensor.dtype().is_float()).or(self.cast) {
            Some(dtype) => tensor.cast_with(dtype, self.cast_mode),
            None => Ok(tensor),
        }
    }

    /// Whether [`cast_floats`](Self::cast_floats) gives this dtype fewer bits.
    pub(super) fn narrows_float(&self, dtype: DType) -> bool {
        dtype.is_float() && self.cast_floats.is_some_and(|new| new.bits() < dtype.bits())
    }

    /// Whether a tensor's own dimension names are missing from the result.
    pub(super) fn replaces_dim_names(&self, is_chosen: bool) -> bool {
        self.drop_dim_names || (is_chosen && self.dim_names.is_some())
    }

    /// This is the last change, so that the others can still find an axis by its old name.
    pub(super) fn with_final_dim_names<'a>(
        &self,
        tensor: LazyTensor<'a>,
        is_chosen: bool,
    ) -> Result<LazyTensor<'a>> {
        match &self.dim_names {
            Some(names) if is_chosen => tensor.with_dim_names(names),
            _ if self.drop_dim_names => Ok(tensor.without_dim_names()),
            _ => Ok(tensor),
        }
    }

    pub(super) fn fuses_or_splits(&self) -> bool {
        !self.fuses.is_empty() || !self.splits.is_empty()
    }

    /// Whether each tensor gives one tensor, of the same name.
    pub(crate) fn keeps_names(&self) -> bool {
        let regroups = self.join.is_some() || self.unstack || self.fuses_or_splits();
        !regroups && self.renames.texts().is_empty()
    }

    /// The dtype that floats get.
    pub(crate) fn float_dtype(&self) -> Option<DType> {
        self.cast_floats.or(self.cast)
    }

    /// Whether they have a name or a glob, which is an error if it fits nothing.
    pub(crate) fn name_something(&self) -> bool {
        self.slice.as_ref().is_some_and(|slice| slice.names().next().is_some())
            || self.only.is_some()
            || !self.except.is_empty()
            || !self.renames.texts().is_empty()
            || !self.axes.is_empty()
            || self.fuses_or_splits()
    }

    pub(crate) fn casts(&self) -> bool {
        self.cast.or(self.cast_floats).is_some()
    }

    /// The tensors that are changed, unless that is all.
    pub(crate) fn choice(&self) -> Result<Option<Arc<Choice>>> {
        Choice::new(self.only.as_deref(), &self.except)
    }

    /// Whether a stack gets each tensor's elements as they are, along the first axis.
    pub(super) fn only_stacks(&self) -> bool {
        !self.slices() && !self.rearranges() && !self.casts() && self.axes.is_empty()
    }
}
