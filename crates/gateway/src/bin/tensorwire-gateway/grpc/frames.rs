//! The messages in a body: each is a flag for compression, a big-endian u32 and that many bytes.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::{FutureExt, Stream, StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use prost::bytes::Buf;
use tensorwire_gateway::{Error, Permit, Upload, inflate};
use tokio::sync::mpsc;

use super::{ACCEPT_ENCODING, ENCODINGS, MEDIA_TYPE, status};
use crate::failure::Failure;
use crate::{Gateway, work};

const PREFIX_BYTES: usize = 5;

pub struct Messages {
    body: Body,
    pending: Bytes,
    /// The compression of those messages that have the flag.
    encoding: Option<HeaderValue>,
    trailers: HeaderMap,
}

impl Messages {
    pub fn new(headers: &HeaderMap, body: Body) -> Self {
        let encoding = headers.get("grpc-encoding").cloned();
        Self { body, pending: Bytes::new(), encoding, trailers: HeaderMap::new() }
    }

    /// Waits for the start of another message, or for the end. It loses nothing if it is cancelled.
    pub async fn has_more(&mut self) -> Result<bool, Error> {
        while self.pending.is_empty() {
            let Some(frame) = self.body.frame().await else { return Ok(false) };
            match frame.map_err(|_| cut_short())?.into_data() {
                Ok(bytes) => self.pending = bytes,
                Err(frame) => self.trailers = frame.into_trailers().unwrap_or_default(),
            }
        }
        Ok(true)
    }

    /// A client's next message on a stream. A stop must not look like the end of its messages, or their
    /// loss would go unnoticed.
    pub async fn next_request(&mut self, gateway: &Gateway) -> Result<Option<Upload>, Error> {
        match gateway.stopping.run_until_cancelled(self.has_more()).await.transpose()? {
            Some(true) => self.request(gateway, usize::MAX).await.map(Some),
            Some(false) => Ok(None),
            None if matches!(self.has_more().now_or_never(), Some(Ok(false))) => Ok(None),
            None => Err(Error::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "the gateway is stopping; send again what has no answer",
            )),
        }
    }

    /// A client's message, which is read only when there is room for it. It has no turn yet.
    /// `max_bytes` is for a call that needs less than any request may have.
    pub async fn request(&mut self, gateway: &Gateway, max_bytes: usize) -> Result<Upload, Error> {
        let (is_compressed, len) = gateway.bounds.in_time(self.prefix()).await?;
        if len > max_bytes {
            return Err(Error::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("this call may have at most {max_bytes} bytes"),
            ));
        }
        let mut permit = gateway.bounds.room(len).await?;
        let mut body = gateway.bounds.in_time(self.take(len)).await?;
        if is_compressed {
            body = self.inflated(&body, max_bytes, &mut permit)?;
        }
        Ok(Upload::new(HeaderMap::new(), body, permit))
    }

    /// Reads past the rest of a client's messages, for as long as they keep coming.
    pub async fn discard(mut self, patience: Duration) {
        self.pending = Bytes::new();
        while let Ok(Some(Ok(_))) = tokio::time::timeout(patience, self.body.frame()).await {}
    }

    /// A backend's message.
    pub async fn answer(
        &mut self,
        max_bytes: usize,
        permit: &mut Permit,
    ) -> Result<Bytes, Failure> {
        let (is_compressed, len) = self.prefix().await.map_err(unfinished)?;
        if len > max_bytes {
            return Err(Failure::answer_too_large(max_bytes));
        }
        permit.reserve_waiting(len).await?;
        let message = self.take(len).await.map_err(unfinished)?;
        if is_compressed {
            return self.inflated(&message, max_bytes, permit).map_err(Failure::unreadable);
        }
        Ok(message)
    }

    /// The trailers of a backend's answer whose messages have all been read, if they tell of a success.
    pub fn end(self, headers: &HeaderMap) -> Result<HeaderMap, Failure> {
        let end = status::read(&self.trailers).or_else(|| status::read(headers));
        end.ok_or_else(|| Failure::bad_gateway("gave no gRPC status"))??;
        Ok(self.trailers)
    }

    fn inflated(
        &self,
        message: &Bytes,
        max_bytes: usize,
        permit: &mut Permit,
    ) -> Result<Bytes, Error> {
        let Some(encoding) = self.encoding.as_ref().filter(|name| *name != "identity") else {
            let message = "a message is compressed, and no grpc-encoding says how";
            return Err(Error::new(StatusCode::BAD_REQUEST, message));
        };
        work(false, || inflate(message, encoding, max_bytes, permit))
    }

    async fn prefix(&mut self) -> Result<(bool, usize), Error> {
        let mut prefix = self.take(PREFIX_BYTES).await?;
        Ok((prefix.get_u8() != 0, prefix.get_u32() as usize))
    }

    async fn take(&mut self, len: usize) -> Result<Bytes, Error> {
        let mut whole = Vec::new();
        while whole.len() < len {
            if !self.has_more().await? {
                return Err(cut_short());
            }
            let piece = self.pending.split_to(self.pending.len().min(len - whole.len()));
            if piece.len() == len {
                return Ok(piece);
            }
            whole.reserve_exact(len - whole.len());
            whole.extend_from_slice(&piece);
        }
        Ok(whole.into())
    }
}

fn cut_short() -> Error {
    Error::new(StatusCode::BAD_REQUEST, "the message was cut short")
}

pub fn unfinished<E>(_: E) -> Failure {
    Failure::bad_gateway("has failed before the end of its answer")
}

/// A message in these pieces, after its prefix.
pub fn framed(mut pieces: Vec<Bytes>) -> Result<Vec<Bytes>, Failure> {
    let len = u32::try_from(pieces.iter().map(Bytes::len).sum::<usize>()).map_err(|_| {
        Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "a gRPC message stops at 4 GiB")
    })?;
    pieces.insert(0, [&[0][..], &len.to_be_bytes()].concat().into());
    pieces.retain(|piece| !piece.is_empty());
    Ok(pieces)
}

/// The frames of a message, which keep the permit's room until they are sent.
pub fn data_frames(message: Vec<Bytes>, permit: Permit) -> Result<Vec<Frame<Bytes>>, Failure> {
    Ok(permit.until_sent(framed(message)?).into_iter().map(Frame::data).collect())
}

pub fn body_of(messages: impl Stream<Item = Vec<Frame<Bytes>>> + Send + 'static) -> Body {
    Body::new(StreamBody::new(messages.flat_map(stream::iter).map(Ok::<_, Infallible>)))
}

/// The answer to a call of one message.
pub fn single(
    headers: HeaderMap,
    message: Vec<Bytes>,
    trailers: HeaderMap,
    permit: Permit,
) -> Result<Response, Failure> {
    let mut frames = data_frames(message, permit)?;
    frames.push(Frame::trailers(status::write(Ok(trailers))));
    Ok(respond(headers, body_of(stream::iter([frames]))))
}

pub fn refusal(failure: Failure) -> Response {
    respond(status::write(Err(failure)), Body::empty())
}

pub fn respond(headers: HeaderMap, body: Body) -> Response {
    (headers, [(CONTENT_TYPE, MEDIA_TYPE), (ACCEPT_ENCODING, ENCODINGS)], body).into_response()
}

/// The sending end of a stream to a backend.
#[derive(Clone)]
pub struct Sender(mpsc::Sender<Vec<Frame<Bytes>>>);

impl Sender {
    pub fn with_body() -> (Self, Body) {
        let (sender, mut receiver) = mpsc::channel(1);
        (Self(sender), body_of(stream::poll_fn(move |context| receiver.poll_recv(context))))
    }

    /// Waits until the backend has taken the message before.
    pub async fn send(&self, message: Vec<Bytes>, permit: Permit) -> Result<(), Failure> {
        let frames = data_frames(message, permit)?;
        self.0.send(frames).await.map_err(|_| Failure::bad_gateway("has ended the stream"))
    }
}

#[cfg(test)]
mod tests {
    use tensorwire_gateway::Bounds;

    use super::*;

    /// The messages of a backend's body that comes a byte at a time.
    async fn answers(body: &'static [u8]) -> Result<Vec<Bytes>, Failure> {
        let body = Body::from_stream(stream::iter(body.chunks(1).map(Ok::<_, Infallible>)));
        let (mut messages, mut all) = (Messages::new(&HeaderMap::new(), body), Vec::new());
        while messages.has_more().await? {
            all.push(messages.answer(4, &mut Bounds::new().permit()).await?);
        }
        Ok(all)
    }

    #[tokio::test]
    async fn messages_are_whole_wherever_their_frames_end() {
        assert_eq!(answers(b"\0\0\0\0\x02ab\0\0\0\0\0").await.unwrap(), ["ab", ""]);
    }

    #[tokio::test]
    async fn a_message_that_is_cut_or_too_large_or_falsely_compressed_is_refused() {
        for body in [&b"\0\0\0"[..], b"\0\0\0\0\x02a", b"\0\0\0\0\x05abcde", b"\x01\0\0\0\x01a"] {
            assert_eq!(answers(body).await.unwrap_err().status(), 502, "{body:?}");
        }
    }
}
