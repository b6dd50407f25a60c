//! What a selection has found and missed, and the message about a miss.

use std::sync::{Arc, Mutex};

use crate::base::{Error, Quoted, Result, Selection, error, locked};
use crate::codec::Member;

const MAX_LISTED: usize = 20;
/// How many names, and of what length, are kept to find those near a selector that missed.
const MAX_REMEMBERED: (usize, usize) = (20_000, 256);

/// Which selectors have found something, in one input or in several, and what there was.
#[derive(Default)]
pub(crate) struct Hits {
    pub(super) names_or_indexes: Vec<bool>,
    pub(super) matching: Vec<bool>,
    pub(super) excluding: Vec<bool>,
    listed: Vec<String>,
    remembered: Vec<Arc<str>>,
    pub(super) members: usize,
    inputs: usize,
    has_columns: bool,
}

/// The hits of several inputs, and the number of sides that are still being read. A comparison has two sides.
#[derive(Clone)]
pub(crate) struct SharedHits(Arc<Mutex<(Hits, usize)>>);

impl SharedHits {
    pub fn new(sides: usize) -> Self {
        Self(Arc::new(Mutex::new((Hits::default(), sides))))
    }

    pub fn merge(&self, input: Hits) {
        locked(&self.0).0.merge(input);
    }

    /// Checks the selectors once the last side has ended.
    pub fn end_side(&self, selection: &Selection) -> Result<()> {
        let (hits, sides) = &mut *locked(&self.0);
        *sides -= 1;
        if *sides == 0 { hits.check(selection) } else { Ok(()) }
    }
}

impl Hits {
    pub(super) fn new(selection: &Selection) -> Self {
        Self {
            names_or_indexes: vec![false; selection.names_or_indexes.len()],
            matching: vec![false; selection.matching.len()],
            excluding: vec![false; selection.excluding.len()],
            inputs: 1,
            ..Self::default()
        }
    }

    /// Gives the member's index.
    pub(super) fn add(&mut self, member: &Member) -> usize {
        let name = member.label();
        if self.members < MAX_LISTED {
            let name = name.map(|name| format!(" {}", Quoted(name))).unwrap_or_default();
            self.listed.push(format!("{}{name}", self.members));
        }
        if self.remembered.len() < MAX_REMEMBERED.0 {
            self.remembered.extend(name.filter(|name| name.len() <= MAX_REMEMBERED.1).cloned());
        }
        self.has_columns |= member.column.is_some();
        self.members += 1;
        self.members - 1
    }

    fn merge(&mut self, mut other: Self) {
        if self.inputs == 0 {
            return *self = other;
        }
        let own =
            self.names_or_indexes.iter_mut().chain(&mut self.matching).chain(&mut self.excluding);
        let others = other.names_or_indexes.iter().chain(&other.matching).chain(&other.excluding);
        own.zip(others).for_each(|(own, other)| *own |= other);
        other.remembered.truncate(MAX_REMEMBERED.0 - self.remembered.len());
        self.remembered.append(&mut other.remembered);
        self.inputs += other.inputs;
    }

    /// Fails with the first selector that has found nothing.
    pub fn check(&self, selection: &Selection) -> Result<()> {
        fn missed<'s>(texts: &'s [String], found: &[bool]) -> Option<&'s String> {
            texts.iter().zip(found).find(|(_, found)| !**found).map(|(text, _)| text)
        }
        let what = if self.has_columns { "column" } else { "tensor" };
        if let Some(text) = missed(&selection.names_or_indexes, &self.names_or_indexes) {
            return Err(self.miss(format_args!("there is no {what} {}", Quoted(text)), text));
        }
        match missed(&selection.matching, &self.matching)
            .or(missed(&selection.excluding, &self.excluding))
        {
            Some(glob) => Err(self.miss(format_args!("no {what} matches {}", Quoted(glob)), glob)),
            None => Ok(()),
        }
    }

    fn miss(&self, what: std::fmt::Arguments<'_>, text: &str) -> Error {
        let near: Vec<String> =
            near(text, &self.remembered).iter().map(|name| Quoted(name).to_string()).collect();
        let near = if near.is_empty() {
            String::new()
        } else {
            format!(" (did you mean {}?)", near.join(" or "))
        };
        let there = match self.members {
            _ if self.inputs > 1 => return error!(InvalidArgument, "{what} in any input{near}"),
            0 => "none".into(),
            1..=MAX_LISTED => self.listed.join(", "),
            _ => format!("{} and {} more", self.listed.join(", "), self.members - MAX_LISTED),
        };
        error!(InvalidArgument, "{what}{near}; the input has {there}")
    }
}

/// The few names that are most like `text`, if any is much like it.
#[cfg(feature = "files")]
fn near<'n>(text: &str, names: &'n [Arc<str>]) -> Vec<&'n str> {
    let text: String = text.chars().take(MAX_REMEMBERED.1).flat_map(char::to_lowercase).collect();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let has_it = text.len() > 2 && name.contains(&text);
        strsim::normalized_damerau_levenshtein(&text, &name).max(if has_it { 0.6 } else { 0.0 })
    };
    let mut alike: Vec<_> = names
        .iter()
        .map(|name| (likeness(name), &**name))
        .filter(|(likeness, _)| *likeness >= 0.6)
        .collect();
    alike.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    alike.dedup();
    alike.into_iter().take(3).map(|(_, name)| name).collect()
}

#[cfg(not(feature = "files"))]
fn near<'n>(_: &str, _: &'n [Arc<str>]) -> Vec<&'n str> {
    Vec::new()
}
