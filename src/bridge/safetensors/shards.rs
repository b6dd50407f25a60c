//! Splits tensors into the shards of a checkpoint, as the Hugging Face libraries name them.

use std::ops::Range;

use serde_json::{Map, json};

use super::METADATA;
use super::write::{file_metadata, write_named};
use crate::base::{EncodeOptions, Notices, Result, error};
use crate::bridge::packed::packed_len;
use crate::codec::{Output, names};
use crate::lazy::LazyTensor;
use crate::tensor::{Metadata, Outgoing};

pub(crate) struct Shards<'a> {
    tensors: Vec<LazyTensor<'a>>,
    stored_names: Vec<String>,
    metadata: Metadata,
    /// The tensors of each shard.
    ranges: Vec<Range<usize>>,
    pub file_names: Vec<String>,
    total_size: u64,
}

impl<'a> Shards<'a> {
    pub fn plan(
        tensors: &[LazyTensor<'a>],
        stem: &str,
        max_bytes: u64,
        options: &EncodeOptions,
        notices: &mut Notices,
    ) -> Result<Self> {
        let tensors = names::without_duplicates(tensors, options, notices)?;
        let (mut ranges, mut start, mut filled, mut total_size) = (Vec::new(), 0, 0u64, 0u64);
        for (index, bytes) in
            tensors.iter().map(|tensor| packed_len(tensor.entry()) as u64).enumerate()
        {
            if index > start && filled.saturating_add(bytes) > max_bytes {
                ranges.push(start..index);
                (start, filled) = (index, 0);
            }
            (filled, total_size) = (filled.saturating_add(bytes), total_size.saturating_add(bytes));
        }
        ranges.push(start..tensors.len());
        let file_names = (1..=ranges.len())
            .map(|shard| format!("{stem}-{shard:05}-of-{:05}.safetensors", ranges.len()))
            .collect();
        let (stored_names, metadata) =
            (names::distinct(&tensors, &[METADATA]), file_metadata(&tensors, options, notices));
        Ok(Self { tensors, stored_names, metadata, ranges, file_names, total_size })
    }

    pub fn write(
        &self,
        shard: usize,
        options: &EncodeOptions,
        out: &mut Output<'_, 'a>,
    ) -> Result<()> {
        let own = |range: &Range<usize>| {
            self.tensors.get(range.clone()).zip(self.stored_names.get(range.clone()))
        };
        let (tensors, names) = self
            .ranges
            .get(shard)
            .and_then(own)
            .ok_or_else(|| error!(InvalidArgument, "there is no shard {shard}"))?;
        write_named(tensors, names, &self.metadata, options, out)
    }

    pub fn index(&self) -> String {
        let files = self
            .ranges
            .iter()
            .zip(&self.file_names)
            .flat_map(|(range, file)| range.clone().map(move |_| json!(file)));
        let weight_map: Map<_, _> = self.stored_names.iter().cloned().zip(files).collect();
        format!(
            "{:#}\n",
            json!({"metadata": {"total_size": self.total_size}, "weight_map": weight_map})
        )
    }
}

pub(crate) fn is_shard_of(stem: &str, file_name: &str) -> bool {
    let numbers = file_name
        .strip_prefix(stem)
        .and_then(|rest| rest.strip_prefix('-')?.strip_suffix(".safetensors")?.split_once("-of-"));
    numbers.is_some_and(|(shard, of)| {
        [shard, of]
            .iter()
            .all(|number| number.len() >= 5 && number.bytes().all(|byte| byte.is_ascii_digit()))
    })
}
