//! One record batch or dictionary batch: where each column's buffers lie.

use std::ops::Range;

use super::arrays::Arrays;
use super::column::{ArrayLayout, ColumnSchema, Validity};
use super::{compression, fb};
use crate::base::{Compression, Result, error, to_usize};
use crate::bridge::arrow::types::Node;
use crate::store::{Budget, Region};

/// Where Arrow 0.17 named the codec.
pub(super) const OLD_COMPRESSION_KEY: &str = "ARROW:experimental_compression";

/// A batch's header, checked against its schema and the length of its body.
pub(super) struct BatchHeader {
    pub rows: usize,
    compression: Option<Compression>,
    /// The arrays of each column.
    columns: Vec<Vec<Node<Range<u64>>>>,
    /// The bytes of all buffers, which may overlap.
    pub buffer_bytes: u64,
}

impl BatchHeader {
    /// `metadata` is the message's.
    pub fn new<'c>(
        message: fb::Message<'_>,
        metadata: &[(String, String)],
        batch: fb::RecordBatch<'_>,
        columns: impl Iterator<Item = &'c ColumnSchema>,
    ) -> Result<Self> {
        let mut walk = BufferWalk {
            nodes: &mut batch.nodes().into_iter().flatten(),
            buffers: &mut batch.buffers().into_iter().flatten(),
            variadic_counts: &mut batch.variadic_buffer_counts().into_iter().flatten(),
            is_before_version_5: message.version() < fb::Version::V5,
            body_len: size(message.body_length())?,
            buffer_bytes: 0,
        };
        let rows = size(batch.length())?;
        let column = |column: &ColumnSchema| {
            let nodes = column.arrays.iter().filter_map(|layout| walk.array(*layout).transpose());
            let nodes = nodes.collect::<Result<Vec<_>>>()?;
            match nodes.first().map(|node| node.len) {
                Some(len) if len != rows => {
                    Err(error!(Malformed, "it has {rows} rows, and a column of {len}"))
                }
                _ => Ok(nodes),
            }
        };
        let (columns, compression) =
            (columns.map(column).collect::<Result<_>>()?, compression_of(metadata, batch)?);
        Ok(Self { rows, compression, columns, buffer_bytes: walk.buffer_bytes })
    }

    /// The items at the bottom of a column of lists.
    pub fn leaf_len(&self, column: usize) -> usize {
        self.nodes(column).last().map_or(0, |node| node.len)
    }

    fn nodes(&self, column: usize) -> &[Node<Range<u64>>] {
        self.columns.get(column).map_or(&[], Vec::as_slice)
    }
}

pub(super) fn size<T: TryFrom<i64>>(stated: i64) -> Result<T> {
    stated.try_into().map_err(|_| error!(Malformed, "it has the length {stated}"))
}

fn compression_of(
    metadata: &[(String, String)],
    batch: fb::RecordBatch<'_>,
) -> Result<Option<Compression>> {
    let old = metadata.iter().find(|(key, _)| key == OLD_COMPRESSION_KEY);
    let old = old.map(|(_, codec)| codec.to_lowercase());
    match (batch.compression().map(|compression| compression.codec()), old.as_deref()) {
        (None, None | Some("uncompressed")) => Ok(None),
        (Some(fb::Codec::Lz4Frame), _) | (None, Some("lz4" | "lz4_frame")) => {
            Ok(Some(Compression::Lz4))
        }
        (Some(fb::Codec::Zstd), _) | (None, Some("zstd")) => Ok(Some(Compression::Zstd)),
        _ => Err(error!(Unsupported, "its compression is neither LZ4 nor Zstandard")),
    }
}

/// Hands out a batch's nodes and buffers in the order of its schema.
struct BufferWalk<'w, 'b> {
    nodes: &'w mut dyn Iterator<Item = &'b fb::FieldNode>,
    buffers: &'w mut dyn Iterator<Item = &'b fb::Buffer>,
    variadic_counts: &'w mut dyn Iterator<Item = &'b fb::Count>,
    is_before_version_5: bool,
    body_len: u64,
    buffer_bytes: u64,
}

impl BufferWalk<'_, '_> {
    /// It gives `None` for an array that is passed over.
    fn array(&mut self, layout: ArrayLayout) -> Result<Option<Node<Range<u64>>>> {
        let node = self.nodes.next().ok_or_else(too_few)?;
        if !(0..=node.length()).contains(&node.null_count()) {
            return Err(error!(Malformed, "it has a negative length or too many nulls"));
        }
        let has_validity = layout.validity == Validity::Always
            || (layout.validity == Validity::BeforeVersion5 && self.is_before_version_5);
        let validity =
            has_validity.then(|| self.buffer()).transpose()?.filter(|_| node.null_count() > 0);
        let mut count = layout.buffers;
        if layout.is_variadic {
            count = count
                .saturating_add(size(self.variadic_counts.next().ok_or_else(too_few)?.value())?);
        }
        let buffers = (0..count).map(|_| self.buffer()).collect::<Result<_>>()?;
        Ok(layout.is_read.then_some(Node { len: size(node.length())?, validity, buffers }))
    }

    fn buffer(&mut self) -> Result<Range<u64>> {
        let buffer = self.buffers.next().ok_or_else(too_few)?;
        let (offset, len): (u64, u64) = (size(buffer.offset())?, size(buffer.length())?);
        if offset + len > self.body_len {
            return Err(error!(Malformed, "it has a buffer outside its body"));
        }
        self.buffer_bytes = self.buffer_bytes.saturating_add(len);
        Ok(offset..offset + len)
    }
}

fn too_few() -> crate::base::Error {
    error!(Malformed, "it has fewer arrays or buffers than its schema")
}

pub(super) struct Batch {
    pub header: BatchHeader,
    pub body: Region<'static>,
    pub is_big_endian: bool,
    pub budget: Budget,
}

impl Batch {
    /// Adds a column's bytes as they are stored, and once they are inflated.
    pub fn add_sizes(&self, column: usize, (stored, inflated): &mut (usize, usize)) -> Result<()> {
        let nodes = self.header.nodes(column).iter();
        for range in nodes.flat_map(|node| node.validity.iter().chain(&node.buffers)) {
            let buffer = self.buffer(range)?;
            let stated =
                self.header.compression.map(|_| compression::inflated_len(&buffer)).transpose()?;
            *stored = stored.saturating_add(to_usize(buffer.len()));
            *inflated = inflated.saturating_add(stated.flatten().unwrap_or(to_usize(buffer.len())));
        }
        Ok(())
    }

    /// Whether its buffers are little-endian values as they lie.
    pub fn is_plain(&self) -> bool {
        self.header.compression.is_none() && !self.is_big_endian
    }

    /// A column's arrays. Compressed buffers are inflated now, and others are not read yet.
    pub fn arrays(&self, column: usize) -> Result<Arrays> {
        let inflated = |range: &Range<u64>| match self.header.compression {
            Some(codec) => compression::inflate(&self.buffer(range)?, codec, self.budget),
            None => self.buffer(range),
        };
        let node = |node: &Node<Range<u64>>| {
            let validity = node.validity.as_ref().map(inflated).transpose()?;
            Ok(Node {
                len: node.len,
                validity,
                buffers: node.buffers.iter().map(inflated).collect::<Result<_>>()?,
            })
        };
        let nodes = self.header.nodes(column).iter().map(node).collect::<Result<_>>()?;
        Ok(Arrays { nodes, is_big_endian: self.is_big_endian, budget: self.budget })
    }

    fn buffer(&self, range: &Range<u64>) -> Result<Region<'static>> {
        self.body.slice(range.start, range.end - range.start)
    }
}
