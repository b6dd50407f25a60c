//! The one selector. It picks from members that pass once, in time linear in members and selectors.

#[cfg_attr(not(feature = "files"), path = "no_glob.rs")]
mod glob;
mod hits;

use std::collections::HashMap;
use std::mem::take;
use std::sync::Arc;

pub(crate) use self::glob::Globs;
pub(crate) use self::hits::{Hits, SharedHits};
use super::Member;
use crate::base::{Result, SelectBy, Selection};

/// The tensors that `only` and `except` let a conversion change.
pub(crate) struct Choice {
    only: Option<Globs>,
    except: Globs,
}

impl Choice {
    /// Gives `None` if every tensor is chosen.
    pub fn new(only: Option<&[String]>, except: &[String]) -> Result<Option<Arc<Self>>> {
        if only.is_none() && except.is_empty() {
            return Ok(None);
        }
        let only = only.map(Globs::new).transpose()?;
        Ok(Some(Arc::new(Self { only, except: Globs::new(except)? })))
    }

    pub fn has(&self, name: &str) -> bool {
        let matches = |globs: &Globs| globs.matching(name).next().is_some();
        self.only.as_ref().is_none_or(matches) && !matches(&self.except)
    }
}

/// How a selector fits a member. Only its best fits count.
#[derive(Clone, Copy, PartialEq, PartialOrd, Default)]
enum Fit {
    #[default]
    None,
    Index,
    Row,
    Name,
}

/// A member, or one of its rows.
#[derive(Clone, Copy)]
pub(crate) struct Pick {
    /// The member's position among those that were to be held.
    pub held: usize,
    pub row: Option<usize>,
}

#[derive(Default)]
pub(crate) struct Verdict {
    /// The member is to be given at once.
    pub is_due: bool,
    /// It may be among the picks at the end: a later name may still win over an index, and
    /// earlier selectors come first.
    pub is_held: bool,
}

impl Verdict {
    pub fn is_wanted(&self) -> bool {
        self.is_due || self.is_held
    }
}

pub(crate) struct Selector {
    selection: Selection,
    by_name: HashMap<String, Vec<usize>>,
    by_row: HashMap<String, Vec<(usize, usize)>>,
    by_index: HashMap<usize, Vec<usize>>,
    /// The best fits so far of each name or index.
    best: Vec<(Fit, Vec<Pick>)>,
    matching: Globs,
    excluding: Globs,
    /// The members that only a glob has matched. They follow those that were selected.
    matched: Vec<Pick>,
    /// The only member so far, if it has no name and the selection spares such a tensor.
    lone: Option<Pick>,
    /// How many members are held.
    held: usize,
    /// The members before the present message, whose indexes count from 0 again.
    earlier: usize,
    hits: Hits,
}

impl Selector {
    pub fn new(selection: &Selection) -> Result<Self> {
        let (mut by_name, mut by_row, mut by_index) =
            (HashMap::new(), HashMap::new(), HashMap::new());
        for (selector, text) in texts_but(selection, SelectBy::Index) {
            by_name.entry(text.to_owned()).or_insert_with(Vec::new).push(selector);
            if let Some((column, row)) = split_row(text) {
                by_row.entry(column.to_owned()).or_insert_with(Vec::new).push((selector, row));
            }
        }
        for (selector, text) in texts_but(selection, SelectBy::Name) {
            if let Ok(index) = text.parse() {
                by_index.entry(index).or_insert_with(Vec::new).push(selector);
            }
        }

        Ok(Self {
            best: vec![Default::default(); selection.names_or_indexes.len()],
            matching: Globs::new(&selection.matching)?,
            excluding: Globs::new(&selection.excluding)?,
            hits: Hits::new(selection),
            selection: selection.clone(),
            by_name,
            by_row,
            by_index,
            matched: Vec::new(),
            lone: None,
            held: 0,
            earlier: 0,
        })
    }

    /// Which of all an input's members may be wanted, for a format that should know beforehand.
    pub fn wanted(selection: &Selection, members: &[Member]) -> Result<Vec<bool>> {
        let mut selector = Self::new(selection)?;
        Ok(members.iter().map(|member| selector.offer(member).is_wanted()).collect())
    }

    /// Whether a name, or `COLUMN.ROW`, picks from this member.
    pub fn names(selection: &Selection, member: &Member) -> bool {
        let is_its = |text: &str| member.names().any(|name| **name == *text);
        texts_but(selection, SelectBy::Index).any(|(_, text)| {
            is_its(text) || split_row(text).is_some_and(|(column, _)| is_its(column))
        })
    }

    pub fn offer(&mut self, member: &Member) -> Verdict {
        if self.selection.takes_all() {
            return Verdict { is_due: true, is_held: false };
        }
        let index = self.hits.add(member) - self.earlier;
        let (mut verdict, whole) = (Verdict::default(), Pick { held: self.held, row: None });
        let is_excluded = any_matches(&self.excluding, member, &mut self.hits.excluding);
        let is_matched = any_matches(&self.matching, member, &mut self.hits.matching);

        let mut fits = Vec::new();
        for name in member.names() {
            let named = self.by_name.get(&**name).into_iter().flatten();
            fits.extend(named.map(|selector| (*selector, Fit::Name, None)));
            let rows = self.by_row.get(&**name).filter(|_| member.column.is_some());
            fits.extend(
                rows.into_iter().flatten().map(|(selector, row)| (*selector, Fit::Row, Some(*row))),
            );
        }
        let indexed = self.by_index.get(&index).into_iter().flatten();
        fits.extend(indexed.map(|selector| (*selector, Fit::Index, None)));
        for &(selector, fit, row) in &fits {
            let (best, picks) = &mut self.best[selector];
            self.hits.names_or_indexes[selector] = true;
            if fit > *best {
                *best = fit;
                picks.clear();
            }
            if is_excluded || fit < *best {
                continue;
            } else if selector == 0 && fit == Fit::Name {
                verdict.is_due = true;
            } else {
                verdict.is_held = true;
                picks.push(Pick { row, ..whole });
            }
        }

        let is_named = fits.iter().any(|(_, fit, _)| *fit == Fit::Name);
        if !is_excluded && self.best.is_empty() {
            verdict.is_due = is_matched || !self.selection.takes_only_listed;
        } else if !is_excluded && is_matched && !is_named {
            verdict.is_held = true;
            self.matched.push(whole);
        }
        let may_be_lone = self.selection.spares_lone_tensor && index == 0 && member.name.is_none();
        self.lone = (may_be_lone && !verdict.is_wanted()).then_some(whole);
        verdict.is_held |= self.lone.is_some();
        self.held += usize::from(verdict.is_held);
        verdict
    }

    /// What is still to be given, once all members have been offered.
    pub fn finish(mut self) -> (Vec<Pick>, Hits) {
        (self.end_message(), self.hits)
    }

    /// What is still to be given of the members so far. The next are selected as if they were the first.
    pub fn end_message(&mut self) -> Vec<Pick> {
        self.earlier = self.hits.members;
        let mut picks: Vec<Pick> = self.best.iter_mut().flat_map(|best| take(best).1).collect();
        let mut is_picked = vec![false; take(&mut self.held)];
        picks.iter().filter(|pick| pick.row.is_none()).for_each(|pick| is_picked[pick.held] = true);
        picks.extend(self.matched.drain(..).filter(|pick| !is_picked[pick.held]));
        let indexes: usize = self.by_index.values().map(Vec::len).sum();
        let has_a_name =
            indexes < self.selection.names_or_indexes.len() || !self.selection.matching.is_empty();
        picks.extend(self.lone.take().filter(|_| has_a_name));
        picks
    }
}

/// The number and the text of each selector, leaving out those of the kind `other`.
fn texts_but(selection: &Selection, other: SelectBy) -> impl Iterator<Item = (usize, &str)> {
    let texts = selection.names_or_indexes.iter().map(String::as_str).enumerate();
    texts.filter(move |(selector, _)| selection.by[*selector] != other)
}

fn split_row(selector: &str) -> Option<(&str, usize)> {
    let (column, row) = selector.rsplit_once('.')?;
    Some((column, row.parse().ok()?))
}

fn any_matches(globs: &Globs, member: &Member, has_matched: &mut [bool]) -> bool {
    let matching = member.names().flat_map(|name| globs.matching(name));
    matching.map(|index| has_matched[index] = true).count() > 0
}
