//! safetensors: named, row-major tensors of any fixed-width dtype but complex128.
//!
//! The file's `__metadata__` is every tensor's metadata. Dimension names, and the tensors' order
//! and names where the format changes them, are kept there too.
//!
//! ```
//! use tensorwire::{Tensor, bridge::safetensors, ndarray::array};
//!
//! let bias = Tensor::try_from(array![0.5f32, 1.5])?.with_name("bias");
//! let file = safetensors::encode(&bias)?.to_vec()?;
//! assert_eq!(safetensors::decode(file)?.name(), Some("bias"));
//! # Ok::<(), tensorwire::Error>(())
//! ```

use std::cmp::Reverse;
use std::collections::HashMap;

use ::safetensors::tensor::{Dtype, Metadata as Header, TensorInfo};
use byteorder::{ByteOrder, LittleEndian};
use serde_json::{Map, Value, json};

use super::shared::{Spec, keys, loss, single_tensor_verbs};
use crate::base::error::{Result, error};
use crate::base::layout::{Layout, claimed_shape};
use crate::base::limits::Limits;
use crate::base::notice::Notice;
use crate::base::options::{DecodeOptions, EncodeOptions};
use crate::base::storage::{Storage, truncated};
use crate::codec::tensors::Tensors;
use crate::dtype::DType;
use crate::tensor::Tensor;
use crate::tensor::cells::Payload;
use crate::tensor::frame::{Frame, Part};
use crate::tensor::labels::Labels;

pub(crate) const SPEC: Spec = Spec {
    name: "safetensors",
    extensions: &["safetensors"],
    has_signature: |_| false,
    parse_header: None,
};

const DTYPES: &[(DType, Dtype)] = &[
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::Complex64, Dtype::C64),
    (DType::F8E4M3Fn, Dtype::F8_E4M3),
    (DType::F8E4M3Fnuz, Dtype::F8_E4M3FNUZ),
    (DType::F8E5M2, Dtype::F8_E5M2),
    (DType::F8E5M2Fnuz, Dtype::F8_E5M2FNUZ),
    (DType::F8E8M0, Dtype::F8_E8M0),
    (DType::Bool, Dtype::BOOL),
];

const METADATA: &str = "__metadata__";
const PREFIX_LEN: usize = 8;
/// The `safetensors` crate, and so Python, reads no longer header.
const MAX_WRITTEN_HEADER: usize = 100_000_000;

single_tensor_verbs!();

/// Decodes the tensors of a file, in the order of their data. They share its bytes.
///
/// # Errors
///
/// The iterator gives those of [decoding](crate::bridge#errors). The 4- and 6-bit floats are
/// unsupported.
pub fn decode_all<'a>(input: impl Into<Storage<'a>>, options: &DecodeOptions) -> Tensors<'a> {
    Tensors::opened(read(input.into(), options.limits), options)
}

fn read(
    input: Storage<'_>,
    limits: Limits,
) -> Result<(std::vec::IntoIter<Result<Tensor<'_>>>, Option<Notice>)> {
    let prefix =
        input.bytes().get(..PREFIX_LEN).ok_or_else(|| truncated(input.len(), PREFIX_LEN))?;
    let header_len = LittleEndian::read_u64(prefix).try_into().unwrap_or(usize::MAX);
    limits.check_header(header_len).map_err(|error| error.at_byte(0))?;
    // The crate's own reader adds the claimed lengths unchecked.
    let header: Header =
        serde_json::from_slice(input.clone().claim(PREFIX_LEN, header_len)?.bytes())
            .map_err(|cause| error!(Malformed, "the header is wrong: {cause}"))?;
    let data = input.clone().claim(PREFIX_LEN + header_len, header.data_len())?;
    let end = PREFIX_LEN + header_len + data.len();
    if end < input.len() {
        return Err(error!(Malformed, "bytes follow the last tensor").at_byte(end));
    }

    let none = HashMap::new();
    let metadata = header.metadata().as_ref().unwrap_or(&none);
    let mut shared = Labels::default();
    shared.set_metadata(metadata.iter().map(|(key, value)| (key.as_str(), value.as_str())));
    let mut entries: Vec<_> = header.tensors().into_iter().collect();
    // Empty tensors have the same offsets as their neighbours.
    entries.sort_by(|(a, a_info), (b, b_info)| {
        (a_info.data_offsets, a).cmp(&(b_info.data_offsets, b))
    });
    if let Some(json) = metadata.get(keys::ORDER) {
        let order: Vec<String> = keys::parsed(keys::ORDER, serde_json::from_str(json))?;
        let places: HashMap<&String, usize> = order.iter().zip(0..).collect();
        // Tensors that another program added go last.
        entries.sort_by_key(|(name, _)| places.get(name).copied().unwrap_or(usize::MAX));
    }

    let notice =
        (entries.is_empty() && shared.metadata.is_some()).then_some(Notice::InputMetadataLeftOut);
    let tensors = entries.iter().enumerate().map(|(index, (stored, info))| {
        let labelled = read_tensor(&data, info, &limits).and_then(|tensor| {
            let labels = read_labels(shared.clone(), metadata, stored, tensor.rank())?;
            Ok(tensor.with_labels(labels.shared()))
        });
        labelled.map_err(|error| error.in_tensor(index, Some(stored)))
    });
    Ok((tensors.collect::<Vec<_>>().into_iter(), notice))
}

fn read_tensor<'a>(data: &Storage<'a>, info: &TensorInfo, limits: &Limits) -> Result<Tensor<'a>> {
    let dtype = DType::with_code(&info.dtype, DTYPES)
        .ok_or_else(|| error!(Unsupported, "the dtype {} is not supported", info.dtype))?;
    let shape = claimed_shape(info.shape.iter().copied(), limits)?;
    let layout = Layout::row_major(shape, info.dtype.bitsize() / 8)?;
    limits.check_tensor(layout.byte_len())?;
    let cells = data.clone().claim(info.data_offsets.0, layout.byte_len())?;
    Tensor::fixed(dtype, layout, cells)
}

fn read_labels(
    mut labels: Labels,
    metadata: &HashMap<String, String>,
    stored: &str,
    rank: usize,
) -> Result<Labels> {
    let name = keys::name_from_json(metadata.get(&key_of(keys::NAME, stored)), stored)?;
    labels.set_name(name.as_deref());
    if let Some(json) = metadata.get(&key_of(keys::DIM_NAMES, stored)) {
        labels.dim_names = keys::dim_names_from_json(json, rank)?;
    }
    Ok(labels)
}

/// A file has one set of metadata, so a tensor's keys end with its stored name.
fn key_of(key: &str, stored: &str) -> String {
    format!("{key}:{stored}")
}

/// Encodes tensors as one file. A metadata key on which they disagree is left out, with a notice.
///
/// # Errors
///
/// Those of [encoding](crate::bridge#errors).
pub fn encode_all<'a>(tensors: &[Tensor<'a>], options: &EncodeOptions) -> Result<Frame<'a>> {
    let names = keys::distinct_names(tensors, METADATA);
    let mut frame = Frame::new();
    let mut metadata = common_metadata(tensors);
    if tensors.iter().any(|tensor| tensor.metadata().len() > metadata.len()) {
        frame.note(Notice::MetadataLeftOut);
    }

    let mut entries: Vec<_> = tensors.iter().zip(&names).enumerate().collect();
    // The format allows no padding, so only wide cells first keeps them all aligned.
    entries.sort_by_key(|(_, (tensor, _))| Reverse(tensor.dtype().width()));
    let (mut header, mut as_read) = (Map::new(), Vec::new());
    for (index, (tensor, name)) in entries {
        let (dtype, cells) =
            cells(tensor, options).map_err(|error| error.in_tensor(index, tensor.name()))?;
        let start = frame.len();
        frame.push(cells);
        let data_offsets = (start, frame.len());
        header.insert(
            name.clone(),
            json!(TensorInfo { dtype, shape: tensor.shape().into(), data_offsets }),
        );
        as_read.push((data_offsets, name));
        let own = [
            (keys::NAME, keys::name_to_json(tensor, name)),
            (keys::DIM_NAMES, keys::dim_names_to_json(tensor)),
        ];
        metadata.extend(
            own.into_iter().filter_map(|(key, json)| Some((key_of(key, name), json?.into()))),
        );
    }
    as_read.sort();
    if !as_read.iter().map(|(_, name)| *name).eq(&names) {
        metadata.insert(keys::ORDER.into(), json!(names).to_string().into());
    }
    if !metadata.is_empty() {
        header.insert(METADATA.into(), metadata.into());
    }

    let mut header = Value::from(header).to_string().into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    if header.len() > MAX_WRITTEN_HEADER {
        return Err(error!(
            LimitExceeded,
            "a safetensors header has at most {MAX_WRITTEN_HEADER} bytes"
        ));
    }
    options.limits.check_header(header.len())?;
    frame.set_head([&(header.len() as u64).to_le_bytes(), header.as_slice()].concat());
    Ok(frame)
}

fn cells<'a>(tensor: &Tensor<'a>, options: &EncodeOptions) -> Result<(Dtype, Part<'a>)> {
    match (tensor.dtype().code_in(DTYPES), tensor.payload()) {
        (Some(dtype), Payload::Fixed(storage)) => Ok((dtype, tensor.row_major(storage, options)?)),
        _ => Err(loss::no_such_dtype(SPEC.name, tensor.dtype())),
    }
}

/// The entries that every tensor has.
fn common_metadata(tensors: &[Tensor<'_>]) -> Map<String, Value> {
    let Some(first) = tensors.first().map(Tensor::metadata) else { return Map::new() };
    let mut common = first.clone();
    // The tensors of one file share one map.
    for other in tensors.iter().map(Tensor::metadata).filter(|other| !std::ptr::eq(*other, first)) {
        common.retain(|key, value| other.get(key) == Some(value));
    }
    common.into_iter().map(|(key, value)| (key, value.into())).collect()
}
