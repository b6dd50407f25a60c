//! Python's `bytes`. Protocol 2 has none, and stores text with a character for each byte.

use std::io::{self, BufReader, Read};

use super::{Id, Pickle, Value};
use crate::base::{Error, Result, Storage, error, to_usize};
use crate::bridge::array_data::{ArrayData, ReadAt};
use crate::store::{Region, RegionReader};

const BUFFER_BYTES: usize = 64 << 10;

pub(in super::super) struct PickledBytes<'a> {
    stored: Region<'a>,
    /// Whether each byte is stored as a character, in UTF-8.
    is_text: bool,
}

impl<'a> PickledBytes<'a> {
    /// None unless the value is bytes, or a string of Python 2.
    pub fn of(pickle: &Pickle<'a>, id: Id) -> Option<Self> {
        let stored = |id| match pickle.get(id) {
            Value::Bytes(range) | Value::UnreadText(range) => pickle.stored_at(range).ok(),
            Value::Text(text) => Some(Storage::from(text.as_bytes().to_vec()).into()),
            _ => None,
        };
        let Some(object) = pickle.object(id) else {
            return Some(Self { stored: stored(id)?, is_text: false });
        };
        match (pickle.maker(object)?, object.arguments.as_slice()) {
            (["_codecs", "encode"], &[text, encoding]) if pickle.text(encoding)? == "latin1" => {
                Some(Self { stored: stored(text)?, is_text: true })
            }
            (["__builtin__" | "builtins", "bytes"], []) => {
                Some(Self { stored: Storage::from(Vec::new()).into(), is_text: false })
            }
            _ => None,
        }
    }

    /// What they take in the pickle.
    pub fn stored_len(&self) -> usize {
        to_usize(self.stored.len())
    }

    /// All the bytes, of which the caller knows that they are few.
    pub fn to_vec(&self) -> Result<Vec<u8>> {
        let stored = self.stored.load()?;
        if !self.is_text {
            return Ok(stored.bytes().to_vec());
        }
        let text = str::from_utf8(stored.bytes()).map_err(|_| no_bytes())?;
        text.chars().map(|character| u8::try_from(character).map_err(|_| no_bytes())).collect()
    }

    /// The elements of an array that takes `len` bytes.
    pub fn into_array_data(self, len: usize) -> Result<impl ArrayData<'a> + 'a> {
        let most = if self.is_text { len.saturating_mul(2) } else { len };
        if !(len..=most).contains(&self.stored_len()) {
            return Err(misfit(len));
        }
        Ok(Elements { bytes: self, len })
    }
}

fn no_bytes() -> Error {
    error!(Malformed, "the pickle is damaged: it has text that stands for no bytes")
}

fn misfit(len: usize) -> Error {
    error!(Malformed, "the pickle is damaged: the array doesn't have the {len} bytes that it takes")
}

struct Elements<'a> {
    bytes: PickledBytes<'a>,
    len: usize,
}

impl<'a> ArrayData<'a> for Elements<'a> {
    fn reader(&self) -> ReadAt<'_> {
        let PickledBytes { stored, is_text } = &self.bytes;
        if !is_text {
            return ArrayData::reader(stored);
        }
        stored.will_read(0..u64::MAX);
        let start = || BufReader::with_capacity(BUFFER_BYTES, stored.reader()).bytes();
        let (mut text, mut position) = (start(), 0);
        Box::new(move |offset, out| {
            if offset < position {
                (text, position) = (start(), 0);
            }
            let mut next = || next_character(&mut text)?.ok_or_else(|| misfit(self.len));
            (position..offset).try_for_each(|_| next().map(drop))?;
            for byte in &mut *out {
                *byte = next()?;
            }
            position = offset + out.len();
            if position == self.len && next_character(&mut text)?.is_some() {
                return Err(misfit(self.len));
            }
            Ok(())
        })
    }

    /// The checksum was tested when the pickle was read.
    fn verify(&self) -> Result<()> {
        Ok(())
    }

    fn region(&self) -> Option<&Region<'a>> {
        Some(&self.bytes.stored).filter(|_| !self.bytes.is_text)
    }
}

/// UTF-8 has two bytes for a character from 128 to 255.
#[inline]
fn next_character(text: &mut io::Bytes<BufReader<RegionReader<'_>>>) -> Result<Option<u8>> {
    match text.next().transpose()? {
        first @ (None | Some(..0x80)) => Ok(first),
        Some(first) => match (first, text.next().transpose()?) {
            (0xc2 | 0xc3, Some(second @ 0x80..0xc0)) => Ok(Some(first << 6 | second & 0x3f)),
            _ => Err(no_bytes()),
        },
    }
}
