//! What the names of a table's files tell: that they are of several splits, or that numbered shards are not whole.

use std::collections::{BTreeMap, BTreeSet};

use super::names::{folders_between, is_partition};
use crate::base::{Quoted, Result, error};
use crate::store::Location;

const SPLIT_WORDS: &[&str] = &[
    "corpus",
    "dev",
    "eval",
    "holdout",
    "queries",
    "test",
    "testing",
    "train",
    "training",
    "val",
    "valid",
    "validation",
];
/// A stem with this many digits is taken to have a date.
const DATE_DIGITS: usize = 4;

pub(super) fn check(folder: &Location, files: &[Location]) -> Result<()> {
    let (mut by_stem, mut by_words) = (Splits::default(), Splits::default());
    let mut series = BTreeMap::<_, Vec<_>>::new();
    for file in files {
        let (name, folders) = (file.name(), folders_between(folder, file));
        let (partitions, others): (Vec<_>, Vec<_>) =
            folders.iter().cloned().partition(|one| is_partition(one));
        if let Some((stem, shard)) = numbered(&name) {
            by_stem.add(&partitions, without_date(stem))?;
            series.entry((folders, stem.to_owned())).or_default().push(shard);
        }
        let words = split_words(&format!("{}/{name}", others.join("/")));
        if !words.is_empty() {
            by_words.add(&partitions, words)?;
        }
    }
    series.iter().try_for_each(|((folders, stem), shards)| {
        check_whole(&[folders.as_slice(), std::slice::from_ref(stem)].concat().join("/"), shards)
    })
}

/// The split of each partition. A column tells the rows of two partitions apart, so those may differ.
#[derive(Default)]
struct Splits(BTreeMap<Vec<String>, String>);

impl Splits {
    fn add(&mut self, partitions: &[String], split: String) -> Result<()> {
        let first = self.0.entry(partitions.into()).or_insert_with(|| split.clone());
        if *first == split {
            return Ok(());
        }
        Err(error!(
            InvalidArgument,
            "it has the splits {} and {}; name the folder of one, or its files and join those",
            Quoted(first),
            Quoted(&split)
        ))
    }
}

/// The stem of `STEM-00001-of-00003…`, with its number and its count. Some writers put a hash after that.
fn numbered(name: &str) -> Option<(&str, (u64, u64))> {
    let (before, after) = name.rsplit_once("-of-")?;
    let (stem, number) = before.split_at(before.trim_end_matches(is_digit).len());
    let count = after.split(|c| !is_digit(c)).next()?;
    Some((stem.trim_end_matches(['-', '_', '.']), (number.parse().ok()?, count.parse().ok()?)))
}

/// Each day's output may be a series of its own.
fn without_date(stem: &str) -> String {
    if stem.matches(is_digit).count() < DATE_DIGITS {
        stem.into()
    } else {
        stem.replace(is_digit, "#")
    }
}

fn split_words(path: &str) -> String {
    let path = path.to_ascii_lowercase();
    let words =
        path.split(|c: char| !c.is_alphanumeric()).map(|word| word.trim_end_matches(is_digit));
    let words: BTreeSet<_> = words.filter(|word| SPLIT_WORDS.contains(word)).collect();
    Vec::from_iter(words).join(" ")
}

fn check_whole(stem: &str, shards: &[(u64, u64)]) -> Result<()> {
    let (stem, &[(_, count), ..]) = (Quoted(stem), shards) else { return Ok(()) };
    let numbers: BTreeSet<_> = shards.iter().filter(|(_, own)| *own == count).collect();
    let len = shards.len();
    if numbers.len() < len || len as u64 > count {
        Err(error!(Malformed, "it has shards of two versions of {stem}; remove the stale ones"))
    } else if (len as u64) < count {
        Err(error!(
            Malformed,
            "it has only {len} of the {count} shards of {stem}; to take just those, name the files and join them"
        ))
    } else {
        Ok(())
    }
}

fn is_digit(c: char) -> bool {
    c.is_ascii_digit()
}
