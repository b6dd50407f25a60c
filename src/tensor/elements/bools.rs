//! Bytes that are known to be 0 or 1.
//!
//! The safe cast, bytemuck's `checked::try_cast_slice`, tests one byte at a time on every view.
//! Here they are tested once, many at a time; docs/performance.md has both figures.
#![allow(unsafe_code)]

use std::ops::Range;

use multiversion::multiversion;

use crate::base::{Result, Storage};

#[derive(Clone)]
pub(crate) struct Bools<'a>(Storage<'a>);

impl<'a> Bools<'a> {
    /// Any byte but 0 is true. The bytes are copied only if one of them is over 1.
    pub fn new(storage: Storage<'a>) -> Result<Self> {
        if all_bits(storage.bytes()) <= 1 {
            return Ok(Self(storage));
        }
        let normalised = Storage::filled(storage.len(), |out| {
            out.iter_mut().zip(storage.bytes()).for_each(|(out, byte)| *out = u8::from(*byte != 0));
            Ok(())
        });
        normalised.map(Self)
    }

    pub fn storage(&self) -> &Storage<'a> {
        &self.0
    }

    /// Bools that are written through this stay 0 or 1, since `T` must be bool.
    pub fn elements_mut<T: crate::dtype::Element>(&mut self) -> Option<&mut [T]> {
        self.0.elements_mut().filter(|_| T::DTYPE == crate::dtype::DType::Bool)
    }

    pub fn take_vec<T: crate::dtype::Element>(&mut self) -> Option<Vec<T>> {
        self.0.take_vec()
    }

    pub fn narrow(self, range: Range<usize>) -> Option<Self> {
        self.0.narrow(range).map(Self)
    }

    pub fn into_owned(self) -> Bools<'static> {
        Bools(self.0.into_owned())
    }

    pub fn as_slice(&self) -> &[bool] {
        let bytes = self.0.bytes();
        // SAFETY: `bool` has the size and alignment of `u8`, and 0 and 1 are its valid values.
        // Only `new`, `narrow` and `into_owned` make a `Bools`. The first checks or writes every
        // byte as 0 or 1, the others keep the same values, and a `Storage` never changes.
        unsafe { std::slice::from_raw_parts(bytes.as_ptr().cast(), bytes.len()) }
    }
}

#[multiversion(targets("x86_64+avx2"))]
pub(super) fn all_bits(bytes: &[u8]) -> u8 {
    bytes.iter().fold(0, |bits, byte| bits | byte)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_the_safe_cast_wherever_an_odd_byte_lies() {
        for len in 1..300 {
            for odd in [1, 2, 128, 255] {
                let mut bytes: Vec<u8> = (0..len).map(|index| u8::from(index % 3 == 0)).collect();
                bytes[len * 7 / 8] = odd;
                let bools = Bools::new(bytes.as_slice().into()).unwrap();
                let safe = bytemuck::checked::try_cast_slice::<u8, bool>(bools.storage().bytes());
                assert_eq!(safe, Ok(bools.as_slice()));
                assert!(bools.as_slice().iter().copied().eq(bytes.iter().map(|byte| *byte != 0)));
            }
        }
    }
}
