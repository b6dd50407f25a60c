//! A walk over the fields of a protobuf message, which reads none of their values unasked.

use std::ops::Range;

use crate::base::{Limits, Result, error, leb128, to_usize, truncated};
use crate::codec::Input;
use crate::store::Region;

pub(in crate::bridge) const VARINT: usize = 0;
pub(in crate::bridge) const FIXED64: usize = 1;
pub(in crate::bridge) const DELIMITED: usize = 2;
pub(in crate::bridge) const FIXED32: usize = 5;

pub(in crate::bridge) const MAX_VARINT_LEN: usize = leb128::MAX_LEN;

#[derive(Clone)]
pub(in crate::bridge) struct Field {
    pub number: usize,
    pub wire_type: usize,
    /// Where its key lies in the message.
    pub start: usize,
    /// Where its value lies.
    pub value: Range<usize>,
}

pub(in crate::bridge) struct ProtoFields<'a> {
    input: Input<'a>,
    /// Where the last field ends.
    end: usize,
}

impl<'a> ProtoFields<'a> {
    pub fn of(message: &Region<'a>) -> Result<Self> {
        Ok(Self { input: Input::whole(message.clone(), Limits::new())?, end: 0 })
    }

    pub fn next(&mut self) -> Result<Option<Field>> {
        self.input.skip(self.end - to_usize(self.input.position()))?;
        let total = self.input.total_len().map_or(0, to_usize);
        if self.end == total {
            return Ok(None);
        }
        let field = field_at(self.input.peek(2 * MAX_VARINT_LEN)?, self.end)?;
        if field.value.end > total {
            return Err(truncated(total, field.value.end));
        }
        self.end = field.value.end;
        Ok(Some(field))
    }

    /// The next field that has this number.
    pub fn next_of(&mut self, number: usize) -> Result<Option<Field>> {
        while let Some(field) = self.next()? {
            if field.number == number {
                return Ok(Some(field));
            }
        }
        Ok(None)
    }

    /// Some bytes of the last field, which lie after any that were asked for before.
    pub fn bytes(&mut self, range: Range<usize>) -> Result<&[u8]> {
        self.input.skip(range.start - to_usize(self.input.position()))?;
        self.input.peek_exact(range.len())
    }
}

/// The fields that ONNX gives one kind of message, by their numbers.
pub(in crate::bridge) struct KnownFields {
    pub single: &'static [usize],
    pub repeated: &'static [usize],
}

impl KnownFields {
    /// Gives the first field of the message that is not known. Protobuf would merge a single field that
    /// comes twice, and so make one wrong message of two files that were joined.
    pub fn check(&self, message: &Region<'_>) -> Result<Option<usize>> {
        let (mut fields, mut seen, mut unknown) = (ProtoFields::of(message)?, Vec::new(), None);
        while let Some(Field { number, start, .. }) = fields.next()? {
            if seen.contains(&number) {
                let why = "as it does where two files were joined";
                return Err(
                    error!(Malformed, "the field {number} comes twice, {why}").at_byte(start)
                );
            } else if self.single.contains(&number) {
                seen.push(number);
            } else if !self.repeated.contains(&number) {
                unknown.get_or_insert(number);
            }
        }
        Ok(unknown)
    }
}

/// The field that `bytes` start with. They lie at `start` in its message, and may end before it.
pub(in crate::bridge) fn field_at(bytes: &[u8], start: usize) -> Result<Field> {
    let varint_at = |at: usize| match leb128::read(bytes.get(at..).unwrap_or_default()) {
        Some((value, len)) => Ok((usize::try_from(value).unwrap_or(usize::MAX), at + len)),
        None if bytes.len() < at + MAX_VARINT_LEN => {
            Err(truncated(start + bytes.len(), start + bytes.len() + 1))
        }
        None => Err(error!(Malformed, "the varint is too long").at_byte(start + at)),
    };
    let no_field = || error!(Malformed, "this is no protobuf field of ONNX").at_byte(start);
    let (key, after_key) = varint_at(0)?;
    let (number, wire_type) = (key >> 3, key & 7);
    let (len, at) = match wire_type {
        _ if number == 0 => return Err(no_field()),
        VARINT => (varint_at(after_key)?.1 - after_key, after_key),
        FIXED64 => (8, after_key),
        FIXED32 => (4, after_key),
        DELIMITED => varint_at(after_key)?,
        _ => return Err(no_field()),
    };
    Ok(Field { number, wire_type, start, value: start + at..(start + at).saturating_add(len) })
}
