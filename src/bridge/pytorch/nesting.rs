//! What surrounds a checkpoint's tensors: its dicts and lists, and its plain values. This is the format's [`Rest`].

use std::panic::AssertUnwindSafe;

use crate::base::{Limits, Rest, Warnings};
use crate::store::Region;

/// What messages call a checkpoint's nesting.
pub(super) const NESTING: &str = "the nesting of its tensors";

/// It only says where the pickles lie, so it costs nothing unless a checkpoint is written.
pub(super) struct Nesting {
    /// `torch.save` writes one item, and a distributed checkpoint has one for each value.
    pub items: Vec<Item>,
    /// Whether a flat dict would differ in more than its plain values.
    pub is_nested: bool,
    /// The warnings about values that are no tensors. They are given if the output has to be a flat dict after all.
    pub warnings: Warnings,
    pub limits: Limits,
}

pub(super) struct Item {
    /// The way to it from the outermost dict.
    pub path: Vec<Step>,
    /// Its name, with which those of the tensors within it start.
    pub name: String,
    /// An item without a pickle is a tensor.
    pub pickle: Option<Region<'static>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Step {
    Key(String),
    /// A key that is known to have been an integer.
    Number(i64),
    Index(usize),
}

/// The integer that Python prints as this key.
pub(super) fn as_number(key: &str) -> Option<i64> {
    key.parse().ok().filter(|number: &i64| number.to_string() == key)
}

impl Nesting {
    pub fn of_one(
        pickle: Region<'static>,
        is_nested: bool,
        warnings: Warnings,
        limits: Limits,
    ) -> Self {
        let item = Item { path: Vec::new(), name: String::new(), pickle: Some(pickle) };
        Self { items: vec![item], is_nested, warnings, limits }
    }

    pub fn into_rest(self) -> Rest {
        // Regions are only read, so a panic leaves none of them half changed.
        Rest::new(AssertUnwindSafe(self))
    }

    pub fn of_rest(rest: &Rest) -> Option<&Self> {
        rest.get::<AssertUnwindSafe<Self>>().map(|own| &own.0)
    }
}
