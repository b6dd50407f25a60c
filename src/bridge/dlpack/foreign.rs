//! Elements in another program's memory.

use std::ptr::NonNull;

use bytes::Bytes;

use crate::base::{Layout, Result, Storage, error, stated_shape};
use crate::dtype::DType;
use crate::kernels::gather::Offsets;
use crate::tensor::{Tensor, no_fixed_width};

/// A tensor from the parts that DLPack has, for any dtype of a fixed width. `first` is the element
/// `[0, 0, …]`. The strides are in bytes, and none mean row-major.
///
/// Without an `owner` the elements are copied. With one they are shared as by
/// [`import_shared`](super::import_shared), and it is dropped when they are no longer needed.
///
/// # Safety
///
/// Every element is valid to read, and nothing writes to it until this returns and `owner` is dropped.
///
/// # Errors
///
/// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) for another dtype;
/// [`Malformed`](crate::ErrorKind::Malformed) for a null pointer, a negative size or an overflow;
/// [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
pub unsafe fn import_parts(
    dtype: DType,
    shape: &[i64],
    strides: Option<&[i64]>,
    first: *const u8,
    owner: Option<Box<dyn Send>>,
) -> Result<Tensor<'static>> {
    let foreign = Foreign::new(dtype, shape, strides, first)?;
    match owner {
        Some(owner) if dtype != DType::Bool && !foreign.has_gaps() => {
            let span = Span { start: foreign.span, len: foreign.layout.span(), _owner: owner };
            Tensor::fixed(dtype, foreign.layout, Bytes::from_owner(span).into())
        }
        // SAFETY: the caller's promise. The owner is dropped only after the copy.
        _ => unsafe { foreign.copied() },
    }
}

struct Span {
    start: NonNull<u8>,
    len: usize,
    _owner: Box<dyn Send>,
}

// SAFETY: the elements don't change, and their owner can be sent.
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
    fn new(dtype: DType, shape: &[i64], strides: Option<&[i64]>, first: *const u8) -> Result<Self> {
        let width = dtype.width().ok_or_else(|| no_fixed_width(dtype))?;
        let mut layout = Layout::row_major(stated_shape(shape.iter().copied())?, width)?;
        if let Some(strides) = strides {
            let strides = strides.iter().map(|bytes| (*bytes).try_into().unwrap_or(isize::MAX));
            layout = layout.with_strides(strides)?;
        }
        let span = match layout.element_count() {
            0 => Some(NonNull::dangling()),
            _ if first.is_null() => None,
            _ => NonNull::new(first.wrapping_sub(layout.origin()).cast_mut()),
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
