//! Where symbolic links lead.

use std::io;
use std::path::{Path, PathBuf};

use super::unless_missing;
use crate::base::{Remedy, error};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// The path, and each that it leads to as a symbolic link. The last need not exist.
pub(super) fn chain(path: &Path) -> io::Result<Vec<PathBuf>> {
    let next = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let paths: Vec<_> =
        std::iter::successors(Some(std::path::absolute(path)?), next).take(MAX_LINKS + 1).collect();
    if paths.len() > MAX_LINKS {
        return Err(io::Error::other("too many levels of symbolic links"));
    }
    Ok(paths)
}

/// Where the path's links end.
pub(super) fn end(path: &Path) -> io::Result<PathBuf> {
    Ok(chain(path)?.pop().unwrap_or_default())
}

/// Whether the path is only another name of something that is open already.
pub(super) fn is_descriptor(path: &Path) -> bool {
    let is_in_fd = path.parent().is_some_and(|folder| folder.ends_with("fd"));
    path == Path::new("/dev/stdin")
        || (is_in_fd && (path.starts_with("/dev") || path.starts_with("/proc")))
}

/// Where a path that `input` names ends, if that is in the input's folder or below. If the input is a
/// link itself, as in the Hugging Face cache, it may also end right beside the input's own end.
pub(super) fn confined(input: &Path, path: &Path) -> io::Result<PathBuf> {
    let Some(end) = unless_missing(path.canonicalize())? else { return Ok(path.into()) };
    let folder = std::path::absolute(input)?.with_file_name("").canonicalize()?;
    if end.starts_with(folder) || end.parent() == input.canonicalize()?.parent() {
        return Ok(end);
    }
    let error = error!(Unsupported, "it is a symbolic link that leaves the input's folder");
    Err(error.with_remedy(Remedy::FollowLinks).into())
}
