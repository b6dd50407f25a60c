//! The types of elements, from one table.

mod media;
pub(crate) mod minifloat;
mod narrow;

use std::fmt;
use std::str::FromStr;

use half::{bf16, f16};
pub use media::Media;
pub use narrow::*;
use num_complex::Complex;
use sealed::Private;

use crate::base::{Error, Quoted, Result, Storage, error, find_named, zeroed_vec};

/// The Rust type of a fixed-width [`DType`]. Its bytes in memory are the element's bytes on the wire.
///
/// The trait is sealed.
pub trait Element: sealed::Element + Copy + fmt::Debug + Send + Sync + 'static {
    /// The dtype of a tensor of such elements.
    const DTYPE: DType;
}

pub(crate) mod sealed {
    use crate::base::{Result, Storage};

    /// A sealed trait's methods can be called through its subtrait, unless they ask for this.
    #[derive(Debug)]
    pub struct Private;

    pub trait Element: bytemuck::NoUninit + bytemuck::CheckedBitPattern {
        /// The bytes of elements, if any bits may be written to them.
        fn as_plain_mut(_elements: &mut [Self], _: Private) -> Option<&mut [u8]> {
            None
        }

        /// Bytes in a new vector of these elements, which `fill` writes. Those of bools are still to be checked.
        fn storage(
            _: Private,
            len: usize,
            fill: &mut dyn FnMut(&mut [u8]) -> Result<()>,
        ) -> Result<Storage<'static>> {
            Storage::filled(len, fill)
        }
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
    ($($(#[$doc:meta])* $variant:ident $name:literal $kind:ident $bits:literal $(, $element:ty)? $(: $($alias:literal)*)?;)*) => {
        /// The type of a tensor's elements. It displays as, and parses from, its lower-case name.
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
            $(
                #[doc = concat!("`", $name, "`" $(, ", whose element is `", stringify!($element), "`")?, ".")]
                $(#[$doc])*
                $variant,
            )*
        }

        impl DType {
            /// Every dtype. Later releases may have more.
            pub const ALL: &'static [Self] = &[$(Self::$variant,)*];

            /// The name that messages, the command and stored metadata use.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Its long names in numpy, ml_dtypes and PyTorch, which it parses from too.
            pub const fn aliases(self) -> &'static [&'static str] {
                match self { $(Self::$variant => &[$($($alias),*)?],)* }
            }

            /// The bits of one element's value, or `None` if elements vary in length. An element of fewer than
            /// 8 takes a byte in memory.
            pub const fn bits(self) -> Option<usize> {
                match self { $(Self::$variant => if $bits > 0 { Some($bits) } else { None },)* }
            }

            /// The bytes of one element, or `None` if elements vary in length.
            pub const fn width(self) -> Option<usize> {
                match self { $(Self::$variant => if $bits > 0 { Some(usize::div_ceil($bits, 8)) } else { None },)* }
            }

            pub(crate) const fn kind(self) -> Kind {
                match self { $(Self::$variant => Kind::$kind,)* }
            }
        }

        $($(
            impl Element for $element {
                const DTYPE: DType = DType::$variant;
            }

            impl sealed::Element for $element {
                #[inline]
                fn from_plain(bytes: &[u8], _: Private) -> Option<&[Self]> {
                    bytemuck::try_cast_slice(bytes).ok()
                }

                fn as_plain_mut(elements: &mut [Self], _: Private) -> Option<&mut [u8]> {
                    Some(bytemuck::cast_slice_mut(elements))
                }

                fn storage(
                    _: Private,
                    len: usize,
                    fill: &mut dyn FnMut(&mut [u8]) -> Result<()>,
                ) -> Result<Storage<'static>> {
                    Storage::filled_as::<Self>(len, fill)
                }

                fn filled(_: Private, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<Vec<Self>> {
                    let mut elements = zeroed_vec(len)?;
                    fill(bytemuck::cast_slice_mut(&mut elements));
                    Ok(elements)
                }
            }
        )?)*
    };
}

// A new dtype goes last, since `DType as u8` is public.
dtypes! {
    F32 "f32" Float 32, f32: "float32";
    F64 "f64" Float 64, f64: "float64";
    I8 "i8" Signed 8, i8: "int8";
    I16 "i16" Signed 16, i16: "int16";
    I32 "i32" Signed 32, i32: "int32";
    I64 "i64" Signed 64, i64: "int64";
    U8 "u8" Unsigned 8, u8: "uint8";
    U16 "u16" Unsigned 16, u16: "uint16";
    U32 "u32" Unsigned 32, u32: "uint32";
    U64 "u64" Unsigned 64, u64: "uint64";
    F16 "f16" Float 16, f16: "float16";
    BF16 "bf16" Float 16, bf16: "bfloat16";
    Complex64 "complex64" Complex 64, Complex<f32>;
    Complex128 "complex128" Complex 128, Complex<f64>;
    F8E4M3Fn "f8e4m3fn" Float 8, F8E4M3Fn: "float8_e4m3fn";
    F8E4M3Fnuz "f8e4m3fnuz" Float 8, F8E4M3Fnuz: "float8_e4m3fnuz";
    F8E5M2 "f8e5m2" Float 8, F8E5M2: "float8_e5m2";
    F8E5M2Fnuz "f8e5m2fnuz" Float 8, F8E5M2Fnuz: "float8_e5m2fnuz";
    F8E8M0 "f8e8m0" Float 8, F8E8M0: "float8_e8m0fnu";
    /// It is one byte, 0 or 1.
    Bool "bool" Bool 8;
    /// It is UTF-8 text, read as `&str`.
    String "string" String 0;
    /// It is any bytes, read as `&[u8]`.
    Binary "binary" Binary 0;
    /// It is read as [`Media`].
    Image "image" Media 0;
    /// It is read as [`Media`].
    Audio "audio" Media 0;
    /// It is read as [`Media`].
    Video "video" Media 0;
    Int4 "int4" Signed 4, Int4;
    UInt4 "uint4" Unsigned 4, UInt4;
    Int2 "int2" Signed 2, Int2;
    UInt2 "uint2" Unsigned 2, UInt2;
    F4E2M1 "f4e2m1" Float 4, F4E2M1: "float4_e2m1fn";
}

/// The families of dtypes, for matching them all.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Signed,
    Unsigned,
    Float,
    Complex,
    Bool,
    String,
    Binary,
    Media,
}

/// Runs generic code for a dtype that is known only at run time. `T` stands for its
/// [`Element`](crate::Element); strings, binary and media, which have none, take the second arm.
///
/// ```
/// use tensorwire::{Element, Tensor, with_element};
///
/// fn last<T: Element>(tensor: &Tensor) -> tensorwire::Result<String> {
///     Ok(format!("{:?}", tensor.to_vec::<T>()?.last()))
/// }
///
/// let tensor = Tensor::from_vec(&[2], vec![1u8, 2])?;
/// let shown = with_element!(tensor.dtype(), T => last::<T>(&tensor)?, _ => "no numbers".into());
/// assert_eq!(shown, "Some(2)");
/// # Ok::<(), tensorwire::Error>(())
/// ```
#[macro_export]
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr, _ => $otherwise:expr $(,)?) => {
        $crate::with_element!(@each $dtype, $T, $body, $otherwise,
            bool, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64,
            $crate::half::f16, $crate::half::bf16,
            $crate::num_complex::Complex32, $crate::num_complex::Complex64,
            $crate::dtype::F8E4M3Fn, $crate::dtype::F8E4M3Fnuz, $crate::dtype::F8E5M2, $crate::dtype::F8E5M2Fnuz,
            $crate::dtype::F8E8M0, $crate::dtype::Int4, $crate::dtype::UInt4, $crate::dtype::Int2, $crate::dtype::UInt2, $crate::dtype::F4E2M1)
    };
    (@each $dtype:expr, $T:ident, $body:expr, $otherwise:expr, $($element:ty),*) => {
        match $dtype {
            $(<$element as $crate::Element>::DTYPE => {
                type $T = $element;
                $body
            })*
            _ => $otherwise,
        }
    };
}

/// As [`with_element!`], for Rust's own integers and floats, so that arithmetic on `T` compiles. Every
/// other dtype takes the second arm; [cast](crate::Tensor::cast) a narrow float to f32 first.
///
/// ```
/// use tensorwire::{Tensor, with_number};
///
/// let tensor = Tensor::from_vec(&[2], vec![3i16, 4])?;
/// let squares = with_number!(tensor.dtype(), T => {
///     let view = tensor.view::<T>()?;
///     (&view * &view).sum() as f64
/// }, _ => f64::NAN);
/// assert_eq!(squares, 25.0);
/// # Ok::<(), tensorwire::Error>(())
/// ```
#[macro_export]
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr, _ => $otherwise:expr $(,)?) => {
        $crate::with_element!(@each $dtype, $T, $body, $otherwise,
            f32, f64, i8, i16, i32, i64, u8, u16, u32, u64)
    };
}

impl DType {
    /// `len` new bytes, which `fill` writes. They lie in a vector of this dtype's elements, so that a
    /// tensor can give that away.
    pub(crate) fn storage(
        self,
        len: usize,
        mut fill: impl FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<Storage<'static>> {
        type Make =
            fn(Private, usize, &mut dyn FnMut(&mut [u8]) -> Result<()>) -> Result<Storage<'static>>;
        let make: Make = with_element!(self, T => <T as sealed::Element>::storage, _ => <u8 as sealed::Element>::storage);
        make(Private, len, &mut fill)
    }

    /// Whether the elements are [`Media`].
    pub const fn is_media(self) -> bool {
        matches!(self.kind(), Kind::Media)
    }

    /// Whether it is a real floating-point type, of any width.
    pub const fn is_float(self) -> bool {
        matches!(self.kind(), Kind::Float)
    }

    /// Whether it is a signed or unsigned integer type.
    pub const fn is_integer(self) -> bool {
        matches!(self.kind(), Kind::Signed | Kind::Unsigned)
    }

    /// Whether it is a complex type.
    pub const fn is_complex(self) -> bool {
        matches!(self.kind(), Kind::Complex)
    }

    /// Whether it is a float, an integer or bool: what can be cast, and has statistics.
    pub const fn is_real(self) -> bool {
        matches!(self.kind(), Kind::Signed | Kind::Unsigned | Kind::Float | Kind::Bool)
    }

    /// The bits of a byte that an element uses, if it is narrower than that.
    pub(crate) const fn mask(self) -> Option<u8> {
        match self.bits() {
            Some(bits @ ..8) => Some((1 << bits) - 1),
            _ => None,
        }
    }

    /// Whether any bytes are a valid element, as they are.
    pub(crate) const fn takes_any_bytes(self) -> bool {
        self.mask().is_none() && !matches!(self, Self::Bool)
    }

    /// The dtype that a stored name stands for.
    pub(crate) fn from_stored(name: &str) -> Result<Self> {
        let found = find_named("dtype", name, Self::ALL, Self::name);
        found.map_err(|_| error!(Unsupported, "unknown dtype {}", Quoted(name)))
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
        let plain = name.trim().to_ascii_lowercase();
        let plain = ["torch.", "numpy.", "np."]
            .iter()
            .find_map(|module| plain.strip_prefix(module))
            .unwrap_or(&plain);
        let meanings = match plain {
            "i4" => "int4 or i32",
            "i2" => "int2 or i16",
            "u4" => "uint4 or u32",
            "u2" => "uint2 or u16",
            "f4" => "f4e2m1 or f32",
            "float" => "f32 or f64",
            "int" => "i32 or i64",
            _ => {
                let has_it =
                    |dtype: &&Self| dtype.name() == plain || dtype.aliases().contains(&plain);
                return Self::ALL.iter().find(has_it).map_or_else(
                    || find_named("dtype", name, Self::ALL, Self::name),
                    |dtype| Ok(*dtype),
                );
            }
        };
        Err(error!(InvalidArgument, "the dtype {plain} is ambiguous; say {meanings}"))
    }
}

impl crate::base::DecodeOptions {
    /// Says what raw bytes hold, or an npy array of opaque ones. numpy stores the dtypes of ml_dtypes so, as `V2`
    /// or `V1`. An array that states its dtype keeps it.
    pub fn input_dtype(self, dtype: DType) -> Self {
        Self { input_dtype: Some(dtype.name()), ..self }
    }
}
