//! Replaces the start of a name, in time that doesn't grow with the number of rules.

use std::collections::{BTreeSet, HashMap};

#[derive(Clone, Debug, Default)]
pub(super) struct Renames {
    /// For each old start, the number of its rule and the new start.
    rules: HashMap<String, (usize, String)>,
    old_lens: BTreeSet<usize>,
}

impl Renames {
    pub fn add(&mut self, old: String, new: String) {
        let number = self.rules.len();
        self.old_lens.insert(old.len());
        self.rules.entry(old).or_insert((number, new));
    }

    /// The name by the first rule that fits it, if any does.
    pub fn apply(&self, name: &str) -> Option<String> {
        let fitting = self.old_lens.range(..=name.len()).filter_map(|len| {
            let (start, rest) = name.split_at_checked(*len)?;
            Some((self.rules.get(start)?, rest))
        });
        fitting.min().map(|((_, new), rest)| format!("{new}{rest}"))
    }
}
