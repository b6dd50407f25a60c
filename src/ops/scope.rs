//! How much of an input one output has.

use std::ops::Range;

#[derive(Clone)]
pub(crate) enum Scope {
    Whole,
    /// A table in a folder, whose parts will each be written by themselves. Its plan only checks the options.
    Folder,
    /// One file of a folder, or some of its rows. An option that fits nothing here may fit another part.
    Part {
        /// The rows of the parts before it, and of all parts. A slice counts the rows of the whole table.
        among: Option<[usize; 2]>,
        /// The rows to write, unless that is all.
        piece: Option<Range<usize>>,
    },
}
