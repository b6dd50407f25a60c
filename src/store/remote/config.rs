//! Which bucket a URL names, and the settings by which it is reached.

use std::io;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use object_store::RetryConfig;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;

use super::client::Client;
use super::failure::Failure;
use super::login::Login;
use super::transport::Transport;
use super::variables::{self, Variables};
use super::{Remote, aws, azure, google, invalid};
use crate::store::url;

#[derive(Clone, Copy, PartialEq)]
enum Provider {
    Aws,
    Google,
    Azure,
}

/// What a URL says before its key.
#[derive(Clone, PartialEq)]
pub(super) struct BucketName {
    provider: Provider,
    name: String,
    /// What follows the `@` in `abfss://CONTAINER@ACCOUNT.dfs.core.windows.net`.
    account_host: Option<String>,
}

impl BucketName {
    /// The bucket of a URL, and its key.
    pub fn split(text: &str) -> io::Result<(Self, &str)> {
        let no_url = || invalid("it is no URL of a bucket");
        let (scheme, rest) = url::split(text).ok_or_else(no_url)?;
        let provider = match scheme.as_str() {
            "s3" | "s3a" => Provider::Aws,
            "gs" => Provider::Google,
            "az" | "abfs" | "abfss" => Provider::Azure,
            _ => return Err(no_url()),
        };
        let rest = rest.strip_prefix("//").ok_or_else(no_url)?;
        let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
        let (name, host) = match authority.split_once('@') {
            Some((container, host)) if scheme.starts_with("abfs") => (container, Some(host)),
            _ => (authority, None),
        };
        let is_name = |text: &str| {
            !text.is_empty()
                && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-$".contains(c))
        };
        if !is_name(name) || !host.is_none_or(is_name) {
            return Err(invalid(
                "it has no valid name of a bucket; keys and endpoints go in the environment",
            ));
        }
        let account_host = host.map(str::to_ascii_lowercase);
        Ok((Self { provider, name: name.into(), account_host }, key))
    }

    /// A URL that is the same however the bucket was named.
    pub fn usual_url(&self, remote: &Remote) -> String {
        let name = &self.name;
        match (self.provider, &self.account_host) {
            (Provider::Aws, _) => format!("s3://{name}"),
            (Provider::Google, _) => format!("gs://{name}"),
            (Provider::Azure, Some(host)) if !azure::is_set_up(self.variables(remote), host) => {
                format!("abfss://{name}@{host}")
            }
            (Provider::Azure, _) => format!("az://{name}"),
        }
    }

    fn prefix(&self) -> &'static str {
        match self.provider {
            Provider::Aws => "AWS_",
            Provider::Google => "GOOGLE_",
            Provider::Azure => "AZURE_",
        }
    }

    fn variables(&self, remote: &Remote) -> Variables {
        variables::starting_with(self.prefix(), &remote.variables)
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct Config {
    bucket: BucketName,
    is_anonymous: bool,
    read_timeout: Option<Duration>,
    pub variables: Variables,
    /// A way to log in that the `object_store` crate lacks.
    pub login: Option<Arc<Login>>,
}

impl Config {
    pub fn new(bucket: BucketName, remote: &Remote) -> io::Result<Self> {
        let mut variables = bucket.variables(remote);
        let is_anonymous = remote.is_anonymous
            || variables::is_on(&variables, &format!("{}SKIP_SIGNATURE", bucket.prefix()));
        let source = match bucket.provider {
            Provider::Aws => {
                let program = aws::add_profile(&mut variables, is_anonymous)?;
                aws::put_bucket_in_endpoint(&mut variables, &bucket.name)?;
                match program {
                    None if !is_anonymous => aws::container(&variables)?,
                    program => program,
                }
            }
            Provider::Google if is_anonymous => None,
            Provider::Google => google::program(&variables),
            Provider::Azure => {
                azure::choose_account(&mut variables, bucket.account_host.as_deref())?;
                None
            }
        };
        check_endpoints(&variables)?;
        let login = source.map(|source| Arc::new(Login::new(source, remote.variables.clone())));
        Ok(Self { bucket, is_anonymous, read_timeout: remote.read_timeout, variables, login })
    }

    pub fn client(&self) -> Result<Arc<dyn Client>, Failure> {
        let (name, login) = (&self.bucket.name, self.login.clone());
        let transport = |is_login| Transport {
            authorities: self.variables.get("AWS_CA_BUNDLE").map(PathBuf::from),
            read_timeout: self.read_timeout,
            is_login,
        };
        macro_rules! built {
            ($builder:expr, $own_credentials:expr) => {{
                let builder = self
                    .settings()
                    .fold($builder, |builder, (key, value)| builder.with_config(key, value))
                    .with_skip_signature(self.is_anonymous)
                    .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() });
                let credentials = match $own_credentials {
                    Some(own) => own,
                    // This client only lends its way to log in, whose answers say nothing of any object.
                    None => {
                        let lender = builder.clone().with_http_connector(transport(true)).build()?;
                        Arc::clone(lender.credentials())
                    }
                };
                let builder = builder.with_credentials(credentials);
                Arc::new(builder.with_http_connector(transport(false)).build()?)
            }};
        }
        Ok(match self.bucket.provider {
            Provider::Aws
                if !self.is_anonymous
                    && login.is_none()
                    && aws::has_no_credentials(&self.variables) =>
            {
                return Err(Failure::NoCredentials);
            }
            // Not every store that speaks S3 removes objects in bulk.
            Provider::Aws => built!(
                AmazonS3Builder::new().with_bucket_name(name).with_disable_bulk_delete(true),
                login.map(Login::for_aws)
            ),
            Provider::Google => built!(
                GoogleCloudStorageBuilder::new().with_bucket_name(name),
                self.is_anonymous.then(google::no_token).or(login.map(Login::for_google))
            ),
            Provider::Azure => built!(MicrosoftAzureBuilder::new().with_container_name(name), None),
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

fn check_endpoints(variables: &Variables) -> io::Result<()> {
    let is_url = |text: &str| {
        text.parse::<http::Uri>()
            .is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")))
    };
    for name in aws::ENDPOINTS.into_iter().chain([google::ENDPOINT, azure::ENDPOINT]) {
        if variables.get(name).is_some_and(|value| !is_url(value)) {
            return Err(invalid(format!(
                "{name} must be a URL that starts with https:// or http://"
            )));
        }
    }
    Ok(())
}
