//! The shapes of a new array's chunks and shards.

use crate::base::{EncodeOptions, Layout, PerAxis, Result, ZarrVersion, error};
use crate::bridge::chunked::rest::StoredArray;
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
    /// The shape of what one file holds, which is a shard or else a chunk.
    pub file: PerAxis<usize>,
    pub is_sharded: bool,
    pub width: usize,
}

/// Refuses chunks or shards that would apply to no tensor, since none has that many axes.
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
        let width = entry.dtype.width().unwrap_or(STRING_BYTES);
        let whole = entry.shape().iter().map(|len| (*len).max(1));
        let [chunks, shards] = [&options.chunks, &options.shards]
            .map(|sizes| sizes.as_ref().filter(|sizes| sizes.len() == entry.rank()));
        let stated = |sizes: &Vec<isize>| -> PerAxis<usize> {
            sizes
                .iter()
                .zip(whole.clone())
                .map(|(size, all)| usize::try_from(*size).unwrap_or(all))
                .collect()
        };
        let stored = entry.rest::<StoredArray>().filter(|_| chunks.is_none() && shards.is_none());
        if let Some(kept) = stored.and_then(|stored| Self::kept(stored, entry, width, options)) {
            return Ok(kept);
        }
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
        chunking.check_index(options).map(|()| chunking)
    }

    /// The chunks and shards that the array had, along the axes that it still has.
    fn kept(
        stored: &StoredArray,
        entry: &Entry,
        width: usize,
        options: &EncodeOptions,
    ) -> Option<Self> {
        let chunks = stored.chunks.as_ref()?;
        let shards = stored.shards.as_ref().filter(|_| options.zarr_version == ZarrVersion::V3);
        // A small array may claim a vast chunk.
        let is_small =
            Layout::byte_len_of(chunks, width).is_some_and(|bytes| bytes <= DEFAULT_BYTES);
        let (mut chunk, mut file) = (PerAxis::new(), PerAxis::new());
        for (old, len) in old_axes(stored, entry)?.into_iter().zip(entry.shape()) {
            let was = |sizes: &[usize]| old.and_then(|old| sizes.get(old).copied()).unwrap_or(1);
            let most =
                if is_small && was(&stored.shape) == *len { usize::MAX } else { (*len).max(1) };
            let own = was(chunks).min(most);
            chunk.push(own);
            file.push(shards.map_or(own, |shards| was(shards).min(most).next_multiple_of(own)));
        }
        let kept = Self { chunk, file, is_sharded: shards.is_some(), width };
        let fits = Layout::byte_len_of(&kept.chunk, width).is_some_and(|bytes| bytes <= MAX_BYTES);
        (fits && kept.check_index(options).is_ok()).then_some(kept)
    }

    fn check_index(&self, options: &EncodeOptions) -> Result<()> {
        let counts = self.chunks_in_a_file();
        options.limits.check_header(counts.into_iter().fold(INDEX_ENTRY_LEN, usize::saturating_mul))
    }

    pub fn chunks_in_a_file(&self) -> PerAxis<usize> {
        self.file.iter().zip(&self.chunk).map(|(len, own)| len / own).collect()
    }
}

/// For each axis, the one that it was in the store, if any. It gives `None` if that can't be told, as after a reshape.
fn old_axes(stored: &StoredArray, entry: &Entry) -> Option<PerAxis<Option<usize>>> {
    let by_name = |name| stored.dim_names.iter().position(|old| Some(old.as_str()) == name);
    let named: PerAxis<_> = entry.dim_names().map(by_name).collect();
    if named.iter().flatten().count() == entry.rank().min(stored.shape.len()) {
        return Some(named);
    } else if entry.rank() != stored.shape.len() {
        return None;
    }
    // Without names, only the lengths show a transposition.
    let mut left = Vec::from_iter(stored.shape.iter().zip(0..));
    let by_len = |len| Some(Some(left.remove(left.iter().position(|(old, _)| *old == len)?).1));
    let transposed: Option<_> = entry.shape().iter().map(by_len).collect();
    let is_reshaped = stored.shape.iter().product::<usize>() == entry.layout.element_count();
    transposed.or_else(|| (!is_reshaped).then(|| (0..entry.rank()).map(Some).collect()))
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
