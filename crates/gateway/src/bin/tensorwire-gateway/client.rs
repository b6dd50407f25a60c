//! What is known of whoever has made a request.

use std::fmt::Debug;
use std::time::Duration;

use axum::http::HeaderMap;
use tokio::time::Instant;

use crate::failure::{Failure, late_after};
use crate::grpc;
use crate::observe::REQUEST_ID;

/// The default stands for the gateway itself.
#[derive(Clone, Default)]
pub struct Client {
    /// Its headers, or its gRPC metadata.
    pub headers: HeaderMap,
    pub deadline: Deadline,
}

impl Client {
    pub fn over_http(headers: HeaderMap) -> Self {
        Self { headers, deadline: Deadline::NONE }
    }

    pub fn over_grpc(headers: HeaderMap) -> Result<Self, Failure> {
        let deadline = grpc::timeout::read(&headers)?.map_or(Deadline::NONE, Deadline::after);
        Ok(Self { headers, deadline })
    }

    /// Logs a cause under the request's id. The gateway's own probes have none, and would fill the log.
    pub fn log(&self, cause: impl Debug) {
        if let Some(id) = self.headers.get(REQUEST_ID) {
            // A backend's words are escaped, so that they stay one line.
            tracing::warn!(?id, cause = ?format!("{cause:?}"));
        }
    }
}

/// When a client stops waiting. Only gRPC tells.
#[derive(Clone, Copy, Default)]
pub struct Deadline(Option<Instant>);

impl Deadline {
    pub const NONE: Self = Self(None);

    fn after(timeout: Duration) -> Self {
        Self(Instant::now().checked_add(timeout))
    }

    pub fn time_left(self) -> Option<Duration> {
        self.0.map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }

    /// Gives up `work` when the deadline passes.
    pub async fn keep<T>(
        self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        match self.0 {
            Some(deadline) => late_after(deadline, "the call's deadline has passed", work).await,
            None => work.await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::headers;

    #[tokio::test]
    async fn work_ends_at_the_deadline_even_if_the_client_stays() {
        let deadline = Client::over_grpc(headers(&[("grpc-timeout", "5m")])).unwrap().deadline;
        let failure = deadline.keep(std::future::pending::<Result<(), _>>()).await.unwrap_err();
        assert_eq!((failure.status().as_u16(), deadline.time_left()), (504, Some(Duration::ZERO)));
    }
}
