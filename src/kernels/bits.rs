//! Elements of 2 or 4 bits, packed low bits first, and as a byte each.

use multiversion::multiversion;

/// `out` has room for an element from each `bits` of `packed`.
#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn unpack(bits: usize, packed: &[u8], out: &mut [u8]) {
    if bits == 4 {
        for (byte, elements) in
            packed.iter().map(|byte| u16::from(*byte)).zip(out.as_chunks_mut().0)
        {
            *elements = ((byte | byte << 4) & 0x0f0f).to_le_bytes();
        }
    } else {
        for (byte, elements) in
            packed.iter().map(|byte| u32::from(*byte)).zip(out.as_chunks_mut().0)
        {
            let halves = byte | byte << 12;
            *elements = ((halves | halves << 6) & 0x0303_0303).to_le_bytes();
        }
    }
}

/// The inverse, for elements whose other bits are 0. They must fill the bytes of `out`.
#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn pack(bits: usize, elements: &[u8], out: &mut [u8]) {
    if bits == 4 {
        for (elements, byte) in
            elements.as_chunks().0.iter().map(|elements| u16::from_le_bytes(*elements)).zip(out)
        {
            *byte = (elements | elements >> 4) as u8;
        }
    } else {
        for (elements, byte) in
            elements.as_chunks().0.iter().map(|elements| u32::from_le_bytes(*elements)).zip(out)
        {
            let halves = elements | elements >> 6;
            *byte = (halves | halves >> 12) as u8;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_unpacks_low_bits_first_and_packs_again() {
        let all: Vec<u8> = (0..=255).collect();
        for (bits, offset) in
            [2, 4].into_iter().flat_map(|bits| (0..32).map(move |offset| (bits, offset)))
        {
            let packed = &all[offset..];
            let expected = packed.iter().flat_map(|byte| {
                (0..8).step_by(bits).map(move |low| byte >> low & ((1 << bits) - 1))
            });
            let (mut elements, mut again) =
                (vec![0; packed.len() * 8 / bits], vec![0; packed.len()]);
            unpack(bits, packed, &mut elements);
            pack(bits, &elements, &mut again);
            assert!(elements.into_iter().eq(expected) && again == packed);
        }
    }
}
