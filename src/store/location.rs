//! A path in a store.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fmt;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::backend::{Backend, BareDenial, OpenFile};
use super::snapshot::{Entries, Snapshot};
use super::{ListEntry, NewBlob, Region, Version, Versions, changed, is_denied, url};
use crate::base::{Error, Quoted, Remedy, Result, error};

/// More paths than this would take gigabytes.
const MAX_FILES_BELOW: usize = 1 << 26;
const SOME_ENTRIES: usize = 100;

/// A file or a folder, which need not exist. It displays as messages call it.
///
/// The locations of an input share its [`Snapshot`], and see the store as it was. Those of an output see it as it is.
#[derive(Clone)]
pub(crate) struct Location {
    pub(super) backend: Arc<dyn Backend>,
    /// As the caller gave it.
    path: PathBuf,
    /// What a relative path starts from. The process's current folder may have changed since.
    base: Option<Arc<Path>>,
    snapshot: Option<Arc<Snapshot>>,
}

impl Location {
    pub(super) fn new(backend: Arc<dyn Backend>, path: &Path, base: Option<PathBuf>) -> Self {
        Self { backend, path: path.into(), base: base.map(Arc::from), snapshot: None }
    }

    /// A file of an input that is a store by itself, as a zip is.
    #[cfg(feature = "zarr")]
    pub fn in_store(store: Arc<dyn super::Store>, path: &Path) -> Self {
        Self::new(Arc::new(super::backend::PlainStore(store)), path, None).snapshot(None)
    }

    /// The same place as an input, from this moment on.
    pub fn snapshot(self, versions: Option<Versions>) -> Self {
        let snapshot = Snapshot::new(Arc::clone(&self.backend), versions);
        Self { snapshot: Some(Arc::new(snapshot)), ..self }
    }

    /// The same place without its snapshot.
    pub fn live(&self) -> Self {
        Self { snapshot: None, ..self.clone() }
    }

    /// Another path of the same store.
    pub fn at(&self, path: PathBuf) -> Self {
        Self { path, ..self.clone() }
    }

    /// For a name that we choose, or that a listing gives. For one from a file, use [`sibling`](Self::sibling).
    pub fn child(&self, name: impl AsRef<OsStr>) -> Self {
        let joined = self.backend.join(&self.path, name.as_ref());
        // What is no valid URL fails when it is opened.
        self.at(joined.unwrap_or_else(|_| self.path.join(name.as_ref())))
    }

    pub fn parent(&self) -> Self {
        self.at(self.backend.parent(&self.path))
    }

    /// The file of this name in the same folder.
    pub fn with_name(&self, name: &str) -> Self {
        self.parent().child(name)
    }

    /// A path that this file names, which must lie in its folder or below.
    pub fn sibling(&self, relative: &str) -> Result<Self> {
        let mut path = self.backend.parent(&self.path);
        for part in Path::new(relative).components() {
            match part {
                Component::Normal(name) => path = self.backend.join(&path, name)?,
                Component::CurDir => {}
                _ => {
                    return Err(error!(
                        Malformed,
                        "a path in a file must be relative, and have no .."
                    ));
                }
            }
        }
        Ok(self.at(path))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The part of the path that follows a folder's, or all of it if it lies elsewhere.
    pub fn path_below(&self, folder: &Self) -> &Path {
        self.path.strip_prefix(&folder.path).unwrap_or(&self.path)
    }

    /// Whether the path is `-`, which may stand for a standard stream.
    pub fn is_dash(&self) -> bool {
        self.path == Path::new("-")
    }

    /// The path that the store is given.
    pub fn absolute(&self) -> Cow<'_, Path> {
        match &self.base {
            Some(base) => base.join(&self.path).into(),
            None => self.path.as_path().into(),
        }
    }

    /// Whether the path ends with a slash, which says that it is meant as a folder.
    pub fn has_slash(&self) -> bool {
        self.path.to_string_lossy().ends_with(std::path::is_separator)
    }

    /// Whether a file that is committed here still waits for the commit of a whole job.
    pub fn is_staged(&self) -> bool {
        self.backend.is_staging()
    }

    pub fn is_remote(&self) -> bool {
        self.backend.is_remote()
    }

    /// The last part of the path. What is not UTF-8 in it is replaced.
    pub fn name(&self) -> String {
        self.backend.file_name(&self.path).to_string_lossy().into()
    }

    /// The name, for a format that writes it into a file.
    pub fn exact_name(&self) -> Result<String> {
        let name = self.backend.file_name(&self.path).into_string().ok();
        name.filter(|name| !name.is_empty())
            .ok_or_else(|| error!(InvalidArgument, "a file that others name needs a name in UTF-8"))
    }

    /// The name without its extension.
    pub fn stem(&self) -> String {
        Path::new(&self.name()).file_stem().unwrap_or_default().to_string_lossy().into()
    }

    pub fn extension(&self) -> Option<String> {
        Some(Path::new(&self.name()).extension()?.to_string_lossy().into())
    }

    /// A path that is the same for all the names of one file, if that exists.
    pub fn identity(&self) -> Option<PathBuf> {
        self.backend.identity(&self.absolute())
    }

    /// The same place by a path without links. It need not exist.
    pub fn real(&self) -> Self {
        let path = self.absolute();
        let real = path.ancestors().find_map(|above| {
            let mut real = self.backend.identity(above)?;
            real.extend(path.strip_prefix(above).ok()?);
            Some(real)
        });
        self.at(real.unwrap_or_else(|| path.into()))
    }

    /// The folders that it really lies in, the nearest first. Those of a URL end with its bucket or its repository.
    pub fn folders_above(&self) -> Vec<Self> {
        let real = self.real().path;
        let is_folder = |above: &&Path| match url::is_on_the_hub(&real) {
            true => self.backend.identity(above).is_some(),
            false => !url::is_url(&real) || above.components().count() > 1,
        };
        real.ancestors().skip(1).take_while(is_folder).map(|above| self.at(above.into())).collect()
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        self.identity().is_some_and(|own| Some(own) == other.identity())
    }

    /// Names this file in the error.
    pub fn locate(&self, error: impl Into<Error>) -> Error {
        error.into().in_file(Some(&self.to_string()))
    }
}

/// Folders.
impl Location {
    /// The entries of this folder, or `None` if it is none.
    pub fn list(&self) -> Result<Option<Entries>> {
        Ok(match &self.snapshot {
            Some(snapshot) => snapshot.list(&self.absolute())?,
            None => self.backend.list(&self.absolute())?.map(Entries::from),
        })
    }

    /// As [`list`](Self::list). A web server's folder has no entries, and nor has one that may be used but not listed.
    pub fn list_if_allowed(&self) -> Result<Entries> {
        match self.list() {
            Err(error) if cannot_be_listed(&error) => Ok(Entries::default()),
            entries => Ok(entries?.unwrap_or_default()),
        }
    }

    /// As [`list_if_allowed`](Self::list_if_allowed), for a folder that may be huge. It may give only some entries.
    pub fn list_some(&self) -> Result<Entries> {
        if self.is_listed() {
            return self.list_if_allowed();
        }
        match self.backend.list_some(&self.absolute(), SOME_ENTRIES).map_err(Error::from) {
            Err(error) if cannot_be_listed(&error) => Ok(Entries::default()),
            entries => Ok(entries?.into()),
        }
    }

    /// Makes sure that no other folder has been moved here since the input was opened. Its files would look old.
    pub fn check_unmoved(&self) -> io::Result<()> {
        self.snapshot.as_ref().map_or(Ok(()), |snapshot| snapshot.check_unmoved(&self.absolute()))
    }

    /// Looks at a path that the caller has named. It lists a folder; a file gives `None`, and its version is now fixed.
    pub fn list_or_pin(&self) -> Result<Option<Entries>> {
        let path = self.absolute();
        let pin = || match &self.snapshot {
            Some(snapshot) => snapshot.open_named(&path),
            None => self.backend.open_as_of(&path, None),
        };
        if self.backend.is_stream(&path) {
            return Ok(None);
        } else if !self.is_remote() {
            return match self.list()? {
                None => Ok(pin().map(|_| None)?),
                entries => Ok(entries),
            };
        }
        // The path is tried as a file first, since many who may read a bucket may not list it.
        let as_file = match if self.has_slash() { Ok(None) } else { pin() } {
            // Some programs mark a folder with an empty object of its name.
            Ok(Some(file)) if file.version.len > 0 => return Ok(None),
            Err(error) if !is_denied(&error) => return Err(error.into()),
            as_file => as_file,
        };
        match self.list() {
            Ok(Some(entries)) => Ok(Some(entries)),
            Err(error) if !cannot_be_listed(&error) => Err(error),
            Err(error)
                if error.io_error().is_some_and(is_denied) && matches!(as_file, Ok(None)) =>
            {
                Err(error)
            }
            _ => Ok(as_file.map(|_| None)?),
        }
    }

    /// Lists all below this folder of an input, which fixes the versions of its files. It gives `false` if they are
    /// too many, or may not be listed.
    pub fn pin_tree(&self) -> Result<bool> {
        let Some(snapshot) = &self.snapshot else { return Ok(false) };
        match snapshot.list_tree(&self.absolute()).map_err(Error::from) {
            Err(error) if cannot_be_listed(&error) => Ok(false),
            is_pinned => is_pinned,
        }
    }

    /// Makes this folder, and those above it. A bucket has none to make.
    pub fn make_folder(&self) -> io::Result<()> {
        self.backend.renaming().map_or(Ok(()), |renaming| renaming.make_folder(&self.absolute()))
    }

    /// Whether [`list`](Self::list) needs no request.
    pub fn is_listed(&self) -> bool {
        self.snapshot.as_ref().is_some_and(|snapshot| snapshot.has_listed(&self.absolute()))
    }

    /// The files and links at any depth below this folder, as they are now. Each is named by its relative path.
    /// Files that wait for a commit are left out.
    pub fn files_below(&self) -> Result<Vec<ListEntry>> {
        let root = self.absolute();
        let tree = self.backend.list_tree(&root, MAX_FILES_BELOW)?;
        let tree =
            tree.ok_or_else(|| error!(LimitExceeded, "it has over {MAX_FILES_BELOW} files"))?;
        let mut files = Vec::new();
        for (folder, entries) in tree {
            let relative = folder.strip_prefix(&root).unwrap_or(&folder);
            for entry in entries.into_iter().filter(|entry| !entry.is_own_folder()) {
                let path = relative.join(entry.name);
                let starts_with =
                    |prefix| path.iter().any(|name| name.to_string_lossy().starts_with(prefix));
                if !starts_with(super::TEMPORARY_PREFIX) && !starts_with(super::STAGING_PREFIX) {
                    files.push(ListEntry { name: path.into(), kind: entry.kind });
                }
            }
        }
        Ok(files)
    }
}

/// Files.
impl Location {
    /// A reader, if this is a pipe or a device.
    pub fn read_stream(&self) -> Result<Option<Box<dyn Read + Send>>> {
        let path = self.absolute();
        let was_file = self.snapshot.as_ref().is_some_and(|snapshot| snapshot.has_bytes(&path));
        if was_file || !self.backend.is_stream(&path) {
            return Ok(None);
        }
        Ok(Some(self.backend.read_stream(&path)?))
    }

    pub fn open(&self) -> Result<Region<'static>> {
        required(self.open_if_there()?)
    }

    /// Whether there is a file that may be read. A failure of the network is no answer to that.
    pub fn exists(&self) -> Result<bool> {
        match self.open_if_there() {
            Err(error) if is_denied(&error) => Ok(false),
            file => Ok(file?.is_some()),
        }
    }

    /// Opens a [`sibling`](Self::sibling).
    pub fn open_sibling(&self, relative: &str) -> Result<Region<'static>> {
        let opened = self.sibling(relative).and_then(|sibling| {
            let path = sibling.absolute();
            let end = || self.backend.confine(&self.absolute(), &path);
            required(match &self.snapshot {
                Some(snapshot) => snapshot.open(&path, end)?,
                None => self.backend.open_as_of(&end()?, None)?,
            })
        });
        opened.map_err(|error| error.within(Quoted(relative)))
    }

    /// As [`open_sibling`](Self::open_sibling), for one of very many files, any of which may be absent. Before its
    /// answer is trusted, a [`Witness`] must show that the folder is still the same.
    pub fn find_sibling(&self, relative: &str) -> Result<Option<Region<'static>>> {
        match self.find(relative) {
            Err(error) if self.takes_for_absent(&error) => Ok(None),
            Err(error) if is_bare_denial(&error) => Err(error.with_remedy(Remedy::TakeForAbsent)),
            found => Ok(found?.map(|(_, file)| Region::of_blob(file.blob))),
        }
    }

    /// Whether this is a web server's 403 that the caller has told us to take for an absent file.
    pub fn takes_for_absent(&self, error: &Error) -> bool {
        self.backend.is_forbidden_absent() && is_bare_denial(error)
    }

    /// As [`find_sibling`](Self::find_sibling), for a file that describes those around it. No denial counts as absence.
    pub fn find_witness(&self, relative: &str) -> Result<Option<(Region<'static>, Witness)>> {
        let Some((file, OpenFile { blob, version })) = self.find(relative)? else {
            return Ok(None);
        };
        if let Some(snapshot) = &self.snapshot {
            snapshot.check_elsewhere(&file.absolute(), version.portable())?;
        }
        Ok(Some((Region::of_blob(blob), Witness { file, version })))
    }

    /// Starts a new version of this file, or of the one that it links to.
    pub fn create(&self) -> io::Result<Box<dyn NewBlob>> {
        self.backend.create(&self.absolute())
    }

    /// Starts one of an output's several files. It takes the place of a link, and if it is new, the permissions of `like`.
    pub fn create_like(&self, like: &Self) -> io::Result<Box<dyn NewBlob>> {
        self.backend.create_like(&self.absolute(), &like.absolute())
    }

    /// A small file that waits for its commit.
    pub fn stage(&self, bytes: &[u8]) -> io::Result<Box<dyn NewBlob>> {
        let mut blob = self.create()?;
        blob.write_all(bytes)?;
        blob.close().map(|()| blob)
    }

    pub fn put(&self, bytes: &[u8]) -> io::Result<()> {
        self.stage(bytes)?.commit().map(drop)
    }

    fn open_if_there(&self) -> io::Result<Option<OpenFile>> {
        let path = self.absolute();
        match &self.snapshot {
            Some(snapshot) => snapshot.open(&path, || Ok(path.to_path_buf())),
            None => self.backend.open_as_of(&path, None),
        }
    }

    fn find(&self, relative: &str) -> Result<Option<(Self, OpenFile)>> {
        let found = self.sibling(relative).and_then(|sibling| {
            let path = sibling.absolute();
            let end = || self.backend.confine(&self.absolute(), &path);
            let file = match &self.snapshot {
                Some(snapshot) => snapshot.find(&path, end)?,
                None => self.backend.open_as_of(&end()?, None)?,
            };
            Ok(file.map(|file| (sibling.clone(), file)))
        });
        found.map_err(|error| error.within(Quoted(relative)))
    }
}

/// A file that stands for its folder. Whoever moves, removes or replaces the folder also does that to this file.
#[derive(Clone)]
pub(crate) struct Witness {
    file: Location,
    version: Version,
}

impl Witness {
    pub fn check(&self) -> Result<()> {
        match self.file.live().open_if_there()? {
            Some(now) if now.version.agrees_with(&self.version) => Ok(()),
            _ => Err(changed().into()),
        }
    }
}

fn required(file: Option<OpenFile>) -> Result<Region<'static>> {
    let missing = || io::Error::new(io::ErrorKind::NotFound, "there is no such file");
    Ok(Region::of_blob(file.ok_or_else(missing)?.blob))
}

fn is_bare_denial(error: &Error) -> bool {
    error.io_error().and_then(io::Error::get_ref).is_some_and(|cause| cause.is::<BareDenial>())
}

/// Whether a listing has failed because it isn't allowed, or because the store has none.
pub(crate) fn cannot_be_listed(error: &Error) -> bool {
    error.io_error().is_some_and(|io| is_denied(io) || io.kind() == io::ErrorKind::Unsupported)
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.backend.describe(&self.path))
    }
}

/// The path itself may have a secret.
impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_string().fmt(f)
    }
}
