//! The part of a name that a dict's key gives.

use std::fmt::Write;

use byteorder::{ByteOrder, LittleEndian};
use half::f16;

use super::super::numpy;
use super::super::pickle::{Id, MAX_TEXT_BYTES, Object, Pickle, PickledBytes, Value};
use crate::base::Result;
use crate::bridge::npy::descr::Descr;

/// How deep a key's tuples may lie within one another.
const MAX_DEPTH: usize = 8;

/// Spells keys as Python prints them, but bytes as their text and a tuple as its items with dots between.
pub(super) struct Speller<'s, 'a> {
    pub pickle: &'s Pickle<'a>,
    pub name: String,
    /// The bytes that were read for it, whether they gave a name or not.
    pub work: usize,
}

impl Speller<'_, '_> {
    /// Adds the key to the name, and gives false if there is no spelling for it.
    pub fn spell(&mut self, key: Id, depth: usize) -> Result<bool> {
        let pickle = self.pickle;
        if depth > MAX_DEPTH || self.name.len() > MAX_TEXT_BYTES {
            return Ok(false);
        }
        let text = match pickle.get(key) {
            Value::Text(text) => Some(text.to_string()),
            Value::None => Some("None".into()),
            Value::Bool(is_true) => Some(of_bool(*is_true)),
            Value::Int(int) => Some(int.to_string()),
            Value::Float(float) => Some(of_float(float)),
            Value::BigInt(range) if range.end - range.start <= 16 => {
                let stored = pickle.stored_at(range)?.load()?;
                Some(LittleEndian::read_int128(stored.bytes(), stored.len()).to_string())
            }
            Value::Global(global) => Some(global.join(".")),
            Value::Tuple(items) if !items.is_empty() => return self.spell_all(items, '.', depth),
            value => match (PickledBytes::of(pickle, key), numpy::scalar(pickle, key), value) {
                (Some(bytes), ..) => {
                    self.read(&bytes)?.and_then(|bytes| String::from_utf8(bytes).ok())
                }
                (_, Some((descr, bytes)), _) => {
                    self.read(&bytes)?.and_then(|bytes| of_scalar(&descr, bytes))
                }
                (.., Value::Object(object)) => return self.spell_call(object, depth),
                _ => None,
            },
        };
        self.name.push_str(text.as_deref().unwrap_or_default());
        Ok(text.is_some())
    }

    fn read(&mut self, bytes: &PickledBytes<'_>) -> Result<Option<Vec<u8>>> {
        if bytes.stored_len() > MAX_TEXT_BYTES {
            return Ok(None);
        }
        self.work += bytes.stored_len();
        bytes.to_vec().map(Some)
    }

    fn spell_all(&mut self, items: &[Id], separator: char, depth: usize) -> Result<bool> {
        for (index, item) in items.iter().enumerate() {
            self.name.extend((index > 0).then_some(separator));
            if !self.spell(*item, depth + 1)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// An object that its arguments tell from all others, such as the member `Split(1)` of an enum.
    fn spell_call(&mut self, object: &Object, depth: usize) -> Result<bool> {
        let has_only_arguments =
            object.state.is_none() && object.items.is_empty() && object.entries.is_empty();
        match (self.pickle.maker(object), object.arguments.as_slice()) {
            // Some versions of Python save an enum's member by its name.
            (Some([_, "getattr"]), &[_, member]) => self.spell(member, depth + 1),
            (Some([package, class]), arguments @ [_, ..])
                if has_only_arguments && package != "numpy" =>
            {
                let _ = write!(self.name, "{class}(");
                let is_spelled = self.spell_all(arguments, ',', depth)?;
                self.name.push(')');
                Ok(is_spelled)
            }
            _ => Ok(false),
        }
    }
}

fn of_bool(is_true: bool) -> String {
    if is_true { "True" } else { "False" }.into()
}

/// Rust and Python agree on the digits, and on when to give an exponent.
fn of_float(float: impl std::fmt::Debug) -> String {
    let text = format!("{float:?}").to_lowercase();
    match text.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) => format!("{digits}e{exponent:+03}"),
        _ => text,
    }
}

/// A scalar is always saved in the byte order of its machine.
fn of_scalar(descr: &Descr, bytes: Vec<u8>) -> Option<String> {
    Some(match (descr.letter, bytes.len()) {
        _ if descr.is_big_endian => return None,
        ('b', 1) => of_bool(bytes != [0]),
        ('i', len @ 1..=8) => LittleEndian::read_int(&bytes, len).to_string(),
        ('u', len @ 1..=8) => LittleEndian::read_uint(&bytes, len).to_string(),
        ('f', 2) => of_float(f16::from_bits(LittleEndian::read_u16(&bytes)).to_f32()),
        ('f', 4) => of_float(LittleEndian::read_f32(&bytes)),
        ('f', 8) => of_float(LittleEndian::read_f64(&bytes)),
        ('S', _) => String::from_utf8(bytes).ok()?,
        ('U', _) => {
            let codes = bytes.as_chunks().0.iter().map(|code| u32::from_le_bytes(*code));
            codes.map(char::from_u32).collect::<Option<_>>()?
        }
        _ => return None,
    })
}
