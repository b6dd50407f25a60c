//! One record batch or dictionary batch: where each column's buffers lie.

use std::ops::Range;

use super::column::{ArrayLayout, ColumnSchema, Validity};
use super::{compression, fb};
use crate::base::{Compression, Limits, Result, error, to_usize};
use crate::bridge::arrow::read::{Arrays, Copying, Sizes};
use crate::bridge::arrow::types::{self, Node};
use crate::store::{Budget, Region};

/// Where Arrow 0.17 named the codec.
pub(super) const OLD_COMPRESSION_KEY: &str = "ARROW:experimental_compression";

/// A batch's header, checked against its schema and the length of its body. A table keeps one for each of
/// its batches, so it is small.
pub(super) struct BatchHeader {
    pub rows: usize,
    compression: Option<Compression>,
    arrays: Vec<StoredArray>,
    /// The buffers of each array in turn, as ranges of the body.
    buffers: Vec<Range<u64>>,
}

struct StoredArray {
    len: usize,
    /// The numbers of its buffers. The first is that of validity, if it has nulls.
    buffers: Range<u32>,
    has_nulls: bool,
}

impl BatchHeader {
    /// `metadata` is the message's.
    pub fn new(
        message: fb::Message<'_>,
        metadata: &[(String, String)],
        batch: fb::RecordBatch<'_>,
        layouts: &[ArrayLayout],
    ) -> Result<Self> {
        let mut walk = BufferWalk {
            nodes: &mut batch.nodes().into_iter().flatten(),
            buffers: &mut batch.buffers().into_iter().flatten(),
            variadic_counts: &mut batch.variadic_buffer_counts().into_iter().flatten(),
            is_before_version_5: message.version() < fb::Version::V5,
            body_len: size(message.body_length())?,
            taken: Vec::new(),
        };
        let (rows, mut arrays) = (size(batch.length())?, Vec::with_capacity(layouts.len()));
        for layout in layouts {
            let array = walk.array(*layout)?;
            if layout.is_outermost && array.len != rows {
                return Err(error!(Malformed, "it has {rows} rows, and a column of {}", array.len));
            }
            arrays.push(array);
        }
        if walk.nodes.next().is_some() || walk.buffers.next().is_some() {
            return Err(error!(Malformed, "it has more arrays or buffers than its schema"));
        }
        walk.taken.shrink_to_fit();
        let compression = compression_of(metadata, batch)?;
        Ok(Self { rows, compression, arrays, buffers: walk.taken })
    }

    /// The bytes of all buffers, which may overlap.
    pub fn buffer_bytes(&self) -> u64 {
        self.buffers.iter().map(|range| range.end - range.start).fold(0, u64::saturating_add)
    }

    /// The items at the bottom of a column of lists.
    pub fn leaf_len(&self, column: &ColumnSchema) -> usize {
        self.arrays(&column.arrays).last().map_or(0, |(array, _)| array.len)
    }

    /// The arrays of these numbers, each with its buffers.
    fn arrays(&self, numbers: &[usize]) -> impl Iterator<Item = (&StoredArray, &[Range<u64>])> {
        numbers.iter().filter_map(|number| {
            let array = self.arrays.get(*number)?;
            Some((
                array,
                self.buffers.get(array.buffers.start as usize..array.buffers.end as usize)?,
            ))
        })
    }

    fn buffers(&self, arrays: &[usize]) -> impl Iterator<Item = &Range<u64>> {
        self.arrays(arrays).flat_map(|(_, buffers)| buffers)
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
    /// The buffers that are of use. A header of 2 GiB has fewer than 2^32.
    taken: Vec<Range<u64>>,
}

impl BufferWalk<'_, '_> {
    fn array(&mut self, layout: ArrayLayout) -> Result<StoredArray> {
        let node = self.nodes.next().ok_or_else(too_few)?;
        if !(0..=node.length()).contains(&node.null_count()) {
            return Err(error!(Malformed, "it has a negative length or too many nulls"));
        }
        let has_validity = layout.validity == Validity::Always
            || (layout.validity == Validity::BeforeVersion5 && self.is_before_version_5);
        let validity =
            has_validity.then(|| self.buffer()).transpose()?.filter(|_| node.null_count() > 0);
        let (first, has_nulls) = (self.taken.len() as u32, validity.is_some());
        self.taken.extend(validity);
        let mut count = usize::from(layout.buffers);
        if layout.is_variadic {
            count = count
                .saturating_add(size(self.variadic_counts.next().ok_or_else(too_few)?.value())?);
        }
        for _ in 0..count {
            let buffer = self.buffer()?;
            self.taken.push(buffer);
        }
        let buffers = first..self.taken.len() as u32;
        Ok(StoredArray { len: size(node.length())?, buffers, has_nulls })
    }

    fn buffer(&mut self) -> Result<Range<u64>> {
        let buffer = self.buffers.next().ok_or_else(too_few)?;
        let (offset, len): (u64, u64) = (size(buffer.offset())?, size(buffer.length())?);
        if offset + len > self.body_len {
            return Err(error!(Malformed, "it has a buffer outside its body"));
        }
        Ok(offset..offset + len)
    }
}

fn too_few() -> crate::base::Error {
    error!(Malformed, "it has fewer arrays or buffers than its schema")
}

pub(super) struct Batch {
    pub header: BatchHeader,
    pub body: Region<'static>,
    /// Where the body lies in the input.
    pub start: u64,
    pub is_big_endian: bool,
    pub budget: Budget,
}

impl Batch {
    /// A column's buffers are inflated together, so their own bytes must justify that.
    pub fn sizes(&self, column: &ColumnSchema, limits: &Limits) -> Result<Sizes> {
        let has_views = types::has_views(&column.data_type);
        let sizes = |range: &Range<u64>| {
            let (buffer, stored) = (self.buffer(range)?, to_usize(range.end - range.start));
            let stated =
                self.header.compression.map(|codec| compression::inflated_len(&buffer, codec));
            Ok(Sizes {
                stored,
                inflated: stated.transpose()?.flatten().unwrap_or(stored),
                has_views,
            })
        };
        let all: Sizes = self.header.buffers(&column.arrays).map(sizes).sum::<Result<_>>()?;
        limits.check_inflation(all.stored, all.inflated).map(|()| all)
    }

    /// The bytes of the input from a column's first buffer to its last. Its structs' lie further off.
    pub fn extent(&self, column: &ColumnSchema) -> Range<u64> {
        let own = column.arrays.get(column.depth..).unwrap_or_default();
        let buffers = self.header.buffers(own).filter(|range| !range.is_empty()).cloned();
        let extent = buffers.reduce(|all, more| all.start.min(more.start)..all.end.max(more.end));
        extent.map_or(0..0, |extent| self.start + extent.start..self.start + extent.end)
    }

    /// Says that the lengths that a column's compressed buffers start with will be read soon.
    pub fn will_read_lengths(&self, column: &ColumnSchema) {
        for buffer in self.header.buffers(&column.arrays) {
            let end = buffer.end.min(buffer.start + compression::PREFIX_LEN as u64);
            self.body.will_read(buffer.start..end);
        }
    }

    pub fn is_compressed(&self) -> bool {
        self.header.compression.is_some()
    }

    /// Whether its buffers are little-endian values as they lie.
    pub fn is_plain(&self) -> bool {
        !self.is_compressed() && !self.is_big_endian
    }

    /// A column's arrays. Compressed buffers are inflated now, and others are not read yet.
    pub fn arrays(&self, column: &ColumnSchema) -> Result<Arrays> {
        let inflated = |range: &Range<u64>| match self.header.compression {
            Some(codec) => compression::inflate(&self.buffer(range)?, codec, self.budget),
            None => self.buffer(range),
        };
        let node = |(array, buffers): (&StoredArray, &[Range<u64>])| {
            let mut buffers = buffers.iter().map(inflated);
            let validity = if array.has_nulls { buffers.next().transpose()? } else { None };
            Ok(Node { len: array.len, validity, buffers: buffers.collect::<Result<_>>()? })
        };
        let nodes = self.header.arrays(&column.arrays).map(node).collect::<Result<_>>()?;
        let (is_big_endian, budget) = (self.is_big_endian, self.budget);
        Ok(Arrays { nodes, is_big_endian, budget, copying: Copying::Nothing })
    }

    fn buffer(&self, range: &Range<u64>) -> Result<Region<'static>> {
        self.body.slice(range.start, range.end - range.start)
    }
}
