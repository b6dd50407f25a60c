//! `decode` and `encode` for the commonest message: numbers of a low rank, in row-major order.
//!
//! Most of a small message's time would go to moving half-built values through memory. These stay
//! in registers, and leave all else, every error too, to the general path. That hands its result
//! over in a box, because a value that either path may return in memory stays there for both.

use super::{SPEC, TAGS, encode_one, parse_header, wire};
use crate::base::{EncodeOptions, Layout, Limits, MemoryOrder, Result, Storage, Warnings};
use crate::dtype::DType;
use crate::tensor::elements::{Payload, varint};
use crate::tensor::{Frame, Outgoing, ShortHead, Tensor};

#[inline(always)]
pub(super) fn decode(input: Storage<'_>) -> Result<Tensor<'_>> {
    #[inline(never)]
    fn general(input: Storage<'_>) -> Result<Box<Tensor<'_>>> {
        wire::decode(&SPEC, input, parse_header).map(Box::new)
    }
    // The layout is made last, so that nothing has to drop it on a panic and it can stay in registers.
    let Some((dtype, lens, rank, len)) = parse_low_rank(input.bytes()) else {
        return Ok(*general(input)?);
    };
    let elements = input.last(len);
    Ok(Tensor::plain(dtype, Layout::low_rank(lens, rank, dtype.width().unwrap_or(1)), elements))
}

/// The header of an input that is exactly one tensor of numbers, up to rank 4.
#[inline(always)]
fn parse_low_rank(bytes: &[u8]) -> Option<(DType, [usize; 4], usize, usize)> {
    let [tag, rank, rest @ ..] = bytes else { return None };
    let dtype = DType::with_code(tag, TAGS).filter(|dtype| *dtype != DType::Bool)?;
    let (rank, mut rest, mut lens) = (usize::from(*rank), rest, [1; 4]);
    for (axis, len) in lens.iter_mut().enumerate() {
        if axis < rank {
            let value;
            (value, rest) = varint::split(rest)?;
            *len = value.try_into().ok()?;
        }
    }
    let len = Layout::byte_len_of(&lens, dtype.width()?).filter(|_| rank <= lens.len())?;
    (len == rest.len() && Limits::new().check_tensor(len).is_ok())
        .then_some((dtype, lens, rank, len))
}

#[inline(always)]
pub(super) fn encode<'a>(tensor: &Tensor<'a>) -> Result<Frame<'a>> {
    #[inline(never)]
    fn general<'a>(tensor: &Tensor<'a>) -> Result<Box<Frame<'a>>> {
        let mut warnings = Warnings::default();
        SPEC.accept(tensor.entry(), &mut warnings)?;
        let mut frame = encode_one(tensor, &EncodeOptions::new())?;
        frame.warnings_mut().extend(warnings.as_slice());
        Ok(Box::new(frame))
    }
    match (tensor.payload(), short_head(tensor)) {
        (Payload::Fixed(elements), Some(head)) => Ok(Frame::short(head, elements.clone())),
        _ => Ok(*general(tensor)?),
    }
}

/// Up to rank 4, the header of any tensor of under 2^48 elements is short.
#[inline(always)]
fn short_head(tensor: &Tensor<'_>) -> Option<ShortHead> {
    if tensor.entry().labels.is_some() || tensor.memory_order() != MemoryOrder::RowMajor {
        return None;
    }
    let tag_and_rank = u128::from(tensor.dtype().code_in(TAGS)?) | (tensor.rank() as u128) << 8;
    let mut head = ShortHead::default().then(tag_and_rank, 2)?;
    for len in tensor.shape() {
        let (bytes, len) = varint::encode(*len);
        head = head.then(bytes, len)?;
    }
    Some(head)
}
