//! What we need of the footer, in a few words for each column chunk.

use super::super::codec::Codec;
use super::super::thrift::{self, Item};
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
    pub codec: Codec,
    /// Whether it is encrypted, or lies in another file.
    pub is_out_of_reach: bool,
}

impl Chunk {
    fn take(&mut self, path: &[i64], item: Item<'_>) -> Result<()> {
        match (path, item) {
            ([1], Item::Bytes([_, ..])) | ([8], Item::Struct) => self.is_out_of_reach = true,
            ([3, 4], Item::Integer(codec)) => self.codec = Codec(codec),
            ([3, 5], Item::Integer(values)) => self.values = size(values)?,
            ([3, 6], Item::Integer(len)) => self.inflated_len = size(len)?,
            ([3, 7], Item::Integer(len)) => self.stored_len = size(len)?,
            // The first data page, and the dictionary. Old writers give 0 for one that isn't there.
            ([3, 9 | 11], Item::Integer(offset @ 1..))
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
                ([2], Item::Struct) => {
                    while open.pop_if(|left| *left <= 0).is_some() {}
                    open.last_mut().into_iter().for_each(|left| *left -= 1);
                }
                ([2, 5], Item::Integer(children)) => {
                    open.push(children);
                    if open.len() > MAX_SCHEMA_DEPTH || size::<usize>(children)? > bytes.len() {
                        return Err(error!(
                            Malformed,
                            "its schema is nested too deep, or states too many fields"
                        ));
                    }
                }
                ([4], Item::Struct) => push(&mut footer.rows, 0)?,
                ([4, 3], Item::Integer(rows)) => footer
                    .rows
                    .last_mut()
                    .map_or(Ok(()), |own| size(rows).map(|rows| *own = rows))?,
                ([4, 1], Item::Struct) => push(&mut footer.chunks, Chunk::default())?,
                ([4, 1, within @ ..], _) => {
                    footer.chunks.last_mut().map_or(Ok(()), |chunk| chunk.take(within, item))?
                }
                ([5], Item::Struct) => push(&mut footer.metadata, Default::default())?,
                ([5, field], Item::Bytes(text)) => match (footer.metadata.last_mut(), field) {
                    (Some([key, _]), 1) => *key = text,
                    (Some([_, value]), 2) => *value = text,
                    _ => {}
                },
                _ => {}
            }
            limits.check_tensor_list(
                size_of_val(footer.chunks.as_slice()) + size_of_val(footer.metadata.as_slice()),
            )
        })?;
        Ok(footer)
    }
}
