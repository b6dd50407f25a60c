//! Which store a path is in.

use std::path::Path;
use std::sync::Arc;

use super::{Disk, Location, Store};

/// The caller's own store has all paths. Without one, URLs are remote and the rest is on the disk.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stores {
    pub own: Option<Arc<dyn Store>>,
    pub disk: Disk,
    #[cfg(feature = "remote")]
    pub remote: super::Remote,
}

impl Stores {
    pub fn for_writing(&self, path: &Path) -> Location {
        #[cfg(feature = "remote")]
        if self.is_remote(path) {
            return Location::new(Arc::new(self.remote.clone()), path);
        }
        Location::new(self.own.clone().unwrap_or_else(|| Arc::new(self.disk)), path)
    }

    /// A file that can only be downloaded whole is cut off after more than `max_bytes`.
    #[cfg_attr(not(feature = "remote"), expect(unused_variables))]
    pub fn for_reading(&self, path: &Path, max_bytes: u64) -> Location {
        #[cfg(feature = "remote")]
        if self.is_remote(path) {
            return Location::new(Arc::new(self.remote.snapshot(max_bytes)), path);
        }
        self.for_writing(path)
    }

    #[cfg(feature = "remote")]
    fn is_remote(&self, path: &Path) -> bool {
        self.own.is_none() && super::url::is_supported(path)
    }
}
