//! A bucket of S3 or Google Cloud Storage, or a container of Azure, through the `object_store` crate.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};

use super::download::{Reply, Stamp};
use super::failure::Failure;
use super::retries::Retries;
use super::session::{MAX_DOWNLOADS, Session, run};
use super::transport::{ServerTime, Transport};
use super::{Remote, aws, invalid};
use crate::store::locked;

const MAX_KEPT_BUCKETS: usize = 16;

pub(super) trait Client: ObjectStore + MultipartStore + PaginatedListStore {}

impl<T: ObjectStore + MultipartStore + PaginatedListStore> Client for T {}

/// A provider's settings, by the names of its environment variables.
pub(super) type Variables = BTreeMap<String, String>;

#[derive(Clone, PartialEq)]
struct Config {
    scheme: String,
    name: String,
    is_anonymous: bool,
    variables: Variables,
}

pub(super) struct Bucket {
    config: Config,
    /// It is made anew if S3 says that the bucket is in another region.
    client: Mutex<Arc<dyn Client>>,
}

impl Bucket {
    pub fn connect(scheme: &str, name: &str, remote: &Remote) -> io::Result<Arc<Self>> {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "._-$".contains(c))
        {
            return Err(invalid(
                "it has no valid name of a bucket; keys and endpoints go in the environment",
            ));
        }
        let prefix = match scheme {
            "s3" => "AWS_",
            "gs" => "GOOGLE_",
            _ => "AZURE_",
        };
        let environment = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        // A file of variables that was saved on Windows leaves a carriage return on each.
        let all = environment
            .chain(remote.variables.clone())
            .map(|(name, value)| (name, value.trim().to_owned()));
        let mut variables: Variables = all
            .filter(|(name, _)| name.starts_with(prefix) || name == "IDENTITY_ENDPOINT")
            .collect();
        variables.retain(|_, value| !value.is_empty());
        match scheme {
            "s3" => aws::add_profile(&mut variables, remote.is_anonymous)?,
            _ => add_connection_string(&mut variables),
        }
        let is_url = |text: &str| {
            text.parse::<http::Uri>()
                .is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")))
        };
        if let Some((name, _)) = variables
            .iter()
            .find(|(name, value)| ENDPOINTS.contains(&name.as_str()) && !is_url(value))
        {
            return Err(invalid(format!(
                "{name} must be a URL that starts with https:// or http://"
            )));
        }

        let config = Config {
            scheme: scheme.into(),
            name: name.into(),
            is_anonymous: remote.is_anonymous,
            variables,
        };
        let mut kept = locked(&Session::current()?.buckets);
        if let Some(bucket) = kept.iter().find(|bucket| bucket.config == config) {
            return Ok(Arc::clone(bucket));
        }
        let bucket = Arc::new(Self { client: config.client()?.into(), config });
        kept.truncate(MAX_KEPT_BUCKETS - 1);
        kept.insert(0, Arc::clone(&bucket));
        Ok(bucket)
    }
}

const ENDPOINTS: [&str; 5] = [
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_ENDPOINT",
    "GOOGLE_BASE_URL",
    "AZURE_STORAGE_ENDPOINT",
];

/// Azure's own tools take this one variable for several.
fn add_connection_string(variables: &mut Variables) {
    let text = variables.remove("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
    for (key, value) in text.split(';').filter_map(|entry| entry.split_once('=')) {
        let name = match key.trim() {
            "AccountName" => "ACCOUNT_NAME",
            "AccountKey" => "ACCOUNT_KEY",
            "SharedAccessSignature" => "SAS_KEY",
            "BlobEndpoint" => "ENDPOINT",
            _ => continue,
        };
        variables.entry(format!("AZURE_STORAGE_{name}")).or_insert_with(|| value.into());
    }
    for (theirs, ours) in [("ACCOUNT", "ACCOUNT_NAME"), ("KEY", "ACCOUNT_KEY")] {
        if let Some(value) = variables.remove(&format!("AZURE_STORAGE_{theirs}")) {
            variables.entry(format!("AZURE_STORAGE_{ours}")).or_insert(value);
        }
    }
}

impl Config {
    fn client(&self) -> Result<Arc<dyn Client>, Failure> {
        let authorities = self.variables.get("AWS_CA_BUNDLE").map(PathBuf::from);
        let transport = |is_login| Transport { authorities: authorities.clone(), is_login };
        macro_rules! built {
            ($builder:expr) => {{
                let builder = self
                    .settings()
                    .fold($builder, |builder, (key, value)| builder.with_config(key, value));
                let builder =
                    if self.is_anonymous { builder.with_skip_signature(true) } else { builder };
                let builder = builder.with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() });
                // The first client only lends its way to log in, whose answers say nothing of any object.
                let login = builder.clone().with_http_connector(transport(true)).build()?;
                let builder = builder.with_credentials(Arc::clone(login.credentials()));
                Arc::new(builder.with_http_connector(transport(false)).build()?)
            }};
        }
        Ok(match self.scheme.as_str() {
            "s3" if !self.is_anonymous && aws::has_no_credentials(&self.variables) => {
                return Err(Failure::NoCredentials);
            }
            // Not every store that speaks S3 removes objects in bulk.
            "s3" => built!(
                AmazonS3Builder::new().with_bucket_name(&self.name).with_disable_bulk_delete(true)
            ),
            "gs" => built!(GoogleCloudStorageBuilder::new().with_bucket_name(&self.name)),
            _ => built!(MicrosoftAzureBuilder::new().with_container_name(&self.name)),
        })
    }

    /// The variables that the crate knows, but for those that would name another bucket than the URL does.
    fn settings<K: FromStr>(&self) -> impl Iterator<Item = (K, &String)> {
        let names_bucket = |name: &str| {
            ["_BUCKET", "_BUCKET_NAME", "_CONTAINER_NAME"].iter().any(|end| name.ends_with(end))
        };
        let variables = self.variables.iter().filter(move |(name, _)| !names_bucket(name));
        variables.filter_map(|(name, value)| Some((name.to_ascii_lowercase().parse().ok()?, value)))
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
        let path = path.ok_or_else(|| invalid("a key can't have two slashes in a row, a part that is . or .., or a control character"))?;
        Ok(Self { bucket, path })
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
        let region = match request(client, self.path.clone()).await.map_err(Failure::from) {
            Err(Failure::Status(refusal))
                if matches!(refusal.status.as_u16(), 301 | 400) && refusal.region.is_some() =>
            {
                refusal.region
            }
            outcome => return outcome,
        };
        let mut config = self.bucket.config.clone();
        config.variables.extend(region.map(|region| ("AWS_REGION".into(), region)));
        let client = config.client()?;
        *locked(&self.bucket.client) = Arc::clone(&client);
        Ok(request(client, self.path.clone()).await?)
    }

    pub async fn get(&self, range: Option<Range<u64>>) -> Result<Reply, Failure> {
        let options = &GetOptions { range: range.clone().map(Into::into), ..GetOptions::default() };
        let got = self
            .call(|client, path| async move { client.get_opts(&path, options.clone()).await })
            .await?;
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
        let request = |client: Arc<dyn Client>, path| async move {
            match client.delete(&path).await {
                Err(object_store::Error::NotFound { .. }) => Ok(()),
                outcome => outcome,
            }
        };
        Retries::under_way()
            .run(|| key.call(request))
            .await
            .or_else(|failure| if failure.is_absence() { Ok(()) } else { Err(failure) })
    }
    let each = Vec::from_iter(keys.into_iter().map(remove_one));
    run(stream::iter(each).buffer_unordered(MAX_DOWNLOADS).try_collect())
}
