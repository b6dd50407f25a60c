//! What Zarr and HDF5 share: arrays in chunks, the filters of those, and attributes.
//!
//! A format says where its chunks lie, as [`Chunks`](array::Chunks). Slicing, decoding and the limits are here.

pub(super) mod array;
pub(crate) mod attributes;
mod blosc;
pub(super) mod checksums;
pub(super) mod compression;
pub(super) mod filters;
pub(super) mod grid;
pub(super) mod json;
mod lz;
pub(super) mod rest;
mod selection;
pub(super) mod texts;

use super::array_data::swap_bytes;
use crate::base::{PerAxis, Workers, memory_share};
use crate::dtype::DType;

/// How deep groups may lie within one another. A link can make a group its own member.
pub(super) const MAX_GROUP_DEPTH: usize = 32;

/// How an array stores one element.
#[derive(Clone, Copy)]
pub(super) struct Element {
    pub dtype: DType,
    /// Only strings may have none.
    pub width: Option<usize>,
    pub is_big_endian: bool,
}

impl Element {
    pub fn new(dtype: DType, width: Option<usize>) -> Self {
        Self { dtype, width, is_big_endian: false }
    }

    /// Makes stored elements little-endian.
    pub fn swap(&self, bytes: &mut [u8]) {
        if self.is_big_endian {
            swap_bytes(self.dtype, bytes);
        }
    }
}

/// A chunk or a shard.
#[derive(Clone)]
pub(super) struct Block {
    /// Along the array's axes.
    pub shape: PerAxis<usize>,
    /// The axes as they lie in it, the slowest first.
    pub order: PerAxis<usize>,
}

/// A larger chunk waits in a temporary file.
pub(super) fn max_heap_chunk_bytes() -> usize {
    memory_share(16)
}

/// The jobs that each decode or encode one chunk.
#[derive(Clone, Copy)]
pub(super) struct ChunkJobs {
    pub workers: Workers,
    /// A chunk as it is stored, and as it is decoded.
    pub bytes: usize,
}

impl ChunkJobs {
    pub fn new(chunk_bytes: usize, is_remote: bool) -> Self {
        let workers = if is_remote { Workers::Waiting } else { Workers::Any };
        Self { workers, bytes: 2 * chunk_bytes.clamp(1, max_heap_chunk_bytes()) }
    }

    /// About how many run at a time.
    pub fn count(self) -> usize {
        self.workers.count().min(memory_share(4) / self.bytes)
    }
}

pub(super) fn is_variable(dtype: DType) -> bool {
    dtype.width().is_none()
}
