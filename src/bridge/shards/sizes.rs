//! How many tensors fit a shard.

use crate::bridge::packed::packed_len;
use crate::lazy::LazyTensor;
use crate::tensor::Outgoing;

fn stored_len(tensor: &LazyTensor<'_>) -> u64 {
    packed_len(tensor.entry()) as u64
}

pub(crate) fn total_len<'t, 'a: 't>(tensors: impl IntoIterator<Item = &'t LazyTensor<'a>>) -> u64 {
    tensors.into_iter().map(stored_len).fold(0, u64::saturating_add)
}

/// A tensor of more than `max_bytes` stands alone.
pub(crate) fn tensors_in_each_shard(tensors: &[LazyTensor<'_>], max_bytes: u64) -> Vec<usize> {
    let (mut counts, mut filled) = (Vec::new(), 0u64);
    for bytes in tensors.iter().map(stored_len) {
        filled = filled.saturating_add(bytes);
        match counts.last_mut() {
            Some(count) if filled <= max_bytes => *count += 1,
            _ => {
                counts.push(1);
                filled = bytes;
            }
        }
    }
    counts
}
