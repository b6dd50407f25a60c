//! A path in a store.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fmt;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::{Region, Store};
use crate::base::{Error, Quoted, Result, error};

/// A file or a folder, which need not exist. It displays as messages call it.
#[derive(Clone, Debug)]
pub(crate) struct Location {
    pub(super) store: Arc<dyn Store>,
    pub(super) path: PathBuf,
}

impl Location {
    pub fn new(store: Arc<dyn Store>, path: impl AsRef<Path>) -> Self {
        Self { store, path: path.as_ref().into() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The last part of the path. What is not UTF-8 in it is replaced.
    pub fn name(&self) -> Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }

    /// The name, for a format that writes it into a file.
    pub fn exact_name(&self) -> Result<&str> {
        let name = self.path.file_name().and_then(OsStr::to_str);
        name.ok_or_else(|| error!(InvalidArgument, "a file that others name needs a name in UTF-8"))
    }

    /// The name without its extension.
    pub fn stem(&self) -> Cow<'_, str> {
        self.path.file_stem().unwrap_or_default().to_string_lossy()
    }

    pub fn extension(&self) -> Option<&str> {
        self.path.extension()?.to_str()
    }

    /// The file of this name in the same folder. For a name that an input gives, use
    /// [`open_sibling`](Self::open_sibling).
    pub fn with_name(&self, name: &str) -> Self {
        Self::new(Arc::clone(&self.store), self.path.with_file_name(name))
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        self.store.is_same_file(&self.path, &other.path)
    }

    /// The files in it, if it is a folder.
    pub fn list(&self) -> Result<Option<Vec<Self>>> {
        let child = |name| Self::new(Arc::clone(&self.store), self.path.join(name));
        Ok(self.store.list(&self.path)?.map(|names| names.into_iter().map(child).collect()))
    }

    /// The folders in this folder.
    pub fn folders(&self) -> Result<Vec<Self>> {
        let child = |name| Self::new(Arc::clone(&self.store), self.path.join(name));
        Ok(self.store.list_folders(&self.path)?.into_iter().map(child).collect())
    }

    /// The names of the files in its folder. A folder that may be used but not listed has none.
    pub fn names_beside(&self) -> Result<Vec<String>> {
        let names = match self.store.list(self.path.parent().unwrap_or(&self.path)) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => None,
            names => names?,
        };
        Ok(names.into_iter().flatten().filter_map(|name| name.into_string().ok()).collect())
    }

    pub fn read_stream(&self) -> Result<Option<Box<dyn Read + Send>>> {
        Ok(self.store.read_stream(&self.path)?)
    }

    pub fn open(&self) -> Result<Region<'static>> {
        self.open_path(&self.path)
    }

    pub fn exists(&self) -> bool {
        matches!(self.store.open(&self.path), Ok(Some(_)))
    }

    /// A file that this one names, which must lie in its folder or below.
    pub fn open_sibling(&self, relative: &str) -> Result<Region<'static>> {
        let stays_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        let open = || {
            if !Path::new(relative).components().all(stays_inside) {
                return Err(error!(Malformed, "a path in a file must be relative, and have no .."));
            }
            self.open_path(&self.store.resolve(&self.path, relative.as_ref())?)
        };
        open().map_err(|error: Error| error.within(Quoted(relative)))
    }

    fn open_path(&self, path: &Path) -> Result<Region<'static>> {
        let missing = || io::Error::new(io::ErrorKind::NotFound, "there is no such file");
        Ok(Region::of_blob(self.store.open(path)?.ok_or_else(missing)?))
    }

    /// Names this file in the error.
    pub fn locate(&self, error: impl Into<Error>) -> Error {
        error.into().in_file(Some(&self.to_string()))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.store.describe(&self.path))
    }
}
