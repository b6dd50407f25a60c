//! The versions of an input's files, for a job whose tasks each open it.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::{changed, locked};

/// The version in which each file was first opened, by its path. Its clones share their entries.
#[derive(Clone, Default)]
pub struct Versions(Arc<Mutex<BTreeMap<String, String>>>);

impl Versions {
    /// Each path with its version. Another process can take them with `from`.
    pub fn entries(&self) -> BTreeMap<String, String> {
        locked(&self.0).clone()
    }

    pub(super) fn check(&self, path: &Path, version: String) -> io::Result<()> {
        let mut all = locked(&self.0);
        let first = all.entry(path.to_string_lossy().into()).or_insert_with(|| version.clone());
        if *first == version { Ok(()) } else { Err(changed()) }
    }
}

impl From<BTreeMap<String, String>> for Versions {
    fn from(entries: BTreeMap<String, String>) -> Self {
        Self(Arc::new(entries.into()))
    }
}

/// A path may have a secret.
impl std::fmt::Debug for Versions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Versions").finish_non_exhaustive()
    }
}
