//! A refusal, with its status.

use std::fmt::{self, Display};

use axum::Extension;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use tensorwire::ErrorKind;
use tensorwire::report::{Remedy, Spelling};

/// An answer of `{"error": "…"}`. It is also among that response's extensions, for a log.
///
/// From the library's error it is 400 for damaged input, 413 for what is too large, and 422 for what
/// can't be had exactly.
#[derive(Clone, Debug)]
pub struct Error {
    status: StatusCode,
    message: String,
    remedy: Option<Remedy>,
}

impl Error {
    /// An error of any status.
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string(), remedy: None }
    }

    /// Adds the way out to the message, for a service whose clients can set the library's options.
    #[must_use]
    pub fn spelled(mut self, spelling: Spelling) -> Self {
        if let Some(advice) = self.remedy.take().and_then(|remedy| remedy.spelled(spelling)) {
            self.message = format!("{}; {advice}", self.message);
        }
        self
    }

    /// The status that it answers with.
    pub fn status(&self) -> StatusCode {
        self.status
    }
}

impl From<tensorwire::Error> for Error {
    fn from(error: tensorwire::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Truncated | ErrorKind::Malformed => StatusCode::BAD_REQUEST,
            ErrorKind::LimitExceeded | ErrorKind::OutOfMemory => StatusCode::PAYLOAD_TOO_LARGE,
            // Its message would name a path of the server.
            ErrorKind::Io => {
                return Self::new(
                    StatusCode::INSUFFICIENT_STORAGE,
                    "a temporary file could not be written",
                );
            }
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self { remedy: error.remedy(), ..Self::new(status, error.reason()) }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let body = serde_json::json!({"error": self.message}).to_string();
        (self.status, [(CONTENT_TYPE, "application/json")], Extension(self), body).into_response()
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
