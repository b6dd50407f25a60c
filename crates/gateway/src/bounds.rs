//! What a service lets its requests take, each and together.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use futures_util::future::{Either, select};
use tensorwire::Limits;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use crate::Error;

/// Bounds on requests. Add it to a router as an `Extension`; its clones count together.
#[derive(Clone, Debug)]
#[must_use]
pub struct Bounds {
    pub(crate) request_bytes: usize,
    pub(crate) timeout: Duration,
    requests: Arc<Semaphore>,
    /// The right to go past `memory_bytes`, which one committed request has at a time.
    overdraft: Arc<Semaphore>,
    memory_bytes: usize,
    used_bytes: watch::Sender<usize>,
}

impl Bounds {
    /// Requests of 64 MiB, 64 at once, in 1 GiB, with 30 seconds to send or to receive.
    pub fn new() -> Self {
        let (requests, used_bytes) = (Arc::new(Semaphore::new(64)), watch::Sender::new(0));
        Self {
            request_bytes: 64 << 20,
            timeout: Duration::from_secs(30),
            requests,
            overdraft: Arc::new(Semaphore::new(1)),
            memory_bytes: 1 << 30,
            used_bytes,
        }
    }

    /// The most bytes of a request's body, and of its tensors once they are decoded.
    pub fn request_bytes(self, request_bytes: usize) -> Self {
        Self { request_bytes, ..self }
    }

    /// The most requests to work on at once. Others wait for their turn.
    pub fn requests(self, requests: usize) -> Self {
        Self { requests: Arc::new(Semaphore::new(requests.min(Semaphore::MAX_PERMITS))), ..self }
    }

    /// The most bytes of all requests' bodies, tensors and answers. A request waits for room for its
    /// body; if there is none for its tensors or its answer, it is refused with 503, unless it is
    /// [committed](Permit::commit).
    pub fn memory_bytes(self, memory_bytes: usize) -> Self {
        Self { memory_bytes, used_bytes: watch::Sender::new(0), ..self }
    }

    /// The longest that a request may wait for its turn, take to arrive, or take to be read.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The library's limits that follow from these.
    pub fn limits(&self) -> Limits {
        let bytes = self.request_bytes as u64;
        Limits::new()
            .tensor_bytes(bytes)
            .expansion_bytes(bytes)
            .header_bytes(bytes.min(4 << 20))
            .tensors(bytes / 512 + 16)
    }

    /// Waits for a request's turn, and for room for this many bytes.
    ///
    /// # Errors
    ///
    /// 503 after the timeout, and 413 for more than all the memory.
    pub async fn admit(&self, bytes: usize) -> Result<Permit, Error> {
        self.check_fits(bytes)?;
        let wait = async {
            let turn = Arc::clone(&self.requests).acquire_owned().await.ok()?;
            let (mut permit, mut changes) = (
                Permit {
                    _turn: turn,
                    bytes: 0,
                    is_committed: false,
                    overdraft: None,
                    bounds: self.clone(),
                },
                self.used_bytes.subscribe(),
            );
            // Bodies get only a third, so that their tensors and answers have room too.
            while !permit.take(bytes, bytes.max(self.memory_bytes / 3)) {
                changes.changed().await.ok()?;
            }
            Some(permit)
        };
        tokio::time::timeout(self.timeout, wait).await.ok().flatten().ok_or_else(busy)
    }

    fn check_fits(&self, bytes: usize) -> Result<(), Error> {
        let refusal = || {
            Error::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                "the request needs more memory than the server has for all",
            )
        };
        (bytes <= self.memory_bytes).then_some(()).ok_or_else(refusal)
    }
}

impl Default for Bounds {
    fn default() -> Self {
        Self::new()
    }
}

/// A request's turn and its share of the memory, until this is dropped.
#[derive(Debug)]
pub struct Permit {
    _turn: OwnedSemaphorePermit,
    bytes: usize,
    is_committed: bool,
    overdraft: Option<OwnedSemaphorePermit>,
    pub(crate) bounds: Bounds,
}

impl Permit {
    /// Takes room for more bytes. It doesn't wait, since all who hold some could wait for each other.
    /// A committed permit does wait, so then call this only in [`Upload::work`](crate::Upload::work).
    ///
    /// # Errors
    ///
    /// 503 if there is none now, and 413 if there never can be.
    pub fn reserve(&mut self, bytes: usize) -> Result<(), Error> {
        if self.is_committed {
            return tokio::runtime::Handle::current().block_on(self.reserve_waiting(bytes));
        }
        self.bounds.check_fits(bytes.saturating_add(self.bytes))?;
        self.take(bytes, self.bounds.memory_bytes).then_some(()).ok_or_else(busy)
    }

    /// Says that the request has had an effect, so that its client must not be told to try again. It
    /// then waits for room. One such request at a time may go past the bound, so that one can always end.
    pub fn commit(&mut self) {
        self.is_committed = true;
    }

    /// As [`reserve`](Self::reserve) does for a committed permit, without blocking the thread.
    ///
    /// # Errors
    ///
    /// 413 if there never can be room.
    pub async fn reserve_waiting(&mut self, bytes: usize) -> Result<(), Error> {
        self.bounds.check_fits(bytes.saturating_add(self.bytes))?;
        let mut changes = self.bounds.used_bytes.subscribe();
        let mut overdraft = pin!(Arc::clone(&self.bounds.overdraft).acquire_owned());
        while !self
            .take(bytes, self.overdraft.as_ref().map_or(self.bounds.memory_bytes, |_| usize::MAX))
        {
            if let Either::Left((turn, _)) =
                select(overdraft.as_mut(), pin!(changes.changed())).await
            {
                self.overdraft = Some(turn.map_err(|_| busy())?);
            }
        }
        Ok(())
    }

    /// False if all requests together would then have more than `most`.
    fn take(&mut self, bytes: usize, most: usize) -> bool {
        let before = self.bytes;
        self.bounds.used_bytes.send_if_modified(|used| {
            let taken = if used.saturating_add(bytes) <= most { bytes } else { 0 };
            (*used, self.bytes) = (*used + taken, self.bytes + taken);
            // Nobody waits for there to be less room.
            false
        });
        self.bytes == before + bytes
    }

    /// The bounds that gave it.
    pub fn bounds(&self) -> &Bounds {
        &self.bounds
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.bounds.used_bytes.send_modify(|used| *used -= self.bytes);
    }
}

fn busy() -> Error {
    Error::new(StatusCode::SERVICE_UNAVAILABLE, "the server is busy; try again")
}
