//! From tensors to arrays and items.

use ndarray::{
    ArrayD, ArrayView, ArrayViewD, ArrayViewMutD, CowArray, IntoDimension, IxDyn, ShapeBuilder,
    ShapeError, StrideShape,
};

use crate::base::{Error, MemoryOrder, PerAxis, Result, error, reserved_vec};
use crate::dtype::sealed::Private;
use crate::dtype::{DType, Element, Media};
use crate::tensor::Tensor;
use crate::tensor::elements::{Elements, Payload, RawElement, VariableElements};

/// What an element of a tensor that lives for `'t` can be read as: an [`Element`], `&str` for strings,
/// `&[u8]` for binary, and [`Media`] for images, audio and video.
///
/// The trait is sealed.
pub trait ArrayElement<'t>: sealed::ArrayElement<'t> + Copy {}

impl<'t, T: sealed::ArrayElement<'t> + Copy> ArrayElement<'t> for T {}

mod sealed {
    use super::*;

    pub trait ArrayElement<'t>: Sized + 't {
        fn array(tensor: &'t Tensor<'_>, _: Private) -> Result<CowArray<'t, Self, IxDyn>>;
    }
}

impl<'t, T: Element> sealed::ArrayElement<'t> for T {
    #[inline(always)]
    fn array(tensor: &'t Tensor<'_>, _: Private) -> Result<CowArray<'t, T, IxDyn>> {
        tensor.bytes_of::<T>()?;
        if let Some(view) = aligned_view(tensor) {
            return Ok(view.into());
        }
        owned(tensor, tensor.to_vec()?)
    }
}

impl<'t> sealed::ArrayElement<'t> for &'t str {
    fn array(tensor: &'t Tensor<'_>, _: Private) -> Result<CowArray<'t, Self, IxDyn>> {
        let elements = variable_elements(tensor, tensor.dtype() == DType::String, "string")?;
        owned(tensor, elements.strings()?)
    }
}

impl<'t> sealed::ArrayElement<'t> for &'t [u8] {
    fn array(tensor: &'t Tensor<'_>, _: Private) -> Result<CowArray<'t, Self, IxDyn>> {
        let elements = variable_elements(tensor, tensor.dtype() == DType::Binary, "binary")?;
        collected(tensor, elements.iter().map(|element| element.data))
    }
}

impl<'t> sealed::ArrayElement<'t> for Media<'t> {
    fn array(tensor: &'t Tensor<'_>, _: Private) -> Result<CowArray<'t, Self, IxDyn>> {
        let elements = variable_elements(tensor, tensor.dtype().is_media(), "media")?;
        let media = |element: RawElement<'t>| Media {
            tag: str::from_utf8(element.tag).unwrap_or_default(),
            payload: element.data,
        };
        collected(tensor, elements.iter().map(media))
    }
}

impl<'a> Tensor<'a> {
    /// The elements as a view, in place. It succeeds if and only if `T` is the dtype's element and the
    /// elements are aligned for it.
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch), or
    /// [`NotViewable`](crate::ErrorKind::NotViewable) if the elements are misaligned.
    #[inline(always)]
    pub fn view<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        self.bytes_of::<T>()?;
        aligned_view(self).ok_or_else(|| {
            let dtype = self.dtype();
            error!(
                NotViewable,
                "the elements or strides are misaligned for {dtype}; Tensor::to_array copies them"
            )
        })
    }

    /// As [`view`](Self::view), for a tensor that borrows its elements. The view lasts as long as they
    /// do, and so may outlive the tensor.
    ///
    /// ```
    /// use tensorwire::{bridge::compact, ndarray::ArrayViewD};
    ///
    /// fn pixels(message: &[u8]) -> tensorwire::Result<ArrayViewD<'_, u8>> {
    ///     compact::decode(message)?.borrowed_view()
    /// }
    /// assert_eq!(pixels(&[7, 1, 2, 5, 6])?.sum(), 11);
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The same as there, and [`NotViewable`](crate::ErrorKind::NotViewable) if the tensor owns or shares
    /// its elements.
    pub fn borrowed_view<T: Element>(&self) -> Result<ArrayViewD<'a, T>> {
        self.view::<T>()?;
        let borrowed = match self.payload() {
            _ if self.is_empty() => Some(&[][..]),
            Payload::Fixed(storage) => {
                storage.borrowed().and_then(|bytes| bytemuck::checked::try_cast_slice(bytes).ok())
            }
            Payload::Variable(_) => None,
        };
        let view = borrowed.and_then(|elements| strided_view(self, elements));
        view.ok_or_else(|| {
            error!(NotViewable, "the tensor doesn't borrow its elements; use Tensor::view")
        })
    }

    /// The elements as a view to change in place. If they have gaps, or are borrowed or shared, the tensor
    /// first takes a copy of its own. So no other tensor changes.
    ///
    /// ```
    /// let mut tensor = tensorwire::Tensor::from_vec(&[2], vec![255.0f32, 51.0])?;
    /// tensor.view_mut::<f32>()?.mapv_inplace(|value| value / 255.0);
    /// assert_eq!(tensor.as_slice::<f32>()?, [1.0, 0.2]);
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`to_vec`](Self::to_vec).
    pub fn view_mut<T: Element>(&mut self) -> Result<ArrayViewMutD<'_, T>> {
        self.span_mut::<T>(self.memory_order() != MemoryOrder::Strided)?;
        let shape = strided_shape(self);
        ArrayViewMutD::from_shape(shape, self.span_mut(true)?).map_err(refused)
    }

    /// The elements as an owned array. As with [`into_vec`](Self::into_vec), nothing is copied if the tensor
    /// is their only owner; their axes may then lie in any order.
    ///
    /// # Errors
    ///
    /// As for [`to_vec`](Self::to_vec).
    pub fn into_array<T: Element>(mut self) -> Result<ArrayD<T>> {
        self.bytes_of::<T>()?;
        match (self.memory_order() != MemoryOrder::Strided).then(|| self.take_span()).flatten() {
            Some(span) => ArrayD::from_shape_vec(strided_shape(&self), span),
            None => ArrayD::from_shape_vec(self.shape(), self.to_vec()?),
        }
        .map_err(refused)
    }

    /// The elements as an array: a view if there can be one, else one row-major copy. Strings, binary
    /// and media give a new array whose elements borrow their bytes.
    ///
    /// ```
    /// use tensorwire::{bridge::compact, ndarray::{Array2, array}};
    ///
    /// let tensor = compact::decode(&[4, 2, 1, 2, 5, 0, 6, 0])?;
    /// let matrix: Array2<i16> = tensor.to_array()?.into_owned().into_dimensionality()?;
    /// assert_eq!(matrix, array![[5, 6]]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) unless `T` is the dtype's [`ArrayElement`];
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
    #[inline(always)]
    pub fn to_array<'t, T: ArrayElement<'t>>(&'t self) -> Result<CowArray<'t, T, IxDyn>> {
        T::array(self, Private)
    }

    /// The element of a tensor that has exactly one, at any rank.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for another number of elements;
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) unless `T` is the dtype's [`ArrayElement`].
    pub fn item<'t, T: ArrayElement<'t>>(&'t self) -> Result<T> {
        self.one_element()?.to_array()?.first().copied().ok_or_else(|| not_one_element(self))
    }

    /// The only element as `T`, exactly, whichever real dtype it has.
    ///
    /// ```
    /// use tensorwire::{Tensor, ndarray::arr0};
    ///
    /// assert_eq!(Tensor::try_from(arr0(3u8))?.item_as::<f64>()?, 3.0);
    /// assert!(Tensor::try_from(arr0(2.7f32))?.item_as::<i64>().is_err());
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`item`](Self::item) and [`cast`](Self::cast).
    pub fn item_as<T: Element>(&self) -> Result<T> {
        self.one_element()?.cast(T::DTYPE)?.item()
    }

    fn one_element(&self) -> Result<&Self> {
        if self.len() == 1 { Ok(self) } else { Err(not_one_element(self)) }
    }
}

fn not_one_element(tensor: &Tensor<'_>) -> Error {
    error!(InvalidArgument, "the tensor has {} elements, not one", tensor.len())
}

fn variable_elements<'t>(
    tensor: &'t Tensor<'_>,
    fits: bool,
    wanted: &str,
) -> Result<&'t VariableElements<'t>> {
    match tensor.payload() {
        Payload::Variable(elements) if fits => Ok(elements),
        _ => Err(tensor.mismatch(wanted)),
    }
}

#[inline(always)]
fn aligned_view<'t, T: Element>(tensor: &'t Tensor<'_>) -> Option<ArrayViewD<'t, T>> {
    let elements = match tensor.elements() {
        // No bytes are aligned for anything, wherever they lie.
        _ if tensor.is_empty() => &[],
        Elements::Plain(storage) => T::from_plain(storage.bytes(), Private)?,
        Elements::Bools(bools) => T::from_bools(bools.as_slice(), Private)?,
        Elements::Variable(_) => return None,
    };
    match (tensor.memory_order(), tensor.shape()) {
        // ndarray checks a shape of a fixed rank faster.
        (MemoryOrder::RowMajor, &[a]) => row_major_view([a], elements),
        (MemoryOrder::RowMajor, &[a, b]) => row_major_view([a, b], elements),
        (MemoryOrder::RowMajor, &[a, b, c]) => row_major_view([a, b, c], elements),
        (MemoryOrder::RowMajor, &[a, b, c, d]) => row_major_view([a, b, c, d], elements),
        (MemoryOrder::RowMajor, shape) => row_major_view(shape, elements),
        _ => strided_view(tensor, elements),
    }
}

#[inline(always)]
fn row_major_view<T>(shape: impl IntoDimension, elements: &[T]) -> Option<ArrayViewD<'_, T>> {
    Some(ArrayView::from(elements).into_shape_with_order(shape).ok()?.into_dyn())
}

fn strided_view<'t, T>(tensor: &Tensor<'_>, elements: &'t [T]) -> Option<ArrayViewD<'t, T>> {
    let is_whole = |bytes: &isize| bytes % size_of::<T>() as isize == 0;
    tensor
        .layout()
        .strides()
        .iter()
        .all(is_whole)
        .then(|| ArrayViewD::from_shape(strided_shape(tensor), elements).ok())?
}

fn strided_shape(tensor: &Tensor<'_>) -> StrideShape<IxDyn> {
    if tensor.memory_order() == MemoryOrder::RowMajor {
        return IxDyn(tensor.shape()).into();
    }
    // ndarray takes a negative stride as its two's complement.
    let in_elements = |bytes: &isize| (bytes / tensor.layout().width() as isize) as usize;
    IxDyn(tensor.shape())
        .strides(IxDyn(&PerAxis::from_iter(tensor.layout().strides().iter().map(in_elements))))
}

fn refused(cause: ShapeError) -> Error {
    error!(Unsupported, "ndarray refuses the shape: {cause}")
}

fn collected<'t, T>(
    tensor: &Tensor<'_>,
    elements: impl Iterator<Item = T>,
) -> Result<CowArray<'t, T, IxDyn>> {
    let mut all = reserved_vec(tensor.len())?;
    all.extend(elements);
    owned(tensor, all)
}

fn owned<'t, T>(tensor: &Tensor<'_>, elements: Vec<T>) -> Result<CowArray<'t, T, IxDyn>> {
    Ok(ArrayD::from_shape_vec(tensor.shape(), elements).map_err(refused)?.into())
}
