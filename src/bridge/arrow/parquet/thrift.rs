//! As much of Thrift's compact protocol as Parquet's footer and page headers need.

use crate::base::{Error, Result, error, leb128, push, to_usize};

const MAX_DEPTH: usize = 16;
const I32: u8 = 5;
const I64: u8 = 6;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const STRUCT: u8 = 12;

/// What a walk comes upon. A bool is the integer 0 or 1.
#[derive(Clone, Copy)]
pub(super) enum ThriftItem<'b> {
    Integer(i64),
    Bytes(&'b [u8]),
    /// The start of a struct.
    Struct,
    /// The end of a struct, with all its bytes.
    StructEnd(&'b [u8]),
    /// The end of a field of the outer struct, after this many bytes.
    FieldEnd(usize),
}

type Visit<'v, 'b> = &'v mut dyn FnMut(&[i64], ThriftItem<'b>) -> Result<()>;

/// Calls `visit` with each item of a struct and the path of field numbers to it, and gives the bytes
/// that the struct takes.
pub(super) fn walk<'b>(bytes: &'b [u8], visit: Visit<'_, 'b>) -> Result<usize> {
    let mut walk = ThriftWalk { len: bytes.len(), rest: bytes, path: Vec::new(), visit };
    walk.value(STRUCT, 0)?;
    Ok(bytes.len() - walk.rest.len())
}

/// A field of a struct, as it is encoded.
#[derive(Clone, Copy)]
pub(super) struct RawField<'b> {
    pub number: i64,
    kind: u8,
    pub value: &'b [u8],
}

impl<'b> RawField<'b> {
    /// The fields of a struct.
    pub fn all(bytes: &'b [u8]) -> Result<Vec<Self>> {
        let (mut fields, mut start) = (Vec::new(), 0);
        walk(bytes, &mut |path, item| {
            if let ([number], ThriftItem::FieldEnd(end)) = (path, item) {
                let mut value = bytes.get(start..end).unwrap_or_default();
                let header = *value.split_off_first().ok_or_else(ends_early)?;
                if header >> 4 == 0 {
                    leb128::take(&mut value);
                }
                push(&mut fields, Self { number: *number, kind: header & 15, value })?;
                start = end;
            }
            Ok(())
        })?;
        Ok(fields)
    }

    pub fn integer(mut self) -> Result<i64> {
        leb128::take(&mut self.value).map(leb128::unzigzag).ok_or_else(ends_early)
    }
}

struct ThriftWalk<'v, 'b> {
    len: usize,
    rest: &'b [u8],
    path: Vec<i64>,
    visit: Visit<'v, 'b>,
}

fn ends_early() -> Error {
    error!(Malformed, "it ends too early")
}

impl<'b> ThriftWalk<'_, 'b> {
    fn value(&mut self, kind: u8, depth: usize) -> Result<()> {
        let item = match kind {
            _ if depth > MAX_DEPTH => return Err(error!(Malformed, "it is nested too deep")),
            1..=3 => return self.take(1).map(drop),
            4..=I64 => ThriftItem::Integer(self.signed()?),
            7 => return self.take(8).map(drop),
            BINARY => ThriftItem::Bytes(self.unsigned().and_then(|len| self.take(to_usize(len)))?),
            LIST | 10 => {
                let header = self.byte()?;
                let len = if header >> 4 == 15 { self.unsigned()? } else { (header >> 4).into() };
                return (0..len).try_for_each(|_| self.value(header & 15, depth + 1));
            }
            STRUCT => return self.fields(depth),
            13 => return self.take(16).map(drop),
            _ => return Err(error!(Malformed, "it has the unknown Thrift type {kind}")),
        };
        (self.visit)(&self.path, item)
    }

    fn fields(&mut self, depth: usize) -> Result<()> {
        (self.visit)(&self.path, ThriftItem::Struct)?;
        let (mut number, all) = (0i64, self.rest);
        loop {
            let header = self.byte()?;
            number = match header >> 4 {
                _ if header & 15 == 0 => {
                    let (own, _) = all.split_at(all.len() - self.rest.len());
                    return (self.visit)(&self.path, ThriftItem::StructEnd(own));
                }
                0 => self.signed()?,
                step => number.wrapping_add(step.into()),
            };
            self.path.push(number);
            match header & 15 {
                // A field's bool is its type.
                kind @ (1 | 2) => {
                    (self.visit)(&self.path, ThriftItem::Integer((kind == 1).into()))?
                }
                kind => self.value(kind, depth + 1)?,
            }
            if depth == 0 {
                (self.visit)(&self.path, ThriftItem::FieldEnd(self.len - self.rest.len()))?;
            }
            self.path.pop();
        }
    }

    fn byte(&mut self) -> Result<u8> {
        self.rest.split_off_first().copied().ok_or_else(ends_early)
    }

    fn take(&mut self, len: usize) -> Result<&'b [u8]> {
        self.rest.split_off(..len).ok_or_else(ends_early)
    }

    fn unsigned(&mut self) -> Result<u64> {
        leb128::take(&mut self.rest).ok_or_else(ends_early)
    }

    fn signed(&mut self) -> Result<i64> {
        self.unsigned().map(leb128::unzigzag)
    }
}

/// Writes the fields of a struct, whose numbers must rise by 1 to 15.
pub(super) struct ThriftFields<'o> {
    out: &'o mut Vec<u8>,
    last: u8,
}

/// Adds a struct, with the fields that `write` gives it.
pub(super) fn put_struct(out: &mut Vec<u8>, write: impl FnOnce(&mut ThriftFields<'_>)) {
    write(&mut ThriftFields::after(0, out));
    out.push(0);
}

impl<'o> ThriftFields<'o> {
    /// Goes on with a struct of which the fields up to this number are written.
    pub fn after(last: u8, out: &'o mut Vec<u8>) -> Self {
        Self { out, last }
    }

    pub fn i32(&mut self, number: u8, value: i32) {
        leb128::put(leb128::zigzag(value.into()), self.start(number, I32));
    }

    pub fn i64(&mut self, number: u8, value: i64) {
        leb128::put(leb128::zigzag(value), self.start(number, I64));
    }

    pub fn bytes(&mut self, number: u8, bytes: &[u8]) {
        put_bytes(bytes, self.start(number, BINARY));
    }

    pub fn copy(&mut self, field: RawField<'_>) {
        self.start(field.number as u8, field.kind).extend_from_slice(field.value);
    }

    pub fn child(&mut self, number: u8, write: impl FnOnce(&mut ThriftFields<'_>)) {
        put_struct(self.start(number, STRUCT), write);
    }

    pub fn i32_list(&mut self, number: u8, values: &[i64]) {
        let out = self.list(number, I32, values.len());
        values.iter().for_each(|value| leb128::put(leb128::zigzag(*value), out));
    }

    pub fn string_list(&mut self, number: u8, values: &[String]) {
        let out = self.list(number, BINARY, values.len());
        values.iter().for_each(|value| put_bytes(value.as_bytes(), out));
    }

    /// Starts a list, to which the caller adds this many structs.
    pub fn struct_list(&mut self, number: u8, len: usize) -> &mut Vec<u8> {
        self.list(number, STRUCT, len)
    }

    fn list(&mut self, number: u8, kind: u8, len: usize) -> &mut Vec<u8> {
        let out = self.start(number, LIST);
        out.push((len.min(15) as u8) << 4 | kind);
        if len >= 15 {
            leb128::put(len as u64, out);
        }
        out
    }

    fn start(&mut self, number: u8, kind: u8) -> &mut Vec<u8> {
        self.out.push((number - std::mem::replace(&mut self.last, number)) << 4 | kind);
        self.out
    }
}

fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    leb128::put(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}
