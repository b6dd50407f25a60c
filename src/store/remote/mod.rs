//! Object stores and web servers.

mod aws;
mod bucket;
mod download;
mod failure;
mod job;
mod object;
mod ranges;
mod read_ahead;
mod retries;
mod session;
mod transport;
mod upload;
mod web;

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fmt, io};

use bucket::{Bucket, Key, Listing};
use download::Address;
pub use job::{Job, StagedFile};
use object::Object;
use upload::Upload;
use web::WebFile;

use super::{Blob, NewBlob, Store, locked, url};

/// The store of URLs: `s3://`, `gs://` and `az://` are read and written, and `http://` and `https://`
/// are read. Paths that are such URLs go here unasked, so you need this only to change its settings.
///
/// It takes each provider's own environment variables. Calls block, also inside an async runtime, and
/// the requests run on threads of its own.
///
/// ```no_run
/// use tensorwire::{OpenOptions, store::Remote};
///
/// let remote = Remote::new().variable("AWS_ENDPOINT_URL", "http://127.0.0.1:9000");
/// let weights = OpenOptions::new().remote(remote).open("s3://models/gpt2")?.load()?;
/// # Ok::<(), tensorwire::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Remote {
    is_anonymous: bool,
    headers: Vec<(String, String)>,
    variables: BTreeMap<String, String>,
    snapshot: Option<Arc<Snapshot>>,
}

/// What one reading of an input has seen, so that nothing is asked for twice. Paths are as [`text_of`]
/// gives them.
struct Snapshot {
    max_whole_bytes: u64,
    files: Mutex<HashMap<String, Option<Arc<dyn Blob>>>>,
    /// A folder has no listing here while only its parent's has shown it.
    folders: Mutex<HashMap<String, Option<Arc<Listing>>>>,
}

impl Remote {
    /// The settings of the environment.
    pub fn new() -> Self {
        Self::default()
    }

    /// Signs no request, as for a public bucket.
    pub fn anonymous(self, is_anonymous: bool) -> Self {
        Self { is_anonymous, ..self }
    }

    /// Adds a header to the requests for an HTTP URL. A redirect to another origin doesn't get it.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Takes this for the value of an environment variable, such as `AWS_REGION`. Empty is unset.
    pub fn variable(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// A store that sees each file and folder as it was the first time.
    pub(super) fn snapshot(&self, max_whole_bytes: u64) -> Self {
        let (files, folders) = Default::default();
        Self {
            snapshot: Some(Arc::new(Snapshot { max_whole_bytes, files, folders })),
            ..self.clone()
        }
    }

    fn key(&self, path: &Path) -> io::Result<Key> {
        if is_web(path) {
            return Err(io::Error::new(
                io::ErrorKind::Unsupported,
                "an HTTP URL can only be read; write to s3://, gs:// or az://",
            ));
        }
        let text = text_of(path)?;
        let (scheme, rest) = url::split(&text)
            .filter(|_| url::is_supported(path))
            .ok_or_else(|| invalid("it is no URL"))?;
        let rest = rest.strip_prefix("//").unwrap_or_default();
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        Key::new(Bucket::connect(&scheme, name, self)?, key)
    }

    fn open_now(&self, path: &Path) -> io::Result<Option<Arc<dyn Blob>>> {
        let address = match is_web(path) {
            true => Address::Web(WebFile::new(path, &self.headers)?),
            false => match self.key(path)? {
                key if key.is_root() => return Ok(None),
                key => Address::Bucket(key),
            },
        };
        object::open(
            address,
            self.snapshot.as_ref().map_or(u64::MAX, |snapshot| snapshot.max_whole_bytes),
        )
    }

    fn listing(&self, folder: &Path) -> io::Result<Arc<Listing>> {
        let (text, key) = (text_of(folder)?, self.key(folder)?);
        let Some(snapshot) = &self.snapshot else { return key.list().map(Arc::new) };
        if let Some(Some(listing)) = locked(&snapshot.folders).get(&text) {
            return Ok(Arc::clone(listing));
        }
        let listing = Arc::new(key.list()?);
        for (name, stamp) in listing.files.iter().filter(|(_, stamp)| stamp.version.is_some()) {
            let object = Object::new(Address::Bucket(key.child(name)?), stamp.clone());
            locked(&snapshot.files)
                .entry(format!("{text}/{name}"))
                .or_insert(Some(Arc::new(object)));
        }
        let mut folders = locked(&snapshot.folders);
        folders.extend(listing.folders.iter().map(|name| (format!("{text}/{name}"), None)));
        folders.insert(text, Some(Arc::clone(&listing)));
        Ok(listing)
    }
}

impl Store for Remote {
    fn open(&self, path: &Path) -> io::Result<Option<Arc<dyn Blob>>> {
        let (Some(snapshot), text) = (&self.snapshot, text_of(path)?) else {
            return self.open_now(path);
        };
        if let Some(file) = locked(&snapshot.files).get(&text) {
            return Ok(file.clone());
        }
        self.open_now(path).inspect(|file| _ = locked(&snapshot.files).insert(text, file.clone()))
    }

    fn open_once(&self, path: &Path) -> io::Result<Option<Arc<dyn Blob>>> {
        let text = text_of(path)?;
        let known = self.snapshot.as_ref().and_then(|all| locked(&all.files).get(&text).cloned());
        known.map_or_else(|| self.open_now(path), Ok)
    }

    /// The path is tried as a file first, since many who may read a bucket may not list it.
    fn list(&self, folder: &Path) -> io::Result<Option<Vec<OsString>>> {
        let (text, has_slash) =
            (text_of(folder)?, folder.to_string_lossy().ends_with(std::path::is_separator));
        let is_folder = has_slash
            || self
                .snapshot
                .as_ref()
                .is_some_and(|snapshot| locked(&snapshot.folders).contains_key(&text));
        let is_denied = |error: &io::Error| error.kind() == io::ErrorKind::PermissionDenied;
        let as_file = match if is_folder { Ok(None) } else { self.open(folder) } {
            // Some programs mark a folder with an empty object of its name.
            Ok(Some(file)) if file.len() > 0 => return Ok(None),
            Err(error) if !is_denied(&error) => return Err(error),
            as_file => as_file,
        };
        if is_web(folder) {
            return as_file.map(|_| None);
        }
        match self.listing(folder) {
            Ok(listing) if !listing.is_empty() => {
                Ok(Some(listing.files.iter().map(|(name, _)| name.into()).collect()))
            }
            Err(error) if !(is_denied(&error) && matches!(as_file, Ok(Some(_)))) => Err(error),
            _ => as_file.map(|_| None),
        }
    }

    fn list_folders(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        Ok(self.listing(folder)?.folders.iter().map(OsString::from).collect())
    }

    fn create(&self, path: &Path, _: &Path) -> io::Result<Box<dyn NewBlob>> {
        let key = self.key(path)?;
        if key.is_root() || path.to_string_lossy().ends_with('/') {
            return Err(invalid("it names a folder, and an output is a file"));
        }
        Ok(Box::new(Upload::new(key)))
    }

    fn remove(&self, paths: &[PathBuf]) -> io::Result<()> {
        bucket::remove(paths.iter().map(|path| self.key(path)).collect::<io::Result<_>>()?)
    }

    fn resolve(&self, input: &Path, relative: &Path) -> io::Result<PathBuf> {
        let names = relative
            .components()
            .filter(|part| *part != Component::CurDir)
            .map(Component::as_os_str);
        if is_web(input) {
            return web::sibling(input, names.map(OsStr::to_string_lossy));
        }
        Ok(names.fold(input.with_file_name(""), |path, name| path.join(name)))
    }

    fn file_name(&self, path: &Path) -> OsString {
        if is_web(path) {
            web::file_name(path).into()
        } else {
            path.file_name().unwrap_or_default().into()
        }
    }

    fn describe(&self, path: &Path) -> String {
        url::describe(path)
    }

    fn is_remote(&self) -> bool {
        true
    }
}

/// The values of headers and variables are secrets.
impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Remote").field("anonymous", &self.is_anonymous).finish_non_exhaustive()
    }
}

fn is_web(path: &Path) -> bool {
    url::split(&path.to_string_lossy()).is_some_and(|(scheme, _)| scheme.starts_with("http"))
}

/// A URL as it is, but with no slash at its end, and with slashes where Windows has joined it.
fn text_of(path: &Path) -> io::Result<String> {
    let text = path.to_str().ok_or_else(|| invalid("a URL must be UTF-8"))?;
    Ok(text.replace(std::path::MAIN_SEPARATOR, "/").trim_end_matches('/').into())
}

fn invalid(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, why.into())
}
