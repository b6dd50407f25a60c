//! How work learns that it must stop: by a cancellation, from a host that polls for signals, or because a job beside it
//! has failed.

use std::cell::{Cell, RefCell};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Error, Resources, Result, error};

thread_local! {
    static IS_INTERRUPTED: Cell<fn() -> bool> = const { Cell::new(|| false) };
    /// Calls of `in_order` may nest. This thread helps with each of these, and must stop if any has ended.
    pub(super) static STOPS: RefCell<Vec<Arc<AtomicBool>>> = const { RefCell::new(Vec::new()) };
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
