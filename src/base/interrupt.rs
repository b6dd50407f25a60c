//! Lets a program stop long work that runs on its own thread.

use std::cell::Cell;
use std::io;

use super::Result;

thread_local!(static IS_INTERRUPTED: Cell<fn() -> bool> = const { Cell::new(|| false) });

/// Runs `work`, during which the library asks `is_interrupted` between blocks of elements, and when
/// a signal ends a wait for a pipe. Once it says yes, the call at work fails with
/// [`Io`](crate::ErrorKind::Io).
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

/// Every loop whose length an input decides calls this.
#[inline]
pub(crate) fn check_interrupt() -> Result<()> {
    if IS_INTERRUPTED.get()() {
        return Err(io::Error::other("the work was interrupted").into());
    }
    Ok(())
}

/// As `Read::read`, but a signal that is no interruption doesn't end the wait.
pub(crate) fn read_some(reader: &mut dyn io::Read, into: &mut [u8]) -> Result<usize> {
    loop {
        check_interrupt()?;
        match reader.read(into) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            outcome => return Ok(outcome?),
        }
    }
}
