//! Credentials that a program or a container's agent gives, and that are renewed before they expire.

use std::fmt;
use std::io::{IsTerminal, stderr, stdin};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::header::AUTHORIZATION;
use http::{HeaderValue, Method};
use object_store::CredentialProvider;
use object_store::aws::{AwsCredential, AwsCredentialProvider};
use object_store::gcp::{GcpCredential, GcpCredentialProvider};
use reqwest::{Request, Url};
use serde_json::Value;
use tokio::sync::Mutex;

use super::failure::Failure;
use super::transport::Transport;
use super::variables::Variables;

/// Credentials are renewed this long before they expire, or halfway there if that is later.
const MARGIN: Duration = Duration::from_secs(300);
/// The requests that have waited for one attempt all take its outcome, even a failure.
const LEAST_PAUSE: Duration = Duration::from_secs(1);
/// gcloud doesn't tell how long a token lasts. This is the least that a federated login can ask for.
const GOOGLE_LIFETIME: Duration = Duration::from_secs(600);

#[derive(PartialEq)]
pub(super) enum Source {
    /// It prints JSON, as a `credential_process` does.
    AwsProgram(Program),
    /// The agent of ECS, EKS or CloudShell.
    AwsContainer(Container),
    /// It prints a token.
    GoogleProgram(Program),
}

#[derive(PartialEq)]
pub(super) struct Program {
    pub name: String,
    /// No message shows them, since they may hold a secret.
    pub arguments: Vec<String>,
    /// What messages call the setting that has asked for it.
    pub needed_by: String,
}

#[derive(PartialEq)]
pub(super) struct Container {
    pub url: Url,
    /// It wins over `token`, and is read each time, since Kubernetes replaces it.
    pub token_file: Option<String>,
    pub token: Option<String>,
}

/// Credentials and when they expire. Google gives only a token.
#[derive(Clone, Default)]
struct Grant {
    key_id: String,
    secret_key: String,
    token: Option<String>,
    expiry: Option<SystemTime>,
}

struct Attempt {
    outcome: Result<Grant, Failure>,
    /// When the next attempt is due. It is by the wall's clock, which goes on while a laptop sleeps.
    next: Option<SystemTime>,
}

pub(super) struct Login {
    source: Source,
    /// What the caller has put over the environment, which a program must see too.
    variables: Variables,
    last: Mutex<Option<Attempt>>,
}

impl Login {
    pub fn new(source: Source, variables: Variables) -> Self {
        Self { source, variables, last: Mutex::default() }
    }

    pub fn for_aws(self: Arc<Self>) -> AwsCredentialProvider {
        let convert =
            |Grant { key_id, secret_key, token, .. }| AwsCredential { key_id, secret_key, token };
        Arc::new(Provider { login: self, convert })
    }

    pub fn for_google(self: Arc<Self>) -> GcpCredentialProvider {
        let convert = |grant: Grant| GcpCredential { bearer: grant.token.unwrap_or_default() };
        Arc::new(Provider { login: self, convert })
    }

    async fn grant(&self) -> Result<Grant, Failure> {
        let mut last = self.last.lock().await;
        if let Some(Attempt { outcome, next }) = &*last
            && next.is_none_or(|next| SystemTime::now() < next)
        {
            return outcome.clone();
        }
        let (fetched, now) = (self.fetch().await, SystemTime::now());
        // If a renewal fails, the old credentials serve while they last.
        let old = last.take().and_then(|attempt| attempt.outcome.ok());
        let outcome =
            fetched.or_else(|failure| old.filter(|old| old.expiry > Some(now)).ok_or(failure));
        let next = outcome.as_ref().map_or(Some(now), |grant| grant.expiry).map(|expiry| {
            let left = expiry.duration_since(now).unwrap_or_default();
            now + (left - MARGIN.min(left / 2)).max(LEAST_PAUSE)
        });
        *last = Some(Attempt { outcome: outcome.clone(), next });
        outcome
    }

    async fn fetch(&self) -> Result<Grant, Failure> {
        match &self.source {
            Source::AwsProgram(program) => {
                let json = serde_json::from_slice::<Value>(&program.run(&self.variables).await?);
                let json = json.ok().filter(|json| json["Version"] == 1);
                json.and_then(|json| aws_grant(&json, "SessionToken")).ok_or_else(|| {
                    program.failure("has printed no credentials in JSON of Version 1")
                })
            }
            Source::AwsContainer(container) => {
                let json = serde_json::from_slice(&container.ask().await?).ok();
                json.and_then(|json| aws_grant(&json, "Token")).ok_or_else(|| {
                    Failure::Other("the container's agent gives no credentials".into())
                })
            }
            Source::GoogleProgram(program) => {
                let printed = program.run(&self.variables).await?;
                let token = String::from_utf8_lossy(&printed).trim().to_owned();
                if !is_one_word(&token) {
                    return Err(program.failure("has printed no token"));
                }
                let expiry = Some(SystemTime::now() + GOOGLE_LIFETIME);
                Ok(Grant { token: Some(token), expiry, ..Grant::default() })
            }
        }
    }
}

impl PartialEq for Login {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source && self.variables == other.variables
    }
}

fn aws_grant(json: &Value, token_key: &str) -> Option<Grant> {
    // The crate panics if what it puts in a header can't be one.
    let word = |value: &Value| value.as_str().filter(|text| is_one_word(text)).map(String::from);
    let token = match &json[token_key] {
        none if none.is_null() || none == "" => None,
        token => Some(word(token)?),
    };
    let expiry = match &json["Expiration"] {
        Value::Null => None,
        time => Some(time_of(time.as_str()?)?),
    };
    let secret_key = json["SecretAccessKey"].as_str()?.into();
    Some(Grant { key_id: word(&json["AccessKeyId"])?, secret_key, token, expiry })
}

/// Parses ISO 8601. A time without a zone is taken as UTC.
fn time_of(text: &str) -> Option<SystemTime> {
    let parse = |text: &str| text.parse::<chrono::DateTime<chrono::Utc>>().ok();
    parse(text).or_else(|| parse(&format!("{text}Z"))).map(Into::into)
}

fn is_one_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}

impl Program {
    /// It shares a terminal, where it may ask for a code. Any other standard input may be ours to read, and what it
    /// says may hold a secret, which must reach no message and no log.
    async fn run(&self, variables: &Variables) -> Result<Vec<u8>, Failure> {
        let mut command = Command::new(&self.name);
        let shared_if = |is_so| if is_so { Stdio::inherit() } else { Stdio::null() };
        let is_seen = stderr().is_terminal();
        command.args(&self.arguments).stderr(shared_if(is_seen));
        command.stdin(shared_if(is_seen && stdin().is_terminal()));
        for (name, value) in variables {
            match value.trim() {
                "" => command.env_remove(name),
                value => command.env(name, value),
            };
        }
        let output = tokio::task::spawn_blocking(move || command.output()).await;
        let output = output
            .map_err(std::io::Error::from)?
            .map_err(|error| self.failure(&format!("can't be run: {error}")))?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let advice = if is_seen { "" } else { "; log in again, or see in a terminal what it says" };
        Err(self.failure(&format!("has failed ({}){advice}", output.status)))
    }

    fn failure(&self, what: &str) -> Failure {
        // What is taken for the name may be `TOKEN=secret`, or a whole command in quotes.
        let name = match self.name.split_inclusive(['=', ' ', '\t']).next() {
            Some(start) if start != self.name => format!("{start}..."),
            _ => self.name.clone(),
        };
        Failure::Other(format!("{} needs the program {name:?}, which {what}", self.needed_by))
    }
}

impl Container {
    async fn ask(&self) -> Result<bytes::Bytes, Failure> {
        let wrong = |why: &dyn fmt::Display| {
            Failure::Other(format!("the container's authorization token can't be used: {why}"))
        };
        let token = match &self.token_file {
            Some(path) => Some(std::fs::read_to_string(path).map_err(|error| wrong(&error))?),
            None => self.token.clone(),
        };
        let mut request = Request::new(Method::GET, self.url.clone());
        if let Some(token) = token {
            let token = HeaderValue::try_from(token.trim()).map_err(|error| wrong(&error))?;
            request.headers_mut().insert(AUTHORIZATION, token);
        }
        Transport::default().ask_agent(request).await
    }
}

/// A login, as the `object_store` crate takes it.
struct Provider<C> {
    login: Arc<Login>,
    convert: fn(Grant) -> C,
}

impl<C> fmt::Debug for Provider<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Provider").finish_non_exhaustive()
    }
}

#[async_trait::async_trait]
impl<C: Send + Sync> CredentialProvider for Provider<C> {
    type Credential = C;

    async fn get_credential(&self) -> object_store::Result<Arc<C>> {
        match self.login.grant().await {
            Ok(grant) => Ok(Arc::new((self.convert)(grant))),
            Err(failure) => {
                Err(object_store::Error::Generic { store: "login", source: failure.into() })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expiration_may_have_any_zone_or_none() {
        let noon = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(12 * 3600));
        for time in ["T12:00:00Z", "T12:00:00+0000", "T14:00:00+02:00", "T12:00:00", " 12:00:00.0"]
        {
            assert_eq!(time_of(&format!("1970-01-01{time}")), noon, "{time}");
        }
        assert_eq!(time_of("soon"), None);
    }
}
