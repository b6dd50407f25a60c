//! Which storage each tensor is written to.
//!
//! A tensor that was the same as another, or lay within a row-major one, stays a view of that one's storage if both are
//! cast alike. Any other gets a storage of its own, so the unused rest of an old storage is never written.

use crate::base::{Layout, MemoryOrder, PerAxis, Remedy, Result, WarningKind, Warnings, error};
use crate::dtype::DType;
use crate::lazy::{LazyTensor, SharedView};

/// Where a tensor lies, in PyTorch's elements.
pub(super) struct Place {
    /// The tensor's own, among all that are written.
    pub index: usize,
    pub dtype: DType,
    /// The index of the tensor whose elements the storage has.
    pub storage: usize,
    pub storage_len: usize,
    pub offset: usize,
    pub shape: PerAxis<usize>,
    pub strides: PerAxis<usize>,
}

impl Place {
    fn alone(index: usize, tensor: &LazyTensor<'_>) -> Result<Self> {
        let (dtype, mut shape) = (tensor.dtype(), PerAxis::from(tensor.shape()));
        if dtype == DType::F4E2M1 {
            let last = shape.last_mut().filter(|last| **last % 2 == 0).ok_or_else(|| {
                error!(WouldLoseData, "PyTorch has f4e2m1 only in pairs along the last axis")
                    .with_remedy(Remedy::Cast)
            });
            *last.map_err(|error| tensor.locate_as(index, error))? /= 2;
        }
        let layout = Layout::row_major(shape.clone(), 1)?;
        let strides = layout.strides().iter().map(|stride| stride.unsigned_abs()).collect();
        let storage_len = layout.element_count();
        Ok(Self { index, dtype, storage: index, storage_len, offset: 0, shape, strides })
    }
}

pub(super) fn places(tensors: &[LazyTensor<'_>], warnings: &mut Warnings) -> Result<Vec<Place>> {
    let alone = tensors.iter().enumerate().map(|(index, tensor)| Place::alone(index, tensor));
    let mut places = alone.collect::<Result<Vec<_>>>()?;
    let can_be_tied =
        |(_, tensor): &(_, &LazyTensor<'_>)| !tensor.is_empty() && tensor.dtype() != DType::F4E2M1;
    let views = tensors.iter().enumerate().filter(can_be_tied);
    let mut views = Vec::from_iter(views.filter_map(|(at, own)| Some((own.shared_view()?, at))));
    // A view comes after any that holds it, and right after those that equal it.
    views.sort_by_cached_key(|(SharedView { backing, start, layout, .. }, _)| {
        let size = (std::cmp::Reverse(layout.span()), layout.order() != MemoryOrder::RowMajor);
        (*backing, *start, size, layout.shape().to_vec(), layout.strides())
    });

    // The views with storages of their own that may still hold a later one. In that order, those are only the last
    // row-major view and the last other view of each cast.
    let mut owners = Vec::<(&SharedView, usize)>::new();
    for (view, index) in &views {
        let holders = owners.iter().filter(|(owner, _)| holds(owner, view));
        if let Some((owner, storage)) = holders.clone().find(|(owner, _)| owner.cast == view.cast) {
            if let Some(place) = places.get_mut(*index) {
                move_into(owner, *storage, view, place);
            }
            continue;
        }
        for (_, holder) in holders {
            let names = [*holder, *index].map(|at| tensors.get(at).and_then(LazyTensor::name));
            warnings.add_about(WarningKind::TieBroken, names.into_iter().flatten());
        }
        owners.retain(|(owner, _)| {
            owner.cast != view.cast || is_row_major(owner) != is_row_major(view)
        });
        owners.push((view, *index));
    }
    Ok(places)
}

fn is_row_major(view: &SharedView) -> bool {
    view.layout.order() == MemoryOrder::RowMajor
}

/// Whether the view can be had from the owner's elements, once those are written in row-major order.
fn holds(owner: &SharedView, view: &SharedView) -> bool {
    let key = |of: &SharedView| (of.start, of.layout.shape().to_vec(), of.layout.strides());
    let end = |of: &SharedView| of.start + of.layout.span();
    let lies_within = is_row_major(owner)
        && owner.start <= view.start
        && end(view) <= end(owner)
        // PyTorch has no negative strides.
        && view.layout.origin() == 0;
    owner.backing == view.backing && (lies_within || key(owner) == key(view))
}

fn move_into(owner: &SharedView, storage: usize, view: &SharedView, place: &mut Place) {
    (place.storage, place.storage_len) = (storage, owner.layout.element_count());
    if is_row_major(owner) {
        let width = view.layout.width();
        place.offset = (view.start - owner.start) / width;
        place.strides = view.layout.strides().iter().map(|by| by.unsigned_abs() / width).collect();
    }
}
