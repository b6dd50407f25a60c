//! Which store a path is in.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;

use super::backend::PlainStore;
use super::{Disk, Location, Store, url};

/// The caller's own store has all paths. Without one, URLs are remote and the rest is on the disk.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stores {
    pub own: Option<Arc<dyn Store>>,
    pub disk: Disk,
    #[cfg(feature = "remote")]
    pub remote: super::Remote,
}

impl Stores {
    /// A file that can only be downloaded whole is cut off after more than `max_bytes`.
    #[cfg_attr(not(feature = "remote"), expect(unused_variables))]
    pub fn locate(&self, path: &Path, max_bytes: u64) -> Location {
        let own = self.own.as_deref().map(|store| store as &dyn Any);
        #[cfg(feature = "remote")]
        {
            if let Some(staging) = own.and_then(<dyn Any>::downcast_ref::<super::Staging>) {
                return Location::new(Arc::new(staging.clone()), path, None);
            }
            let for_url = Some(&self.remote).filter(|_| url::is_supported(path));
            if let Some(remote) = own.map_or(for_url, <dyn Any>::downcast_ref) {
                let remote = remote.downloading_at_most(max_bytes);
                let backend: Arc<dyn super::backend::Backend> = match url::is_on_the_hub(path) {
                    true => Arc::new(super::remote::Hub::new(remote)),
                    false => Arc::new(remote),
                };
                return Location::new(backend, path, None);
            }
        }
        match &self.own {
            Some(store) if !own.is_some_and(<dyn Any>::is::<Disk>) => {
                Location::new(Arc::new(PlainStore(Arc::clone(store))), path, None)
            }
            _ => {
                let is_in_a_folder =
                    path.is_relative() && !self.disk.is_dash(path) && !url::is_url(path);
                let base = is_in_a_folder.then(std::env::current_dir).and_then(Result::ok);
                Location::new(Arc::new(self.disk), path, base)
            }
        }
    }
}
