//! The npy header. npyz parses it, after the checks that it lacks: it allocates whatever length is
//! stated, multiplies the shape unchecked, and takes exponential time on nested brackets.

use byteorder::{ByteOrder, LittleEndian};
use npyz::{NpyHeader, Order, TypeChar, TypeStr, WriteOptions, WriterBuilder};

use super::descr;
use crate::base::{Layout, Limits, PerAxis, Result, error, stated_shape};
use crate::codec::Input;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
const VERSION_END: usize = MAGIC.len() + 2;
/// The most text of a header, padding aside. Rank 255 takes under 6000 bytes.
const MAX_TEXT_LEN: usize = 10_000;

pub(in crate::bridge) struct ArrayHeader {
    pub descr: TypeStr,
    pub shape: PerAxis<usize>,
    pub order: Order,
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
    let text = descr::respelled(checked_text(input.peek_exact(text_len)?.trim_ascii_end())?);
    input.skip(text_len)?;

    let rebuilt = [MAGIC, &[1, 0], &(text.len() as u16).to_le_bytes(), text.as_bytes()].concat();
    let header = NpyHeader::from_reader(rebuilt.as_slice()).map_err(|cause| {
        error!(Malformed, "the npy header is wrong: {cause}").at_byte(position + start as u64)
    })?;
    match header.dtype() {
        npyz::DType::Plain(descr) if !descr.uses_pickled_array() => {
            let shape = stated_shape(header.shape().iter().copied())?;
            Ok(ArrayHeader { descr, shape, order: header.order() })
        }
        _ => Err(error!(Unsupported, "the numpy dtype object is pickled, which is not supported")),
    }
}

/// Lets through only a dict whose one nested value is a tuple of sizes that don't overflow.
fn checked_text(text: &[u8]) -> Result<String> {
    let text = String::from_utf8_lossy(text);
    let before_bracket = text.split_once('[').map_or("", |(before, _)| before);
    let bracketed = [
        ("descr", "a structured numpy dtype"),
        ("M8", "the numpy dtype datetime64"),
        ("m8", "the numpy dtype timedelta64"),
    ];
    let before_bracket = before_bracket.trim_end_matches([' ', ':', '\'', '"']);
    if let Some((_, what)) = bracketed.iter().find(|(mark, _)| before_bracket.ends_with(mark)) {
        return Err(error!(Unsupported, "{what} is not supported"));
    }
    let wrong =
        || error!(Malformed, "the npy header is not a dict of descr, fortran_order and shape");
    if text.len() > MAX_TEXT_LEN || text.matches(['{', '[', '(']).ne(["{", "("]) {
        return Err(wrong());
    }
    let (before, rest) = text.split_once('(').ok_or_else(wrong)?;
    let (sizes, after) = rest.split_once(')').ok_or_else(wrong)?;
    // Python 2 wrote long integers as `3L`.
    let sizes = sizes.replace('L', "");
    let numbers = sizes.split(',').map(str::trim).filter(|size| !size.is_empty()).map(str::parse);
    let numbers: Vec<i128> = numbers.collect::<Result<_, _>>().map_err(|_| wrong())?;
    Layout::row_major(stated_shape(numbers.into_iter())?, 1)?;
    Ok(format!("{before}({sizes}){after}"))
}

/// `size` is the number in the dtype: bytes, or characters for a string.
pub(super) fn write(
    letter: TypeChar,
    size: usize,
    shape: &[usize],
    order: Order,
) -> Result<Vec<u8>> {
    let has_byte_order =
        letter == TypeChar::UnicodeStr || (letter != TypeChar::ByteStr && size > 1);
    let descr = format!("{}{}{size}", if has_byte_order { '<' } else { '|' }, letter.to_str());
    let descr =
        descr.parse().map_err(|cause| error!(Unsupported, "npy has no '{descr}': {cause}"))?;
    let shape: Vec<u64> = shape.iter().map(|len| *len as u64).collect();
    let options = WriteOptions::new_header_only().dtype(npyz::DType::Plain(descr));
    Ok(options.shape(&shape).order(order).writer(Vec::new()).write_header_only()?)
}
