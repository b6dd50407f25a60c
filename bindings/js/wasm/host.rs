//! What JavaScript does for us, as a store, blobs and a writer.
#![allow(unsafe_code)]

use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tensorwire::store::{Blob, ListEntry, NewBlob, Store};

/// Each touches only the `len` bytes that it is given. Offsets are floats, which hold 53 bits.
mod imports {
    #[link(wasm_import_module = "host")]
    unsafe extern "C" {
        /// The JSON of the request, or of the last listing. It gives the number of bytes that it has filled.
        pub fn receive(into: *mut u8, len: usize) -> usize;
        pub fn emit(json: *const u8, len: usize);
        pub fn write(bytes: *const u8, len: usize);
        /// The file's number in its source, or -1 if there is none.
        pub fn locate(source: u32, path: *const u8, len: usize) -> i32;
        /// The room for a folder's entries in JSON; -1 if the path is no folder, and -2 if it can't be listed.
        pub fn list(source: u32, path: *const u8, len: usize) -> i32;
        pub safe fn size(source: u32, file: u32) -> f64;
        pub fn read(source: u32, file: u32, offset: f64, into: *mut u8, len: usize) -> bool;
        pub safe fn will_read(source: u32, file: u32, start: f64, end: f64);
        /// Whether one of these has failed in this call, or needs to wait.
        pub safe fn has_failed() -> bool;
    }
}

pub use imports::has_failed;

/// JavaScript knows the cause, and throws that or waits and calls again.
fn check(is_done: bool) -> io::Result<()> {
    if is_done { Ok(()) } else { Err(io::Error::other("the bytes are not at hand")) }
}

pub fn receive(len: usize) -> Vec<u8> {
    let mut json = vec![0; len];
    // SAFETY: the vector has that many bytes.
    let filled = unsafe { imports::receive(json.as_mut_ptr(), len) };
    json.truncate(filled);
    json
}

pub fn emit(event: &impl serde::Serialize) {
    let json = serde_json::to_vec(event).unwrap_or_default();
    // SAFETY: these are the parts of a slice.
    unsafe { imports::emit(json.as_ptr(), json.len()) };
}

/// Appends to the bytes of the last tensor that was emitted, or else to the call's output.
pub struct Output;

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // SAFETY: these are the parts of a slice.
        unsafe { imports::write(bytes.as_ptr(), bytes.len()) };
        check(!has_failed()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct File {
    pub source: u32,
    pub file: u32,
    pub is_remote: bool,
}

impl Blob for File {
    fn len(&self) -> u64 {
        imports::size(self.source, self.file) as u64
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        // SAFETY: these are the parts of a slice.
        check(unsafe {
            imports::read(self.source, self.file, offset as f64, into.as_mut_ptr(), into.len())
        })
    }

    /// It goes on after a failure, so that JavaScript learns of all that it has to wait for.
    fn read_each(&self, reads: &mut dyn Iterator<Item = (u64, &mut [u8])>) -> io::Result<()> {
        check(
            reads.map(|(offset, into)| self.read_at(offset, into)).filter(Result::is_err).count()
                == 0,
        )
    }

    fn will_read(&self, range: Range<u64>) {
        imports::will_read(self.source, self.file, range.start as f64, range.end as f64);
    }

    fn is_remote(&self) -> bool {
        self.is_remote
    }
}

/// The files of one source.
#[derive(Debug)]
pub struct Files {
    pub source: u32,
    pub is_remote: bool,
}

/// A path as JavaScript knows it.
fn key(path: &Path) -> String {
    Vec::from_iter(path.iter().filter(|part| *part != ".").map(|part| part.to_string_lossy()))
        .join("/")
}

impl Store for Files {
    fn open(&self, path: &Path) -> io::Result<Option<Arc<dyn Blob>>> {
        let path = key(path);
        // SAFETY: these are the parts of a slice.
        let found = unsafe { imports::locate(self.source, path.as_ptr(), path.len()) };
        check(!has_failed())?;
        let blob =
            |file| Arc::new(File { source: self.source, file, is_remote: self.is_remote }) as _;
        Ok(found.try_into().ok().map(blob))
    }

    fn list(&self, folder: &Path) -> io::Result<Option<Vec<ListEntry>>> {
        let path = key(folder);
        // SAFETY: these are the parts of a slice.
        let len = unsafe { imports::list(self.source, path.as_ptr(), path.len()) };
        check(!has_failed())?;
        let entries: Vec<(String, Option<u64>)> = match len {
            -1 => return Ok(None),
            ..0 => {
                return Err(io::Error::new(
                    io::ErrorKind::Unsupported,
                    "a web server lists no folder",
                ));
            }
            _ => serde_json::from_slice(&receive(len as usize))?,
        };
        let entry = |(name, len): (String, _)| match len {
            Some(len) => ListEntry::file(name, len, None),
            None => ListEntry::folder(name),
        };
        Ok(Some(entries.into_iter().map(entry).collect()))
    }

    fn create(&self, _: &Path) -> io::Result<Box<dyn NewBlob>> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn remove(&self, _: &[PathBuf]) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }
}
