//! The bytes that an array's files take, which justify the elements that are read of it.

use super::files::ArrayFiles;
use crate::base::{Result, check_cancelled, to_usize};
use crate::bridge::chunked::array::LEAST_STORED_BYTES;
use crate::bridge::chunked::grid::{all_positions, pieces};
use crate::bridge::zarr::names::is_chunk_key;
use crate::store::cannot_be_listed;

/// How many files are tried where no folder can be listed.
const MAX_PROBES: usize = 1024;

/// The bytes of the array's files. It stops at `enough`.
pub(super) fn stored_bytes(array: &ArrayFiles, enough: usize) -> Result<usize> {
    // Links could make a few folders look like any number.
    const MAX_FOLDERS: usize = 1 << 20;
    let (mut bytes, mut due) = (0usize, vec![(array.marker.sibling(&array.path)?, 0)]);
    for _ in 0..MAX_FOLDERS {
        let Some((folder, depth)) = due.pop().filter(|_| bytes < enough) else { break };
        check_cancelled()?;
        // Chunks may have changed since the store was opened, so this listing must not be taken for their first versions.
        let folder = if folder.is_listed() { folder } else { folder.live() };
        let entries = match folder.list() {
            Err(error) if cannot_be_listed(&error) => return probed_bytes(array, enough),
            entries => entries?.unwrap_or_default(),
        };
        for entry in entries.iter().filter(|entry| is_chunk_key(&entry.name().to_string_lossy())) {
            match entry.version() {
                Some(version) => bytes = bytes.saturating_add(counted(version.len)),
                None if depth < array.description.shape.len() => {
                    due.push((folder.child(entry.name()), depth + 1))
                }
                None => {}
            }
        }
    }
    Ok(bytes)
}

/// As [`stored_bytes`], from the first few files, where no folder can be listed.
fn probed_bytes(array: &ArrayFiles, enough: usize) -> Result<usize> {
    let axes = all_positions(&array.description.shape, array.description.file_shape());
    let mut bytes = 0usize;
    for piece in pieces(&axes).take(MAX_PROBES) {
        if let Some(file) = array.file(&piece.corner)? {
            bytes = bytes.saturating_add(counted(file.len()));
        }
        if bytes >= enough {
            break;
        }
    }
    Ok(bytes)
}

fn counted(file_len: u64) -> usize {
    to_usize(file_len).max(LEAST_STORED_BYTES)
}
