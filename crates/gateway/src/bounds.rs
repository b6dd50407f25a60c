//! What a service lets its requests take, each and together.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::http::StatusCode;
use futures_util::future::{Either, select};
use tensorwire::Limits;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use crate::Error;

/// Bytes in use. Small requests have a share of their own, so that large ones can't hold them up.
#[derive(Clone, Copy, Debug, Default)]
struct Used {
    small: usize,
    large: usize,
}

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
    /// Each request that waits has a receiver of this.
    used: watch::Sender<Used>,
}

impl Bounds {
    /// Requests of 64 MiB, 64 at once, in 1 GiB, with 30 seconds to send or to receive.
    pub fn new() -> Self {
        Self {
            request_bytes: 64 << 20,
            timeout: Duration::from_secs(30),
            requests: Arc::new(Semaphore::new(64)),
            overdraft: Arc::new(Semaphore::new(1)),
            memory_bytes: 1 << 30,
            used: watch::Sender::default(),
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
    /// [committed](Permit::commit). A sixteenth is kept for small requests.
    pub fn memory_bytes(self, memory_bytes: usize) -> Self {
        Self { memory_bytes, used: watch::Sender::default(), ..self }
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

    /// The bytes that all requests have now.
    pub fn used_bytes(&self) -> usize {
        let used = *self.used.borrow();
        used.small + used.large
    }

    /// How many requests now wait for a turn or for room.
    pub fn waiting(&self) -> usize {
        self.used.receiver_count()
    }

    /// A permit that has no turn and no room yet.
    pub fn permit(&self) -> Permit {
        let (held, bounds) = (Used::default(), self.clone());
        Permit { turn: None, held, is_committed: false, overdraft: None, bounds }
    }

    /// Waits for room for this many bytes, and for a request's turn.
    ///
    /// # Errors
    ///
    /// 503 after the timeout, and 413 for more than all the memory.
    pub async fn admit(&self, bytes: usize) -> Result<Permit, Error> {
        let mut permit = self.room(bytes).await?;
        permit.take_turn().await.map(|()| permit)
    }

    /// Waits for room for a body. One that arrives slowly needs no turn until it is whole.
    ///
    /// # Errors
    ///
    /// As for [`admit`](Self::admit).
    pub async fn room(&self, bytes: usize) -> Result<Permit, Error> {
        if bytes > self.request_bytes {
            return Err(self.too_large());
        }
        let (mut permit, mut changes) = (self.permit(), self.used.subscribe());
        permit.check_fits(bytes)?;
        let wait = async {
            // Bodies get only a third, so that their tensors and answers have room too.
            while !permit.take(bytes, bytes.max(self.memory_bytes / 3)) {
                changes.changed().await.ok()?;
            }
            Some(permit)
        };
        tokio::time::timeout(self.timeout, wait).await.ok().flatten().ok_or_else(busy)
    }

    /// Waits for a body to arrive.
    ///
    /// # Errors
    ///
    /// Its own, and 408 after the timeout.
    pub async fn in_time<T>(
        &self,
        arrival: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let late =
            |_| Error::new(StatusCode::REQUEST_TIMEOUT, "the request took too long to arrive");
        tokio::time::timeout(self.timeout, arrival).await.map_err(late)?
    }

    pub(crate) fn too_large(&self) -> Error {
        let message = format!("a request may have at most {} bytes", self.request_bytes);
        Error::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    }

    fn shares(&self) -> Used {
        let small = self.memory_bytes / 16;
        Used { small, large: self.memory_bytes - small }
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
    turn: Option<OwnedSemaphorePermit>,
    held: Used,
    is_committed: bool,
    overdraft: Option<OwnedSemaphorePermit>,
    pub(crate) bounds: Bounds,
}

impl Permit {
    /// Waits for the request's turn.
    ///
    /// # Errors
    ///
    /// 503 after the timeout.
    pub async fn take_turn(&mut self) -> Result<(), Error> {
        if self.turn.is_none() {
            let _waiting = self.bounds.used.subscribe();
            let turn = Arc::clone(&self.bounds.requests).acquire_owned();
            let turn = tokio::time::timeout(self.bounds.timeout, turn).await;
            self.turn = Some(turn.ok().and_then(Result::ok).ok_or_else(busy)?);
        }
        Ok(())
    }

    /// Takes room for more bytes. It doesn't wait, since all who hold some could wait for each other.
    /// A committed permit does wait, so then call this only in [`Upload::work`](crate::Upload::work).
    ///
    /// # Errors
    ///
    /// 503 if there is none now, and 413 if there never can be.
    pub fn reserve(&mut self, bytes: usize) -> Result<(), Error> {
        self.check_fits(bytes)?;
        if self.take(bytes, self.bounds.shares().large) {
            Ok(())
        } else if self.is_committed {
            let runtime = tokio::runtime::Handle::current();
            tokio::task::block_in_place(|| runtime.block_on(self.reserve_waiting(bytes)))
        } else {
            Err(busy())
        }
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
        self.check_fits(bytes)?;
        let (mut changes, share) = (self.bounds.used.subscribe(), self.bounds.shares().large);
        let mut overdraft = pin!(Arc::clone(&self.bounds.overdraft).acquire_owned());
        while !self.take(bytes, if self.overdraft.is_some() { usize::MAX } else { share }) {
            if let Either::Left((turn, _)) =
                select(overdraft.as_mut(), pin!(changes.changed())).await
            {
                self.overdraft = Some(turn.map_err(|_| busy())?);
            }
        }
        Ok(())
    }

    /// Ends the turn, and keeps the room until a connection has sent the last of these bytes.
    pub fn until_sent(mut self, chunks: Vec<Bytes>) -> Vec<Bytes> {
        self.turn = None;
        let permit = Arc::new(self);
        chunks.into_iter().map(|chunk| keeping(chunk, Arc::clone(&permit))).collect()
    }

    /// The bounds that gave it.
    pub fn bounds(&self) -> &Bounds {
        &self.bounds
    }

    fn with(&self, bytes: usize) -> usize {
        bytes.saturating_add(self.held.small + self.held.large)
    }

    fn check_fits(&self, bytes: usize) -> Result<(), Error> {
        let message = "the request needs more memory than the server has for all";
        let fits = self.with(bytes) <= self.bounds.shares().large;
        fits.then_some(()).ok_or_else(|| Error::new(StatusCode::PAYLOAD_TOO_LARGE, message))
    }

    /// False if the large requests would then have more than `most`.
    fn take(&mut self, bytes: usize, most: usize) -> bool {
        let (share, mut is_taken) = (self.bounds.shares().small, true);
        let is_small = self.with(bytes) <= share / 16;
        self.bounds.used.send_if_modified(|used| {
            if bytes == 0 || (is_small && used.small + bytes <= share) {
                (used.small, self.held.small) = (used.small + bytes, self.held.small + bytes);
            } else if used.large.saturating_add(bytes) <= most {
                (used.large, self.held.large) = (used.large + bytes, self.held.large + bytes);
            } else {
                is_taken = false;
            }
            // Nobody waits for there to be less room.
            false
        });
        is_taken
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.bounds.used.send_modify(|used| {
            *used =
                Used { small: used.small - self.held.small, large: used.large - self.held.large }
        });
    }
}

/// The same bytes, which keep `guard` alive for as long as any part of them is.
pub fn keeping(bytes: Bytes, guard: impl Send + 'static) -> Bytes {
    struct Guarded<G>(Bytes, G);

    impl<G> AsRef<[u8]> for Guarded<G> {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }

    Bytes::from_owner(Guarded(bytes, guard))
}

fn busy() -> Error {
    Error::new(StatusCode::SERVICE_UNAVAILABLE, "the server is busy; try again")
}
