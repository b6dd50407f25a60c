//! What a store says of a folder's files.

use std::ffi::{OsStr, OsString};

use super::Blob;

/// A file or a folder, as [`Store::list`](super::Store::list) gives it.
#[derive(Clone, Debug)]
pub struct ListEntry {
    pub(crate) name: OsString,
    pub(crate) kind: EntryKind,
}

#[derive(Clone, Debug)]
pub(crate) enum EntryKind {
    File(Version),
    Folder {
        is_link: bool,
    },
    /// A symbolic link that can't be followed. Nothing tells whether it stood for a file or a folder.
    DanglingLink,
    /// A pipe, a socket or a device.
    Special,
}

impl ListEntry {
    /// A file of `len` bytes. Its version, if the store has one, is what [`Blob::version`] will give.
    pub fn file(name: impl Into<OsString>, len: u64, version: Option<String>) -> Self {
        let version = Version { len, tag: version, ..Version::default() };
        Self { name: name.into(), kind: EntryKind::File(version) }
    }

    /// A folder.
    pub fn folder(name: impl Into<OsString>) -> Self {
        Self { name: name.into(), kind: EntryKind::Folder { is_link: false } }
    }

    /// The last part of its path.
    pub fn name(&self) -> &OsStr {
        &self.name
    }

    /// Whether it is a folder.
    pub fn is_folder(&self) -> bool {
        matches!(self.kind, EntryKind::Folder { .. })
    }

    /// Whether it is a folder itself, and no link to one. Only those are sure to form a tree.
    pub(crate) fn is_own_folder(&self) -> bool {
        matches!(self.kind, EntryKind::Folder { is_link: false })
    }

    pub(crate) fn version(&self) -> Option<&Version> {
        match &self.kind {
            EntryKind::File(version) => Some(version),
            _ => None,
        }
    }
}

/// What tells one version of a file from another. A store gives the parts that it knows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Version {
    pub len: u64,
    /// An ETag, or the time of the last write.
    pub tag: Option<String>,
    /// When an object was put, since the same bytes have the same ETag each time.
    pub second: Option<i64>,
    pub inode: Option<u64>,
}

impl Version {
    pub fn of_blob(blob: &dyn Blob) -> Self {
        Self { len: blob.len(), tag: blob.version(), ..Self::default() }
    }

    /// Whether all the parts that both have are equal.
    pub fn agrees_with(&self, other: &Self) -> bool {
        fn agree<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
            a.is_none() || b.is_none() || a == b
        }
        self.len == other.len
            && agree(&self.tag, &other.tag)
            && agree(&self.second, &other.second)
            && agree(&self.inode, &other.inode)
    }

    /// The version for another machine, on which a shared file may have another inode.
    pub fn portable(&self) -> String {
        let (tag, second) = (self.tag.as_deref().unwrap_or(""), self.second.unwrap_or(0));
        format!("{} {tag} {second}", self.len)
    }
}
