//! A file that appears under its name whole or not at all.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tempfile::TempPath;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Stops saves from another thread, or on a signal; see [`SaveOptions::cancellation`].
///
/// [`SaveOptions::cancellation`]: crate::SaveOptions::cancellation
#[derive(Clone, Debug, Default)]
pub struct Cancellation {
    flag: Arc<AtomicBool>,
    /// Dropping one removes its file.
    unfinished: Arc<Mutex<HashMap<PathBuf, TempPath>>>,
}

impl Cancellation {
    /// One that is not cancelled yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Once this is set, a save fails at its next write, and never replaces a file. A signal handler
    /// can set it.
    pub fn flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.flag)
    }

    /// Sets the [`flag`](Self::flag) and removes the unfinished files, so that the process can end.
    pub fn cancel(&self) {
        self.flag.store(true, Ordering::SeqCst);
        self.unfinished().clear();
    }

    pub(super) fn check(&self) -> io::Result<()> {
        if self.flag.load(Ordering::SeqCst) { Err(cancelled()) } else { Ok(()) }
    }

    fn unfinished(&self) -> MutexGuard<'_, HashMap<PathBuf, TempPath>> {
        self.unfinished.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives all the files their names, in this order, unless it was cancelled before the first.
    pub(super) fn commit(&self, files: &[Unfinished], sync: bool) -> io::Result<()> {
        let mut unfinished = self.unfinished();
        self.check()?;
        for file in files {
            unfinished.remove(&file.temporary).ok_or_else(cancelled)?.persist(&file.destination)?;
        }
        match files.last().and_then(|file| file.destination.parent()) {
            Some(folder) if sync && cfg!(unix) => File::open(folder)?.sync_all(),
            _ => Ok(()),
        }
    }
}

fn cancelled() -> io::Error {
    io::Error::other("the save was cancelled")
}

/// Dropping it removes the file.
pub(super) struct Unfinished {
    temporary: PathBuf,
    destination: PathBuf,
    cancellation: Cancellation,
}

impl Unfinished {
    pub fn create(path: &Path, cancellation: &Cancellation) -> io::Result<(File, Self)> {
        // Renaming would replace a link itself, and get around a write protection.
        let destination = links_from(path)?.pop().unwrap_or_default();
        let existing = fs::metadata(&destination).ok();
        existing.as_ref().map(|_| File::options().write(true).open(&destination)).transpose()?;
        let mut unfinished = cancellation.unfinished();
        cancellation.check()?;
        let create = |path: &Path| File::options().write(true).create_new(true).open(path);
        let folder = destination.parent().unwrap_or(&destination);
        let (file, remover) =
            tempfile::Builder::new().prefix(".tensorwire-").make_in(folder, create)?.into_parts();
        existing.map(|existing| file.set_permissions(existing.permissions())).transpose()?;
        let temporary = remover.to_path_buf();
        unfinished.insert(temporary.clone(), remover);
        Ok((file, Self { temporary, destination, cancellation: cancellation.clone() }))
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        self.cancellation.unfinished().remove(&self.temporary);
    }
}

/// The path, and each that it leads to as a symbolic link. The last need not exist.
pub(super) fn links_from(path: &Path) -> io::Result<Vec<PathBuf>> {
    let next = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let paths: Vec<_> =
        std::iter::successors(Some(std::path::absolute(path)?), next).take(MAX_LINKS + 1).collect();
    if paths.len() > MAX_LINKS {
        Err(io::Error::other("too many levels of symbolic links"))
    } else {
        Ok(paths)
    }
}
