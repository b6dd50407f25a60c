//! A store in a zip, whose members are its files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use crate::base::{Limits, Result, error, to_usize};
use crate::bridge::zarr::names::MARKERS;
use crate::bridge::zip::Zip;
use crate::store::{Blob, ListEntry, Location, NewBlob, Region, Store};

/// The file that marks the store, which is all of the zip or lies in its only folder.
pub(super) fn marker(zip: Region<'static>, limits: Limits) -> Result<Location> {
    let zip = Zip::open_appended(zip, &limits)?;
    let members = zip.files()?.into_iter().map(|file| (PathBuf::from(file.name), file.index));
    let members = BTreeMap::from_iter(members);
    let first_folder = members.keys().next().and_then(|path| path.iter().next()).map(Path::new);
    let only_folder =
        first_folder.filter(|folder| members.keys().all(|path| path.starts_with(folder)));
    let roots = [Path::new("")].into_iter().chain(only_folder);
    let marker = roots
        .flat_map(|root| MARKERS.iter().map(|name| root.join(name)))
        .find(|path| members.contains_key(path))
        .ok_or_else(|| error!(Unsupported, "the zip has no store at its top"))?;
    Ok(Location::in_store(Arc::new(Zipped { zip, members, limits }), &marker))
}

struct Zipped {
    zip: Zip<'static>,
    /// Each file's place in the zip's directory.
    members: BTreeMap<PathBuf, usize>,
    limits: Limits,
}

impl Store for Zipped {
    fn open(&self, path: &Path) -> io::Result<Option<Arc<dyn Blob>>> {
        let Some(index) = self.members.get(path) else { return Ok(None) };
        Ok(Some(self.zip.member(*index)?.into_region(self.limits)?.into_blob()))
    }

    fn list(&self, folder: &Path) -> io::Result<Option<Vec<ListEntry>>> {
        let mut entries = Vec::<ListEntry>::new();
        for (path, index) in self.members.range(folder.to_owned()..) {
            let Ok(relative) = path.strip_prefix(folder) else { break };
            let mut parts = relative.iter();
            match (parts.next(), parts.next()) {
                (Some(name), None) => {
                    let member = self.zip.member(*index)?;
                    let len = member.inflated_len.unwrap_or(to_usize(member.stored.len()));
                    entries.push(ListEntry::file(name, len as u64, None));
                }
                (Some(name), Some(_)) if entries.last().is_none_or(|last| last.name() != name) => {
                    entries.push(ListEntry::folder(name));
                }
                _ => {}
            }
        }
        Ok(Some(entries).filter(|entries| !entries.is_empty()))
    }

    fn create(&self, _: &Path) -> io::Result<Box<dyn NewBlob>> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn remove(&self, _: &[PathBuf]) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn is_remote(&self) -> bool {
        self.zip.region.is_remote()
    }
}

impl fmt::Debug for Zipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Zipped").finish_non_exhaustive()
    }
}
