//! A bucket of S3 or Google Cloud Storage, or a container of Azure, through the `object_store` crate.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt};

use super::client::Client;
use super::config::Config;
use super::download::{Reply, Stamp};
use super::failure::Failure;
use super::retries::Retries;
use super::session::{MAX_DOWNLOADS, Session, run};
use super::transport::ServerTime;
use super::{aws, invalid, stand_ins};
use crate::store::locked;

const MAX_KEPT_BUCKETS: usize = 16;

pub(super) struct Bucket {
    /// A caller's own store has none.
    config: Option<Config>,
    /// It is made anew if S3 says that the bucket is in another region.
    client: Mutex<Arc<dyn Client>>,
}

impl Bucket {
    pub fn connect(mut config: Config) -> io::Result<Arc<Self>> {
        let mut kept = locked(&Session::current()?.buckets);
        if let Some(bucket) = kept.iter().find(|bucket| bucket.config.as_ref() == Some(&config)) {
            return Ok(Arc::clone(bucket));
        }
        // A login may ask its user for a code, so buckets share it.
        let mut logins = kept.iter().filter_map(|bucket| bucket.config.as_ref()?.login.as_ref());
        if let Some(same) = logins.find(|login| Some(*login) == config.login.as_ref()) {
            config.login = Some(Arc::clone(same));
        }
        let bucket = Arc::new(Self { client: config.client()?.into(), config: Some(config) });
        kept.truncate(MAX_KEPT_BUCKETS - 1);
        kept.insert(0, Arc::clone(&bucket));
        Ok(bucket)
    }

    pub fn of_client(client: Arc<dyn Client>) -> Self {
        Self { config: None, client: client.into() }
    }
}

/// An object or a folder in a bucket.
#[derive(Clone)]
pub(super) struct Key {
    bucket: Arc<Bucket>,
    path: Path,
}

impl Key {
    pub fn new(bucket: Arc<Bucket>, key: &str) -> io::Result<Self> {
        let path = Path::parse(key).ok().filter(|path| path.as_ref() == key);
        Ok(Self { bucket, path: path.ok_or_else(odd_key)? })
    }

    /// A [stand-in](stand_ins) can be listed as a folder, but there is no way to ask for its object.
    pub fn of_object(self) -> io::Result<Self> {
        if self.path.as_ref().contains(stand_ins::MARK) { Err(odd_key()) } else { Ok(self) }
    }

    /// Whether all the parts of an upload but the last must have one size.
    pub fn needs_equal_parts(&self) -> bool {
        self.bucket.config.as_ref().is_some_and(|config| aws::is_r2(&config.variables))
    }

    pub fn is_root(&self) -> bool {
        self.path.as_ref().is_empty()
    }

    /// What the keys below this folder start with.
    pub fn prefix(&self) -> String {
        if self.is_root() { String::new() } else { format!("{}/", self.path) }
    }

    /// One attempt at a request.
    pub async fn call<T, F: Future<Output = object_store::Result<T>>>(
        &self,
        request: impl Fn(Arc<dyn Client>, Path) -> F,
    ) -> Result<T, Failure> {
        let client = Arc::clone(&*locked(&self.bucket.client));
        let outcome = request(client, self.path.clone()).await.map_err(Failure::from);
        let region = outcome.as_ref().err().and_then(Failure::right_region);
        let (Some(region), Some(config)) = (region, &self.bucket.config) else { return outcome };
        let mut config = config.clone();
        config.variables.insert("AWS_REGION".into(), region);
        let client = config.client()?;
        *locked(&self.bucket.client) = Arc::clone(&client);
        Ok(request(client, self.path.clone()).await?)
    }

    pub async fn get(&self, range: Option<Range<u64>>) -> Result<Reply, Failure> {
        let options = &GetOptions { range: range.clone().map(Into::into), ..GetOptions::default() };
        let got =
            self.call(|client, path| async move {
                client.objects().get_opts(&path, options.clone()).await
            })
            .await;
        let got = match got {
            Err(Failure::Other(_)) if range.is_some() && self.is_own_and_empty().await => {
                return Err(Failure::IgnoresRange);
            }
            got => got?,
        };
        let (mut stamp, start) = (stamp_of(&got.meta), got.range.start);
        if let Some(ServerTime(now)) = got.extensions.get() {
            stamp.age = now.duration_since(got.meta.last_modified.into()).ok();
        }
        Ok(Reply {
            stamp,
            is_partial: range.is_some(),
            start,
            body: got.into_stream().map_err(Failure::from).boxed(),
        })
    }

    pub async fn head(&self) -> Result<Stamp, Failure> {
        let object =
            self.call(|client, path| async move { client.objects().head(&path).await }).await?;
        Ok(stamp_of(&object))
    }

    /// An empty object has no ranges, and a caller's store has no status to say so.
    async fn is_own_and_empty(&self) -> bool {
        self.bucket.config.is_none() && self.head().await.is_ok_and(|stamp| stamp.len == Some(0))
    }
}

fn odd_key() -> io::Error {
    invalid("a key can't have two slashes in a row, a part that is . or .., or a control character")
}

/// Azure quotes a tag in its headers, and not in its listings.
pub(super) fn unquoted(tag: &str) -> String {
    tag.trim_matches('"').into()
}

pub(super) fn stamp_of(object: &ObjectMeta) -> Stamp {
    Stamp {
        len: Some(object.size),
        version: object.e_tag.as_deref().map(unquoted),
        // The crate gives 0 where the server says nothing.
        second: Some(object.last_modified.timestamp()).filter(|second| *second > 0),
        age: None,
    }
}

/// An object that is missing is no error.
pub(super) fn remove(keys: Vec<Key>) -> io::Result<()> {
    async fn remove_one(key: Key) -> Result<(), Failure> {
        let request =
            |client: Arc<dyn Client>, path| async move { client.objects().delete(&path).await };
        Retries::under_way()
            .run(|| key.call(request))
            .await
            .or_else(|failure| if failure.is_absence() { Ok(()) } else { Err(failure) })
    }
    let each = Vec::from_iter(keys.into_iter().map(remove_one));
    run(stream::iter(each).buffer_unordered(MAX_DOWNLOADS).try_collect())
}
