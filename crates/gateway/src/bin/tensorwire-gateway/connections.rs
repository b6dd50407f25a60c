//! What each connection is doing, so that idle ones can make way and stalled ones can be closed.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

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
        most_idle.filter(|open| open.idle_time() >= GRACE).inspect(|open| open.leaving.cancel());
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
    /// When each piece of an answer was handed over, which lives until it is sent.
    unsent: VecDeque<(Instant, Weak<Busy>)>,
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

    /// How long the client has left a piece of an answer unread.
    pub fn stalled_time(&self) -> Duration {
        self.state().unsent.front().map_or(Duration::ZERO, |(since, _)| since.elapsed())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = locked(&self.state);
        while state.unsent.front().is_some_and(|(_, piece)| piece.strong_count() == 0) {
            state.unsent.pop_front();
        }
        state
    }
}

impl Busy {
    /// The guard for a piece of this request's answer.
    pub fn sending(&self) -> Arc<Self> {
        let piece = Arc::new(self.0.busy());
        self.0.state().unsent.push_back((Instant::now(), Arc::downgrade(&piece)));
        piece
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut state = self.0.state();
        (state.requests, state.since) = (state.requests - 1, Instant::now());
    }
}
