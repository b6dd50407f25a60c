//! Why a request has failed, for a client of either protocol.

use std::fmt::{self, Debug, Display};
use std::ops::{Deref, DerefMut};

use axum::body::{Body, Bytes};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use tensorwire_gateway::Error;
use tokio::time::{Instant, timeout_at};

/// It is boxed to keep results small.
pub struct Failure(Box<Details>);

pub struct Details {
    pub error: Error,
    pub headers: HeaderMap,
    /// The body of an HTTP backend's own refusal, which passes through.
    pub body: Option<Bytes>,
    /// The code of a gRPC backend's own refusal.
    pub grpc_code: Option<u8>,
    /// The backend has not run the request, so another may.
    pub is_unsent: bool,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Error::new(status, message).into()
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn unfit(message: impl Display) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    }

    pub fn bad_gateway(what: impl Display) -> Self {
        Self::new(StatusCode::BAD_GATEWAY, format!("the backend {what}"))
    }

    pub fn answer_too_large(max_bytes: usize) -> Self {
        Self::bad_gateway(format_args!("answered with more than {max_bytes} bytes"))
    }

    pub fn unreadable(cause: impl Display) -> Self {
        Self::bad_gateway(format_args!("gave an answer that can't be read: {cause}"))
    }

    /// Puts this before the message, which then is no longer the backend's own.
    pub fn within(mut self, context: impl Display) -> Self {
        self.error = Error::new(self.status(), format_args!("{context}: {}", self.error));
        self.body = None;
        self.headers.remove(CONTENT_TYPE);
        self
    }

    pub fn status(&self) -> StatusCode {
        self.error.status()
    }

    pub fn unsent(mut self) -> Self {
        self.is_unsent = true;
        self
    }

    /// Whether the backend has no such thing, as opposed to having failed.
    pub fn is_absence(&self) -> bool {
        matches!(self.status().as_u16(), 404 | 405 | 501)
    }

    /// Whether the backend keeps this call from this client, and may still serve it others.
    pub fn is_denial(&self) -> bool {
        self.status() == StatusCode::FORBIDDEN || self.is_restricted_by_triton()
    }

    /// Over gRPC Triton says this with UNAVAILABLE, so only its words tell it from a failure.
    pub fn is_restricted_by_triton(&self) -> bool {
        self.error.to_string().contains(" is restricted, expecting header ")
    }
}

/// Gives up `work` at the deadline, with 504. A failure after that counts as late too, since a backend
/// that knows the deadline cuts the call short at the same moment.
pub async fn late_after<T>(
    deadline: Instant,
    message: &str,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    match timeout_at(deadline, work).await {
        Ok(outcome) if outcome.is_ok() || Instant::now() < deadline => outcome,
        _ => Err(Failure::new(StatusCode::GATEWAY_TIMEOUT, message)),
    }
}

impl Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.status().as_u16(), self.error)
    }
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        let (error, headers) = (error.into(), HeaderMap::new());
        Self(Box::new(Details { error, headers, body: None, grpc_code: None, is_unsent: false }))
    }
}

impl Deref for Failure {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl DerefMut for Failure {
    fn deref_mut(&mut self) -> &mut Details {
        &mut self.0
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let Details { error, headers, body, .. } = *self.0;
        let mut response = error.spelled(crate::query::as_parameter).into_response();
        if let Some(body) = body {
            response.headers_mut().clear();
            *response.body_mut() = Body::from(body);
        }
        response.headers_mut().extend(headers);
        response
    }
}
