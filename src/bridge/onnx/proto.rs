//! `TensorProto`'s fields. prost parses those that describe a tensor; it would copy those that hold
//! its elements, so they never reach it.

use prost::Message;

use super::fields::{DELIMITED, KnownFields};

pub(super) const DIMS: usize = 1;
pub(super) const DATA_TYPE: usize = 2;
pub(super) const SEGMENT: usize = 3;
pub(super) const FLOAT_DATA: usize = 4;
pub(super) const INT32_DATA: usize = 5;
pub(super) const STRING_DATA: usize = 6;
pub(super) const INT64_DATA: usize = 7;
pub(super) const NAME: usize = 8;
pub(super) const RAW_DATA: usize = 9;
pub(super) const DOUBLE_DATA: usize = 10;
pub(super) const UINT64_DATA: usize = 11;

pub(super) const FIELDS: KnownFields =
    KnownFields { single: &[2, 3, 8, 9, 12, 14], repeated: &[1, 4, 5, 6, 7, 10, 11, 13, 16] };

/// The fields that describe the tensor. Those that are int32 in ONNX are wider here, because
/// prost would cut a value that is too large.
#[derive(Message)]
pub(super) struct TensorProtoHeader {
    #[prost(int64, repeated, packed = "false", tag = "1")]
    pub dims: Vec<i64>,
    #[prost(int64, tag = "2")]
    pub data_type: i64,
    #[prost(string, tag = "8")]
    pub name: String,
    #[prost(string, optional, tag = "12")]
    pub doc_string: Option<String>,
    #[prost(message, repeated, tag = "13")]
    pub external_data: Vec<StringPair>,
    #[prost(int64, tag = "14")]
    pub data_location: i64,
    #[prost(message, repeated, tag = "16")]
    pub metadata_props: Vec<StringPair>,
}

#[derive(Message)]
pub(super) struct StringPair {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

/// The name of a field that holds elements.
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
