//! A folder that is written under another name, and renamed when it is whole.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{Disk, links, sync_folder_of, unless_missing};
use crate::store::NewFolder;

pub(super) struct DiskFolder {
    /// Dropping this removes what lies under its name: the new folder, or after a commit the old one.
    temporary: TempDir,
    destination: PathBuf,
    syncs: bool,
}

impl DiskFolder {
    pub fn create(path: &Path, disk: &Disk) -> io::Result<Self> {
        // Renaming would replace a link itself, which a slash at the end would hide.
        let destination =
            links::chain(&path.components().collect::<PathBuf>())?.pop().unwrap_or_default();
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
            builder.prefix(".tensorwire-").tempdir_in(destination.with_file_name(""))?;
        let syncs = disk.syncs || old.is_some();
        old.map_or(Ok(()), |old| fs::set_permissions(&temporary, old))?;
        Ok(Self { temporary, destination, syncs })
    }
}

impl NewFolder for DiskFolder {
    fn add(
        &self,
        relative: &Path,
        fill: &mut dyn FnMut(&mut (dyn Write + Send)) -> io::Result<()>,
    ) -> io::Result<()> {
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

    fn commit(self: Box<Self>) -> io::Result<()> {
        if self.syncs && cfg!(unix) {
            sync_names_below(self.temporary.path())?;
        }
        match self.destination.exists() {
            true => exchange(self.temporary.path(), &self.destination)?,
            false => fs::rename(&self.temporary, &self.destination)?,
        }
        if self.syncs { sync_folder_of(&self.destination) } else { Ok(()) }
    }
}

fn sync_names_below(folder: &Path) -> io::Result<()> {
    super::names_in(folder, true)?
        .iter()
        .try_for_each(|name| sync_names_below(&folder.join(name)))?;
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
