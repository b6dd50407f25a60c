//! A header's dtype, in any of the ways in which numpy lets it be spelled.

use std::fmt;

use super::LETTERS;
use crate::base::{Quoted, Result, error, reserve};
use crate::dtype::DType;

/// Each usual spelling, and numpy's letters and names for the same. `l` and `int` have 64 bits, as
/// they do wherever numpy runs but on Windows; the length of the data exposes the other case.
const SPELLINGS: &[(&str, &[&str])] = &[
    ("b1", &["?", "bool", "bool_"]),
    ("i1", &["b", "int8", "byte"]),
    ("u1", &["B", "uint8", "ubyte"]),
    ("i2", &["h", "int16", "short"]),
    ("u2", &["H", "uint16", "ushort"]),
    ("i4", &["i", "int32", "intc"]),
    ("u4", &["I", "uint32", "uintc"]),
    ("i8", &["l", "q", "n", "p", "int64", "int", "int_", "intp", "long", "longlong"]),
    ("u8", &["L", "Q", "N", "P", "uint64", "uint", "uintp", "ulong", "ulonglong"]),
    ("f2", &["e", "float16", "half"]),
    ("f4", &["f", "float32", "single"]),
    ("f8", &["d", "float64", "float", "double"]),
    ("c8", &["F", "complex64", "csingle"]),
    ("c16", &["D", "complex128", "complex", "cdouble"]),
    ("S1", &["c"]),
    // ml_dtypes' float8_e5m2 calls itself a float of one byte, which doesn't say which.
    ("V1", &["f1"]),
    ("O", &["object", "object_"]),
];

pub(in crate::bridge) struct Descr {
    pub is_big_endian: bool,
    pub letter: char,
    /// Bytes, or characters for a string.
    pub size: usize,
}

impl Descr {
    pub fn parse(text: &str) -> Result<Self> {
        let code = text.strip_prefix(['<', '>', '=', '|']).unwrap_or(text);
        let known = SPELLINGS.iter().find(|(_, others)| others.contains(&code));
        let mut code = known.map_or(code, |(usual, _)| usual).chars();
        let letter = match code.next() {
            Some('O') => {
                return Err(error!(
                    Unsupported,
                    "the numpy dtype object is pickled, which is not supported"
                ));
            }
            Some(letter @ ('M' | 'm')) => {
                let name = if letter == 'M' { "datetime64" } else { "timedelta64" };
                return Err(error!(
                    Unsupported,
                    "the numpy dtype {name} is not supported, but array.astype('int64') is"
                ));
            }
            Some('a') => Some('S'),
            letter => letter.filter(|letter| "biufcSUV".contains(*letter)),
        };
        let (letter, size) = letter
            .zip(code.as_str().parse().ok())
            .ok_or_else(|| error!(Malformed, "{} is no numpy dtype", Quoted(text)))?;
        // Any other mark means this machine's order, and it is little-endian.
        Ok(Self { is_big_endian: text.starts_with('>'), letter, size })
    }

    /// How numpy stores the numbers of a dtype, if it has that.
    pub fn of_number(dtype: DType) -> Option<Self> {
        Some(Self { is_big_endian: false, letter: dtype.code_in(LETTERS)?, size: dtype.width()? })
    }

    /// There is none for numpy's opaque bytes, or for a width that we lack.
    pub fn dtype(&self) -> Option<DType> {
        let fits = |(dtype, letter): &&(DType, char)| {
            *letter == self.letter && dtype.width().is_none_or(|own| own == self.width())
        };
        LETTERS.iter().find(fits).map(|(dtype, _)| *dtype)
    }

    /// The stored bytes of one element.
    pub fn width(&self) -> usize {
        self.size.saturating_mul(if self.letter == 'U' { size_of::<char>() } else { 1 })
    }
}

impl fmt::Display for Descr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let order = match self.is_big_endian {
            _ if self.width() == 1 || "SV".contains(self.letter) => '|',
            true => '>',
            false => '<',
        };
        write!(f, "{order}{}{}", self.letter, self.size)
    }
}

/// The bytes of a string element, without the NULs that pad it. Text is UTF-32, and its UTF-8 is put in `text`.
pub(in crate::bridge) fn unpadded<'e>(
    element: &'e [u8],
    dtype: DType,
    is_big_endian: bool,
    text: &'e mut Vec<u8>,
) -> Result<&'e [u8]> {
    let used = element.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
    if dtype == DType::Binary {
        return Ok(element.split_at(used).0);
    }
    text.clear();
    reserve(text, used.next_multiple_of(size_of::<char>()))?;
    for unit in element.as_chunks().0.iter().take(used.div_ceil(size_of::<char>())) {
        let code =
            if is_big_endian { u32::from_be_bytes(*unit) } else { u32::from_le_bytes(*unit) };
        let character = char::from_u32(code)
            .ok_or_else(|| error!(Malformed, "{code:#x} is no Unicode character"))?;
        text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
    }
    Ok(text)
}
