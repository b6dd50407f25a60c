//! The one way to compute on several threads: jobs run side by side, and their results are taken in order.
//!
//! The calling thread makes the jobs, takes the results, and does jobs itself when it has nothing else to do. Helping
//! threads start when there is work for them, and end with the call, so none outlives what it borrows, or a fork.
//!
//! A *turn* is the right to compute. Calls that share their resources have as many turns as threads between them.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use super::resources::Supply;
use super::stopping::STOPS;
use super::{Lease, Resources, Result, check_cancelled, locked, memory_share, threads};

/// How long the caller waits before it looks for a cancellation.
const POLL: Duration = Duration::from_millis(50);
/// How long a helper waits before it asks again for a turn to compute.
const RETRY: Duration = Duration::from_millis(1);

pub(crate) struct Job<J> {
    /// The memory that it and its result take, which is leased before it starts.
    pub bytes: usize,
    pub input: J,
}

/// Who may do the jobs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Workers {
    /// Only the caller.
    Caller,
    /// One thread does them all, in order. It can still work while the caller takes the results.
    One,
    /// Any thread that may compute.
    Any,
    /// Many threads, since the jobs mostly wait for a network.
    Waiting,
}

impl Workers {
    pub fn any_if(can_be_shared: bool) -> Self {
        if can_be_shared { Self::Any } else { Self::Caller }
    }

    /// How many may work at a time.
    pub fn count(self) -> usize {
        const BYTES_A_REQUEST: usize = 8 << 20;
        match self {
            Self::Caller | Self::One => 1,
            Self::Any => threads(),
            Self::Waiting => memory_share(BYTES_A_REQUEST).clamp(4, 64).max(threads()),
        }
    }
}

/// Does the jobs, and gives `take` each one's result in their order. The error is that of the first to fail.
///
/// Each thread gets a worker of its own, which may keep a place or buffers from job to job.
pub(crate) fn in_order<J: Send, R: Send, W: FnMut(J) -> Result<R>>(
    workers: Workers,
    mut jobs: impl Iterator<Item = Result<Job<J>>>,
    new_worker: impl Fn() -> W + Sync,
    mut take: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    let most_helpers = match workers {
        _ if jobs.size_hint().1.is_some_and(|count| count < 2) => 0,
        Workers::One => threads().min(2) - 1,
        _ => workers.count() - 1,
    };
    let mut own_worker = new_worker();
    if most_helpers == 0 {
        return jobs
            .try_for_each(|job| check_cancelled().and_then(|()| take(own_worker(job?.input)?)));
    }
    let (board, mut jobs) = (Board::new(workers), jobs.peekable());
    thread::scope(|scope| {
        let _closing = Closing(&board);
        let start_helper = || {
            let (resources, mut stops) = (Resources::current(), STOPS.with_borrow(Vec::clone));
            stops.push(Arc::clone(&board.is_closed));
            let (board, new_worker) = (&board, &new_worker);
            let help = move || {
                STOPS.set(stops);
                resources.run(|| board.help(new_worker()));
            };
            // This gives the number of threads that were started. If the system refuses one, the others do its share.
            usize::from(thread::Builder::new().spawn_scoped(scope, help).is_ok())
        };
        let mut helpers =
            if workers == Workers::One && board.has_turn() { start_helper() } else { 0 };
        // There is a lease for each job whose result is not taken yet.
        let mut leases = VecDeque::new();
        loop {
            check_cancelled()?;
            // Two jobs for each thread keep all of them busy while the caller takes a result.
            while leases.len() < 2 * (most_helpers + 1)
                && let Some(lease) = jobs.peek().and_then(|job| lease_for(job, leases.is_empty()))
                && let Some(job) = jobs.next()
            {
                leases.push_back(lease);
                board.post(job);
                if workers != Workers::One
                    && helpers < most_helpers
                    && board.needs_more_than(helpers)
                {
                    helpers += start_helper();
                }
            }
            if leases.is_empty() {
                return Ok(());
            }
            match board.next_step(workers != Workers::One || helpers == 0) {
                Step::Take(result) => {
                    take(result.unwrap_or_else(|panic| resume_unwind(panic))?)?;
                    leases.pop_front();
                }
                Step::Work(number, input) => board.finish(number, Ok(own_worker(input))),
                Step::LookAgain => {}
            }
        }
    })
}

/// As [`in_order`], for jobs of one size that have no results.
pub(crate) fn each<J: Send>(
    workers: Workers,
    inputs: impl Iterator<Item = J>,
    bytes: usize,
    work: impl Fn(J) -> Result<()> + Sync,
) -> Result<()> {
    in_order(workers, inputs.map(|input| Ok(Job { bytes, input })), || &work, Ok)
}

/// The job that is due runs even without room, as it would on one thread.
fn lease_for<J>(job: &Result<Job<J>>, is_due: bool) -> Option<Lease> {
    Lease::of(job.as_ref().map_or(0, |job| job.bytes)).or_else(|| is_due.then(Lease::new))
}

/// What a job has given, or its panic.
type Outcome<R> = thread::Result<Result<R>>;

/// The jobs under way, as all threads see them.
struct Board<J, R> {
    workers: Workers,
    supply: Arc<Supply>,
    state: Mutex<State<J, R>>,
    has_job: Condvar,
    has_result: Condvar,
    is_closed: Arc<AtomicBool>,
}

struct State<J, R> {
    /// The jobs that nobody has begun, with their numbers.
    waiting: VecDeque<(usize, J)>,
    /// A place for the outcome of each job that is not taken yet.
    outcomes: VecDeque<Option<Outcome<R>>>,
    /// How many jobs came before those.
    taken: usize,
}

enum Step<J, R> {
    Take(Outcome<R>),
    Work(usize, J),
    LookAgain,
}

impl<J, R> Board<J, R> {
    fn new(workers: Workers) -> Self {
        let state =
            Mutex::new(State { waiting: VecDeque::new(), outcomes: VecDeque::new(), taken: 0 });
        let (has_job, has_result, is_closed) = Default::default();
        Self { workers, supply: Supply::current(), state, has_job, has_result, is_closed }
    }

    fn post(&self, job: Result<Job<J>>) {
        let mut state = locked(&self.state);
        let number = state.taken + state.outcomes.len();
        match job {
            Ok(job) => {
                state.waiting.push_back((number, job.input));
                state.outcomes.push_back(None);
            }
            Err(error) => state.outcomes.push_back(Some(Ok(Err(error)))),
        }
        self.has_job.notify_one();
    }

    fn finish(&self, number: usize, outcome: Outcome<R>) {
        let mut state = locked(&self.state);
        let place = number - state.taken;
        state.outcomes[place] = Some(outcome);
        self.has_result.notify_one();
    }

    /// Whether there is work for another helper, and a turn for it.
    fn needs_more_than(&self, helpers: usize) -> bool {
        let state = locked(&self.state);
        !state.waiting.is_empty() && state.outcomes.len() > helpers + 1 && self.has_turn()
    }

    fn has_turn(&self) -> bool {
        self.is_within_threads(self.supply.busy.load(Ordering::Relaxed) + 1)
    }

    fn is_within_threads(&self, busy: isize) -> bool {
        self.workers == Workers::Waiting || busy < self.supply.threads as isize
    }

    /// What the caller is to do. If that is nothing, it waits, and lends its turn meanwhile.
    fn next_step(&self, may_work: bool) -> Step<J, R> {
        let mut state = locked(&self.state);
        if let Some(outcome) = state.outcomes.front_mut().and_then(Option::take) {
            state.outcomes.pop_front();
            state.taken += 1;
            return Step::Take(outcome);
        } else if may_work && let Some((number, input)) = state.waiting.pop_front() {
            return Step::Work(number, input);
        }
        self.supply.busy.fetch_sub(1, Ordering::Relaxed);
        drop(wait(&self.has_result, state, POLL));
        self.supply.busy.fetch_add(1, Ordering::Relaxed);
        Step::LookAgain
    }

    fn help(&self, mut worker: impl FnMut(J) -> Result<R>) {
        let mut state = locked(&self.state);
        while !self.is_closed.load(Ordering::Relaxed) {
            if state.waiting.is_empty() {
                state = wait(&self.has_job, state, POLL);
                continue;
            }
            let busy = self.supply.busy.fetch_add(1, Ordering::Relaxed) + 1;
            // A lone worker never waits for a turn, since the caller can do nothing until it has a result.
            let has_turn = self.workers == Workers::One || self.is_within_threads(busy);
            if has_turn && let Some((number, input)) = state.waiting.pop_front() {
                drop(state);
                self.finish(number, catch_unwind(AssertUnwindSafe(|| worker(input))));
                self.supply.busy.fetch_sub(1, Ordering::Relaxed);
                state = locked(&self.state);
            } else {
                self.supply.busy.fetch_sub(1, Ordering::Relaxed);
                state = wait(&self.has_job, state, RETRY);
            }
        }
    }
}

fn wait<'m, T>(event: &Condvar, guard: MutexGuard<'m, T>, most: Duration) -> MutexGuard<'m, T> {
    event.wait_timeout(guard, most).unwrap_or_else(PoisonError::into_inner).0
}

/// Ends the helpers, and the jobs that they are at, however the caller leaves.
struct Closing<'b, J, R>(&'b Board<J, R>);

impl<J, R> Drop for Closing<'_, J, R> {
    fn drop(&mut self) {
        let _state = locked(&self.0.state);
        self.0.is_closed.store(true, Ordering::Relaxed);
        self.0.has_job.notify_all();
    }
}

/// Buffers that jobs hand on to later ones, since fresh memory costs more than filling it does.
#[derive(Default)]
pub(crate) struct Spares<T>(Mutex<Vec<T>>);

impl<T: Default> Spares<T> {
    pub fn take(&self) -> T {
        locked(&self.0).pop().unwrap_or_default()
    }

    pub fn put(&self, spare: T) {
        locked(&self.0).push(spare);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use super::*;
    use crate::base::error;

    fn numbers(count: usize, bytes: usize) -> impl Iterator<Item = Result<Job<usize>>> {
        (0..count).map(move |input| Ok(Job { bytes, input }))
    }

    #[test]
    fn results_come_in_order_and_the_first_failure_is_the_error() {
        for (workers, threads) in
            [(Workers::Any, 1), (Workers::Any, 7), (Workers::One, 2), (Workers::Waiting, 1)]
        {
            let work = |number| {
                if number % 300 < 299 { Ok(number) } else { Err(error!(Malformed, "{number}")) }
            };
            let mut taken = Vec::new();
            let take = |number| {
                taken.push(number);
                Ok(())
            };
            let run = || in_order(workers, numbers(1000, 1), || work, take);
            assert_eq!(Resources::new().threads(threads).run(run).unwrap_err().to_string(), "299");
            assert!(taken.into_iter().eq(0..299));
        }
    }

    #[test]
    fn jobs_within_jobs_keep_to_the_memory_and_never_wait_for_it() {
        let (running, most) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let outer = |_| {
            most.fetch_max(running.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
            each(Workers::Any, 0..20, usize::MAX, |_| {
                thread::yield_now();
                Ok(())
            })?;
            running.fetch_sub(1, Ordering::SeqCst);
            Ok(())
        };
        let resources = Resources::new().threads(16).memory(16 << 20);
        resources.run(|| each(Workers::Any, 0..200, 4 << 20, outer)).unwrap();
        assert!(most.into_inner() <= 3);
        assert!(resources.run(|| Lease::of(10 << 20)).is_some());
    }

    #[test]
    fn a_failure_stops_the_jobs_beside_it() {
        let caller = thread::current().id();
        let work = |number| {
            while number > 0 && thread::current().id() != caller {
                check_cancelled()?;
            }
            Err(error!(Malformed, "{number}"))
        };
        let run = || each(Workers::Any, 0..100, 0, work);
        assert_eq!(Resources::new().threads(4).run(run).unwrap_err().to_string(), "0");
    }
}
