//! Runs a pickle's opcodes.

use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;

use byteorder::{ByteOrder, LittleEndian};

use super::{Id, MAX_TEXT_BYTES, Object, Pickle, Value};
use crate::base::{Error, Limits, Result, check_cancelled, error, push, to_usize};
use crate::codec::Input;
use crate::store::Region;

/// Longer text is read only when it is needed, which mostly is never.
const MAX_HELD_TEXT_BYTES: u64 = 1024;
const NONE: Id = Id(0);

/// Reads up to the first STOP.
pub(super) fn run<'a>(region: &Region<'a>, limits: Limits) -> Result<Pickle<'a>> {
    let (stack, marks, memo, bytes) = Default::default();
    let (input, values) = (Input::whole(region.clone(), Limits::new())?, vec![Value::None]);
    let mut machine = Machine { input, limits, values, stack, marks, memo, bytes };
    loop {
        let position = machine.input.position();
        if let Some(root) = machine.step().map_err(|error| error.at_byte(position))? {
            let stored = region.slice(0, machine.input.position())?;
            return Ok(Pickle { values: machine.values, root, stored, copied: Cell::new(0) });
        }
    }
}

fn wrong(what: &str) -> Error {
    error!(Malformed, "the pickle is damaged: {what}")
}

struct Machine<'a> {
    input: Input<'a>,
    limits: Limits,
    values: Vec<Value>,
    stack: Vec<Id>,
    /// The height of the stack at each mark.
    marks: Vec<usize>,
    memo: HashMap<u32, Id>,
    bytes: usize,
}

impl Machine<'_> {
    /// Runs one opcode, and gives the result after the last. Each is under its name in `pickletools`.
    fn step(&mut self) -> Result<Option<Id>> {
        // Any opcode may add a mark, or an id to the stack and later to a list. Vectors grow by doubling.
        self.count(4 * size_of::<Id>())?;
        let opcode = self.number(1)? as u8;
        match opcode {
            // STOP
            b'.' => return self.pop().map(Some),
            // PROTO
            0x80 => match self.number(1)? {
                0..=5 => {}
                newer => return Err(error!(Unsupported, "the pickle has protocol {newer}")),
            },
            // FRAME
            0x95 => self.input.skip(8)?,
            // MARK
            b'(' => push(&mut self.marks, self.stack.len())?,
            // POP
            b'0' if self.marks.last() == Some(&self.stack.len()) => drop(self.marks.pop()),
            b'0' => drop(self.pop()?),
            // POP_MARK
            b'1' => drop(self.since_mark()?),
            // BINPUT, LONG_BINPUT, MEMOIZE
            b'q' | b'r' | 0x94 => self.memoize(opcode)?,
            // APPEND, APPENDS, ADDITEMS
            b'a' | b'e' | 0x90 => {
                let more = if opcode == b'a' { self.last(1) } else { self.since_mark() }?;
                match self.top()? {
                    Value::List(items) | Value::Set(items) => items.extend(more),
                    Value::Object(object) => object.items.extend(more),
                    _ => return Err(wrong("it appends to what is no list")),
                }
            }
            // SETITEM, SETITEMS
            b's' | b'u' => {
                let more = pairs(&if opcode == b's' { self.last(2) } else { self.since_mark() }?)?;
                match self.top()? {
                    Value::Dict(entries) => entries.extend(more),
                    Value::Object(object) => object.entries.extend(more),
                    _ => return Err(wrong("it sets an item of what is no dict")),
                }
            }
            // BUILD
            b'b' => match (self.pop()?, self.top()?) {
                (state, Value::Object(object)) => object.state = Some(state),
                _ => return Err(wrong("it sets the state of what is no object")),
            },
            _ => {
                let id = self.pushed_by(opcode)?;
                push(&mut self.stack, id)?;
            }
        }
        Ok(None)
    }

    fn pushed_by(&mut self, opcode: u8) -> Result<Id> {
        let value = match opcode {
            // DUP
            b'2' => return self.top_id(),
            // BINGET, LONG_BINGET
            b'h' | b'j' => {
                let key = self.number(if opcode == b'h' { 1 } else { 4 })? as u32;
                return self.memo.get(&key).copied().ok_or_else(|| wrong("its memo lacks a value"));
            }
            // NONE
            b'N' => return Ok(NONE),
            // BINFLOAT
            b'G' => Value::Float(f64::from_bits(self.number(8)?.swap_bytes())),
            // SHORT_BINBYTES, BINBYTES, BINBYTES8, BYTEARRAY8
            b'C' => self.bytes(1)?,
            b'B' => self.bytes(4)?,
            0x8e | 0x96 => self.bytes(8)?,
            // NEWTRUE, NEWFALSE
            0x88 | 0x89 => Value::Bool(opcode == 0x88),
            // BININT1, BININT2, BININT
            b'K' => Value::Int(self.number(1)? as i64),
            b'M' => Value::Int(self.number(2)? as i64),
            b'J' => Value::Int((self.number(4)? as i32).into()),
            // LONG1, LONG4
            0x8a => self.long(1)?,
            0x8b => self.long(4)?,
            // INT and LONG, which Python 2 wrote for what has more than 32 bits.
            b'I' | b'L' => match self.line()?.trim_end_matches('L').parse() {
                Ok(int) => Value::Int(int),
                Err(_) => return Err(wrong("a decimal integer has more than 64 bits")),
            },
            // SHORT_BINUNICODE, BINUNICODE, BINUNICODE8
            0x8c => self.text(1, Value::UnreadText)?,
            b'X' => self.text(4, Value::UnreadText)?,
            0x8d => self.text(8, Value::UnreadText)?,
            // SHORT_BINSTRING and BINSTRING, which Python 2 wrote for both text and bytes.
            b'U' => self.text(1, Value::Bytes)?,
            b'T' => self.text(4, Value::Bytes)?,
            // EMPTY_TUPLE, TUPLE1 to TUPLE3, TUPLE
            b')' => Value::Tuple(Vec::new()),
            0x85..=0x87 => Value::Tuple(self.last((opcode - 0x84).into())?),
            b't' => Value::Tuple(self.since_mark()?),
            // EMPTY_LIST, LIST
            b']' => Value::List(Vec::new()),
            b'l' => Value::List(self.since_mark()?),
            // EMPTY_SET, FROZENSET
            0x8f => Value::Set(Vec::new()),
            0x91 => Value::Set(self.since_mark()?),
            // EMPTY_DICT, DICT
            b'}' => Value::Dict(Vec::new()),
            b'd' => Value::Dict(pairs(&self.since_mark()?)?),
            // GLOBAL, STACK_GLOBAL
            b'c' => Value::Global(Box::new([self.line()?, self.line()?])),
            0x93 => {
                let name = self.pop_text()?;
                Value::Global(Box::new([self.pop_text()?, name]))
            }
            // BINPERSID
            b'Q' => Value::Persistent(self.pop()?),
            // REDUCE, NEWOBJ
            b'R' | 0x81 => self.call(None)?,
            // NEWOBJ_EX
            0x92 => {
                let keywords = self.pop()?;
                self.call(Some(keywords))?
            }
            // OBJ, for the classic classes of Python 2.
            b'o' => match self.since_mark()?.split_first() {
                Some((class, arguments)) => self.object(*class, arguments.into())?,
                None => return Err(wrong("an object has no class")),
            },
            _ => {
                return Err(wrong(&format!(
                    "it has the opcode {opcode:#04x}, which torch.save never writes"
                )));
            }
        };
        self.count(2 * size_of::<Value>())?;
        let id = u32::try_from(self.values.len()).map_err(|_| wrong("it has too many values"))?;
        push(&mut self.values, value).map(|()| Id(id))
    }

    fn count(&mut self, bytes: usize) -> Result<()> {
        let before = self.bytes;
        self.bytes = before.saturating_add(bytes);
        if before >> 20 != self.bytes >> 20 {
            check_cancelled()?;
        }
        self.limits.check_tensor_list(self.bytes)
    }

    fn number(&mut self, width: usize) -> Result<u64> {
        let number = LittleEndian::read_uint(self.input.peek_exact(width)?, width);
        self.input.skip(width).map(|()| number)
    }

    /// Reads a length, and gives where the bytes lie that follow it.
    fn next_range(&mut self, len_width: usize) -> Result<(Range<u64>, u64)> {
        let (len, start) = (self.number(len_width)?, self.input.position());
        Ok((start..start.saturating_add(len), len))
    }

    fn bytes(&mut self, len_width: usize) -> Result<Value> {
        let (range, len) = self.next_range(len_width)?;
        self.input.skip(len).map(|()| Value::Bytes(range))
    }

    fn long(&mut self, len_width: usize) -> Result<Value> {
        let (range, len) = self.next_range(len_width)?;
        let value = match to_usize(len) {
            0 => Value::Int(0),
            len @ 1..=8 => Value::Int(LittleEndian::read_int(self.input.peek_exact(len)?, len)),
            _ => Value::BigInt(range),
        };
        self.input.skip(len).map(|()| value)
    }

    /// `unread` makes the value of text that is long or no UTF-8.
    fn text(&mut self, len_width: usize, unread: fn(Range<u64>) -> Value) -> Result<Value> {
        let (range, len) = self.next_range(len_width)?;
        let mut value = unread(range);
        if len <= MAX_HELD_TEXT_BYTES {
            self.count(size_of::<String>() + to_usize(len))?;
            if let Ok(text) = str::from_utf8(self.input.peek_exact(to_usize(len))?) {
                value = Value::Text(text.into());
            }
        }
        self.input.skip(len).map(|()| value)
    }

    fn line(&mut self) -> Result<String> {
        for len in 0..MAX_TEXT_BYTES {
            if let [line @ .., b'\n'] = self.input.peek_exact(len + 1)? {
                let line = String::from_utf8_lossy(line).into_owned();
                self.count(size_of::<String>() + line.len())?;
                return self.input.skip(len + 1).map(|()| line);
            }
        }
        Err(wrong("a name has no end"))
    }

    fn memoize(&mut self, opcode: u8) -> Result<()> {
        let key = match opcode {
            b'q' => self.number(1)? as u32,
            b'r' => self.number(4)? as u32,
            _ => self.memo.len() as u32,
        };
        self.count(size_of::<(u32, Id)>())?;
        self.memo.insert(key, self.top_id()?);
        Ok(())
    }

    fn call(&mut self, keywords: Option<Id>) -> Result<Value> {
        let Value::Tuple(arguments) = self.top()? else {
            return Err(wrong("the arguments of a call are no tuple"));
        };
        let arguments = arguments.iter().copied().chain(keywords).collect();
        self.pop()?;
        let callable = self.pop()?;
        self.object(callable, arguments)
    }

    fn object(&mut self, callable: Id, arguments: Vec<Id>) -> Result<Value> {
        self.count(size_of::<Object>() + size_of_val(arguments.as_slice()))?;
        let (items, entries, state) = Default::default();
        Ok(Value::Object(Box::new(Object { callable, arguments, items, entries, state })))
    }

    fn top_id(&self) -> Result<Id> {
        let above_mark = self.stack.get(self.marks.last().copied().unwrap_or(0)..);
        above_mark.and_then(<[Id]>::last).copied().ok_or_else(|| wrong("its stack is empty"))
    }

    fn top(&mut self) -> Result<&mut Value> {
        let id = self.top_id()?;
        self.values.get_mut(id.index()).ok_or_else(|| wrong("its stack is empty"))
    }

    fn pop(&mut self) -> Result<Id> {
        self.top_id().inspect(|_| self.stack.truncate(self.stack.len() - 1))
    }

    fn pop_text(&mut self) -> Result<String> {
        let Value::Text(text) = self.top()? else { return Err(wrong("a name is no text")) };
        let text = text.to_string();
        self.count(size_of::<String>() + text.len())?;
        self.pop().map(|_| text)
    }

    fn last(&mut self, count: usize) -> Result<Vec<Id>> {
        let mut ids = (0..count).map(|_| self.pop()).collect::<Result<Vec<_>>>()?;
        ids.reverse();
        Ok(ids)
    }

    fn since_mark(&mut self) -> Result<Vec<Id>> {
        let mark = self.marks.pop().ok_or_else(|| wrong("it lacks a mark"))?;
        Ok(self.stack.drain(mark..).collect())
    }
}

fn pairs(ids: &[Id]) -> Result<Vec<[Id; 2]>> {
    match ids.as_chunks() {
        (pairs, []) => Ok(pairs.to_vec()),
        _ => Err(wrong("a key has no value")),
    }
}
