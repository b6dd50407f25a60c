//! How much of an array may be read. A few bytes can claim any number of fill values, so what is taken must
//! be justified by the files that are there, or else counts as an expansion.

use std::sync::Mutex;

use super::chunks::Array;
use crate::base::{Expansion, Result, check_cancelled, to_usize};
use crate::bridge::zarr::grid::{Positions, chunk_count, pieces};
use crate::bridge::zarr::names::is_chunk_key;
use crate::store::{cannot_be_listed, locked};

/// A file counts for at least this many stored bytes, as it does on a disk.
pub(super) const LEAST_FILE_BYTES: usize = 4096;
/// Looking for a chunk takes about as long as making this many bytes.
const LOOKUP_BYTES: usize = 16 << 10;
/// How many files are tried where no folder can be listed.
const MAX_PROBES: usize = 1024;

pub(super) struct Allowance {
    expansion: Expansion,
    /// The most that has been allowed. Each slice of an array may take that much anew.
    allowed: Mutex<usize>,
}

impl Allowance {
    pub fn new(expansion: Expansion) -> Self {
        Self { expansion, allowed: Mutex::new(0) }
    }
}

/// Refuses a box that is past the limits.
pub(super) fn check(array: &Array, axes: &[Positions]) -> Result<()> {
    let (description, Allowance { expansion, allowed }) = (&array.description, &array.allowance);
    let width =
        description.element.dtype.width().unwrap_or(array.chunk.width() + description.fill.len());
    let bytes = axes.iter().fold(width, |bytes, axis| bytes.saturating_mul(axis.len));
    array.limits.check_tensor(bytes)?;
    let cost = bytes.max(chunk_count(axes).saturating_mul(LOOKUP_BYTES));
    let mut allowed = locked(allowed);
    let Some(more @ 1..) = cost.checked_sub(*allowed) else { return Ok(()) };
    if expansion.is_ample_for(more) {
        expansion.add(0, more)?;
    } else {
        let enough = cost.div_ceil(array.limits.justified_by(1));
        let justified =
            array.limits.justified_by(stored_bytes(array, enough)?.min(array.most_bytes));
        expansion.add(justified.max(*allowed), cost)?;
    }
    *allowed = cost;
    Ok(())
}

/// The bytes of the array's files. It stops at `enough`.
fn stored_bytes(array: &Array, enough: usize) -> Result<usize> {
    // Links could make a few folders look like any number.
    const MAX_FOLDERS: usize = 1 << 20;
    let (mut bytes, mut due) = (0usize, vec![(array.files.marker.sibling(&array.files.path)?, 0)]);
    for _ in 0..MAX_FOLDERS {
        let Some((folder, depth)) = due.pop().filter(|_| bytes < enough) else { break };
        check_cancelled()?;
        // A listing that is this late must not fix any chunk's version.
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
fn probed_bytes(array: &Array, enough: usize) -> Result<usize> {
    let description = &array.description;
    let block = description.shards.first().map_or(&description.chunks, |shards| &shards.block);
    let axes =
        description.shape.iter().zip(&block.shape).map(|(len, own)| Positions::all(*len, *own));
    let mut bytes = 0usize;
    for piece in pieces(&Vec::from_iter(axes)).take(MAX_PROBES) {
        if let Some(file) = array.files.file(description, &piece.corner)? {
            bytes = bytes.saturating_add(counted(file.len()));
        }
        if bytes >= enough {
            break;
        }
    }
    Ok(bytes)
}

fn counted(file_len: u64) -> usize {
    to_usize(file_len).max(LEAST_FILE_BYTES)
}
