//! From a managed tensor to one of ours.

use std::ptr::NonNull;

use bytes::Bytes;

use super::{CPU, CUDA_HOST, LegacyManagedTensor, MAJOR_VERSION, ManagedTensor, View, code_of};
use crate::base::{Layout, Limits, Result, Storage, error, stated_shape};
use crate::dtype::DType;
use crate::kernels::gather::Offsets;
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
    unsafe { Foreign::of(owner.view()?)?.copied() }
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
    // SAFETY: the caller's promise, which lasts while `owner` does.
    let foreign = unsafe { Foreign::of(owner.view()?) }?;
    if foreign.dtype == DType::Bool || foreign.has_gaps() {
        // SAFETY: the same.
        return unsafe { foreign.copied() };
    }
    let span = Span { start: foreign.span, len: foreign.layout.span(), _owner: owner };
    Tensor::fixed(foreign.dtype, foreign.layout, Bytes::from_owner(span).into())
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
        let tensor = Foreign::of(&managed.as_ref().view).and_then(|foreign| foreign.copied());
        LegacyManagedTensor::delete(managed);
        tensor
    }
}

/// Computed only from a valid pointer that nothing else owns.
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

struct Span {
    start: NonNull<u8>,
    len: usize,
    _owner: ManagedOwner,
}

// SAFETY: the elements don't change, and DLPack lets any thread call a deleter.
unsafe impl Send for Span {}

impl AsRef<[u8]> for Span {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: all these bytes are elements, which stay as they are while the owner lives.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

struct Foreign {
    dtype: DType,
    layout: Layout,
    /// The lowest element.
    span: NonNull<u8>,
}

impl Foreign {
    /// # Safety
    ///
    /// The view's shape and strides are valid for its rank.
    unsafe fn of(view: &View) -> Result<Self> {
        if ![CPU, CUDA_HOST].contains(&view.device_type) {
            return Err(error!(
                Unsupported,
                "the tensor is on a device of type {}; move it to the CPU", view.device_type
            ));
        }
        let fits = |dtype: &DType| {
            (code_of(*dtype), dtype.bits(), view.lanes)
                == (Some(view.code), Some(view.bits.into()), 1)
        };
        let dtype = DType::ALL.iter().copied().find(fits);
        let dtype = dtype.ok_or_else(|| {
            error!(
                Unsupported,
                "the DLPack type {} of {} bits is not supported", view.code, view.bits
            )
        })?;
        let (rank, width) =
            (usize::try_from(view.rank).unwrap_or(usize::MAX), usize::from(view.bits / 8));
        Limits::new().check_rank(rank)?;
        // SAFETY: the caller's promise.
        let sizes =
            |sizes: *const i64| (0..rank).map(move |axis| unsafe { sizes.add(axis).read() });
        let mut layout = Layout::row_major(stated_shape(sizes(view.shape))?, width)?;
        if !view.strides.is_null() {
            layout = layout.with_strides(sizes(view.strides).map(|elements| {
                elements.saturating_mul(width as i64).try_into().unwrap_or(isize::MAX)
            }))?;
        }
        let span = view.data.wrapping_add(view.byte_offset as usize).wrapping_sub(layout.origin());
        let span = if layout.element_count() == 0 {
            Some(NonNull::dangling())
        } else {
            NonNull::new(span).filter(|_| !view.data.is_null())
        };
        Ok(Self {
            dtype,
            layout,
            span: span.ok_or_else(|| error!(Malformed, "the tensor has no memory"))?,
        })
    }

    /// Whether the span may have bytes that are no element's, which others may be writing.
    fn has_gaps(&self) -> bool {
        let mut axes: Vec<(usize, usize)> = self
            .layout
            .strides()
            .iter()
            .map(|stride| stride.unsigned_abs())
            .zip(self.layout.shape().iter().copied())
            .collect();
        axes.sort_unstable();
        let covered = axes
            .into_iter()
            .filter(|(_, len)| *len > 1)
            .try_fold(self.layout.width(), |covered, (stride, len)| {
                (stride <= covered).then(|| covered + stride * (len - 1))
            });
        self.layout.element_count() > 0 && covered.is_none()
    }

    /// # Safety
    ///
    /// The elements are valid to read, and nothing writes to them meanwhile.
    unsafe fn copied(self) -> Result<Tensor<'static>> {
        // SAFETY: each use below covers only elements.
        let elements = |offset: usize, len: usize| unsafe {
            std::slice::from_raw_parts(self.span.as_ptr().add(offset), len)
        };
        if !self.has_gaps() {
            return Tensor::fixed(
                self.dtype,
                self.layout.clone(),
                Storage::from(elements(0, self.layout.span())).shared_at(1)?,
            );
        }
        let (shape, strides, width) =
            (self.layout.shape(), self.layout.strides(), self.layout.width());
        let run = shape
            .last()
            .filter(|_| strides.last() == Some(&(width as isize)))
            .copied()
            .unwrap_or(1);
        let outer = shape.len() - usize::from(run > 1);
        let starts = Layout::row_major(shape.split_at(outer).0.into(), width)?
            .with_strides(strides.iter().take(outer).copied())?;
        let copy = Storage::filled(self.layout.byte_len(), |out| {
            out.chunks_exact_mut(run * width)
                .zip(Offsets::of(&starts))
                .for_each(|(out, start)| out.copy_from_slice(elements(start, out.len())));
            Ok(())
        })?;
        Tensor::fixed(self.dtype, self.layout.gathered(), copy)
    }
}
