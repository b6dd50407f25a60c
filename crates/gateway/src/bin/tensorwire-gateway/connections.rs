//! What each connection is doing, so that idle ones can make way and stalled ones can be closed.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes, HttpBody};
use hyper::body::Frame;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use crate::locked;

/// A client needs a moment to send its first request, or its next.
const GRACE: Duration = Duration::from_millis(250);

/// The connections of one listener.
pub struct Connections {
    places: Arc<Semaphore>,
    open: Vec<Weak<Activity>>,
}

impl Connections {
    pub fn new(most: usize) -> Self {
        Self { places: Arc::new(Semaphore::new(most)), open: Vec::new() }
    }

    /// Waits for a place, for which idle connections are asked to leave.
    pub async fn add(&mut self, stopping: &CancellationToken) -> Arc<Activity> {
        let place = loop {
            if self.places.available_permits() == 0 {
                self.dismiss_the_most_idle();
            }
            let place = Arc::clone(&self.places).acquire_owned();
            if let Ok(Ok(place)) = tokio::time::timeout(GRACE / 10, place).await {
                break place;
            }
        };
        let state = State {
            requests: 0,
            has_served: false,
            since: Instant::now(),
            unsent: VecDeque::new(),
        };
        let activity = Arc::new(Activity {
            leaving: stopping.child_token(),
            state: state.into(),
            _place: place,
        });
        self.open.retain(|open| open.strong_count() > 0);
        self.open.push(Arc::downgrade(&activity));
        activity
    }

    pub fn dismiss_the_most_idle(&self) {
        let staying =
            self.open.iter().filter_map(Weak::upgrade).filter(|open| !open.leaving.is_cancelled());
        let most_idle = staying.max_by_key(|open| open.idle_time());
        if let Some(open) = most_idle.filter(|open| open.idle_time() >= GRACE) {
            open.leaving.cancel();
        }
    }
}

pub struct Activity {
    /// The connection is to finish its requests, and to take no more.
    pub leaving: CancellationToken,
    state: Mutex<State>,
    _place: OwnedSemaphorePermit,
}

struct State {
    requests: usize,
    has_served: bool,
    /// When a request last ended.
    since: Instant,
    unsent: VecDeque<Unsent>,
}

/// A piece of an answer that the connection has been handed.
struct Unsent {
    since: Instant,
    /// It lives until the piece is sent.
    guard: Weak<Busy>,
    wait: Wait,
}

/// Since when the gateway has waited for the client of a request. It doesn't while it works on what the
/// client has sent, so a client that is still writing its stream is not blamed for not reading.
#[derive(Clone)]
pub struct Wait(Arc<Mutex<Option<Instant>>>);

impl Wait {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Some(Instant::now()))))
    }

    /// The same body of a request, whose reading starts and stops this wait.
    pub fn follow(&self, body: Body) -> Body {
        Body::new(Followed { body, wait: self.clone() })
    }

    fn start(&self) {
        locked(&self.0).get_or_insert_with(Instant::now);
    }

    fn stop(&self) {
        *locked(&self.0) = None;
    }

    fn elapsed(&self) -> Duration {
        locked(&self.0).map_or(Duration::ZERO, |since| since.elapsed())
    }
}

struct Followed {
    body: Body,
    wait: Wait,
}

impl HttpBody for Followed {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = Pin::new(&mut self.body).poll_frame(context);
        match frame {
            Poll::Ready(Some(Ok(_))) => self.wait.stop(),
            _ => self.wait.start(),
        }
        frame
    }
}

impl Drop for Followed {
    fn drop(&mut self) {
        self.wait.start();
    }
}

/// A connection is not idle while one of these lives.
pub struct Busy(Arc<Activity>);

impl Activity {
    pub fn busy(self: &Arc<Self>) -> Busy {
        let mut state = self.state();
        (state.requests, state.has_served) = (state.requests + 1, true);
        Busy(Arc::clone(self))
    }

    pub fn idle_time(&self) -> Duration {
        let state = self.state();
        if state.requests == 0 { state.since.elapsed() } else { Duration::ZERO }
    }

    pub fn has_served(&self) -> bool {
        self.state().has_served
    }

    /// How long the client has left a piece of an answer unread, and has sent nothing either.
    pub fn stalled_time(&self) -> Duration {
        let mut state = self.state();
        state.unsent.retain(|piece| piece.guard.strong_count() > 0);
        let stalled = |piece: &Unsent| piece.since.elapsed().min(piece.wait.elapsed());
        state.unsent.iter().map(stalled).max().unwrap_or_default()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }
}

impl Busy {
    /// The guard for a piece of this request's answer.
    pub fn sending(&self, wait: &Wait) -> Arc<Self> {
        let guard = Arc::new(self.0.busy());
        let mut state = self.0.state();
        while state.unsent.front().is_some_and(|piece| piece.guard.strong_count() == 0) {
            state.unsent.pop_front();
        }
        let piece =
            Unsent { since: Instant::now(), guard: Arc::downgrade(&guard), wait: wait.clone() };
        state.unsent.push_back(piece);
        guard
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut state = self.0.state();
        (state.requests, state.since) = (state.requests - 1, Instant::now());
    }
}
