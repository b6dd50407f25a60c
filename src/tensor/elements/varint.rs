//! The compact format's varint, which is not LEB128: one byte under 253, or a marker and then a
//! big-endian u16, u32 or u64.

use byteorder::{BigEndian, ByteOrder};

pub(crate) const MAX_LEN: usize = 9;

const U16: u8 = 253;
const U32: u8 = 254;
const U64: u8 = 255;

/// The length of the varint that starts with this byte.
#[inline]
pub(crate) fn len_from_marker(first: u8) -> usize {
    match first {
        U16 => 3,
        U32 => 5,
        U64 => MAX_LEN,
        _ => 1,
    }
}

/// The value of the varint that `bytes` start with, in any form, and what follows it.
#[inline]
pub(crate) fn split(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let (&first, rest) = bytes.split_first()?;
    if first < U16 {
        return Some((first.into(), rest));
    }
    let (digits, rest) = rest.split_at_checked(len_from_marker(first) - 1)?;
    Some((BigEndian::read_uint(digits, digits.len()), rest))
}

/// The shortest form: its bytes, the first one lowest, and their number.
#[inline(always)]
pub(crate) fn encode(value: usize) -> (u128, usize) {
    let marker = match value as u64 {
        0..253 => return (value as u128, 1),
        253..=0xffff => U16,
        0x1_0000..=0xffff_ffff => U32,
        _ => U64,
    };
    let len = len_from_marker(marker);
    let digits = (value as u64).swap_bytes() >> (8 * (MAX_LEN - len));
    (u128::from(digits) << 8 | u128::from(marker), len)
}

/// The length of the shortest form.
#[inline]
pub(crate) fn len(value: usize) -> usize {
    encode(value).1
}
