//! What a store has besides its tensors, which a store that is written from it keeps.

use std::collections::BTreeMap;

use super::json::Object;
use crate::base::PerAxis;
use crate::dtype::DType;

/// Each group's attributes, by its path. The root's is empty.
pub(super) struct StoredGroups {
    pub attributes: BTreeMap<String, Object>,
    /// The paths of all the store's arrays, also of those that are not selected.
    pub arrays: Vec<String>,
}

/// An array as it was read. Its tensor may since have been sliced, cast or renamed.
pub(super) struct StoredArray {
    pub path: String,
    pub dtype: DType,
    pub shape: PerAxis<usize>,
    /// An axis without a name has an empty one.
    pub dim_names: Vec<String>,
    pub attributes: Object,
    pub fill: Vec<u8>,
    /// Whether the fill value also marks what is missing.
    pub fill_is_mark: bool,
    pub chunks: PerAxis<usize>,
    pub shards: Option<PerAxis<usize>>,
    /// Whether version 2 had a folder for each number of a chunk's key.
    pub has_nested_keys: bool,
}

impl StoredArray {
    /// Whether it had one axis, and was named after it.
    pub fn was_coordinate(&self) -> bool {
        matches!(&self.dim_names[..], [only] if self.path.rsplit('/').next() == Some(only))
    }

    pub fn len_of(&self, axis: &str) -> Option<usize> {
        self.shape.get(self.dim_names.iter().position(|name| name == axis)?).copied()
    }
}
