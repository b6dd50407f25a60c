//! From lazy tensors to a file.

use std::cmp::Reverse;
use std::collections::HashSet;

use ::safetensors::tensor::TensorInfo;
use serde_json::{Map, Value, json};

use super::{DTYPES, METADATA, SPEC, key_of};
use crate::base::{EncodeOptions, Notice, Notices, Remedy, Result, error};
use crate::bridge::packed;
use crate::codec::{Output, keys, names};
use crate::lazy::LazyTensor;
use crate::tensor::{Body, Metadata, Outgoing, Part};

/// The `safetensors` crate, and so Python, reads no longer header.
const MAX_HEADER_BYTES: usize = 100_000_000;

pub(super) fn write<'a>(
    tensors: &[LazyTensor<'a>],
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    let tensors = names::without_duplicates(tensors, options, &mut out.notices)?;
    let metadata = file_metadata(&tensors, options, &mut out.notices);
    write_named(&tensors, &names::distinct(&tensors, &[METADATA]), &metadata, options, out)
}

pub(super) fn write_named<'a>(
    tensors: &[LazyTensor<'a>],
    names: &[String],
    metadata: &Metadata,
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    let mut metadata: Map<_, _> =
        metadata.iter().map(|(key, value)| (key.clone(), json!(value))).collect();
    let mut stored: Vec<_> = tensors.iter().zip(names).enumerate().collect();
    // The format allows no padding, so only wide cells first keeps them all aligned.
    stored.sort_by_key(|(_, (tensor, _))| Reverse(tensor.dtype().width()));

    let (mut header, mut as_read, mut parts, mut end) =
        (Map::new(), Vec::new(), Vec::new(), 0usize);
    for (index, (tensor, name)) in stored {
        let body = tensor.body(false, options).map_err(|error| tensor.blame_as(index, error))?;
        let (Some(dtype), Body::Fixed(cells)) = (tensor.dtype().code_in(DTYPES), body) else {
            return Err(SPEC.no_such_dtype(tensor.dtype()));
        };
        let refused =
            |why| tensor.blame_as(index, error!(WouldLoseData, "{why}").with_remedy(Remedy::Cast));
        packed::refuse_part_of_a_byte(tensor.entry()).map_err(refused)?;
        let cells = packed::pack(cells, tensor.entry());
        let data_offsets = (end, end.saturating_add(cells.len()));
        header.insert(
            name.clone(),
            json!(TensorInfo { dtype, shape: tensor.shape().into(), data_offsets }),
        );
        as_read.push((data_offsets, name));
        parts.push(cells);
        end = data_offsets.1;
        let own = [
            (keys::NAME, keys::name_to_json(tensor.name(), name)),
            (keys::DIM_NAMES, keys::dim_names_to_json(tensor.entry())),
        ];
        metadata.extend(
            own.into_iter().filter_map(|(key, json)| Some((key_of(key, name), json?.into()))),
        );
    }
    as_read.sort();
    if !as_read.iter().map(|(_, name)| *name).eq(names) {
        metadata.insert(keys::ORDER.into(), json!(names).to_string().into());
    }
    if !metadata.is_empty() {
        header.insert(METADATA.into(), metadata.into());
    }

    let mut header = Value::from(header).to_string().into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    if header.len() > MAX_HEADER_BYTES {
        return Err(error!(
            LimitExceeded,
            "a safetensors header has at most {MAX_HEADER_BYTES} bytes"
        ));
    }
    options.limits.check_header(header.len())?;
    out.put(Part::Ready(
        [&(header.len() as u64).to_le_bytes(), header.as_slice()].concat().into(),
    ))?;
    parts.into_iter().try_for_each(|cells| out.put(cells))
}

/// The file's own entries, and those that every tensor has.
pub(super) fn file_metadata(
    tensors: &[LazyTensor<'_>],
    options: &EncodeOptions,
    notices: &mut Notices,
) -> Metadata {
    // Many tensors may share one large map.
    let mut seen = HashSet::new();
    let maps = tensors.iter().map(LazyTensor::metadata);
    let maps: Vec<&Metadata> = maps.filter(|map| seen.insert(std::ptr::from_ref(*map))).collect();
    let mut common = maps.first().copied().cloned().unwrap_or_default();
    maps.iter().for_each(|map| common.retain(|key, value| map.get(key) == Some(value)));
    common.extend(options.metadata.clone());
    let left_out =
        maps.into_iter().flatten().filter(|(key, value)| common.get(*key) != Some(value));
    notices.add_about(Notice::MetadataLeftOut, left_out.map(|(key, _)| key));
    common
}
