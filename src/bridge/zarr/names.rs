//! The names of a store's files.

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

/// The paths of the groups above a path, the nearest first and without the root.
pub(super) fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(end, _)| path.split_at(end).0)
}

/// The path, within its array, of the file that has these numbers along the axes.
pub(super) fn chunk_key(
    has_prefix: bool,
    numbers: impl Iterator<Item = usize>,
    separator: &str,
) -> String {
    let mut parts = Vec::from_iter(has_prefix.then(|| "c".to_owned()));
    parts.extend(numbers.map(|number| number.to_string()));
    if parts.is_empty() { "0".into() } else { parts.join(separator) }
}

/// Whether a path within an array is a chunk's in any of the encodings: `c/0/1`, `c.0.1`, `0/1` or `0.1`.
pub(super) fn is_chunk_key(key: &str) -> bool {
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let mut parts = key.split(['/', '\\', '.']).peekable();
    parts.next_if_eq(&"c");
    parts.all(is_number)
}
