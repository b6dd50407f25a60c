//! The steps of a commit that only a file system has.

use std::any::Any;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::file::FileStat;
use super::new_folder::DiskFolder;
use super::{Disk, TEMPORARY_PREFIX, unless_missing};
use crate::store::backend::{FolderId, NewFolder, Renaming, SetAside};

impl Renaming for Disk {
    /// Where a folder can't be locked, writers still notice one another by their marks.
    fn try_lock(&self, folder: &Path) -> Option<Box<dyn Any + Send + Sync>> {
        let folder = fs::File::open(folder).ok();
        #[cfg(unix)]
        if let Some(folder) = &folder {
            use rustix::fs::{FlockOperation, flock};
            if flock(folder, FlockOperation::NonBlockingLockExclusive)
                == Err(rustix::io::Errno::WOULDBLOCK)
            {
                return None;
            }
        }
        Some(Box::new(folder))
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        crate::store::url::refuse(path).and_then(|()| fs::create_dir_all(path))
    }

    fn remove_if_empty(&self, folder: &Path) {
        // This fails for a folder that has files and for a link, which both should stay.
        let _ = fs::remove_dir(folder);
    }

    fn folder_id(&self, path: &Path) -> FolderId {
        let Ok(metadata) = path.metadata() else { return (None, None) };
        (FileStat::of(&metadata).version().inode, metadata.created().ok())
    }

    fn set_aside(&self, place: &Path) -> io::Result<Option<Box<dyn SetAside>>> {
        if unless_missing(place.symlink_metadata())?.is_none() {
            return Ok(None);
        }
        let aside = tempfile::Builder::new()
            .prefix(TEMPORARY_PREFIX)
            .tempfile_in(place.with_file_name(""))?;
        let aside = aside.into_temp_path();
        fs::rename(place, &aside)?;
        Ok(Some(Box::new(OldFile { aside, place: place.into() })))
    }

    fn create_folder(&self, path: &Path) -> io::Result<Box<dyn NewFolder>> {
        if self.is_dash(path) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it can't take a folder"));
        }
        Ok(Box::new(DiskFolder::create(path, self)?))
    }
}

struct OldFile {
    aside: TempPath,
    place: PathBuf,
}

impl SetAside for OldFile {
    fn put_back(mut self: Box<Self>) -> io::Result<()> {
        self.aside.disable_cleanup(true);
        fs::rename(&self.aside, &self.place)
    }
}
