//! Pickles an input's nesting anew, around the tensors that are written.
//!
//! No opcode of the input is copied. Each value is rebuilt from what it is, and what we don't know is left out by name.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Bound;

use super::super::DTYPES;
use super::super::nesting::{Item, Nesting, Step, as_number};
use super::super::numpy::{self, Scalar};
use super::super::pickle::{Id, Object, Pickle, PickledBytes, Value};
use super::super::view::{self, Tensorlike};
use super::super::walk::{MAX_DEPTH, Reach, Speller, extend_path, warn};
use super::pickler::*;
use super::ties::Place;
use crate::base::{Limits, Quoted, Result, WarningKind, Warnings, error};
use crate::lazy::LazyTensor;

/// What each value counts for, since shared values can multiply the work.
const STEP_BYTES: usize = 8;
/// The most that an opcode can hold of bytes, which take twice their length as text.
const MAX_VALUE_BYTES: usize = i32::MAX as usize;

/// The classes of plain values that are made from their arguments, each with its module as protocol 2 names it.
const PLAIN_CLASSES: &[[&str; 2]] = &[
    ["__builtin__", "complex"],
    ["__builtin__", "bytearray"],
    ["torch", "Size"],
    ["torch", "device"],
];

/// The new pickle, and warnings of what it leaves out. There is none if a tensor has no place in the nesting.
pub(super) fn pickle(
    nesting: &Nesting,
    tensors: &[LazyTensor<'_>],
    places: &[Place],
) -> Result<Option<(Vec<u8>, Warnings)>> {
    let names = tensors.iter().map(|tensor| tensor.name().unwrap_or_default());
    let unplaced = BTreeMap::from_iter(names.zip(places));
    if unplaced.len() < tensors.len() {
        return Ok(None);
    }
    let (out, warnings, limits) = (Pickler::new(), Warnings::default(), nesting.limits);
    let mut target = Target { out, unplaced, warnings, limits, work: 0 };
    let is_whole = target.items(&Vec::from_iter(&nesting.items), 0)? && target.unplaced.is_empty();
    Ok(is_whole.then(|| (target.out.finish(), target.warnings)))
}

/// The pickle that is being made. A method that gives false has added no value to it.
struct Target<'t> {
    out: Pickler,
    /// The tensors that are still to come, by their names.
    unplaced: BTreeMap<&'t str, &'t Place>,
    warnings: Warnings,
    limits: Limits,
    work: usize,
}

impl<'t> Target<'t> {
    /// Puts the items whose paths agree in their first `depth` steps.
    fn items(&mut self, items: &[&Item], depth: usize) -> Result<bool> {
        if let [only] = items
            && only.path.len() == depth
        {
            return self.item(only);
        }
        let (mut groups, mut positions) = (Vec::<(&Step, Vec<&Item>)>::new(), HashMap::new());
        for item in items {
            let step = item.path.get(depth).ok_or_else(paths_clash)?;
            let position = *positions.entry(step).or_insert(groups.len());
            match groups.get_mut(position) {
                Some((_, group)) => group.push(item),
                None => groups.push((step, vec![item])),
            }
        }
        let is_list = matches!(groups.first(), Some((Step::Index(_), _)));
        self.out.ops(&[if is_list { EMPTY_LIST } else { EMPTY_DICT }]);
        groups.sort_by_key(|(step, _)| if let Step::Index(index) = step { *index } else { 0 });
        let mut list_len = 0;
        for (step, group) in groups {
            let start = self.out.len();
            match (step, is_list) {
                (Step::Index(index), true) => {
                    self.count(STEP_BYTES.saturating_mul(index - list_len))?;
                    (list_len..*index).for_each(|_| self.out.ops(&[NONE, APPEND]));
                    let is_put = self.items(&group, depth + 1)?;
                    self.out.ops(if is_put { &[APPEND] } else { &[NONE, APPEND] });
                    list_len = index + 1;
                    continue;
                }
                (Step::Key(key), false) if as_number(key).is_some() => {
                    return Err(unknown_type(key, &group));
                }
                (Step::Key(key), false) => self.out.text(key),
                (Step::Number(number), false) => self.out.int((*number).into()),
                _ => return Err(paths_clash()),
            }
            let is_put = self.items(&group, depth + 1)?;
            self.end_entry(start, is_put);
        }
        Ok(true)
    }

    fn item(&mut self, item: &Item) -> Result<bool> {
        let Some(stored) = &item.pickle else {
            let place = self.unplaced.remove(item.name.as_str());
            return Ok(place.map(|place| self.out.tensor(place, false)).is_some());
        };
        let pickle = &Pickle::read(stored, self.limits)?;
        let (reach, path) = (Reach::of(pickle), item.name.clone());
        let (memo, tensors) = Default::default();
        Copier { target: self, pickle, reach, path, memo, tensors }.value(pickle.root, 0)
    }

    /// Ends the entry whose key begins at `start`, or takes that key back.
    fn end_entry(&mut self, start: usize, has_value: bool) {
        if has_value { self.out.ops(&[SETITEM]) } else { self.out.truncate(start) }
    }

    /// The tensors that are still to come below a path, each by its full name and by the rest of that.
    fn below(&self, path: &str) -> impl Iterator<Item = (&'t str, &'t str)> {
        let mut prefix = path.to_owned();
        extend_path(&mut prefix, "");
        let from = (Bound::Included(prefix.as_str()), Bound::Unbounded);
        let names = self.unplaced.range::<str, _>(from).map(|(name, _)| *name);
        names.map_while(move |name| Some((name, name.strip_prefix(&prefix)?)))
    }

    fn count(&mut self, bytes: usize) -> Result<()> {
        self.work = self.work.saturating_add(bytes);
        self.limits.check_header(self.work)
    }
}

fn paths_clash() -> crate::base::Error {
    error!(Malformed, "the checkpoint's metadata puts two values in one place")
}

fn unknown_type(key: &str, items: &[&Item]) -> crate::base::Error {
    error!(
        WouldLoseData,
        "the checkpoint doesn't say whether the key {key} in {} was a number or text; \
         select tensors to get a flat dict, or have PyTorch's dcp_to_torch_save take it for text",
        Quoted(items.first().map_or("", |item| &item.name))
    )
}

/// Copies the values of one pickle. It follows the paths by which the tensors were named.
struct Copier<'c, 't> {
    target: &'c mut Target<'t>,
    pickle: &'c Pickle<'static>,
    reach: Reach<'c, 'static>,
    path: String,
    /// The number in the new memo of each value that has been put.
    memo: HashMap<Id, u32>,
    /// The same for tensors.
    tensors: HashMap<TensorObject<'t>, u32>,
}

/// A tensor of the input, with its new storage, offset, shape and strides. Names that agree in these stay one object.
type TensorObject<'t> = (Id, usize, usize, &'t [usize], &'t [usize]);

impl Copier<'_, '_> {
    fn value(&mut self, id: Id, depth: usize) -> Result<bool> {
        let pickle = self.pickle;
        // Looking for the tensors below a value costs the length of its path.
        self.target
            .count(STEP_BYTES + if self.reach.has_tensor(id) { self.path.len() } else { 0 })?;
        self.target.limits.check_tensor_list(pickle.copied_bytes())?;
        if Tensorlike::of(pickle, id).is_some() {
            return Ok(self.tensor(id));
        }
        // A dict that is in two places has tensors of two names, which may have been changed differently.
        let has_tensors =
            self.reach.has_tensor(id) && self.target.below(&self.path).next().is_some();
        if let Some(number) = self.memo.get(&id).filter(|_| !has_tensors) {
            self.target.out.recall(*number);
            return Ok(true);
        } else if depth > MAX_DEPTH {
            self.leave_out();
            return Ok(false);
        }
        match pickle.get(id) {
            Value::Dict(entries) => self.dict(id, entries, depth == 0, depth)?,
            Value::List(items) => {
                self.target.out.ops(&[EMPTY_LIST]);
                self.remember(id);
                self.items(items, &[APPEND], depth)?;
            }
            Value::Tuple(items) => {
                self.target.out.ops(&[MARK]);
                self.items(items, &[], depth)?;
                self.target.out.ops(&[TUPLE]);
                self.remember(id);
            }
            _ => {
                let start = self.target.out.len();
                if !self.constant(id, depth)? {
                    return self.object(id, has_tensors, depth);
                } else if self.target.out.len() - start > 2 * STEP_BYTES {
                    self.remember(id);
                }
            }
        }
        Ok(true)
    }

    /// A tensor that is missing was left out on request, or was a scale that has been applied.
    fn tensor(&mut self, id: Id) -> bool {
        let Some(place) = self.target.unplaced.remove(self.path.as_str()) else { return false };
        if !view::states(self.pickle, id).is_empty() {
            self.leave_out();
        }
        if let Some(Tensorlike::NumpyArray(_)) = Tensorlike::of(self.pickle, id) {
            warn(&mut self.target.warnings, WarningKind::ArrayBecameTensor, &self.path);
        }
        let object = (id, place.storage, place.offset, &place.shape[..], &place.strides[..]);
        if let Some(number) = self.tensors.get(&object) {
            self.target.out.recall(*number);
            return true;
        }
        let view::Training { is_parameter, requires_grad } = view::training(self.pickle, id);
        let requires_grad = requires_grad && (place.dtype.is_float() || place.dtype.is_complex());
        match is_parameter {
            true => self.target.out.parameter(place, requires_grad),
            false => self.target.out.tensor(place, requires_grad),
        }
        self.tensors.insert(object, self.target.out.remember());
        true
    }

    fn object(&mut self, id: Id, has_tensors: bool, depth: usize) -> Result<bool> {
        let (pickle, is_plain) = (self.pickle, !self.reach.has_tensor(id));
        let object = pickle.object(id);
        let class = object.and_then(|object| class_of(pickle, object));
        let is_set =
            matches!(pickle.get(id), Value::Set(_)) || class == Some(["__builtin__", "set"]);
        if is_set && let Some(items) = pickle.set(id).filter(|_| is_plain) {
            return self.set(id, &items, depth).map(|()| true);
        }
        let argument = object.and_then(|object| object.arguments.first()).map(|id| pickle.get(*id));
        match (class, argument, object.zip(pickle.entries(id))) {
            (.., Some((dict, entries))) => self.ordered_dict(id, dict, &entries, depth)?,
            (Some(["collections", "Counter"]), Some(Value::Dict(counts)), _) if is_plain => {
                self.target.out.global("collections", "Counter");
                self.target.out.ops(&[EMPTY_DICT]);
                self.entries(counts, depth)?;
                self.target.out.ops(&[TUPLE1, REDUCE]);
                self.remember(id);
            }
            _ => {
                // Its class is lost, but a plain dict can stand for its entries and its tensors.
                let class_name = class.map_or("", |[_, name]| name);
                let name = if self.path.is_empty() { class_name } else { &self.path };
                warn(&mut self.target.warnings, WarningKind::ObjectLeftOut, name);
                let settings = object.filter(|_| class == Some(["argparse", "Namespace"]));
                let settings = settings.and_then(|object| pickle.attributes(object.state?));
                let entries = settings.as_ref().or(object.map(|object| &object.entries));
                let entries = entries.map_or(&[][..], Vec::as_slice);
                let is_dict = !entries.is_empty() || class == Some(["collections", "defaultdict"]);
                if !is_dict && !has_tensors {
                    return Ok(false);
                }
                self.dict(id, entries, has_tensors, depth)?;
            }
        }
        Ok(true)
    }

    fn dict(&mut self, id: Id, entries: &[[Id; 2]], takes_in: bool, depth: usize) -> Result<()> {
        self.target.out.ops(&[EMPTY_DICT]);
        self.remember(id);
        let keys = self.entries(entries, depth)?;
        if takes_in {
            self.take_in_tensors(&keys);
        }
        Ok(())
    }

    /// An `OrderedDict` has attributes too, such as the `_metadata` in which a state dict notes the versions of its modules.
    fn ordered_dict(
        &mut self,
        id: Id,
        dict: &Object,
        entries: &[[Id; 2]],
        depth: usize,
    ) -> Result<()> {
        self.target.out.empty_ordered_dict();
        self.remember(id);
        let keys = self.entries(entries, depth)?;
        match dict.state.map(|state| self.pickle.get(state)) {
            Some(Value::Dict(attributes)) => {
                self.target.out.ops(&[EMPTY_DICT]);
                self.entries(attributes, depth)?;
                self.target.out.ops(&[BUILD]);
            }
            Some(_) => self.leave_out(),
            None => {}
        }
        if depth == 0 {
            self.take_in_tensors(&keys);
        }
        Ok(())
    }

    /// Sets these entries of the last dict, and gives the spellings of their keys.
    fn entries(&mut self, entries: &[[Id; 2]], depth: usize) -> Result<HashSet<String>> {
        let mut keys = HashSet::new();
        for &[key, value] in entries {
            let (spelled, work) = Speller::spelling(self.pickle, key)?;
            self.target.count(work)?;
            let len = extend_path(&mut self.path, spelled.as_deref().unwrap_or("?"));
            let start = self.target.out.len();
            let mut has_key = self.constant(key, depth)?;
            if !has_key {
                // A key such as the member of an enum becomes the text that names it.
                self.leave_out();
                has_key = spelled.as_ref().map(|text| self.target.out.text(text)).is_some();
            }
            let has_value = has_key && self.value(value, depth + 1)?;
            self.target.end_entry(start, has_value);
            self.path.truncate(len);
            keys.extend(spelled);
        }
        Ok(keys)
    }

    /// Puts each item, and then `after` it. What is left out becomes `None`, so that the others keep their places.
    fn items(&mut self, items: &[Id], after: &[u8], depth: usize) -> Result<()> {
        for (index, &item) in items.iter().enumerate() {
            let len = extend_path(&mut self.path, index);
            if !self.value(item, depth + 1)? {
                self.target.out.ops(&[NONE]);
            }
            self.target.out.ops(after);
            self.path.truncate(len);
        }
        Ok(())
    }

    fn set(&mut self, id: Id, items: &[Id], depth: usize) -> Result<()> {
        self.target.out.global("__builtin__", "set");
        self.target.out.ops(&[MARK]);
        for &item in items {
            if !self.constant(item, depth)? {
                self.leave_out();
            }
        }
        self.target.out.ops(&[TUPLE, TUPLE1, REDUCE]);
        self.remember(id);
        Ok(())
    }

    /// Adds the tensors below the present path that have found no place, such as a module's, to the dict that was put
    /// last. The rest of each name is the key, unless it is among the `keys` that the dict has already.
    fn take_in_tensors(&mut self, keys: &HashSet<String>) {
        let below = self.target.below(&self.path).filter(|(_, key)| !keys.contains(*key));
        let mut below = Vec::from_iter(
            below.filter_map(|(name, key)| Some((name, key, *self.target.unplaced.get(name)?))),
        );
        below.sort_by_key(|(.., place)| place.index);
        for (name, key, place) in below {
            self.target.unplaced.remove(name);
            self.target.out.text(key);
            self.target.out.tensor(place, false);
            self.target.out.ops(&[SETITEM]);
        }
    }

    /// Puts a value that can't refer to itself, as a key is. It uses no memo, and so can be taken back.
    fn constant(&mut self, id: Id, depth: usize) -> Result<bool> {
        let pickle = self.pickle;
        self.target.count(STEP_BYTES)?;
        let out = &mut self.target.out;
        match pickle.get(id) {
            _ if depth > MAX_DEPTH => return Ok(false),
            Value::None => out.ops(&[NONE]),
            Value::Bool(is_true) => out.bool(*is_true),
            Value::Int(int) => out.int((*int).into()),
            Value::Float(float) => out.float(*float),
            Value::BigInt(digits) if digits.end - digits.start <= u8::MAX.into() => {
                out.long(pickle.stored_at(digits)?.load()?.bytes());
                self.target.count(u8::MAX.into())?;
            }
            Value::Global(global) => {
                let [module, name] = &**global;
                match DTYPES.iter().find(|(_, dtype)| module == "torch" && dtype == name) {
                    Some((_, dtype)) => out.global("torch", dtype),
                    None => return Ok(false),
                }
            }
            Value::Tuple(items) => return self.tuple_of_constants(items, depth),
            value => match (PickledBytes::of(pickle, id), numpy::scalar(pickle, id)) {
                (Some(stored), _) => {
                    let bytes = self.read(&stored)?;
                    match value {
                        Value::Text(_) | Value::UnreadText(_) => self.target.out.text(bytes),
                        _ => self.target.out.bytes(&bytes),
                    }
                }
                (_, Some((descr, stored))) => {
                    let scalar = Scalar::of(&descr, self.read(&stored)?);
                    return Ok(scalar.map(|own| put_scalar(own, &mut self.target.out)).is_some());
                }
                _ => return self.of_plain_class(id, depth),
            },
        }
        Ok(true)
    }

    fn tuple_of_constants(&mut self, items: &[Id], depth: usize) -> Result<bool> {
        let start = self.target.out.len();
        self.target.out.ops(&[MARK]);
        for &item in items {
            if !self.constant(item, depth + 1)? {
                self.target.out.truncate(start);
                return Ok(false);
            }
        }
        self.target.out.ops(&[TUPLE]);
        Ok(true)
    }

    fn of_plain_class(&mut self, id: Id, depth: usize) -> Result<bool> {
        let Some(object) = self.pickle.object(id) else { return Ok(false) };
        let class = class_of(self.pickle, object);
        let Some([module, name]) = PLAIN_CLASSES.iter().find(|plain| Some(**plain) == class) else {
            return Ok(false);
        };
        let start = self.target.out.len();
        self.target.out.global(module, name);
        let is_put = self.tuple_of_constants(&object.arguments, depth)?;
        if is_put {
            self.target.out.ops(&[REDUCE])
        } else {
            self.target.out.truncate(start)
        }
        Ok(is_put)
    }

    fn read(&mut self, stored: &PickledBytes<'_>) -> Result<Vec<u8>> {
        self.target.count(stored.stored_len())?;
        if stored.stored_len() > MAX_VALUE_BYTES {
            return Err(error!(LimitExceeded, "a plain value has more than 2 GiB"));
        }
        stored.to_vec()
    }

    fn remember(&mut self, id: Id) {
        self.memo.insert(id, self.target.out.remember());
    }

    /// Names the value at the present path in the warning.
    fn leave_out(&mut self) {
        warn(&mut self.target.warnings, WarningKind::ObjectLeftOut, &self.path);
    }
}

/// The module and the name of an object's class, as protocol 2 has them.
fn class_of<'p>(pickle: &'p Pickle<'_>, object: &Object) -> Option<[&'p str; 2]> {
    let [module, name] = pickle.global(object.callable)?;
    Some([if module == "builtins" { "__builtin__" } else { module }, name])
}

/// `weights_only` refuses numpy, so its scalar becomes Python's own of the same value.
fn put_scalar(scalar: Scalar, out: &mut Pickler) {
    match scalar {
        Scalar::Bool(is_true) => out.bool(is_true),
        Scalar::Int(int) => out.int(int),
        Scalar::F32(float) => out.float(float.into()),
        Scalar::F64(float) => out.float(float),
        Scalar::Bytes(bytes) => out.bytes(&bytes),
        Scalar::Text(text) => out.text(text),
    }
}
