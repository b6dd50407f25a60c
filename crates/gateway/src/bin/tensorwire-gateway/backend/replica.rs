//! One model server, over HTTP or gRPC.

use std::convert::Infallible;
use std::fmt::Debug;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HOST, TE};
use axum::http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use serde_json::Value;
use tensorwire_gateway::Permit;

use super::pool::{Connection, Fault, Pool};
use crate::args::Args;
use crate::failure::Failure;
use crate::grpc::frames::{Messages, Sender, framed, unfinished};
use crate::headers::{end_to_end, with_their_body};
use crate::observe::REQUEST_ID;
use crate::{Protocol, grpc};

/// How much of a refusal is kept.
const MAX_REFUSAL_BYTES: usize = 64 << 10;

pub struct Replica {
    pub protocol: Protocol,
    /// For the log. It has no user and no query.
    url: Uri,
    /// What stands before each route.
    base: String,
    host: HeaderValue,
    pool: Pool,
    is_up: AtomicBool,
    /// What it last told of its forms, and when.
    pub(super) has_binary_form: Mutex<Option<(Instant, Option<bool>)>>,
    /// Whether a client's `Authorization` is meant for the gateway, and must go no further.
    has_own_token: bool,
    credential: Option<HeaderValue>,
    pub timeout: Duration,
    pub max_bytes: usize,
}

/// A backend's success.
pub struct Answer {
    pub protocol: Protocol,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub trailers: HeaderMap,
}

impl Replica {
    pub fn new(url: &Uri, args: &Args) -> anyhow::Result<Self> {
        let scheme = url.scheme_str().unwrap_or_default();
        let protocol = if scheme.starts_with("grpc") { Protocol::Grpc } else { Protocol::Http };
        let host = url.authority().map_or("", |authority| authority.as_str());
        let path = url.path().trim_end_matches('/').trim_end_matches("/v2");
        let credential = args
            .backend_token
            .as_ref()
            .map(|token| HeaderValue::try_from(format!("Bearer {token}")));
        let mut credential = credential.transpose()?;
        credential.iter_mut().for_each(|credential| credential.set_sensitive(true));
        Ok(Self {
            protocol,
            url: url.clone(),
            base: match protocol {
                Protocol::Http => path.into(),
                Protocol::Grpc => {
                    format!("{}://{host}{path}{}/", scheme.replace("grpc", "http"), grpc::SERVICE)
                }
            },
            host: host.try_into()?,
            pool: Pool::new(url, protocol, args)?,
            is_up: true.into(),
            has_binary_form: Mutex::default(),
            has_own_token: args.token.is_some(),
            credential,
            timeout: args.backend_timeout,
            max_bytes: args.max_request_bytes(),
        })
    }

    pub fn is_up(&self) -> bool {
        self.is_up.load(Ordering::Relaxed)
    }

    pub fn set_up(&self, is_up: bool) {
        if self.is_up.swap(is_up, Ordering::Relaxed) != is_up {
            tracing::info!(backend = %self.url, is_up);
        }
    }

    /// Calls a route over HTTP. `own` are the headers that describe the body.
    pub async fn http(
        &self,
        method: &Method,
        route: &str,
        client: &HeaderMap,
        own: HeaderMap,
        body: &[Bytes],
        permit: &mut Permit,
    ) -> Result<Answer, Failure> {
        self.in_time(async {
            let (head, body) = self.open_http(method, route, client, own, body).await?.into_parts();
            let body = self.whole(body, client, permit).await?;
            Ok(Answer::new(Protocol::Http, head.headers, body))
        })
        .await
    }

    /// As [`http`](Self::http), up to the start of the answer's body.
    pub async fn open_http(
        &self,
        method: &Method,
        route: &str,
        client: &HeaderMap,
        mut own: HeaderMap,
        body: &[Bytes],
    ) -> Result<Response<Incoming>, Failure> {
        own.insert(HOST, self.host.clone());
        if method == Method::POST {
            own.insert(CONTENT_LENGTH, body.iter().map(Bytes::len).sum::<usize>().into());
        }
        self.send(method, route, client, own, body).await
    }

    /// Makes a gRPC call of one message each way.
    pub async fn grpc(
        &self,
        rpc: &str,
        client: &HeaderMap,
        message: Vec<Bytes>,
        permit: &mut Permit,
    ) -> Result<Answer, Failure> {
        self.in_time(async {
            let response =
                self.send(&Method::POST, rpc, client, grpc_headers(), &framed(message)?).await?;
            let (headers, mut messages) = messages_of(response)?;
            let has_message = messages.has_more().await.map_err(unfinished)?;
            let body = if has_message {
                messages.answer(self.max_bytes, permit).await?
            } else {
                Bytes::new()
            };
            let has_another = messages.has_more().await.map_err(unfinished)?;
            let trailers = Answer::end_of(&headers, messages)?;
            if !has_message || has_another {
                return Err(Failure::bad_gateway("didn't answer with one message"));
            }
            Ok(Answer { protocol: Protocol::Grpc, headers, body, trailers })
        })
        .await
    }

    /// Opens a gRPC stream on a connection of its own. Its answers begin when the future ends.
    pub async fn stream(
        &self,
        rpc: &str,
        client: &HeaderMap,
        window_bytes: u32,
    ) -> Result<
        (Sender, impl Future<Output = Result<(HeaderMap, Messages), Failure>> + use<>),
        Failure,
    > {
        let connection = self
            .pool
            .connect(window_bytes)
            .await
            .map_err(|cause| self.unreached(client, &cause))?;
        let Connection::Grpc(mut connection) = connection else {
            return Err(super::none_speaks(Protocol::Grpc));
        };
        let (sender, body) = Sender::with_body();
        let response = connection
            .send_request(self.head(&Method::POST, rpc, client, grpc_headers())?.map(|()| body));
        Ok((sender, async move {
            messages_of(response.await.map_err(|_| Failure::bad_gateway("has failed"))?)
        }))
    }

    pub async fn in_time<T>(
        &self,
        call: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let late = |_| Failure::new(StatusCode::GATEWAY_TIMEOUT, "the backend is late");
        tokio::time::timeout(self.timeout, call).await.map_err(late)?
    }

    fn head(
        &self,
        method: &Method,
        route: &str,
        client: &HeaderMap,
        own: HeaderMap,
    ) -> Result<Request<()>, Failure> {
        let request =
            Request::builder().method(method).uri(format!("{}{route}", self.base)).body(());
        let mut request = request.map_err(Failure::bad_request)?;
        let headers = request.headers_mut();
        *headers = end_to_end(client);
        if self.has_own_token {
            headers.remove(AUTHORIZATION);
        }
        headers.extend(self.credential.clone().map(|credential| (Some(AUTHORIZATION), credential)));
        headers.extend(own);
        Ok(request)
    }

    /// Any status but a success is a failure.
    async fn send(
        &self,
        method: &Method,
        route: &str,
        client: &HeaderMap,
        own: HeaderMap,
        body: &[Bytes],
    ) -> Result<Response<Incoming>, Failure> {
        let head = self.head(method, route, client, own)?;
        let request = || {
            let pieces = Vec::from_iter(body.iter().cloned().map(Ok::<_, Infallible>));
            head.clone().map(|()| {
                if body.is_empty() {
                    Body::empty()
                } else {
                    Body::from_stream(futures_util::stream::iter(pieces))
                }
            })
        };
        let response = match self.pool.send(request).await {
            Ok(response) => response,
            Err(Fault::Unsent(cause)) => return Err(self.unreached(client, &cause)),
            Err(Fault::Failed(cause)) => return Err(self.failed(client, &cause)),
        };
        match response.status() {
            status if status.is_success() => Ok(response),
            status if status.is_client_error() || status.is_server_error() => {
                Err(refusal(response).await)
            }
            status => Err(Failure::bad_gateway(format_args!("answered with the status {status}"))),
        }
    }

    async fn whole(
        &self,
        mut frames: Incoming,
        client: &HeaderMap,
        permit: &mut Permit,
    ) -> Result<Bytes, Failure> {
        let (mut body, stated) =
            (Vec::new(), frames.size_hint().lower().try_into().unwrap_or(usize::MAX));
        let mut reserved = 0;
        while let Some(frame) = frames.frame().await {
            let chunk =
                frame.map_err(|cause| self.failed(client, &cause))?.into_data().unwrap_or_default();
            let needed = stated.max(body.len() + chunk.len());
            if needed > self.max_bytes {
                return Err(Failure::bad_gateway(format_args!(
                    "answered with more than {} bytes",
                    self.max_bytes
                )));
            }
            permit.reserve_waiting(needed - std::mem::replace(&mut reserved, needed)).await?;
            body.reserve(needed - body.len());
            body.extend_from_slice(&chunk);
        }
        Ok(body.into())
    }

    fn unreached(&self, client: &HeaderMap, cause: &dyn Debug) -> Failure {
        self.set_up(false);
        self.failed(client, cause).unsent()
    }

    /// The cause goes only to the log, since it may tell of the network behind the gateway.
    fn failed(&self, client: &HeaderMap, cause: &dyn Debug) -> Failure {
        client.get(REQUEST_ID).inspect(|id| tracing::warn!(?id, backend = %self.url, ?cause));
        Failure::bad_gateway("can't be reached, or has failed")
    }
}

async fn refusal(response: Response<Incoming>) -> Failure {
    let (head, body) = response.into_parts();
    let Ok(body) = http_body_util::Limited::new(body, MAX_REFUSAL_BYTES).collect().await else {
        return Failure::new(
            head.status,
            "the backend has refused, with a message that can't be read",
        );
    };
    let body = body.to_bytes();
    let stated = serde_json::from_slice::<Value>(&body)
        .ok()
        .and_then(|json| Some(json.get("error")?.as_str()?.to_owned()));
    let mut failure =
        Failure::new(head.status, stated.unwrap_or_else(|| String::from_utf8_lossy(&body).into()));
    (failure.headers, failure.body) = (with_their_body(&head.headers), Some(body));
    failure
}

fn grpc_headers() -> HeaderMap {
    [(CONTENT_TYPE, grpc::MEDIA_TYPE), (TE, "trailers")]
        .into_iter()
        .map(|(name, value)| (name, HeaderValue::from_static(value)))
        .collect()
}

fn messages_of(response: Response<Incoming>) -> Result<(HeaderMap, Messages), Failure> {
    let (head, body) = response.into_parts();
    grpc::status::read(&head.headers).transpose()?;
    let messages = Messages::new(&head.headers, Body::new(body));
    Ok((head.headers, messages))
}

impl Answer {
    /// One without trailers.
    pub fn new(protocol: Protocol, headers: HeaderMap, body: Bytes) -> Self {
        Self { protocol, headers, body, trailers: HeaderMap::new() }
    }

    /// The trailers of a gRPC answer whose messages have all been read, if they tell of a success.
    pub fn end_of(headers: &HeaderMap, messages: Messages) -> Result<HeaderMap, Failure> {
        let end = grpc::status::read(&messages.trailers).or_else(|| grpc::status::read(headers));
        end.unwrap_or_else(|| Err(Failure::bad_gateway("gave no gRPC status")))
            .map(|()| messages.trailers)
    }

    /// All that is meant for a client that has no trailers.
    pub fn passing_headers(&self) -> HeaderMap {
        let mut headers = end_to_end(&self.headers);
        headers.extend(end_to_end(&self.trailers));
        headers
    }
}
