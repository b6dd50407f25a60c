//! Where bytes lie: in memory, on the disk, behind a URL, or wherever you keep them.
//!
//! A [`Blob`] is one file that can be read at any offset, and
//! `OpenOptions::open_blob` reads only what it needs of one. A
//! [`Store`] holds files by their paths, so that folders, shards and external data work in it too.
//!
//! ```
//! use std::sync::Arc;
//!
//! use tensorwire::store::Memory;
//! use tensorwire::{OpenOptions, SaveOptions, Tensor};
//!
//! let store = Arc::new(Memory::new());
//! let weights = ["a", "b"].map(|name| Tensor::scalar(1u8).map(|one| one.with_name(name)));
//! let weights = weights.into_iter().collect::<Result<Vec<_>, _>>()?;
//! SaveOptions::new().store(store.clone()).max_shard_size(1).save("model/m.safetensors", &weights)?;
//! assert_eq!(OpenOptions::new().store(store).open("model")?.load()?, weights);
//! # Ok::<(), tensorwire::Error>(())
//! ```

mod ahead;
mod blob;
mod chain;
#[cfg(any(feature = "npz", feature = "pytorch"))]
mod checksummed;
mod destination;
#[cfg(feature = "files")]
mod disk;
#[cfg(feature = "files")]
mod folder;
#[cfg(feature = "arrow-60-core")]
mod headers;
mod location;
mod memory;
mod region;
#[cfg(feature = "remote")]
mod remote;
mod spool;
#[cfg(feature = "files")]
mod stores;
#[cfg_attr(any(not(feature = "files"), target_family = "wasm"), path = "no_temporary.rs")]
mod temporary;
mod transaction;
#[cfg(feature = "files")]
mod url;
mod versions;
#[cfg(feature = "zarr")]
mod workers;
#[cfg(feature = "zarr")]
mod workspace;

use std::ffi::OsString;
use std::fmt::Debug;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(crate) use ahead::Ahead;
pub use blob::Blob;
#[cfg(any(feature = "npz", feature = "pytorch"))]
pub(crate) use checksummed::Checksummed;
pub(crate) use destination::{Destination, ProgressCallback};
#[cfg(feature = "files")]
pub use disk::Disk;
#[cfg(feature = "files")]
pub(crate) use folder::FolderWriter;
pub(crate) use location::Location;
pub use memory::Memory;
pub(crate) use region::{Region, RegionReader};
#[cfg(feature = "remote")]
pub use remote::{Job, Remote, StagedFile};
pub(crate) use spool::{Budget, Spool};
#[cfg(feature = "files")]
pub(crate) use stores::Stores;
pub use transaction::Cancellation;
pub(crate) use transaction::Transaction;
#[cfg(feature = "files")]
pub use url::describe;
pub use versions::Versions;
#[cfg(feature = "zarr")]
pub(crate) use workers::{share_out, threads};
#[cfg(feature = "zarr")]
pub(crate) use workspace::Workspace;

/// In a remote file, fetching a gap of up to this size is cheaper than another request.
pub(crate) const NEAR_BYTES: u64 = 128 << 10;

/// Files by their paths. The first four methods are all that most stores need.
pub trait Store: Debug + Send + Sync {
    /// The file as it is now, or `None` if there is none.
    ///
    /// # Errors
    ///
    /// The store's own, as for every method here.
    fn open(&self, path: &Path) -> io::Result<Option<Arc<dyn Blob>>>;

    /// The names of the files in a folder, in any order, or `None` if the path is no folder.
    #[expect(clippy::missing_errors_doc)]
    fn list(&self, folder: &Path) -> io::Result<Option<Vec<OsString>>>;

    /// Starts a file, which no reader sees before it is committed. It takes the place of
    /// `replaces`, which is `path` itself unless a checkpoint changes its files' names. If that
    /// exists, the new file gets its permissions.
    #[expect(clippy::missing_errors_doc)]
    fn create(&self, path: &Path, replaces: &Path) -> io::Result<Box<dyn NewBlob>>;

    /// Removes files of one folder, once all that was committed there is safe. A missing one is no
    /// error.
    #[expect(clippy::missing_errors_doc)]
    fn remove(&self, paths: &[PathBuf]) -> io::Result<()>;

    /// The names of the folders in a folder, in any order. A table's parts may lie in those.
    #[expect(clippy::missing_errors_doc)]
    fn list_folders(&self, _folder: &Path) -> io::Result<Vec<OsString>> {
        Ok(Vec::new())
    }

    /// As [`open`](Self::open), for one of very many files, which a store that remembers files should forget.
    #[expect(clippy::missing_errors_doc)]
    fn open_once(&self, path: &Path) -> io::Result<Option<Arc<dyn Blob>>> {
        self.open(path)
    }

    /// Starts a folder that takes the place of the one at `path` in one step, if the store can do that. If
    /// not, the files are committed one by one, and those that mark the folder last.
    #[expect(clippy::missing_errors_doc)]
    fn create_folder(&self, _path: &Path) -> io::Result<Option<Box<dyn NewFolder>>> {
        Ok(None)
    }

    /// The path of a file that the input at `input` names. `relative` has no root and no `..`. A
    /// store that has links refuses one that leads somewhere else.
    #[expect(clippy::missing_errors_doc)]
    fn resolve(&self, input: &Path, relative: &Path) -> io::Result<PathBuf> {
        Ok(input.with_file_name("").join(relative))
    }

    /// Whether two paths lead to one file.
    fn is_same_file(&self, a: &Path, b: &Path) -> bool {
        a == b
    }

    /// The last part of a path, whose extension tells a format.
    fn file_name(&self, path: &Path) -> OsString {
        path.file_name().unwrap_or_default().into()
    }

    /// Whether each call waits for a network, so that many files should be opened at a time.
    fn is_remote(&self) -> bool {
        false
    }

    /// What messages call the file.
    fn describe(&self, path: &Path) -> String {
        path.display().to_string()
    }

    /// A reader, if the path is a pipe or a device, which can only be read in order.
    #[expect(clippy::missing_errors_doc)]
    fn read_stream(&self, _path: &Path) -> io::Result<Option<Box<dyn Read + Send>>> {
        Ok(None)
    }

    /// A writer, if the path is a pipe or a device, which can't be replaced.
    #[expect(clippy::missing_errors_doc)]
    fn write_stream(&self, _path: &Path) -> io::Result<Option<Box<dyn Write + Send>>> {
        Ok(None)
    }
}

/// A file that is being written. Dropped before its commit, it leaves nothing.
pub trait NewBlob: Write + Send {
    /// Ends the writing. Thousands may then wait for their commit, so it lets go of what is scarce.
    ///
    /// # Errors
    ///
    /// The store's own.
    fn close(&mut self) -> io::Result<()>;

    /// Makes the closed file appear under its path, whole.
    ///
    /// # Errors
    ///
    /// The store's own. An older file of that path is then as it was.
    fn commit(self: Box<Self>) -> io::Result<()>;
}

/// A folder that is being written, by any number of threads. Dropped before its commit, it leaves nothing.
pub trait NewFolder: Send + Sync {
    /// Adds a file, whose bytes `fill` writes. `relative` has no root and no `..`.
    ///
    /// # Errors
    ///
    /// The store's own, and those of `fill`.
    fn add(
        &self,
        relative: &Path,
        fill: &mut dyn FnMut(&mut (dyn Write + Send)) -> io::Result<()>,
    ) -> io::Result<()>;

    /// Makes the folder appear under its path, with none of an older one's files.
    ///
    /// # Errors
    ///
    /// The store's own.
    fn commit(self: Box<Self>) -> io::Result<()>;
}

/// No lock here guards a state that a panic could leave half changed.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn changed() -> io::Error {
    io::Error::other("the file has changed since it was opened")
}
