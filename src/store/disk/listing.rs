//! What the file system says of a path, without opening it.

use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::SystemTime;

use super::file::FileStat;
use super::unless_missing;
use crate::store::{EntryKind, ListEntry, changed, dangling_link};

/// The first `most` entries of a folder. A link counts as what it leads to.
pub(super) fn entries(folder: &Path, most: usize) -> io::Result<Option<Vec<ListEntry>>> {
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    if !unless_missing(folder.metadata())?.is_some_and(|metadata| metadata.is_dir()) {
        return Ok(None);
    }
    let mut entries = Vec::new();
    for entry in folder.read_dir()?.take(most) {
        let entry = entry?;
        // It may have been another writer's temporary file.
        let Some(own) = unless_missing(entry.metadata())? else { continue };
        let is_link = own.is_symlink();
        let kind = match if is_link { entry.path().metadata() } else { Ok(own) } {
            Ok(end) if end.is_dir() => EntryKind::Folder { is_link },
            Ok(end) if end.is_file() => EntryKind::File(FileStat::of(&end).version()),
            Ok(_) => EntryKind::Special,
            Err(_) => EntryKind::DanglingLink,
        };
        entries.push(ListEntry { name: entry.file_name(), kind });
    }
    Ok(Some(entries))
}

/// Refuses a file or a folder that was written or moved after `time`. A time in the future says nothing.
pub(super) fn check_not_newer(metadata: &Metadata, time: Option<SystemTime>) -> io::Result<()> {
    match last_change(metadata).zip(time) {
        Some((change, time)) if time < change && change <= SystemTime::now() => Err(changed()),
        _ => Ok(()),
    }
}

/// `mv` and `rsync -a` keep the time of the last write, but can't keep this one. A new mode or hard link sets it too.
#[cfg(unix)]
fn last_change(metadata: &Metadata) -> Option<SystemTime> {
    use std::os::unix::fs::MetadataExt;
    let (seconds, nanos) = (metadata.ctime().try_into().ok()?, metadata.ctime_nsec() as u32);
    SystemTime::UNIX_EPOCH.checked_add(std::time::Duration::new(seconds, nanos))
}

#[cfg(not(unix))]
fn last_change(metadata: &Metadata) -> Option<SystemTime> {
    metadata.modified().ok()
}

/// Makes sure that a folder, or the absence of a path, is as it was at `time`, and that no dangling link hides it.
pub(super) fn check_unchanged(path: &Path, time: Option<SystemTime>) -> io::Result<()> {
    for above in path.ancestors() {
        if unless_missing(above.symlink_metadata())?.is_some() {
            return match above.metadata() {
                Ok(folder) => check_not_newer(&folder, time),
                Err(error) if error.kind() == ErrorKind::NotFound => Err(dangling_link()),
                Err(error) => Err(error),
            };
        }
    }
    Ok(())
}
