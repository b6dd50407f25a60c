//! Reading what a backend answers.

use axum::body::{Body, Bytes};
use axum::http::header::CONTENT_ENCODING;
use axum::http::{HeaderMap, Response};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body as _, Incoming};
use serde_json::Value;
use tensorwire_gateway::{Bounds, Permit, inflate};

use crate::failure::Failure;
use crate::grpc::frames::{Messages, unfinished};
use crate::headers::{end_to_end, with_their_body};
use crate::{Protocol, grpc, work};

/// How much of a refusal is kept.
const MAX_REFUSAL_BYTES: usize = 64 << 10;

/// A backend's success. Its body is not compressed.
pub struct Answer {
    pub protocol: Protocol,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub trailers: HeaderMap,
}

impl Answer {
    /// An answer without trailers.
    pub fn new(protocol: Protocol, headers: HeaderMap, body: Bytes) -> Self {
        Self { protocol, headers, body, trailers: HeaderMap::new() }
    }

    pub(super) async fn over_http(
        response: Response<Incoming>,
        max_bytes: usize,
        permit: &mut Permit,
    ) -> Result<Self, Failure> {
        let (mut head, frames) = response.into_parts();
        let mut body = whole(frames, max_bytes, permit).await?;
        if let Some(coding) = head.headers.remove(CONTENT_ENCODING).filter(|_| !body.is_empty()) {
            let inflated = work(false, || inflate(&body, &coding, max_bytes, permit));
            body = inflated.map_err(Failure::unreadable)?;
        }
        Ok(Self::new(Protocol::Http, head.headers, body))
    }

    /// Reads the answer of a call that has one message each way.
    pub(super) async fn over_grpc(
        response: Response<Incoming>,
        max_bytes: usize,
        permit: &mut Permit,
    ) -> Result<Self, Failure> {
        let (headers, mut messages) = messages_of(response)?;
        let mut body = None;
        if messages.has_more().await.map_err(unfinished)? {
            body = Some(messages.answer(max_bytes, permit).await?);
        }
        let not_one = || Failure::bad_gateway("didn't answer with one message");
        if messages.has_more().await.map_err(unfinished)? {
            return Err(not_one());
        }
        let trailers = messages.end(&headers)?;
        Ok(Self { protocol: Protocol::Grpc, headers, body: body.ok_or_else(not_one)?, trailers })
    }

    /// The headers and the trailers that are meant for the client, together, since HTTP/1 has only headers.
    pub fn passing_headers(&self) -> HeaderMap {
        let mut headers = end_to_end(&self.headers);
        headers.extend(end_to_end(&self.trailers));
        headers
    }

    pub(super) fn json(&self) -> Result<Value, Failure> {
        serde_json::from_slice(&self.body)
            .map_err(|_| Failure::bad_gateway("gave metadata that is no JSON"))
    }
}

async fn whole(
    mut frames: Incoming,
    max_bytes: usize,
    permit: &mut Permit,
) -> Result<Bytes, Failure> {
    let stated = frames.size_hint().lower().try_into().unwrap_or(usize::MAX);
    let (mut body, mut reserved) = (Vec::new(), 0);
    while let Some(frame) = frames.frame().await {
        let chunk = frame.map_err(unfinished)?.into_data().unwrap_or_default();
        let needed = stated.max(body.len() + chunk.len());
        if needed > max_bytes {
            return Err(Failure::answer_too_large(max_bytes));
        }
        permit.reserve_waiting(needed - reserved).await?;
        reserved = needed;
        body.reserve(needed - body.len());
        body.extend_from_slice(&chunk);
    }
    Ok(body.into())
}

/// The headers and the messages of a gRPC answer, unless it is a refusal.
pub fn messages_of(response: Response<Incoming>) -> Result<(HeaderMap, Messages), Failure> {
    let (head, body) = response.into_parts();
    grpc::status::read(&head.headers).transpose()?;
    let messages = Messages::new(&head.headers, Body::new(body));
    Ok((head.headers, messages))
}

/// An answer whose HTTP status is an error.
pub async fn refusal(response: Response<Incoming>) -> Failure {
    let (mut head, body) = response.into_parts();
    let body = Limited::new(body, MAX_REFUSAL_BYTES).collect().await;
    let mut body = body.ok().map(|body| body.to_bytes());
    if let Some(coding) = head.headers.remove(CONTENT_ENCODING) {
        // It is too small to count against the memory.
        let mut uncounted = Bounds::new().permit();
        body =
            body.and_then(|body| inflate(&body, &coding, MAX_REFUSAL_BYTES, &mut uncounted).ok());
    }
    let Some(body) = body else {
        return Failure::new(
            head.status,
            "the backend has refused, with a message that can't be read",
        );
    };
    let json = serde_json::from_slice::<Value>(&body).unwrap_or_default();
    let mut failure = match json["error"].as_str() {
        Some(message) => Failure::new(head.status, message),
        None => Failure::new(head.status, String::from_utf8_lossy(&body)),
    };
    failure.headers = with_their_body(&head.headers);
    failure.body = Some(body);
    failure
}
