//! Finds a pickle's tensors, and names each by its path. All that it passes over is named in a warning.

mod keys;
mod module;
mod reach;

use std::collections::{HashMap, HashSet};
use std::fmt::{Display, Write};

pub(super) use keys::Speller;
use module::{Module, is_hidden_wrapper};
pub(super) use reach::Reach;

use super::pickle::{Id, Object, Pickle, Value};
use super::view::{self, Tensorlike};
use crate::base::{Limits, Result, WarningKind, Warnings, error};

pub(super) const MAX_DEPTH: usize = 200;
/// About what a tensor takes in a listing, besides its name.
const FOUND_BYTES: usize = 128;
/// What each step counts for, since shared values can multiply the paths.
const STEP_BYTES: usize = 16;
/// The most characters of a path in a warning.
const MAX_SHOWN_CHARS: usize = 200;

pub(super) struct Found {
    pub name: String,
    pub id: Id,
    /// Why the name isn't this tensor's own, if it isn't.
    pub name_fault: Option<&'static str>,
}

/// All the tensors of a pickle. Their names start with `path`.
pub(super) fn tensors(
    pickle: &Pickle<'_>,
    path: &str,
    limits: Limits,
    warnings: &mut Warnings,
) -> Result<Vec<Found>> {
    let (marks, name_fault, found, set_aside, bytes) = Default::default();
    let (reach, path) = (Reach::of(pickle), path.to_owned());
    let mut walk =
        Walk { pickle, limits, warnings, reach, marks, path, name_fault, found, set_aside, bytes };
    match pickle.get(pickle.root) {
        _ if walk.reach.has_tensor(pickle.root) => walk.visit(pickle.root, 0)?,
        Value::Dict(entries) => walk.entries(entries, 0)?,
        // A lazy module has no tensors before its first run.
        Value::Object(object) if Module::of(pickle, object).is_some() => {
            walk.holder(pickle.root, 0)?
        }
        _ if pickle.is_blank(pickle.root) && walk.path.is_empty() => NOWHERE,
        _ => walk.visit(pickle.root, 0)?,
    };
    walk.account_for_the_rest()?;
    Ok(with_clashes_marked(walk.found))
}

/// Different keys can be spelled alike, as `1` and `"1"` are.
fn with_clashes_marked(mut found: Vec<Found>) -> Vec<Found> {
    let mut seen = HashSet::new();
    let clashing = found.iter().filter(|tensor| !seen.insert(&tensor.name));
    let clashing: HashSet<String> = clashing.map(|tensor| tensor.name.clone()).collect();
    for tensor in found.iter_mut().filter(|tensor| clashing.contains(&tensor.name)) {
        tensor.name_fault.get_or_insert("other keys give another tensor the same name");
    }
    found
}

#[derive(Clone, Copy)]
enum Mark {
    /// It lies on the present path, at this depth.
    Entered(usize),
    /// It is part of a cycle, and is visited only once. Else its tensors would get a name for each way around.
    Done,
}

struct Walk<'w, 'a> {
    pickle: &'w Pickle<'a>,
    limits: Limits,
    warnings: &'w mut Warnings,
    reach: Reach<'w, 'a>,
    marks: HashMap<Id, Mark>,
    path: String,
    /// What is wrong with the present path as a name.
    name_fault: Option<&'static str>,
    found: Vec<Found>,
    /// What modules have besides their state dicts, by its path.
    set_aside: Vec<(String, Id)>,
    bytes: usize,
}

/// The least depth on the present path that a visited value refers back to, and so closes a cycle.
type Back = usize;
const NOWHERE: Back = usize::MAX;

impl Walk<'_, '_> {
    fn visit(&mut self, id: Id, depth: usize) -> Result<Back> {
        self.count(STEP_BYTES)?;
        let is_tensor = Tensorlike::of(self.pickle, id).is_some();
        match self.marks.get(&id).copied() {
            None if self.reach.has_tensor(id) => {}
            // A tensor has all its names, and only its attributes can lead around a cycle.
            Some(Mark::Done) if is_tensor => return self.list(id).map(|()| NOWHERE),
            Some(Mark::Entered(back)) => return Ok(self.leave_out(back)),
            Some(Mark::Done) | None => return Ok(self.leave_out(NOWHERE)),
        }
        if depth >= MAX_DEPTH {
            return Err(error!(LimitExceeded, "a tensor lies more than {MAX_DEPTH} levels deep"));
        }
        self.reach.cover(id);
        self.marks.insert(id, Mark::Entered(depth));
        let back = if is_tensor { self.tensor(id, depth + 1) } else { self.holder(id, depth + 1) }?;
        if back <= depth {
            self.marks.insert(id, Mark::Done);
        } else {
            self.marks.remove(&id);
        }
        Ok(back)
    }

    fn tensor(&mut self, id: Id, depth: usize) -> Result<Back> {
        self.list(id)?;
        let mut back = NOWHERE;
        for state in view::states(self.pickle, id) {
            back = back.min(self.state(state, depth)?);
        }
        Ok(back)
    }

    fn holder(&mut self, id: Id, depth: usize) -> Result<Back> {
        let pickle = self.pickle;
        let object = match pickle.get(id) {
            Value::Dict(entries) => return self.entries(entries, depth),
            Value::Object(object) => object,
            _ => return self.items(pickle.items(id).unwrap_or_default(), depth),
        };
        if let Some(entries) = pickle.entries(id) {
            return self.ordered_dict(object, &entries, depth);
        }
        let back = match Module::of(pickle, object) {
            Some(module) => self.module(&module, depth)?,
            None => {
                let given = self.arguments(&object.arguments, depth)?;
                given.min(object.state.map_or(Ok(NOWHERE), |state| self.state(state, depth))?)
            }
        };
        Ok(back.min(self.items(&object.items, depth)?).min(self.entries(&object.entries, depth)?))
    }

    fn ordered_dict(&mut self, dict: &Object, entries: &[[Id; 2]], depth: usize) -> Result<Back> {
        let pickle = self.pickle;
        let back = self.entries(entries, depth)?;
        let Some(state) = dict.state else { return Ok(back) };
        // A state dict notes the version of each module's class, which is no value of the user's.
        let is_versions = |&[key, value]: &[Id; 2]| {
            pickle.text(key) == Some("_metadata") && !self.reach.has_tensor(value)
        };
        match pickle.get(state) {
            Value::Dict(attributes) if matches!(&**attributes, [only] if is_versions(only)) => {
                Ok(back)
            }
            _ => Ok(back.min(self.state(state, depth)?)),
        }
    }

    /// Finds the tensors that the module's `state_dict()` would give, under the same names.
    fn module(&mut self, module: &Module<'_>, depth: usize) -> Result<Back> {
        let mut back = NOWHERE;
        for &(name, id) in &module.tensors {
            back = back.min(self.below(name, |walk| walk.parameter_or_buffer(id, depth))?);
        }
        for &(name, id) in &module.others {
            self.below(name, |walk| walk.put_aside(id))?;
        }
        for &(name, id) in &module.children {
            back = back.min(match is_hidden_wrapper(name) {
                true => self.visit(id, depth)?,
                false => self.below(name, |walk| walk.visit(id, depth))?,
            });
        }
        Ok(back)
    }

    /// A state dict has a parameter without its attributes.
    fn parameter_or_buffer(&mut self, id: Id, depth: usize) -> Result<Back> {
        if Tensorlike::of(self.pickle, id).is_none() {
            return self.visit(id, depth);
        }
        self.list(id)?;
        for state in view::states(self.pickle, id) {
            let Some(attributes) = self.pickle.attributes(state) else {
                self.put_aside(state)?;
                continue;
            };
            for [key, value] in attributes {
                self.below_key(key, |walk| walk.put_aside(value))?;
            }
        }
        Ok(NOWHERE)
    }

    fn state(&mut self, state: Id, depth: usize) -> Result<Back> {
        match self.pickle.attributes(state) {
            Some(attributes) => self.entries(&attributes, depth),
            None => self.visit(state, depth),
        }
    }

    /// Visits the arguments that an object is made from. A class among them, as in `defaultdict(list)`, is no value.
    fn arguments(&mut self, arguments: &[Id], depth: usize) -> Result<Back> {
        let mut back = NOWHERE;
        for (index, &id) in arguments.iter().enumerate() {
            self.count(STEP_BYTES)?;
            if !matches!(self.pickle.get(id), Value::Global(_)) && !self.pickle.is_blank(id) {
                back = back.min(self.below(index, |walk| walk.visit(id, depth))?);
            }
        }
        Ok(back)
    }

    fn items(&mut self, items: &[Id], depth: usize) -> Result<Back> {
        let mut back = NOWHERE;
        for (index, &id) in items.iter().enumerate() {
            back = back.min(self.below(index, |walk| walk.visit(id, depth))?);
        }
        Ok(back)
    }

    fn entries(&mut self, entries: &[[Id; 2]], depth: usize) -> Result<Back> {
        let mut back = NOWHERE;
        for (index, &[key, value]) in entries.iter().enumerate() {
            if self.reach.has_tensor(key) {
                // An optimizer's own state has the parameters for its keys.
                let of_key =
                    self.below(format_args!("{index}.key"), |walk| walk.visit(key, depth))?;
                back = back.min(of_key).min(self.below(index, |walk| walk.visit(value, depth))?);
            } else {
                back = back.min(self.below_key(key, |walk| walk.visit(value, depth))?);
            }
        }
        Ok(back)
    }

    /// Takes a step with the key's spelling added to the path.
    fn below_key<T>(&mut self, key: Id, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        match Speller::spelling(self.pickle, key)? {
            (Some(name), _) => return self.below(name, step),
            (None, work) => self.count(work)?,
        }
        let outer = self.name_fault.replace("a key on its path has no spelling as a name");
        let outcome = self.below('?', step);
        self.name_fault = outer;
        outcome
    }

    fn below<T>(
        &mut self,
        part: impl Display,
        step: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let len = extend_path(&mut self.path, part);
        self.count(STEP_BYTES + self.path.len() - len)?;
        let outcome = step(self);
        self.path.truncate(len);
        outcome
    }

    fn list(&mut self, id: Id) -> Result<()> {
        self.count(FOUND_BYTES + self.path.len())?;
        self.reach.cover(id);
        self.found.push(Found { name: self.path.clone(), id, name_fault: self.name_fault });
        Ok(())
    }

    /// Names the value at the present path in the warning.
    fn leave_out(&mut self, back: Back) -> Back {
        warn(self.warnings, WarningKind::ValueLeftOut, &self.path);
        back
    }

    /// Keeps a value that is in no state dict for later. Only the end of the walk shows whether another path names it.
    fn put_aside(&mut self, id: Id) -> Result<()> {
        self.count(size_of::<(String, Id)>() + self.path.len())?;
        self.set_aside.push((self.path.clone(), id));
        Ok(())
    }

    fn account_for_the_rest(&mut self) -> Result<()> {
        let pickle = self.pickle;
        for (name, id) in std::mem::take(&mut self.set_aside) {
            let tensors = self.reach.cover_all(vec![id]);
            // A quantized module's own code puts these into its state dict.
            if let Some(&id) = tensors.iter().find(|id| view::is_quantized(pickle, **id)) {
                self.found.push(Found { name, id, name_fault: None });
            } else if tensors.is_empty() {
                warn(self.warnings, WarningKind::ValueLeftOut, &name);
            } else {
                warn(self.warnings, WarningKind::TensorLeftOut, &name);
            }
        }
        // A tensor's storage, and the tensors that it is made from, are parts of it.
        let listed: HashSet<Id> = self.found.iter().map(|tensor| tensor.id).collect();
        self.reach.cover_all(listed.into_iter().flat_map(|id| pickle.held_by(id)).collect());
        if !self.reach.cover_all(pickle.ids().collect()).is_empty() {
            return Err(error!(Unsupported, "the pickle has a tensor that no path leads to"));
        }
        Ok(())
    }

    fn count(&mut self, bytes: usize) -> Result<()> {
        self.bytes = self.bytes.saturating_add(bytes);
        self.limits.check_tensor_list(self.bytes.saturating_add(self.pickle.copied_bytes()))
    }
}

/// Adds a part to a path, and gives the length that it had.
pub(super) fn extend_path(path: &mut String, part: impl Display) -> usize {
    let len = path.len();
    let _ = write!(path, "{}{part}", if len > 0 { "." } else { "" });
    len
}

pub(super) fn warn(warnings: &mut Warnings, kind: WarningKind, path: &str) {
    let end = path.char_indices().nth(MAX_SHOWN_CHARS).map_or(path.len(), |(end, _)| end);
    match path.split_at(end).0 {
        "" => warnings.add(kind),
        shown => warnings.add_about(kind, [shown]),
    }
}
