//! The varint of protobuf, Thrift and Parquet: seven bits a byte, the lowest first.

pub(crate) const MAX_LEN: usize = 10;

/// The value and the length of the varint that `bytes` start with, unless it is cut off or has more
/// than 64 bits.
#[inline]
pub(crate) fn read(bytes: &[u8]) -> Option<(u64, usize)> {
    let mut value = 0;
    for (index, byte) in bytes.iter().take(MAX_LEN).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if *byte < 0x80 {
            return (index + 1 < MAX_LEN || *byte <= 1).then_some((value, index + 1));
        }
    }
    None
}

/// As [`read`], and moves past it.
#[inline]
pub(crate) fn take(bytes: &mut &[u8]) -> Option<u64> {
    let (value, len) = read(bytes)?;
    *bytes = &bytes[len..];
    Some(value)
}

pub(crate) fn put(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Moves the sign to the lowest bit, so that a small negative number is short too.
pub(crate) fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

pub(crate) fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}
