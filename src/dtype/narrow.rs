//! The element types of the 8-bit floats, which the ecosystem has no common crate for.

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
}
