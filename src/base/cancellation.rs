//! How work is stopped: from another thread, by a host that polls for signals, or because a job beside it has failed.

use std::cell::{Cell, RefCell};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use super::{Entered, Error, Resources, Result, error, locked};

thread_local! {
    static IS_INTERRUPTED: Cell<fn() -> bool> = const { Cell::new(|| false) };
    /// A flag for each run of jobs that this thread is helping with, from the outermost.
    pub(super) static STOPS: RefCell<Vec<Arc<AtomicBool>>> = const { RefCell::new(Vec::new()) };
}

/// Stops work from another thread, or on a signal.
///
/// ```
/// use tensorwire::{ErrorKind, SaveOptions, store::Cancellation};
///
/// let (folder, cancellation) = (tempfile::tempdir()?, Cancellation::new());
/// let writer = SaveOptions::new().cancellation(&cancellation).create(folder.path().join("a.npz"))?;
/// cancellation.cancel();
/// assert_eq!(writer.finish().unwrap_err().kind(), ErrorKind::Cancelled);
/// assert_eq!(folder.path().read_dir()?.count(), 0);
/// # Ok::<(), tensorwire::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<State>);

#[derive(Debug, Default)]
struct State {
    flag: Arc<AtomicBool>,
    outputs: Mutex<Vec<Weak<dyn Unfinished>>>,
}

/// The files of an output that is not committed yet.
pub(crate) trait Unfinished: Send + Sync {
    fn remove(&self);
}

impl Cancellation {
    /// One that is not cancelled yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Once this is set, work fails at its next block, and never replaces a file. A signal handler can set it.
    pub fn flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.0.flag)
    }

    /// Sets the [`flag`](Self::flag) and removes the unfinished files, so that the process can end.
    /// It waits for a commit that has begun.
    pub fn cancel(&self) {
        self.0.flag.store(true, Ordering::SeqCst);
        for output in locked(&self.0.outputs).iter().filter_map(Weak::upgrade) {
            output.remove();
        }
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    #[inline]
    pub(super) fn is_set(&self) -> bool {
        self.0.flag.load(Ordering::SeqCst)
    }
}

/// Has the present work's cancellation remove this output.
pub(crate) fn remove_if_cancelled(output: Weak<dyn Unfinished>) {
    for Cancellation(state) in Resources::current().cancellations() {
        let mut outputs = locked(&state.outputs);
        outputs.retain(|other| other.strong_count() > 0);
        outputs.push(Weak::clone(&output));
    }
}

/// While the result lives, no [`Cancellation`] stops this thread. A commit or a clean-up must not end halfway.
pub(crate) fn uncancellable() -> Entered {
    Resources::enter_uncancellable()
}

/// Runs `work`, during which the library asks `is_interrupted` between blocks of elements, and when
/// a signal ends a wait for a pipe. Once it says yes, the call at work fails with
/// [`Cancelled`](crate::ErrorKind::Cancelled).
///
/// It is for a host that must poll for its signals, as Python does. It is called often, and only on
/// this thread.
///
/// ```
/// use tensorwire::{DType, Tensor, ops::interruptible};
///
/// let tensor = Tensor::zeros(DType::F32, &[1000])?;
/// assert!(interruptible(|| true, || tensor.stats()).is_err());
/// # Ok::<(), tensorwire::Error>(())
/// ```
pub fn interruptible<T>(is_interrupted: fn() -> bool, work: impl FnOnce() -> T) -> T {
    struct Restore(fn() -> bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_INTERRUPTED.set(self.0);
        }
    }
    let _restore = Restore(IS_INTERRUPTED.replace(is_interrupted));
    work()
}

/// Every loop whose length an input decides calls this, and so does every wait.
#[inline]
pub(crate) fn check_cancelled() -> Result<()> {
    let is_stopped = STOPS.with_borrow(|all| all.iter().any(|stop| stop.load(Ordering::Relaxed)));
    if is_stopped || Resources::is_current_cancelled() || IS_INTERRUPTED.get()() {
        return Err(cancelled());
    }
    Ok(())
}

#[cold]
pub(crate) fn cancelled() -> Error {
    error!(Cancelled, "the work was cancelled")
}

/// As `Read::read`, but a signal that is no interruption doesn't end the wait.
pub(crate) fn read_some(reader: &mut dyn io::Read, into: &mut [u8]) -> Result<usize> {
    loop {
        check_cancelled()?;
        match reader.read(into) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            outcome => return Ok(outcome?),
        }
    }
}
