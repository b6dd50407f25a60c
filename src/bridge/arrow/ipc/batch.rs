//! One record batch or dictionary batch: where each column's buffers lie, and their decoding.

use std::ops::Range;

use arrow_buffer::Buffer;
use arrow_data::{ArrayData, layout};
use arrow_ipc::{CompressionType, Message, MetadataVersion, RecordBatch};
use arrow_schema::DataType;

use super::compression;
use crate::base::{Compression, Result, error};
use crate::bridge::arrow::assemble::{Node, assemble};
use crate::bridge::arrow::{types, without_panic};
use crate::store::Region;

/// Where Arrow 0.17 named the codec.
pub(super) const OLD_COMPRESSION_KEY: &str = "ARROW:experimental_compression";

/// A batch's header, checked against its schema and the length of its body.
pub(super) struct BatchHeader {
    pub rows: usize,
    compression: Option<Compression>,
    /// For each column, its arrays.
    columns: Vec<Vec<Node<Range<usize>>>>,
    /// The bytes of all buffers, which may overlap.
    pub buffer_bytes: usize,
}

impl BatchHeader {
    pub fn new<'t>(
        message: Message<'_>,
        batch: RecordBatch<'_>,
        types: impl Iterator<Item = &'t DataType>,
        body_len: usize,
    ) -> Result<Self> {
        let mut walk = Walk {
            nodes: &mut batch
                .nodes()
                .into_iter()
                .flatten()
                .map(|node| (node.length(), node.null_count())),
            buffers: &mut batch
                .buffers()
                .into_iter()
                .flatten()
                .map(|buffer| (buffer.offset(), buffer.length())),
            variadic_counts: &mut batch.variadicBufferCounts().into_iter().flatten(),
            unions_have_validity: message.version() < MetadataVersion::V5,
            body_len,
            buffer_bytes: 0,
        };
        let rows = size(batch.length())?;
        let column = |data_type| {
            let mut nodes = Vec::new();
            walk.array(data_type, &mut nodes)?;
            match nodes.first().map(|node| node.len) {
                Some(len) if len != rows => {
                    Err(error!(Malformed, "it has {rows} rows, and a column of {len}"))
                }
                _ => Ok(nodes),
            }
        };
        let columns = types.map(column).collect::<Result<_>>()?;
        Ok(Self {
            rows,
            compression: compression_of(message, batch)?,
            columns,
            buffer_bytes: walk.buffer_bytes,
        })
    }

    /// The items at the bottom of a column of lists.
    pub fn leaf_len(&self, column: usize) -> usize {
        self.nodes(column).last().map_or(0, |node| node.len)
    }

    fn nodes(&self, column: usize) -> &[Node<Range<usize>>] {
        self.columns.get(column).map_or(&[], Vec::as_slice)
    }
}

fn size(claimed: i64) -> Result<usize> {
    claimed.try_into().map_err(|_| error!(Malformed, "it has the length {claimed}"))
}

fn compression_of(message: Message<'_>, batch: RecordBatch<'_>) -> Result<Option<Compression>> {
    let old = message
        .custom_metadata()
        .into_iter()
        .flatten()
        .find(|entry| entry.key() == Some(OLD_COMPRESSION_KEY));
    let old = old.and_then(|entry| entry.value()).map(str::to_lowercase);
    match (batch.compression().map(|compression| compression.codec()), old.as_deref()) {
        (None, None | Some("uncompressed")) => Ok(None),
        (Some(CompressionType::LZ4_FRAME), _) | (None, Some("lz4" | "lz4_frame")) => {
            Ok(Some(Compression::Lz4))
        }
        (Some(CompressionType::ZSTD), _) | (None, Some("zstd")) => Ok(Some(Compression::Zstd)),
        _ => Err(error!(Unsupported, "its compression is neither LZ4 nor Zstandard")),
    }
}

/// Hands out a batch's nodes and buffers in the order of its schema.
struct Walk<'w> {
    nodes: &'w mut dyn Iterator<Item = (i64, i64)>,
    buffers: &'w mut dyn Iterator<Item = (i64, i64)>,
    variadic_counts: &'w mut dyn Iterator<Item = i64>,
    unions_have_validity: bool,
    body_len: usize,
    buffer_bytes: usize,
}

impl Walk<'_> {
    fn array(&mut self, data_type: &DataType, out: &mut Vec<Node<Range<usize>>>) -> Result<()> {
        let (len, nulls) = self.nodes.next().ok_or_else(too_few)?;
        if !(0..=len).contains(&nulls) {
            return Err(error!(Malformed, "it has a negative length or too many nulls"));
        }
        let layout = without_panic(|| Ok(layout(data_type)))?;
        let is_old_union = self.unions_have_validity && matches!(data_type, DataType::Union(..));
        let validity =
            (layout.can_contain_null_mask || is_old_union).then(|| self.buffer()).transpose()?;
        let more = if layout.variadic {
            size(self.variadic_counts.next().ok_or_else(too_few)?)?
        } else {
            0
        };
        let buffers = (0..layout.buffers.len().saturating_add(more))
            .map(|_| self.buffer())
            .collect::<Result<_>>()?;
        out.push(Node { len: size(len)?, validity: validity.filter(|_| nulls > 0), buffers });
        types::children(data_type).into_iter().try_for_each(|child| self.array(child, out))
    }

    fn buffer(&mut self) -> Result<Range<usize>> {
        let (offset, len) = self.buffers.next().ok_or_else(too_few)?;
        let range = size(offset)?..size(offset)?.saturating_add(size(len)?);
        if range.end > self.body_len {
            return Err(error!(Malformed, "it has a buffer outside its body"));
        }
        self.buffer_bytes = self.buffer_bytes.saturating_add(range.len());
        Ok(range)
    }
}

fn too_few() -> crate::base::Error {
    error!(Malformed, "it has fewer arrays or buffers than its schema")
}

pub(super) struct Batch {
    pub header: BatchHeader,
    pub body: Region<'static>,
}

impl Batch {
    /// Adds a column's bytes as they are stored, and once they are inflated.
    pub fn add_sizes(&self, column: usize, (stored, inflated): &mut (usize, usize)) -> Result<()> {
        for range in self
            .header
            .nodes(column)
            .iter()
            .flat_map(|node| node.validity.iter().chain(&node.buffers))
        {
            let buffer = self.body.claim(range.start, range.len())?;
            let claimed =
                self.header.compression.map(|_| compression::inflated_len(&buffer)).transpose()?;
            *stored = stored.saturating_add(range.len());
            *inflated = inflated.saturating_add(claimed.flatten().unwrap_or(range.len()));
        }
        Ok(())
    }

    pub fn column(
        &self,
        column: usize,
        data_type: &DataType,
        dictionaries: Vec<ArrayData>,
    ) -> Result<ArrayData> {
        let loaded = |node: &Node<Range<usize>>| {
            let validity = node.validity.as_ref().map(|range| self.buffer(range)).transpose()?;
            let buffers =
                node.buffers.iter().map(|range| self.buffer(range)).collect::<Result<_>>()?;
            Ok(Node { len: node.len, validity, buffers })
        };
        let nodes: Vec<_> = self.header.nodes(column).iter().map(loaded).collect::<Result<_>>()?;
        without_panic(|| assemble(data_type, &mut nodes.into_iter(), &mut dictionaries.into_iter()))
    }

    fn buffer(&self, range: &Range<usize>) -> Result<Buffer> {
        let stored = self.body.claim(range.start, range.len())?;
        let bytes = match self.header.compression {
            Some(compression) => compression::inflate(&stored, compression)?,
            None => stored.load()?,
        };
        Ok(bytes.into_bytes().into())
    }
}
