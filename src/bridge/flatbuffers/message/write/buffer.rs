//! Lays values out as a FlatBuffer. Offsets point forward, so all the tables come first, and then the
//! vectors and strings. Those are never copied to build it.

use std::cmp::Reverse;

use flatbuffers::FlatBufferBuilder;

use crate::base::{EncodeOptions, Result, Storage, error};
use crate::bridge::flatbuffer_message::OFFSET_LEN;
use crate::bridge::flatbuffer_message::model::{FIRST_SLOT, Field, SLOT_LEN};
use crate::bridge::flatbuffers::embedded::ALIGNMENT;
use crate::bridge::flatbuffers::schema::Tensor as TensorTable;
use crate::bridge::flatbuffers::table::{self, TableReader, check_flatbuffer_len};
use crate::lazy::LazyTensor;
use crate::tensor::{Frame, Outgoing, Part};

pub(super) enum Value<'a> {
    /// A number or a struct that lies in its table, and its alignment.
    Inline(Storage<'a>, usize),
    Table(Vec<Slot<'a>>),
    Tensor(Box<LazyTensor<'a>>),
    /// A vector of tables or unions.
    Offsets(Vec<Value<'a>>),
    Body(Body<'a>),
}

/// A field that a table has.
pub(super) struct Slot<'a> {
    pub slot: usize,
    pub offset_len: usize,
    pub value: Value<'a>,
}

/// Bytes that hold no offset to anything outside them.
pub(super) struct Body<'a> {
    pub frame: Box<Frame<'a>>,
    alignment: usize,
    /// The number of its elements.
    len: usize,
    /// The bytes in which a vector states that number, before its elements. Anything else has 0.
    length_len: usize,
}

impl<'a> Body<'a> {
    pub fn rows(frame: Frame<'a>, len: usize, alignment: usize) -> Self {
        Self { frame: Box::new(frame), alignment, len, length_len: 0 }
    }

    pub fn into_vector(self, field: &Field) -> Self {
        let alignment = self.alignment.max(field.alignment).max(field.length_len);
        Self { alignment, length_len: field.length_len, ..self }
    }
}

impl<'a> Value<'a> {
    pub fn inline(body: Body<'a>) -> Result<Self> {
        Ok(Self::Inline(body.frame.into_storage()?, body.alignment))
    }
}

impl Slot<'_> {
    fn alignment(&self) -> usize {
        if let Value::Inline(_, alignment) = self.value { alignment } else { self.offset_len }
    }
}

/// A whole FlatBuffer. Its length is a multiple of its alignment, so the next in a log is aligned too.
pub(super) fn lay_out<'a>(
    root: Value<'a>,
    identifier: Option<[u8; 4]>,
    is_size_prefixed: bool,
    options: &EncodeOptions,
) -> Result<Body<'a>> {
    let start = if is_size_prefixed { OFFSET_LEN } else { 0 };
    let head =
        vec![0; start + OFFSET_LEN].into_iter().chain(identifier.into_iter().flatten()).collect();
    let mut buffer = Buffer { head, bodies: Vec::new(), alignment: 8, options };
    buffer.place(root, start, OFFSET_LEN)?;
    options.limits.check_header(buffer.head.len())?;

    let (mut frame, mut end) = (Frame::new(), buffer.head.len());
    for (offset, offset_len, body) in std::mem::take(&mut buffer.bodies) {
        let first = (end + body.length_len).next_multiple_of(body.alignment);
        check_flatbuffer_len(first.saturating_add(body.frame.len()))?;
        buffer.set(offset, offset_len, first - body.length_len - offset);
        buffer.alignment = buffer.alignment.max(body.alignment);
        let mut before = vec![0; first - body.length_len - end];
        before.extend((body.len as u64).to_le_bytes().iter().take(body.length_len));
        frame.push(Part::Ready(before.into()));
        end = first + body.frame.len();
        frame.append(*body.frame);
    }
    let len = end.next_multiple_of(buffer.alignment);
    check_flatbuffer_len(len)?;
    frame.push(Part::Ready(vec![0; len - end].into()));
    if is_size_prefixed {
        buffer.set(0, OFFSET_LEN, len - OFFSET_LEN);
    }
    frame.set_head(buffer.head);
    Ok(Body::rows(frame, len, buffer.alignment))
}

struct Buffer<'o, 'a> {
    /// The tables, and the vectors of offsets.
    head: Vec<u8>,
    /// What follows those, each with the place and the length of the offset that is to point at it.
    bodies: Vec<(usize, usize, Body<'a>)>,
    alignment: usize,
    options: &'o EncodeOptions,
}

impl<'a> Buffer<'_, 'a> {
    /// Adds a value, and points the offset at this place at it.
    fn place(&mut self, value: Value<'a>, offset: usize, offset_len: usize) -> Result<()> {
        let position = match value {
            Value::Inline(..) => return Ok(()),
            Value::Body(body) => {
                self.bodies.push((offset, offset_len, body));
                return Ok(());
            }
            Value::Table(slots) => self.table(slots)?,
            Value::Tensor(tensor) => self.tensor(&tensor)?,
            Value::Offsets(values) => {
                let start = self.reserve(OFFSET_LEN * (1 + values.len()), OFFSET_LEN);
                self.set(start, OFFSET_LEN, values.len());
                for (index, value) in values.into_iter().enumerate() {
                    self.place(value, start + OFFSET_LEN * (1 + index), OFFSET_LEN)?;
                }
                start
            }
        };
        self.set(offset, offset_len, position - offset);
        Ok(())
    }

    fn table(&mut self, mut slots: Vec<Slot<'a>>) -> Result<usize> {
        let vtable_len = slots.iter().map(|slot| slot.slot + SLOT_LEN).max().unwrap_or(FIRST_SLOT);
        let vtable = self.reserve(vtable_len, SLOT_LEN);
        // With the widest field first, only the table's start needs padding.
        slots.sort_by_key(|slot| Reverse(slot.alignment()));
        let alignment = slots.first().map_or(0, Slot::alignment).max(OFFSET_LEN);
        self.reserve(OFFSET_LEN, 1);
        let table = self.reserve(0, alignment) - OFFSET_LEN;
        self.set(table, OFFSET_LEN, table - vtable);
        let mut positions = Vec::new();
        for slot in &slots {
            positions.push(self.head.len());
            self.set(vtable + slot.slot, SLOT_LEN, self.head.len() - table);
            match &slot.value {
                Value::Inline(bytes, _) => self.head.extend(bytes.bytes()),
                _ => _ = self.reserve(slot.offset_len, 1),
            }
            if self.head.len() - table > u16::MAX.into() {
                return Err(error!(
                    LimitExceeded,
                    "the numbers and structs of a table stop at 64 KiB"
                ));
            }
        }
        self.set(vtable, SLOT_LEN, vtable_len);
        self.set(vtable + SLOT_LEN, SLOT_LEN, self.head.len() - table);
        self.options.limits.check_header(self.head.len())?;
        for (slot, position) in slots.into_iter().zip(positions) {
            self.place(slot.value, position, slot.offset_len)?;
        }
        Ok(table)
    }

    /// Adds a Tensor's table, which is built with an empty vector and then pointed at its elements.
    fn tensor(&mut self, tensor: &LazyTensor<'a>) -> Result<usize> {
        let cells =
            table::row_major_body(tensor, self.options).map_err(|error| tensor.locate(error))?;
        let needed = self.head.len().saturating_add(table::table_bytes(tensor.entry()));
        self.options.limits.check_header(needed).and_then(|()| check_flatbuffer_len(needed))?;
        let mut builder = FlatBufferBuilder::new();
        let empty = Some(builder.create_vector::<u8>(&[]));
        let table = table::build_table(&mut builder, tensor.entry(), cells.len(), empty, None);
        let built = builder.unfinished_data();
        let table = built.len() - table.value() as usize;
        let mut reader = TableReader::new(Storage::from(built).into(), self.options.limits);
        let offset =
            reader.field(table as u64, TensorTable::VT_CELLS)?.unwrap_or_default() as usize;

        // A builder aligns from its end.
        let start = (self.head.len() + built.len()).next_multiple_of(8) - built.len();
        self.head.resize(start, 0);
        self.head.extend(built);
        let len = cells.len();
        let body = Body { length_len: OFFSET_LEN, ..Body::rows(cells, len, ALIGNMENT) };
        self.bodies.push((start + offset, OFFSET_LEN, body));
        Ok(start + table)
    }

    /// Adds `len` zeros at the next multiple of `alignment`, and gives their place.
    fn reserve(&mut self, len: usize, alignment: usize) -> usize {
        let start = self.head.len().next_multiple_of(alignment);
        self.alignment = self.alignment.max(alignment);
        self.head.resize(start + len, 0);
        start
    }

    fn set(&mut self, position: usize, len: usize, value: usize) {
        let place = self.head.iter_mut().skip(position).take(len);
        place.zip((value as u64).to_le_bytes()).for_each(|(place, byte)| *place = byte);
    }
}
