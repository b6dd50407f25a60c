//! The lists that options take. Only text is ever split or trimmed: items stay as they are.

use super::values::{number, quoted, wrong};
use crate::base::{Result, SelectBy};
use crate::ops::NameOrNumber::{self, Name, Number};
use crate::ops::Slice;

/// A list as it was given.
#[derive(Clone, Copy)]
pub(super) enum List<'a> {
    /// As it is typed on a command line.
    Text(&'a str),
    /// From a language that has lists, and that tells a number from a string.
    Items(&'a [NameOrNumber]),
}

impl List<'_> {
    /// For an option that is repeated, whose text is one item.
    pub fn texts(self) -> Vec<String> {
        match self {
            Self::Text(text) => vec![text.into()],
            Self::Items(items) => items.iter().map(text_of).collect(),
        }
    }

    pub fn selectors(self) -> Vec<(String, SelectBy)> {
        let selector = |item: &NameOrNumber| match item {
            Name(name) => (name.clone(), SelectBy::Name),
            Number(index) => (index.to_string(), SelectBy::Index),
        };
        match self {
            Self::Text(text) => vec![(text.into(), SelectBy::NameElseIndex)],
            Self::Items(items) => items.iter().map(selector).collect(),
        }
    }

    pub fn axes(self) -> Result<Vec<NameOrNumber>> {
        let text = match self {
            Self::Text(text) => in_brackets(text).unwrap_or(text),
            Self::Items(items) => return Ok(items.into()),
        };
        let mut entries = entries(text)?;
        // A last comma makes no difference.
        entries.pop_if(|last| *last == Entry::Bare(""));
        let axis = |entry| match entry {
            Entry::Bare(text) => text.into(),
            Entry::Quoted(name) => Name(name.into()),
        };
        Ok(entries.into_iter().map(axis).collect())
    }

    pub fn sizes(self) -> Result<Vec<isize>> {
        self.axes()?.iter().map(|size| number(&text_of(size))).collect()
    }

    /// The names of axes, with an empty one for an axis that has none.
    pub fn names(self) -> Result<Vec<String>> {
        let Self::Text(text) = self else { return Ok(self.texts()) };
        let printed = in_brackets(text);
        if printed.is_some_and(|inner| inner.trim().is_empty()) {
            return Ok(Vec::new());
        }
        let name = |entry| match entry {
            Entry::Quoted(name) => Ok(name.into()),
            Entry::Bare(name) if printed.is_none() => Ok(name.into()),
            Entry::Bare("null" | "None" | "") => Ok(String::new()),
            // The brackets might be part of the names.
            Entry::Bare(_) => Err(wrong(text, "a list of names: in brackets, each needs quotes")),
        };
        entries(printed.unwrap_or(text))?.into_iter().map(name).collect()
    }

    pub fn slice(self) -> Result<Slice> {
        self.texts().join(",").parse()
    }
}

fn text_of(item: &NameOrNumber) -> String {
    match item {
        Name(name) => name.clone(),
        Number(number) => number.to_string(),
    }
}

/// The inside of a list as Python or JSON prints it.
fn in_brackets(text: &str) -> Option<&str> {
    let inside = |open, close| text.trim().strip_prefix(open)?.strip_suffix(close);
    inside('[', ']').or(inside('(', ')'))
}

/// What stands between two commas of a text, without the spaces around it.
#[derive(PartialEq)]
enum Entry<'a> {
    Bare(&'a str),
    Quoted(&'a str),
}

fn entries(text: &str) -> Result<Vec<Entry<'_>>> {
    let mut entries = Vec::new();
    let mut left = Some(text);
    while let Some(start) = left.map(str::trim_start) {
        let in_quotes = quoted(start);
        let rest = in_quotes.map_or(start, |(_, rest)| rest);
        let (bare, after) = match rest.split_once(',') {
            Some((bare, after)) => (bare.trim_end(), Some(after)),
            None => (rest.trim_end(), None),
        };
        entries.push(match in_quotes {
            None => Entry::Bare(bare),
            Some((name, _)) if bare.is_empty() && !name.contains('\\') => Entry::Quoted(name),
            Some(_) => {
                return Err(wrong(text, "a list: quotes hold a whole name, with no backslash"));
            }
        });
        left = after;
    }
    Ok(entries)
}
