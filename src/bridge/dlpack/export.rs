//! From a tensor to a managed one, which keeps its memory until its deleter is called.

use std::ptr::NonNull;

use super::{
    CPU, IS_COPIED, LegacyManagedTensor, MAJOR_VERSION, ManagedTensor, READ_ONLY, View, code_of,
};
use crate::base::{Layout, Result, Word, error, zeroed_vec};
use crate::tensor::Tensor;
use crate::tensor::elements::Payload;

/// What the pointers of a view point into.
struct Kept {
    _shared: Option<Tensor<'static>>,
    _copy: Vec<Word>,
    _sizes: Vec<i64>,
}

/// Shares the elements, marked as read-only. The receiver must not write to them, which PyTorch doesn't
/// heed; and it must call the deleter.
///
/// Elements that would crash PyTorch are copied: those with a reversed axis, and those that
/// are not aligned to their whole width.
///
/// # Errors
///
/// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) for a dtype that DLPack lacks;
/// [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
pub fn export(tensor: &Tensor<'static>) -> Result<NonNull<ManagedTensor>> {
    if tensor.layout().strides().into_iter().any(|stride| stride < 0) {
        return export_copy(tensor);
    }
    share_if_aligned(tensor, tensor.layout().width())
}

/// As [`export`], for numpy. It also shares reversed axes, and a complex128 that is aligned to only 8 bytes.
///
/// # Errors
///
/// As for [`export`].
pub fn export_for_numpy(tensor: &Tensor<'static>) -> Result<NonNull<ManagedTensor>> {
    share_if_aligned(tensor, tensor.layout().width().min(8))
}

fn share_if_aligned(tensor: &Tensor<'static>, alignment: usize) -> Result<NonNull<ManagedTensor>> {
    let (width, kept) = (tensor.layout().width(), tensor.clone());
    let is_whole = |bytes: isize| bytes % width as isize == 0;
    let (view, kept) = match kept.payload() {
        Payload::Fixed(elements)
            if elements.bytes().as_ptr().addr().is_multiple_of(alignment)
                && tensor.layout().strides().into_iter().all(is_whole) =>
        {
            let (view, sizes) =
                view(tensor, tensor.layout(), elements.bytes().as_ptr().cast_mut())?;
            (view, Kept { _shared: Some(kept), _copy: Vec::new(), _sizes: sizes })
        }
        _ => return export_copy(tensor),
    };
    Ok(versioned(view, kept, READ_ONLY))
}

/// A row-major copy, which the receiver may write to.
///
/// # Errors
///
/// As for [`export`].
pub fn export_copy(tensor: &Tensor<'_>) -> Result<NonNull<ManagedTensor>> {
    copy(tensor).map(|(view, kept)| versioned(view, kept, IS_COPIED))
}

/// As [`export_copy`], for a receiver from before DLPack 1.
///
/// # Errors
///
/// As for [`export`].
pub fn export_copy_legacy(tensor: &Tensor<'_>) -> Result<NonNull<LegacyManagedTensor>> {
    unsafe extern "C" fn deleter(managed: *mut LegacyManagedTensor) {
        // SAFETY: the receiver gives back, once, the two boxes that were leaked for it.
        drop(unsafe { Box::from_raw(Box::from_raw(managed).context.cast::<Kept>()) });
    }
    let (view, kept) = copy(tensor)?;
    Ok(Box::leak(Box::new(LegacyManagedTensor {
        view,
        context: Box::into_raw(Box::new(kept)).cast(),
        deleter: Some(deleter),
    }))
    .into())
}

fn versioned(view: View, kept: Kept, flags: u64) -> NonNull<ManagedTensor> {
    unsafe extern "C" fn deleter(managed: *mut ManagedTensor) {
        // SAFETY: the receiver gives back, once, the two boxes that were leaked for it.
        drop(unsafe { Box::from_raw(Box::from_raw(managed).context.cast::<Kept>()) });
    }
    let context = Box::into_raw(Box::new(kept)).cast();
    Box::leak(Box::new(ManagedTensor {
        version: [MAJOR_VERSION, 1],
        context,
        deleter: Some(deleter),
        flags,
        view,
    }))
    .into()
}

fn copy(tensor: &Tensor<'_>) -> Result<(View, Kept)> {
    let elements = tensor.element_bytes()?;
    let mut copy: Vec<Word> = zeroed_vec(elements.len().div_ceil(size_of::<Word>()))?;
    elements.copy_to_slice(bytemuck::cast_slice_mut(&mut copy))?;
    let (view, sizes) = view(tensor, &tensor.layout().gathered(), copy.as_mut_ptr().cast())?;
    Ok((view, Kept { _shared: None, _copy: copy, _sizes: sizes }))
}

/// `span` is where the layout's lowest element lies. The vector has the shape and the strides.
fn view(tensor: &Tensor<'_>, layout: &Layout, span: *mut u8) -> Result<(View, Vec<i64>)> {
    let (dtype, rank, width) = (tensor.dtype(), tensor.rank(), layout.width());
    let code = code_of(dtype).ok_or_else(|| error!(TypeMismatch, "DLPack has no dtype {dtype}"))?;
    let strides = layout.strides().into_iter().map(|bytes| bytes as i64 / width as i64);
    let sizes: Vec<i64> = layout.shape().iter().map(|len| *len as i64).chain(strides).collect();
    let (data, shape, strides) =
        (span.wrapping_add(layout.origin()), sizes.as_ptr(), sizes.as_ptr().wrapping_add(rank));
    Ok((
        View {
            data,
            device_type: CPU,
            device_id: 0,
            rank: rank as i32,
            code,
            bits: (8 * width) as u8,
            lanes: 1,
            shape,
            strides,
            byte_offset: 0,
        },
        sizes,
    ))
}
