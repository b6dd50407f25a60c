//! The framing of Arrow IPC messages, whatever they hold.

use byteorder::{ByteOrder, LittleEndian};
use flatbuffers::{Verifier, VerifierOptions};

use super::schema::Message;
use crate::base::{Limits, Result, error};

pub(crate) const CONTINUATION: [u8; 4] = [0xff; 4];
#[cfg(feature = "arrow-60-core")]
pub(crate) const SCHEMA: u8 = 1;
pub(crate) const TENSOR: u8 = 4;
pub(crate) const SPARSE_TENSOR: u8 = 5;

pub(crate) enum Framed<'m> {
    /// The message has at least this many bytes before its body.
    Need(usize),
    /// An end-of-stream marker of this many bytes.
    End(usize),
    /// The `Message` FlatBuffer with its padding, which starts at byte `start`.
    Message { flatbuffer: &'m [u8], start: usize },
}

/// Finds the header of the message that `bytes` start with, with or without a continuation marker.
#[inline]
pub(crate) fn split<'m>(bytes: &'m [u8], limits: &Limits) -> Result<Framed<'m>> {
    let start = if bytes.starts_with(&CONTINUATION) { 8 } else { 4 };
    let Some(len) = bytes.get(start - 4..start).map(LittleEndian::read_i32) else {
        return Ok(Framed::Need(start));
    };
    let len = usize::try_from(len)
        .map_err(|_| error!(Malformed, "the header length {len} is negative").at_byte(start - 4))?;
    if len == 0 {
        return Ok(Framed::End(start));
    }
    limits.check_header(len).map_err(|error| error.at_byte(start - 4))?;
    let flatbuffer = bytes.get(start..start + len);
    Ok(flatbuffer
        .map_or(Framed::Need(start + len), |flatbuffer| Framed::Message { flatbuffer, start }))
}

#[inline]
pub(crate) fn body_len(stated: i64) -> Result<usize> {
    stated.try_into().map_err(|_| error!(Malformed, "the body has the length {stated}"))
}

/// What kind of message `bytes` start with. Its root table comes first, so its start is enough.
pub(crate) fn peek_header_type(bytes: &[u8]) -> Option<u8> {
    let flatbuffer = bytes.strip_prefix(&CONTINUATION)?.get(4..)?;
    let options = VerifierOptions::default();
    let mut verifier = Verifier::new(&options, flatbuffer);
    let root = verifier.get_uoffset(0).ok()?;
    let field = verifier.visit_table(root as usize).ok()?.deref(Message::VT_HEADER_TYPE).ok()??;
    flatbuffer.get(field).copied()
}

/// A member of Arrow's `MessageHeader` union, in words.
pub(crate) fn header_name(header_type: u8) -> &'static str {
    let names = [
        "no header",
        "a Schema",
        "a DictionaryBatch",
        "a RecordBatch",
        "a Tensor",
        "a SparseTensor",
    ];
    names.get(usize::from(header_type)).unwrap_or(&"an unknown header")
}
