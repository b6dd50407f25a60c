//! Several tensors as one, and one as several.

use std::sync::Arc;

use crate::base::{
    Limits, MemoryOrder, PerAxis, Quoted, Remedy, Result, WarningKind, Warnings, error,
    reserved_vec,
};
use crate::lazy::{Concatenation, Interleaved, LazyTensor};
use crate::tensor::meaning::{ENUM, MEANING_KEYS, PACKING_KEYS, PALETTE};
use crate::tensor::{Metadata, Outgoing, Tensor};

/// About the memory that a tensor takes besides its elements.
const BYTES_A_TENSOR: usize = 256;

impl Tensor<'_> {
    /// The tensors end to end along an axis, in one copy. It has the first one's name, and the
    /// metadata that all agree on.
    ///
    /// ```
    /// use tensorwire::Tensor;
    ///
    /// let rows = [Tensor::from_vec(&[2], vec![1u8, 2])?, Tensor::from_vec(&[2], vec![3u8, 4])?];
    /// assert_eq!(Tensor::concat(&rows, 0)?.shape(), [4]);
    /// assert_eq!(Tensor::stack(&rows, 1)?.to_vec::<u8>()?, [1, 3, 2, 4]);
    /// assert_eq!(Tensor::stack(&rows, 0)?.unstack(0)?, rows);
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if there are none, or if two differ in
    /// dtype, dimension names, another axis or what their numbers mean, such as `scale_factor`; [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
    pub fn concat(tensors: &[Self], axis: usize) -> Result<Self> {
        LazyTensor::concat(&Vec::from_iter(tensors.iter().map(Self::lazy)), axis)?.load()
    }

    /// As [`concat`](Self::concat), along a new axis at this place.
    ///
    /// # Errors
    ///
    /// The same as there.
    pub fn stack(tensors: &[Self], axis: usize) -> Result<Self> {
        LazyTensor::stack(&Vec::from_iter(tensors.iter().map(Self::lazy)), axis)?.load()
    }

    /// A [view](Self::index) for each position of an axis.
    ///
    /// # Errors
    ///
    /// Those of [`LazyTensor::unstack`].
    pub fn unstack(&self, axis: usize) -> Result<Vec<Self>> {
        let views = self.lazy().unstack(axis)?;
        let mut tensors = reserved_vec(views.len())?;
        for view in views {
            tensors.push(view?.load()?);
        }
        Ok(tensors)
    }
}

impl<'a> LazyTensor<'a> {
    /// Plans [`Tensor::concat`].
    ///
    /// # Errors
    ///
    /// The same as there.
    pub fn concat(tensors: &[Self], axis: usize) -> Result<Self> {
        Joiner::join_all(tensors, Join::Concat, axis, &mut Warnings::default())
    }

    /// Plans [`Tensor::stack`].
    ///
    /// # Errors
    ///
    /// The same as there.
    pub fn stack(tensors: &[Self], axis: usize) -> Result<Self> {
        Joiner::join_all(tensors, Join::Stack, axis, &mut Warnings::default())
    }

    /// A view for each position of an axis. Elements that can only be read in order are spooled now.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if there is no such axis, and
    /// [`LimitExceeded`](crate::ErrorKind::LimitExceeded) if so many small tensors would be more
    /// than the default limit on expansion.
    pub fn unstack(
        &self,
        axis: usize,
    ) -> Result<impl ExactSizeIterator<Item = Result<Self>> + use<'a>> {
        self.unstack_within(axis, Limits::new())
    }

    pub(super) fn unstack_within(
        &self,
        axis: usize,
        limits: Limits,
    ) -> Result<impl ExactSizeIterator<Item = Result<Self>> + use<'a>> {
        let len = self.shape()[self.existing(axis)?];
        limits.check_expansion(self.layout().byte_len(), len.saturating_mul(BYTES_A_TENSOR))?;
        // Each view must be read without reading the others.
        let are_runs = self.shape()[..axis].iter().all(|len| *len == 1)
            && self.dtype().width().is_some()
            && self.layout().order() == MemoryOrder::RowMajor;
        let is_cheap = are_runs && self.is_valid_unread();
        let tensor = if is_cheap { self.clone() } else { self.materialized()? };
        Ok((0..len).map(move |index| tensor.index(axis, index as isize)))
    }
}

/// How the tensors of one name become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Join {
    /// Along their first axis.
    Concat,
    /// Along a new first axis.
    Stack,
}

/// Joins tensors as they come. The axis is moved to the front, where the tensors simply follow one
/// another, and back at the end.
pub(crate) struct Joiner<'a> {
    join: Join,
    axis: usize,
    first: LazyTensor<'a>,
    parts: Concatenation<'a>,
    count: usize,
    /// The length of the joined axis so far.
    len: usize,
    /// The metadata that all the tensors agree on.
    metadata: Option<Arc<Metadata>>,
    /// Names the keys that were left out of that.
    warnings: Warnings,
}

impl<'a> Joiner<'a> {
    /// `first` is still to be [pushed](Self::push).
    pub fn new(first: &LazyTensor<'a>, join: Join, axis: usize) -> Self {
        let (parts, count, len, warnings) = Default::default();
        let metadata = first.entry().shared_metadata().cloned();
        Self { join, axis, first: first.clone(), parts, count, len, metadata, warnings }
    }

    pub fn join_all(
        tensors: &[LazyTensor<'a>],
        join: Join,
        axis: usize,
        warnings: &mut Warnings,
    ) -> Result<LazyTensor<'a>> {
        let first = tensors
            .first()
            .ok_or_else(|| error!(InvalidArgument, "there are no tensors to join"))?;
        let mut joiner = Self::new(first, join, axis);
        tensors.iter().try_for_each(|tensor| joiner.push(tensor))?;
        joiner.finish(warnings)
    }

    pub fn push(&mut self, tensor: &LazyTensor<'a>) -> Result<()> {
        self.check_alike(tensor)?;
        let part = self.with_axis_first(tensor).map_err(|error| tensor.locate(error))?;
        (self.count, self.len) = (self.count + 1, self.len.saturating_add(part.shape()[0]));
        self.keep_common(tensor.metadata());
        self.parts.push(part)
    }

    /// Stacks each row of `rows`. They must be like the tensor that was pushed last, and the axis must be the first.
    pub fn push_rows(&mut self, rows: LazyTensor<'a>) -> Result<()> {
        let len = rows.shape()[0];
        (self.count, self.len) = (self.count + len, self.len.saturating_add(len));
        if len == 0 { Ok(()) } else { self.parts.push(rows) }
    }

    pub fn name(&self) -> Option<&str> {
        self.first.name()
    }

    /// See [`Concatenation::compact`].
    pub fn compact(&mut self) -> Result<()> {
        self.parts.compact()
    }

    pub fn finish(self, warnings: &mut Warnings) -> Result<LazyTensor<'a>> {
        warnings.extend(self.warnings.as_slice());
        let first = self.with_axis_first(&self.first)?;
        let mut shape = PerAxis::from(first.shape());
        shape[0] = self.len;
        let mut entry = first.entry().with_elements(first.dtype(), &shape)?;
        entry.relabel(|labels| {
            labels.metadata = self.metadata.clone().filter(|all| !all.is_empty())
        });
        let back: PerAxis<usize> =
            (1..=self.axis).chain([0]).chain(self.axis + 1..first.rank()).collect();
        let interleaved = self.interleaved(&back);
        let joined = first.derived(entry, self.parts).with_origin(None).transpose(&back)?;
        Ok(match interleaved {
            Some(source) => joined.derived(joined.entry().gathered(), source),
            None => joined,
        })
    }

    /// A quicker source for a join along an inner axis, if there is one. `back` gives a part its own order of axes again.
    fn interleaved(&self, back: &[usize]) -> Option<Interleaved<'a>> {
        let parts = self.parts.as_pushed(self.count).filter(|_| self.axis > 0)?;
        let parts: Result<Vec<_>> = parts.iter().map(|part| part.transpose(back)).collect();
        Interleaved::new(parts.ok()?, self.axis)
    }

    fn with_axis_first(&self, tensor: &LazyTensor<'a>) -> Result<LazyTensor<'a>> {
        let tensor = match self.join {
            Join::Concat => tensor.existing(self.axis).map(|_| tensor.clone())?,
            Join::Stack => tensor.insert_axis(self.axis)?,
        };
        let others = (0..tensor.rank()).filter(|other| *other != self.axis);
        tensor.transpose(&[self.axis].into_iter().chain(others).collect::<PerAxis<_>>())
    }

    fn keep_common(&mut self, own: &Metadata) {
        // The tensors of one input may share one large map.
        if std::ptr::eq(own, self.first.metadata()) || own == self.first.metadata() {
            return;
        }
        let common = Arc::make_mut(self.metadata.get_or_insert_default());
        // The tensors mean the same, however they spell it.
        let is_meaning = |key: &str| MEANING_KEYS.contains(&key);
        common.retain(|key, value| is_meaning(key) || own.get(key) == Some(value));
        let keys = self.first.metadata().keys().chain(own.keys());
        self.warnings.add_about(
            WarningKind::MetadataLeftOut,
            keys.filter(|key| !common.contains_key(*key) && !is_meaning(key)),
        );
    }

    pub fn check_alike(&self, tensor: &LazyTensor<'_>) -> Result<()> {
        let (first, free_axis) = (&self.first, (self.join == Join::Concat).then_some(self.axis));
        let mut axes = first.shape().iter().zip(tensor.shape()).enumerate();
        let (what, a, b) = if tensor.dtype() != first.dtype() {
            ("dtypes", first.dtype().to_string(), tensor.dtype().to_string())
        } else if tensor.rank() != first.rank()
            || axes.any(|(axis, (a, b))| a != b && Some(axis) != free_axis)
        {
            ("shapes", format!("{:?}", first.shape()), format!("{:?}", tensor.shape()))
        } else if !tensor.dim_names().eq(first.dim_names()) {
            ("dimension names", first.entry().shown_dim_names(), tensor.entry().shown_dim_names())
        } else if let Some((key, difference)) =
            first.entry().meaning().difference(tensor.entry().meaning())
        {
            let (a, b) = (place(first, 0), place(tensor, self.count));
            let error = error!(
                InvalidArgument,
                "{a} and {b} can't be joined, since they differ in {difference}"
            );
            return Err(if PACKING_KEYS.contains(&key) && first.dtype().is_real() {
                error.with_remedy(Remedy::Unpack)
            } else if PACKING_KEYS.contains(&key) || [ENUM, PALETTE].contains(&key) {
                error.with_remedy(Remedy::DropMetadata)
            } else {
                error!(InvalidArgument, "{error}; save them alike first, as with xarray's encoding")
            });
        } else {
            return Ok(());
        };
        Err(error!(
            InvalidArgument,
            "unlike {what} can't be joined: {} has {a}, and {} has {b}",
            place(first, 0),
            place(tensor, self.count)
        ))
    }
}

fn place(tensor: &LazyTensor<'_>, index: usize) -> String {
    let name = tensor.name().map(|name| format!(" {}", Quoted(name))).unwrap_or_default();
    let file =
        tensor.origin().and_then(|origin| origin.file.as_ref()).map(|file| format!(" of {file}"));
    format!(
        "tensor {}{name}{}",
        tensor.origin().map_or(index, |origin| origin.index),
        file.unwrap_or_default()
    )
}
