//! The protobuf messages of inference and of Flight, with the fields that the gateway uses.

use std::collections::BTreeMap;

use axum::body::Bytes;
use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint, skip_field};
use prost::{Message, Oneof};
use tensorwire_gateway::Permit;

use crate::failure::Failure;

pub type Parameters = BTreeMap<String, Parameter>;

/// A request, or a response. They differ only after field 5.
#[derive(Clone, Message)]
pub struct Inference {
    #[prost(string, tag = 1)]
    pub model_name: String,
    #[prost(string, tag = 2)]
    pub model_version: String,
    #[prost(string, tag = 3)]
    pub id: String,
    #[prost(btree_map = "string, message", tag = 4)]
    pub parameters: Parameters,
    #[prost(message, repeated, tag = 5)]
    pub tensors: Vec<Tensor>,
    /// A request's [`Output`]s, or a response's raw contents.
    #[prost(bytes = "bytes", repeated, tag = 6)]
    pub outputs: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 7)]
    pub raw_inputs: Vec<Bytes>,
}

pub const OUTPUTS_TAG: u32 = 6;
pub const RAW_INPUTS_TAG: u32 = 7;
pub const STREAMED_RESPONSE_TAG: u32 = 2;
const FLIGHT_BODY_TAG: u32 = 1000;

#[derive(Clone, Message)]
pub struct Tensor {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 2)]
    pub datatype: String,
    #[prost(int64, repeated, tag = 3)]
    pub shape: Vec<i64>,
    #[prost(btree_map = "string, message", tag = 4)]
    pub parameters: Parameters,
    #[prost(message, optional, tag = 5)]
    pub contents: Option<Contents>,
}

#[derive(Clone, Message)]
pub struct Output {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(btree_map = "string, message", tag = 2)]
    pub parameters: Parameters,
}

#[derive(Clone, Message)]
pub struct Contents {
    #[prost(bool, repeated, tag = 1)]
    pub bools: Vec<bool>,
    #[prost(int32, repeated, tag = 2)]
    pub i32s: Vec<i32>,
    #[prost(int64, repeated, tag = 3)]
    pub i64s: Vec<i64>,
    #[prost(uint32, repeated, tag = 4)]
    pub u32s: Vec<u32>,
    #[prost(uint64, repeated, tag = 5)]
    pub u64s: Vec<u64>,
    #[prost(float, repeated, tag = 6)]
    pub f32s: Vec<f32>,
    #[prost(double, repeated, tag = 7)]
    pub f64s: Vec<f64>,
    #[prost(bytes = "bytes", repeated, tag = 8)]
    pub bytes: Vec<Bytes>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Parameter {
    #[prost(oneof = "Choice", tags = "1, 2, 3, 4, 5")]
    pub choice: Option<Choice>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Choice {
    #[prost(bool, tag = 1)]
    Bool(bool),
    #[prost(int64, tag = 2)]
    Signed(i64),
    #[prost(string, tag = 3)]
    Text(String),
    #[prost(double, tag = 4)]
    Float(f64),
    #[prost(uint64, tag = 5)]
    Unsigned(u64),
}

#[derive(Clone, Message)]
pub struct StreamedResponse {
    #[prost(string, tag = 1)]
    pub error_message: String,
    #[prost(message, optional, tag = 2)]
    pub response: Option<Heading>,
}

/// The start of an [`Inference`].
#[derive(Clone, Message)]
pub struct Heading {
    #[prost(string, tag = 1)]
    pub model_name: String,
    #[prost(string, tag = 2)]
    pub model_version: String,
    #[prost(string, tag = 3)]
    pub id: String,
}

#[derive(Clone, Message)]
pub struct FlightData {
    #[prost(message, optional, tag = 1)]
    pub descriptor: Option<FlightDescriptor>,
    #[prost(bytes = "bytes", tag = 2)]
    pub header: Bytes,
    #[prost(bytes = "bytes", tag = 3)]
    pub app_metadata: Bytes,
    #[prost(bytes = "bytes", tag = 1000)]
    pub body: Bytes,
}

impl FlightData {
    /// Encodes it in pieces that share its body.
    pub fn pieces(mut self) -> Vec<Bytes> {
        let body = std::mem::take(&mut self.body);
        let mut pieces = vec![self.encode_to_vec().into()];
        if !self.header.is_empty() {
            pieces.extend(field(FLIGHT_BODY_TAG, vec![body]));
        }
        pieces
    }
}

#[derive(Clone, Message)]
pub struct FlightDescriptor {
    #[prost(bytes = "bytes", repeated, tag = 3)]
    pub path: Vec<Bytes>,
}

/// A field of bytes in pieces, which it shares. Protobuf lets it follow any other fields.
pub fn field(tag: u32, mut pieces: Vec<Bytes>) -> Vec<Bytes> {
    let mut start = Vec::new();
    encode_key(tag, WireType::LengthDelimited, &mut start);
    encode_varint(pieces.iter().map(|piece| piece.len() as u64).sum(), &mut start);
    pieces.insert(0, start.into());
    pieces
}

/// Appended to an encoded [`Inference`], this sets one of its parameters.
pub fn true_parameter(key: &str) -> Bytes {
    let parameters =
        Parameters::from([(key.into(), Parameter { choice: Some(Choice::Bool(true)) })]);
    Inference { parameters, ..Inference::default() }.encode_to_vec().into()
}

/// Where the fields of a message take more memory than their bytes.
pub enum Cost {
    /// A message, with the costs of its fields by their tags.
    Of(&'static [(u32, Cost)]),
    /// Packed numbers, of which each byte can become this many.
    Packed(usize),
}

const PARAMETERS: Cost = Cost::Of(&[]);
const CONTENTS: Cost = Cost::Of(&[
    (1, Cost::Packed(1)),
    (2, Cost::Packed(4)),
    (3, Cost::Packed(8)),
    (4, Cost::Packed(4)),
    (5, Cost::Packed(8)),
    (6, Cost::Packed(1)),
    (7, Cost::Packed(1)),
]);
const TENSOR: Cost = Cost::Of(&[(3, Cost::Packed(8)), (4, PARAMETERS), (5, CONTENTS)]);
pub const INFERENCE: Cost = Cost::Of(&[(4, PARAMETERS), (5, TENSOR)]);
pub const OUTPUT: Cost = Cost::Of(&[(2, PARAMETERS)]);
pub const FLIGHT_DATA: Cost = Cost::Of(&[(1, Cost::Of(&[]))]);

impl Cost {
    /// The most bytes that decoding takes, less those of its strings.
    pub fn of(&self, mut message: &[u8]) -> usize {
        let fields = match self {
            Self::Packed(factor) => return message.len().saturating_mul(*factor),
            Self::Of(fields) => fields,
        };
        let mut bytes = size_of::<Tensor>();
        // Decoding finds the damage at which this stops.
        while let Ok((tag, wire_type)) = decode_key(&mut message) {
            let mut value = message;
            if skip_field(wire_type, tag, &mut message, Default::default()).is_err() {
                break;
            }
            let cost = fields
                .iter()
                .find(|(own, _)| *own == tag && wire_type == WireType::LengthDelimited);
            let inner = cost.and_then(|(_, cost)| {
                let len = decode_varint(&mut value).ok()?;
                Some(cost.of(value.get(..len as usize)?))
            });
            bytes = bytes.saturating_add(inner.unwrap_or(size_of::<Bytes>()));
        }
        bytes
    }
}

/// Decodes a message once there is room for what it becomes: two bytes can state a whole tensor's fields.
pub fn decode<M: Message + Default>(
    message: &Bytes,
    cost: &Cost,
    permit: &mut Permit,
) -> Result<M, Failure> {
    permit.reserve(cost.of(message))?;
    M::decode(message.clone()).map_err(Failure::bad_request)
}
