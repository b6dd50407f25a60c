//! How a format tells which files belong together.

use crate::base::{Limits, Result};
use crate::store::Location;

pub(crate) struct Shards {
    /// Whether a file of this name lists the others. It is then of this format, and is never an output.
    pub is_index: fn(&str) -> bool,
    /// What a folder with files of these names stands for, if the format's tools have saved it.
    pub saved_folder: fn(&Location, &[String], &Limits) -> Result<Option<SavedFolder>>,
    /// The inputs that any other folder stands for, from its files of this format.
    pub inputs_of_folder: fn(Vec<Location>) -> Result<Vec<Location>>,
    /// The same for files of any formats that were named one by one.
    pub inputs_of_named: fn(Vec<Location>) -> Result<Vec<Location>>,
    /// Whether the format's writer can split its output into shards.
    pub are_written: bool,
}

impl Shards {
    /// Each file stands for itself.
    pub const DEFAULTS: Self = Self {
        is_index: |_| false,
        saved_folder: |_, _, _| Ok(None),
        inputs_of_folder: Ok,
        inputs_of_named: Ok,
        are_written: false,
    };
}

/// A checkpoint or a dataset.
pub(crate) struct SavedFolder {
    pub inputs: Vec<Location>,
    /// The files that those name, or that the tool keeps beside them.
    pub accounted: Vec<Location>,
}
