//! From lazy tensors to a file.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use ::safetensors::tensor::TensorInfo;
use serde_json::value::to_raw_value;
use serde_json::{Map, json};

use super::{DTYPES, FORMAT, METADATA, SPEC, key_of};
use crate::base::{EncodeOptions, Remedy, Result, WarningKind, Warnings, error};
use crate::bridge::packed;
use crate::codec::{Output, keys};
use crate::lazy::{LazyTensor, computed_ahead};
use crate::tensor::{Body, Metadata, Outgoing, Part};

/// The `safetensors` crate, and so Python, reads no longer header.
const MAX_HEADER_BYTES: usize = 100_000_000;

pub(super) fn write_file<'a>(
    tensors: &[LazyTensor<'a>],
    names: &[String],
    metadata: &Metadata,
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    let mut metadata: Map<_, _> =
        metadata.iter().map(|(key, value)| (key.clone(), json!(value))).collect();
    let mut stored: Vec<_> = tensors.iter().zip(names).enumerate().collect();
    // The format allows no padding, so only wide elements first keeps them all aligned.
    stored.sort_by_key(|(_, (tensor, _))| Reverse(tensor.dtype().width()));

    let (mut header, mut as_read, mut end) = (BTreeMap::new(), Vec::new(), 0usize);
    // A tree of values for each tensor would take many times the header's own size.
    let text = |value| to_raw_value(&value).map_err(std::io::Error::from);
    for &(index, (tensor, name)) in &stored {
        let dtype =
            tensor.dtype().code_in(DTYPES).ok_or_else(|| SPEC.no_such_dtype(tensor.dtype()))?;
        check_whole_bytes(tensor).map_err(|error| tensor.locate_as(index, error))?;
        let data_offsets = (end, end.saturating_add(packed::packed_len(tensor.entry())));
        header.insert(
            name.as_str(),
            text(json!(TensorInfo { dtype, shape: tensor.shape().into(), data_offsets }))?,
        );
        as_read.push((data_offsets, name));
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
    if !metadata.is_empty() && !metadata.contains_key(FORMAT.0) {
        metadata.extend(
            [FORMAT, (keys::IMPLIED, FORMAT.0)].map(|(key, value)| (key.into(), value.into())),
        );
    }
    if !metadata.is_empty() {
        header.insert(METADATA, text(metadata.into())?);
    }
    let mut header = serde_json::to_vec(&header).map_err(std::io::Error::from)?;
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
    computed_ahead(stored.iter().map(|(_, (tensor, _))| *tensor), |place, tensor| {
        let index = stored.get(place).map_or(place, |(index, _)| *index);
        match tensor.body(false, options).map_err(|error| tensor.locate_as(index, error))? {
            Body::Fixed(elements) => out.put(packed::pack(elements, tensor.entry())),
            Body::Variable(_) => Err(SPEC.no_such_dtype(tensor.dtype())),
        }
    })
}

/// PyTorch holds f4 in pairs along the last axis, and refuses a file that has any other.
fn check_whole_bytes(tensor: &LazyTensor<'_>) -> Result<()> {
    let row = tensor.shape().last().copied().unwrap_or(1);
    if tensor.dtype().bits().is_some_and(|bits| bits < 8) && row % 2 == 1 {
        let error = error!(
            WouldLoseData,
            "safetensors readers take {} only in whole bytes along the last axis, which has {row}",
            tensor.dtype()
        );
        return Err(error.with_remedy(Remedy::Cast));
    }
    Ok(())
}

/// The file's own entries, and those that every tensor has.
pub(super) fn file_metadata(
    tensors: &[LazyTensor<'_>],
    options: &EncodeOptions,
    warnings: &mut Warnings,
) -> Result<Metadata> {
    // Many tensors may share one large map.
    let mut seen = HashSet::new();
    let maps = tensors.iter().map(LazyTensor::metadata);
    let maps: Vec<&Metadata> = maps.filter(|map| seen.insert(std::ptr::from_ref(*map))).collect();
    let mut common = maps.first().copied().cloned().unwrap_or_default();
    maps.iter().for_each(|map| common.retain(|key, value| map.get(key) == Some(value)));
    common.extend(options.metadata.clone());
    for (index, tensor) in tensors.iter().enumerate() {
        let is_kept = |key: &str| common.get(key) == tensor.metadata().get(key);
        let checked =
            tensor.entry().meaning().refuse_loss("safetensors with other tensors", is_kept);
        checked.map_err(|error| tensor.locate_as(index, error))?;
    }
    let left_out =
        maps.into_iter().flatten().filter(|(key, value)| common.get(*key) != Some(value));
    warnings.add_about(WarningKind::MetadataLeftOut, left_out.map(|(key, _)| key));
    Ok(common)
}
