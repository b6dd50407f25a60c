//! A store that needs no disk.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;

use super::{Blob, ListEntry, NewBlob, Store};
use crate::base::reserve;

/// Files in memory, whose bytes tensors share. Its clones have the same files. A folder exists while
/// it has a file.
#[derive(Clone, Debug, Default)]
pub struct Memory(Arc<Mutex<BTreeMap<PathBuf, MemoryFile>>>);

#[derive(Clone, Debug)]
struct MemoryFile {
    bytes: Bytes,
    version: u64,
}

impl Memory {
    /// A store without files.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds or replaces a file.
    pub fn insert(&self, path: impl AsRef<Path>, bytes: impl Into<Bytes>) {
        self.put(path.as_ref(), bytes.into());
    }

    /// The bytes of a file.
    pub fn get(&self, path: impl AsRef<Path>) -> Option<Bytes> {
        self.files().get(&key(path.as_ref())).map(|file| file.bytes.clone())
    }

    /// Gives the new version.
    fn put(&self, path: &Path, bytes: Bytes) -> u64 {
        static VERSIONS: AtomicU64 = AtomicU64::new(0);
        let version = VERSIONS.fetch_add(1, Ordering::Relaxed);
        self.files().insert(key(path), MemoryFile { bytes, version });
        version
    }

    fn files(&self) -> MutexGuard<'_, BTreeMap<PathBuf, MemoryFile>> {
        super::locked(&self.0)
    }
}

fn key(path: &Path) -> PathBuf {
    path.components().filter(|part| *part != Component::CurDir).collect()
}

impl Store for Memory {
    fn open(&self, path: &Path) -> io::Result<Option<Arc<dyn Blob>>> {
        Ok(self.files().get(&key(path)).map(|file| Arc::new(file.clone()) as _))
    }

    fn list(&self, folder: &Path) -> io::Result<Option<Vec<ListEntry>>> {
        let (folder, mut entries) = (key(folder), Vec::<ListEntry>::new());
        for (path, file) in self.files().range(folder.clone()..) {
            let Ok(relative) = path.strip_prefix(&folder) else { break };
            let mut parts = relative.iter();
            match (parts.next(), parts.next()) {
                (Some(name), None) => {
                    entries.push(ListEntry::file(name, file.len(), file.version()))
                }
                (Some(name), Some(_)) if entries.last().is_none_or(|last| last.name() != name) => {
                    entries.push(ListEntry::folder(name));
                }
                _ => {}
            }
        }
        Ok(Some(entries).filter(|entries| !entries.is_empty()))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn NewBlob>> {
        Ok(Box::new(NewBytes { store: self.clone(), path: path.into(), bytes: Vec::new() }))
    }

    fn remove(&self, paths: &[PathBuf]) -> io::Result<()> {
        for path in paths {
            self.files().remove(&key(path));
        }
        Ok(())
    }
}

impl Blob for MemoryFile {
    fn len(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.bytes.read_at(offset, into)
    }

    fn version(&self) -> Option<String> {
        Some(self.version.to_string())
    }

    fn in_memory(&self) -> Option<Bytes> {
        Some(self.bytes.clone())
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

    fn commit(self: Box<Self>) -> io::Result<Option<String>> {
        Ok(Some(self.store.put(&self.path, self.bytes.into()).to_string()))
    }
}
