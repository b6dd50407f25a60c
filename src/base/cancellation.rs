//! Stopping work from another thread, and removing the files that it leaves unfinished.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use super::locked;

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

    pub(super) fn will_remove(&self, output: Weak<dyn Unfinished>) {
        let mut outputs = locked(&self.0.outputs);
        outputs.retain(|other| other.strong_count() > 0);
        outputs.push(output);
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    #[inline]
    pub(super) fn is_set(&self) -> bool {
        self.0.flag.load(Ordering::SeqCst)
    }
}
