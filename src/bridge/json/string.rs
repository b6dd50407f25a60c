//! A JSON string of any length, without a copy of it on the heap. serde_json reads and writes the
//! escapes, a piece at a time.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::base::{Result, Storage, error};
use crate::lazy::BLOCK_BYTES;
use crate::store::Spool;

/// What stands between the quotes of the string that `text` starts with, and whether it has escapes.
/// It gives nothing for a string that is cut off or has a control character.
pub(super) fn between_quotes(text: &[u8]) -> Option<(&str, bool)> {
    let (inner, mut end, mut has_escapes) = (text.strip_prefix(b"\"")?, 0, false);
    loop {
        end += inner.get(end..)?.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..0x20))?;
        match inner.get(end)? {
            b'"' => {
                return Some((simdutf8::basic::from_utf8(inner.get(..end)?).ok()?, has_escapes));
            }
            b'\\' => (end, has_escapes) = (end + 2, true),
            _ => return None,
        }
    }
}

/// The string that the text between two quotes stands for.
pub(super) fn unescaped(mut rest: &str) -> Result<Storage<'static>> {
    let mut spool = Spool::default();
    while !rest.is_empty() {
        let piece;
        (piece, rest) = rest.split_at(piece_len(rest));
        let text = serde_json::from_str::<String>(&format!("\"{piece}\""));
        spool.write_all(
            text.map_err(|_| error!(Malformed, "the string has a wrong escape"))?.as_bytes(),
        )?;
    }
    spool.into_storage()
}

/// The length of about a block of text, which ends inside no character, escape or surrogate pair.
fn piece_len(text: &str) -> usize {
    let mut len = 0;
    while len < text.len() && (len < BLOCK_BYTES || !text.is_char_boundary(len)) {
        len += match text.as_bytes().split_at(len).1 {
            [b'\\', b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', ..] => 12,
            [b'\\', b'u', ..] => 6,
            [b'\\', ..] => 2,
            _ => 1,
        };
    }
    len.min(text.len())
}

pub(super) fn write_quoted(mut rest: &str, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(b"\"")?;
    while !rest.is_empty() {
        let len = (BLOCK_BYTES..rest.len()).find(|len| rest.is_char_boundary(*len));
        let piece;
        (piece, rest) = rest.split_at(len.unwrap_or(rest.len()));
        let quoted = super::write::quoted(piece);
        out.write_all(quoted.get(1..quoted.len() - 1).unwrap_or_default().as_bytes())?;
    }
    out.write_all(b"\"")
}

pub(super) fn write_base64(bytes: &[u8], out: &mut dyn Write) -> io::Result<()> {
    out.write_all(b"\"")?;
    bytes
        .chunks(3 * BLOCK_BYTES)
        .try_for_each(|piece| out.write_all(BASE64_STANDARD.encode(piece).as_bytes()))?;
    out.write_all(b"\"")
}
