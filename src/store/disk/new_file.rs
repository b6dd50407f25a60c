//! A file that is written under another name, and renamed when it is whole.

use std::fs::{File, Metadata};
use std::io::{self, IoSlice, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::reserve::ReservingFile;
use super::{Disk, TEMPORARY_PREFIX, sync_folder_of};
use crate::store::NewBlob;

pub(super) struct NewFile {
    /// There is none once it is closed.
    file: Option<ReservingFile>,
    /// Dropping this removes the file.
    temporary: TempPath,
    destination: PathBuf,
    /// Whether old data is given up for this, so that a crash must not lose both.
    replaces_data: bool,
    disk: Disk,
}

impl NewFile {
    pub fn create(path: &Path, like: &Path, disk: &Disk) -> io::Result<Self> {
        let destination = std::path::absolute(path)?;
        let old = [&destination, like].into_iter().find(|old| old.is_file());
        // Renaming and removing would get around a write protection, which opening shows.
        let old = old.map(|old| File::options().write(true).open(old)?.metadata()).transpose()?;

        let mut options = File::options();
        options.write(true).create_new(true);
        // Nobody may open the file before it has the permissions of the old one.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(
            &mut options,
            if old.is_some() { 0o600 } else { 0o666 },
        );
        let folder = destination.parent().unwrap_or(&destination);
        let created = tempfile::Builder::new()
            .prefix(TEMPORARY_PREFIX)
            .make_in(folder, |path| options.open(path));
        let (file, temporary) = created?.into_parts();
        if let Some(old) = &old {
            take_permissions(&file, old)?;
        }
        let file = Some(ReservingFile::new(file));
        Ok(Self { file, temporary, destination, replaces_data: old.is_some(), disk: *disk })
    }
}

fn take_permissions(file: &File, old: &Metadata) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may give a file away, and others only to their own groups.
        let _ = fchown(file, Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(file, None, Some(old.gid())));
    }
    file.set_permissions(old.permissions())
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.file
            .as_mut()
            .ok_or_else(|| io::Error::other("the file is closed"))?
            .write_vectored(slices)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewBlob for NewFile {
    fn close(&mut self) -> io::Result<()> {
        let Some(file) = self.file.take().map(ReservingFile::finish).transpose()? else {
            return Ok(());
        };
        if self.disk.syncs || self.replaces_data { file.sync_all() } else { Ok(()) }
    }

    /// A shared file system may still change the file's time, so that is no version to go by.
    fn commit(self: Box<Self>) -> io::Result<Option<String>> {
        self.temporary.persist(&self.destination)?;
        if self.disk.syncs {
            sync_folder_of(&self.destination)?;
        }
        Ok(None)
    }
}
