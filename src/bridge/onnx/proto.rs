//! `TensorProto`'s fields, and where they lie in a message.
//!
//! prost parses their values. It would copy a payload, though, so the fields are first told apart
//! here, and those whose bytes already are cells never reach it.

use std::ops::Range;

use prost::Message;

use crate::base::error::{Result, error};
use crate::base::storage::truncated;

pub(super) const DATA_TYPE: usize = 2;
pub(super) const SEGMENT: usize = 3;
pub(super) const FLOAT_DATA: usize = 4;
pub(super) const INT32_DATA: usize = 5;
pub(super) const STRING_DATA: usize = 6;
pub(super) const INT64_DATA: usize = 7;
pub(super) const RAW_DATA: usize = 9;
pub(super) const DOUBLE_DATA: usize = 10;
pub(super) const UINT64_DATA: usize = 11;
pub(super) const EXTERNAL_DATA: usize = 13;

pub(super) const VARINT: usize = 0;
pub(super) const FIXED64: usize = 1;
pub(super) const DELIMITED: usize = 2;
pub(super) const FIXED32: usize = 5;

/// The fields that describe the tensor. Those that are int32 in ONNX are wider here and in
/// [`Integers`], because prost would cut a value that is too large.
#[derive(Message)]
pub(super) struct Description {
    #[prost(int64, repeated, packed = "false", tag = "1")]
    pub dims: Vec<i64>,
    #[prost(int64, tag = "2")]
    pub data_type: i64,
    #[prost(string, tag = "8")]
    pub name: String,
    #[prost(string, optional, tag = "12")]
    pub doc_string: Option<String>,
    #[prost(int64, tag = "14")]
    pub data_location: i64,
    #[prost(message, repeated, tag = "16")]
    pub metadata_props: Vec<Entry>,
}

#[derive(Message)]
pub(super) struct Entry {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

#[derive(Message)]
pub(super) struct Integers {
    #[prost(int64, repeated, tag = "5")]
    pub int32_data: Vec<i64>,
    #[prost(int64, repeated, tag = "7")]
    pub int64_data: Vec<i64>,
    #[prost(uint64, repeated, tag = "11")]
    pub uint64_data: Vec<u64>,
}

/// The name of a field that holds cells.
pub(super) fn data_field_name(number: usize) -> Option<&'static str> {
    Some(match number {
        FLOAT_DATA => "float_data",
        INT32_DATA => "int32_data",
        STRING_DATA => "string_data",
        INT64_DATA => "int64_data",
        RAW_DATA => "raw_data",
        DOUBLE_DATA => "double_data",
        UINT64_DATA => "uint64_data",
        _ => return None,
    })
}

pub(super) struct Field<'m> {
    pub number: usize,
    pub wire_type: usize,
    /// With its key: a message by itself.
    pub whole: &'m [u8],
    /// Where its value lies in the message.
    pub value: Range<usize>,
}

/// The fields of a message, in their order. It is not to be called on after an error.
pub(super) fn fields(message: &[u8]) -> impl Iterator<Item = Result<Field<'_>>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        (start < message.len())
            .then(|| field_at(message, start).inspect(|field| start = field.value.end))
    })
}

fn field_at(message: &[u8], start: usize) -> Result<Field<'_>> {
    let varint_end = |at: usize| {
        let len = message.iter().skip(at).position(|byte| *byte < 0x80);
        len.map(|len| at + len + 1).ok_or_else(|| truncated(message.len(), message.len() + 1))
    };
    let varint = |at: usize| -> Result<(usize, usize)> {
        let end = varint_end(at)?;
        let value = prost::decode_length_delimiter(message.get(at..end).unwrap_or_default());
        Ok((value.map_err(|cause| error!(Malformed, "{cause}").at_byte(at))?, end))
    };
    let (key, after_key) = varint(start)?;
    let (number, wire_type) = (key >> 3, key & 7);
    let value = match wire_type {
        VARINT => after_key..varint_end(after_key)?,
        FIXED64 => after_key..after_key + 8,
        FIXED32 => after_key..after_key + 4,
        DELIMITED => varint(after_key).map(|(len, at)| at..at.saturating_add(len))?,
        _ => {
            return Err(
                error!(Malformed, "this is no protobuf field of a TensorProto").at_byte(start)
            );
        }
    };
    let whole = message.get(start..value.end).ok_or_else(|| truncated(message.len(), value.end))?;
    Ok(Field { number, wire_type, whole, value })
}

/// The key and length that go before a delimited value.
pub(super) fn delimiter(number: usize, len: usize) -> smallvec::SmallVec<[u8; 16]> {
    let mut bytes = smallvec::smallvec![0; 1 + prost::length_delimiter_len(len)];
    if let [key, length @ ..] = bytes.as_mut_slice() {
        *key = (number << 3 | DELIMITED) as u8;
        // It fails only for lack of room.
        let _ = prost::encode_length_delimiter(len, &mut &mut *length);
    }
    bytes
}
