//! Finds a pickle's tensors, and names each by its path.

use std::fmt::Write;

use super::pickle::{Id, Object, Pickle, Value};
use super::view::{self, Tensorlike};
use crate::base::{Limits, Result, WarningKind, Warnings, error};

const MAX_DEPTH: usize = 200;
/// About what a tensor takes in a listing, besides its name.
const FOUND_BYTES: usize = 128;
/// What each step counts for, since shared values can multiply the paths.
const STEP_BYTES: usize = 16;
/// A module keeps its tensors and its submodules in these, which its state dict doesn't name.
const PARTS_OF_A_MODULE: [&str; 3] = ["_parameters", "_buffers", "_modules"];

pub(super) fn tensors(
    pickle: &Pickle,
    limits: Limits,
    warnings: &mut Warnings,
) -> Result<Vec<(String, Id)>> {
    let (path, found, bytes) = Default::default();
    let mut walk = Walk { pickle, limits, warnings, marks: marks(pickle), path, found, bytes };
    walk.visit(pickle.root, 0, false)?;
    Ok(walk.found)
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    /// No tensor can be reached from it.
    Barren,
    Due,
    /// It lies on the present path, at this depth.
    Entered(u8),
    /// It is part of a cycle and has been visited. Else there would be a name for each way around.
    Done,
}

/// Goes up from the tensors to all that holds them.
fn marks(pickle: &Pickle) -> Vec<Mark> {
    let ids = || (0..pickle.values.len() as u32).map(Id);
    let mut holders = Vec::new();
    for id in ids() {
        let mut note = |held: &[Id]| holders.extend(held.iter().map(|held| (held.0, id)));
        match pickle.get(id) {
            Value::Items(items) => note(items),
            Value::Dict(entries) => note(entries.as_flattened()),
            Value::Object(object) => {
                let Object { arguments, items, entries, state, .. } = object.as_ref();
                [arguments, items, entries.as_flattened(), state.as_slice()]
                    .into_iter()
                    .for_each(note);
            }
            _ => {}
        }
    }
    holders.sort_unstable_by_key(|(held, _)| *held);
    let mut marks = vec![Mark::Barren; pickle.values.len()];
    let mut due: Vec<Id> = ids().filter(|id| Tensorlike::of(pickle, *id).is_some()).collect();
    while let Some(Id(id)) = due.pop() {
        if let Some(mark @ Mark::Barren) = marks.get_mut(id as usize) {
            *mark = Mark::Due;
            let own = holders.split_at(holders.partition_point(|(held, _)| *held < id)).1;
            due.extend(own.iter().take_while(|(held, _)| *held == id).map(|(_, holder)| *holder));
        }
    }
    marks
}

struct Walk<'w> {
    pickle: &'w Pickle,
    limits: Limits,
    warnings: &'w mut Warnings,
    marks: Vec<Mark>,
    path: String,
    found: Vec<(String, Id)>,
    bytes: usize,
}

/// The least depth of the present path that something leads back to.
type Back = usize;
const NOWHERE: Back = usize::MAX;

impl Walk<'_> {
    /// `is_state` if the value has an object's attributes.
    fn visit(&mut self, id: Id, depth: usize, is_state: bool) -> Result<Back> {
        self.count(STEP_BYTES)?;
        match self.marks.get(id.0 as usize) {
            Some(Mark::Due) if depth < MAX_DEPTH => self.mark(id, Mark::Entered(depth as u8)),
            Some(Mark::Due) => {
                return Err(error!(
                    LimitExceeded,
                    "a tensor lies more than {MAX_DEPTH} levels deep"
                ));
            }
            Some(Mark::Entered(depth)) => return Ok((*depth).into()),
            Some(Mark::Barren) if !is_state => {
                self.leave_out(id);
                return Ok(NOWHERE);
            }
            _ => return Ok(NOWHERE),
        }
        let back = self.enter(id, depth + 1, is_state)?;
        self.mark(id, if back <= depth { Mark::Done } else { Mark::Due });
        Ok(back)
    }

    fn enter(&mut self, id: Id, depth: usize, is_state: bool) -> Result<Back> {
        let pickle = self.pickle;
        if Tensorlike::of(pickle, id).is_some() {
            self.count(FOUND_BYTES + self.path.len())?;
            self.found.push((self.path.clone(), id));
            return self.states(&view::attributes(pickle, id), depth);
        }
        match pickle.get(id) {
            // An object with slots has them in a second dict.
            Value::Items(items) if is_state && self.are_attributes(items) => {
                self.states(items, depth)
            }
            Value::Items(items) => self.items(items, depth),
            Value::Dict(entries) => self.entries(entries, depth, is_state),
            Value::Object(object) => {
                let given = match self.given_entries(object) {
                    Some(entries) => self.entries(&entries, depth, false)?,
                    None if object.arguments.iter().all(|id| self.is_barren(*id)) => NOWHERE,
                    None => self.items(&object.arguments, depth)?,
                };
                Ok(given
                    .min(self.items(&object.items, depth)?)
                    .min(self.entries(&object.entries, depth, is_state)?)
                    .min(self.states(object.state.as_slice(), depth)?))
            }
            _ => Ok(NOWHERE),
        }
    }

    /// Python 2 makes an `OrderedDict` from a list of pairs.
    fn given_entries(&self, object: &Object) -> Option<Vec<[Id; 2]>> {
        let pickle = self.pickle;
        pickle
            .global(object.callable)
            .filter(|global| *global == ["collections", "OrderedDict"])?;
        let pairs = pickle.items(*object.arguments.first()?)?;
        pairs.iter().map(|pair| pickle.items(*pair)?.try_into().ok()).collect()
    }

    fn are_attributes(&self, items: &[Id]) -> bool {
        let is_dict = |id: &Id| matches!(self.pickle.get(*id), Value::Dict(_) | Value::None);
        items.len() == 2 && items.iter().all(is_dict)
    }

    fn states(&mut self, states: &[Id], depth: usize) -> Result<Back> {
        states.iter().try_fold(NOWHERE, |back, id| Ok(back.min(self.visit(*id, depth, true)?)))
    }

    fn items(&mut self, items: &[Id], depth: usize) -> Result<Back> {
        let mut items = items.iter().enumerate();
        items.try_fold(NOWHERE, |back, (index, id)| Ok(back.min(self.below(index, *id, depth)?)))
    }

    fn entries(&mut self, entries: &[[Id; 2]], depth: usize, is_state: bool) -> Result<Back> {
        let (pickle, mut back) = (self.pickle, NOWHERE);
        for (index, &[key, value]) in entries.iter().enumerate() {
            self.count(STEP_BYTES)?;
            back = back.min(match pickle.get(key) {
                Value::Text(key) if is_state && key.starts_with('_') && self.is_barren(value) => {
                    NOWHERE
                }
                Value::Text(key) if is_state && PARTS_OF_A_MODULE.contains(&&**key) => {
                    self.visit(value, depth, false)?
                }
                Value::Text(key) => self.below(key, value, depth)?,
                Value::Int(key) => self.below(key, value, depth)?,
                _ if self.is_barren(key) => self.below(index, value, depth)?,
                // An optimizer's own state has the parameters for its keys.
                _ => self
                    .below(format_args!("{index}.key"), key, depth)?
                    .min(self.below(index, value, depth)?),
            });
        }
        Ok(back)
    }

    fn below(&mut self, step: impl std::fmt::Display, id: Id, depth: usize) -> Result<Back> {
        let len = self.path.len();
        let _ = write!(self.path, "{}{step}", if len > 0 { "." } else { "" });
        self.count(self.path.len() - len)?;
        let back = self.visit(id, depth, false);
        self.path.truncate(len);
        back
    }

    fn leave_out(&mut self, id: Id) {
        match self.pickle.get(id) {
            Value::None => {}
            Value::Items(items) if items.is_empty() => {}
            Value::Dict(entries) if entries.is_empty() => {}
            _ if self.path.is_empty() => self.warnings.add(WarningKind::ValueLeftOut),
            _ => self.warnings.add_about(WarningKind::ValueLeftOut, [self.short_path().to_owned()]),
        }
    }

    fn short_path(&self) -> &str {
        self.path.char_indices().nth(200).map_or(&self.path, |(end, _)| self.path.split_at(end).0)
    }

    fn is_barren(&self, id: Id) -> bool {
        self.marks.get(id.0 as usize) == Some(&Mark::Barren)
    }

    fn mark(&mut self, id: Id, mark: Mark) {
        self.marks.get_mut(id.0 as usize).into_iter().for_each(|own| *own = mark);
    }

    fn count(&mut self, bytes: usize) -> Result<()> {
        self.bytes = self.bytes.saturating_add(bytes);
        self.limits.check_tensor_list(self.bytes)
    }
}
