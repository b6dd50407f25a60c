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
mod backend;
mod blob;
mod chain;
#[cfg(any(feature = "npz", feature = "pytorch"))]
mod checksummed;
mod destination;
#[cfg(feature = "files")]
mod disk;
mod exchange;
mod folder;
mod listing;
mod location;
mod mark;
mod memory;
mod region;
#[cfg(feature = "remote")]
pub(crate) mod remote;
mod snapshot;
mod spool;
#[cfg(feature = "files")]
mod stores;
#[cfg_attr(any(not(feature = "files"), target_family = "wasm"), path = "no_temporary.rs")]
mod temporary;
mod transaction;
mod url;
pub(crate) mod versions;
#[cfg(any(feature = "hdf5", feature = "png", feature = "zarr"))]
mod workspace;

use std::any::Any;
use std::fmt::Debug;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use ahead::Ahead;
pub use blob::Blob;
#[cfg(any(feature = "npz", feature = "pytorch"))]
pub(crate) use checksummed::Checksummed;
pub(crate) use destination::{Destination, ProgressCallback};
#[cfg(feature = "files")]
pub use disk::Disk;
pub(crate) use exchange::{Exchange, Footprint, OldFiles, Staged};
pub(crate) use folder::{FolderRules, FolderWriter, Replacing};
pub use listing::ListEntry;
pub(crate) use listing::{EntryKind, Version};
pub(crate) use location::{Location, Witness, cannot_be_listed};
pub(crate) use mark::{FOLDER_MARK, MARK_SUFFIX, Mark, is_mark, refuse_marked};
pub use memory::Memory;
/// The crate whose stores [`Remote::object_store_0_14`] takes.
#[cfg(feature = "remote")]
pub use object_store as object_store_0_14;
pub(crate) use region::{Region, RegionReader};
#[cfg(feature = "remote")]
pub use remote::Remote;
#[cfg(feature = "remote")]
pub(crate) use remote::{StagedFile, Staging};
pub(crate) use snapshot::Entries;
pub(crate) use spool::{Budget, Spool};
#[cfg(feature = "files")]
pub(crate) use stores::Stores;
pub(crate) use transaction::Transaction;
pub use url::describe;
pub(crate) use versions::Versions;
#[cfg(any(feature = "hdf5", feature = "png", feature = "zarr"))]
pub(crate) use workspace::Workspace;

pub use crate::base::Cancellation;
pub(crate) use crate::base::locked;

/// In a remote file, fetching a gap of up to this size is cheaper than another request.
pub(crate) const NEAR_BYTES: u64 = 128 << 10;
/// How the name of an unfinished file or folder starts. Readers pass over a name that starts with a dot.
pub(crate) const TEMPORARY_PREFIX: &str = ".tensorwire-";
/// The start of the name of a folder in which a job's workers stage their files.
const STAGING_PREFIX: &str = "_unfinished-";

/// Files by their paths.
///
/// Every format works in a store, with its folders and shards. An output of several files is as safe there as in a
/// bucket: it reads as the old one, as the new one, or not at all.
pub trait Store: Any + Debug + Send + Sync {
    /// The file as it is now, or `None` if there is none.
    ///
    /// # Errors
    ///
    /// The store's own. A failure must never be given as `None`, since an absent chunk reads as its fill value.
    fn open(&self, path: &Path) -> io::Result<Option<Arc<dyn Blob>>>;

    /// The files and the folders in a folder, in any order, or `None` if the path is no folder.
    ///
    /// # Errors
    ///
    /// The store's own. One that has no listings fails with [`io::ErrorKind::Unsupported`].
    fn list(&self, folder: &Path) -> io::Result<Option<Vec<ListEntry>>>;

    /// Starts a file, which no reader sees before it is committed.
    ///
    /// # Errors
    ///
    /// The store's own.
    fn create(&self, path: &Path) -> io::Result<Box<dyn NewBlob>>;

    /// Removes files, once all that was committed before is safe. A missing one is no error.
    ///
    /// # Errors
    ///
    /// The store's own.
    fn remove(&self, paths: &[PathBuf]) -> io::Result<()>;

    /// Whether each call waits for a network, so that many files should be opened at a time.
    fn is_remote(&self) -> bool {
        false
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

    /// Makes the closed file appear under its path, whole. It gives the file's [version](Blob::version), if the store
    /// has such, by which a second writer is noticed.
    ///
    /// # Errors
    ///
    /// The store's own. An older file of that path is then as it was.
    fn commit(self: Box<Self>) -> io::Result<Option<String>>;
}

pub(crate) fn changed() -> io::Error {
    io::Error::other("it has changed since it was opened")
}

pub(crate) fn dangling_link() -> io::Error {
    io::Error::other("it is a symbolic link that leads nowhere")
}

pub(crate) fn no_regular_file() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, "it is no regular file")
}

pub(crate) fn is_denied(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied
}
