//! The bytes of vectors, structs and strings. They are made when they are written, a block at a time.

use super::buffer::Body;
use crate::base::{EncodeOptions, Result, error};
use crate::bridge::flatbuffer_message::OFFSET_LEN;
use crate::bridge::flatbuffer_message::model::{Numbers, width};
use crate::bridge::flatbuffers::table::{check_flatbuffer_len, row_major_body};
use crate::kernels::gather::Offsets;
use crate::lazy::{BLOCK_BYTES, LazyTensor};
use crate::tensor::{self, Frame, Outgoing, Part};

/// The bytes of `rows` numbers or structs of `size` bytes. Each column is a tensor, and its place within a struct.
pub(super) fn interleave<'a>(
    columns: Vec<(LazyTensor<'a>, Numbers)>,
    rows: usize,
    size: usize,
    options: &EncodeOptions,
) -> Result<Frame<'a>> {
    check_flatbuffer_len(rows.saturating_mul(size))?;
    if let [(only, _)] = columns.as_slice()
        && only.layout().byte_len() == rows * size
    {
        return row_major_body(only, options);
    }
    Ok(Frame::of(Part::deferred(rows * size, move |sink| {
        let cursors = columns.iter().map(|(tensor, _)| tensor.cursor());
        let mut cursors = cursors.collect::<Result<Vec<_>>>()?;
        let (step, mut elements) = ((BLOCK_BYTES / size).max(1), Vec::new());
        for first in (0..rows).step_by(step) {
            let count = step.min(rows - first);
            let mut block = vec![0; count * size];
            for ((tensor, numbers), cursor) in columns.iter().zip(&mut cursors) {
                let in_a_row = tensor.len() / rows;
                elements.resize(count * in_a_row * width(numbers.dtype), 0);
                cursor.copy(first * in_a_row..(first + count) * in_a_row, &mut elements)?;
                scatter(&elements, numbers, size, &mut block)?;
            }
            sink.put(&block)?;
        }
        Ok(())
    })))
}

/// Puts the elements of some rows into their places in structs of `size` bytes.
#[expect(clippy::indexing_slicing, reason = "a struct's numbers lie within it")]
fn scatter(elements: &[u8], numbers: &Numbers, size: usize, structs: &mut [u8]) -> Result<()> {
    let (offsets, width) = (Vec::from_iter(Offsets::of(&numbers.layout()?)), width(numbers.dtype));
    for (row, place) in elements.chunks(offsets.len() * width).zip(structs.chunks_mut(size)) {
        for (element, offset) in row.chunks(width).zip(&offsets) {
            place[numbers.offset + offset..][..width].copy_from_slice(element);
        }
    }
    Ok(())
}

/// One string; or a vector of offsets, and then the strings that they point at.
pub(super) fn strings<'a>(tensor: &LazyTensor<'a>, options: &EncodeOptions) -> Result<Body<'a>> {
    let tensor::Body::Variable(strings) = tensor.body(false, options)? else {
        return Err(error!(TypeMismatch, "it takes strings"));
    };
    // A string has its length before it, and after it a NUL and padding.
    let stored_len = |len: usize| OFFSET_LEN + (len + 1).next_multiple_of(OFFSET_LEN);
    let offsets = if tensor.rank() == 0 { 0 } else { 1 + strings.count() };
    let lens = strings.iter().map(|string| stored_len(string.data.len()));
    let len = lens.fold(OFFSET_LEN.saturating_mul(offsets), usize::saturating_add);
    check_flatbuffer_len(len)?;
    let frame = Frame::of(Part::deferred(len, move |sink| {
        if offsets > 0 {
            sink.put(&(strings.count() as u32).to_le_bytes())?;
            let mut distance = OFFSET_LEN * strings.count();
            for string in strings.iter() {
                sink.put(&(distance as u32).to_le_bytes())?;
                distance += stored_len(string.data.len()) - OFFSET_LEN;
            }
        }
        strings.iter().try_for_each(|string| {
            sink.put(&(string.data.len() as u32).to_le_bytes())?;
            sink.put(string.data)?;
            sink.put_zeros(stored_len(string.data.len()) - OFFSET_LEN - string.data.len())
        })
    }));
    Ok(Body::rows(frame, 1, OFFSET_LEN))
}

/// The bits of each element of a tensor of integers.
pub(super) fn tags(tensor: &LazyTensor<'_>) -> Result<Vec<u64>> {
    let bytes = tensor.element_bytes()?.to_vec()?;
    let bits = |tag: &[u8]| tag.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
    Ok(bytes.chunks(width(tensor.dtype())).map(bits).collect())
}
