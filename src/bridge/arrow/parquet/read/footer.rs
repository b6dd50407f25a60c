//! What we need of the footer, in a few words for each column chunk.

use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

use super::super::codec::PageCodec;
use super::super::thrift::{self, ThriftItem};
use super::size;
use crate::base::{Limits, Result, error, push};

/// The crate recurses through a schema, whose lists take two levels each.
const MAX_SCHEMA_DEPTH: usize = 80;
/// A chunk's metadata may take a few more bytes after its pages than in the footer.
const COPY_SLACK_BYTES: u64 = 16;

#[derive(Default)]
pub(super) struct Footer<'b> {
    /// The rows of all groups. Some old writers leave this 0.
    pub rows: usize,
    pub groups: Vec<Group>,
    /// The chunks of each group in turn.
    pub chunks: Vec<Chunk>,
    pub metadata: Vec<[&'b [u8]; 2]>,
    /// The bytes that indexes, Bloom filters and copies of the chunks' metadata take, or may take.
    pub extras: Vec<Range<u64>>,
    /// The end of the last chunk, index or filter.
    pub listed_end: u64,
}

#[derive(Default)]
pub(super) struct Group {
    pub rows: usize,
    pub chunks: usize,
}

/// One leaf column of one row group.
#[derive(Clone, Copy, Default)]
pub(in crate::bridge::arrow::parquet) struct Chunk {
    pub start: u64,
    pub stored_len: u64,
    /// Some old writers leave this 0.
    pub inflated_len: usize,
    pub values: usize,
    pub codec: PageCodec,
    /// The leaf that it says it is of: a [hash](hash_path) of its path, and the number of its type.
    pub path: u32,
    pub physical_type: Option<u8>,
    pub reach: Reach,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(in crate::bridge::arrow::parquet) enum Reach {
    #[default]
    Here,
    InAnotherFile,
    Encrypted,
}

impl Chunk {
    pub fn extent(&self) -> Range<u64> {
        self.start..self.start + self.stored_len
    }
}

/// The hash of a path, from that of its parent. The root's is 0.
pub(super) fn hash_path(parent: u32, name: &[u8]) -> u32 {
    let mut hasher = DefaultHasher::new();
    hasher.write_u32(parent);
    hasher.write(name);
    hasher.finish() as u32
}

/// A chunk whose fields are still coming.
#[derive(Default)]
struct OpenChunk {
    chunk: Chunk,
    /// Writers that put a copy of its metadata after its pages point there, or past it.
    file_offset: i64,
    /// The offset and the length of its offset index, its column index and its Bloom filter.
    extras: [(Option<u64>, Option<u64>); 3],
}

impl OpenChunk {
    fn take(&mut self, path: &[i64], item: ThriftItem<'_>) -> Result<()> {
        let (chunk, [offset_index, column_index, filter]) = (&mut self.chunk, &mut self.extras);
        match (path, item) {
            ([1], ThriftItem::Bytes([_, ..])) => chunk.reach = Reach::InAnotherFile,
            ([8], ThriftItem::Struct) => chunk.reach = Reach::Encrypted,
            ([3, 3], ThriftItem::Bytes(name)) => chunk.path = hash_path(chunk.path, name),
            (_, ThriftItem::Integer(value)) => match path {
                [2] => self.file_offset = value,
                [3, 1] => chunk.physical_type = Some(size(value)?),
                [3, 4] => chunk.codec = PageCodec(value),
                [3, 5] => chunk.values = size(value)?,
                [3, 6] => chunk.inflated_len = size(value)?,
                [3, 7] => chunk.stored_len = size(value)?,
                // The first data page, and the dictionary. Old writers give 0 for one that isn't there.
                [3, 9 | 11] if value > 0 && (chunk.start == 0 || (value as u64) < chunk.start) => {
                    chunk.start = value as u64;
                }
                [3, 14] => filter.0 = value.try_into().ok(),
                [3, 15] => filter.1 = value.try_into().ok(),
                [4] => offset_index.0 = value.try_into().ok(),
                [5] => offset_index.1 = value.try_into().ok(),
                [6] => column_index.0 = value.try_into().ok(),
                [7] => column_index.1 = value.try_into().ok(),
                _ => {}
            },
            _ => {}
        }
        Ok(())
    }
}

impl<'b> Footer<'b> {
    /// It also checks what the crate would trust of the schema.
    pub fn parse(bytes: &'b [u8], limits: &Limits) -> Result<Self> {
        let (mut footer, mut chunk) = (Self::default(), OpenChunk::default());
        // The children that are still to come of each group of the schema that is open.
        let mut open = Vec::<i64>::new();
        thrift::walk(bytes, &mut |path, item| {
            match (path, item) {
                ([2], ThriftItem::Struct) => {
                    while open.pop_if(|left| *left <= 0).is_some() {}
                    if let Some(left) = open.last_mut() {
                        *left -= 1;
                    }
                }
                ([2, 5], ThriftItem::Integer(children)) => {
                    open.push(children);
                    if open.len() > MAX_SCHEMA_DEPTH || size::<usize>(children)? > bytes.len() {
                        return Err(error!(
                            Malformed,
                            "its schema is nested too deep, or states too many fields"
                        ));
                    }
                }
                ([3], ThriftItem::Integer(rows)) => footer.rows = size(rows)?,
                ([4], ThriftItem::Struct) => push(&mut footer.groups, Group::default())?,
                ([4, 3], ThriftItem::Integer(rows)) => {
                    if let Some(group) = footer.groups.last_mut() {
                        group.rows = size(rows)?;
                    }
                }
                ([4, 1], ThriftItem::StructEnd(encoded)) => {
                    footer.add_chunk(std::mem::take(&mut chunk), encoded.len() as u64)?;
                }
                ([4, 1, within @ ..], _) => return chunk.take(within, item),
                ([5], ThriftItem::Struct) => push(&mut footer.metadata, Default::default())?,
                ([5, field], ThriftItem::Bytes(text)) => {
                    match (footer.metadata.last_mut(), field) {
                        (Some([key, _]), 1) => *key = text,
                        (Some([_, value]), 2) => *value = text,
                        _ => {}
                    }
                }
                _ => {}
            }
            limits.check_tensor_list(
                size_of_val(footer.groups.as_slice())
                    + size_of_val(footer.chunks.as_slice())
                    + size_of_val(footer.metadata.as_slice()),
            )
        })?;
        Ok(footer)
    }

    /// The chunk takes `encoded_len` bytes of the footer.
    fn add_chunk(&mut self, open: OpenChunk, encoded_len: u64) -> Result<()> {
        let OpenChunk { chunk, file_offset, extras } = open;
        if let Some(group) = self.groups.last_mut() {
            group.chunks += 1;
        }
        push(&mut self.chunks, chunk)?;
        if chunk.reach == Reach::InAnotherFile {
            return Ok(());
        }
        let end = chunk.extent().end;
        self.listed_end = self.listed_end.max(end);
        if u64::try_from(file_offset).is_ok_and(|offset| offset > 0 && offset >= end) {
            push(&mut self.extras, end..end + encoded_len + COPY_SLACK_BYTES)?;
        }
        for (offset, len) in extras {
            let Some(offset) = offset else { continue };
            self.listed_end = self.listed_end.max(offset + len.unwrap_or(0));
            // Older writers don't say how long a filter is. They put their filters after all row groups.
            push(&mut self.extras, offset..len.map_or(u64::MAX, |len| offset + len))?;
        }
        Ok(())
    }
}
