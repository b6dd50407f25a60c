//! Where a writer's bytes go: to a file that is renamed when it is whole, a pipe, or any `Write`.

use std::fs::File;
use std::hint::black_box;
use std::io::{self, IoSlice, Write};
use std::path::Path;
use std::sync::Arc;

use super::atomic::{Unfinished, links_from};
use super::{SaveOptions, duplicate, is_dash};
use crate::base::Error;

const STEP_BYTES: usize = 4 << 20;
const STEP_SLICES: usize = 64;
const PAGE_BYTES: usize = 4096;

pub(super) struct Destination<'a> {
    writer: Box<dyn Write + Send + 'a>,
    /// A second handle of a regular file, for syncing it.
    file: Option<File>,
    pub unfinished: Option<Unfinished>,
    name: Option<Arc<str>>,
    pub options: SaveOptions,
}

impl<'a> Destination<'a> {
    pub fn of_writer(writer: impl Write + Send + 'a) -> Self {
        Self {
            writer: Box::new(writer),
            file: None,
            unfinished: None,
            name: None,
            options: SaveOptions::new(),
        }
    }

    pub fn create(path: &Path, options: &SaveOptions) -> Result<Self, Error> {
        let name = options.name_of(path);
        let opened = open(path, options).and_then(|(file, unfinished)| {
            let second = (options.sync && file.metadata()?.is_file())
                .then(|| file.try_clone())
                .transpose()?;
            Ok((file, second, unfinished))
        });
        let (writer, file, unfinished) =
            opened.map_err(|error| Error::from(error).in_file(Some(&name)))?;
        Ok(Self {
            writer: Box::new(writer),
            file,
            unfinished,
            name: Some(name.into()),
            options: options.clone(),
        })
    }

    /// Ends the writing, and gives the file that is still to be renamed.
    pub fn close(mut self) -> io::Result<Option<Unfinished>> {
        self.flush()?;
        self.file.as_ref().map_or(Ok(()), File::sync_all).map_err(|error| self.blame(error))?;
        Ok(self.unfinished)
    }

    pub fn name(&self) -> Option<Arc<str>> {
        self.name.clone()
    }

    fn blame(&self, error: io::Error) -> io::Error {
        Error::from(error).in_file(self.name.as_deref()).into()
    }
}

fn open(path: &Path, options: &SaveOptions) -> io::Result<(File, Option<Unfinished>)> {
    if options.dash_is_stdout && is_dash(path) {
        return Ok((duplicate(io::stdout())?, None));
    }
    // A descriptor's file is someone's open stream, and is not ours to replace.
    let is_descriptor = |link: &&std::path::PathBuf| {
        link.starts_with("/dev/fd")
            || (link.starts_with("/proc")
                && link.parent().is_some_and(|folder| folder.ends_with("fd")))
    };
    let file = match links_from(path)?.iter().find(is_descriptor) {
        Some(link) if link == Path::new("/dev/fd/1") || link == Path::new("/proc/self/fd/1") => {
            duplicate(io::stdout())?
        }
        Some(_) => File::options().append(true).open(path)?,
        None if path.metadata().is_ok_and(|existing| !existing.is_file()) => {
            File::options().write(true).open(path)?
        }
        None => {
            return Unfinished::create(path, &options.cancellation)
                .map(|(file, unfinished)| (file, Some(unfinished)));
        }
    };
    Ok((file, None))
}

impl Write for Destination<'_> {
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
        let step: Vec<_> = step.collect();
        let written =
            self.options.cancellation.check().and_then(|()| self.writer.write_vectored(&step));
        let written = written.map_err(|error| self.blame(error))?;
        self.options.progress.iter().for_each(|progress| (progress.0)(written as u64));
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush().map_err(|error| self.blame(error))
    }
}
