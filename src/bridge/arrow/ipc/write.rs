//! Writes a stream or a file, whose buffers go straight from their tensors to the output.

use std::sync::Arc;

use arrow_schema::Schema;
use bytes::Bytes;
use flatbuffers::{FlatBufferBuilder, UnionWIPOffset, WIPOffset};

use super::fb::{self, Block, Header, Version};
use super::{FILE_MAGIC, compression, schema};
use crate::base::{Compression, EncodeOptions, Result};
use crate::bridge::arrow::write::{BatchEncoder, Buffer, ColumnBatch, TableWriter};
use crate::bridge::flatbuffers::ipc::CONTINUATION;
use crate::codec::Output;
use crate::store::Budget;
use crate::tensor::Part;

const ALIGNMENT: usize = 64;
pub(super) const BATCH_BYTES: u64 = 8 << 20;

pub(in crate::bridge::arrow) struct IpcWriter<const IS_FILE: bool> {
    schema: Arc<Schema>,
    compression: Option<Compression>,
    position: usize,
    blocks: Vec<Block>,
    dictionaries: Vec<Block>,
}

impl<const IS_FILE: bool> TableWriter for IpcWriter<IS_FILE> {
    type Encoder = IpcEncoder;

    fn start(
        schema: Arc<Schema>,
        options: &EncodeOptions,
        out: &mut Output<'_, '_>,
    ) -> Result<Self> {
        let compression = options.compression.filter(|asked| *asked != Compression::None);
        let (blocks, dictionaries) = Default::default();
        let mut writer = Self { schema, compression, position: 0, blocks, dictionaries };
        if IS_FILE {
            writer.put([FILE_MAGIC, &[0; 2]].concat(), out)?;
        }
        writer.put(encode_schema(&writer.schema, writer.position), out)?;
        Ok(writer)
    }

    fn default_batch_bytes(&self) -> Option<u64> {
        self.compression.map(|_| BATCH_BYTES)
    }

    fn encoder(&self) -> IpcEncoder {
        IpcEncoder { compression: self.compression }
    }

    fn note(&mut self, [head_len, body_len]: [usize; 2]) -> Result<()> {
        if IS_FILE {
            self.blocks.push(Block::new(self.position as i64, head_len as i32, body_len as i64));
        }
        self.position = self.position.saturating_add(head_len).saturating_add(body_len);
        Ok(())
    }

    fn finish(mut self, out: &mut Output<'_, '_>) -> Result<()> {
        self.put([CONTINUATION, [0; 4]].concat(), out)?;
        if !IS_FILE {
            return Ok(());
        }
        let mut builder = FlatBufferBuilder::new();
        let args = fb::FooterArgs {
            version: Version::V5,
            schema: Some(schema::encode(&mut builder, &self.schema)),
            dictionaries: Some(builder.create_vector(&self.dictionaries)),
            record_batches: Some(builder.create_vector(&self.blocks)),
            metadata: None,
        };
        let footer = fb::Footer::create(&mut builder, &args);
        builder.finish_minimal(footer);
        let footer = builder.finished_data();
        self.put([footer, &(footer.len() as u32).to_le_bytes(), FILE_MAGIC].concat(), out)
    }
}

impl<const IS_FILE: bool> IpcWriter<IS_FILE> {
    /// As [`note`](TableWriter::note), for a dictionary's batch.
    pub(super) fn note_dictionary(&mut self, lens: [usize; 2]) -> Result<()> {
        self.note(lens).map(|()| self.dictionaries.extend(self.blocks.pop()))
    }

    fn put(&mut self, bytes: Vec<u8>, out: &mut Output<'_, '_>) -> Result<()> {
        self.position = self.position.saturating_add(bytes.len());
        out.put(Part::Ready(bytes.into()))
    }
}

pub(in crate::bridge::arrow) struct IpcEncoder {
    pub(super) compression: Option<Compression>,
}

impl BatchEncoder for IpcEncoder {
    /// The bytes of the message's head, and of its body.
    type Written = [usize; 2];

    fn computes(&self) -> bool {
        self.compression.is_some()
    }

    fn write<'a>(
        &self,
        rows: usize,
        mut columns: Vec<ColumnBatch<'_, '_, 'a>>,
        budget: Budget,
        out: &mut Output<'_, 'a>,
    ) -> Result<[usize; 2]> {
        if let Some(compression) = self.compression {
            for column in &mut columns {
                column.map_buffers(|len, write| {
                    compression::compress(len, compression, budget, write)
                })?;
            }
        }
        let mut head = BatchHead::default();
        for node in columns.iter().flat_map(|column| &column.nodes) {
            // Without nulls, the bitmap of them is empty.
            head.add(node.len, 0, [0].into_iter().chain(node.buffers.iter().map(Buffer::len)));
        }
        let lens = head.put(rows, self.compression, None, out)?;
        columns.into_iter().try_for_each(|column| column.put(out, put_padding))?;
        Ok(lens)
    }
}

/// What follows a buffer of this length.
pub(super) fn put_padding(len: usize, out: &mut Output<'_, '_>) -> Result<()> {
    static ZEROS: [u8; ALIGNMENT] = [0; ALIGNMENT];
    out.put(Part::Ready(Bytes::from_static(&ZEROS).slice(..len.wrapping_neg() % ALIGNMENT).into()))
}

/// Where the arrays of a batch will lie in its body.
#[derive(Default)]
pub(super) struct BatchHead {
    nodes: Vec<fb::FieldNode>,
    buffers: Vec<fb::Buffer>,
    /// For each array of views, the buffers that those point into.
    pub variadic_counts: Vec<i64>,
    body_len: usize,
}

impl BatchHead {
    pub fn add(&mut self, len: usize, nulls: usize, buffer_lens: impl Iterator<Item = usize>) {
        self.nodes.push(fb::FieldNode::new(len as i64, nulls as i64));
        for len in buffer_lens {
            self.buffers.push(fb::Buffer::new(self.body_len as i64, len as i64));
            let padded = len.saturating_add(len.wrapping_neg() % ALIGNMENT);
            self.body_len = self.body_len.saturating_add(padded);
        }
    }

    /// Writes it, for a record batch or else for the dictionary of an id. It gives its bytes, and those of its body.
    pub fn put(
        self,
        rows: usize,
        compression: Option<Compression>,
        dictionary: Option<i64>,
        out: &mut Output<'_, '_>,
    ) -> Result<[usize; 2]> {
        let mut builder = FlatBufferBuilder::new();
        let has_views = !self.variadic_counts.is_empty();
        let args = fb::RecordBatchArgs {
            length: rows as i64,
            nodes: Some(builder.create_vector(&self.nodes)),
            buffers: Some(builder.create_vector(&self.buffers)),
            compression: compression.map(|compression| {
                let is_lz4 = compression == Compression::Lz4;
                let codec = if is_lz4 { fb::Codec::Lz4Frame } else { fb::Codec::Zstd };
                fb::BodyCompression::create(&mut builder, &fb::BodyCompressionArgs { codec })
            }),
            variadic_buffer_counts: has_views.then(|| {
                // A count is declared without alignment, but other readers verify it as a `long`.
                WIPOffset::new(builder.create_vector(&self.variadic_counts).value())
            }),
        };
        let batch = fb::RecordBatch::create(&mut builder, &args);
        let (kind, header) = match dictionary {
            Some(id) => {
                let args = fb::DictionaryBatchArgs { id, data: Some(batch), is_delta: false };
                let values = fb::DictionaryBatch::create(&mut builder, &args);
                (Header::DictionaryBatch, values.as_union_value())
            }
            None => (Header::RecordBatch, batch.as_union_value()),
        };
        // Every message ends at a multiple of the alignment, so any such place will do.
        let head = message(builder, kind, header, self.body_len, 0);
        let lens = [head.len(), self.body_len];
        out.put(Part::Ready(head.into())).map(|()| lens)
    }
}

/// The schema as a message that starts at this position of its stream.
pub(in crate::bridge::arrow) fn encode_schema(schema: &Schema, position: usize) -> Vec<u8> {
    let mut builder = FlatBufferBuilder::new();
    let header = schema::encode(&mut builder, schema).as_union_value();
    message(builder, Header::Schema, header, 0, position)
}

/// A message up to its body, which is aligned if the message starts at this position.
fn message(
    mut builder: FlatBufferBuilder<'_>,
    header_type: Header,
    header: WIPOffset<UnionWIPOffset>,
    body_len: usize,
    position: usize,
) -> Vec<u8> {
    let (version, header, body_length) = (Version::V5, Some(header), body_len as i64);
    let args = fb::MessageArgs { version, header_type, header, body_length, metadata: None };
    let message = fb::Message::create(&mut builder, &args);
    builder.finish_minimal(message);

    let unpadded = 8 + builder.finished_data().len();
    let len = unpadded + position.wrapping_add(unpadded).wrapping_neg() % ALIGNMENT;
    let mut head =
        [&CONTINUATION, &(len as i32 - 8).to_le_bytes(), builder.finished_data()].concat();
    head.resize(len, 0);
    head
}
