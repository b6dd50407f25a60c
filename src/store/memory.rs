//! A store that needs no disk.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;

use super::{Blob, NewBlob, Store};
use crate::base::reserve;

/// Files in memory, whose bytes tensors share. Its clones have the same files. A folder exists while
/// it has a file.
#[derive(Clone, Debug, Default)]
pub struct Memory(Arc<Mutex<BTreeMap<PathBuf, Bytes>>>);

impl Memory {
    /// A store without files.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds or replaces a file.
    pub fn insert(&self, path: impl AsRef<Path>, bytes: impl Into<Bytes>) {
        self.files().insert(key(path.as_ref()), bytes.into());
    }

    /// The bytes of a file.
    pub fn get(&self, path: impl AsRef<Path>) -> Option<Bytes> {
        self.files().get(&key(path.as_ref())).cloned()
    }

    fn files(&self) -> MutexGuard<'_, BTreeMap<PathBuf, Bytes>> {
        super::locked(&self.0)
    }
}

fn key(path: &Path) -> PathBuf {
    path.components().filter(|part| *part != Component::CurDir).collect()
}

impl Store for Memory {
    fn open(&self, path: &Path) -> io::Result<Option<Arc<dyn Blob>>> {
        Ok(self.get(path).map(|bytes| Arc::new(bytes) as _))
    }

    fn list(&self, folder: &Path) -> io::Result<Option<Vec<OsString>>> {
        let (files, folder) = (self.files(), key(folder));
        let below =
            files.range(folder.clone()..).map_while(|(path, _)| path.strip_prefix(&folder).ok());
        let mut below = below.filter(|relative| !relative.as_os_str().is_empty()).peekable();
        let is_folder = below.peek().is_some();
        let own = below.filter(|relative| relative.components().count() == 1);
        Ok(is_folder.then(|| own.map(OsString::from).collect()))
    }

    fn list_folders(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        let (files, folder) = (self.files(), key(folder));
        let below =
            files.range(folder.clone()..).map_while(|(path, _)| path.strip_prefix(&folder).ok());
        let mut names: Vec<OsString> =
            below.filter_map(|path| Some(path.parent()?.iter().next()?.into())).collect();
        names.dedup();
        Ok(names)
    }

    fn create(&self, path: &Path, _: &Path) -> io::Result<Box<dyn NewBlob>> {
        Ok(Box::new(NewBytes { store: self.clone(), path: path.into(), bytes: Vec::new() }))
    }

    fn remove(&self, paths: &[PathBuf]) -> io::Result<()> {
        paths.iter().for_each(|path| _ = self.files().remove(&key(path)));
        Ok(())
    }

    fn is_same_file(&self, a: &Path, b: &Path) -> bool {
        key(a) == key(b)
    }
}

struct NewBytes {
    store: Memory,
    path: PathBuf,
    bytes: Vec<u8>,
}

impl Write for NewBytes {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        reserve(&mut self.bytes, bytes.len())?;
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewBlob for NewBytes {
    fn close(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn commit(self: Box<Self>) -> io::Result<()> {
        self.store.insert(self.path, self.bytes);
        Ok(())
    }
}
