//! The npy header: a Python dict of a string, a bool and a tuple of sizes.

use byteorder::{ByteOrder, LittleEndian};

use super::descr::Descr;
use crate::base::{Error, Layout, Limits, PerAxis, Result, error, stated_shape};
use crate::bridge::repeated::refuse_repeated;
use crate::codec::Input;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
const VERSION_END: usize = MAGIC.len() + 2;
/// The most text of a value. A shape of rank 255 takes under 6000 bytes.
const MAX_VALUE_LEN: usize = 10_000;

pub(in crate::bridge) struct ArrayHeader {
    pub descr: Descr,
    pub shape: PerAxis<usize>,
    pub is_fortran: bool,
}

/// Takes the header that the input has next.
pub(in crate::bridge) fn read(input: &mut Input<'_>, limits: &Limits) -> Result<ArrayHeader> {
    let (position, first) = (input.position(), input.peek(VERSION_END)?);
    if !first.iter().zip(MAGIC).all(|(byte, magic)| byte == magic) {
        let what = if first.starts_with(b"PK") {
            "this is a zip, whose format may be npz"
        } else if position == 0 {
            "the npy signature is missing"
        } else {
            "bytes follow the array"
        };
        return Err(error!(Malformed, "{what}").at_byte(position));
    }
    let start = match first.get(MAGIC.len()..VERSION_END) {
        Some([2 | 3, 0]) => VERSION_END + 4,
        Some([1, 0]) | None => VERSION_END + 2,
        Some(version) => return Err(error!(Unsupported, "unknown npy version {version:?}")),
    };
    let stated = input.peek_exact(start)?.split_at(VERSION_END).1;
    let text_len = LittleEndian::read_uint(stated, stated.len()) as usize;
    limits.check_header(text_len)?;
    input.skip(start)?;
    let text = input.peek_exact(text_len)?.trim_ascii_end();
    let header = parse(&String::from_utf8_lossy(text))?;
    input.skip(text_len).map(|()| header)
}

fn wrong() -> Error {
    error!(Malformed, "the npy header is not a dict of descr, fortran_order and shape")
}

fn parse(text: &str) -> Result<ArrayHeader> {
    let (mut descr, mut is_fortran, mut shape) = (None, None, None);
    let (mut rest, mut keys) = (Text(text), Vec::new());
    rest.expect("{")?;
    while !rest.take("}") {
        let key = rest.string()?;
        keys.push(key);
        refuse_repeated(keys.iter().copied())?;
        rest.expect(":")?;
        match key {
            "descr" if rest.take("[") => {
                return Err(error!(Unsupported, "a structured numpy dtype is not supported"));
            }
            "descr" => descr = Some(Descr::parse(rest.string()?)?),
            "fortran_order" if rest.take("True") => is_fortran = Some(true),
            "fortran_order" => is_fortran = Some(rest.expect("False").map(|()| false)?),
            "shape" => shape = Some(rest.sizes()?),
            _ => return Err(wrong()),
        }
        if !rest.take(",") {
            rest.expect("}")?;
            break;
        }
    }
    match (descr, is_fortran, shape, rest.0) {
        (Some(descr), Some(is_fortran), Some(shape), "") => {
            Ok(ArrayHeader { descr, shape, is_fortran })
        }
        _ => Err(wrong()),
    }
}

/// What is left of a header.
struct Text<'t>(&'t str);

impl<'t> Text<'t> {
    fn take(&mut self, token: &str) -> bool {
        self.0.trim_start().strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        self.take(token).then_some(()).ok_or_else(wrong)
    }

    fn until(&mut self, end: &str) -> Result<&'t str> {
        let (inner, rest) = self
            .0
            .split_once(end)
            .filter(|(inner, _)| inner.len() <= MAX_VALUE_LEN)
            .ok_or_else(wrong)?;
        self.0 = rest;
        Ok(inner)
    }

    /// Python 2 wrote some as `u'…'`.
    fn string(&mut self) -> Result<&'t str> {
        self.take("u");
        let quote = ["'", "\""].into_iter().find(|quote| self.take(quote)).ok_or_else(wrong)?;
        self.until(quote)
    }

    /// Python 2 wrote long integers as `3L`.
    fn sizes(&mut self) -> Result<PerAxis<usize>> {
        self.expect("(")?;
        let sizes = self.until(")")?.trim().split_terminator(',');
        let sizes: Result<Vec<i128>, _> =
            sizes.map(|size| size.trim().trim_end_matches('L').parse()).collect();
        let shape = stated_shape(sizes.map_err(|_| wrong())?.into_iter())?;
        Layout::row_major(shape.clone(), 1).map(|_| shape)
    }
}

pub(super) fn write(letter: char, size: usize, shape: &[usize], is_fortran: bool) -> Vec<u8> {
    const START: usize = VERSION_END + 2;
    let (descr, order) =
        (Descr { is_big_endian: false, letter, size }, if is_fortran { "True" } else { "False" });
    let sizes: String = shape.iter().map(|len| format!("{len}, ")).collect();
    let text = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({sizes}), }}");
    let len = (START + text.len() + 1).next_multiple_of(64) - START;
    [MAGIC, &[1, 0], &(len as u16).to_le_bytes(), format!("{text:0$}\n", len - 1).as_bytes()]
        .concat()
}
