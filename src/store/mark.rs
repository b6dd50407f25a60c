//! The file that marks an output of several files as unfinished.
//!
//! Readers refuse a marked output. The next writer takes the mark as its permission to replace what is there.

use std::collections::BTreeSet;
use std::fmt;
use std::io;

use super::{ListEntry, Location, is_denied};
use crate::base::{Quoted, Result, error};

/// The name of a whole folder's mark. That of a checkpoint is its own name with the suffix.
pub(crate) const FOLDER_MARK: &str = "_unfinished";
pub(crate) const MARK_SUFFIX: &str = ".unfinished";

const HEADING: &str =
    "tensorwire has not finished writing here. To mend that, run the same command again.";
const MAX_BYTES: u64 = 1 << 30;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Mark {
    /// It is different for each commit.
    pub writer: String,
    /// Whether the writer puts its files in place as it makes them, which may go on for hours.
    pub is_streaming: bool,
    /// The files that this and earlier unfinished commits may have added, by their relative paths.
    pub added: BTreeSet<String>,
    /// The files of the last whole output that those commits may have removed or replaced.
    pub removed: BTreeSet<String>,
}

impl Mark {
    /// Gives `None` if there is none, or only an empty one.
    pub fn read(file: &Location) -> Result<Option<Self>> {
        let Some(blob) = file.backend.open(&file.absolute())?.filter(|blob| blob.len() > 0) else {
            return Ok(None);
        };
        let text =
            super::Region::of_blob(blob.clone()).slice(0, blob.len().min(MAX_BYTES))?.load()?;
        let text = String::from_utf8_lossy(text.bytes());
        let mut lines = text.lines();
        if lines.next() != Some(HEADING) {
            return Err(error!(
                InvalidArgument,
                "{} is in the way, and is not ours",
                Quoted(&file.name())
            ));
        }
        let mut mark = Self::default();
        for (key, value) in lines.filter_map(|line| line.split_once(' ')) {
            match key {
                "writer" => mark.writer = value.into(),
                "streaming" => mark.is_streaming = value == "true",
                "adds" => _ = mark.added.insert(value.into()),
                "removes" => _ = mark.removed.insert(value.into()),
                _ => {}
            }
        }
        Ok(Some(mark))
    }

    /// As [`read`](Self::read). Someone who may write but not read sees none.
    pub fn read_if_allowed(file: &Location) -> Result<Option<Self>> {
        match Self::read(file) {
            Err(error) if error.io_error().is_some_and(is_denied) => Ok(None),
            mark => mark,
        }
    }

    /// Someone who may only add objects to a bucket empties the mark instead.
    pub fn clear(file: &Location) -> io::Result<()> {
        match file.backend.remove(&[file.absolute().into()]) {
            Err(error) if is_denied(&error) && file.is_remote() => file.put(&[]),
            outcome => outcome,
        }
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEADING}\nwriter {}\nstreaming {}", self.writer, self.is_streaming)?;
        for (key, names) in [("adds", &self.added), ("removes", &self.removed)] {
            for name in names.iter().filter(|name| !name.contains(char::is_control)) {
                writeln!(f, "{key} {name}")?;
            }
        }
        Ok(())
    }
}

/// Whether this entry of a folder is any output's mark, or was one.
pub(crate) fn is_mark(entry: &ListEntry) -> bool {
    let name = entry.name().to_string_lossy();
    entry.version().is_some() && (name == FOLDER_MARK || name.ends_with(MARK_SUFFIX))
}

/// Refuses a folder that is marked as a whole, or that has the mark of an output whose name `concerns` us.
pub(crate) fn refuse_marked(entries: &[ListEntry], concerns: impl Fn(&str) -> bool) -> Result<()> {
    let is_set = |entry: &&ListEntry| entry.version().is_some_and(|version| version.len > 0);
    for mark in entries.iter().filter(|entry| is_mark(entry)).filter(is_set) {
        let name = mark.name().to_string_lossy();
        if name.strip_suffix(MARK_SUFFIX).is_none_or(&concerns) {
            return Err(error!(
                Truncated,
                "it is being written, or its writing has failed, as {} says; write it again",
                Quoted(&name)
            ));
        }
    }
    Ok(())
}
