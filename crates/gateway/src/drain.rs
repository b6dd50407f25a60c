//! The rest of a request that was refused early.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::Version;
use axum::http::header::EXPECT;
use futures_util::StreamExt;
use http_body::{Frame, SizeHint};

/// Makes a request's body be read to its end, for at most `timeout`, even if nobody wants it. Many clients
/// of HTTP/1 look for an answer only once they have sent everything, and would see a broken pipe instead.
pub fn drained(request: Request, timeout: Duration) -> Request {
    let is_coming = !request.headers().contains_key(EXPECT);
    if request.version() >= Version::HTTP_2 {
        return request;
    }
    request.map(|body| Body::new(Drained { body, is_coming, timeout }))
}

struct Drained {
    body: Body,
    /// A client that has sent `Expect` waits until its body is first asked for.
    is_coming: bool,
    timeout: Duration,
}

impl HttpBody for Drained {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        self.is_coming = true;
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        self.is_coming = matches!(frame, Some(Ok(_)));
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Drained {
    fn drop(&mut self) {
        if self.is_coming
            && !self.body.is_end_stream()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let (mut rest, timeout) =
                (std::mem::take(&mut self.body).into_data_stream(), self.timeout);
            let drain = async move { while let Some(Ok(_)) = rest.next().await {} };
            runtime.spawn(async move { tokio::time::timeout(timeout, drain).await });
        }
    }
}
