//! From a managed tensor to one of ours.

use std::ptr::NonNull;

use super::{
    CPU, CUDA_HOST, LegacyManagedTensor, MAJOR_VERSION, ManagedTensor, View, code_of, import_parts,
};
use crate::base::{Limits, PerAxis, Result, error};
use crate::dtype::DType;
use crate::tensor::Tensor;

/// Copies the elements, and calls the deleter, also on an error.
///
/// # Safety
///
/// The caller owns the valid `managed`, and never uses it again. Nothing writes to its elements during
/// this call.
///
/// # Errors
///
/// [`Unsupported`](crate::ErrorKind::Unsupported) for another version, device or dtype;
/// [`Malformed`](crate::ErrorKind::Malformed) for a shape that overflows;
/// [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
pub unsafe fn import(managed: NonNull<ManagedTensor>) -> Result<Tensor<'static>> {
    let owner = ManagedOwner(managed);
    // SAFETY: the caller's promise, which lasts while `owner` does.
    unsafe { import_view(owner.view()?, None) }
}

/// As [`import`], but it shares the elements, and calls the deleter when the last tensor of them is
/// dropped, on whichever thread that is. Bools, and elements with gaps between them, are copied even so.
///
/// # Safety
///
/// As for [`import`]; and nothing writes to its elements until the deleter is called.
///
/// # Errors
///
/// The same as there.
pub unsafe fn import_shared(managed: NonNull<ManagedTensor>) -> Result<Tensor<'static>> {
    let owner = ManagedOwner(managed);
    let view = *owner.view()?;
    // SAFETY: the caller's promise, which lasts while `owner` does.
    unsafe { import_view(&view, Some(Box::new(owner))) }
}

/// As [`import`], from before DLPack 1.
///
/// # Safety
///
/// The same as there.
///
/// # Errors
///
/// The same as there.
pub unsafe fn import_legacy(managed: NonNull<LegacyManagedTensor>) -> Result<Tensor<'static>> {
    // SAFETY: the caller's promise. The copy is made before the tensor is given back.
    unsafe {
        let tensor = import_view(&managed.as_ref().view, None);
        LegacyManagedTensor::delete(managed);
        tensor
    }
}

/// It is made only from a valid pointer that nothing else owns.
struct ManagedOwner(NonNull<ManagedTensor>);

impl ManagedOwner {
    fn view(&self) -> Result<&View> {
        // SAFETY: it is valid. Every version starts with its number, and the rest is read after that.
        match unsafe { self.0.cast::<u32>().read() } {
            // SAFETY: it is valid, and of this version.
            MAJOR_VERSION => Ok(unsafe { &self.0.as_ref().view }),
            other => Err(error!(Unsupported, "DLPack {other} is not supported")),
        }
    }
}

impl Drop for ManagedOwner {
    fn drop(&mut self) {
        // SAFETY: this is its only owner.
        unsafe { ManagedTensor::delete(self.0) }
    }
}

// SAFETY: DLPack lets any thread call a deleter.
unsafe impl Send for ManagedOwner {}

/// # Safety
///
/// The view is valid, and nothing writes to its elements until this returns and `owner` is dropped.
unsafe fn import_view(view: &View, owner: Option<Box<dyn Send>>) -> Result<Tensor<'static>> {
    if ![CPU, CUDA_HOST].contains(&view.device_type) {
        return Err(error!(
            Unsupported,
            "the tensor is on a device of type {}; move it to the CPU", view.device_type
        ));
    }
    let fits = |dtype: &DType| {
        (code_of(*dtype), dtype.bits(), view.lanes) == (Some(view.code), Some(view.bits.into()), 1)
    };
    let dtype = DType::ALL.iter().copied().find(fits);
    let dtype = dtype.ok_or_else(|| {
        error!(Unsupported, "the DLPack type {} of {} bits is not supported", view.code, view.bits)
    })?;

    let rank = usize::try_from(view.rank).unwrap_or(usize::MAX);
    Limits::new().check_rank(rank)?;
    if rank > 0 && view.shape.is_null() {
        return Err(error!(Malformed, "the tensor has no shape"));
    }
    // SAFETY: a valid view has that many sizes, and strides unless they are null.
    let sizes = |sizes: *const i64| (0..rank).map(move |axis| unsafe { sizes.add(axis).read() });
    let shape = PerAxis::from_iter(sizes(view.shape));
    let in_bytes = |elements: i64| elements.saturating_mul((view.bits / 8).into());
    let strides =
        (!view.strides.is_null()).then(|| PerAxis::from_iter(sizes(view.strides).map(in_bytes)));
    let offset = if view.data.is_null() { 0 } else { view.byte_offset as usize };
    // SAFETY: the caller's promise.
    unsafe {
        import_parts(dtype, &shape, strides.as_deref(), view.data.wrapping_add(offset), owner)
    }
}
