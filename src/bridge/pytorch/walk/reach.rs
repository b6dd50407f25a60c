//! Which values lead to tensors, and which tensors have been accounted for.

use super::super::pickle::{Id, Pickle};
use super::super::view::Tensorlike;

pub(in super::super) struct Reach<'r, 'a> {
    pickle: &'r Pickle<'a>,
    /// For each value, whether it is a tensor or holds one, however deep.
    has_tensor: Vec<bool>,
    is_covered: Vec<bool>,
}

impl<'r, 'a> Reach<'r, 'a> {
    /// Goes up from the tensors to all that holds them.
    pub fn of(pickle: &'r Pickle<'a>) -> Self {
        let edges = |holder| pickle.held_by(holder).map(move |held| (held, holder));
        let mut holders = Vec::from_iter(pickle.ids().flat_map(edges));
        holders.sort_unstable_by_key(|(held, _)| held.index());
        let mut has_tensor = vec![false; pickle.ids().len()];
        let mut due =
            Vec::from_iter(pickle.ids().filter(|id| Tensorlike::of(pickle, *id).is_some()));
        while let Some(id) = due.pop() {
            if set(&mut has_tensor, id) {
                let first = holders.partition_point(|(held, _)| held.index() < id.index());
                let own = holders.iter().skip(first).take_while(|(held, _)| *held == id);
                due.extend(own.map(|(_, holder)| *holder));
            }
        }
        Self { pickle, is_covered: vec![false; has_tensor.len()], has_tensor }
    }

    pub fn has_tensor(&self, id: Id) -> bool {
        self.has_tensor.get(id.index()) == Some(&true)
    }

    /// Notes that the value itself is accounted for.
    pub fn cover(&mut self, id: Id) {
        set(&mut self.is_covered, id);
    }

    /// Covers these values and all that they hold, and gives the tensors that were not covered before.
    pub fn cover_all(&mut self, mut due: Vec<Id>) -> Vec<Id> {
        let mut tensors = Vec::new();
        while let Some(id) = due.pop() {
            if self.has_tensor(id) && set(&mut self.is_covered, id) {
                tensors.extend(Tensorlike::of(self.pickle, id).map(|_| id));
                due.extend(self.pickle.held_by(id));
            }
        }
        tensors
    }
}

/// Gives true if the value's flag was not set before.
fn set(flags: &mut [bool], id: Id) -> bool {
    flags.get_mut(id.index()).is_some_and(|flag| !std::mem::replace(flag, true))
}
