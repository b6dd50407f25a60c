//! Elements as bytes, for bindings, which know a dtype only at run time.

use std::sync::Arc;

use crate::base::{MemoryOrder, Result, error, reserved_vec};
use crate::dtype::{DType, Media};
use crate::lazy::LazyTensor;
use crate::store::{Blob, Region};
use crate::tensor::elements::{Elements, Payload, RawElement, VariableElements};
use crate::tensor::{Entry, Outgoing, Tensor, no_fixed_width};

impl<'a> Tensor<'a> {
    /// The little-endian bytes of the elements where they lie, if they have a fixed width and are in
    /// row-major order. [`contiguous`](Self::contiguous) puts them so.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self.payload() {
            Payload::Fixed(storage) if self.memory_order() == MemoryOrder::RowMajor => {
                Some(storage.bytes())
            }
            _ => None,
        }
    }

    /// The address of the element `[0, 0, …]`, from which the [`strides`](Self::strides) lead to the
    /// others, if they have a fixed width and are all aligned.
    pub fn as_ptr(&self) -> Option<*const u8> {
        let Payload::Fixed(storage) = self.payload() else { return None };
        let (layout, alignment) = (self.layout(), self.layout().width().min(8));
        let first = storage.bytes().as_ptr().wrapping_add(layout.origin());
        let strides = layout.strides().into_iter().map(isize::unsigned_abs);
        strides.chain([first.addr()]).all(|bytes| bytes.is_multiple_of(alignment)).then_some(first)
    }

    /// The same tensor with its elements aligned and in row-major order. They are copied only if they
    /// lie otherwise.
    ///
    /// ```
    /// let columns = tensorwire::Tensor::from_vec(&[2, 2], vec![1u8, 2, 3, 4])?.transpose(&[1, 0])?;
    /// assert_eq!(columns.as_bytes(), None);
    /// assert_eq!(columns.contiguous()?.as_bytes(), Some(&[1, 3, 2, 4][..]));
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
    pub fn contiguous(&self) -> Result<Self> {
        if self.dtype().width().is_none() || self.as_bytes().and(self.as_ptr()).is_some() {
            return Ok(self.clone());
        }
        let bytes = self.element_bytes()?;
        let copy = self.dtype().storage(bytes.len(), |out| bytes.copy_to_slice(out).map(drop))?;
        Self::from_parts(self.entry().gathered(), Elements::fixed(self.dtype(), copy)?)
    }

    /// A tensor of strings, binary or media that borrows these elements, which are in row-major order.
    /// Each is a tag, which only media has, and its bytes.
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) for another dtype;
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the elements don't fit it or the shape.
    pub fn from_variable_elements(
        dtype: DType,
        shape: &[usize],
        elements: impl ExactSizeIterator<Item = (&'a [u8], &'a [u8])>,
    ) -> Result<Self> {
        if dtype.width().is_some() {
            return Err(has_fixed_width(dtype));
        }
        let layout = super::construct::layout_of::<u8>(shape, elements.len())?;
        let mut checked = reserved_vec(elements.len())?;
        for (position, (tag, data)) in elements.enumerate() {
            let element = checked_element(dtype, tag, data);
            checked.push(element.map_err(|error| error.at_element(layout.index_of(position)))?);
        }
        Self::variable(dtype, layout, VariableElements::borrowing(dtype, checked.into_iter())?)
    }

    /// The inverse of [`from_variable_elements`](Self::from_variable_elements).
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) if the dtype has a fixed width.
    pub fn variable_elements(&self) -> Result<impl Iterator<Item = (&[u8], &[u8])>> {
        match self.payload() {
            Payload::Variable(elements) => Ok(elements.iter().map(|one| (one.tag, one.data))),
            Payload::Fixed(_) => Err(has_fixed_width(self.dtype())),
        }
    }
}

impl LazyTensor<'static> {
    /// As [`Tensor::from_element_bytes`], for bytes that are read when they are needed.
    ///
    /// # Errors
    ///
    /// The same as there.
    pub fn from_element_blob(dtype: DType, shape: &[usize], blob: Arc<dyn Blob>) -> Result<Self> {
        dtype.width().ok_or_else(|| no_fixed_width(dtype))?;
        let entry = Entry::new(dtype, shape.into())?;
        let (need, have) = (entry.layout.byte_len(), blob.len());
        if need as u64 != have {
            return Err(error!(Malformed, "{dtype} {shape:?} takes {need} bytes, not {have}"));
        }
        Self::stored(entry, Region::of_blob(blob))
    }
}

fn checked_element<'a>(dtype: DType, tag: &'a [u8], data: &'a [u8]) -> Result<RawElement<'a>> {
    let text =
        |bytes| str::from_utf8(bytes).map_err(|_| error!(InvalidArgument, "the text is not UTF-8"));
    match dtype {
        _ if dtype.is_media() => _ = Media::new(text(tag)?, data)?,
        _ if !tag.is_empty() => {
            return Err(error!(InvalidArgument, "a {dtype} element has no tag"));
        }
        DType::String => _ = text(data)?,
        _ => {}
    }
    Ok(RawElement { tag, data })
}

fn has_fixed_width(dtype: DType) -> crate::base::Error {
    error!(TypeMismatch, "{dtype} elements have a fixed width")
}
