//! One column of one batch, whose buffers have known lengths and are made as they are written.

use std::io::Write;
use std::ops::Range;

use arrow_array::{ArrayRef, make_array};
use arrow_schema::DataType;

use crate::base::{EncodeOptions, Result, Storage, Word};
use crate::bridge::arrow::assemble::{Node, assemble};
use crate::codec::Output;
use crate::lazy::{BLOCK_BYTES, Cursor, JoinedCursor};
use crate::tensor::Part;

pub(in crate::bridge::arrow) enum Buffer<'a> {
    Made(Part<'a>),
    /// These cells of the column, which have this width.
    Cells(Range<usize>, usize),
    /// These bools of the column, packed.
    Bits(Range<usize>),
}

impl Buffer<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::Made(part) => part.len(),
            Self::Cells(cells, width) => cells.len() * width,
            Self::Bits(cells) => cells.len().div_ceil(8),
        }
    }
}

pub(in crate::bridge::arrow) struct ColumnBatch<'c, 't, 'a> {
    pub nodes: Vec<Node<Buffer<'a>>>,
    pub(super) data_type: &'t DataType,
    pub(super) cursor: &'c mut JoinedCursor<'t, 'a>,
    /// Whether the cursor lets go of its buffers when its cells are taken.
    pub(super) then_rests: bool,
    pub(super) options: &'t EncodeOptions,
}

impl<'a> ColumnBatch<'_, '_, 'a> {
    /// Writes each buffer, and then calls `after` with its length.
    pub fn put(
        mut self,
        out: &mut Output<'_, 'a>,
        after: impl Fn(usize, &mut Output<'_, 'a>) -> Result<()>,
    ) -> Result<()> {
        for buffer in std::mem::take(&mut self.nodes).into_iter().flat_map(|node| node.buffers) {
            let len = buffer.len();
            self.put_buffer(buffer, out)?;
            after(len, out)?;
        }
        Ok(())
    }

    /// Makes each buffer, and keeps what `change` makes of it.
    pub fn map_buffers(
        &mut self,
        change: impl Fn(Storage<'a>) -> Result<Storage<'a>>,
    ) -> Result<()> {
        for node in std::mem::take(&mut self.nodes) {
            let changed = |buffer| Ok(Buffer::Made(Part::Ready(change(self.made(buffer)?)?)));
            let buffers = node.buffers.into_iter().map(changed).collect::<Result<_>>()?;
            self.nodes.push(Node { buffers, ..node });
        }
        Ok(())
    }

    /// The array shares a buffer that borrows nothing and is aligned.
    pub fn into_array(mut self) -> Result<ArrayRef> {
        let mut nodes = Vec::new();
        for node in std::mem::take(&mut self.nodes) {
            let shared = |buffer| {
                let alignment = match buffer {
                    Buffer::Cells(_, width) => width.min(align_of::<Word>()),
                    _ => 1,
                };
                Ok(self.made(buffer)?.shared_at(alignment)?.into_bytes().into())
            };
            nodes.push(Node {
                len: node.len,
                validity: None,
                buffers: node.buffers.into_iter().map(shared).collect::<Result<_>>()?,
            });
        }
        assemble(self.data_type, &mut nodes.into_iter(), &mut std::iter::empty()).map(make_array)
    }

    fn made(&mut self, buffer: Buffer<'a>) -> Result<Storage<'a>> {
        let mut out = Output::to_frame();
        match buffer {
            // Growing a frame's loose bytes would copy them twice more.
            Buffer::Cells(cells, width)
                if !self
                    .cursor
                    .locate(&cells)
                    .is_ok_and(|(tensor, _)| tensor.ready().is_some()) =>
            {
                let cursor: &mut dyn Cursor = self.cursor;
                let made = Storage::filled(cells.len() * width, |out| cursor.copy(cells, out));
                self.rest_if_told();
                made
            }
            buffer => {
                self.put_buffer(buffer, &mut out).and_then(|()| out.into_frame().into_storage())
            }
        }
    }

    fn put_buffer(&mut self, buffer: Buffer<'a>, out: &mut Output<'_, 'a>) -> Result<()> {
        match buffer {
            Buffer::Made(part) => out.put(part)?,
            Buffer::Cells(cells, _) => out.put_cells(self.cursor, cells, self.options)?,
            Buffer::Bits(cells) => {
                let (cursor, mut bools): (&mut dyn Cursor, _) = (self.cursor, Vec::new());
                for start in cells.clone().step_by(BLOCK_BYTES) {
                    let run = start..cells.end.min(start + BLOCK_BYTES);
                    bools.resize(run.len(), 0);
                    cursor.copy(run, &mut bools)?;
                    let packed =
                        |eight: &[u8]| eight.iter().rfold(0, |bits, bool| bits << 1 | bool);
                    out.write_all(&bools.chunks(8).map(packed).collect::<Vec<u8>>())?;
                }
            }
        }
        self.rest_if_told();
        Ok(())
    }

    fn rest_if_told(&mut self) {
        if self.then_rests {
            self.cursor.rest();
        }
    }
}
