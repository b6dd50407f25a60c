//! The messages in a body: each is a flag for compression, a big-endian u32 and that many bytes.

use std::convert::Infallible;

use axum::body::{Body, Bytes};
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::{FutureExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use prost::bytes::Buf;
use tensorwire_gateway::{Error, Permit, Upload};
use tokio::sync::mpsc;

use super::{MEDIA_TYPE, status};
use crate::failure::Failure;
use crate::{Gateway, work};

const PREFIX_BYTES: usize = 5;

pub struct Messages {
    body: Body,
    pending: Bytes,
    /// gRPC's compression, as HTTP would state it.
    encoding: HeaderMap,
    pub trailers: HeaderMap,
}

impl Messages {
    pub fn new(headers: &HeaderMap, body: Body) -> Self {
        let encoding = headers.get("grpc-encoding").map(|name| (CONTENT_ENCODING, name.clone()));
        Self {
            body,
            pending: Bytes::new(),
            encoding: encoding.into_iter().collect(),
            trailers: HeaderMap::new(),
        }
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
        let permit = gateway.bounds.room(len).await?;
        let body = gateway.bounds.in_time(self.take(len)).await?;
        if is_compressed {
            return work(false, || {
                Upload::new(self.encoding.clone(), body, permit).inflated(max_bytes)
            });
        }
        Ok(Upload::new(HeaderMap::new(), body, permit))
    }

    /// A backend's message. The gateway asks for no compression.
    pub async fn answer(
        &mut self,
        max_bytes: usize,
        permit: &mut Permit,
    ) -> Result<Bytes, Failure> {
        let (is_compressed, len) = self.prefix().await.map_err(unfinished)?;
        if is_compressed {
            return Err(Failure::bad_gateway("compressed its answer unasked"));
        } else if len > max_bytes {
            return Err(Failure::bad_gateway(format_args!(
                "answered with more than {max_bytes} bytes"
            )));
        }
        permit.reserve_waiting(len).await?;
        self.take(len).await.map_err(unfinished)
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

pub fn unfinished(_: Error) -> Failure {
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

/// The answer to a call of one message.
pub fn single(
    headers: HeaderMap,
    message: Vec<Bytes>,
    trailers: HeaderMap,
    permit: Permit,
) -> Result<Response, Failure> {
    let frames = permit.until_sent(framed(message)?).into_iter().map(Frame::data);
    let frames = frames.chain([Frame::trailers(status::write(Ok(trailers)))]);
    Ok(respond(headers, Body::new(StreamBody::new(stream::iter(frames.map(Ok::<_, Infallible>))))))
}

pub fn refusal(failure: Failure) -> Response {
    respond(status::write(Err(failure)), Body::empty())
}

fn respond(headers: HeaderMap, body: Body) -> Response {
    (headers, [(CONTENT_TYPE, MEDIA_TYPE)], [("grpc-accept-encoding", "gzip,deflate")], body)
        .into_response()
}

/// The sending end of a stream. Each message goes as a whole, whoever else has a clone.
#[derive(Clone)]
pub struct Sender(mpsc::Sender<Vec<Frame<Bytes>>>);

impl Sender {
    pub fn with_body() -> (Self, Body) {
        let (sender, mut receiver) = mpsc::channel(1);
        let messages = stream::poll_fn(move |context| receiver.poll_recv(context));
        let frames = stream::StreamExt::flat_map(messages, |frames: Vec<_>| {
            stream::iter(frames.into_iter().map(Ok::<_, Infallible>))
        });
        (Self(sender), Body::new(StreamBody::new(frames)))
    }

    pub async fn send(&self, message: Vec<Bytes>, permit: Permit) -> Result<(), Failure> {
        let frames = permit.until_sent(framed(message)?).into_iter().map(Frame::data).collect();
        self.0
            .send(frames)
            .await
            .map_err(|_| Failure::new(StatusCode::BAD_GATEWAY, "the stream has ended"))
    }
}

/// Answers with what `work` sends, and then with the trailers or the failure that it gives. It is
/// cancelled if the client hangs up.
pub fn streamed<F>(work: impl FnOnce(Sender) -> F) -> Response
where
    F: Future<Output = Result<HeaderMap, Failure>> + Send + 'static,
{
    let (sender, body) = Sender::with_body();
    let work = work(sender.clone());
    tokio::spawn(async move {
        tokio::select! {
            end = work => drop(sender.0.send(vec![Frame::trailers(status::write(end))]).await),
            () = sender.0.closed() => {}
        }
    });
    respond(HeaderMap::new(), body)
}
