//! Where `convert` writes. A file appears under its name whole or not at all.

use std::fs::{self, File, OpenOptions};
use std::hint::black_box;
use std::io::{self, IoSlice, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, bail};
use tempfile::TempPath;

use crate::input::is_standard_stream;
use crate::report::WrongCall;

const STEP_BYTES: usize = 4 << 20;
const STEP_SLICES: usize = 64;
const PAGE_BYTES: usize = 4096;

/// The unfinished file, where the signal handler can find it. Dropping it deletes it.
static UNFINISHED: Mutex<Option<TempPath>> = Mutex::new(None);

#[derive(Debug)]
pub struct Output {
    file: File,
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

impl Write for &Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    /// Writes a step at a time, whose pages it touches first. Linux writes three times slower from
    /// pages of a mapped input that it must fault in as it goes.
    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let mut room = STEP_BYTES;
        let step = slices.iter().take(STEP_SLICES).map_while(|slice| {
            let bytes = (room > 0).then(|| &slice[..room.min(slice.len())])?;
            room -= bytes.len();
            black_box(
                bytes
                    .iter()
                    .step_by(PAGE_BYTES)
                    .chain(bytes.last())
                    .fold(0, |all, byte| all | byte),
            );
            Some(IoSlice::new(bytes))
        });
        (&self.file).write_vectored(&step.collect::<Vec<_>>())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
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
