//! Where an output's bytes go: a new file, a pipe, or any `Write`.

use std::fmt;
use std::hint::black_box;
use std::io::{self, IoSlice, Write};
use std::sync::Arc;

use super::Location;
use crate::base::{Error, check_cancelled};

const STEP_BYTES: usize = 4 << 20;
const STEP_SLICES: usize = 64;
const PAGE_BYTES: usize = 4096;

/// Is told each number of bytes that has been written.
#[derive(Clone, Default)]
pub(crate) struct ProgressCallback(pub Option<Arc<dyn Fn(u64) + Send + Sync>>);

impl ProgressCallback {
    pub fn tell(&self, bytes: u64) {
        if let Some(callback) = &self.0 {
            callback(bytes);
        }
    }
}

impl fmt::Debug for ProgressCallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ProgressCallback")
    }
}

/// A writer that names itself in its errors, tells its progress, and can be cancelled.
pub(crate) struct Destination<'a> {
    writer: Box<dyn Write + Send + 'a>,
    pub name: Option<String>,
    progress: ProgressCallback,
}

impl<'a> Destination<'a> {
    pub fn of_writer(writer: impl Write + Send + 'a) -> Self {
        Self { writer: Box::new(writer), name: None, progress: ProgressCallback::default() }
    }

    pub fn watched(self, progress: &ProgressCallback) -> Self {
        Self { progress: progress.clone(), ..self }
    }

    pub(super) fn named(self, file: &Location) -> Self {
        Self { name: Some(file.to_string()), ..self }
    }

    fn locate(&self, error: io::Error) -> io::Error {
        // `write_all` must still know a write that it can try again.
        if error.kind() == io::ErrorKind::Interrupted {
            return error;
        }
        Error::from(error).in_file(self.name.as_deref()).into()
    }
}

impl Write for Destination<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    /// Writes a step at a time, whose pages it touches first. Linux writes three times slower from
    /// the pages of a map that it must fault in as it goes.
    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let (mut step, mut room) = (Vec::new(), STEP_BYTES);
        for slice in slices.iter().take(STEP_SLICES) {
            let bytes = &slice[..room.min(slice.len())];
            black_box(bytes.iter().step_by(PAGE_BYTES).fold(0, |all, byte| all | byte));
            step.push(IoSlice::new(bytes));
            room -= bytes.len();
        }
        check_cancelled()?;
        let written = self.writer.write_vectored(&step).map_err(|error| self.locate(error))?;
        self.progress.tell(written as u64);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush().map_err(|error| self.locate(error))
    }
}
