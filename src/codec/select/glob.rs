//! Patterns for names. A name is tried only against the patterns whose rarest text it contains, so
//! the time doesn't grow with patterns times names.

use std::collections::HashMap;

use aho_corasick::AhoCorasick;

use crate::base::{Quoted, Result, error};

pub(crate) struct Globs {
    patterns: Vec<glob::Pattern>,
    /// Finds the texts of `by_text`. Building it isn't worth the time for no patterns.
    finder: Option<AhoCorasick>,
    /// For each text, the patterns that can match only a name that contains it.
    by_text: Vec<Vec<usize>>,
    /// The patterns that are only wildcards.
    without_text: Vec<usize>,
}

impl Globs {
    pub fn new(globs: &[String]) -> Result<Self> {
        let patterns = globs.iter().map(|text| pattern(text)).collect::<Result<_>>()?;
        let mut uses = HashMap::<&str, usize>::new();
        globs
            .iter()
            .flat_map(|glob| plain_texts(glob))
            .for_each(|text| *uses.entry(text).or_default() += 1);
        let (mut by_text, mut without_text) = (HashMap::<&str, Vec<usize>>::new(), Vec::new());
        for (index, glob) in globs.iter().enumerate() {
            match plain_texts(glob).min_by_key(|text| (uses[text], usize::MAX - text.len())) {
                Some(text) => by_text.entry(text).or_default().push(index),
                None => without_text.push(index),
            }
        }
        let (texts, by_text): (Vec<_>, _) = by_text.into_iter().unzip();
        let finder = (!texts.is_empty()).then(|| AhoCorasick::new(texts)).transpose();
        let finder =
            finder.map_err(|cause| error!(LimitExceeded, "the globs are too many: {cause}"))?;
        Ok(Self { patterns, finder, by_text, without_text })
    }

    /// The indexes of the patterns that match.
    pub fn matching(&self, name: &str) -> impl Iterator<Item = usize> {
        let found = self.finder.iter().flat_map(|finder| finder.find_overlapping_iter(name));
        let mut texts: Vec<usize> = found.map(|found| found.pattern().as_usize()).collect();
        texts.sort_unstable();
        texts.dedup();
        let candidates =
            texts.into_iter().flat_map(|text| &self.by_text[text]).chain(&self.without_text);
        candidates.copied().filter(|index| self.patterns[*index].matches(name))
    }
}

fn pattern(text: &str) -> Result<glob::Pattern> {
    // Names are no paths, so `**` is only `*`.
    let mut pattern: Vec<char> = text.chars().collect();
    pattern.dedup_by(|a, b| (*a, *b) == ('*', '*'));
    glob::Pattern::new(&String::from_iter(pattern)).map_err(|cause| {
        error!(InvalidArgument, "the glob {} is wrong: {}", Quoted(text), cause.msg)
    })
}

/// Texts that every match contains. All from the first `[` to the last `]` counts as a wildcard, and
/// so does a slash, which the crate lets match a backslash on Windows.
fn plain_texts(glob: &str) -> impl Iterator<Item = &str> {
    let (before, class) = glob.split_once('[').unwrap_or((glob, ""));
    let after = class.rsplit_once(']').map_or("", |(_, after)| after);
    [before, after]
        .into_iter()
        .flat_map(|part| part.split(['*', '?', '/', '\\']))
        .filter(|text| !text.is_empty())
}
