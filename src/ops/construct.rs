//! Tensors from plain Rust values, and back, without naming an array type.

use crate::base::{Layout, MemoryOrder, Result, Storage, error};
use crate::dtype::sealed::Private;
use crate::dtype::{DType, Element};
use crate::kernels::gather::Strided;
use crate::tensor::elements::{Elements, Payload};
use crate::tensor::{Entry, Outgoing, Tensor, no_fixed_width};

impl<'a> Tensor<'a> {
    /// A tensor that takes these elements, in row-major order, without a copy.
    ///
    /// ```
    /// use tensorwire::Tensor;
    ///
    /// let tensor = Tensor::from_vec(&[2, 2], vec![1u8, 2, 3, 4])?;
    /// assert_eq!(tensor.as_slice::<u8>()?, [1, 2, 3, 4]);
    /// assert_eq!(tensor.transpose(&[1, 0])?.to_vec::<u8>()?, [1, 3, 2, 4]);
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless the shape has that many.
    pub fn from_vec<T: Element>(shape: &[usize], elements: Vec<T>) -> Result<Self> {
        Self::fixed(
            T::DTYPE,
            layout_of::<T>(shape, elements.len())?,
            Storage::from_elements(elements),
        )
    }

    /// As [`from_vec`](Self::from_vec), but it borrows them.
    ///
    /// # Errors
    ///
    /// The same as there.
    pub fn from_slice<T: Element>(shape: &[usize], elements: &'a [T]) -> Result<Self> {
        Self::fixed(
            T::DTYPE,
            layout_of::<T>(shape, elements.len())?,
            bytemuck::cast_slice(elements).into(),
        )
    }

    /// A tensor of rank 0.
    ///
    /// # Errors
    ///
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
    pub fn scalar<T: Element>(value: T) -> Result<Self> {
        Self::from_vec(&[], vec![value])
    }

    /// A tensor whose elements have no bit set: 0 or false; for f8e8m0, its smallest value.
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) if the dtype has no fixed width;
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        dtype.width().ok_or_else(|| no_fixed_width(dtype))?;
        let layout = Entry::new(dtype, shape.into())?.layout;
        let zeros = Storage::filled(layout.byte_len(), |_| Ok(()))?;
        Self::fixed(dtype, layout, zeros)
    }

    /// The same bytes as another dtype of the same width, without a copy where they are valid for it.
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) unless both have that one fixed width.
    pub fn reinterpret(&self, dtype: DType) -> Result<Self> {
        match self.payload() {
            Payload::Fixed(storage) if dtype.width() == self.dtype().width() => Self::from_parts(
                Entry { dtype, ..self.entry().clone() },
                Elements::fixed(dtype, storage.clone())?,
            ),
            _ => {
                Err(error!(TypeMismatch, "{} and {dtype} don't have one fixed width", self.dtype()))
            }
        }
    }

    /// The elements where they lie, if they are aligned and in row-major order.
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) unless `T` is the dtype's element, or
    /// [`NotViewable`](crate::ErrorKind::NotViewable).
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        let bytes = self.bytes_of::<T>()?;
        let elements = match self.elements() {
            _ if self.is_empty() => Some(&[][..]),
            _ if self.memory_order() != MemoryOrder::RowMajor => None,
            Elements::Bools(bools) => T::from_bools(bools.as_slice(), Private),
            _ => T::from_plain(bytes, Private),
        };
        elements.ok_or_else(|| {
            error!(
                NotViewable,
                "the elements are misaligned or not row-major; Tensor::to_vec copies them"
            )
        })
    }

    /// A copy of the elements, in row-major order.
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) unless `T` is the dtype's element;
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let source = Strided::new(self.bytes_of::<T>()?, self.layout());
        T::filled(Private, self.len(), |out| source.gather(out))
    }

    /// The span of the elements, if `T` is their element.
    #[inline]
    pub(crate) fn bytes_of<T: Element>(&self) -> Result<&[u8]> {
        match self.payload() {
            Payload::Fixed(storage) if self.dtype() == T::DTYPE => Ok(storage.bytes()),
            _ => Err(self.mismatch(T::DTYPE.name())),
        }
    }

    #[cold]
    pub(crate) fn mismatch(&self, wanted: &str) -> crate::base::Error {
        error!(TypeMismatch, "the tensor's dtype is {}, not {wanted}", self.dtype())
    }
}

pub(super) fn layout_of<T>(shape: &[usize], elements: usize) -> Result<Layout> {
    let layout = Layout::row_major(shape.into(), size_of::<T>())?;
    if layout.element_count() != elements {
        return Err(error!(
            InvalidArgument,
            "the shape {shape:?} has {} elements, not {elements}",
            layout.element_count()
        ));
    }
    Ok(layout)
}
