//! What we need of the footer, in a few words for each column chunk.

use super::super::codec::PageCodec;
use super::super::thrift::{self, ThriftItem};
use super::size;
use crate::base::{Limits, Result, error, push};

/// The crate recurses through a schema, whose lists take two levels each.
const MAX_SCHEMA_DEPTH: usize = 80;

#[derive(Default)]
pub(super) struct Footer<'b> {
    /// The rows of each group.
    pub rows: Vec<usize>,
    /// The chunks of each group in turn.
    pub chunks: Vec<Chunk>,
    pub metadata: Vec<[&'b [u8]; 2]>,
}

/// One leaf column of one row group.
#[derive(Clone, Copy, Default)]
pub(super) struct Chunk {
    pub start: u64,
    pub stored_len: u64,
    /// Some old writers leave this 0.
    pub inflated_len: usize,
    pub values: usize,
    pub codec: PageCodec,
    /// Whether it is encrypted, or lies in another file.
    pub is_out_of_reach: bool,
}

impl Chunk {
    fn take(&mut self, path: &[i64], item: ThriftItem<'_>) -> Result<()> {
        match (path, item) {
            ([1], ThriftItem::Bytes([_, ..])) | ([8], ThriftItem::Struct) => {
                self.is_out_of_reach = true
            }
            ([3, 4], ThriftItem::Integer(codec)) => self.codec = PageCodec(codec),
            ([3, 5], ThriftItem::Integer(values)) => self.values = size(values)?,
            ([3, 6], ThriftItem::Integer(len)) => self.inflated_len = size(len)?,
            ([3, 7], ThriftItem::Integer(len)) => self.stored_len = size(len)?,
            // The first data page, and the dictionary. Old writers give 0 for one that isn't there.
            ([3, 9 | 11], ThriftItem::Integer(offset @ 1..))
                if self.start == 0 || size::<u64>(offset)? < self.start =>
            {
                self.start = size(offset)?;
            }
            _ => {}
        }
        Ok(())
    }
}

impl<'b> Footer<'b> {
    /// It also checks what the crate would trust of the schema.
    pub fn parse(bytes: &'b [u8], limits: &Limits) -> Result<Self> {
        // The children that are still to come of each group of the schema that is open.
        let (mut footer, mut open) = (Self::default(), Vec::<i64>::new());
        thrift::walk(bytes, &mut |path, item| {
            match (path, item) {
                ([2], ThriftItem::Struct) => {
                    while open.pop_if(|left| *left <= 0).is_some() {}
                    open.last_mut().into_iter().for_each(|left| *left -= 1);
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
                ([4], ThriftItem::Struct) => push(&mut footer.rows, 0)?,
                ([4, 3], ThriftItem::Integer(rows)) => footer
                    .rows
                    .last_mut()
                    .map_or(Ok(()), |own| size(rows).map(|rows| *own = rows))?,
                ([4, 1], ThriftItem::Struct) => push(&mut footer.chunks, Chunk::default())?,
                ([4, 1, within @ ..], _) => {
                    footer.chunks.last_mut().map_or(Ok(()), |chunk| chunk.take(within, item))?
                }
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
                size_of_val(footer.chunks.as_slice()) + size_of_val(footer.metadata.as_slice()),
            )
        })?;
        Ok(footer)
    }
}
