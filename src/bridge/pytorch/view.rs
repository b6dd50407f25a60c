//! What a pickle says of one tensor: a storage, and an offset, a shape and strides in it.

use super::pickle::{Id, Pickle, Value};
use super::{DTYPES, STORAGES};
use crate::base::{Error, Layout, Quoted, Result, error, stated_shape, to_usize};
use crate::dtype::DType;

/// A parameter may be of a subclass, and that around a tensor. No real file has more layers.
const MAX_WRAPPERS: usize = 8;

/// What holds numbers, whether we can read it or not.
pub(super) enum Tensorlike<'p> {
    /// A function of PyTorch's that makes a tensor, and its arguments.
    Rebuilt(&'p str, &'p [Id]),
    Unsupported(&'static str),
}

impl<'p> Tensorlike<'p> {
    pub fn of(pickle: &'p Pickle, id: Id) -> Option<Self> {
        match pickle.get(id) {
            Value::Object(object) => Self::of_call(pickle, object.callable, &object.arguments),
            _ => {
                Storage::fields(pickle, id).map(|_| Self::Unsupported("a storage without a tensor"))
            }
        }
    }

    fn of_call(pickle: &'p Pickle, callable: Id, arguments: &'p [Id]) -> Option<Self> {
        let [module, name] = pickle.global(callable)?;
        match (module.split('.').next()?, name) {
            ("torch", _) if name.starts_with("_rebuild") => Some(Self::Rebuilt(name, arguments)),
            ("torch", "_load_from_bytes") => Some(Self::Unsupported("a storage without a tensor")),
            ("numpy", "_reconstruct" | "_frombuffer" | "_mareconstruct") => {
                Some(Self::Unsupported("a numpy array"))
            }
            _ => None,
        }
    }

    /// The tensor within a parameter or a subclass, and the attributes that those add.
    fn unwrapped(&self, pickle: &'p Pickle) -> Option<(Self, Option<Id>)> {
        match *self {
            Self::Rebuilt(
                "_rebuild_parameter" | "_rebuild_parameter_with_state",
                [data, rest @ ..],
            ) => Some((Self::of(pickle, *data)?, rest.get(2).copied())),
            Self::Rebuilt(
                "_rebuild_from_type" | "_rebuild_from_type_v2",
                &[make, _, arguments, state],
            ) => Some((Self::of_call(pickle, make, pickle.items(arguments)?)?, Some(state))),
            _ => None,
        }
    }

    fn layers(pickle: &'p Pickle, id: Id) -> impl Iterator<Item = (Self, Option<Id>)> {
        let outer = Self::of(pickle, id).map(|outer| (outer, None));
        std::iter::successors(outer, |(layer, _)| layer.unwrapped(pickle)).take(MAX_WRAPPERS)
    }
}

/// The states of a tensor's Python object, which may hold other tensors.
pub(super) fn attributes(pickle: &Pickle, id: Id) -> Vec<Id> {
    Tensorlike::layers(pickle, id).filter_map(|(_, state)| state).collect()
}

pub(super) struct Storage<'p> {
    pub key: &'p str,
    class: &'p str,
    len: usize,
    /// Before PyTorch 0.4 a storage could start within another.
    offset: usize,
}

impl<'p> Storage<'p> {
    fn fields(pickle: &'p Pickle, id: Id) -> Option<&'p [Id]> {
        let Value::Persistent(fields) = pickle.get(id) else { return None };
        let (kind, fields) = pickle.items(*fields)?.split_first()?;
        (pickle.text(*kind)? == "storage").then_some(fields)
    }

    pub fn of(pickle: &'p Pickle, id: Id) -> Option<Self> {
        let [class, key, _device, len, within @ ..] = Self::fields(pickle, id)? else {
            return None;
        };
        let offset = match within.first().and_then(|within| pickle.items(*within)) {
            Some(within) => count(pickle, *within.get(1)?)?,
            None => 0,
        };
        let [_, class] = pickle.global(*class)?;
        Some(Self { key: pickle.text(*key)?, class, len: count(pickle, *len)?, offset })
    }

    fn width(&self) -> usize {
        match DType::with_code(&self.class, STORAGES) {
            Some(dtype) => dtype.width().unwrap_or(1),
            None if self.class == "QInt32Storage" => 4,
            None => 1,
        }
    }

    /// The number of its elements, and their bytes.
    pub fn size(&self) -> [usize; 2] {
        [self.len, self.len.saturating_mul(self.width())]
    }
}

pub(super) struct View<'p> {
    pub storage: Storage<'p>,
    pub dtype: DType,
    pub layout: Layout,
    /// In bytes.
    pub offset: usize,
    pub is_negated: bool,
    pub is_conjugated: bool,
}

impl<'p> View<'p> {
    pub fn of(pickle: &'p Pickle, id: Id) -> Result<Self> {
        let (name, arguments) = match Tensorlike::layers(pickle, id).last().ok_or_else(wrong)?.0 {
            Tensorlike::Rebuilt(name, arguments) => (name, arguments),
            Tensorlike::Unsupported(what) => return Err(error!(Unsupported, "it is {what}")),
        };
        let (dtype, flags) = match name {
            "_rebuild_tensor" | "_rebuild_tensor_v2" => (None, arguments.get(6)),
            "_rebuild_tensor_v3" => (Some(arguments.get(6).ok_or_else(wrong)?), arguments.get(7)),
            _ => return Err(other_kind(name)),
        };
        let &[storage, offset, shape, strides, ..] = arguments else { return Err(wrong()) };
        if matches!(Tensorlike::of(pickle, storage), Some(Tensorlike::Unsupported(_)))
            && Storage::fields(pickle, storage).is_none()
        {
            return Err(error!(Unsupported, "its storage was pickled without torch.save"));
        }
        let storage = Storage::of(pickle, storage).ok_or_else(wrong)?;
        let (type_name, table) = match dtype {
            Some(dtype) => (pickle.global(*dtype).ok_or_else(wrong)?[1], DTYPES),
            None => (storage.class, STORAGES),
        };
        let dtype = DType::with_code(&type_name, table).ok_or_else(|| {
            error!(Unsupported, "the dtype {} is not supported", Quoted(type_name))
        })?;

        let width = dtype.width().unwrap_or(1);
        let shape = stated_shape(sizes(pickle, shape)?.into_iter())?;
        let in_bytes =
            |stride: usize| isize::try_from(stride.saturating_mul(width)).unwrap_or(isize::MAX);
        let layout = Layout::row_major(shape, width)?
            .with_strides(sizes(pickle, strides)?.into_iter().map(in_bytes))?;
        let offset = count(pickle, offset).ok_or_else(wrong)?.saturating_add(storage.offset);
        let offset = if layout.element_count() > 0 { offset.saturating_mul(width) } else { 0 };
        let [is_negated, is_conjugated] = signs(pickle, flags.copied())?;
        Ok(Self { storage, dtype, layout, offset, is_negated, is_conjugated })
    }
}

fn wrong() -> Error {
    error!(Malformed, "the pickle is damaged: it describes the tensor wrongly")
}

fn other_kind(function: &str) -> Error {
    let kinds =
        [("sparse", "sparse"), ("qtensor", "quantized"), ("meta", "meta"), ("nested", "nested")];
    match kinds.iter().find(|(word, _)| function.contains(word)) {
        Some((_, kind)) => error!(Unsupported, "it is a {kind} tensor"),
        None => error!(Unsupported, "it is a tensor that PyTorch makes with {}", Quoted(function)),
    }
}

fn count(pickle: &Pickle, id: Id) -> Option<usize> {
    pickle.int(id).filter(|int| *int >= 0).map(to_usize)
}

/// A tuple, or a `torch.Size` of one.
fn sizes(pickle: &Pickle, id: Id) -> Result<Vec<usize>> {
    let tuple = match pickle.get(id) {
        Value::Object(size) => size.arguments.first().copied(),
        _ => Some(id),
    };
    let items = tuple.and_then(|tuple| pickle.items(tuple)).ok_or_else(wrong)?;
    crate::base::Limits::new().check_rank(items.len())?;
    items.iter().map(|id| count(pickle, *id).ok_or_else(wrong)).collect()
}

/// PyTorch negates and conjugates lazily, with a flag on the view.
fn signs(pickle: &Pickle, flags: Option<Id>) -> Result<[bool; 2]> {
    let (mut is_negated, mut is_conjugated) = (false, false);
    let entries = match flags.map(|flags| pickle.get(flags)) {
        Some(Value::Dict(entries)) if entries.len() <= 16 => entries.as_slice(),
        None | Some(Value::None) => &[],
        _ => return Err(wrong()),
    };
    for &[key, value] in entries {
        match (pickle.text(key).ok_or_else(wrong)?, pickle.int(value).ok_or_else(wrong)? != 0) {
            ("neg", is_set) => is_negated = is_set,
            ("conj", is_set) => is_conjugated = is_set,
            (_, false) => {}
            (flag, true) => return Err(error!(Unsupported, "it has the flag {}", Quoted(flag))),
        }
    }
    Ok([is_negated, is_conjugated])
}
