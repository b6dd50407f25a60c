//! A key that comes twice. Readers differ in which value they take, and each passes over the other.

use std::collections::HashSet;

use crate::base::{Error, Quoted, Result, error};

pub(super) fn refuse_repeated<'k>(keys: impl IntoIterator<Item = &'k str>) -> Result<()> {
    let mut seen = HashSet::new();
    keys.into_iter().find(|key| !seen.insert(*key)).map_or(Ok(()), |key| Err(repeated(key)))
}

pub(super) fn repeated(key: &str) -> Error {
    error!(Malformed, "the key {} comes twice", Quoted(key))
}
