//! From the paths that a caller names to the inputs that they stand for.

use std::path::Path;

use super::detect::{by_name, candidates};
use super::inputs::Pending;
use super::{OpenOptions, folder};
use crate::base::{Result, Warnings};
use crate::io::Format;
use crate::store::{Ahead, Entries, Location, refuse_marked};

/// What a path leads to.
pub(super) enum Found {
    File,
    /// A folder that is one input, by this file in it.
    Marker(Location),
    Folder(Entries),
}

impl OpenOptions {
    /// The files of one folder share a snapshot, so that they are of one version together.
    pub(super) fn named(&self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<Location> {
        let mut named = Vec::<Location>::new();
        for path in paths {
            let path = path.as_ref();
            let is_beside = |last: &&Location| {
                last.path().parent() == path.parent() && !last.is_dash() && path != Path::new("-")
            };
            named.push(match named.last().filter(is_beside) {
                Some(last) => last.at(path.into()),
                None => self.location(path),
            });
        }
        named
    }

    pub(super) fn inputs(&self, named: &[Location]) -> Result<Vec<Pending>> {
        let _entered = self.decode.resources.enter();
        refuse_unfinished_parts(named)?;
        let mut named = named.to_vec();
        for shards in Format::ALL.iter().filter_map(|format| format.spec().shards.as_ref()) {
            named = (shards.inputs_of_named)(named)?;
        }
        let stated = self.format;
        let findings = Ahead::each(&named, move |path| find(path, stated));
        let mut inputs = Vec::new();
        for (path, found) in named.iter().zip(findings) {
            match found.map_err(|error| path.locate(error))? {
                Found::File => inputs.push(Pending::File(path.clone(), Warnings::default())),
                Found::Marker(marker) => inputs.push(Pending::Marked(path.clone(), marker)),
                Found::Folder(entries) => inputs.extend(
                    folder::inputs(path, entries, self).map_err(|error| path.locate(error))?,
                ),
            }
        }
        Ok(inputs)
    }
}

pub(super) fn find(path: &Location, stated: Option<Format>) -> Result<Found> {
    // The marker is tried first, since listing a Zarr store may take long, and a web server can't do it at all.
    if let Some(format) = stated.or_else(|| by_name(path))
        && !format.spec().markers().contains(&path.name().as_str())
    {
        for marker in format.spec().markers().iter().map(|name| path.child(name)) {
            if marker.exists()? {
                return Ok(Found::Marker(marker));
            }
        }
    }
    let Some(entries) = path.list_or_pin()? else { return Ok(Found::File) };
    let mut markers = candidates(stated).flat_map(|format| format.spec().markers());
    Ok(match markers.find(|name| entries.iter().any(|entry| entry.name() == **name)) {
        Some(marker) => Found::Marker(path.child(marker)),
        None => Found::Folder(entries),
    })
}

/// A shell's pattern may name the shards or the parts of an output whose commit is unfinished.
fn refuse_unfinished_parts(named: &[Location]) -> Result<()> {
    let is_part =
        |file: &&Location| file.name().starts_with("part-") || file.name().contains("-of-");
    for files in named.chunk_by(|a, b| a.path().parent() == b.path().parent()) {
        let parts = Vec::from_iter(files.iter().filter(is_part));
        if let [first, _, ..] = parts.as_slice() {
            let folder = first.parent();
            let is_named = |output: &str| {
                let stem = output.rsplit_once('.').map_or(output, |(stem, _)| stem);
                parts.iter().any(|part| part.name().starts_with(stem))
            };
            let entries = folder.list_if_allowed();
            entries
                .and_then(|entries| refuse_marked(&entries, is_named))
                .map_err(|error| first.locate(error))?;
        }
    }
    Ok(())
}
