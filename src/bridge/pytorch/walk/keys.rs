//! The part of a name that a dict's key gives.

use std::fmt::Write;

use byteorder::{ByteOrder, LittleEndian};

use super::super::numpy::{self, Scalar};
use super::super::pickle::{Id, MAX_TEXT_BYTES, Object, Pickle, PickledBytes, Value};
use crate::base::Result;

/// How deep a key's tuples may lie within one another.
const MAX_DEPTH: usize = 8;

/// Spells keys as Python prints them, but bytes as their text and a tuple as its items with dots between.
pub(in super::super) struct Speller<'s, 'a> {
    pickle: &'s Pickle<'a>,
    name: String,
    work: usize,
}

impl<'s, 'a> Speller<'s, 'a> {
    /// The key's spelling if it has one, and the bytes that were read and made to find that out.
    pub fn spelling(pickle: &'s Pickle<'a>, key: Id) -> Result<(Option<String>, usize)> {
        let mut speller = Self { pickle, name: String::new(), work: 0 };
        let is_spelled = speller.spell(key, 0)? && speller.name.len() <= MAX_TEXT_BYTES;
        let work = speller.work + speller.name.len();
        Ok((is_spelled.then_some(speller.name), work))
    }

    /// Adds the key to the name, and gives false if there is no spelling for it.
    fn spell(&mut self, key: Id, depth: usize) -> Result<bool> {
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
                    self.read(&bytes)?.and_then(|bytes| of_scalar(Scalar::of(&descr, bytes)?))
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

fn of_scalar(scalar: Scalar) -> Option<String> {
    Some(match scalar {
        Scalar::Bool(is_true) => of_bool(is_true),
        Scalar::Int(int) => int.to_string(),
        Scalar::F32(float) => of_float(float),
        Scalar::F64(float) => of_float(float),
        Scalar::Bytes(bytes) => String::from_utf8(bytes).ok()?,
        Scalar::Text(text) => text,
    })
}
