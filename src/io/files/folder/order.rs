//! The order of a folder's files.

use crate::base::natural_key;
use crate::store::Location;

/// By their paths below the folder, with `part-2` before `part-10`.
pub(super) fn sort(files: &mut [Location], folder: &Location) {
    files.sort_by_cached_key(|file| {
        let below = file.path().strip_prefix(folder.path()).unwrap_or(file.path());
        Vec::from_iter(
            below.iter().map(|name| (natural_key(&name.to_string_lossy()), name.to_owned())),
        )
    });
}
