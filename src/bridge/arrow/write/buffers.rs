//! One column of one batch, whose buffers have known lengths and are made as they are written.

use std::borrow::Cow;
use std::io::Write;
use std::ops::Range;

use arrow_array::{ArrayRef, make_array};
use arrow_data::ArrayData;
use arrow_schema::DataType;

use crate::base::{EncodeOptions, Result, Storage, Word, error};
use crate::bridge::arrow::malformed;
use crate::bridge::arrow::types::{self, Node};
use crate::codec::Output;
use crate::lazy::{BLOCK_BYTES, Cursor, JoinedCursor, LazyTensor};
use crate::tensor::Part;

pub(in crate::bridge::arrow) enum Buffer<'a> {
    Computed(Part<'a>),
    /// These elements of the column, which have this width.
    Elements(Range<usize>, usize),
    /// These bools of the column, packed.
    Bits(Range<usize>),
}

impl Buffer<'_> {
    /// Up to eight bools as bits, the first one lowest.
    pub fn packed(bools: &[u8]) -> u8 {
        bools.iter().rfold(0, |bits, bool| bits << 1 | bool)
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Computed(part) => part.len(),
            Self::Elements(elements, width) => elements.len() * width,
            Self::Bits(elements) => elements.len().div_ceil(8),
        }
    }
}

pub(in crate::bridge::arrow) struct ColumnBatch<'c, 't, 'a> {
    pub nodes: Vec<Node<Buffer<'a>>>,
    pub(super) data_type: &'t DataType,
    pub cursor: &'c mut JoinedCursor<'t, 'a>,
    /// Whether the cursor lets go of its buffers when its elements are taken.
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

    /// Keeps what `change` makes of each buffer, from its length and a way to write it.
    pub fn map_buffers(
        &mut self,
        change: impl Fn(
            usize,
            &mut dyn FnMut(&mut (dyn Write + Send)) -> Result<()>,
        ) -> Result<Storage<'static>>,
    ) -> Result<()> {
        for node in std::mem::take(&mut self.nodes) {
            let changed = |buffer: Buffer<'a>| {
                let (len, mut buffer) = (buffer.len(), Some(buffer));
                let changed = change(len, &mut |writer| {
                    let mut scratch = Vec::new();
                    let mut out = Output::to_writer(writer, &mut scratch);
                    buffer.take().map_or(Ok(()), |buffer| self.put_buffer(buffer, &mut out))
                });
                Ok(Buffer::Computed(Part::Ready(changed?)))
            };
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
                    Buffer::Elements(_, width) => width.min(align_of::<Word>()),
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
        assemble(self.data_type, &mut nodes.into_iter()).map(make_array)
    }

    fn made(&mut self, buffer: Buffer<'a>) -> Result<Storage<'a>> {
        let mut out = Output::to_frame();
        match buffer {
            // Growing a frame's loose bytes would copy them twice more.
            Buffer::Elements(elements, width)
                if !self
                    .cursor
                    .locate(&elements)
                    .is_ok_and(|(tensor, _)| tensor.ready().is_some()) =>
            {
                let cursor: &mut dyn Cursor = self.cursor;
                let made =
                    Storage::filled(elements.len() * width, |out| cursor.copy(elements, out));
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
            Buffer::Computed(part) => out.put(part)?,
            Buffer::Elements(elements, _) => {
                out.put_elements(self.cursor, elements, self.options)?
            }
            Buffer::Bits(elements) => {
                let (cursor, mut bools): (&mut dyn Cursor, _) = (self.cursor, Vec::new());
                for start in elements.clone().step_by(BLOCK_BYTES) {
                    let run = start..elements.end.min(start + BLOCK_BYTES);
                    bools.resize(run.len(), 0);
                    cursor.copy(run, &mut bools)?;
                    out.write_all(&bools.chunks(8).map(Buffer::packed).collect::<Vec<u8>>())?;
                }
            }
        }
        self.rest_if_told();
        Ok(())
    }

    pub fn rest_if_told(&mut self) {
        if self.then_rests {
            self.cursor.rest();
        }
    }
}

/// One column of one batch that needs no other batch's cursor, so that another thread can write it.
pub(super) struct DetachedColumn<'t, 'a> {
    pub nodes: Vec<Node<Buffer<'a>>>,
    pub data_type: &'t DataType,
    /// The tensors that have its elements, or else a copy of just those elements.
    pub tensors: Cow<'t, [LazyTensor<'a>]>,
    /// The position of their first element in the column.
    pub start: usize,
    pub options: &'t EncodeOptions,
}

impl<'a> DetachedColumn<'_, 'a> {
    pub fn held_bytes(&self) -> usize {
        match &self.tensors {
            Cow::Borrowed(_) => 0,
            Cow::Owned(copy) => copy.iter().map(|tensor| tensor.layout().byte_len()).sum(),
        }
    }

    pub fn with_batch<T>(
        mut columns: Vec<Self>,
        write: impl FnOnce(Vec<ColumnBatch<'_, '_, 'a>>) -> Result<T>,
    ) -> Result<T> {
        let nodes = Vec::from_iter(columns.iter_mut().map(|own| std::mem::take(&mut own.nodes)));
        let cursors = columns.iter().map(|own| JoinedCursor::starting_at(own.start, &own.tensors));
        let mut cursors = Vec::from_iter(cursors);
        let batch =
            columns.iter().zip(nodes).zip(&mut cursors).map(|((own, nodes), cursor)| ColumnBatch {
                nodes,
                data_type: own.data_type,
                cursor,
                then_rests: true,
                options: own.options,
            });
        write(batch.collect())
    }
}

/// Takes a node for the type, and then those of its children.
fn assemble(
    data_type: &DataType,
    nodes: &mut dyn Iterator<Item = Node<arrow_buffer::Buffer>>,
) -> Result<ArrayData> {
    let node =
        nodes.next().ok_or_else(|| error!(Malformed, "an array of {data_type} is missing"))?;
    let children =
        types::children(data_type).into_iter().map(|child| assemble(child.data_type(), nodes));
    let builder =
        ArrayData::builder(data_type.clone()).child_data(children.collect::<Result<_>>()?);
    builder.len(node.len).buffers(node.buffers).align_buffers(true).build().map_err(malformed)
}
