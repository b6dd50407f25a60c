//! From a tensor to a `TensorProto`: its description, and then its cells.

use std::sync::Arc;

use prost::Message;

use super::proto::{self, Description, Entry};
use super::{DATA_TYPES, DOC_STRING, SPEC};
use crate::base::{EncodeOptions, Notice, Result, error};
use crate::codec::keys;
use crate::dtype::DType;
use crate::tensor::cells::VariableCells;
use crate::tensor::{self, Body, Frame, Outgoing, Part};

pub(super) fn encode_one<'a>(
    tensor: &impl Outgoing<'a>,
    options: &EncodeOptions,
) -> Result<Frame<'a>> {
    let mut head = describe(tensor.entry())?.encode_to_vec();
    options.limits.check_header(head.len())?;
    let mut frame = Frame::new();
    match tensor.body(false, options)? {
        Body::Fixed(cells) => {
            let cells = crate::bridge::packed::pack(cells, tensor.entry());
            head.extend(proto::delimiter(proto::RAW_DATA, cells.len()));
            frame.push(cells);
        }
        Body::Variable(cells) => {
            if cells.iter().any(|cell| str::from_utf8(cell.data).is_err()) {
                frame.notices_mut().add(Notice::NonUtf8Strings);
            }
            frame.push(strings(cells));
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

fn describe(tensor: &tensor::Entry) -> Result<Description> {
    let dtype = tensor.dtype;
    let own = tensor.metadata().iter().filter(|(key, _)| *key != DOC_STRING);
    let own = own.map(|(key, value)| Entry { key: key.clone(), value: value.clone() });
    let ours = [
        (keys::DIM_NAMES, keys::dim_names_to_json(tensor)),
        (keys::DTYPE, (dtype == DType::Binary).then(|| dtype.to_string())),
    ];
    let ours =
        ours.into_iter().filter_map(|(key, value)| Some(Entry { key: key.into(), value: value? }));
    Ok(Description {
        dims: tensor.shape().iter().map(|len| *len as i64).collect(),
        data_type: dtype.code_in(DATA_TYPES).ok_or_else(|| SPEC.no_such_dtype(dtype))?,
        name: tensor.name().unwrap_or_default().into(),
        doc_string: tensor.metadata().get(DOC_STRING).cloned(),
        external_data: Vec::new(),
        data_location: 0,
        metadata_props: own.chain(ours).collect(),
    })
}

fn strings(cells: Arc<VariableCells<'_>>) -> Part<'_> {
    let delimiter = |len| proto::delimiter(proto::STRING_DATA, len);
    let len = cells.iter().map(|cell| delimiter(cell.data.len()).len() + cell.data.len()).sum();
    Part::deferred(len, move |sink| {
        cells.iter().try_for_each(|cell| {
            sink.put(&delimiter(cell.data.len()))?;
            sink.put(cell.data)
        })
    })
}
