//! What a Zarr store or an HDF5 file has besides its tensors, which a store that is written from it keeps.

use std::collections::BTreeMap;

use super::Element;
use super::json::Object;
use crate::base::{PerAxis, WarningKind, Warnings};
use crate::dtype::DType;
use crate::kernels::number::Real;
use crate::tensor::Entry;

/// Each group's attributes, by its path. The root's is empty.
pub(in crate::bridge) struct StoredGroups {
    pub attributes: BTreeMap<String, Object>,
    /// The paths of all the store's arrays, also of those that are not selected.
    pub arrays: Vec<String>,
}

impl StoredGroups {
    /// Only the root's attributes are metadata.
    pub fn warn_of_inner_attributes(&self, warnings: &mut Warnings) {
        for (path, attributes) in self.attributes.iter().filter(|(path, _)| !path.is_empty()) {
            let keys = attributes.keys().map(|key| format!("{path}/{key}"));
            warnings.add_about(WarningKind::InputMetadataLeftOut, keys);
        }
    }
}

/// An array as it was read. Its tensor may since have been sliced, cast or renamed.
pub(in crate::bridge) struct StoredArray {
    pub path: String,
    pub dtype: DType,
    /// Whether its elements were strings of one byte, as NetCDF's chars are.
    pub has_chars: bool,
    pub shape: PerAxis<usize>,
    /// An axis without a name has an empty one.
    pub dim_names: Vec<String>,
    pub attributes: Object,
    pub fill: Vec<u8>,
    /// Whether the fill value also marks what is missing.
    pub fill_is_mark: bool,
    /// HDF5's are not kept, since most are too small to be files.
    pub chunks: Option<PerAxis<usize>>,
    pub shards: Option<PerAxis<usize>>,
    /// Whether version 2 had a folder for each number of a chunk's key.
    pub has_nested_keys: bool,
}

impl StoredArray {
    pub fn new(
        path: &str,
        entry: &Entry,
        element: Element,
        attributes: Object,
        fill: &[u8],
    ) -> Self {
        let fill_is_mark = Real::of(entry.dtype).is_some_and(|real| {
            let (fill, marks) = (real.read(fill), entry.meaning().marks().unwrap_or_default());
            marks.into_iter().any(|mark| real.value(mark).as_f64() == fill.as_f64())
        });
        Self {
            path: path.into(),
            dtype: entry.dtype,
            has_chars: (element.dtype, element.width) == (DType::Binary, Some(1)),
            shape: entry.shape().into(),
            dim_names: entry.dim_names().map(|name| name.unwrap_or_default().into()).collect(),
            attributes,
            fill: fill.into(),
            fill_is_mark,
            chunks: None,
            shards: None,
            has_nested_keys: false,
        }
    }

    /// Whether it had one axis, and was named after it.
    pub fn was_coordinate(&self) -> bool {
        matches!(&self.dim_names[..], [only] if self.path.rsplit('/').next() == Some(only))
    }

    pub fn len_of(&self, axis: &str) -> Option<usize> {
        self.shape.get(self.dim_names.iter().position(|name| name == axis)?).copied()
    }
}
