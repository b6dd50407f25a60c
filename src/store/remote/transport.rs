//! One HTTP request, which fails if it makes no progress, however long it takes otherwise.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use http::header::{CONTENT_LENGTH, DATE, RANGE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{Method, StatusCode};
use http_body_util::BodyExt;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody,
    HttpResponse, HttpResponseBody, HttpService,
};
use reqwest::{Body, Client, Request, Response, Url};
use rustls::{ClientConfig, RootCertStore};
use tokio::time::{Instant, timeout_at};

use super::client::Listing;
use super::failure::{Failure, Refusal};
use super::session::{MAX_DOWNLOADS, Session};
use super::{mend, stand_ins};
use crate::store::locked;

const CONNECTING: Duration = Duration::from_secs(4);
const SILENCE: Duration = Duration::from_secs(10);
/// The system's buffers hide the end of a large upload, and a store takes its time to join parts.
const SILENCE_AFTER_UPLOAD: Duration = Duration::from_secs(60);
/// Off the cloud, nothing answers at the address of its metadata.
const METADATA_WAIT: Duration = Duration::from_secs(1);
/// An upload counts as progress each time that it has passed on this much.
const FRAME_BYTES: usize = 128 << 10;
const REFUSAL_BYTES: usize = 4096;
const ABOUT_CREDENTIALS: [&str; 5] = ["credential", "expired", "kms:", "signature", "token"];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Purpose {
    Read,
    Write,
    /// To get a machine's own credentials, which no proxy may see.
    Metadata,
}

/// Clients by their purpose, their settings, and whether they speak TLS. One that doesn't need not load certificates.
#[derive(Default)]
pub(super) struct Clients(HashMap<(Purpose, Transport, bool), Client>);

/// Sends requests. It trusts the system's authorities, or else those of a file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Transport {
    pub authorities: Option<PathBuf>,
    /// The longest silence, if not the usual one.
    pub read_timeout: Option<Duration>,
    /// Whether its requests are for credentials.
    pub is_login: bool,
}

/// The `Date` of an answer.
#[derive(Clone)]
pub(super) struct ServerTime(pub SystemTime);

impl Transport {
    /// Gives an answer of any status, and follows no redirect.
    pub async fn read(&self, request: Request) -> Result<Response, Failure> {
        Ok(self.client(Purpose::Read, request.url())?.execute(request).await?)
    }

    /// Asks a container's agent for credentials.
    pub async fn ask_agent(&self, request: Request) -> Result<Bytes, Failure> {
        let answer = self.client(Purpose::Metadata, request.url())?.execute(request).await?;
        Ok(successful(answer, false).await.map_err(Failure::of_login)?.bytes().await?)
    }

    fn silence(&self) -> Duration {
        self.read_timeout.unwrap_or(SILENCE)
    }

    fn client(&self, purpose: Purpose, url: &Url) -> Result<Client, Failure> {
        let has_tls = url.scheme() == "https";
        let key = (purpose, self.clone(), has_tls);
        let Clients(clients) = &mut *locked(&Session::current()?.clients);
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }
        let mut roots = RootCertStore::empty();
        if has_tls {
            let found = self
                .authorities
                .as_deref()
                .map_or_else(rustls_native_certs::load_native_certs, |file| {
                    rustls_native_certs::load_certs_from_paths(Some(file), None)
                });
            roots.add_parsable_certificates(found.certs);
        }
        #[allow(deprecated, reason = "the other provider takes minutes to build")]
        let tls =
            ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let tls = tls.with_safe_default_protocol_versions().map_err(std::io::Error::other)?;
        let builder = Client::builder()
            .tls_backend_preconfigured(tls.with_root_certificates(roots).with_no_client_auth())
            .user_agent(concat!("tensorwire/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .pool_max_idle_per_host(MAX_DOWNLOADS)
            .connect_timeout(CONNECTING);
        // Without TLS, a proxy would read the credentials.
        let builder = if self.is_login && !has_tls { builder.no_proxy() } else { builder };
        let builder = match purpose {
            Purpose::Read => builder.read_timeout(self.silence()),
            Purpose::Write => builder,
            Purpose::Metadata => {
                builder.no_proxy().connect_timeout(METADATA_WAIT).read_timeout(2 * METADATA_WAIT)
            }
        };
        Ok(clients.entry(key).or_insert(builder.build()?).clone())
    }

    async fn send(&self, request: HttpRequest) -> Result<http::Response<Body>, Failure> {
        let (head, body) = request.into_parts();
        let url = head
            .uri
            .to_string()
            .parse()
            .map_err(|_| Failure::Other("the endpoint is no URL".into()))?;
        let mut request = Request::new(head.method, url);
        *request.headers_mut() = head.headers;
        if self.is_login && is_for_metadata(&request) {
            self.ask_machine(request).await
        } else if request.method().is_safe() {
            self.get(request, head.extensions.get::<Listing>().is_some()).await
        } else {
            self.write(request, body).await
        }
    }

    /// A machine that doesn't answer, or refuses, has no credentials.
    async fn ask_machine(&self, request: Request) -> Result<http::Response<Body>, Failure> {
        let answer = self.client(Purpose::Metadata, request.url())?.execute(request).await;
        let is_refusal = |status: StatusCode| status.is_client_error() && status != 429;
        match successful(answer.map_err(|_| Failure::NoCredentials)?, true).await {
            Err(failure) if failure.status().is_some_and(is_refusal) => Err(Failure::NoCredentials),
            answer => answer.map(Into::into),
        }
    }

    async fn get(
        &self,
        request: Request,
        is_listing: bool,
    ) -> Result<http::Response<Body>, Failure> {
        let has_range = request.headers().contains_key(RANGE);
        let answer = successful(self.read(request).await?, true).await?;
        mend::refuse_transcoded(answer.headers())?;
        if has_range && answer.status() == StatusCode::OK {
            return Err(Failure::IgnoresRange);
        } else if !is_listing {
            return Ok(answer.into());
        }
        let xml = answer.bytes().await?;
        let xml =
            str::from_utf8(&xml).map_err(|_| Failure::Other("the listing is not UTF-8".into()))?;
        Ok(http::Response::new(stand_ins::in_listing(xml).into()))
    }

    async fn write(
        &self,
        mut request: Request,
        body: HttpRequestBody,
    ) -> Result<http::Response<Body>, Failure> {
        let len = body.content_length();
        let is_long = len > FRAME_BYTES || (len > 0 && request.method() == Method::POST);
        let least = if is_long { SILENCE_AFTER_UPLOAD } else { Duration::ZERO };
        let watchdog = Watchdog::new(self.silence().max(least));
        let feeding = watchdog.clone();
        let frames = body
            .into_data_stream()
            .map_ok(|bytes| stream::iter(frames_of(bytes).map(Ok::<_, HttpError>)))
            .try_flatten();
        request.headers_mut().insert(CONTENT_LENGTH, len.into());
        *request.body_mut() = Some(Body::wrap_stream(frames.inspect_ok(move |_| feeding.feed())));
        let exchange = async {
            let answer = self.client(Purpose::Write, request.url())?.execute(request).await?;
            let (head, body) = http::Response::from(successful(answer, true).await?).into_parts();
            let chunks: Vec<Bytes> =
                body.into_data_stream().inspect_ok(|_| watchdog.feed()).try_collect().await?;
            let body = chunks.concat();
            // S3 answers a commit with 200 at once, and tells only in the body whether it has failed.
            if head.status == StatusCode::OK
                && let Some(code) = error_code(&body)
            {
                return Err(Refusal { code: Some(code), ..Refusal::new(head.status, true) }.into());
            }
            Ok(http::Response::from_parts(head, body.into()))
        };
        watchdog.watch(exchange).await
    }
}

/// The services of a machine's metadata each insist on a header of their own.
fn is_for_metadata(request: &Request) -> bool {
    let mut names = request.headers().keys().map(|name| name.as_str());
    names.any(|name| {
        matches!(name, "metadata" | "metadata-flavor") || name.starts_with("x-aws-ec2-metadata")
    })
}

fn frames_of(mut bytes: Bytes) -> impl Iterator<Item = Bytes> {
    std::iter::from_fn(move || {
        (!bytes.is_empty()).then(|| bytes.split_to(bytes.len().min(FRAME_BYTES)))
    })
}

/// The answer if it is a success, and else what it says of the refusal.
pub(super) async fn successful(answer: Response, is_of_bucket: bool) -> Result<Response, Failure> {
    if answer.status().is_success() {
        return Ok(answer);
    }
    let header = |name: &str| answer.headers().get(name)?.to_str().ok().and_then(word);
    let retry_after = header(RETRY_AFTER.as_str())
        .and_then(|seconds| seconds.parse().ok())
        .map(Duration::from_secs);
    let (status, region) = (answer.status(), header("x-amz-bucket-region"));
    let may_be_bare = status == StatusCode::FORBIDDEN
        && !is_of_bucket
        && !answer.headers().contains_key(WWW_AUTHENTICATE);
    let start = start_of(answer).await;
    let is_bare_denial = may_be_bare && start.as_deref().is_some_and(names_no_cause);
    let code = start.as_deref().and_then(error_code);
    Err(Refusal { code, retry_after, region, is_bare_denial, ..Refusal::new(status, is_of_bucket) }
        .into())
}

/// As much of a refusal's body as tells its cause, unless it is cut short.
async fn start_of(mut answer: Response) -> Option<Vec<u8>> {
    let mut start = Vec::new();
    while start.len() < REFUSAL_BYTES
        && let Some(chunk) = answer.chunk().await.ok()?
    {
        start.extend(chunk);
    }
    Some(start)
}

/// S3's code for a signed URL that has expired is `AccessDenied` too, so the words count as well.
fn names_no_cause(body: &[u8]) -> bool {
    let text = String::from_utf8_lossy(body).to_ascii_lowercase();
    // The rest of an object store's error may repeat the key.
    let message = text.split_once("<message>").and_then(|(_, rest)| rest.split_once('<'));
    let message = message.map_or(text.as_str(), |(message, _)| message);
    error_code(body).is_none_or(|code| code == "AccessDenied")
        && !ABOUT_CREDENTIALS.iter().any(|word| message.contains(word))
}

/// The code in an object store's `<Error>`.
fn error_code(body: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(body);
    let (_, rest) = text.split_once("<Error")?.1.split_once("<Code>")?;
    word(rest.split_once('<')?.0)
}

/// The text, if it is fit for a message.
fn word(text: &str) -> Option<String> {
    let is_fit = text.len() < 64 && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    is_fit.then(|| text.into())
}

/// Ends work that hasn't fed it for some time.
#[derive(Clone)]
struct Watchdog {
    silence: Duration,
    deadline: Arc<Mutex<Instant>>,
}

impl Watchdog {
    fn new(silence: Duration) -> Self {
        Self { silence, deadline: Arc::new((Instant::now() + silence).into()) }
    }

    fn feed(&self) {
        *locked(&self.deadline) = Instant::now() + self.silence;
    }

    async fn watch<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let mut work = std::pin::pin!(work);
        loop {
            let deadline = *locked(&self.deadline);
            match timeout_at(deadline, &mut work).await {
                Ok(outcome) => return outcome,
                Err(_) if *locked(&self.deadline) == deadline => return Err(Failure::Silent),
                Err(_) => {}
            }
        }
    }
}

#[async_trait::async_trait]
impl HttpService for Transport {
    /// The crate retries no failure of an unknown kind, which leaves that to us.
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let wrapped = |failure: Failure| HttpError::new(HttpErrorKind::Unknown, failure);
        let answer = self.send(mend::request(request).await?).await;
        let mut answer = answer
            .map_err(|failure| wrapped(if self.is_login { failure.of_login() } else { failure }))?;
        let date = answer.headers().get(DATE).and_then(|date| date.to_str().ok());
        if let Some(time) = date.and_then(|date| httpdate::parse_http_date(date).ok()) {
            answer.extensions_mut().insert(ServerTime(time));
        }
        Ok(answer
            .map(|body| HttpResponseBody::new(body.map_err(move |error| wrapped(error.into())))))
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
