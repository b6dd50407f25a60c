//! From arrays to tensors.

use ndarray::{Array, ArrayBase, ArrayView, AsArray, Axis, Data, Dimension};

use crate::base::{Error, Layout, Result, Storage, error};
use crate::dtype::{DType, Element, Media};
use crate::tensor::Tensor;
use crate::tensor::elements::{RawElement, VariableElements};

/// Borrows a view without gaps, also a reversed, permuted or broadcast one.
///
/// The elements of a view with gaps are copied: other code may be writing what lies between them.
/// It fails only past rank 255, or for a broadcast to more bytes than an `isize` counts.
impl<'a, T: Element, D: Dimension> TryFrom<ArrayView<'a, T, D>> for Tensor<'a> {
    type Error = Error;

    #[inline]
    fn try_from(view: ArrayView<'a, T, D>) -> Result<Self> {
        let layout = Layout::row_major(view.shape().into(), size_of::<T>())?;
        match view.to_slice() {
            Some(elements) => Self::fixed(T::DTYPE, layout, bytemuck::cast_slice(elements).into()),
            None => from_strided_view(view, layout),
        }
    }
}

fn from_strided_view<T: Element, D: Dimension>(
    mut view: ArrayView<'_, T, D>,
    row_major: Layout,
) -> Result<Tensor<'_>> {
    for axis in (0..view.ndim()).map(Axis) {
        if view.stride_of(axis) == 0 {
            view.collapse_axis(axis, 0);
        }
    }
    match view.to_slice_memory_order() {
        Some(elements) => {
            let layout = with_strides_of(row_major, &view)?;
            Tensor::fixed(T::DTYPE, layout, bytemuck::cast_slice(elements).into())
        }
        None => from_owned(view.to_owned(), row_major),
    }
}

/// Takes an owned array without a copy, whatever its strides. It fails only past rank 255.
impl<T: Element, D: Dimension> TryFrom<Array<T, D>> for Tensor<'_> {
    type Error = Error;

    fn try_from(array: Array<T, D>) -> Result<Self> {
        let layout = Layout::row_major(array.shape().into(), size_of::<T>())?;
        from_owned(array, layout)
    }
}

fn from_owned<T: Element, D: Dimension>(
    array: Array<T, D>,
    row_major: Layout,
) -> Result<Tensor<'static>> {
    let layout = with_strides_of(row_major, &array.view())?;
    let (elements, first) = array.into_raw_vec_and_offset();
    let start = first.unwrap_or(0) * size_of::<T>() - layout.origin();
    let storage = Storage::from_elements(elements).slice(start, layout.span())?;
    Tensor::fixed(T::DTYPE, layout, storage)
}

/// The array's unit axes are broadcast to the layout's shape.
fn with_strides_of<T, D: Dimension>(
    row_major: Layout,
    array: &ArrayView<'_, T, D>,
) -> Result<Layout> {
    let axes = array.shape().iter().zip(array.strides());
    let width = size_of::<T>() as isize;
    row_major.with_strides(
        axes.map(|(len, stride)| if *len > 1 { stride.wrapping_mul(width) } else { 0 }),
    )
}

/// The same as for the array's view.
impl<'a, S: Data<Elem: Element>, D: Dimension> TryFrom<&'a ArrayBase<S, D>> for Tensor<'a> {
    type Error = Error;

    #[inline]
    fn try_from(array: &'a ArrayBase<S, D>) -> Result<Self> {
        array.view().try_into()
    }
}

impl<'a> Tensor<'a> {
    /// A string tensor that borrows the text of an array, view or slice of strings.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](crate::ErrorKind::Unsupported) past rank 255;
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
    pub fn from_strings<S: AsRef<str> + 'a, D: Dimension>(
        elements: impl AsArray<'a, S, D>,
    ) -> Result<Self> {
        borrowing(DType::String, elements.into(), |element| RawElement {
            tag: &[],
            data: element.as_ref().as_bytes(),
        })
    }

    /// A binary tensor that borrows the bytes of an array, view or slice of byte strings.
    ///
    /// # Errors
    ///
    /// As for [`from_strings`](Self::from_strings).
    pub fn from_binary<B: AsRef<[u8]> + 'a, D: Dimension>(
        elements: impl AsArray<'a, B, D>,
    ) -> Result<Self> {
        borrowing(DType::Binary, elements.into(), |element| RawElement {
            tag: &[],
            data: element.as_ref(),
        })
    }

    /// An image, audio or video tensor that borrows the bytes of its elements.
    ///
    /// ```
    /// use tensorwire::dtype::Media;
    /// use tensorwire::{DType, Tensor};
    ///
    /// let photos = [Media::new("png", b"\x89PNG")?];
    /// let tensor = Tensor::from_media(DType::Image, &photos)?;
    /// assert_eq!(tensor.item::<Media>()?.tag(), "png");
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) for another dtype, and as for
    /// [`from_strings`](Self::from_strings).
    pub fn from_media<'v, D: Dimension>(
        dtype: DType,
        elements: impl AsArray<'v, Media<'a>, D>,
    ) -> Result<Self>
    where
        'a: 'v,
    {
        if !dtype.is_media() {
            return Err(error!(TypeMismatch, "{dtype} is not image, audio or video"));
        }
        borrowing(dtype, elements.into(), |element| RawElement {
            tag: element.tag.as_bytes(),
            data: element.payload,
        })
    }
}

fn borrowing<'v, 'a, T, D: Dimension>(
    dtype: DType,
    view: ArrayView<'v, T, D>,
    element: impl Fn(&'v T) -> RawElement<'a>,
) -> Result<Tensor<'a>> {
    let layout = Layout::row_major(view.shape().into(), 1)?;
    Tensor::variable(
        dtype,
        layout,
        VariableElements::borrowing(dtype, view.into_iter().map(element))?,
    )
}
