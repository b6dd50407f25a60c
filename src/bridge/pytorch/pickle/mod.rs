//! A pickle of protocols 2 to 5, as data. A global is only its name, and a call is only noted.
//!
//! Values refer to one another by their place in one list, so that cycles and depth need no care here.
//! Every value is kept, the long ones as their place in the pickle.

mod bytes;
mod machine;

use std::cell::Cell;
use std::ops::Range;

pub(super) use bytes::PickledBytes;

use crate::base::{Error, Limits, Result, error, to_usize};
use crate::store::Region;

/// Longer text is no name.
pub(super) const MAX_TEXT_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Id(u32);

impl Id {
    /// Its place among the [`ids`](Pickle::ids).
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub(super) enum Value {
    None,
    Bool(bool),
    Int(i64),
    /// An integer of more than 64 bits, as little-endian two's complement.
    BigInt(Range<u64>),
    Float(f64),
    Text(Box<str>),
    /// Text that is long, or that is no valid UTF-8. Protocol 2 stores all of a numpy array as text.
    UnreadText(Range<u64>),
    Bytes(Range<u64>),
    /// A module and a name in it.
    Global(Box<[String; 2]>),
    /// What the pickle's reader is to find by this id, outside the pickle.
    Persistent(Id),
    Tuple(Vec<Id>),
    List(Vec<Id>),
    Set(Vec<Id>),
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

pub(super) struct Pickle<'a> {
    values: Vec<Value>,
    pub root: Id,
    /// Its own bytes, in which the values' ranges lie.
    pub stored: Region<'a>,
    copied: Cell<usize>,
}

impl<'a> Pickle<'a> {
    /// Reads the pickle that the region starts with. What it takes in memory counts toward the limit on
    /// a header.
    pub fn read(region: &Region<'a>, limits: Limits) -> Result<Self> {
        machine::run(region, limits)
    }

    pub fn ids(&self) -> impl ExactSizeIterator<Item = Id> + use<> {
        (0..self.values.len() as u32).map(Id)
    }

    pub fn get(&self, id: Id) -> &Value {
        self.values.get(id.index()).unwrap_or(&Value::None)
    }

    /// Also of a bool.
    pub fn int(&self, id: Id) -> Option<i64> {
        match self.get(id) {
            Value::Int(int) => Some(*int),
            Value::Bool(is_true) => Some((*is_true).into()),
            _ => None,
        }
    }

    /// An integer that is not negative.
    pub fn count(&self, id: Id) -> Option<usize> {
        self.int(id).filter(|int| *int >= 0).map(to_usize)
    }

    /// A number for each axis, from a tuple or from a `torch.Size` of one.
    pub fn per_axis(&self, id: Id) -> Result<Vec<usize>> {
        let tuple = self.object(id).and_then(|size| size.arguments.first().copied()).unwrap_or(id);
        let items = self.items(tuple).ok_or_else(wrongly_described)?;
        Limits::new().check_rank(items.len())?;
        items.iter().map(|id| self.count(*id).ok_or_else(wrongly_described)).collect()
    }

    pub fn text(&self, id: Id) -> Option<&str> {
        if let Value::Text(text) = self.get(id) { Some(text) } else { None }
    }

    /// Of a tuple, a list or a set.
    pub fn items(&self, id: Id) -> Option<&[Id]> {
        match self.get(id) {
            Value::Tuple(items) | Value::List(items) | Value::Set(items) => Some(items),
            _ => None,
        }
    }

    pub fn object(&self, id: Id) -> Option<&Object> {
        if let Value::Object(object) = self.get(id) { Some(object) } else { None }
    }

    /// The module and the name of a class or a function.
    pub fn global(&self, id: Id) -> Option<[&str; 2]> {
        // Before PyTorch 1.6, a module's class was saved as ("module", class, file, source).
        let id = match self.get(id) {
            Value::Persistent(fields) => *self.items(*fields)?.get(1)?,
            _ => id,
        };
        let Value::Global(global) = self.get(id) else { return None };
        Some(global.each_ref().map(String::as_str))
    }

    /// The package that an object's class or function is from, and its name. The modules within a
    /// package change between its releases.
    pub fn maker(&self, object: &Object) -> Option<[&str; 2]> {
        let [module, name] = self.global(object.callable)?;
        Some([module.split('.').next()?, name])
    }

    /// The keys and the values of a dict, or of an `OrderedDict`.
    pub fn entries(&self, id: Id) -> Option<Vec<[Id; 2]>> {
        let object = match self.get(id) {
            Value::Dict(entries) => return Some(self.copy(entries)),
            Value::Object(object) if self.maker(object)? == ["collections", "OrderedDict"] => {
                object
            }
            _ => return None,
        };
        // Python 2 makes one from a list of pairs.
        let pairs = object.arguments.first().map_or(Some(&[][..]), |pairs| self.items(*pairs))?;
        let given = self.copy(pairs).into_iter().map(|pair| self.items(pair)?.try_into().ok());
        given.chain(self.copy(&object.entries).into_iter().map(Some)).collect()
    }

    /// The items of a set, which before protocol 4 is made from a list.
    pub fn set(&self, id: Id) -> Option<Vec<Id>> {
        let list = self.object(id).and_then(|set| set.arguments.first().copied()).unwrap_or(id);
        Some(self.copy(self.items(list)?))
    }

    fn copy<T: Copy>(&self, ids: &[T]) -> Vec<T> {
        self.copied.set(self.copied.get().saturating_add(size_of_val(ids)));
        ids.to_vec()
    }

    /// The bytes of all the entries and sets that were asked for. Any number of objects may share one
    /// large dict, so whoever walks a pickle must bound this.
    pub fn copied_bytes(&self) -> usize {
        self.copied.get()
    }

    /// The names and the values of an object's attributes, unless its class has a state of its own form.
    pub fn attributes(&self, state: Id) -> Option<Vec<[Id; 2]>> {
        let of_dict = |id| match self.get(id) {
            Value::None => Some(Vec::new()),
            _ => self.entries(id),
        };
        match self.items(state) {
            // An object with slots has those in a second dict.
            Some(&[dict, slots]) if matches!(self.get(dict), Value::Dict(_) | Value::None) => {
                Some([of_dict(dict)?, of_dict(slots)?].concat())
            }
            _ => of_dict(state),
        }
    }

    /// An attribute of an object that has few, such as a dataclass.
    pub fn field(&self, id: Id, name: &str) -> Option<Id> {
        const MAX_FIELDS: usize = 32;
        let Value::Dict(fields) = self.get(self.object(id)?.state?) else { return None };
        let field = fields.iter().take(MAX_FIELDS).find(|[key, _]| self.text(*key) == Some(name));
        field.map(|[_, value]| *value)
    }

    /// Every value that this one refers to.
    pub fn held_by(&self, id: Id) -> impl Iterator<Item = Id> {
        let parts: [&[Id]; 5] = match self.get(id) {
            Value::Persistent(fields) => [std::slice::from_ref(fields), &[], &[], &[], &[]],
            Value::Dict(entries) => [entries.as_flattened(), &[], &[], &[], &[]],
            Value::Object(object) => [
                std::slice::from_ref(&object.callable),
                &object.arguments,
                &object.items,
                object.entries.as_flattened(),
                object.state.as_slice(),
            ],
            _ => [self.items(id).unwrap_or_default(), &[], &[], &[], &[]],
        };
        parts.into_iter().flatten().copied()
    }

    /// Whether it is `None`, or a collection with nothing in it.
    pub fn is_blank(&self, id: Id) -> bool {
        let is_empty = |id: &Id| self.items(*id).is_some_and(<[Id]>::is_empty);
        match self.get(id) {
            Value::None => true,
            Value::Dict(entries) => entries.is_empty(),
            Value::Object(object) => {
                matches!(self.maker(object), Some([_, "OrderedDict" | "set"]))
                    && object.entries.is_empty()
                    && object.arguments.first().is_none_or(is_empty)
            }
            _ => is_empty(&id),
        }
    }

    /// The bytes of one of the values' ranges.
    pub fn stored_at(&self, range: &Range<u64>) -> Result<Region<'a>> {
        self.stored.slice(range.start, range.end - range.start)
    }
}

pub(super) fn wrongly_described() -> Error {
    error!(Malformed, "the pickle is damaged: it describes the tensor wrongly")
}
