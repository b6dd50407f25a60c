//! Where a chunk's bytes are: in a file of their own, or in a shard.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use byteorder::{BigEndian, ByteOrder, LittleEndian};

use super::description::{Description, Index, Shards};
use super::strays::sample_keys;
use super::{size, strings};
use crate::base::{Limits, PerAxis, Quoted, Result, Storage, memory_share};
use crate::bridge::chunked::array::{Chunk, Chunks};
use crate::bridge::chunked::checksums::Checksum;
use crate::bridge::chunked::compression::damaged;
use crate::bridge::chunked::texts::{Record, Texts};
use crate::bridge::zarr::INDEX_ENTRY_LEN;
use crate::bridge::zarr::names::below;
use crate::store::{Location, Region, Witness, locked};

/// The most shards whose indexes are remembered.
const KEPT_SHARDS: usize = 1024;

/// A shard's depth among shards, and its first element.
type Key = (usize, PerAxis<usize>);
/// A shard, or `Some(None)` if it is absent. The first thread that needs it holds the lock while it reads the index.
type Slot = Arc<Mutex<Option<Option<Arc<Shard>>>>>;

pub(super) struct ArrayFiles {
    pub description: Description,
    pub marker: Location,
    /// The array's path within the store.
    pub path: String,
    /// The array's document, whose change shows that the array was replaced. It is needless if each chunk's version is known.
    witness: Option<Witness>,
    limits: Limits,
    /// Whether the stored keys are known to have the array's form.
    has_sampled: Mutex<bool>,
    /// The shards that were used last, the latest first.
    kept: Mutex<VecDeque<(Key, Slot)>>,
}

struct Shard {
    bytes: Region<'static>,
    index: Storage<'static>,
}

impl ArrayFiles {
    pub fn new(
        description: Description,
        marker: Location,
        path: &str,
        witness: Option<Witness>,
        limits: Limits,
    ) -> Self {
        let (has_sampled, kept) = Default::default();
        Self { description, marker, path: path.into(), witness, limits, has_sampled, kept }
    }

    /// The file that has this element, unless all its elements are the fill value.
    pub fn file(&self, element: &[usize]) -> Result<Option<Region<'static>>> {
        let array = &self.description;
        for separator in array.separators {
            let key = below(&self.path, &array.key(element, separator));
            let file = self.marker.find_sibling(&key)?;
            for (end, _) in key.match_indices('/').filter(|(end, _)| *end > self.path.len()) {
                self.marker.sibling(key.split_at(end).0)?.check_unmoved()?;
            }
            if file.is_some() {
                return Ok(file);
            }
        }
        let mut has_sampled = locked(&self.has_sampled);
        if !*has_sampled {
            sample_keys(&self.marker.sibling(&self.path)?, &self.path, array)?;
            *has_sampled = true;
        }
        Ok(None)
    }

    /// The bytes of the shard or the chunk that lies within this many shards.
    fn within(&self, depth: usize, element: &[usize]) -> Result<Option<Region<'static>>> {
        let Description { shards, chunks, .. } = &self.description;
        let Some((outer, Shards { block, index })) =
            shards.iter().enumerate().take(depth).next_back()
        else {
            return self.file(element);
        };
        // The shard's index lists the blocks within it in row-major order.
        let inner = shards.get(depth).map_or(chunks, |inner| &inner.block);
        let axes = block.order.iter().filter_map(|axis| {
            Some((element.get(*axis)?, block.shape.get(*axis)?, inner.shape.get(*axis)?))
        });
        let (mut position, mut index_len) = (0usize, INDEX_ENTRY_LEN);
        for (at, len, inner_len) in axes {
            let count = len / inner_len;
            position = position.saturating_mul(count).saturating_add(at % len / inner_len);
            index_len = index_len.saturating_mul(count);
        }
        let corner = element.iter().zip(&block.shape).map(|(at, len)| at - at % len).collect();
        let slot = self.slot((outer, corner), index_len);
        let mut slot = locked(&slot);
        if slot.is_none() {
            let bytes = self.within(outer, element)?;
            *slot = Some(bytes.map(|bytes| self.shard(bytes, *index, index_len)).transpose()?);
        }
        let Some(Some(shard)) = &*slot else { return Ok(None) };
        let read = if index.is_big_endian { BigEndian::read_u64 } else { LittleEndian::read_u64 };
        let (offset, len) = shard.index.bytes().split_at(position * INDEX_ENTRY_LEN).1.split_at(8);
        match (read(offset), read(len)) {
            (u64::MAX, u64::MAX) => Ok(None),
            (offset, len) => shard
                .bytes
                .slice(offset, len)
                .map(Some)
                .map_err(|_| damaged("a chunk lies outside it")),
        }
    }

    fn slot(&self, key: Key, index_len: usize) -> Slot {
        let mut kept = locked(&self.kept);
        let known = kept.iter().position(|(own, _)| *own == key).and_then(|at| kept.remove(at));
        let slot = known.map(|(_, slot)| slot).unwrap_or_default();
        kept.truncate((memory_share(16) / index_len).clamp(4, KEPT_SHARDS));
        kept.push_front((key, Arc::clone(&slot)));
        slot
    }

    fn shard(&self, bytes: Region<'static>, index: Index, index_len: usize) -> Result<Arc<Shard>> {
        let len = index_len.saturating_add(4 * index.checksums);
        let rest = bytes
            .len()
            .checked_sub(len as u64)
            .ok_or_else(|| damaged("it is shorter than its index"))?;
        self.limits.check_header(len)?;
        let stored = bytes.slice(if index.is_at_start { 0 } else { rest }, len)?.hold()?;
        (0..index.checksums).try_fold(stored.bytes(), |bytes, _| {
            Checksum::CRC32C.verify(bytes).map(|covered| bytes.split_at(covered.end).0)
        })?;
        Ok(Arc::new(Shard { bytes, index: stored }))
    }
}

impl Chunks for ArrayFiles {
    fn find(&self, element: &[usize]) -> Result<Option<Chunk<'_>>> {
        let array = &self.description;
        let stored = self.within(array.shards.len(), element)?;
        Ok(stored.map(|stored| Chunk { stored, pipeline: Cow::Borrowed(&array.pipeline) }))
    }

    fn name(&self, element: &[usize]) -> String {
        let separator = self.description.separators.first().unwrap_or(&".");
        Quoted(&below(&self.path, &self.description.key(element, separator))).to_string()
    }

    fn stored_bytes(&self, enough: usize) -> Result<usize> {
        size::stored_bytes(self, enough)
    }

    fn to_records(
        &self,
        _: &[usize],
        chunk: &mut [u8],
        texts: &Texts,
        records: &mut [Record],
    ) -> Result<()> {
        strings::to_records(self.description.element, chunk, texts, records)
    }

    fn is_remote(&self) -> bool {
        self.marker.is_remote()
    }

    fn check_unchanged(&self) -> Result<()> {
        self.witness.as_ref().map_or(Ok(()), Witness::check)
    }

    fn forget(&self) {
        locked(&self.kept).clear();
    }
}
