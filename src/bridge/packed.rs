//! Elements of 2 and 4 bits as ONNX and safetensors store them: low bits first, with no gap between
//! rows. Wider elements pass as they are.

use std::io::{self, Write};

use crate::base::{Result, Sink, resize};
use crate::codec::Reading;
use crate::kernels::bits;
use crate::lazy::{BLOCK_BYTES, Cursor, LazyTensor, Source, filling};
use crate::store::Region;
use crate::tensor::{Entry, Part};

/// The bits of an element that shares its byte.
fn shared_bits(entry: &Entry) -> Option<usize> {
    entry.dtype.bits().filter(|bits| *bits < 8)
}

/// The bytes of the elements as they are stored.
pub(super) fn packed_len(entry: &Entry) -> usize {
    shared_bits(entry)
        .map_or(entry.layout.byte_len(), |bits| entry.layout.element_count().div_ceil(8 / bits))
}

#[cfg(feature = "safetensors")]
pub(super) fn refuse_part_of_a_byte(entry: &Entry) -> Result<(), String> {
    match shared_bits(entry).filter(|bits| !entry.layout.element_count().is_multiple_of(8 / bits)) {
        Some(_) => Err(format!(
            "safetensors takes only whole bytes, which {} elements of {} are not",
            entry.layout.element_count(),
            entry.dtype
        )),
        None => Ok(()),
    }
}

/// `data` has the [`packed_len`] of the entry, which is row-major.
pub(super) fn tensor<'a>(
    entry: Entry,
    data: Region<'a>,
    reading: &Reading,
) -> Result<LazyTensor<'a>> {
    match shared_bits(&entry) {
        Some(_) => unpacked(
            entry,
            LazyTensor::stored(
                Entry::new(
                    crate::dtype::DType::U8,
                    [crate::base::to_usize(data.len())][..].into(),
                )?,
                data,
            )?,
            reading,
        ),
        None => LazyTensor::stored(entry, data),
    }
}

/// As [`tensor`], from the packed bytes as a tensor of u8.
pub(super) fn unpacked<'a>(
    entry: Entry,
    bytes: LazyTensor<'a>,
    reading: &Reading,
) -> Result<LazyTensor<'a>> {
    // Unpacking at most quadruples what the input does hold, so only the limit on a tensor applies.
    reading.options.limits.check_layout(&entry.layout)?;
    let bits = shared_bits(&entry).unwrap_or(4);
    Ok(LazyTensor::computed(entry, Unpacking { bytes, bits }))
}

struct Unpacking<'a> {
    bytes: LazyTensor<'a>,
    bits: usize,
}

impl Source for Unpacking<'_> {
    fn verify(&self) -> Result<()> {
        self.bytes.verify()
    }
    fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        let (mut packed, per_byte) = (self.bytes.cursor()?, 8 / self.bits);
        Ok(filling(1, move |elements, buffer| {
            let start = elements.start / per_byte;
            let block = packed.block(
                start..elements.end.div_ceil(per_byte).min(start + BLOCK_BYTES / per_byte),
            )?;
            resize(buffer, block.len() * per_byte)?;
            bits::unpack(self.bits, block.bytes(), buffer);
            Ok(start * per_byte)
        }))
    }
}

/// Packs the entry's row-major `cells`. The last byte is filled up with zeros.
pub(super) fn pack<'a>(elements: Part<'a>, entry: &Entry) -> Part<'a> {
    let Some(bits) = shared_bits(entry) else { return elements };
    Part::deferred(packed_len(entry), move |sink| {
        let mut packer = Packer { sink, bits, waiting: Vec::new() };
        elements.write_to(&mut packer)?;
        let missing = packer.waiting.len().wrapping_neg() % (8 / bits);
        packer.write_all(&vec![0; missing])
    })
}

struct Packer<'p, 's> {
    sink: &'p mut Sink<'s>,
    bits: usize,
    /// Elements that don't fill a byte yet.
    waiting: Vec<u8>,
}

impl Write for Packer<'_, '_> {
    fn write(&mut self, elements: &[u8]) -> io::Result<usize> {
        let per_byte = 8 / self.bits;
        let bytes = (elements.len() / per_byte).min(self.sink.capacity()).min(BLOCK_BYTES);
        if self.waiting.is_empty() && bytes > 0 {
            bits::pack(self.bits, elements, self.sink.reserve(bytes)?);
            return Ok(bytes * per_byte);
        }
        self.waiting.extend(elements.first());
        if self.waiting.len() == per_byte {
            bits::pack(self.bits, &std::mem::take(&mut self.waiting), self.sink.reserve(1)?);
        }
        Ok(elements.len().min(1))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
