//! From the flat Arrow array at the bottom of a column, which has no nulls, to elements.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::ByteArrayType;
use arrow_array::{Array, ArrayRef, GenericByteArray, downcast_dictionary_array};
use arrow_buffer::{ArrowNativeType, Buffer};
use arrow_schema::DataType;
use bytes::Bytes;

use crate::base::{Result, Storage, error, reserved_vec};
use crate::dtype::DType;
use crate::lazy::BLOCK_BYTES;
use crate::store::Budget;
use crate::tensor::elements::{Elements, VariableElements};

pub(in crate::bridge::arrow) type ElementAt<'l> = Box<dyn Fn(usize) -> &'l [u8] + 'l>;

/// Elements of a tensor that follow one another.
pub(in crate::bridge::arrow) struct Leaf {
    pub array: ArrayRef,
    pub dtype: DType,
    /// The position in the tensor of the first.
    pub first: usize,
}

impl Leaf {
    pub fn positions(&self) -> Range<usize> {
        self.first..self.first + self.array.len()
    }

    /// The bytes of its elements, laid side by side.
    pub fn byte_len(&self) -> usize {
        if let Some(width) = self.dtype.width() {
            return self.array.len().saturating_mul(width);
        }
        let element_at = element_at(&self.array);
        (0..self.array.len()).fold(0, |bytes, at| bytes.saturating_add(element_at(at).len()))
    }

    /// Its elements from this position on: all if they can be shared, and else a block's worth.
    pub fn piece(
        &self,
        position: usize,
        index_of: impl Fn(usize) -> Vec<usize>,
    ) -> Result<Elements<'static>> {
        let start = position - self.first;
        let mut len = self.array.len() - start;
        if self.dtype.width().is_none() {
            let (element_at, mut bytes) = (element_at(&self.array), 0);
            let has_room = |at: &usize| {
                let had_room = bytes < BLOCK_BYTES;
                bytes += size_of::<i64>() + element_at(*at).len();
                had_room
            };
            len = (start..start + len).take_while(has_room).count();
        } else if self.dtype == DType::Bool || self.array.as_any_dictionary_opt().is_some() {
            len = len.min(BLOCK_BYTES / size_of::<u128>());
        }
        let piece =
            Self { array: self.array.slice(start, len), dtype: self.dtype, first: position };
        // Only a single large element makes a piece much larger than a block.
        let is_large = piece.byte_len() > 8 * BLOCK_BYTES;
        piece.elements_within(if is_large { Budget::Bounded } else { Budget::Heap }, index_of)
    }

    /// `index_of` turns a position into the index that an error shows.
    pub fn elements(&self, index_of: impl Fn(usize) -> Vec<usize>) -> Result<Elements<'static>> {
        self.elements_within(Budget::Heap, index_of)
    }

    fn elements_within(
        &self,
        budget: Budget,
        index_of: impl Fn(usize) -> Vec<usize>,
    ) -> Result<Elements<'static>> {
        let array = &self.array;
        if let Some(width) = self.dtype.width() {
            let bytes = match array.data_type() {
                DataType::Boolean | DataType::Dictionary(..) => {
                    Storage::filled(self.byte_len(), |out| {
                        let element_at = element_at(array);
                        out.chunks_exact_mut(width)
                            .enumerate()
                            .for_each(|(at, element)| element.copy_from_slice(element_at(at)));
                        Ok(())
                    })?
                }
                _ => shared(&fixed_values(array, width), 0..self.byte_len())?,
            };
            return Elements::fixed(self.dtype, bytes);
        }
        let (offsets, values) = match array.data_type() {
            DataType::Utf8 => rebased(array.as_string::<i32>()),
            DataType::LargeUtf8 => rebased(array.as_string::<i64>()),
            DataType::Binary => rebased(array.as_binary::<i32>()),
            DataType::LargeBinary => rebased(array.as_binary::<i64>()),
            _ => self.copied(budget),
        }?;
        let offsets = Storage::from_elements(offsets);
        let elements =
            VariableElements::from_offsets(offsets, values, array.len(), self.dtype, |at| {
                index_of(self.first + at)
            });
        Ok(Elements::Variable(Arc::new(elements?)))
    }

    fn copied(&self, budget: Budget) -> Result<(Vec<i64>, Storage<'static>)> {
        let (mut offsets, mut values) = (reserved_vec(self.array.len() + 1)?, budget.spool());
        offsets.push(0);
        for element in (0..self.array.len()).map(element_at(&self.array)) {
            values.write_all(element)?;
            offsets.push(offsets.last().unwrap_or(&0) + element.len() as i64);
        }
        Ok((offsets, values.into_storage()?))
    }
}

fn shared(buffer: &Buffer, range: Range<usize>) -> Result<Storage<'static>> {
    let storage = Storage::from(Bytes::from(buffer.clone())).narrow(range);
    storage.ok_or_else(|| error!(Malformed, "an Arrow buffer is shorter than its array"))
}

pub(in crate::bridge::arrow) fn fixed_values(array: &dyn Array, width: usize) -> Buffer {
    let data = array.to_data();
    data.buffers().first().map(|values| values.slice(data.offset() * width)).unwrap_or_default()
}

/// The offsets of strings as they count from the first, and the bytes of just those strings.
fn rebased(array: &GenericByteArray<impl ByteArrayType>) -> Result<(Vec<i64>, Storage<'static>)> {
    let own = array.value_offsets();
    let [start, end] =
        [own.first(), own.last()].map(|offset| offset.map_or(0, |offset| offset.as_usize()));
    let mut offsets = reserved_vec(own.len())?;
    offsets.extend(own.iter().map(|offset| offset.as_usize().wrapping_sub(start) as i64));
    Ok((offsets, shared(array.values(), start..end)?))
}

/// The bytes of the element at a position, for any type that has a dtype.
pub(in crate::bridge::arrow) fn element_at(array: &dyn Array) -> ElementAt<'_> {
    macro_rules! values_of {
        ($array:expr) => {{
            let array = $array;
            Box::new(move |at| array.value(at).as_ref())
        }};
    }
    downcast_dictionary_array! {
        array => {
            let value_at = element_at(array.values());
            Box::new(move |at| value_at(array.keys().value(at).as_usize()))
        }
        DataType::Boolean => {
            let bools = array.as_boolean();
            Box::new(move |at| if bools.value(at) { &[1] } else { &[0] })
        }
        DataType::Utf8 => values_of!(array.as_string::<i32>()),
        DataType::LargeUtf8 => values_of!(array.as_string::<i64>()),
        DataType::Utf8View => values_of!(array.as_string_view()),
        DataType::Binary => values_of!(array.as_binary::<i32>()),
        DataType::LargeBinary => values_of!(array.as_binary::<i64>()),
        DataType::BinaryView => values_of!(array.as_binary_view()),
        DataType::FixedSizeBinary(_) => values_of!(array.as_fixed_size_binary()),
        _ => number_at(array),
    }
}

fn number_at(array: &dyn Array) -> ElementAt<'_> {
    let width = array.data_type().primitive_width().unwrap_or(0);
    let bytes: &[u8] = arrow_array::downcast_primitive_array! {
        array => array.values().inner().as_slice(),
        _ => &[],
    };
    Box::new(move |at| bytes.get(at * width..(at + 1) * width).unwrap_or_default())
}
