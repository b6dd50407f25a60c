//! What the names in a folder tell, and their order.

use std::ffi::OsStr;

use crate::base::natural_key;
use crate::store::Location;

/// A partition's key may start with an underscore, as in Spark, and so do a camera's images and each file of a
/// distributed checkpoint.
pub(in crate::io::files) fn is_hidden(name: &OsStr) -> bool {
    let text = name.to_string_lossy();
    let is_input = || [".distcp", ".png", ".PNG"].iter().any(|end| text.ends_with(end));
    text.starts_with('.') || (text.starts_with('_') && !is_partition(name) && !is_input())
}

pub(in crate::io::files) fn is_partition(name: impl AsRef<OsStr>) -> bool {
    name.as_ref().as_encoded_bytes().contains(&b'=')
}

pub(super) fn folders_between(folder: &Location, file: &Location) -> Vec<String> {
    let between = file.path_below(folder).parent();
    between.into_iter().flatten().map(|name| name.to_string_lossy().into()).collect()
}

/// Sorts by the paths below the folder, with `part-2` before `part-10`.
pub(super) fn sort(files: &mut [Location], folder: &Location) {
    let key = |name: &OsStr| (natural_key(&name.to_string_lossy()), name.to_owned());
    files.sort_by_cached_key(|file| Vec::from_iter(file.path_below(folder).iter().map(key)));
}
