//! Changing a tensor's elements, and taking them out of it.

use crate::base::{MemoryOrder, Result, Storage, error};
use crate::dtype::Element;
use crate::tensor::elements::Elements;
use crate::tensor::{Outgoing, Tensor};

impl Tensor<'_> {
    /// The elements in row-major order.
    ///
    /// Nothing is copied if they lie so in a vector that no other tensor shares: one that
    /// [`from_vec`](Self::from_vec) or an owned array gave, or that a cast or the reading of a file made.
    ///
    /// ```
    /// let values = vec![1.0f32, 2.0];
    /// let address = values.as_ptr();
    /// let back = tensorwire::Tensor::from_vec(&[2], values)?.into_vec::<f32>()?;
    /// assert_eq!(back.as_ptr(), address);
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`to_vec`](Self::to_vec).
    pub fn into_vec<T: Element>(mut self) -> Result<Vec<T>> {
        self.bytes_of::<T>()?;
        let own =
            (self.memory_order() == MemoryOrder::RowMajor).then(|| self.take_span()).flatten();
        own.map_or_else(|| self.to_vec(), Ok)
    }

    /// The elements in row-major order, to change in place. If they lie otherwise, or are borrowed or
    /// shared, the tensor first takes a copy of its own. So no other tensor changes.
    ///
    /// # Errors
    ///
    /// As for [`to_vec`](Self::to_vec).
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        self.span_mut(self.memory_order() == MemoryOrder::RowMajor)
    }

    /// The vector of the span, if the tensor is its only owner. The tensor is then of no more use.
    pub(crate) fn take_span<T: Element>(&mut self) -> Option<Vec<T>> {
        match self.elements_mut() {
            Elements::Plain(storage) => storage.take_vec(),
            Elements::Bools(bools) => bools.take_vec(),
            Elements::Variable(_) => None,
        }
    }

    /// The span, to change. It is first copied into row-major order, unless it `may_stay` and has no other owner.
    pub(crate) fn span_mut<T: Element>(&mut self, may_stay: bool) -> Result<&mut [T]> {
        self.bytes_of::<T>()?;
        if self.is_empty() {
            return Ok(&mut []);
        } else if !may_stay || self.own_span::<T>().is_none() {
            let copy = Elements::fixed(T::DTYPE, Storage::from_elements(self.to_vec::<T>()?))?;
            *self = Self::from_parts(self.entry().gathered(), copy)?;
        }
        self.own_span().ok_or_else(|| error!(NotViewable, "the elements can't be changed"))
    }

    fn own_span<T: Element>(&mut self) -> Option<&mut [T]> {
        match self.elements_mut() {
            Elements::Plain(storage) => storage.elements_mut(),
            Elements::Bools(bools) => bools.elements_mut(),
            Elements::Variable(_) => None,
        }
    }
}
