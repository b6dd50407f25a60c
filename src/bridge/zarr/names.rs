//! The names of a store's files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// What describes an array or a group, in version 3 and in version 2.
pub(super) const NODE: &str = "zarr.json";
pub(super) const ARRAY_2: &str = ".zarray";
pub(super) const GROUP_2: &str = ".zgroup";
pub(super) const ATTRIBUTES_2: &str = ".zattrs";
pub(super) const CONSOLIDATED_2: &str = ".zmetadata";

pub(super) const MARKERS: &[&str] = &[NODE, ARRAY_2, GROUP_2];
/// All but chunks. The last four are those of older versions of netCDF-C.
pub(super) const DOCUMENTS: &[&str] = &[
    NODE,
    ARRAY_2,
    GROUP_2,
    ATTRIBUTES_2,
    CONSOLIDATED_2,
    ".nczarr",
    ".nczgroup",
    ".nczarray",
    ".nczattr",
];

pub(super) fn below(path: &str, name: &str) -> String {
    if path.is_empty() { name.into() } else { format!("{path}/{name}") }
}

/// Whether a path within an array is a chunk's in any of the encodings: `c/0/1`, `c.0.1`, `0/1` or `0.1`.
pub(super) fn is_chunk_key(key: &str) -> bool {
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let mut parts = key.split(['/', '\\', '.']).peekable();
    parts.next_if_eq(&"c");
    parts.all(is_number)
}

/// See [`FolderRules::foreign_file`](crate::store::FolderRules::foreign_file).
pub(super) fn foreign_file(files: &[&Path], is_unfinished: bool) -> Option<PathBuf> {
    let describes_array = |file: &&&Path| file.ends_with(NODE) || file.ends_with(ARRAY_2);
    let arrays: HashSet<&Path> =
        files.iter().filter(describes_array).filter_map(|file| file.parent()).collect();
    let is_own = |file: &Path| {
        let is_chunk_of = |folder: &Path| {
            (is_unfinished || arrays.contains(folder))
                && file.strip_prefix(folder).is_ok_and(|key| is_chunk_key(&key.to_string_lossy()))
        };
        // zarr-python leaves such a file if it is killed.
        let is_partial = file.extension().is_some_and(|extension| extension == "partial");
        DOCUMENTS.iter().any(|name| file.ends_with(name))
            || is_partial
            || file.ancestors().skip(1).any(is_chunk_of)
    };
    files.iter().find(|file| !is_own(file)).map(PathBuf::from)
}
