//! Reads a pickle of protocols 2 to 5 as data. A global is only its name, and a call is only noted.
//!
//! Values refer to one another by their place in one list, so that cycles and depth need no care here.

use std::collections::HashMap;

use byteorder::{ByteOrder, LittleEndian};

use crate::base::{Error, Limits, Result, check_interrupt, error, push, to_usize};
use crate::codec::Input;

/// Longer text is no name. Protocol 2 stores bytes as text, and so all of a numpy array.
pub(super) const MAX_TEXT_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Id(pub u32);

pub(super) enum Value {
    /// What we never need the value of: a float, bytes, a long text or a huge integer.
    Plain,
    None,
    /// Also a bool.
    Int(i64),
    Text(Box<str>),
    /// A module and a name in it.
    Global(Box<[String; 2]>),
    /// What the pickle's reader is to find by this id, outside the pickle.
    Persistent(Id),
    /// A tuple, a list or a set.
    Items(Vec<Id>),
    Dict(Vec<[Id; 2]>),
    Object(Box<Object>),
}

/// What a call would have made, with all that would then have been put in it.
pub(super) struct Object {
    pub callable: Id,
    pub arguments: Vec<Id>,
    pub items: Vec<Id>,
    pub entries: Vec<[Id; 2]>,
    pub state: Option<Id>,
}

pub(super) struct Pickle {
    pub values: Vec<Value>,
    pub root: Id,
}

const PLAIN: Id = Id(0);
const NONE: Id = Id(1);

impl Pickle {
    /// Reads up to the next STOP. What it takes in memory counts toward the limit on a header.
    pub fn read(input: &mut Input<'_>, limits: Limits) -> Result<Self> {
        let (stack, marks, memo, bytes) = Default::default();
        let values = vec![Value::Plain, Value::None];
        let mut machine = Machine { input, limits, values, stack, marks, memo, bytes };
        loop {
            let position = machine.input.position();
            match machine.step() {
                Ok(Some(root)) => return Ok(Self { values: machine.values, root }),
                Ok(None) => {}
                Err(error) => return Err(error.at_byte(position)),
            }
        }
    }

    pub fn get(&self, id: Id) -> &Value {
        self.values.get(id.0 as usize).unwrap_or(&Value::Plain)
    }

    pub fn int(&self, id: Id) -> Option<i64> {
        if let Value::Int(int) = self.get(id) { Some(*int) } else { None }
    }

    pub fn text(&self, id: Id) -> Option<&str> {
        if let Value::Text(text) = self.get(id) { Some(text) } else { None }
    }

    pub fn items(&self, id: Id) -> Option<&[Id]> {
        if let Value::Items(items) = self.get(id) { Some(items) } else { None }
    }

    pub fn global(&self, id: Id) -> Option<[&str; 2]> {
        let Value::Global(global) = self.get(id) else { return None };
        Some(global.each_ref().map(String::as_str))
    }
}

fn wrong(what: &str) -> Error {
    error!(Malformed, "the pickle is damaged: {what}")
}

struct Machine<'m, 'a> {
    input: &'m mut Input<'a>,
    limits: Limits,
    values: Vec<Value>,
    stack: Vec<Id>,
    /// The height of the stack at each mark.
    marks: Vec<usize>,
    memo: HashMap<u32, Id>,
    bytes: usize,
}

impl Machine<'_, '_> {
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
                    Value::Items(items) => items.extend(more),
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
            b'G' => return self.input.skip(8).map(|()| PLAIN),
            // SHORT_BINBYTES, BINBYTES, BINBYTES8, BYTEARRAY8
            b'C' => return self.pass_over(1),
            b'B' => return self.pass_over(4),
            0x8e | 0x96 => return self.pass_over(8),
            // NEWTRUE, NEWFALSE
            0x88 | 0x89 => Value::Int((opcode == 0x88).into()),
            // BININT1, BININT2, BININT
            b'K' => Value::Int(self.number(1)? as i64),
            b'M' => Value::Int(self.number(2)? as i64),
            b'J' => Value::Int((self.number(4)? as i32).into()),
            // LONG1, LONG4
            0x8a => self.long(1)?,
            0x8b => self.long(4)?,
            // INT and LONG, which Python 2 wrote for what has more than 32 bits.
            b'I' | b'L' => {
                self.line()?.trim_end_matches('L').parse().map_or(Value::Plain, Value::Int)
            }
            // SHORT_BINUNICODE and SHORT_BINSTRING, BINUNICODE and BINSTRING, BINUNICODE8
            0x8c | b'U' => self.text(1)?,
            b'X' | b'T' => self.text(4)?,
            0x8d => self.text(8)?,
            // EMPTY_TUPLE, EMPTY_LIST, EMPTY_SET
            b')' | b']' | 0x8f => Value::Items(Vec::new()),
            // TUPLE1 to TUPLE3
            0x85..=0x87 => Value::Items(self.last((opcode - 0x84).into())?),
            // TUPLE, LIST, FROZENSET
            b't' | b'l' | 0x91 => Value::Items(self.since_mark()?),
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
            check_interrupt()?;
        }
        self.limits.check_tensor_list(self.bytes)
    }

    fn number(&mut self, width: usize) -> Result<u64> {
        let number = LittleEndian::read_uint(self.input.peek_exact(width)?, width);
        self.input.skip(width).map(|()| number)
    }

    fn pass_over(&mut self, len_width: usize) -> Result<Id> {
        let len = self.number(len_width)?;
        self.input.skip(len).map(|()| PLAIN)
    }

    fn long(&mut self, len_width: usize) -> Result<Value> {
        let len = to_usize(self.number(len_width)?);
        let value = match len {
            0 => Value::Int(0),
            1..=8 => Value::Int(LittleEndian::read_int(self.input.peek_exact(len)?, len)),
            _ => Value::Plain,
        };
        self.input.skip(len).map(|()| value)
    }

    fn text(&mut self, len_width: usize) -> Result<Value> {
        match to_usize(self.number(len_width)?) {
            len @ ..=MAX_TEXT_BYTES => Ok(Value::Text(self.take_text(len)?.into())),
            len => self.input.skip(len).map(|()| Value::Plain),
        }
    }

    fn line(&mut self) -> Result<String> {
        for len in 0..MAX_TEXT_BYTES {
            if self.input.peek_exact(len + 1)?.ends_with(b"\n") {
                let line = self.take_text(len)?;
                return self.input.skip(1).map(|()| line);
            }
        }
        Err(wrong("a name has no end"))
    }

    fn take_text(&mut self, len: usize) -> Result<String> {
        let text = String::from_utf8_lossy(self.input.peek_exact(len)?).into_owned();
        self.count(size_of::<String>() + text.len())?;
        self.input.skip(len).map(|()| text)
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
        let Value::Items(arguments) = self.top()? else {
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
        self.values.get_mut(id.0 as usize).ok_or_else(|| wrong("its stack is empty"))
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
