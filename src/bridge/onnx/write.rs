//! From a tensor to a `TensorProto`: its description, and then its elements.

use std::sync::Arc;

use prost::Message;

use super::proto::{self, StringPair, TensorProtoHeader};
use super::{DATA_TYPES, DOC_STRING, SPEC};
use crate::base::{EncodeOptions, Result, WarningKind, error};
use crate::codec::keys;
use crate::dtype::DType;
use crate::tensor::elements::VariableElements;
use crate::tensor::{self, Body, Frame, Outgoing, Part};

pub(super) fn encode_one<'a>(
    tensor: &impl Outgoing<'a>,
    options: &EncodeOptions,
) -> Result<Frame<'a>> {
    let mut head = describe(tensor.entry())?.encode_to_vec();
    options.limits.check_header(head.len())?;
    let mut frame = Frame::new();
    match tensor.body(false, options)? {
        Body::Fixed(elements) => {
            let elements = crate::bridge::packed::pack(elements, tensor.entry());
            head.extend(proto::delimiter(proto::RAW_DATA, elements.len()));
            frame.push(elements);
        }
        Body::Variable(elements) => {
            if elements.iter().any(|element| str::from_utf8(element.data).is_err()) {
                frame.warnings_mut().add(WarningKind::NonUtf8Strings);
            }
            frame.push(strings(elements));
        }
    }
    frame.set_head(head);
    if frame.len() > i32::MAX as usize {
        let len = frame.len();
        return Err(error!(
            LimitExceeded,
            "protobuf stops at 2 GiB, and this has {len} bytes; write another format"
        ));
    }
    Ok(frame)
}

fn describe(tensor: &tensor::Entry) -> Result<TensorProtoHeader> {
    let dtype = tensor.dtype;
    let own = tensor.metadata().iter().filter(|(key, _)| *key != DOC_STRING);
    let own = own.map(|(key, value)| StringPair { key: key.clone(), value: value.clone() });
    let ours = [
        (keys::DIM_NAMES, keys::dim_names_to_json(tensor)),
        (keys::DTYPE, (dtype == DType::Binary).then(|| dtype.to_string())),
    ];
    let ours = ours
        .into_iter()
        .filter_map(|(key, value)| Some(StringPair { key: key.into(), value: value? }));
    Ok(TensorProtoHeader {
        dims: tensor.shape().iter().map(|len| *len as i64).collect(),
        data_type: dtype.code_in(DATA_TYPES).ok_or_else(|| SPEC.no_such_dtype(dtype))?,
        name: tensor.name().unwrap_or_default().into(),
        doc_string: tensor.metadata().get(DOC_STRING).cloned(),
        external_data: Vec::new(),
        data_location: 0,
        metadata_props: own.chain(ours).collect(),
    })
}

fn strings(elements: Arc<VariableElements<'_>>) -> Part<'_> {
    let delimiter = |len| proto::delimiter(proto::STRING_DATA, len);
    let len = elements
        .iter()
        .map(|element| delimiter(element.data.len()).len() + element.data.len())
        .sum();
    Part::deferred(len, move |sink| {
        elements.iter().try_for_each(|element| {
            sink.put(&delimiter(element.data.len()))?;
            sink.put(element.data)
        })
    })
}
