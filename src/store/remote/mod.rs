//! Object stores and web servers.

mod aws;
mod azure;
mod bucket;
mod client;
mod config;
mod download;
mod failure;
mod google;
mod hub;
mod listing;
mod login;
mod lost_commit;
mod mend;
mod object;
mod ranges;
mod read_ahead;
mod retries;
mod session;
mod staging;
mod stand_ins;
mod transport;
mod upload;
mod variables;
mod web;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use bucket::{Bucket, Key};
use client::OwnStore;
use config::{BucketName, Config};
use download::{Address, Stamp};
pub(super) use hub::Hub;
use object::Object;
pub use staging::StagedFile;
pub(crate) use staging::Staging;
use upload::Upload;
use variables::Variables;
use web::WebFile;

use super::backend::{Backend, OpenFile, Tree};
use super::url::{self, is_web};
use super::{Blob, ListEntry, NewBlob, Store, Version, changed};

/// A longer timeout could overflow a clock.
const MAX_READ_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

/// The store of URLs: `s3://`, `gs://` and `az://` are read and written, and `http://`, `https://` and `hf://`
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
    variables: Variables,
    read_timeout: Option<Duration>,
    is_forbidden_absent: bool,
    /// The caller's own stores, by the URLs of the buckets that they stand for.
    own_buckets: Vec<(String, Arc<Bucket>)>,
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

    /// How long a server may be silent, before its first byte or between two. The default is 10 seconds.
    pub fn read_timeout(self, timeout: Duration) -> Self {
        Self { read_timeout: Some(timeout.min(MAX_READ_TIMEOUT)), ..self }
    }

    /// Takes a web server's 403 for an absent Zarr chunk, unless it names a cause. A bucket that may not be listed
    /// answers so over HTTP. A chunk that really is forbidden then reads as the fill value.
    pub fn forbidden_is_absent(self, is_forbidden_absent: bool) -> Self {
        Self { is_forbidden_absent, ..self }
    }

    /// Has your own store serve the URLs in one bucket, such as `s3://models`, with its own credentials, timeouts
    /// and retries. The name has the version of the `object_store` crate.
    ///
    /// ```
    /// use std::sync::Arc;
    ///
    /// use tensorwire::store::Remote;
    /// use tensorwire::store::object_store_0_14::memory::InMemory;
    /// use tensorwire::{OpenOptions, SaveOptions, Tensor};
    ///
    /// let remote = Remote::new().object_store_0_14("s3://models", Arc::new(InMemory::new()));
    /// let tensors = [Tensor::scalar(1u8)?];
    /// SaveOptions::new().remote(remote.clone()).save("s3://models/a.npy", &tensors)?;
    /// assert_eq!(OpenOptions::new().remote(remote).open("s3://models/a.npy")?.load()?, tensors);
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    pub fn object_store_0_14(
        mut self,
        bucket: impl Into<String>,
        store: Arc<dyn object_store::ObjectStore>,
    ) -> Self {
        let own = Bucket::of_client(Arc::new(OwnStore::new(store)));
        self.own_buckets.push((bucket.into(), Arc::new(own)));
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
        self.key_or_folder(path)?.of_object()
    }

    fn folder(&self, path: &Path) -> io::Result<Key> {
        if is_web(path) {
            return Err(io::Error::new(
                io::ErrorKind::Unsupported,
                "a web server's folder can't be listed",
            ));
        }
        self.key_or_folder(path)
    }

    fn key_or_folder(&self, path: &Path) -> io::Result<Key> {
        let text = text_of(path)?;
        let (name, key) = BucketName::split(&text)?;
        Key::new(self.bucket(name)?, key)
    }

    fn bucket(&self, name: BucketName) -> io::Result<Arc<Bucket>> {
        for (url, bucket) in self.own_buckets.iter().rev() {
            let Ok((own, "")) = BucketName::split(url) else {
                return Err(invalid(
                    "an ObjectStore needs the URL of a whole bucket, such as s3://models",
                ));
            };
            if own.usual_url(self) == name.usual_url(self) {
                return Ok(Arc::clone(bucket));
            }
        }
        Bucket::connect(Config::new(name, self)?)
    }
}

impl Store for Remote {
    fn open(&self, path: &Path) -> io::Result<Option<Arc<dyn Blob>>> {
        Ok(self.open_as_of(path, None)?.map(|file| file.blob))
    }

    fn list(&self, folder: &Path) -> io::Result<Option<Vec<ListEntry>>> {
        Ok(Some(listing::entries(self.folder(folder)?, usize::MAX)?)
            .filter(|entries| !entries.is_empty()))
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
            true => Address::Web(Box::new(WebFile::new(path, self)?)),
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
        Ok(Some(OpenFile { version: stamp.into_version(blob.len()), blob }))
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

    fn is_forbidden_absent(&self) -> bool {
        self.is_forbidden_absent
    }

    fn list_tree(&self, root: &Path, most: usize) -> io::Result<Option<Tree>> {
        listing::tree(self.folder(root)?, root, most)
    }

    fn list_some(&self, folder: &Path, most: usize) -> io::Result<Vec<ListEntry>> {
        listing::entries(self.folder(folder)?, most)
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

    fn describe(&self, path: &Path) -> String {
        url::describe(path).replace(stand_ins::MARK, "")
    }

    fn identity(&self, path: &Path) -> Option<PathBuf> {
        let text = text_of(path).ok()?;
        Some(match BucketName::split(&text) {
            Ok((bucket, key)) => format!("{}/{key}", bucket.usual_url(self)).into(),
            Err(_) => path.into(),
        })
    }
}

/// The values of headers and variables are secrets.
impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Remote").field("anonymous", &self.is_anonymous).finish_non_exhaustive()
    }
}

/// A URL as it is, but with no slash at its end, and with slashes where Windows has joined it.
fn text_of(path: &Path) -> io::Result<String> {
    let text = path.to_str().ok_or_else(|| invalid("a URL must be UTF-8"))?;
    Ok(text.replace(std::path::MAIN_SEPARATOR, "/").trim_end_matches('/').into())
}

fn invalid(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, why.into())
}
