//! The tensors of one message that no field has taken yet.

use std::collections::BTreeMap;
use std::ops::Bound;

use crate::base::{Error, Quoted, Remedy, Result, error};
use crate::bridge::flatbuffer_message::path::leading_index;
use crate::lazy::LazyTensor;

/// By their names, each with its place among all that were given.
pub(super) struct Named<'a>(BTreeMap<String, (usize, LazyTensor<'a>)>);

impl<'a> Named<'a> {
    pub fn new(tensors: Vec<LazyTensor<'a>>) -> Result<Self> {
        let mut named = BTreeMap::new();
        for (index, tensor) in tensors.into_iter().enumerate() {
            let name = tensor.name().unwrap_or_default();
            if named.contains_key(name) {
                let error = error!(WouldLoseData, "an earlier tensor has its field in the message");
                return Err(tensor.locate_as(index, error.with_remedy(Remedy::StateSizePrefixed)));
            }
            named.insert(name.to_owned(), (index, tensor));
        }
        Ok(Self(named))
    }

    pub fn get(&self, name: &str) -> Option<&LazyTensor<'a>> {
        self.0.get(name).map(|(_, tensor)| tensor)
    }

    pub fn take(&mut self, name: &str) -> Option<LazyTensor<'a>> {
        self.0.remove(name).map(|(_, tensor)| tensor)
    }

    /// For each tensor below this path: the rest of its name, and its place.
    pub fn below(&self, path: &str) -> impl Iterator<Item = (&str, usize)> {
        let start = format!("{path}.");
        let later = self.0.range::<str, _>((Bound::Included(start.as_str()), Bound::Unbounded));
        later.map_while(move |(name, (index, _))| Some((name.strip_prefix(&start)?, *index)))
    }

    /// One more than the highest index below this path.
    pub fn vector_len(&self, path: &str) -> usize {
        let last = self.below(path).filter_map(|(rest, _)| leading_index(rest)).max();
        last.map_or(0, |last| last.saturating_add(1))
    }

    /// For the tensors below this path that no index names: what follows the path, in the order in which they came.
    pub fn own_names(
        &self,
        path: &str,
        is_index: impl Fn(&str) -> bool,
    ) -> std::vec::IntoIter<String> {
        let mut names = Vec::from_iter(self.below(path).filter(|(rest, _)| !is_index(rest)));
        names.sort_unstable_by_key(|(_, place)| *place);
        Vec::from_iter(names.into_iter().map(|(rest, _)| rest.to_owned())).into_iter()
    }

    /// Whether a tensor has this path, or lies below it.
    pub fn has_any(&self, path: &str) -> bool {
        self.0.contains_key(path) || self.below(path).next().is_some()
    }

    /// The error for the first tensor that is left, in a message of this table.
    pub fn left_over(&self, table: &str) -> Option<Error> {
        let (name, (index, tensor)) = self.0.iter().min_by_key(|(_, (index, _))| *index)?;
        let error = match name.as_str() {
            "" => error!(WouldLoseData, "it has no name, so it has no field in {table}"),
            name => error!(WouldLoseData, "{table} has no field for {}", Quoted(name)),
        };
        Some(tensor.locate_as(*index, error.with_remedy(Remedy::Rename)))
    }
}
