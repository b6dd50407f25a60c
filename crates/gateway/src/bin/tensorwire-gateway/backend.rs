//! The model server. Nothing else is ever reached: no redirect is followed, and no proxy is used.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderValue, Method, Request, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tensorwire_gateway::{Error, Permit};

use crate::Gateway;
use crate::args::{Args, Form};
use crate::headers::end_to_end;

/// The backend may be replaced by another.
const FORM_LIFETIME: Duration = Duration::from_secs(10);
const MAX_METADATA_BYTES: usize = 1 << 20;

/// The route of a model, in which its name and its version are one segment each.
#[derive(Clone)]
pub struct Model(String);

impl Model {
    pub fn new(segments: &[String]) -> Result<Self, Error> {
        const ESCAPED: &AsciiSet =
            &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
        // Some servers undo the escapes before they route.
        let is_one = |segment: &String| {
            !segment.trim_matches('.').is_empty()
                && !segment.contains(['/', '\\', '%', '?', '#'])
                && !segment.contains(char::is_control)
        };
        if !(1..=2).contains(&segments.len()) || !segments.iter().all(is_one) {
            return Err(Error::new(
                StatusCode::BAD_REQUEST,
                "a model's name and version must each be one segment of a path",
            ));
        }
        let escaped: Vec<String> = segments
            .iter()
            .map(|segment| utf8_percent_encode(segment, ESCAPED).to_string())
            .collect();
        Ok(Self(format!("/v2/models/{}", escaped.join("/versions/"))))
    }

    pub fn route(&self, end: &str) -> String {
        format!("{}{end}", self.0)
    }
}

pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        let kind = self.headers.get(CONTENT_TYPE).map(|kind| [(CONTENT_TYPE, kind.clone())]);
        (self.status, kind, end_to_end(&self.headers), self.body).into_response()
    }
}

/// Why a request through the backend has failed.
pub enum Failure {
    Ours(Error),
    /// The backend's own refusal, which passes through.
    Refused(Box<Answer>),
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Ours(error.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        match self {
            Self::Ours(error) => error.into_response(),
            Self::Refused(answer) => answer.into_response(),
        }
    }
}

pub fn bad_gateway(what: impl std::fmt::Display) -> Error {
    Error::new(StatusCode::BAD_GATEWAY, format!("the backend {what}"))
}

impl Gateway {
    pub fn backend(&self) -> Result<&Backend, Error> {
        self.backend.as_ref().ok_or_else(|| {
            Error::new(StatusCode::NOT_FOUND, "the gateway was started without --backend")
        })
    }
}

pub struct Backend {
    base: String,
    client: Client<HttpsConnector<HttpConnector>, Body>,
    /// Whether a client's `Authorization` is meant for the gateway, and must go no further.
    has_own_token: bool,
    credential: Option<HeaderValue>,
    form: Form,
    found_form: Mutex<Option<(bool, Instant)>>,
    timeout: Duration,
    max_bytes: usize,
}

impl Backend {
    pub fn new(uri: &Uri, args: &Args) -> anyhow::Result<Self> {
        let mut plain = HttpConnector::new();
        plain.set_nodelay(true);
        plain.enforce_http(false);
        // Plain HTTP must work on a machine without certificates.
        #[allow(
            deprecated,
            reason = "it lacks post-quantum keys, but the other takes minutes to build"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let roots = match uri.scheme_str() {
            Some("https") => {
                HttpsConnectorBuilder::new().with_provider_and_native_roots(provider)?
            }
            _ => HttpsConnectorBuilder::new().with_tls_config(
                rustls::ClientConfig::builder_with_provider(provider.into())
                    .with_safe_default_protocol_versions()?
                    .with_root_certificates(rustls::RootCertStore::empty())
                    .with_no_client_auth(),
            ),
        };
        let client = Client::builder(TokioExecutor::new())
            .build(roots.https_or_http().enable_http1().wrap_connector(plain));
        let base = uri.to_string().trim_end_matches('/').trim_end_matches("/v2").to_owned();
        let credential = args
            .backend_token
            .as_ref()
            .map(|token| HeaderValue::try_from(format!("Bearer {token}")));
        let mut credential = credential.transpose()?;
        credential.iter_mut().for_each(|credential| credential.set_sensitive(true));
        Ok(Self {
            has_own_token: args.token.is_some(),
            credential,
            base,
            client,
            form: args.backend_form,
            found_form: Mutex::default(),
            timeout: args.backend_timeout,
            max_bytes: args.max_request_bytes(),
        })
    }

    /// What the backend gets of a client's headers.
    pub fn headers_for(&self, client: &HeaderMap) -> HeaderMap {
        let mut headers = end_to_end(client);
        if self.has_own_token {
            headers.remove(AUTHORIZATION);
        }
        headers.extend(self.credential.clone().map(|credential| (Some(AUTHORIZATION), credential)));
        headers
    }

    /// Health and metadata, whatever their status.
    pub async fn get(&self, route: &str, client: &HeaderMap) -> Result<Answer, Error> {
        self.send(
            Method::GET,
            route,
            self.headers_for(client),
            Body::empty(),
            MAX_METADATA_BYTES,
            None,
        )
        .await
    }

    pub async fn post(
        &self,
        route: &str,
        headers: HeaderMap,
        chunks: Vec<Bytes>,
        permit: &mut Permit,
    ) -> Result<Answer, Failure> {
        // The model may keep state, so from here on a client must not be told to try again.
        permit.commit();
        let body = Body::from_stream(futures_util::stream::iter(
            chunks.into_iter().map(Ok::<_, std::convert::Infallible>),
        ));
        succeeded(
            self.send(Method::POST, route, headers, body, self.max_bytes, Some(permit)).await?,
        )
    }

    pub async fn metadata(&self, route: &str, client: &HeaderMap) -> Result<Value, Failure> {
        Ok(serde_json::from_slice(&succeeded(self.get(route, client).await?)?.body)
            .map_err(|_| bad_gateway("gave metadata that is no JSON"))?)
    }

    /// It gives `None` for a backend that has no route to tell.
    pub async fn has_binary_form(&self, client: &HeaderMap) -> Result<Option<bool>, Failure> {
        let found = || self.found_form.lock().unwrap_or_else(PoisonError::into_inner);
        let fresh =
            found().filter(|(_, when)| when.elapsed() < FORM_LIFETIME).map(|(has_it, _)| has_it);
        if let Some(has_it) =
            (self.form != Form::Auto).then_some(self.form == Form::Binary).or(fresh)
        {
            return Ok(Some(has_it));
        }
        let server = match (self.metadata("/v2", client).await, *found()) {
            (Ok(server), _) => server,
            // One failure says nothing of the form.
            (Err(_), Some((had_it, _))) => return Ok(Some(had_it)),
            (Err(Failure::Refused(answer)), _) if answer.status == StatusCode::NOT_FOUND => {
                return Ok(None);
            }
            (Err(failure), _) => return Err(failure),
        };
        // KServe has it, and doesn't list it.
        let has_it = server["name"] == "kserve"
            || server["extensions"]
                .as_array()
                .is_some_and(|all| all.contains(&"binary_tensor_data".into()));
        *found() = Some((has_it, Instant::now()));
        Ok(Some(has_it))
    }

    async fn send(
        &self,
        method: Method,
        route: &str,
        headers: HeaderMap,
        body: Body,
        max_bytes: usize,
        mut permit: Option<&mut Permit>,
    ) -> Result<Answer, Error> {
        let failed = |cause: &dyn std::fmt::Debug| {
            tracing::warn!(?cause, "the backend has failed");
            bad_gateway("can't be reached, or has failed")
        };
        let exchange = async {
            let mut request = Request::builder()
                .method(method)
                .uri(format!("{}{route}", self.base))
                .body(body)
                .map_err(|cause| failed(&cause))?;
            *request.headers_mut() = headers;
            let (head, mut frames) =
                self.client.request(request).await.map_err(|cause| failed(&cause))?.into_parts();
            let mut body = Vec::with_capacity(
                hyper::body::Body::size_hint(&frames).lower().min(4 << 20) as usize,
            );
            while let Some(frame) = frames.frame().await {
                let chunk = frame.map_err(|cause| failed(&cause))?.into_data().unwrap_or_default();
                if body.len() + chunk.len() > max_bytes {
                    return Err(bad_gateway(format_args!(
                        "answered with more than {max_bytes} bytes"
                    )));
                }
                if let Some(permit) = &mut permit {
                    permit.reserve_waiting(chunk.len()).await?;
                }
                body.extend_from_slice(&chunk);
            }
            Ok(Answer { status: head.status, headers: head.headers, body: body.into() })
        };
        tokio::time::timeout(self.timeout, exchange)
            .await
            .map_err(|_| Error::new(StatusCode::GATEWAY_TIMEOUT, "the backend is late"))?
    }
}

fn succeeded(answer: Answer) -> Result<Answer, Failure> {
    match answer.status {
        status if status.is_success() => Ok(answer),
        status if status.is_client_error() || status.is_server_error() => {
            Err(Failure::Refused(answer.into()))
        }
        status => Err(bad_gateway(format_args!("answered with the status {status}")).into()),
    }
}
