//! A folder that is written under another name, and renamed when it is whole.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{Disk, TEMPORARY_PREFIX, links, sync_folder_of, unless_missing};
use crate::store::backend::{Fill, NewFolder};

pub(super) struct DiskFolder {
    /// Dropping this removes what lies under its name: the new folder, or after a commit the old one.
    temporary: TempDir,
    destination: PathBuf,
    syncs: bool,
}

impl DiskFolder {
    pub fn create(path: &Path, disk: &Disk) -> io::Result<Self> {
        // Renaming would replace a link itself, which a slash at the end would hide.
        let destination = links::end(&path.components().collect::<PathBuf>())?;
        let destination = unless_missing(destination.canonicalize())?.unwrap_or(destination);
        let old = unless_missing(destination.metadata())?.map(|old| old.permissions());
        if old.as_ref().is_some_and(|old| old.readonly()) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let mut builder = tempfile::Builder::new();
        // Nobody may enter the folder before it has the permissions of the old one.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(if old.is_some() {
            0o700
        } else {
            0o777
        }));
        let temporary =
            builder.prefix(TEMPORARY_PREFIX).tempdir_in(destination.with_file_name(""))?;
        let syncs = disk.syncs || old.is_some();
        if let Some(old) = old {
            fs::set_permissions(&temporary, old)?;
        }
        Ok(Self { temporary, destination, syncs })
    }
}

impl NewFolder for DiskFolder {
    fn add(&self, relative: &Path, fill: Fill<'_>) -> io::Result<()> {
        let path = self.temporary.path().join(relative);
        let file = match unless_missing(File::create_new(&path))? {
            Some(file) => file,
            None => fs::create_dir_all(path.with_file_name(""))
                .and_then(|()| File::create_new(&path))?,
        };
        let mut buffered = BufWriter::new(&file);
        fill(&mut buffered)?;
        buffered.flush()?;
        if self.syncs { file.sync_all() } else { Ok(()) }
    }

    fn commit(mut self: Box<Self>, check_old: &dyn Fn(&Path) -> io::Result<()>) -> io::Result<()> {
        if self.syncs && cfg!(unix) {
            sync_names_below(self.temporary.path())?;
        }
        // This takes the place of nothing but an empty folder.
        if let Err(error) = fs::rename(&self.temporary, &self.destination) {
            if !self.destination.exists() {
                return Err(error);
            }
            check_old(&self.destination)?;
            exchange(self.temporary.path(), &self.destination)?;
            // A file may have come since that look. No more can, now that the old folder has another name.
            if let Err(refusal) = check_old(self.temporary.path()) {
                self.temporary.disable_cleanup(true);
                exchange(self.temporary.path(), &self.destination)?;
                self.temporary.disable_cleanup(false);
                return Err(refusal);
            }
        }
        if self.syncs { sync_folder_of(&self.destination) } else { Ok(()) }
    }
}

fn sync_names_below(folder: &Path) -> io::Result<()> {
    for entry in folder.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            sync_names_below(&entry.path())?;
        }
    }
    File::open(folder)?.sync_all()
}

/// Linux does this in one step, on most file systems. Else `old` is missing for a moment.
fn exchange(new: &Path, old: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        if renameat_with(CWD, new, CWD, old, RenameFlags::EXCHANGE).is_ok() {
            return Ok(());
        }
    }
    let mut aside = new.as_os_str().to_owned();
    aside.push("-old");
    fs::rename(old, &aside)?;
    fs::rename(new, old).inspect_err(|_| drop(fs::rename(&aside, old)))?;
    fs::rename(aside, new)
}
