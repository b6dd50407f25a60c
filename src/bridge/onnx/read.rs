//! From a `TensorProto` to a lazy tensor.

use prost::Message;

use super::external::External;
use super::fields::{self, DELIMITED, MAX_VARINT_LEN, ProtoFields, VARINT};
use super::proto::{self, TensorProtoHeader, data_field_name};
use super::{DATA_TYPES, DOC_STRING, values};
use crate::base::{Error, Limits, MAX_RANK, Result, error, stated_shape};
use crate::bridge::repeated::refuse_repeated;
use crate::codec::{Container, Input, Listing, Member, Reading, keys};
use crate::dtype::DType;
use crate::lazy::LazyTensor;
use crate::store::Region;
use crate::tensor::{Entry, Labels};

const INLINE: i64 = 0;
const EXTERNAL: i64 = 1;
const EXTERNAL_DATA: usize = 13;

pub(in crate::bridge) fn open<'a>(
    mut input: Input<'a>,
    reading: &mut Reading,
) -> Result<Container<'a>> {
    if input.total_len().is_none() && reading.options.selection.takes_all() {
        check_start(input.peek(4096)?, &reading.options.limits)?;
    }
    let (place, message) = (input.location.clone(), input.into_rest()?);
    check_is_tensor(&message)?;
    reading.siblings.extend(data_file(&message, &reading.options.limits)?);
    let mut external = External::new(place);
    let members = vec![Member::tensor(name(&message, &reading.options.limits)?.as_deref())];
    Ok(Container::new(Listing::new(members, move |_, reading| {
        tensor(&message, &mut external, reading)
    })))
}

/// A pipe has to be spooled, so the length of its elements is better refused before.
fn check_start(bytes: &[u8], limits: &Limits) -> Result<()> {
    let mut start = 0;
    while let Some(Ok(field)) = bytes.get(start..).map(|rest| fields::field_at(rest, start)) {
        match field.number {
            proto::RAW_DATA | proto::FLOAT_DATA | proto::DOUBLE_DATA | proto::STRING_DATA => {
                limits.check_tensor(field.value.len())?;
            }
            number if data_field_name(number).is_some() => {
                limits.check_tensor(field.value.len() / MAX_VARINT_LEN)?
            }
            _ => limits.check_header(field.value.len())?,
        }
        start = field.value.end;
    }
    Ok(())
}

fn check_is_tensor(message: &Region<'_>) -> Result<()> {
    let (mut fields, mut has_graph) = (ProtoFields::of(message)?, false);
    while let Some(field) = fields.next()? {
        if (field.number, field.wire_type) == (proto::DATA_TYPE, VARINT) {
            return Ok(());
        }
        // A ModelProto's graph has the number of int64_data.
        has_graph |= (field.number, field.wire_type) == (proto::INT64_DATA, DELIMITED);
    }
    match has_graph {
        true => Err(error!(
            Unsupported,
            "this is an ONNX model, not one TensorProto; its format is onnx-model"
        )),
        false => Err(error!(Malformed, "this is no ONNX TensorProto: it has no data_type")),
    }
}

pub(in crate::bridge) fn name(message: &Region<'_>, limits: &Limits) -> Result<Option<String>> {
    let (mut fields, mut name) = (ProtoFields::of(message)?, None);
    while let Some(field) = fields.next_of(proto::NAME)? {
        limits.check_header(field.value.len())?;
        name = Some(String::from_utf8_lossy(fields.bytes(field.value)?).into_owned());
    }
    Ok(name)
}

/// The file that has the elements, if they are external.
pub(in crate::bridge) fn data_file(
    message: &Region<'_>,
    limits: &Limits,
) -> Result<Option<String>> {
    let mut fields = ProtoFields::of(message)?;
    while let Some(field) = fields.next_of(EXTERNAL_DATA)? {
        limits.check_header(field.value.len())?;
        let pair = proto::StringPair::decode(fields.bytes(field.value)?).unwrap_or_default();
        if pair.key == "location" {
            return Ok(Some(pair.value));
        }
    }
    Ok(None)
}

pub(in crate::bridge) fn tensor<'a>(
    message: &Region<'a>,
    external: &mut External,
    reading: &mut Reading,
) -> Result<LazyTensor<'a>> {
    if let Some(number) = proto::FIELDS.check(message)? {
        return Err(error!(
            Unsupported,
            "it has the unknown field {number}, which may change its values"
        ));
    }
    let (description, data_field) = describe(message, &reading.options.limits)?;
    for pairs in [&description.metadata_props, &description.external_data] {
        refuse_repeated(pairs.iter().map(|pair| pair.key.as_str()))?;
    }
    let dtype = DType::with_code(&description.data_type, DATA_TYPES)
        .ok_or_else(|| unsupported_type(description.data_type))?;
    let mut entry = Entry::new(dtype, stated_shape(description.dims.iter().copied())?)?;

    let ours = |key| Some(&description.metadata_props.iter().find(|entry| entry.key == key)?.value);
    let mut labels = Labels::default();
    labels.set_name(Some(&description.name));
    let props = description.metadata_props.iter().map(|entry| (&*entry.key, &*entry.value));
    labels
        .set_metadata(props.chain(description.doc_string.as_deref().map(|doc| (DOC_STRING, doc))));
    if let Some(json) = ours(keys::DIM_NAMES) {
        labels.dim_names =
            keys::dim_names_from_json(keys::DIM_NAMES, json, entry.rank(), &mut reading.warnings)?;
    }
    entry.labels = labels.shared();
    match ours(keys::DTYPE).map(|name| DType::from_stored(name)).transpose()? {
        Some(DType::Binary) if dtype == DType::String => entry.dtype = DType::Binary,
        Some(stated) if stated != dtype => keys::note_stale(keys::DTYPE, &mut reading.warnings),
        _ => {}
    }

    match (description.data_location, data_field.and_then(data_field_name)) {
        (INLINE, _) => values::tensor(message, data_field, entry, reading),
        (EXTERNAL, None) => external.tensor(&description.external_data, entry, reading),
        (EXTERNAL, Some(name)) => {
            Err(error!(Malformed, "both external data and {name} have values"))
        }
        (other, _) => Err(error!(Unsupported, "the ONNX data_location {other} is not supported")),
    }
}

/// All but the elements, and the number of the one field that holds any.
fn describe(message: &Region<'_>, limits: &Limits) -> Result<(TensorProtoHeader, Option<usize>)> {
    let (mut fields, mut description) = (ProtoFields::of(message)?, TensorProtoHeader::default());
    let (mut data_field, mut header_len) = (None, 0);
    while let Some(field) = fields.next()? {
        match data_field_name(field.number) {
            Some(_) if field.value.is_empty() && field.number != proto::STRING_DATA => {}
            Some(name) => {
                if let Some(other) =
                    data_field.replace(field.number).filter(|other| *other != field.number)
                {
                    let other = data_field_name(other).unwrap_or_default();
                    return Err(error!(Malformed, "both {other} and {name} have values"));
                }
            }
            None if field.number == proto::SEGMENT => {
                return Err(error!(Unsupported, "a segment of an ONNX tensor is not supported"));
            }
            None => {
                header_len += field.value.end - field.start;
                limits.check_header(header_len)?;
                let dims = description.dims.len() + field.value.len() / MAX_VARINT_LEN;
                if field.number == proto::DIMS && dims > 2 * MAX_RANK {
                    return Err(error!(Unsupported, "the rank is more than a tensor's {MAX_RANK}"));
                }
                let merged = description.merge(fields.bytes(field.start..field.value.end)?);
                merged.map_err(|cause| error!(Malformed, "{cause}").at_byte(field.value.start))?;
            }
        }
    }
    Ok((description, data_field))
}

fn unsupported_type(data_type: i64) -> Error {
    let name = match data_type {
        27 => "FLOAT6E2M3",
        28 => "FLOAT6E3M2",
        _ => return error!(Unsupported, "the ONNX data_type {data_type} is not supported"),
    };
    error!(Unsupported, "the ONNX type {name} is not supported")
}
