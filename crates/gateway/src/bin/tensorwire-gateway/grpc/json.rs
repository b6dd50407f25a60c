//! The messages of `proto/calls.proto` as the JSON that HTTP has for them, and back.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use axum::body::Bytes;
use prost::Message;
use prost_reflect::{
    DescriptorPool, DeserializeOptions, DynamicMessage, MessageDescriptor, SerializeOptions,
};
use serde_json::{Map, Value, json};

static POOL: LazyLock<DescriptorPool> = LazyLock::new(|| {
    DescriptorPool::decode(&include_bytes!(concat!(env!("OUT_DIR"), "/calls.bin"))[..])
        .unwrap_or_default()
});

fn descriptor(kind: &str) -> Result<MessageDescriptor> {
    POOL.get_message_by_name(kind).with_context(|| format!("there is no message {kind}"))
}

pub fn decode(kind: &str, message: &Bytes) -> Result<DynamicMessage> {
    Ok(DynamicMessage::decode(descriptor(kind)?, message.clone())?)
}

/// It is spelled as Triton spells it: with every field, and with numbers as numbers.
pub fn to_json(kind: &str, message: &Bytes) -> Result<Value> {
    let options = SerializeOptions::new()
        .use_proto_field_name(true)
        .stringify_64_bit_integers(false)
        .skip_default_fields(false);
    let mut fields =
        decode(kind, message)?.serialize_with_options(serde_json::value::Serializer, &options)?;
    // Where protobuf needs a message to hold one of several types, HTTP has the bare value.
    match kind {
        "OfRepository" => {
            ensure!(fields["repository"] == "", "a repository's name can't go over HTTP");
            fields = json!({"parameters": map_values(fields["parameters"].take(), only_field)?});
        }
        "NewCudaRegion" => fields["raw_handle"] = json!({"b64": fields["raw_handle"]}),
        "LogSettings" => fields = map_values(fields["settings"].take(), only_field)?,
        "TraceSettings" => fields = map_values(fields["settings"].take(), bare_trace_setting)?,
        _ => {}
    }
    Ok(fields)
}

/// Keys for which the message has no field are left out, as protobuf's own readers do with unknown fields.
/// `names` are the fields that HTTP has in its route.
pub fn from_json(kind: &str, value: Value, names: &[(&str, &str)]) -> Result<Bytes> {
    let mut fields = match kind {
        "LogSettings" => json!({"settings": map_values(value, log_setting)?}),
        "TraceSettings" => json!({"settings": map_values(value, trace_setting)?}),
        _ => Value::Object(object(value)?),
    };
    match kind {
        "OfRepository" => {
            fields = json!({"parameters": map_values(fields["parameters"].take(), parameter)?});
        }
        "NewCudaRegion" => fields["raw_handle"] = fields["raw_handle"]["b64"].clone(),
        _ => {}
    }
    for (key, name) in names {
        fields[key] = json!(name);
    }
    let options = DeserializeOptions::new().deny_unknown_fields(false);
    let message = DynamicMessage::deserialize_with_options(descriptor(kind)?, fields, &options)?;
    Ok(message.encode_to_vec().into())
}

fn object(value: Value) -> Result<Map<String, Value>> {
    match value {
        Value::Object(object) => Ok(object),
        Value::Null => Ok(Map::new()),
        _ => bail!("a JSON object is needed"),
    }
}

fn map_values(value: Value, change: fn(&str, Value) -> Value) -> Result<Value> {
    let entries = object(value)?.into_iter();
    Ok(entries.map(|(key, value)| (key.clone(), change(&key, value))).collect())
}

fn only_field(_: &str, mut message: Value) -> Value {
    let field = message.as_object_mut().and_then(|fields| fields.values_mut().next());
    field.map(Value::take).unwrap_or_default()
}

fn holding(field: &str, value: Value) -> Value {
    Value::from_iter([(field, value)])
}

/// A model's files are in base64, which is also how protobuf's JSON has bytes.
fn parameter(key: &str, value: Value) -> Value {
    match value {
        Value::Bool(_) => holding("bool", value),
        Value::Number(_) => holding("int64", value),
        _ if key.starts_with("file:") => holding("bytes", value),
        _ => holding("string", value),
    }
}

fn log_setting(_: &str, value: Value) -> Value {
    match value {
        Value::Bool(_) => holding("bool", value),
        Value::Number(_) => holding("uint32", value),
        _ => holding("string", value),
    }
}

/// gRPC has a list for each setting, and clears one with an empty list.
fn trace_setting(_: &str, value: Value) -> Value {
    match value {
        Value::Null | Value::Array(_) => holding("values", value),
        _ => holding("values", json!([value])),
    }
}

fn bare_trace_setting(key: &str, mut setting: Value) -> Value {
    match setting["values"].as_array().map(Vec::as_slice) {
        Some([]) => Value::Null,
        Some([only]) if key != "trace_level" => only.clone(),
        _ => setting["values"].take(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_come_back_from_protobuf_as_http_spells_them() {
        let parameters = json!({"config": "{}", "file:1/m": "AP8=", "unload_dependents": false});
        let region =
            json!({"region": "r", "raw_handle": {"b64": "AP8="}, "device_id": 1, "byte_size": 8});
        for (kind, value) in [
            ("OfRepository", json!({"parameters": parameters})),
            ("NewCudaRegion", region),
            ("LogSettings", json!({"log_info": false, "log_verbose_level": 0, "log_format": ""})),
            (
                "TraceSettings",
                json!({"trace_level": ["OFF"], "trace_rate": "1", "trace_count": null}),
            ),
        ] {
            let message = from_json(kind, value.clone(), &[]).unwrap();
            assert_eq!(to_json(kind, &message).unwrap(), value);
        }
    }

    #[test]
    fn a_file_goes_as_bytes_and_the_route_names_the_model() {
        let request = json!({"name": "other", "parameters": {"file:a": "AP8="}});
        let message = from_json("OfRepository", request, &[("name", "m")]).unwrap();
        assert_eq!(message, b"\x12\x01m\x1a\x0e\x0a\x06file:a\x12\x04\x22\x02\x00\xff"[..]);
    }

    #[test]
    fn what_the_other_protocol_cannot_say_is_refused() {
        assert!(to_json("OfRepository", &Bytes::from_static(b"\x0a\x01r")).is_err());
        for (kind, value) in [
            ("OfRepository", json!([1])),
            ("OfRepository", json!({"parameters": {"config": {}}})),
            ("LogSettings", json!({"log_verbose_level": -1})),
            ("TraceSettings", json!("x")),
        ] {
            assert!(from_json(kind, value, &[]).is_err(), "{kind}");
        }
    }
}
