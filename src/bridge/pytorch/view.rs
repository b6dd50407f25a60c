//! What a pickle says of one tensor: a storage, and an offset, a shape and strides in it.

use super::pickle::{Id, Object, Pickle, Value, wrongly_described};
use super::{DTYPES, STORAGES};
use crate::base::{Error, Layout, Quoted, Result, error, stated_shape};
use crate::dtype::DType;

/// A parameter may be of a subclass, and that around a tensor. No real file has more layers.
const MAX_WRAPPERS: usize = 8;

/// A value of a pickle that holds elements, whether we can read it or not.
pub(super) enum Tensorlike<'p> {
    /// A function of PyTorch's that makes a tensor, and its arguments.
    Rebuilt(&'p str, &'p [Id]),
    NumpyArray(&'p Object),
    /// The text says what it is, and completes the words "it is".
    Unsupported(&'static str),
}

const BARE_STORAGE: &str = "a storage without a tensor";
const DISTRIBUTED: &str = "one rank's piece of a DTensor or a ShardedTensor, and not the whole; \
    save what get_model_state_dict gives with StateDictOptions(full_state_dict=True)";

impl<'p> Tensorlike<'p> {
    pub fn of(pickle: &'p Pickle<'_>, id: Id) -> Option<Self> {
        let Some(object) = pickle.object(id) else {
            return Storage::fields(pickle, id).map(|_| Self::Unsupported(BARE_STORAGE));
        };
        let class = object.arguments.get(1).and_then(|class| pickle.global(*class));
        match pickle.maker(object)? {
            ["torch", "DTensor" | "ShardedTensor"] => Some(Self::Unsupported(DISTRIBUTED)),
            ["torch", "_rebuild_from_type" | "_rebuild_from_type_v2"]
                if matches!(class, Some([_, "DTensor" | "ShardedTensor"])) =>
            {
                Some(Self::Unsupported(DISTRIBUTED))
            }
            ["torch", "_load_from_bytes"] => Some(Self::Unsupported(BARE_STORAGE)),
            ["torch", name] if name.starts_with("_rebuild") => {
                Some(Self::Rebuilt(name, &object.arguments))
            }
            ["numpy", "_reconstruct" | "_frombuffer"] => Some(Self::NumpyArray(object)),
            ["numpy", "_mareconstruct"] => Some(Self::Unsupported("a masked numpy array")),
            ["jax", "_reconstruct_array"] => {
                Some(Self::Unsupported("a JAX array; save what numpy.asarray makes of it"))
            }
            _ => None,
        }
    }

    /// The tensor within a parameter or a subclass, and the attributes that those add.
    fn unwrapped(&self, pickle: &'p Pickle<'_>) -> Option<(Self, Option<Id>)> {
        match *self {
            Self::Rebuilt(
                "_rebuild_parameter" | "_rebuild_parameter_with_state",
                [data, rest @ ..],
            ) => Some((Self::of(pickle, *data)?, rest.get(2).copied())),
            Self::Rebuilt(
                "_rebuild_from_type" | "_rebuild_from_type_v2",
                &[make, _, arguments, state],
            ) => {
                let [_, name] = pickle.global(make)?;
                Some((Self::Rebuilt(name, pickle.items(arguments)?), Some(state)))
            }
            _ => None,
        }
    }

    fn layers(pickle: &'p Pickle<'_>, id: Id) -> impl Iterator<Item = (Self, Option<Id>)> {
        let outer = Self::of(pickle, id).map(|outer| (outer, None));
        std::iter::successors(outer, |(layer, _)| layer.unwrapped(pickle)).take(MAX_WRAPPERS)
    }
}

/// The states of a tensor's Python object, which may hold other tensors.
pub(super) fn states(pickle: &Pickle<'_>, id: Id) -> Vec<Id> {
    Tensorlike::layers(pickle, id).filter_map(|(_, state)| state).collect()
}

#[derive(Default)]
pub(super) struct Training {
    pub is_parameter: bool,
    pub requires_grad: bool,
}

pub(super) fn training(pickle: &Pickle<'_>, id: Id) -> Training {
    // This is an array that Python's `save` was given. A real storage has more fields.
    if let Some(&[_, is_parameter, requires_grad]) = Storage::fields(pickle, id) {
        let is_set = |flag| pickle.int(flag) == Some(1);
        return Training {
            is_parameter: is_set(is_parameter),
            requires_grad: is_set(requires_grad),
        };
    }
    let of_layer = |(layer, _)| {
        let (is_parameter, flag) = match layer {
            Tensorlike::Rebuilt(name, all) if name.starts_with("_rebuild_parameter") => {
                (true, all.get(1))
            }
            Tensorlike::Rebuilt("_rebuild_tensor_v2" | "_rebuild_tensor_v3", all) => {
                (false, all.get(4))
            }
            _ => return None,
        };
        Some(Training { is_parameter, requires_grad: pickle.int(*flag?)? != 0 })
    };
    Tensorlike::layers(pickle, id).find_map(of_layer).unwrap_or_default()
}

pub(super) fn is_quantized(pickle: &Pickle<'_>, id: Id) -> bool {
    matches!(Tensorlike::of(pickle, id), Some(Tensorlike::Rebuilt("_rebuild_qtensor", _)))
}

pub(super) struct Storage<'p> {
    pub key: &'p str,
    class: &'p str,
    len: usize,
    /// Before PyTorch 0.4 a storage could start within another.
    offset: usize,
}

impl<'p> Storage<'p> {
    pub fn fields(pickle: &'p Pickle<'_>, id: Id) -> Option<&'p [Id]> {
        let Value::Persistent(fields) = pickle.get(id) else { return None };
        let (kind, fields) = pickle.items(*fields)?.split_first()?;
        (pickle.text(*kind)? == "storage").then_some(fields)
    }

    pub fn of(pickle: &'p Pickle<'_>, id: Id) -> Option<Self> {
        let [class, key, _device, len, within @ ..] = Self::fields(pickle, id)? else {
            return None;
        };
        let offset = match within.first().and_then(|within| pickle.items(*within)) {
            Some(within) => pickle.count(*within.get(1)?)?,
            None => 0,
        };
        let [_, class] = pickle.global(*class)?;
        Some(Self { key: pickle.text(*key)?, class, len: pickle.count(*len)?, offset })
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
    pub fn of(pickle: &'p Pickle<'_>, id: Id) -> Result<Self> {
        let (name, arguments) =
            match Tensorlike::layers(pickle, id).last().ok_or_else(wrongly_described)?.0 {
                Tensorlike::Rebuilt(name, arguments) => (name, arguments),
                Tensorlike::NumpyArray(_) => return Err(wrongly_described()),
                Tensorlike::Unsupported(what) => return Err(error!(Unsupported, "it is {what}")),
            };
        let (dtype, flags) = match name {
            "_rebuild_tensor" | "_rebuild_tensor_v2" => (None, arguments.get(6)),
            "_rebuild_tensor_v3" => {
                (Some(arguments.get(6).ok_or_else(wrongly_described)?), arguments.get(7))
            }
            _ => return Err(other_kind(name)),
        };
        let &[storage, offset, shape, strides, ..] = arguments else {
            return Err(wrongly_described());
        };
        if matches!(Tensorlike::of(pickle, storage), Some(Tensorlike::Unsupported(_)))
            && Storage::fields(pickle, storage).is_none()
        {
            return Err(error!(Unsupported, "its storage was pickled without torch.save"));
        }
        let storage = Storage::of(pickle, storage).ok_or_else(wrongly_described)?;
        let (type_name, table) = match dtype {
            Some(dtype) => (pickle.global(*dtype).ok_or_else(wrongly_described)?[1], DTYPES),
            None => (storage.class, STORAGES),
        };
        let dtype = DType::with_code(&type_name, table).ok_or_else(|| {
            error!(Unsupported, "the dtype {} is not supported", Quoted(type_name))
        })?;

        let width = dtype.width().unwrap_or(1);
        let shape = stated_shape(pickle.per_axis(shape)?.into_iter())?;
        let in_bytes =
            |stride: usize| isize::try_from(stride.saturating_mul(width)).unwrap_or(isize::MAX);
        let layout = Layout::row_major(shape, width)?
            .with_strides(pickle.per_axis(strides)?.into_iter().map(in_bytes))?;
        let offset =
            pickle.count(offset).ok_or_else(wrongly_described)?.saturating_add(storage.offset);
        let offset = if layout.element_count() > 0 { offset.saturating_mul(width) } else { 0 };
        let [is_negated, is_conjugated] = signs(pickle, flags.copied())?;
        Ok(Self { storage, dtype, layout, offset, is_negated, is_conjugated })
    }
}

fn other_kind(function: &str) -> Error {
    let kinds = [
        ("sparse", "a sparse tensor; save what its to_dense() gives"),
        ("qtensor", "a quantized tensor; save what its dequantize() gives"),
        ("meta", "a meta tensor, which has no elements"),
        ("nested", "a nested tensor; save what its unbind() gives"),
    ];
    match kinds.iter().find(|(word, _)| function.contains(word)) {
        Some((_, kind)) => error!(Unsupported, "it is {kind}"),
        None => error!(Unsupported, "it is a tensor that PyTorch makes with {}", Quoted(function)),
    }
}

/// PyTorch negates and conjugates lazily, with a flag on the view.
fn signs(pickle: &Pickle<'_>, flags: Option<Id>) -> Result<[bool; 2]> {
    let (mut is_negated, mut is_conjugated) = (false, false);
    let entries = match flags.map(|flags| pickle.get(flags)) {
        Some(Value::Dict(entries)) if entries.len() <= 16 => entries.as_slice(),
        None | Some(Value::None) => &[],
        _ => return Err(wrongly_described()),
    };
    for &[key, value] in entries {
        match (
            pickle.text(key).ok_or_else(wrongly_described)?,
            pickle.int(value).ok_or_else(wrongly_described)? != 0,
        ) {
            ("neg", is_set) => is_negated = is_set,
            ("conj", is_set) => is_conjugated = is_set,
            (_, false) => {}
            (flag, true) => return Err(error!(Unsupported, "it has the flag {}", Quoted(flag))),
        }
    }
    Ok([is_negated, is_conjugated])
}
