//! What a service lets its requests take, each and together.

use std::ops::SubAssign;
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
    /// Answers of streams that wait for their readers.
    unread: usize,
}

impl Used {
    fn total(self) -> usize {
        self.small + self.large + self.unread
    }
}

impl SubAssign for Used {
    fn sub_assign(&mut self, other: Self) {
        self.small -= other.small;
        self.large -= other.large;
        self.unread -= other.unread;
    }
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
        self.used.borrow().total()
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
            while !permit.take(bytes, Purpose::Body) {
                changes.changed().await.ok()?;
            }
            Some(permit)
        };
        tokio::time::timeout(self.timeout, wait).await.ok().flatten().ok_or_else(busy)
    }

    /// Waits until the [unread](Permit::keep_unread) answers of all streams have less than a quarter of
    /// the memory. Only so long may a stream run ahead of its reader.
    pub async fn room_for_unread(&self) {
        let share = self.shares().unread;
        // It can't fail, since this has the sender.
        let _ = self.used.subscribe().wait_for(|used| used.unread < share).await;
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

    /// The share of unread answers is a part of that of large requests.
    fn shares(&self) -> Used {
        let small = self.memory_bytes / 16;
        Used { small, large: self.memory_bytes - small, unread: self.memory_bytes / 4 }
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
        if self.take(bytes, Purpose::Work) {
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
        let mut changes = self.bounds.used.subscribe();
        let mut overdraft = pin!(Arc::clone(&self.bounds.overdraft).acquire_owned());
        while !self.take(bytes, Purpose::Work) {
            if let Either::Left((turn, _)) =
                select(overdraft.as_mut(), pin!(changes.changed())).await
            {
                self.overdraft = Some(turn.map_err(|_| busy())?);
            }
        }
        Ok(())
    }

    /// Exchanges all its room for that of a stream's answer of this size, which may wait long for its reader.
    pub fn keep_unread(&mut self, bytes: usize) {
        let held = std::mem::replace(&mut self.held, Used { unread: bytes, ..Used::default() });
        let mut is_within_bound = true;
        self.bounds.used.send_modify(|used| {
            *used -= held;
            used.unread += bytes;
            is_within_bound = used.large + used.unread <= self.bounds.shares().large;
        });
        if is_within_bound {
            self.overdraft = None;
        }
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

    fn total_with(&self, bytes: usize) -> usize {
        bytes.saturating_add(self.held.total())
    }

    fn check_fits(&self, bytes: usize) -> Result<(), Error> {
        let message = "the request needs more memory than the server has for all";
        let fits = self.total_with(bytes) <= self.bounds.shares().large;
        fits.then_some(()).ok_or_else(|| Error::new(StatusCode::PAYLOAD_TOO_LARGE, message))
    }

    /// Takes room if there is any now.
    fn take(&mut self, bytes: usize, purpose: Purpose) -> bool {
        let (shares, memory_bytes) = (self.bounds.shares(), self.bounds.memory_bytes);
        let is_small = self.total_with(bytes) <= shares.small / 16;
        let has_room = |used: &Used| {
            let large = used.large.saturating_add(bytes);
            let is_within_bound = large.saturating_add(used.unread) <= shares.large;
            match purpose {
                // Bodies get only a third, so that their tensors and answers have room too. Unread
                // answers hold them up only when they are past their own share.
                Purpose::Body => {
                    let excess = used.unread.saturating_sub(shares.unread);
                    is_within_bound && large + excess <= bytes.max(memory_bytes / 3)
                }
                Purpose::Work => is_within_bound || self.overdraft.is_some(),
            }
        };
        let mut is_taken = true;
        self.bounds.used.send_if_modified(|used| {
            if bytes == 0 || (is_small && used.small + bytes <= shares.small) {
                used.small += bytes;
                self.held.small += bytes;
            } else if has_room(used) {
                used.large += bytes;
                self.held.large += bytes;
            } else {
                is_taken = false;
            }
            // Nobody waits for there to be less room.
            false
        });
        is_taken
    }
}

/// What room is taken for.
#[derive(Clone, Copy)]
enum Purpose {
    /// A request that has yet to arrive.
    Body,
    /// Its tensors and its answer.
    Work,
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.bounds.used.send_modify(|used| *used -= self.held);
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

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn unread(bounds: &Bounds, bytes: usize) -> Permit {
        let mut permit = bounds.permit();
        permit.reserve(100).unwrap();
        permit.keep_unread(bytes);
        permit
    }

    #[tokio::test]
    async fn unread_answers_have_a_quarter_and_hold_up_no_body() {
        let bounds = Bounds::new().memory_bytes(4800);
        let first = unread(&bounds, 1199);
        assert!(bounds.room_for_unread().now_or_never().is_some());
        let second = unread(&bounds, 1);
        assert!(bounds.room_for_unread().now_or_never().is_none());
        assert_eq!(bounds.used_bytes(), 1200);

        let mut request = bounds.room(1600).now_or_never().unwrap().unwrap();
        assert!(bounds.room(100).now_or_never().is_none());
        request.reserve(1700).unwrap();
        assert_eq!(request.reserve(100).unwrap_err().status(), 503);
        drop((first, second, request));
        assert_eq!(bounds.used_bytes(), 0);
    }

    #[tokio::test]
    async fn one_answer_at_a_time_goes_past_the_bound() {
        let bounds = Bounds::new().memory_bytes(1600);
        let [mut first, mut second, mut third] = [(); 3].map(|()| bounds.permit());
        first.reserve(1000).unwrap();
        second.reserve_waiting(1000).await.unwrap();
        assert!(third.reserve_waiting(1000).now_or_never().is_none());
        second.keep_unread(100);
        assert!(third.reserve_waiting(1000).now_or_never().is_some());
    }
}
