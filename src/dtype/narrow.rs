//! The element types of 8 bits and fewer, which the ecosystem has no common crate for.

use bytemuck::{Pod, Zeroable};

macro_rules! float8 {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        ///
        /// It only carries bits, and compares by them. [`Tensor::cast`](crate::Tensor::cast) gives
        /// the values.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
        #[repr(transparent)]
        pub struct $name(u8);

        impl $name {
            /// The float that has these bits.
            pub const fn from_bits(bits: u8) -> Self {
                Self(bits)
            }

            /// The float's bits.
            pub const fn to_bits(self) -> u8 {
                self.0
            }
        }
    )*};
}

float8! {
    /// A float of 4 exponent and 3 mantissa bits, with no infinity.
    F8E4M3Fn;
    /// A float of 4 exponent and 3 mantissa bits, with no infinity and no negative zero.
    F8E4M3Fnuz;
    /// A float of 5 exponent and 2 mantissa bits.
    F8E5M2;
    /// A float of 5 exponent and 2 mantissa bits, with no infinity and no negative zero.
    F8E5M2Fnuz;
    /// A power of two, or NaN: 8 exponent bits.
    F8E8M0;
    /// A float of 2 exponent bits and 1 mantissa bit, in the low half of a byte, with no infinity
    /// and no NaN.
    F4E2M1;
}

macro_rules! small_integers {
    ($($(#[$doc:meta])* $name:ident $wide:ident $bits:literal;)*) => {$(
        $(#[$doc])*
        ///
        /// It lies in the low bits of a byte, as in ml_dtypes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
        #[repr(transparent)]
        pub struct $name(u8);

        impl $name {
            /// The element of this value, if it has one.
            pub const fn new(value: $wide) -> Option<Self> {
                let element = Self(value as u8 & ((1 << $bits) - 1));
                if element.get() == value { Some(element) } else { None }
            }

            /// The element's value.
            pub const fn get(self) -> $wide {
                ((self.0 << (8 - $bits)) as $wide) >> (8 - $bits)
            }
        }
    )*};
}

small_integers! {
    /// An integer from -8 to 7.
    Int4 i8 4;
    /// An integer from 0 to 15.
    UInt4 u8 4;
    /// An integer from -2 to 1.
    Int2 i8 2;
    /// An integer from 0 to 3.
    UInt2 u8 2;
}
