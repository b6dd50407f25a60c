//! The one tensor that every format converts to and from.

mod body;
pub(crate) mod elements;
mod entry;
mod frame;
mod labels;
pub(crate) mod meaning;
mod show;
mod snapshot;

use std::sync::Arc;

pub(crate) use body::*;
pub(crate) use entry::*;
pub use frame::*;
pub(crate) use labels::*;
pub(crate) use show::{PREVIEW_ELEMENTS, ShownElement, preview_of};

use crate::base::{EncodeOptions, Layout, MemoryOrder, Result, Storage, error};
use crate::dtype::DType;
use crate::tensor::elements::{Elements, Payload, VariableElements};

/// A dtype, a shape, optional dimension names and validated elements; and, as labels, an optional name
/// and metadata.
///
/// The elements are borrowed for `'a` or shared, so cloning is cheap. A tensor comes from a format's
/// `decode`, or from an array by `try_from` (see [`bridge::ndarray`](crate::bridge::ndarray)).
///
/// Two tensors are equal if their dtypes, shapes, dimension names and elements are, bit for bit: a
/// NaN equals itself, and `0.0` is not `-0.0`. Strides and labels make no difference.
///
/// ```
/// use tensorwire::{DType, Tensor, ndarray::array};
///
/// let image = array![[1u8, 2, 3], [4, 5, 6]];
/// let tensor = Tensor::try_from(image.t())?.with_dim_names(["W", "H"])?.with_name("image");
///
/// assert_eq!((tensor.dtype(), tensor.shape()), (DType::U8, &[3, 2][..]));
/// assert_eq!(tensor.view::<u8>()?.as_ptr(), image.as_ptr());
/// # Ok::<(), tensorwire::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor<'a> {
    /// For elements of variable length, the layout is row-major.
    entry: Entry,
    elements: Elements<'a>,
}

impl<'a> Tensor<'a> {
    /// A tensor over the little-endian bytes of fixed-width elements, in row-major order and at any
    /// alignment. For bool, any byte but 0 is true.
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) if the dtype has no fixed width,
    /// [`Unsupported`](crate::ErrorKind::Unsupported) past rank 255, and
    /// [`Malformed`](crate::ErrorKind::Malformed) if the bytes are not exactly the shape's.
    pub fn from_element_bytes(
        dtype: DType,
        shape: &[usize],
        bytes: impl Into<Storage<'a>>,
    ) -> Result<Self> {
        let width = dtype.width().ok_or_else(|| no_fixed_width(dtype))?;
        Self::fixed(dtype, Layout::row_major(shape.into(), width)?, bytes.into())
    }

    /// The inverse of [`from_element_bytes`](Self::from_element_bytes): the elements in row-major order,
    /// with no header.
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) if the dtype has no fixed width.
    pub fn element_bytes(&self) -> Result<Frame<'a>> {
        let Payload::Fixed(storage) = self.payload() else {
            return Err(no_fixed_width(self.dtype()));
        };
        row_major(storage, self.layout(), &EncodeOptions::without_limit()).map(Frame::of)
    }

    entry_methods!();

    /// The bytes of all elements, laid side by side with no lengths between them.
    pub fn byte_len(&self) -> usize {
        match self.payload() {
            Payload::Fixed(_) => self.layout().byte_len(),
            Payload::Variable(elements) => elements.content_len(),
        }
    }

    /// The step along each axis, in bytes, or `None` if the elements vary in length. The stride of an
    /// axis shorter than 2 means nothing.
    pub fn strides(&self) -> Option<Vec<isize>> {
        self.dtype().width().map(|_| self.layout().strides().into_vec())
    }

    /// A tensor that borrows nothing, and so can move to another task. That is free if the elements
    /// are shared, and one aligned copy if they are borrowed.
    pub fn into_owned(self) -> Tensor<'static> {
        Tensor { entry: self.entry, elements: self.elements.into_owned() }
    }
}

/// What the formats build on.
impl<'a> Tensor<'a> {
    /// Fixed-width elements, whose `storage` must be exactly the layout's span.
    #[inline(always)]
    pub(crate) fn fixed(dtype: DType, layout: Layout, storage: Storage<'a>) -> Result<Self> {
        if storage.len() != layout.span() {
            let (shape, need, have) = (layout.shape(), layout.span(), storage.len());
            return Err(error!(Malformed, "{dtype} {shape:?} takes {need} bytes, not {have}"));
        }
        let elements = Elements::fixed(dtype, storage)?;
        Ok(Self { entry: Entry { dtype, layout, labels: None }, elements })
    }

    /// As [`fixed`](Self::fixed), for any dtype but bool, and `storage` that is known to fit.
    #[inline(always)]
    pub(crate) fn plain(dtype: DType, layout: Layout, storage: Storage<'a>) -> Self {
        Self { entry: Entry { dtype, layout, labels: None }, elements: Elements::Plain(storage) }
    }

    /// Elements of variable length, which lie as `layout` says: in any order, without gaps.
    pub(crate) fn variable(
        dtype: DType,
        layout: Layout,
        elements: VariableElements<'a>,
    ) -> Result<Self> {
        Self::from_parts(
            Entry { dtype, layout, labels: None },
            Elements::Variable(Arc::new(elements)),
        )
    }

    /// The `elements` are of the entry's dtype, and exactly the span of its layout.
    #[inline]
    pub(crate) fn from_parts(mut entry: Entry, mut elements: Elements<'a>) -> Result<Self> {
        if let Elements::Variable(variable) = &mut elements
            && entry.layout.order() != MemoryOrder::RowMajor
        {
            *variable = Arc::new(variable.reordered(&entry.layout)?);
            entry.layout = entry.layout.gathered();
        }
        Ok(Self { entry, elements })
    }

    pub(crate) fn into_parts(self) -> (Entry, Elements<'a>) {
        (self.entry, self.elements)
    }

    #[inline]
    pub(crate) fn layout(&self) -> &Layout {
        &self.entry.layout
    }

    #[inline]
    pub(crate) fn elements(&self) -> &Elements<'a> {
        &self.elements
    }

    pub(crate) fn elements_mut(&mut self) -> &mut Elements<'a> {
        &mut self.elements
    }

    #[inline]
    pub(crate) fn payload(&self) -> Payload<'_, 'a> {
        self.elements.payload()
    }
}

impl<'a> Outgoing<'a> for Tensor<'a> {
    #[inline]
    fn entry(&self) -> &Entry {
        &self.entry
    }

    #[inline(always)]
    fn body(&self, as_it_lies: bool, options: &EncodeOptions) -> Result<Body<'a>> {
        Ok(match self.payload() {
            Payload::Fixed(storage) if as_it_lies => Body::Fixed(Part::Ready(storage.clone())),
            Payload::Fixed(storage) => Body::Fixed(row_major(storage, self.layout(), options)?),
            Payload::Variable(elements) => Body::Variable(Arc::clone(elements)),
        })
    }
}

pub(crate) fn no_fixed_width(dtype: DType) -> crate::base::Error {
    error!(TypeMismatch, "{dtype} elements have no fixed width")
}
