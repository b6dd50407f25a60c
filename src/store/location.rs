//! A path in a store.

use std::fmt;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::{Region, Store, Versions};
use crate::base::{Error, Quoted, Result, error};

/// A file or a folder, which need not exist. It displays as messages call it.
#[derive(Clone)]
pub(crate) struct Location {
    pub(super) store: Arc<dyn Store>,
    pub(super) path: PathBuf,
    /// Every file that is reached from here must have its version in these.
    pub versions: Option<Versions>,
}

impl Location {
    pub fn new(store: Arc<dyn Store>, path: impl AsRef<Path>) -> Self {
        Self { store, path: path.as_ref().into(), versions: None }
    }

    /// Another path of the same store.
    pub fn at(&self, path: PathBuf) -> Self {
        Self { store: Arc::clone(&self.store), path, versions: self.versions.clone() }
    }

    pub fn child(&self, name: impl AsRef<Path>) -> Self {
        self.at(self.path.join(name))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_remote(&self) -> bool {
        self.store.is_remote()
    }

    /// The last part of the path. What is not UTF-8 in it is replaced.
    pub fn name(&self) -> String {
        self.store.file_name(&self.path).to_string_lossy().into()
    }

    /// The name, for a format that writes it into a file.
    pub fn exact_name(&self) -> Result<String> {
        let name =
            self.store.file_name(&self.path).into_string().ok().filter(|name| !name.is_empty());
        name.ok_or_else(|| error!(InvalidArgument, "a file that others name needs a name in UTF-8"))
    }

    /// The name without its extension.
    pub fn stem(&self) -> String {
        Path::new(&self.name()).file_stem().unwrap_or_default().to_string_lossy().into()
    }

    pub fn extension(&self) -> Option<String> {
        Some(Path::new(&self.name()).extension()?.to_string_lossy().into())
    }

    /// The file of this name in the same folder. For a name that an input gives, use
    /// [`open_sibling`](Self::open_sibling).
    pub fn with_name(&self, name: &str) -> Self {
        self.at(self.path.with_file_name(name))
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        self.store.is_same_file(&self.path, &other.path)
    }

    /// The files in it, if it is a folder.
    pub fn list(&self) -> Result<Option<Vec<Self>>> {
        let child = |name| self.child(name);
        Ok(self.store.list(&self.path)?.map(|names| names.into_iter().map(child).collect()))
    }

    /// The folders in this folder.
    pub fn folders(&self) -> Result<Vec<Self>> {
        let child = |name| self.child(name);
        Ok(self.store.list_folders(&self.path)?.into_iter().map(child).collect())
    }

    /// The names of the files in its folder. A folder that may be used but not listed has none.
    pub fn names_beside(&self) -> Result<Vec<String>> {
        let names = match self.store.list(&self.path.with_file_name("")) {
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

    /// Whether there is a file that may be read. A failure of the network is no answer to that.
    pub fn exists(&self) -> Result<bool> {
        match self.store.open(&self.path) {
            Err(error) if self.is_remote() && error.kind() != io::ErrorKind::PermissionDenied => {
                Err(error.into())
            }
            opened => Ok(matches!(opened, Ok(Some(_)))),
        }
    }

    /// A file that this one names, which must lie in its folder or below.
    pub fn open_sibling(&self, relative: &str) -> Result<Region<'static>> {
        let opened = self.sibling_path(relative).and_then(|path| self.open_path(&path));
        opened.map_err(|error| error.within(Quoted(relative)))
    }

    /// As [`open_sibling`](Self::open_sibling), for one of very many files, any of which may be missing.
    #[cfg(feature = "zarr")]
    pub fn find_sibling(&self, relative: &str) -> Result<Option<Region<'static>>> {
        let opened = self.sibling_path(relative).and_then(|path| {
            self.store.open_once(&path)?.map(|blob| self.region_of(&path, blob)).transpose()
        });
        opened.map_err(|error| error.within(Quoted(relative)))
    }

    fn sibling_path(&self, relative: &str) -> Result<PathBuf> {
        let stays_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(relative).components().all(stays_inside) {
            return Err(error!(Malformed, "a path in a file must be relative, and have no .."));
        }
        Ok(self.store.resolve(&self.path, relative.as_ref())?)
    }

    fn open_path(&self, path: &Path) -> Result<Region<'static>> {
        let missing = || io::Error::new(io::ErrorKind::NotFound, "there is no such file");
        self.region_of(path, self.store.open(path)?.ok_or_else(missing)?)
    }

    fn region_of(&self, path: &Path, blob: Arc<dyn super::Blob>) -> Result<Region<'static>> {
        self.versions
            .iter()
            .try_for_each(|versions| versions.check(self.store.describe(path), blob.as_ref()))?;
        Ok(Region::of_blob(blob))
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

/// The path itself may have a secret.
impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_string().fmt(f)
    }
}
