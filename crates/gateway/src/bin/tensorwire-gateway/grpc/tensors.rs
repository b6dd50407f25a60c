//! Between the gRPC form of inference and the library's [`Message`].

use axum::body::Bytes;
use prost::Message as _;
use serde_json::{Map, Number, Value};
use tensorwire::bridge::kserve::{Message, Part, Shared, datatype_of, dtype_of, is_shared};
use tensorwire::{DType, DecodeOptions, EncodeOptions, Tensor};
use tensorwire_gateway::{Permit, inference};

use super::messages::{self, Choice, Contents, Inference, Output, Parameter, Parameters, field};
use crate::failure::Failure;

/// Decodes a request, or the response to one.
pub fn decode(
    bytes: &Bytes,
    request: Option<&Message<'_>>,
    permit: &mut Permit,
) -> Result<Message<'static>, Failure> {
    let is_response = request.is_some();
    let wire: Inference = messages::decode(bytes, &messages::INFERENCE, permit)?;
    let mut message = if is_response { Message::response([]) } else { Message::request([]) };
    let texts =
        [("model_name", wire.model_name), ("model_version", wire.model_version), ("id", wire.id)];
    message.fields.extend(
        texts
            .into_iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(key, text)| (key.into(), text.into())),
    );
    add_parameters(&mut message.fields, wire.parameters)?;
    let (raw, asked) =
        if is_response { (wire.outputs, Vec::new()) } else { (wire.raw_inputs, wire.outputs) };
    if !asked.is_empty() {
        let output = |bytes: &Bytes| {
            let output: Output = messages::decode(bytes, &messages::OUTPUT, permit)?;
            let mut object = Map::from_iter([("name".into(), output.name.into())]);
            add_parameters(&mut object, output.parameters).map(|()| Value::from(object))
        };
        message
            .fields
            .insert("outputs".into(), asked.iter().map(output).collect::<Result<_, Failure>>()?);
    }
    let (is_raw, mut raw) = (!raw.is_empty(), raw.into_iter());
    let options = DecodeOptions::new().limits(permit.bounds().limits());
    for (index, tensor) in wire.tensors.into_iter().enumerate() {
        let (name, datatype, parameters) =
            (tensor.name, tensor.datatype, to_json(tensor.parameters)?);
        let wrong = |what: &dyn std::fmt::Display| {
            Failure::bad_request(format!("tensor {index} {name:?}: {what}"))
        };
        let shape: Result<Vec<usize>, _> = tensor.shape.into_iter().map(usize::try_from).collect();
        let shape = shape.map_err(|_| wrong(&"its shape has a negative size"))?;
        if request.map_or(is_shared(&parameters), |request| request.wants_shared(&name)) {
            // Triton gives such an output empty contents, and such an input has none.
            is_response.then(|| raw.next());
            message.shared.push((index, Shared::new(name, datatype, shape, parameters)));
            continue;
        }
        let contents = tensor.contents.unwrap_or_default();
        let part = if is_raw {
            let payload = raw.next().filter(|_| contents.encoded_len() == 0);
            let payload = payload.ok_or_else(|| {
                wrong(&"it needs raw contents and no others, as its neighbours have")
            })?;
            permit.reserve(if datatype == "BYTES" { payload.len() } else { 0 })?;
            Part::from_payload(&datatype, shape, parameters, payload, &options)
        } else {
            let dtype = dtype_of(&datatype).ok_or_else(|| {
                wrong(&format_args!("the datatype {datatype:?} is not supported"))
            })?;
            typed(dtype, &shape, contents).map(Part::new).map(|mut part| {
                part.parameters = parameters;
                part
            })
        };
        let mut part = part.map_err(|error| wrong(&error.reason()))?;
        part.tensor = part.tensor.with_name(&name);
        message.parts.push(part);
    }
    if raw.next().is_some() {
        return Err(Failure::bad_request("there are more raw contents than tensors"));
    }
    Ok(message)
}

/// Narrow integers come in wide fields, and must fit their datatype.
fn typed(dtype: DType, shape: &[usize], contents: Contents) -> tensorwire::Result<Tensor<'static>> {
    match dtype {
        DType::Bool => Tensor::from_vec(shape, contents.bools),
        DType::I8 | DType::I16 | DType::I32 => Tensor::from_vec(shape, contents.i32s)?.cast(dtype),
        DType::U8 | DType::U16 | DType::U32 => Tensor::from_vec(shape, contents.u32s)?.cast(dtype),
        DType::I64 => Tensor::from_vec(shape, contents.i64s),
        DType::U64 => Tensor::from_vec(shape, contents.u64s),
        DType::F64 => Tensor::from_vec(shape, contents.f64s),
        DType::Binary => {
            let is_text = contents.bytes.iter().all(|element| str::from_utf8(element).is_ok());
            let elements = contents.bytes.iter().map(|element| (&[][..], &element[..]));
            Ok(Tensor::from_variable_elements(
                if is_text { DType::String } else { dtype },
                shape,
                elements,
            )?
            .into_owned())
        }
        _ => Tensor::from_vec(shape, contents.f32s)?.cast(dtype),
    }
}

/// Gives the message in pieces, with raw contents that share its tensors.
pub fn encode(message: &Message<'static>, permit: &mut Permit) -> Result<Vec<Bytes>, Failure> {
    let text = |value: Option<&Value>| value.and_then(Value::as_str).unwrap_or_default().to_owned();
    let options = EncodeOptions::new().limits(permit.bounds().limits());
    let mut tensors = Vec::new();
    for part in &message.parts {
        permit.reserve(
            part.tensor
                .dtype()
                .width()
                .map_or(part.tensor.byte_len() + 4 * part.tensor.len(), |_| 0),
        )?;
        let payload = inference::chunks(part.payload(&options)?)?;
        let described = messages::Tensor {
            name: part.tensor.name().unwrap_or_default().into(),
            datatype: datatype_of(part.tensor.dtype()).unwrap_or_default().into(),
            shape: part.tensor.shape().iter().map(|len| *len as i64).collect(),
            parameters: from_json(Some(&part.parameters.clone().into()))?,
            contents: None,
        };
        tensors.push((described, Some(payload)));
    }
    for (place, shared) in &message.shared {
        let described = messages::Tensor {
            name: shared.name.clone(),
            datatype: shared.datatype.clone(),
            shape: shared.shape.iter().map(|len| *len as i64).collect(),
            parameters: from_json(Some(&shared.parameters.clone().into()))?,
            contents: None,
        };
        tensors.insert(tensors.len().min(*place), (described, message.is_response.then(Vec::new)));
    }
    let output = |asked: &Value| {
        let output = Output {
            name: text(asked.get("name")),
            parameters: from_json(asked.get("parameters"))?,
        };
        Ok(output.encode_to_vec().into())
    };
    let asked = message.fields.get("outputs").and_then(Value::as_array).into_iter().flatten();
    let (tensors, payloads): (Vec<_>, Vec<_>) = tensors.into_iter().unzip();
    let wire = Inference {
        model_name: text(message.fields.get("model_name")),
        model_version: text(message.fields.get("model_version")),
        id: text(message.fields.get("id")),
        parameters: from_json(message.fields.get("parameters"))?,
        tensors,
        outputs: asked.map(output).collect::<Result<_, Failure>>()?,
        raw_inputs: Vec::new(),
    };
    let tag = if message.is_response { messages::OUTPUTS_TAG } else { messages::RAW_INPUTS_TAG };
    let payloads = payloads.into_iter().flatten().flat_map(|payload| field(tag, payload));
    Ok([wire.encode_to_vec().into()].into_iter().chain(payloads).collect())
}

/// Whether decoding takes no time to speak of, as with raw contents that are not large.
pub fn is_light(bytes: &Bytes) -> bool {
    bytes.len() <= crate::infer::LIGHT_BYTES
        && messages::INFERENCE.of(bytes) <= crate::infer::LIGHT_TEXT_BYTES
}

fn add_parameters(object: &mut Map<String, Value>, parameters: Parameters) -> Result<(), Failure> {
    if !parameters.is_empty() {
        object.insert("parameters".into(), to_json(parameters)?.into());
    }
    Ok(())
}

fn to_json(parameters: Parameters) -> Result<Map<String, Value>, Failure> {
    let entry = |(key, parameter): (String, Parameter)| {
        let value = parameter.choice.and_then(|choice| match choice {
            Choice::Bool(value) => Some(value.into()),
            Choice::Signed(value) => Some(value.into()),
            Choice::Unsigned(value) => Some(value.into()),
            Choice::Text(value) => Some(value.into()),
            Choice::Float(value) => Number::from_f64(value).map(Value::Number),
        });
        let value = value.ok_or_else(|| {
            Failure::bad_request(format!("the parameter {key:?} has no finite value"))
        })?;
        Ok((key, value))
    };
    parameters.into_iter().map(entry).collect()
}

fn from_json(parameters: Option<&Value>) -> Result<Parameters, Failure> {
    let entry = |(key, value): (&String, &Value)| {
        let choice = (value.as_bool().map(Choice::Bool))
            .or(value.as_i64().map(Choice::Signed))
            .or(value.as_u64().map(Choice::Unsigned))
            .or(value.as_f64().map(Choice::Float))
            .or(value.as_str().map(|text| Choice::Text(text.into())))
            .ok_or_else(|| {
                Failure::bad_request(format!(
                    "the parameter {key:?} must be a bool, a number or a string"
                ))
            })?;
        Ok((key.clone(), Parameter { choice: Some(choice) }))
    };
    parameters
        .and_then(Value::as_object)
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null())
        .map(entry)
        .collect()
}
