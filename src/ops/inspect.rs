//! What a listing shows of a tensor's elements.

use crate::base::{MemoryOrder, Result};
use crate::kernels::gather::Offsets;
use crate::lazy::LazyTensor;
use crate::tensor::{Outgoing, PREVIEW_ELEMENTS, ShownElement, preview_of};

/// What [`LazyTensor::inspect`] finds.
#[derive(Clone, Debug)]
pub struct Inspection {
    preview: String,
    byte_len: Option<usize>,
    quantization: Option<&'static str>,
}

impl Inspection {
    /// As [`Tensor::preview`](crate::Tensor::preview), or `…` if the elements are behind a URL.
    pub fn preview(&self) -> &str {
        &self.preview
    }

    /// As [`Tensor::byte_len`](crate::Tensor::byte_len), unless that would take decoding all the
    /// strings of a large Parquet column, or fetching strings.
    pub fn byte_len(&self) -> Option<usize> {
        self.byte_len
    }

    /// The type of a tensor that is [only listed](crate::DecodeOptions::list_quantized), such as `Q4_K`. Its
    /// [`byte_len`](Self::byte_len) is that of its blocks.
    pub fn quantization(&self) -> Option<&'static str> {
        self.quantization
    }

    fn new(preview: impl Into<String>, byte_len: Option<usize>) -> Self {
        Self { preview: preview.into(), byte_len, quantization: None }
    }
}

impl LazyTensor<'_> {
    /// Reads the first elements, and checks the others in bounded memory where they could be at fault.
    /// Of a large tensor that has to be decoded it reads only the first block, and of one behind
    /// a URL nothing.
    ///
    /// # Errors
    ///
    /// Those of [`load`](Self::load).
    pub fn inspect(&self) -> Result<Inspection> {
        const SMALL_ELEMENTS: usize = 4096;
        let _entered = self.resources.enter();
        if let Some(tensor) = self.ready() {
            return Ok(Inspection::new(tensor.preview(), Some(tensor.byte_len())));
        } else if let Some((name, bytes)) = self.quantized() {
            return Ok(Inspection {
                quantization: Some(name),
                ..Inspection::new("…", Some(bytes))
            });
        } else if self.is_remote() {
            return Ok(Inspection::new(
                "…",
                self.dtype().width().map(|_| self.layout().byte_len()),
            ));
        }
        let (dtype, width) = (self.dtype(), self.layout().width());
        let first = if self.is_chunked() { self.corner()? } else { self.clone() };
        let (mut cursor, mut shown) = (first.unverified_cursor()?, Vec::new());
        for position in
            Offsets::of(first.layout()).take(PREVIEW_ELEMENTS).map(|offset| offset / width)
        {
            shown.extend(
                cursor
                    .block(position..position + 1)?
                    .elements()
                    .map(|element| ShownElement { dtype, element }.to_string()),
            );
        }
        drop(cursor);
        let byte_len = match self.is_slow_to_read() && self.len() > SMALL_ELEMENTS {
            true => dtype.width().map(|_| self.layout().byte_len()),
            false => Some(self.check()?),
        };
        Ok(Inspection::new(preview_of(self.entry(), shown), byte_len))
    }

    /// The least box that has the elements of a preview.
    fn corner(&self) -> Result<Self> {
        let mut left = PREVIEW_ELEMENTS;
        let mut lens = self.shape().to_vec();
        for len in lens.iter_mut().rev() {
            (*len, left) = (left.min(*len), left.div_ceil((*len).max(1)));
        }
        self.slice(
            &lens.iter().fold(super::Slice::new(), |slice, len| slice.range(..*len as isize)),
        )
    }

    /// Reads all the elements that could be at fault, and gives the bytes of all.
    pub(crate) fn check(&self) -> Result<usize> {
        let is_fixed = self.dtype().width().is_some();
        let mut bytes = if is_fixed { self.layout().byte_len() } else { 0 };
        if !is_fixed || !self.is_valid_unread() {
            let is_dense = self.layout().order() != MemoryOrder::Strided;
            let mut cursor = if is_dense { self.flat_cursor() } else { self.cursor() }?;
            cursor.for_each(0..self.len(), |block| {
                if !is_fixed {
                    bytes += block.elements().map(|one| one.packed_len(None)).sum::<usize>();
                }
                Ok(())
            })?;
        }
        Ok(bytes)
    }
}
