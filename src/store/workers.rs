//! Work on many files or chunks, which a few threads share.

use std::sync::Mutex;

use super::locked;
use crate::base::{Result, check_interrupt};

/// Threads that wait for a network need no processor.
const REMOTE_THREADS: usize = 16;

/// How many threads are worth having.
pub(crate) fn threads(is_parallel: bool, is_remote: bool) -> usize {
    #[cfg(feature = "rayon")]
    let processors = if is_parallel { rayon::current_num_threads() } else { 1 };
    #[cfg(not(feature = "rayon"))]
    let (processors, _) = (1, is_parallel);
    processors.max(if is_remote { REMOTE_THREADS } else { 1 })
}

/// Does the jobs until one fails, with a thread for each state. This thread is one of them, so that it can
/// be interrupted.
pub(crate) fn share_out<S: Send, J>(
    states: &mut [S],
    jobs: impl Iterator<Item = J> + Send,
    work: impl Fn(&mut S, J) -> Result<()> + Sync,
) -> Result<()> {
    let helpers = jobs.size_hint().1.unwrap_or(usize::MAX).saturating_sub(1);
    let left = Mutex::new(Ok(jobs));
    let next = || locked(&left).as_mut().ok()?.next();
    let stop = |error| {
        let mut left = locked(&left);
        if left.is_ok() {
            *left = Err(error);
        }
    };
    let run = |state: &mut S| {
        while let Some(job) = next() {
            check_interrupt().and_then(|()| work(state, job)).unwrap_or_else(stop);
        }
    };
    let Some((own, others)) = states.split_first_mut() else { return Ok(()) };
    std::thread::scope(|scope| {
        for state in others.iter_mut().take(helpers) {
            // Where no thread can be had, the others do its share.
            let _ = std::thread::Builder::new().spawn_scoped(scope, || run(state));
        }
        run(own);
    });
    left.into_inner().unwrap_or_else(|poisoned| poisoned.into_inner()).map(drop)
}
