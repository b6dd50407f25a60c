//! The types of cells, from one table.

pub(crate) mod media;
pub(crate) mod narrow;

use std::fmt;
use std::str::FromStr;

use half::{bf16, f16};
use num_complex::Complex;

use crate::base::error::{Error, Quoted, Result, error};
use crate::base::storage::zeroed_vec;
use crate::dtype::narrow::{F8E4M3Fn, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F8E8M0};
use sealed::Private;

/// The Rust type of a fixed-width [`DType`]. Its bytes in memory are the cell's bytes on the wire.
///
/// The trait is sealed.
pub trait Element: sealed::Element + Copy + fmt::Debug + Send + Sync + 'static {
    /// The dtype of a tensor of such elements.
    const DTYPE: DType;
}

pub(crate) mod sealed {
    use crate::Result;

    /// A sealed trait's methods can be called through its subtrait, unless they ask for this.
    #[derive(Debug)]
    pub struct Private;

    pub trait Element: bytemuck::NoUninit {
        /// The bytes as elements, if they are aligned and any bits are a valid element.
        fn from_plain(_bytes: &[u8], _: Private) -> Option<&[Self]> {
            None
        }

        fn from_bools(_bools: &[bool], _: Private) -> Option<&[Self]> {
            None
        }

        /// A new vector of `len` elements, whose bytes `fill` writes.
        fn filled(_: Private, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<Vec<Self>>;
    }
}

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl sealed::Element for bool {
    fn from_bools(bools: &[bool], _: Private) -> Option<&[Self]> {
        Some(bools)
    }

    fn filled(_: Private, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<Vec<Self>> {
        Ok(u8::filled(Private, len, fill)?.into_iter().map(|byte| byte != 0).collect())
    }
}

macro_rules! dtypes {
    (
        plain { $($plain:ident $plain_name:literal $element:ty;)* }
        other { $($(#[$doc:meta])* $other:ident $other_name:literal $width:expr;)* }
    ) => {
        /// The type of a tensor's cells. It displays as, and parses from, its lower-case name.
        ///
        /// ```
        /// use tensorwire::DType;
        ///
        /// assert_eq!("bf16".parse::<DType>()?, DType::BF16);
        /// assert_eq!(DType::BF16.width(), Some(2));
        /// assert_eq!(DType::String.width(), None);
        /// # Ok::<(), tensorwire::Error>(())
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", $plain_name, "`, whose element is `", stringify!($element), "`.")]
            $plain,)*
            $($(#[$doc])* $other,)*
        }

        impl DType {
            /// Every dtype. Later releases may have more.
            pub const ALL: &'static [Self] = &[$(Self::$plain,)* $(Self::$other,)*];

            /// The name that messages, the command and stored metadata use.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$plain => $plain_name,)*
                    $(Self::$other => $other_name,)*
                }
            }

            /// The bytes of one cell, or `None` if cells vary in length.
            pub const fn width(self) -> Option<usize> {
                match self {
                    $(Self::$plain => Some(size_of::<$element>()),)*
                    $(Self::$other => $width,)*
                }
            }
        }

        $(
            impl Element for $element {
                const DTYPE: DType = DType::$plain;
            }

            impl sealed::Element for $element {
                #[inline]
                fn from_plain(bytes: &[u8], _: Private) -> Option<&[Self]> {
                    bytemuck::try_cast_slice(bytes).ok()
                }

                fn filled(_: Private, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<Vec<Self>> {
                    let mut elements = zeroed_vec(len)?;
                    fill(bytemuck::cast_slice_mut(&mut elements));
                    Ok(elements)
                }
            }
        )*
    };
}

dtypes! {
    plain {
        F32 "f32" f32;
        F64 "f64" f64;
        I8 "i8" i8;
        I16 "i16" i16;
        I32 "i32" i32;
        I64 "i64" i64;
        U8 "u8" u8;
        U16 "u16" u16;
        U32 "u32" u32;
        U64 "u64" u64;
        F16 "f16" f16;
        BF16 "bf16" bf16;
        Complex64 "complex64" Complex<f32>;
        Complex128 "complex128" Complex<f64>;
        F8E4M3Fn "f8e4m3fn" F8E4M3Fn;
        F8E4M3Fnuz "f8e4m3fnuz" F8E4M3Fnuz;
        F8E5M2 "f8e5m2" F8E5M2;
        F8E5M2Fnuz "f8e5m2fnuz" F8E5M2Fnuz;
        F8E8M0 "f8e8m0" F8E8M0;
    }
    other {
        /// `bool`: one byte, 0 or 1.
        Bool "bool" Some(1);
        /// `string`: UTF-8 text, read as `&str`.
        String "string" None;
        /// `binary`: any bytes, read as `&[u8]`.
        Binary "binary" None;
        /// `image`, read as [`Media`](crate::Media).
        Image "image" None;
        /// `audio`, read as [`Media`](crate::Media).
        Audio "audio" None;
        /// `video`, read as [`Media`](crate::Media).
        Video "video" None;
    }
}

impl DType {
    /// Whether the cells are [`Media`](crate::Media).
    pub const fn is_media(self) -> bool {
        matches!(self, Self::Image | Self::Audio | Self::Video)
    }

    /// The dtype that a stored name stands for.
    pub(crate) fn from_stored(name: &str) -> Result<Self> {
        name.parse().map_err(|_| error!(Unsupported, "unknown dtype {}", Quoted(name)))
    }

    /// This dtype's code in a format's table.
    #[inline]
    pub(crate) fn code_in<C: Clone>(self, table: &[(Self, C)]) -> Option<C> {
        table.iter().find(|(dtype, _)| *dtype == self).map(|(_, code)| code.clone())
    }

    /// The first dtype that has `code` in a format's table.
    #[inline]
    pub(crate) fn with_code<C: PartialEq>(code: &C, table: &[(Self, C)]) -> Option<Self> {
        table.iter().find(|(_, known)| known == code).map(|(dtype, _)| *dtype)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        find_named("dtype", name, Self::ALL, Self::name)
    }
}

/// The one of `all` that has this name, in any letter case; the error lists them.
pub(crate) fn find_named<T: Copy>(
    what: &str,
    name: &str,
    all: &[T],
    name_of: fn(T) -> &'static str,
) -> Result<T> {
    let all = all.iter().copied();
    all.clone().find(|one| name_of(*one).eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
        let known = all.map(name_of).collect::<Vec<_>>().join(", ");
        error!(InvalidArgument, "unknown {what} {}; there are {known}", Quoted(name))
    })
}
