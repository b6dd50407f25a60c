//! The changes that a conversion makes to its tensors, in one fixed order.

use std::collections::HashMap;

use super::join::Joiner;
use super::renames::Renames;
use super::{Join, Slice};
use crate::base::{Limits, Result, Warnings, error, push};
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
    renames: Renames,
    slice: Option<Slice>,
    transpose: Option<Vec<String>>,
    drop_dim_names: bool,
    reshape: Option<Vec<isize>>,
    cast: Option<DType>,
    cast_floats: Option<DType>,
    cast_mode: CastMode,
    pub(crate) join: Option<Join>,
    unstack: bool,
    dim_names: Option<Vec<String>>,
}

impl Changes {
    /// No changes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces `old` at the start of a name. Of several calls, the first that fits counts.
    pub fn rename(mut self, old: impl Into<String>, new: impl Into<String>) -> Self {
        self.renames.add(old.into(), new.into());
        self
    }

    /// Takes a part of each tensor.
    pub fn slice(self, slice: Slice) -> Self {
        Self { slice: Some(slice), ..self }
    }

    /// Puts the axes in this order. Each is a name, or else a number, which may be negative.
    pub fn transpose(self, axes: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { transpose: Some(axes.into_iter().map(|axis| axis.to_string()).collect()), ..self }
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

    /// Casts the tensors of a floating-point dtype.
    pub fn cast_floats(self, dtype: DType) -> Self {
        Self { cast_floats: Some(dtype), ..self }
    }

    /// Sets the mode of those casts, which are exact by default.
    pub fn cast_mode(self, cast_mode: CastMode) -> Self {
        Self { cast_mode, ..self }
    }

    /// Joins the tensors of each name. Those without one are a group too.
    pub fn join(self, join: Join) -> Self {
        Self { join: Some(join), ..self }
    }

    /// Gives one tensor for each position of the first axis.
    pub fn unstack(self, unstack: bool) -> Self {
        Self { unstack, ..self }
    }

    /// Names the axes of the result. An empty name leaves its axis unnamed.
    pub fn dim_names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { dim_names: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Plans the changes for these tensors.
    ///
    /// # Errors
    ///
    /// Those of the tensors, and of the operations, with the tensor that they are about.
    pub fn apply<'a>(
        &self,
        tensors: impl IntoIterator<Item = Result<LazyTensor<'a>>>,
    ) -> Result<Vec<LazyTensor<'a>>> {
        let (mut pass, mut changed) = (self.start(Limits::new()), Vec::new());
        tensors
            .into_iter()
            .try_for_each(|tensor| pass.take(tensor?, &mut |tensor| push(&mut changed, tensor)))?;
        pass.finish(&mut |tensor| push(&mut changed, tensor))?;
        Ok(changed)
    }

    pub(crate) fn start<'a>(&self, limits: Limits) -> Pass<'_, 'a> {
        Pass { changes: self, limits, groups: Vec::new(), places: HashMap::new(), count: 0 }
    }

    fn before_join<'a>(&self, mut tensor: LazyTensor<'a>) -> Result<LazyTensor<'a>> {
        if let Some(name) = self.renames.apply(tensor.name().unwrap_or_default()) {
            tensor = tensor.with_name(name);
        }
        if let Some(slice) = &self.slice {
            tensor = tensor.slice(slice)?;
        }
        if let Some(axes) = &self.transpose {
            tensor = tensor.transpose(
                &axes.iter().map(|axis| axis_of(&tensor, axis)).collect::<Result<Vec<_>>>()?,
            )?;
        }
        if self.drop_dim_names || self.dim_names.is_some() {
            tensor = tensor.without_dim_names();
        }
        if let Some(sizes) = &self.reshape {
            tensor = tensor.reshape(sizes)?;
        }
        match self.cast_floats.filter(|_| tensor.dtype().is_float()).or(self.cast) {
            Some(dtype) => tensor.cast_with(dtype, self.cast_mode),
            None => Ok(tensor),
        }
    }
}

fn axis_of(tensor: &LazyTensor<'_>, text: &str) -> Result<usize> {
    let (by_name, rank) = (tensor.axis(text), tensor.rank() as isize);
    match text.parse::<isize>().ok().filter(|_| by_name.is_err()) {
        Some(axis) if (-rank..rank).contains(&axis) => Ok(axis.rem_euclid(rank) as usize),
        Some(axis) => Err(error!(InvalidArgument, "there is no axis {axis} among {rank}")),
        None => by_name,
    }
}

/// Changes tensors as they come, and gives each to `emit` as soon as it can.
pub(crate) struct Pass<'c, 'a> {
    changes: &'c Changes,
    limits: Limits,
    /// The tensors of each name, if they are to be joined.
    groups: Vec<Joiner<'a>>,
    places: HashMap<Option<String>, usize>,
    count: usize,
}

type Emit<'e, 'a> = &'e mut dyn FnMut(LazyTensor<'a>) -> Result<()>;

impl<'a> Pass<'_, 'a> {
    pub fn take(&mut self, original: LazyTensor<'a>, emit: Emit<'_, 'a>) -> Result<()> {
        let tensor = self
            .changes
            .before_join(original.clone())
            .map_err(|error| original.locate_as(self.count, error))?;
        self.count += 1;
        let Some(join) = self.changes.join else {
            return self.after_join(tensor, self.count - 1, emit);
        };
        let place = *self.places.entry(tensor.name().map(Into::into)).or_insert(self.groups.len());
        if place == self.groups.len() {
            push(&mut self.groups, Joiner::new(&tensor, join, 0))?;
        }
        self.groups[place].push(&tensor)?;
        self.groups[place].compact()
    }

    pub fn finish(mut self, emit: Emit<'_, 'a>) -> Result<Warnings> {
        let mut warnings = Warnings::default();
        for (index, group) in std::mem::take(&mut self.groups).into_iter().enumerate() {
            warnings.extend(group.warnings.as_slice());
            self.after_join(group.finish()?, index, emit)?;
        }
        Ok(warnings)
    }

    fn after_join(&self, tensor: LazyTensor<'a>, index: usize, emit: Emit<'_, 'a>) -> Result<()> {
        let locate = |error| tensor.locate_as(index, error);
        let mut emit_named = |result: LazyTensor<'a>| match &self.changes.dim_names {
            Some(names) => emit(result.with_dim_names(names).map_err(locate)?),
            None => emit(result),
        };
        if !self.changes.unstack {
            return emit_named(tensor.clone());
        }
        tensor
            .unstack_within(0, self.limits)
            .map_err(locate)?
            .try_for_each(|part| emit_named(part?))
    }
}
