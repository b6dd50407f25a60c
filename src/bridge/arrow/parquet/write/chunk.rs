//! The pages of one column chunk on their way out: compressed, and each with its checksum.

use std::io::Write;

use bytes::Bytes;
use parquet::basic::Encoding;

use super::super::codec::PageCodec;
use super::super::{DATA_PAGE, DICTIONARY_PAGE, ENCODINGS, thrift};
use crate::base::{Job, Result, Workers, error, in_order, resize};

/// So many pages are compressed at a time, which threads can share.
const QUEUED_PAGES: usize = 4;

/// What the footer says of a chunk.
#[derive(Default)]
pub(in crate::bridge::arrow) struct WrittenChunk {
    pub(super) codec: PageCodec,
    pub start: u64,
    /// The offset of the first data page within the chunk, where it follows any dictionary.
    pub first_data_page: Option<u64>,
    pub stored_len: u64,
    pub inflated_len: u64,
    pub values: u64,
    pub nulls: u64,
    pub encodings: Vec<i64>,
    /// The least and the greatest value, in their plain form.
    pub range: Option<[Vec<u8>; 2]>,
}

impl WrittenChunk {
    /// Counts a dictionary that has been encoded by itself, and that goes before these pages.
    pub(super) fn put_after(&mut self, dictionary: &Self) {
        self.first_data_page = Some(dictionary.stored_len);
        self.stored_len += dictionary.stored_len;
        self.inflated_len += dictionary.inflated_len;
        self.encodings.extend(&dictionary.encodings);
        self.encodings.sort_unstable();
        self.encodings.dedup();
    }
}

pub(super) struct Page {
    pub is_dictionary: bool,
    /// The number of values, in which empty lists count too.
    pub count: usize,
    pub encoding: Encoding,
    pub body: Bytes,
}

pub(super) type ChunkWriter<'w> = PageEncoder<&'w mut dyn Write>;

pub(super) struct PageEncoder<W> {
    pub chunk: WrittenChunk,
    queue: Vec<Page>,
    pub buffers: PageBuffers,
    out: W,
}

/// These go from page to page and from chunk to chunk, since fresh memory costs more than compressing it does.
#[derive(Default)]
pub(super) struct PageBuffers {
    bodies: Vec<Vec<u8>>,
    compressed: [Vec<u8>; QUEUED_PAGES],
}

fn number_of(encoding: Encoding) -> i64 {
    ENCODINGS.iter().find(|(_, known)| *known == encoding).map_or(0, |(number, _)| *number)
}

impl<W: Write> PageEncoder<W> {
    pub fn new(codec: PageCodec, out: W) -> Self {
        let chunk = WrittenChunk {
            codec,
            encodings: vec![number_of(Encoding::RLE)],
            ..WrittenChunk::default()
        };
        Self { chunk, queue: Vec::new(), buffers: PageBuffers::default(), out }
    }

    /// A buffer for a page's body, with any bytes in it.
    pub fn body(&mut self, len: usize) -> Result<Vec<u8>> {
        let mut body = self.buffers.bodies.pop().unwrap_or_default();
        resize(&mut body, len).map(|()| body)
    }

    pub fn push(&mut self, page: Page) -> Result<()> {
        self.queue.push(page);
        if self.queue.len() == QUEUED_PAGES || self.chunk.codec == PageCodec::NONE {
            self.flush()
        } else {
            Ok(())
        }
    }

    pub fn finish(mut self) -> Result<(WrittenChunk, W, PageBuffers)> {
        self.flush().map(|()| (self.chunk, self.out, self.buffers))
    }

    fn flush(&mut self) -> Result<()> {
        let (pages, chunk) = (std::mem::take(&mut self.queue), &mut self.chunk);
        let codec = chunk.codec;
        let jobs =
            pages.iter().zip(&mut self.buffers.compressed).map(|input| Ok(Job { bytes: 0, input }));
        let new_worker = || |(page, room)| Page::encode(page, codec, room).map(|own| (page, own));
        in_order(
            Workers::Any,
            jobs,
            new_worker,
            |(page, (header, body)): (&Page, (Vec<u8>, &[u8]))| {
                let encoding = number_of(page.encoding);
                if !page.is_dictionary {
                    chunk.first_data_page.get_or_insert(chunk.stored_len);
                    chunk.values += page.count as u64;
                }
                if !chunk.encodings.contains(&encoding) {
                    chunk.encodings.push(encoding);
                }
                chunk.stored_len += (header.len() + body.len()) as u64;
                chunk.inflated_len += (header.len() + page.body.len()) as u64;
                self.out.write_all(&header)?;
                Ok(self.out.write_all(body)?)
            },
        )?;
        let bodies = pages.into_iter().filter_map(|page| page.body.try_into_mut().ok());
        self.buffers.bodies.extend(bodies.map(Vec::from));
        self.buffers.bodies.truncate(QUEUED_PAGES);
        Ok(())
    }
}

impl Page {
    /// Its header and its stored body, in version 1.
    fn encode<'b>(
        &'b self,
        codec: PageCodec,
        room: &'b mut Vec<u8>,
    ) -> Result<(Vec<u8>, &'b [u8])> {
        let to_i32 = |len: usize| {
            i32::try_from(len).map_err(|_| error!(LimitExceeded, "a Parquet page stops at 2 GiB"))
        };
        let stored = codec.compress(&self.body, room)?;
        let (inflated_len, stored_len, count) =
            (to_i32(self.body.len())?, to_i32(stored.len())?, to_i32(self.count)?);
        let mut header = Vec::new();
        thrift::put_struct(&mut header, |page| {
            page.i32(1, if self.is_dictionary { DICTIONARY_PAGE } else { DATA_PAGE } as i32);
            page.i32(2, inflated_len);
            page.i32(3, stored_len);
            page.i32(4, crc32fast::hash(stored) as i32);
            page.child(if self.is_dictionary { 7 } else { 5 }, |own| {
                own.i32(1, count);
                own.i32(2, number_of(self.encoding) as i32);
                if !self.is_dictionary {
                    own.i32(3, number_of(Encoding::RLE) as i32);
                    own.i32(4, number_of(Encoding::RLE) as i32);
                }
            });
        });
        Ok((header, stored))
    }
}
