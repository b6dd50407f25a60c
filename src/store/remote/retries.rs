//! When a request is tried again.

use std::time::{Duration, Instant};

use super::failure::Failure;

const MAX_ATTEMPTS: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// No attempt starts after so long without progress.
const PATIENCE: Duration = Duration::from_secs(120);

/// The failed attempts since the last progress.
pub(super) struct Retries {
    failures: u32,
    first_failure: Option<Instant>,
    has_answered: bool,
}

impl Retries {
    /// For a server that may not be there at all, which should then show within seconds.
    pub fn at_first() -> Self {
        Self { has_answered: false, ..Self::under_way() }
    }

    /// For work that has begun, which is worth waiting out a gap in the network.
    pub fn under_way() -> Self {
        Self { failures: 0, first_failure: None, has_answered: true }
    }

    pub async fn run<T, F: Future<Output = Result<T, Failure>>>(
        mut self,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T, Failure> {
        loop {
            match attempt().await {
                Ok(value) => return Ok(value),
                Err(failure) => self.pause(failure).await?,
            }
        }
    }

    /// Waits until the next attempt is due, or gives the failure back.
    pub async fn pause(&mut self, failure: Failure) -> Result<(), Failure> {
        let (attempts, asked) = match &failure {
            Failure::Status(refusal)
                if matches!(refusal.status.as_u16(), 408 | 429 | 500 | 502..) =>
            {
                (MAX_ATTEMPTS, refusal.retry_after)
            }
            // S3's word for an upload that has stalled comes with a 400, and the others may come with a 200.
            Failure::Status(refusal)
                if matches!(
                    refusal.code.as_deref(),
                    Some("RequestTimeout" | "InternalError" | "ServiceUnavailable" | "SlowDown")
                ) =>
            {
                (MAX_ATTEMPTS, None)
            }
            Failure::Silent | Failure::Unreachable(..) if !self.has_answered => (2, None),
            Failure::Silent | Failure::Unreachable(..) | Failure::Cut(_) => (MAX_ATTEMPTS, None),
            _ => (0, None),
        };
        self.failures += 1;
        if self.failures >= attempts
            || self.first_failure.get_or_insert_with(Instant::now).elapsed() > PATIENCE
        {
            return Err(failure);
        }
        // Chance keeps requests that have failed together from coming back together.
        let pause = (FIRST_PAUSE * (1 << (self.failures - 1))).mul_f64(0.5 + fastrand::f64() / 2.0);
        tokio::time::sleep(pause.max(asked.unwrap_or_default()).min(MAX_PAUSE)).await;
        Ok(())
    }
}
