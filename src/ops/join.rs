//! Several tensors as one, and one as several.

use std::sync::Arc;

use crate::base::{Limits, MemoryOrder, PerAxis, Quoted, Result, error, reserved_vec};
use crate::lazy::{Cursor, JoinedCursor, LazyTensor, Source};
use crate::tensor::{Entry, Outgoing, Tensor};

/// About what it takes to be a tensor, besides the cells.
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
    /// dtype, dimension names or another axis; [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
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
        { views }.try_for_each(|view| view?.load().map(|tensor| tensors.push(tensor)))?;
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
        check_alike(tensors, Some(axis))?;
        joined(tensors, axis)
    }

    /// Plans [`Tensor::stack`].
    ///
    /// # Errors
    ///
    /// The same as there.
    pub fn stack(tensors: &[Self], axis: usize) -> Result<Self> {
        check_alike(tensors, None)?;
        joined(
            &tensors.iter().map(|tensor| tensor.insert_axis(axis)).collect::<Result<Vec<_>>>()?,
            axis,
        )
    }

    /// A view for each position of an axis. Cells that can only be read in order are spooled now.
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
        let tensor = if is_cheap { self.clone() } else { self.at_hand()? };
        Ok((0..len).map(move |index| tensor.index(axis, index as isize)))
    }
}

/// They may differ along the `free` axis.
fn check_alike(tensors: &[LazyTensor<'_>], free: Option<usize>) -> Result<()> {
    let Some(first) = tensors.first() else { return Ok(()) };
    free.map(|axis| first.existing(axis).map_err(|error| first.blame(error))).transpose()?;
    for (index, tensor) in tensors.iter().enumerate() {
        let mut axes = first.shape().iter().zip(tensor.shape()).enumerate();
        let (what, a, b) = if tensor.dtype() != first.dtype() {
            ("dtypes", first.dtype().to_string(), tensor.dtype().to_string())
        } else if tensor.rank() != first.rank()
            || axes.any(|(axis, (a, b))| a != b && Some(axis) != free)
        {
            ("shapes", format!("{:?}", first.shape()), format!("{:?}", tensor.shape()))
        } else if !tensor.dim_names().eq(first.dim_names()) {
            ("dimension names", first.entry().shown_dim_names(), tensor.entry().shown_dim_names())
        } else {
            continue;
        };
        return Err(error!(
            InvalidArgument,
            "unlike {what} can't be joined: {} has {a}, and {} has {b}",
            place(first, 0),
            place(tensor, index)
        ));
    }
    Ok(())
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

/// The axis is moved to the front, where the tensors simply follow one another, and then back.
fn joined<'a>(tensors: &[LazyTensor<'a>], axis: usize) -> Result<LazyTensor<'a>> {
    let rank = tensors
        .first()
        .ok_or_else(|| error!(InvalidArgument, "there are no tensors to join"))?
        .rank();
    let to_front: PerAxis<usize> =
        [axis].into_iter().chain((0..rank).filter(|other| *other != axis)).collect();
    let parts =
        tensors.iter().map(|tensor| tensor.transpose(&to_front)).collect::<Result<Vec<_>>>()?;
    let first = parts[0].clone();
    let mut shape = PerAxis::from(first.shape());
    shape[0] = parts.iter().map(|part| part.shape()[0]).fold(0, usize::saturating_add);
    let mut entry =
        Entry { labels: first.entry().labels.clone(), ..Entry::new(first.dtype(), shape)? };
    let others = parts
        .iter()
        .map(LazyTensor::metadata)
        .filter(|other| !std::ptr::eq(*other, first.metadata()));
    if others.clone().next().is_some() {
        let mut common = first.metadata().clone();
        others.for_each(|other| common.retain(|key, value| other.get(key) == Some(value)));
        entry.relabel(|labels| labels.metadata = (!common.is_empty()).then(|| Arc::new(common)));
    }
    let back: PerAxis<usize> = (1..=axis).chain([0]).chain(axis + 1..rank).collect();
    first.derived(entry, Joined(parts)).with_origin(None).transpose(&back)
}

struct Joined<'a>(Vec<LazyTensor<'a>>);

impl Source for Joined<'_> {
    fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        Ok(Box::new(JoinedCursor::new(&self.0)))
    }

    fn is_slow_to_read(&self) -> bool {
        self.0.iter().any(LazyTensor::is_slow_to_read)
    }

    fn place_bytes(&self) -> usize {
        self.0.iter().map(LazyTensor::place_bytes).max().unwrap_or(0)
    }
}
