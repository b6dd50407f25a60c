//! The text that goes with a tensor: its dimension names, its name and its metadata.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::base::{Columns, PerAxis, Rest};

/// Metadata keys that start with this are ours.
pub(crate) const RESERVED_PREFIX: &str = "tensorwire:";

/// More than a metadata entry takes in a header, besides its text.
pub(crate) const ENTRY_OVERHEAD: usize = 48;
/// The most labels to give a FlatBuffers builder, which panics at 2 GiB.
pub(crate) const MAX_FLATBUFFER_TEXT: usize = 1 << 30;

pub(crate) type Metadata = BTreeMap<String, String>;

/// About the bytes that it takes in a header.
#[inline]
pub(crate) fn metadata_bytes(metadata: &Metadata) -> usize {
    metadata.iter().map(|(key, value)| ENTRY_OVERHEAD + key.len() + value.len()).sum()
}

/// An input's metadata, less our own keys. Of two equal keys, the later wins.
pub(crate) fn metadata_of(
    entries: impl Iterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) -> Option<Arc<Metadata>> {
    let mut metadata = Metadata::new();
    for (key, value) in entries.filter(|(key, _)| !key.as_ref().starts_with(RESERVED_PREFIX)) {
        metadata.insert(key.as_ref().to_owned(), value.as_ref().to_owned());
    }
    (!metadata.is_empty()).then(|| Arc::new(metadata))
}

#[derive(Clone, Default)]
pub(crate) struct Labels {
    pub dim_names: DimNames,
    /// It is `None` rather than empty.
    pub name: Option<Arc<str>>,
    /// It is `None` rather than empty. All the tensors of a file may share it.
    pub metadata: Option<Arc<Metadata>>,
    /// Whether the metadata is that of the file which the tensor came from, and not its own.
    pub is_files_metadata: bool,
    /// What the tensor was in the table that it came from. It is no part of the tensor's value.
    pub column: Option<WasColumn>,
    /// How its format had stored it, such as in which chunks. That is no part of its value either.
    pub rest: Option<Rest>,
}

#[derive(Clone, Copy)]
pub(crate) struct WasColumn {
    pub style: Columns,
    /// The table's rows, if they were the tensor's first axis.
    pub rows: Option<usize>,
}

impl Labels {
    pub fn set_name(&mut self, name: Option<&str>) {
        self.name = name.filter(|name| !name.is_empty()).map(Arc::from);
    }

    pub fn set_metadata(
        &mut self,
        entries: impl Iterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) {
        self.metadata = metadata_of(entries);
    }

    /// The form that a tensor keeps, in which no labels cost no allocation.
    #[inline]
    pub fn shared(self) -> Option<Arc<Self>> {
        let any = !self.dim_names.is_empty()
            || self.name.is_some()
            || self.metadata.is_some()
            || self.column.is_some()
            || self.rest.is_some();
        any.then(|| Arc::new(self))
    }
}

/// The names of the axes, end to end in one string. An empty name is none.
#[derive(Clone, Default)]
pub(crate) struct DimNames {
    text: String,
    ends: PerAxis<usize>,
}

impl DimNames {
    #[inline]
    pub fn push(&mut self, name: &str) {
        if self.text.is_empty() && !name.is_empty() {
            // Room for the usual names spares growing twice.
            self.text.reserve(48);
        }
        self.text.push_str(name);
        self.ends.push(self.text.len());
    }

    #[inline]
    pub fn get(&self, axis: usize) -> Option<&str> {
        let start = axis.checked_sub(1).map_or(Some(&0), |before| self.ends.get(before))?;
        self.text.get(*start..*self.ends.get(axis)?).filter(|name| !name.is_empty())
    }

    /// The number of axes that were pushed.
    pub fn axes(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn byte_len(&self) -> usize {
        self.text.len()
    }

    /// Whether no axis has a name.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }
}

impl<S: AsRef<str>> FromIterator<S> for DimNames {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        let mut all = Self::default();
        names.into_iter().for_each(|name| all.push(name.as_ref()));
        all
    }
}
