//! Why a request has failed, for a client of either protocol.

use std::fmt::Display;
use std::ops::{Deref, DerefMut};

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use tensorwire_gateway::Error;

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

    pub fn unsent(mut self) -> Self {
        self.is_unsent = true;
        self
    }

    /// Whether the backend has no such thing, as opposed to having failed.
    pub fn is_absence(&self) -> bool {
        matches!(self.error.status().as_u16(), 404 | 405 | 501)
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
