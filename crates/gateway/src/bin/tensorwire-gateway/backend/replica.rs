//! One model server, over HTTP or gRPC.

use std::convert::Infallible;
use std::fmt::Debug;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HOST, TE};
use axum::http::{HeaderMap, HeaderValue, Method, Request, Response, Uri};
use hyper::body::Incoming;
use tensorwire_gateway::Permit;
use tokio::time::Instant;

use super::answer::{Answer, messages_of, refusal};
use super::form::Told;
use super::pool::{Connection, Fault, Pool};
use crate::args::Args;
use crate::client::Client;
use crate::failure::{Failure, late_after};
use crate::grpc::frames::{Messages, Sender, framed};
use crate::headers::end_to_end;
use crate::{Protocol, grpc};

pub struct Replica {
    pub protocol: Protocol,
    /// It has no user and no query, so it may be logged.
    pub(super) url: Uri,
    /// What stands before each route.
    base: String,
    host: HeaderValue,
    pool: Pool,
    is_up: AtomicBool,
    pub(super) form: Mutex<Option<Told>>,
    /// Whether a client's `Authorization` is meant for the gateway, and must go no further.
    has_own_token: bool,
    credential: Option<HeaderValue>,
    pub timeout: Duration,
    pub max_bytes: usize,
}

impl Replica {
    pub fn new(url: &Uri, args: &Args) -> anyhow::Result<Self> {
        let scheme = url.scheme_str().unwrap_or_default();
        let protocol = if scheme.starts_with("grpc") { Protocol::Grpc } else { Protocol::Http };
        let host = url.authority().map_or("", |authority| authority.as_str());
        let path = url.path().trim_end_matches('/').trim_end_matches("/v2");
        Ok(Self {
            protocol,
            url: url.clone(),
            base: match protocol {
                Protocol::Http => path.into(),
                Protocol::Grpc => {
                    format!("{}://{host}{path}/{}/", scheme.replace("grpc", "http"), grpc::SERVICE)
                }
            },
            host: host.try_into()?,
            pool: Pool::new(url, protocol, args)?,
            is_up: true.into(),
            form: Mutex::default(),
            has_own_token: args.token.is_some(),
            credential: args.backend_token.as_deref().map(bearer).transpose()?,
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
        client: &Client,
        own: HeaderMap,
        body: &[Bytes],
        permit: &mut Permit,
    ) -> Result<Answer, Failure> {
        self.in_time(async {
            let response = self.open_http(method, route, client, own, body).await?;
            Answer::over_http(response, self.max_bytes, permit).await
        })
        .await
    }

    /// As [`http`](Self::http), up to the start of the answer's body.
    pub async fn open_http(
        &self,
        method: &Method,
        route: &str,
        client: &Client,
        mut own: HeaderMap,
        body: &[Bytes],
    ) -> Result<Response<Incoming>, Failure> {
        own.insert(HOST, self.host.clone());
        // Without this, HTTP lets a server choose any compression.
        own.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        if method == Method::POST {
            own.insert(CONTENT_LENGTH, body.iter().map(Bytes::len).sum::<usize>().into());
        }
        self.send(self.head(method, route, client, own)?, client, body).await
    }

    /// Makes a gRPC call of one message each way.
    pub async fn grpc(
        &self,
        rpc: &str,
        client: &Client,
        message: Vec<Bytes>,
        permit: &mut Permit,
    ) -> Result<Answer, Failure> {
        self.in_time(async {
            let head = self.grpc_head(rpc, client, self.timeout)?;
            let response = self.send(head, client, &framed(message)?).await?;
            Answer::over_grpc(response, self.max_bytes, permit).await
        })
        .await
    }

    /// Opens a gRPC stream on a connection of its own. Its answers begin when the future ends.
    pub async fn stream(
        &self,
        rpc: &str,
        client: &Client,
        window_bytes: u32,
    ) -> Result<
        (Sender, impl Future<Output = Result<(HeaderMap, Messages), Failure>> + use<>),
        Failure,
    > {
        let connection = self.pool.connect(window_bytes).await;
        let connection = connection.map_err(|cause| self.unreached(client, &cause))?;
        let Connection::Grpc(mut connection) = connection else {
            return Err(super::none_speaks(Protocol::Grpc));
        };
        let (sender, body) = Sender::with_body();
        let head = self.grpc_head(rpc, client, Duration::MAX)?;
        let response = connection.send_request(head.map(|()| body));
        let answers = async move {
            let response = response.await.map_err(|_| Failure::bad_gateway("has failed"))?;
            messages_of(successful(response).await?)
        };
        Ok((sender, answers))
    }

    pub async fn in_time<T>(
        &self,
        call: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        late_after(Instant::now() + self.timeout, "the backend is late", call).await
    }

    fn head(
        &self,
        method: &Method,
        route: &str,
        client: &Client,
        own: HeaderMap,
    ) -> Result<Request<()>, Failure> {
        let request =
            Request::builder().method(method).uri(format!("{}{route}", self.base)).body(());
        let mut request = request.map_err(Failure::bad_request)?;
        let headers = request.headers_mut();
        *headers = end_to_end(&client.headers);
        if let Some(credential) = &self.credential {
            headers.insert(AUTHORIZATION, credential.clone());
        } else if self.has_own_token {
            headers.remove(AUTHORIZATION);
        }
        headers.extend(own);
        Ok(request)
    }

    /// A client's deadline goes with it, shortened to `longest`.
    fn grpc_head(
        &self,
        rpc: &str,
        client: &Client,
        longest: Duration,
    ) -> Result<Request<()>, Failure> {
        let mut own = HeaderMap::new();
        own.insert(CONTENT_TYPE, grpc::MEDIA_TYPE);
        own.insert(TE, HeaderValue::from_static("trailers"));
        own.insert(grpc::ACCEPT_ENCODING, grpc::ENCODINGS);
        if let Some(left) = client.deadline.time_left() {
            grpc::timeout::write(left.min(longest), &mut own);
        }
        self.head(&Method::POST, rpc, client, own)
    }

    async fn send(
        &self,
        head: Request<()>,
        client: &Client,
        body: &[Bytes],
    ) -> Result<Response<Incoming>, Failure> {
        match self.pool.send(|| head.clone().map(|()| body_of(body))).await {
            Ok(response) => successful(response).await,
            Err(Fault::Unsent(cause)) => Err(self.unreached(client, &cause)),
            Err(Fault::Failed(cause)) => Err(self.failed(client, &cause)),
        }
    }

    fn unreached(&self, client: &Client, cause: &dyn Debug) -> Failure {
        self.set_up(false);
        self.failed(client, cause).unsent()
    }

    /// The cause goes only to the log, since it may tell of the network behind the gateway.
    fn failed(&self, client: &Client, cause: &dyn Debug) -> Failure {
        client.log(format_args!("{}: {cause:?}", self.url));
        Failure::bad_gateway("can't be reached, or has failed")
    }
}

fn bearer(token: &str) -> anyhow::Result<HeaderValue> {
    let mut value = HeaderValue::try_from(format!("Bearer {token}"))?;
    value.set_sensitive(true);
    Ok(value)
}

fn body_of(pieces: &[Bytes]) -> Body {
    if pieces.is_empty() {
        return Body::empty();
    }
    let pieces = Vec::from_iter(pieces.iter().cloned().map(Ok::<_, Infallible>));
    Body::from_stream(futures_util::stream::iter(pieces))
}

/// Any status but a success is a failure.
async fn successful(response: Response<Incoming>) -> Result<Response<Incoming>, Failure> {
    match response.status() {
        status if status.is_success() => Ok(response),
        status if status.is_client_error() || status.is_server_error() => {
            Err(refusal(response).await)
        }
        status => Err(Failure::bad_gateway(format_args!("answered with the status {status}"))),
    }
}
