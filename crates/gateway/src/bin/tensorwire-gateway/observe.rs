//! Each request's id, its line in the log, and its count.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::Instant;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{MatchedPath, Request};
use axum::http::header::CONTENT_LENGTH;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, Version};
use axum::response::Response;
use hyper::body::{Frame, SizeHint};
use tensorwire_gateway::{Error, keeping};

use crate::connections::{Busy, Wait};
use crate::{Gateway, grpc};

pub const REQUEST_ID: &str = "x-request-id";

/// Where the router leaves the route that it has found.
#[derive(Clone, Default)]
struct Route(Arc<OnceLock<MatchedPath>>);

/// A layer of each router.
pub async fn note_route(request: Request) -> Request {
    if let Some((Route(route), path)) =
        request.extensions().get().zip(request.extensions().get::<MatchedPath>())
    {
        route.get_or_init(|| path.clone());
    }
    request
}

/// A request, until its answer is handed over or its client hangs up.
pub struct Record {
    gateway: Arc<Gateway>,
    busy: Busy,
    wait: Wait,
    id: HeaderValue,
    method: Method,
    uri: Uri,
    route: Route,
    start: Instant,
    status: Option<StatusCode>,
    cause: Option<String>,
    is_whole: bool,
}

/// Gives the request an id, if its client has not.
pub fn start(mut request: Request, gateway: &Arc<Gateway>, busy: Busy) -> (Request, Record) {
    let id =
        request.headers_mut().entry(REQUEST_ID).or_insert_with(|| fastrand::u64(..).into()).clone();
    let (route, method, uri) = (Route::default(), request.method().clone(), request.uri().clone());
    request.extensions_mut().insert(route.clone());
    let wait = Wait::new();
    // Only over HTTP/2 does an answer begin before its request has ended.
    if request.version() == Version::HTTP_2 {
        request = request.map(|body| wait.follow(body));
    }
    let (gateway, start) = (Arc::clone(gateway), Instant::now());
    (
        request,
        Record {
            gateway,
            busy,
            wait,
            id,
            method,
            uri,
            route,
            start,
            status: None,
            cause: None,
            is_whole: false,
        },
    )
}

impl Record {
    pub fn finish(mut self, mut response: Response) -> Response {
        response.headers_mut().insert(REQUEST_ID, self.id.clone());
        self.status = Some(response.status());
        self.cause = response.extensions().get::<Error>().map(Error::to_string);
        self.is_whole = response.body().is_end_stream() || self.method == Method::HEAD;
        self.note_grpc_status(response.headers());
        let unsent =
            response.headers().get(CONTENT_LENGTH).and_then(|len| len.to_str().ok()?.parse().ok());
        response.map(|body| Body::new(Observed { body, unsent, record: self }))
    }

    fn note_grpc_status(&mut self, headers: &HeaderMap) {
        if let Some(Err(failure)) = grpc::status::read(headers) {
            (self.status, self.cause) = (Some(failure.status()), Some(failure.error.to_string()));
        }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        let route = self.route.0.get().map_or("other", MatchedPath::as_str);
        let status = self.status.filter(|_| self.is_whole).map(|status| status.as_u16());
        self.gateway.metrics.count_request(route, status, self.start);
        let (id, method, path, time) =
            (&self.id, &self.method, self.uri.path(), self.start.elapsed());
        match (status, &self.cause) {
            (None, _) => {
                tracing::warn!(?id, %method, ?path, ?time, cause = "the client has hung up, or didn't read")
            }
            (Some(status), Some(cause)) => {
                tracing::warn!(?id, %method, ?path, status, ?time, ?cause)
            }
            (Some(status), None) => tracing::info!(?id, %method, ?path, status, ?time),
        }
    }
}

struct Observed {
    body: Body,
    /// A body of a stated length is not asked for more once it has given that.
    unsent: Option<usize>,
    record: Record,
}

impl HttpBody for Observed {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let Self { body, unsent, record } = &mut *self;
        let frame = match ready!(Pin::new(&mut *body).poll_frame(context)) {
            Some(Ok(frame)) => frame,
            end => {
                record.is_whole = end.is_none();
                return Poll::Ready(end);
            }
        };
        if let Some(trailers) = frame.trailers_ref() {
            record.note_grpc_status(trailers);
        }
        *unsent = unsent.map(|len| len.saturating_sub(frame.data_ref().map_or(0, Bytes::len)));
        record.is_whole = frame.is_trailers() || body.is_end_stream() || *unsent == Some(0);
        Poll::Ready(Some(Ok(
            frame.map_data(|bytes| keeping(bytes, record.busy.sending(&record.wait)))
        )))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
