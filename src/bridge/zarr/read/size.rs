//! How much of an array may be read. A few bytes can claim any number of fill values, so what is taken must
//! be justified by the files that are there, or else counts as an expansion.

use std::sync::Mutex;

use super::chunks::Array;
use crate::base::{Expansion, Result, check_interrupt, to_usize};
use crate::bridge::zarr::grid::{Positions, chunk_count, pieces};
use crate::store::{Location, locked};

/// A stored byte justifies this many.
pub(super) const INFLATION: usize = 4096;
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
        let justified = stored_bytes(array, cost.div_ceil(INFLATION))?.saturating_mul(INFLATION);
        expansion.add(justified.max(*allowed), cost)?;
    }
    *allowed = cost;
    Ok(())
}

/// The bytes of the array's files. It stops at `enough`.
fn stored_bytes(array: &Array, enough: usize) -> Result<usize> {
    let (marker, mut bytes) = (&array.files.marker, 0usize);
    let mut add = |len: u64| {
        bytes = bytes.saturating_add(to_usize(len).max(LEAST_FILE_BYTES));
        check_interrupt().map(|()| bytes >= enough)
    };
    let folder = marker.with_name(&array.files.path);
    let is_chunk = |file: &Location| {
        file.name().starts_with(|first: char| first == 'c' || first.is_ascii_digit())
    };
    let mut due = vec![(folder.clone(), 0)];
    if folder.folders().is_err() {
        due.clear();
        let description = &array.description;
        let block = description.shards.first().map_or(&description.chunks, |shards| &shards.block);
        let axes = Vec::from_iter(
            description.shape.iter().zip(&block.shape).map(|(len, own)| Positions::all(*len, *own)),
        );
        for piece in pieces(&axes).take(MAX_PROBES) {
            let file = marker.find_sibling(&array.files.key(description, &piece.corner))?;
            if file.map(|file| add(file.len())).transpose()? == Some(true) {
                break;
            }
        }
    }
    // Links could make a few folders look like any number.
    let mut folders_left = 1usize << 20;
    'listing: while let Some((folder, depth)) = due.pop().filter(|_| folders_left > 0) {
        folders_left -= 1;
        for file in folder.list()?.into_iter().flatten().filter(is_chunk) {
            if add(file.open()?.len())? {
                break 'listing;
            }
        }
        if depth < array.description.shape.len() {
            due.extend(
                folder.folders()?.into_iter().filter(is_chunk).map(|folder| (folder, depth + 1)),
            );
        }
    }
    Ok(bytes)
}
