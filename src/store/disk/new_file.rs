//! A file that is written under another name, and renamed when it is whole.

use std::fs::{File, Metadata};
use std::io::{self, IoSlice, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::{links, sync_folder_of};
use crate::store::NewBlob;

pub(super) struct NewFile {
    /// There is none once it is closed.
    file: Option<File>,
    /// Dropping this removes the file.
    temporary: TempPath,
    destination: PathBuf,
    /// Whether old data is given up for this, so that a crash must not lose both.
    replaces_data: bool,
    syncs: bool,
    #[cfg(target_os = "linux")]
    reserve: super::reserve::Reserve,
}

impl NewFile {
    pub fn create(path: &Path, replaces: &Path, syncs: bool) -> io::Result<Self> {
        // Renaming would replace a link itself.
        let destination = links::chain(path)?.pop().unwrap_or_default();
        let old = [&destination, replaces].into_iter().find(|old| old.is_file());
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
            .prefix(".tensorwire-")
            .make_in(folder, |path| options.open(path));
        let (file, temporary) = created?.into_parts();
        old.as_ref().map_or(Ok(()), |old| take_permissions(&file, old))?;
        Ok(Self {
            file: Some(file),
            temporary,
            destination,
            replaces_data: old.is_some(),
            syncs,
            #[cfg(target_os = "linux")]
            reserve: Default::default(),
        })
    }

    /// Runs a write of up to `len` bytes.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    fn put(
        &mut self,
        len: usize,
        write: impl FnOnce(&mut File) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let file = self.file.as_mut().ok_or_else(|| io::Error::other("the file is closed"))?;
        #[cfg(target_os = "linux")]
        return self.reserve.write(file, len, write);
        #[cfg(not(target_os = "linux"))]
        write(file)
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
        self.put(bytes.len(), |file| file.write(bytes))
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.put(slices.iter().map(|slice| slice.len()).sum(), |file| file.write_vectored(slices))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewBlob for NewFile {
    fn close(&mut self) -> io::Result<()> {
        let Some(file) = self.file.take() else { return Ok(()) };
        #[cfg(target_os = "linux")]
        self.reserve.finish(&file)?;
        if self.syncs || self.replaces_data { file.sync_all() } else { Ok(()) }
    }

    fn commit(self: Box<Self>) -> io::Result<()> {
        self.temporary.persist(&self.destination)?;
        if self.syncs { sync_folder_of(&self.destination) } else { Ok(()) }
    }
}
