//! Where `convert` writes. A file appears under its name whole or not at all.

use std::fs::{self, File, OpenOptions};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, bail};
use tempfile::TempPath;

use crate::input::is_standard_stream;
use crate::report::WrongCall;

/// The unfinished file, where the signal handler can find it. Dropping it deletes it.
static UNFINISHED: Mutex<Option<TempPath>> = Mutex::new(None);

pub struct Output {
    pub file: File,
    /// The name that the file takes when it is whole; none for a pipe or a device.
    destination: Option<PathBuf>,
}

fn unfinished() -> MutexGuard<'static, Option<TempPath>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Output {
    pub fn create(path: &Path) -> Result<Self> {
        let existing = fs::metadata(path).ok();
        let file = if is_standard_stream(path) || path == Path::new("/dev/stdout") {
            unbuffered_stdout()?
        } else if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            OpenOptions::new().write(true).open(path)?
        } else {
            return Self::beside(path, existing);
        };
        if file.is_terminal() {
            bail!(WrongCall(
                "binary output is not written to a terminal; redirect it, or name a file".into()
            ));
        }
        Ok(Self { file, destination: None })
    }

    fn beside(path: &Path, existing: Option<fs::Metadata>) -> Result<Self> {
        let mut destination = std::path::absolute(path)?;
        if existing.is_some() {
            // Renaming would get around a write protection, and replace a link itself.
            OpenOptions::new().write(true).open(path)?;
            destination = fs::canonicalize(path)?;
        }
        // This fails if a signal is ignored, as under nohup; the output's name is safe even so.
        let _ = ctrlc::try_set_handler(|| {
            let mut unfinished = unfinished();
            unfinished.take();
            std::process::exit(130);
        });

        let mut unfinished = unfinished();
        let create = |path: &Path| OpenOptions::new().write(true).create_new(true).open(path);
        let folder = destination.parent().unwrap_or(&destination);
        let (file, temporary) =
            tempfile::Builder::new().prefix(".tensorwire-").make_in(folder, create)?.into_parts();
        if let Some(existing) = existing {
            file.set_permissions(existing.permissions())?;
        }
        *unfinished = Some(temporary);
        Ok(Self { file, destination: Some(destination) })
    }

    pub fn is_pipe_or_device(&self) -> bool {
        self.destination.is_none()
    }

    pub fn finish(self) -> io::Result<()> {
        let mut unfinished = unfinished();
        match (&self.destination, unfinished.take()) {
            (Some(destination), Some(temporary)) => Ok(temporary.persist(destination)?),
            _ => Ok(()),
        }
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        unfinished().take();
    }
}

/// `Stdout` would search every payload for line ends.
fn unbuffered_stdout() -> io::Result<File> {
    #[cfg(windows)]
    return Ok(std::os::windows::io::AsHandle::as_handle(&io::stdout())
        .try_clone_to_owned()?
        .into());
    #[cfg(not(windows))]
    Ok(std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?.into())
}
