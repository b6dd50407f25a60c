//! Where a tensor came from, for its errors and for the output that it goes to.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use super::LazyTensor;
use crate::base::{Error, Remedy, Result, Warnings, error};
use crate::store::Location;

/// Where a tensor came from.
#[derive(Clone, Default)]
pub(crate) struct Origin {
    pub file: Option<Arc<str>>,
    pub is_remote: bool,
    pub index: usize,
    pub name: Option<Arc<str>>,
    /// The place of its selector among those that the caller has given.
    pub selected: Option<usize>,
    pub file_metadata: Option<Arc<crate::tensor::Metadata>>,
    /// Whether its format has no place for a tensor's own metadata.
    pub lacks_metadata: bool,
    /// Whether in its format, the axes of one name in a group are one axis.
    pub shares_axes: bool,
    pub input: Option<Arc<OpenedInput>>,
    /// Set if the tensor is from a log of messages.
    pub unevenness: Option<Unevenness>,
}

/// Why the messages of a log can't be stacked. All its tensors share this, since the reader may find the reason only
/// in a later message.
#[derive(Clone, Default)]
pub(crate) struct Unevenness(Arc<OnceLock<(String, Remedy)>>);

impl Unevenness {
    pub fn note(&self, reason: String, remedy: Remedy) {
        self.0.get_or_init(|| (reason, remedy));
    }

    pub fn is_found(&self) -> bool {
        self.0.get().is_some()
    }

    pub fn is_of_same_log(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn check(&self, file: Option<&str>) -> Result<()> {
        let Some((reason, remedy)) = self.0.get() else { return Ok(()) };
        Err(error!(InvalidArgument, "{reason}").with_remedy(*remedy).in_file(file))
    }
}

/// What an output must know of an input before it takes the place of any of that input's files.
#[derive(Clone)]
pub(crate) struct OpenedInput {
    pub location: Location,
    /// The relative paths of the files that it names.
    pub siblings: BTreeSet<String>,
    /// What it has that no output can hold, such as a model's graph.
    pub unread: Option<&'static str>,
    /// The warnings from opening it.
    pub warnings: Warnings,
}

impl LazyTensor<'_> {
    pub(crate) fn origin(&self) -> Option<&Arc<Origin>> {
        self.origin.as_ref()
    }

    pub(crate) fn with_origin(self, origin: Option<Arc<Origin>>) -> Self {
        Self { origin, ..self }
    }

    /// Says in the error which tensor of which file this is, if it came from one.
    pub(crate) fn locate(&self, error: Error) -> Error {
        match &self.origin {
            Some(origin) if !error.has_file() => error
                .in_tensor(origin.index, origin.name.as_deref())
                .in_file(origin.file.as_deref()),
            _ => error,
        }
    }

    /// As [`locate`](Self::locate), but a tensor that came from no file is named by this index.
    pub(crate) fn locate_as(&self, index: usize, error: Error) -> Error {
        let error = self.locate(error);
        if error.has_file() { error } else { error.in_tensor(index, self.name()) }
    }

    /// As [`locate_as`](Self::locate_as), but a failed write or a cancellation is not the tensor's fault.
    pub(crate) fn locate_refusal(&self, index: usize, error: Error) -> Error {
        if error.is_failed_work() { error } else { self.locate_as(index, error) }
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.origin.as_ref().is_some_and(|origin| origin.is_remote)
    }
}
