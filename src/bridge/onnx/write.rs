//! From a tensor to a `TensorProto`: its description, and then its cells.

use std::sync::Arc;

use prost::Message;

use super::proto::{self, Description, Entry};
use super::{DATA_TYPES, DOC_STRING, SPEC};
use crate::base::error::{Result, error};
use crate::base::notice::Notice;
use crate::base::options::EncodeOptions;
use crate::bridge::shared::{keys, loss};
use crate::dtype::DType;
use crate::tensor::Tensor;
use crate::tensor::cells::{Payload, VariableCells};
use crate::tensor::frame::{Frame, Part};

pub(super) fn write<'a>(tensor: &Tensor<'a>, options: &EncodeOptions) -> Result<Frame<'a>> {
    let mut head = describe(tensor)?.encode_to_vec();
    options.limits.check_header(head.len())?;
    let mut frame = Frame::new();
    match tensor.payload() {
        Payload::Fixed(storage) => {
            frame.push(tensor.row_major(storage, options)?);
            head.extend(proto::delimiter(proto::RAW_DATA, frame.len()));
        }
        Payload::Variable(cells) => {
            frame.push(strings(Arc::clone(cells)));
            if cells.iter().any(|cell| str::from_utf8(cell.data).is_err()) {
                frame.note(Notice::NonUtf8Strings);
            }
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

fn describe(tensor: &Tensor<'_>) -> Result<Description> {
    let dtype = tensor.dtype();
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
        data_type: dtype
            .code_in(DATA_TYPES)
            .ok_or_else(|| loss::no_such_dtype(SPEC.name, dtype))?,
        name: tensor.name().unwrap_or_default().into(),
        doc_string: tensor.metadata().get(DOC_STRING).cloned(),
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
