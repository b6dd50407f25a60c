//! numpy's `U` and `S` elements: UTF-32 or bytes, padded with NULs to one width.

use std::io::{self, Read, Write};
use std::sync::Arc;

use crate::base::{Layout, Limits, MemoryOrder, Result, error, index_of, resize};
use crate::bridge::array_data::{ArrayData, ReadAt};
use crate::dtype::DType;
use crate::lazy::{BLOCK_BYTES, Cursor, Source, in_pieces};
use crate::store::Spool;
use crate::tensor::elements::{Elements, ElementsBuilder, RawElement, VariableElements};
use crate::tensor::{Entry, Part};

pub(super) struct Padded<'a> {
    pub data: Box<dyn ArrayData<'a> + 'a>,
    pub width: usize,
    pub dtype: DType,
    pub is_big_endian: bool,
    pub layout: Layout,
}

impl Source for Padded<'_> {
    fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        let (mut read_at, mut padded, mut text) = (self.data.reader(), Vec::new(), Vec::new());
        Ok(in_pieces(1, move |elements| {
            if self.width > BLOCK_BYTES {
                let element = self.spooled(&mut read_at, elements.start);
                return Ok((
                    elements.start,
                    element.map_err(|error| error.at_element(self.index_of(elements.start)))?,
                ));
            }
            let count = elements.len().min(BLOCK_BYTES / self.width.max(size_of::<i64>())).max(1);
            resize(&mut padded, count * self.width)?;
            read_at(elements.start * self.width, &mut padded)?;
            let mut builder = ElementsBuilder::new(false);
            for at in 0..count {
                let element =
                    padded.get(at * self.width..(at + 1) * self.width).unwrap_or_default();
                let element = self
                    .unpadded(element, &mut text)
                    .map_err(|error| error.at_element(self.index_of(elements.start + at)))?;
                builder.push(RawElement::untagged(element))?;
            }
            Ok((elements.start, Elements::Variable(Arc::new(builder.finish()))))
        }))
    }

    fn verify(&self) -> Result<()> {
        self.data.verify()
    }
}

impl Padded<'_> {
    /// One element that is too wide for a block, which is read a block at a time.
    fn spooled(&self, read_at: &mut ReadAt<'_>, position: usize) -> Result<Elements<'static>> {
        let unit = if self.dtype == DType::Binary { 1 } else { size_of::<char>() };
        let (mut spool, mut block, mut text) = (Spool::default(), Vec::new(), Vec::new());
        // NULs belong to the element only if something follows them.
        let mut waiting_nuls = 0;
        for start in (0..self.width).step_by(BLOCK_BYTES) {
            resize(&mut block, BLOCK_BYTES.min(self.width - start))?;
            read_at(position * self.width + start, &mut block)?;
            let used = self.unpadded(&block, &mut text)?;
            if !used.is_empty() {
                io::copy(&mut io::repeat(0).take(std::mem::take(&mut waiting_nuls)), &mut spool)?;
                spool.write_all(used)?;
            }
            waiting_nuls +=
                (block.iter().rev().take_while(|byte| **byte == 0).count() / unit) as u64;
        }
        Elements::single(spool.into_storage()?, self.dtype)
    }

    fn unpadded<'c>(&self, element: &'c [u8], text: &'c mut Vec<u8>) -> Result<&'c [u8]> {
        super::descr::unpadded(element, self.dtype, self.is_big_endian, text)
    }

    /// The index of the element that is stored at this position.
    fn index_of(&self, position: usize) -> Vec<usize> {
        if self.layout.order() == MemoryOrder::RowMajor {
            return self.layout.index_of(position);
        }
        let stored: Vec<usize> = self.layout.shape().iter().copied().rev().collect();
        index_of(&stored, position).into_iter().rev().collect()
    }
}

/// The length of the longest element, in characters or bytes, and all elements padded to it.
pub(super) fn pad<'a>(
    elements: Arc<VariableElements<'a>>,
    entry: &Entry,
    limits: &Limits,
) -> Result<(usize, Part<'a>)> {
    if let Some(position) = elements.iter().position(|element| element.data.ends_with(&[0])) {
        let error = error!(WouldLoseData, "npy can't hold an element that ends with a NUL");
        return Err(error.at_element(entry.layout.index_of(position)));
    }
    let is_text = entry.dtype == DType::String;
    let unit = if is_text { size_of::<char>() } else { 1 };
    let units = move |element: &RawElement<'_>| match is_text {
        true => String::from_utf8_lossy(element.data).chars().count(),
        false => element.data.len(),
    };
    // numpy has no width of 0.
    let size = elements.iter().map(|element| units(&element)).max().unwrap_or(0).max(1);
    let len = elements.count().saturating_mul(size).saturating_mul(unit);
    limits.check_expansion(elements.content_len().saturating_mul(unit), len)?;

    let padded = Part::deferred(len, move |sink| {
        elements.iter().try_for_each(|element| {
            if is_text {
                let text = String::from_utf8_lossy(element.data);
                text.chars()
                    .try_for_each(|character| sink.put(&u32::from(character).to_le_bytes()))?;
            } else {
                sink.put(element.data)?;
            }
            sink.put_zeros((size - units(&element)) * unit)
        })
    });
    Ok((size, padded))
}
