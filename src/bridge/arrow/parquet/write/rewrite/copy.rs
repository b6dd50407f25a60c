//! Copies a column chunk without decoding it, with its statistics and its Bloom filter.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::super::super::codec::PageCodec;
use super::super::super::read::{Chunk, File};
use super::super::super::thrift::{self, RawField, ThriftItem};
use super::super::footer::ListedChunk;
use crate::base::{Result, error, push, to_u64, to_usize};
use crate::bridge::arrow::read::Holder;
use crate::bridge::arrow::rewrite::Rewrite;

/// The fields of a ColumnMetaData that don't stay as they are.
const PATH: i64 = 3;
const FIRST_DATA_PAGE: i64 = 9;
const INDEX_PAGE: i64 = 10;
const DICTIONARY_PAGE: i64 = 11;
const STATISTICS: i64 = 12;
const FILTER_START: i64 = 14;
const FILTER_LEN: i64 = 15;
/// Fields with higher numbers are left out, since they might be offsets that no longer hold.
const LAST_KNOWN: i64 = 17;

/// The chunks of one column in one row group.
pub(super) struct StoredChunks {
    file: Arc<File>,
    /// The group's rows among the table's.
    pub rows: Range<usize>,
    /// Each with its number among the file's, and its leaf's.
    chunks: Vec<(usize, usize, Chunk)>,
}

impl StoredChunks {
    pub fn around(row: usize, file: &Arc<File>, holder: &Holder) -> Result<Self> {
        let (before, group) = (holder.rows.start, file.group_of(row - holder.rows.start));
        let (own, chunks) = (file.rows(group), file.chunks(group, holder.column)?);
        Ok(Self { file: Arc::clone(file), rows: before + own.start..before + own.end, chunks })
    }

    pub fn codecs(&self) -> impl Iterator<Item = PageCodec> {
        self.chunks.iter().map(|(.., chunk)| chunk.codec)
    }
}

/// It keeps what it needs of the footer of the file that it copied from last.
#[derive(Default)]
pub(super) struct Copier {
    file: Option<Arc<File>>,
    /// Each ColumnMetaData, in Thrift.
    descriptions: Vec<Bytes>,
    /// For each leaf, whether its statistics go by the order of its type. Our footer says so of all, so others are left out.
    has_usual_order: Vec<bool>,
}

impl Copier {
    /// Writes the chunks at `position`, as those of these leaves.
    pub fn copy(
        &mut self,
        stored: &StoredChunks,
        leaves: &[ColumnDescPtr],
        position: &mut u64,
        rewrite: &Rewrite,
        out: &mut dyn Write,
    ) -> Result<Vec<ListedChunk>> {
        self.read_footer(&stored.file)?;
        let (mut listed, mut meter) = (Vec::new(), rewrite.meter());
        for ((number, leaf, chunk), new_leaf) in stored.chunks.iter().zip(leaves) {
            let description = self.descriptions.get(*number).cloned().unwrap_or_default();
            let mut fields = RawField::all(&description)?;
            fields.sort_by_key(|field| field.number);
            fields.dedup_by_key(|field| field.number);
            fields.retain(|field| {
                (1..=LAST_KNOWN).contains(&field.number)
                    && (field.number != STATISTICS
                        || self.has_usual_order.get(*leaf) == Some(&true))
            });
            let integer =
                |number| fields.iter().find(|field| field.number == number)?.integer().ok();
            integer(FIRST_DATA_PAGE)
                .ok_or_else(|| error!(Malformed, "a chunk has no first page"))?;
            let filter = integer(FILTER_START).zip(integer(FILTER_LEN));
            let filter = filter.and_then(|(start, len)| stored.file.bytes.slice(start, len).ok());
            // Chunks never overlap, but filters might.
            meter.add(filter.as_ref().map_or(0, |filter| to_usize(filter.len())))?;

            let (start, stored_len) = (*position, chunk.stored_len);
            for region in [stored.file.bytes.slice(chunk.start, stored_len)?].iter().chain(&filter)
            {
                region.write_to(out)?;
                *position += region.len();
            }
            let encoded = moved(&fields, chunk, start, new_leaf, filter.is_some());
            listed.push(ListedChunk {
                start,
                stored_len,
                inflated_len: chunk.inflated_len as u64,
                encoded,
            });
        }
        meter.settle().map(|()| listed)
    }

    fn read_footer(&mut self, file: &Arc<File>) -> Result<()> {
        if self.file.as_ref().is_some_and(|last| Arc::ptr_eq(last, file)) {
            return Ok(());
        }
        let (footer, mut description) = (file.footer.hold()?.into_bytes(), Bytes::new());
        (self.file, self.descriptions, self.has_usual_order) =
            (Some(Arc::clone(file)), Vec::new(), Vec::new());
        thrift::walk(&footer, &mut |path, item| {
            match (path, item, self.has_usual_order.last_mut()) {
                ([4, 1, 3], ThriftItem::StructEnd(bytes), _) => {
                    description = footer.slice_ref(bytes)
                }
                ([4, 1], ThriftItem::StructEnd(_), _) => {
                    push(&mut self.descriptions, std::mem::take(&mut description))?
                }
                ([7], ThriftItem::Struct, _) => push(&mut self.has_usual_order, false)?,
                ([7, 1], ThriftItem::Struct, Some(last)) => *last = true,
                _ => {}
            }
            Ok(())
        })
        .map(drop)
    }
}

/// The ColumnChunk of a chunk that now lies at `start`, with its filter right after it.
fn moved(
    fields: &[RawField<'_>],
    chunk: &Chunk,
    start: u64,
    leaf: &ColumnDescriptor,
    has_filter: bool,
) -> Vec<u8> {
    let mut encoded = Vec::new();
    thrift::put_struct(&mut encoded, |own| {
        own.i64(2, 0);
        own.child(3, |metadata| {
            for field in fields {
                let offset = field
                    .integer()
                    .map_or(0, to_u64)
                    .checked_sub(chunk.start)
                    .filter(|own| *own < chunk.stored_len);
                let mut put =
                    |offset: u64| metadata.i64(field.number as u8, (start + offset) as i64);
                match (field.number, offset) {
                    (FIRST_DATA_PAGE, _) | (DICTIONARY_PAGE, Some(_)) => put(offset.unwrap_or(0)),
                    (FILTER_START, _) if has_filter => put(chunk.stored_len),
                    (FILTER_LEN, _) if has_filter => metadata.copy(*field),
                    (DICTIONARY_PAGE | INDEX_PAGE | FILTER_START | FILTER_LEN, _) => {}
                    (PATH, _) => metadata.string_list(PATH as u8, leaf.path().parts()),
                    _ => metadata.copy(*field),
                }
            }
        });
    });
    encoded
}
