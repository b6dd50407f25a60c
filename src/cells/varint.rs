//! The compact format's varint, which is not LEB128: one byte under 253, or a marker and then a
//! big-endian u16, u32 or u64.

use byteorder::{BigEndian, ByteOrder};

const U16: u8 = 253;
const U32: u8 = 254;
const U64: u8 = 255;

/// The length of the varint that starts with this byte.
#[inline]
pub(crate) fn len_from_marker(first: u8) -> usize {
    match first {
        U16 => 3,
        U32 => 5,
        U64 => 9,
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

#[inline]
fn marker(value: usize) -> u8 {
    match value as u64 {
        0..253 => value as u8,
        253..=0xffff => U16,
        0x1_0000..=0xffff_ffff => U32,
        _ => U64,
    }
}

/// The length of the shortest form.
#[inline]
pub(crate) fn len(value: usize) -> usize {
    if value < U16.into() { 1 } else { len_from_marker(marker(value)) }
}

/// Writes the shortest form to `out`, which has its [`len`].
#[inline]
pub(crate) fn write(value: usize, out: &mut [u8]) {
    if let [first, digits @ ..] = out {
        *first = marker(value);
        if !digits.is_empty() {
            BigEndian::write_uint(digits, value as u64, digits.len());
        }
    }
}
