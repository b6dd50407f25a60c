//! The messages of `proto/calls.proto` as the JSON that HTTP has for them, and back.

use std::sync::LazyLock;

use axum::body::Bytes;
use prost::Message;
use prost_reflect::{
    DescriptorPool, DeserializeOptions, DynamicMessage, MessageDescriptor, SerializeOptions,
};
use serde_json::Value;

static POOL: LazyLock<DescriptorPool> = LazyLock::new(|| {
    DescriptorPool::decode(&include_bytes!(concat!(env!("OUT_DIR"), "/calls.bin"))[..])
        .unwrap_or_default()
});

fn descriptor(kind: &str) -> anyhow::Result<MessageDescriptor> {
    POOL.get_message_by_name(kind).ok_or_else(|| anyhow::anyhow!("there is no message {kind}"))
}

/// It is spelled as Triton spells it: with every field, and with numbers as numbers.
pub fn to_json(kind: &str, message: &Bytes) -> anyhow::Result<Value> {
    let options = SerializeOptions::new()
        .use_proto_field_name(true)
        .stringify_64_bit_integers(false)
        .skip_default_fields(false);
    let message = DynamicMessage::decode(descriptor(kind)?, message.clone())?;
    Ok(message.serialize_with_options(serde_json::value::Serializer, &options)?)
}

/// Keys for which the message has no field are left out, as protobuf's own readers do with unknown fields.
pub fn from_json(kind: &str, value: &Value) -> anyhow::Result<Bytes> {
    let options = DeserializeOptions::new().deny_unknown_fields(false);
    Ok(DynamicMessage::deserialize_with_options(descriptor(kind)?, value, &options)?
        .encode_to_vec()
        .into())
}
