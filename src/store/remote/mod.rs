//! Object stores and web servers.

mod aws;
mod bucket;
mod download;
mod failure;
mod listing;
mod object;
mod ranges;
mod read_ahead;
mod retries;
mod session;
mod staging;
mod transport;
mod upload;
mod web;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use bucket::{Bucket, Key};
use download::{Address, Stamp};
use object::Object;
pub use staging::StagedFile;
pub(crate) use staging::Staging;
use upload::Upload;
use web::WebFile;

use super::backend::{Backend, OpenFile, Tree};
use super::{Blob, ListEntry, NewBlob, Store, Version, changed, url};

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
    /// Where a file that can only be downloaded whole is cut off.
    max_whole_bytes: Option<u64>,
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

    pub(super) fn downloading_at_most(&self, max_whole_bytes: u64) -> Self {
        Self { max_whole_bytes: Some(max_whole_bytes), ..self.clone() }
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

    fn folder(&self, path: &Path) -> io::Result<Key> {
        if is_web(path) {
            return Err(io::Error::new(
                io::ErrorKind::Unsupported,
                "a web server's folder can't be listed",
            ));
        }
        self.key(path)
    }
}

impl Store for Remote {
    fn open(&self, path: &Path) -> io::Result<Option<Arc<dyn Blob>>> {
        Ok(self.open_as_of(path, None)?.map(|file| file.blob))
    }

    fn list(&self, folder: &Path) -> io::Result<Option<Vec<ListEntry>>> {
        Ok(Some(listing::entries(self.folder(folder)?)?).filter(|entries| !entries.is_empty()))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn NewBlob>> {
        let key = self.key(path)?;
        if key.is_root() || path.to_string_lossy().ends_with('/') {
            return Err(invalid("it names a folder, and an output is a file"));
        }
        Ok(Box::new(Upload::new(key)))
    }

    fn remove(&self, paths: &[PathBuf]) -> io::Result<()> {
        bucket::remove(paths.iter().map(|path| self.key(path)).collect::<io::Result<_>>()?)
    }

    fn is_remote(&self) -> bool {
        true
    }
}

impl Backend for Remote {
    fn now(&self) -> Option<SystemTime> {
        Some(SystemTime::now())
    }

    /// The server tells the object's age by its own clock, so ours need not agree with that.
    fn open_as_of(&self, path: &Path, time: Option<SystemTime>) -> io::Result<Option<OpenFile>> {
        let address = match is_web(path) {
            true => Address::Web(WebFile::new(path, &self.headers)?),
            false => match self.key(path)? {
                key if key.is_root() => return Ok(None),
                key => Address::Bucket(key),
            },
        };
        let elapsed = time.and_then(|time| time.elapsed().ok()).unwrap_or_default();
        let Some((blob, stamp)) = object::open(address, self.max_whole_bytes.unwrap_or(u64::MAX))?
        else {
            return Ok(None);
        };
        // The server's times are whole seconds.
        if stamp.age.is_some_and(|age| age + Duration::from_secs(1) < elapsed) {
            return Err(changed());
        }
        let version =
            Version { len: blob.len(), tag: stamp.version, second: stamp.second, inode: None };
        Ok(Some(OpenFile { blob, version }))
    }

    /// This needs no request, since each later one checks the version.
    fn open_listed(&self, path: &Path, listed: &Version) -> io::Result<OpenFile> {
        if listed.tag.is_none() {
            let file = self.open_as_of(path, None)?;
            return file.filter(|file| file.version.agrees_with(listed)).ok_or_else(changed);
        }
        let stamp =
            Stamp { len: Some(listed.len), version: listed.tag.clone(), ..Stamp::default() };
        let blob = Arc::new(Object::new(Address::Bucket(self.key(path)?), stamp));
        Ok(OpenFile { blob, version: listed.clone() })
    }

    fn list_tree(&self, root: &Path, most: usize) -> io::Result<Option<Tree>> {
        listing::tree(self.folder(root)?, root, most)
    }

    fn join(&self, folder: &Path, name: &OsStr) -> io::Result<PathBuf> {
        if is_web(folder) {
            web::join(folder, &name.to_string_lossy())
        } else {
            Ok(folder.join(name))
        }
    }

    fn parent(&self, path: &Path) -> PathBuf {
        if is_web(path) { web::parent(path) } else { path.with_file_name("") }
    }

    fn file_name(&self, path: &Path) -> OsString {
        if is_web(path) {
            web::file_name(path).into()
        } else {
            path.file_name().unwrap_or_default().into()
        }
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
