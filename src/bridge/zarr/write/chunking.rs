//! The shapes of a new array's chunks and shards.

use crate::base::{EncodeOptions, Layout, PerAxis, Result, error};
use crate::bridge::zarr::INDEX_ENTRY_LEN;
use crate::lazy::LazyTensor;
use crate::tensor::Entry;

const DEFAULT_BYTES: usize = 4 << 20;
/// Most readers take no larger chunk.
const MAX_BYTES: usize = i32::MAX as usize;
/// A guess, since strings are not read before their chunks are chosen.
const STRING_BYTES: usize = 64;

pub(super) struct Chunking {
    pub chunk: PerAxis<usize>,
    /// That of a shard, or else of a chunk.
    pub file: PerAxis<usize>,
    pub is_sharded: bool,
    pub width: usize,
}

/// Refuses a shape that is of no tensor's rank.
pub(super) fn check_applies(tensors: &[LazyTensor<'_>], options: &EncodeOptions) -> Result<()> {
    for (what, sizes) in [("chunks", &options.chunks), ("shards", &options.shards)] {
        let Some(sizes) = sizes else { continue };
        if sizes.iter().any(|size| *size < 1 && *size != -1) {
            return Err(error!(
                InvalidArgument,
                "each size of the {what} {sizes:?} must be positive, or -1"
            ));
        } else if tensors.iter().all(|tensor| tensor.rank() != sizes.len()) {
            return Err(error!(
                InvalidArgument,
                "the {what} {sizes:?} have {} axes, and no tensor has",
                sizes.len()
            ));
        }
    }
    Ok(())
}

impl Chunking {
    pub fn of(entry: &Entry, options: &EncodeOptions) -> Result<Self> {
        let (width, whole) = (
            entry.dtype.width().unwrap_or(STRING_BYTES),
            entry.shape().iter().map(|len| (*len).max(1)),
        );
        let [chunks, shards] = [&options.chunks, &options.shards]
            .map(|sizes| sizes.as_ref().filter(|sizes| sizes.len() == entry.rank()));
        let stated = |sizes: &Vec<isize>| -> PerAxis<usize> {
            sizes
                .iter()
                .zip(whole.clone())
                .map(|(size, all)| usize::try_from(*size).unwrap_or(all))
                .collect()
        };
        let chunk = match (chunks, shards) {
            (Some(chunks), _) => stated(chunks),
            (None, Some(shards)) => rows_of(stated(shards), width, true),
            (None, None) => rows_of(whole.clone().collect(), width, false),
        };
        let file = match shards {
            Some(shards) => {
                let axes = shards.iter().zip(stated(shards)).zip(&chunk);
                axes.map(
                    |((size, len), own)| if *size == -1 { len.next_multiple_of(*own) } else { len },
                )
                .collect()
            }
            None => chunk.clone(),
        };
        if file.iter().zip(&chunk).any(|(len, own)| !len.is_multiple_of(*own)) {
            return Err(error!(
                InvalidArgument,
                "the shards {file:?} are no multiple of the chunks {chunk:?}"
            ));
        } else if Layout::byte_len_of(&chunk, width).is_none_or(|bytes| bytes > MAX_BYTES) {
            return Err(error!(InvalidArgument, "the chunks {chunk:?} have 2 GiB or more"));
        }
        let chunking = Self { chunk, file, is_sharded: shards.is_some(), width };
        let index_len = chunking
            .chunks_in_a_file()
            .iter()
            .fold(INDEX_ENTRY_LEN, |len, count| len.saturating_mul(*count));
        options.limits.check_header(index_len).map(|()| chunking)
    }

    pub fn chunks_in_a_file(&self) -> PerAxis<usize> {
        self.file.iter().zip(&self.chunk).map(|(len, own)| len / own).collect()
    }
}

/// The largest run of a shape's row-major elements that is a box within the default size.
fn rows_of(mut shape: PerAxis<usize>, width: usize, must_divide: bool) -> PerAxis<usize> {
    let mut room = DEFAULT_BYTES / width;
    for len in shape.iter_mut().rev() {
        let own = match must_divide {
            true => (1..=room.min(*len)).rev().find(|own| len.is_multiple_of(*own)).unwrap_or(1),
            // Even parts leave the last chunk least empty.
            false => len.div_ceil(len.div_ceil(room)),
        };
        (room, *len) = (if own == *len { room / own } else { 1 }, own);
    }
    shape
}
