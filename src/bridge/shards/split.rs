//! How the tensors of a new checkpoint are split among shards, and the shards among the processes that write them.

use std::ops::Range;

use crate::base::Share;
use crate::bridge::packed::packed_len;
use crate::lazy::LazyTensor;
use crate::tensor::Outgoing;

/// A file's name, and its tensors.
pub(crate) type NewShard<'a> = (String, Vec<LazyTensor<'a>>);

/// The bytes of the elements in all the shards.
pub(super) fn total_len(shards: &[NewShard<'_>]) -> u64 {
    shards.iter().flat_map(|(_, tensors)| tensors).map(stored_len).fold(0, u64::saturating_add)
}

fn stored_len(tensor: &LazyTensor<'_>) -> u64 {
    packed_len(tensor.entry()) as u64
}

/// The tensors of each shard. One of more than `max_bytes` stands alone.
pub(crate) fn by_size<'a>(tensors: &[LazyTensor<'a>], max_bytes: u64) -> Vec<Vec<LazyTensor<'a>>> {
    let (mut groups, mut filled) = (Vec::<Vec<_>>::new(), 0u64);
    for tensor in tensors {
        filled = filled.saturating_add(stored_len(tensor));
        match groups.last_mut() {
            Some(group) if filled <= max_bytes => group.push(tensor.clone()),
            _ => {
                groups.push(vec![tensor.clone()]);
                filled = stored_len(tensor);
            }
        }
    }
    groups
}

/// Names the shards as in `STEM-00001-of-00003.safetensors`. `extension` starts with its dot.
pub(crate) fn numbered<'a>(
    groups: Vec<Vec<LazyTensor<'a>>>,
    stem: &str,
    extension: &str,
) -> Vec<NewShard<'a>> {
    let count = groups.len();
    (1..=count)
        .map(|number| format!("{stem}-{number:05}-of-{count:05}{extension}"))
        .zip(groups)
        .collect()
}

/// The shards that one process writes, each with the positions of its tensors among all.
pub(crate) fn of_share<'s, 'a>(
    shards: &'s [NewShard<'a>],
    share: Share,
) -> Vec<(Range<usize>, &'s NewShard<'a>)> {
    let total = total_len(shards);
    let (mut ours, mut first, mut bytes_before) = (Vec::new(), 0, 0u64);
    for shard @ (_, tensors) in shards {
        if share.has(bytes_before, total) {
            ours.push((first..first + tensors.len(), shard));
        }
        first += tensors.len();
        bytes_before = tensors.iter().map(stored_len).fold(bytes_before, u64::saturating_add);
    }
    ours
}
