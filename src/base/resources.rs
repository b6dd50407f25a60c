//! The threads, the memory and the cancellation that work runs with.
//!
//! They are not passed from function to function. A public call enters its resources, and all that it does on this
//! thread, or on the threads that help it, finds them here.

use std::cell::RefCell;
use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Weak};

use super::{Cancellation, Unfinished};

const DEFAULT_MEMORY: usize = 128 << 20;
pub(crate) const MIN_MEMORY: usize = 16 << 20;
/// A larger budget is cut to this, so that arithmetic on its shares can't overflow.
const MAX_MEMORY: usize = if usize::BITS == 32 { 1 << 29 } else { usize::MAX >> 20 };
const MAX_THREADS: usize = 1024;

/// The supply of work for which nobody has set threads or memory.
static DEFAULT: LazyLock<Arc<Supply>> = LazyLock::new(|| Supply::new(1, DEFAULT_MEMORY));

thread_local!(static CURRENT: RefCell<Resources> = const { RefCell::new(Resources::new()) });

/// The threads and the memory that work may use, and what cancels it.
///
/// By default the library starts no thread to compute, and keeps at most 128 MiB of elements. The results, and the
/// bytes of an output, are the same with any resources. Clones share them, so a service gives one to all its jobs.
///
/// ```
/// use tensorwire::{DType, DecodeOptions, OpenOptions, Resources, Tensor};
///
/// let resources = Resources::new().all_processors().memory(1 << 30);
/// let options = OpenOptions::new().decode(DecodeOptions::new().resources(&resources));
/// assert_eq!(options.open("samples/model.safetensors")?.load()?.len(), 2);
///
/// let large = Tensor::zeros(DType::F32, &[1 << 20])?;
/// assert_eq!(resources.run(|| large.stats())?.zeros(), 1 << 20);
/// # Ok::<(), tensorwire::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Resources {
    supply: Option<Arc<Supply>>,
    /// Any of them stops the work. An input and its output may each have their own.
    cancellations: Option<Arc<[Cancellation]>>,
}

/// Threads and memory, and how much of them is in use. Only atomics count that, so a forked process finds no lock taken.
#[derive(Debug)]
pub(super) struct Supply {
    pub threads: usize,
    memory: usize,
    /// The number of helping threads that compute. A caller that waits for them lends its turn, and counts as -1.
    pub busy: AtomicIsize,
    leased: AtomicUsize,
    /// How many of the leased bytes are those of spools.
    spooled: AtomicUsize,
}

impl Supply {
    fn new(threads: usize, memory: usize) -> Arc<Self> {
        let (busy, leased, spooled) = Default::default();
        Arc::new(Self { threads, memory, busy, leased, spooled })
    }

    pub fn current() -> Arc<Self> {
        CURRENT.with_borrow(|current| Arc::clone(current.supply()))
    }
}

impl Resources {
    /// Sets nothing: work keeps the resources of the call that it is part of, or else the defaults. Setting the threads
    /// or the memory starts a budget of its own, with the default for the other.
    pub const fn new() -> Self {
        Self { supply: None, cancellations: None }
    }

    /// The most threads that compute for a call, counting the caller's own. Calls that share these resources share the
    /// helping threads.
    pub fn threads(self, threads: usize) -> Self {
        let supply = Supply::new(threads.clamp(1, MAX_THREADS), self.supply().memory);
        Self { supply: Some(supply), ..self }
    }

    /// A thread for each processor that this process may use.
    pub fn all_processors(self) -> Self {
        self.threads(std::thread::available_parallelism().map_or(1, usize::from))
    }

    /// The bytes of elements that may be in memory on their way, which are at least 16 MiB. With more, more blocks and
    /// requests are under way at a time. Tensors that you load don't count.
    pub fn memory(self, bytes: usize) -> Self {
        Self {
            supply: Some(Supply::new(self.supply().threads, bytes.clamp(MIN_MEMORY, MAX_MEMORY))),
            ..self
        }
    }

    /// Lets this stop the work, which then fails with [`Cancelled`](crate::ErrorKind::Cancelled).
    pub fn cancellation(self, cancellation: &Cancellation) -> Self {
        Self { cancellations: Some([cancellation.clone()].into()), ..self }
    }

    /// Runs any calls of the library with these resources.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        let _entered = self.enter();
        work()
    }

    /// As many threads as rayon's current pool has, or one. Calls from the tasks of a pool share them.
    #[cfg(feature = "rayon")]
    pub(crate) fn like_rayon(self, parallel: bool) -> Self {
        use std::{collections::BTreeMap, sync::Mutex};
        static BY_THREADS: Mutex<BTreeMap<usize, Option<Arc<Supply>>>> =
            Mutex::new(BTreeMap::new());

        let threads = if parallel { rayon::current_num_threads() } else { 1 };
        if self.supply.is_some() {
            return self.threads(threads);
        }
        let new = || Self::new().threads(threads).supply;
        Self {
            supply: super::locked(&BY_THREADS).entry(threads).or_insert_with(new).clone(),
            ..self
        }
    }

    /// Makes them this thread's, until the result is dropped.
    #[inline]
    pub(crate) fn enter(&self) -> Option<Entered> {
        let sets_any = self.supply.is_some() || self.cancellations.is_some();
        sets_any.then(|| Entered(CURRENT.replace(self.or(&Self::current()))))
    }

    /// Merges two sets of resources. The cancellations of both count, and these threads and memory win if they are set.
    pub(crate) fn or(&self, others: &Self) -> Self {
        let own = self.cancellations();
        let more =
            || others.cancellations().iter().filter(|one| !own.iter().any(|own| own.is(one)));
        let cancellations = match more().next() {
            None => self.cancellations.clone(),
            Some(_) if own.is_empty() => others.cancellations.clone(),
            Some(_) => Some(own.iter().chain(more()).cloned().collect()),
        };
        Self { supply: self.supply.as_ref().or(others.supply.as_ref()).cloned(), cancellations }
    }

    pub(crate) fn current() -> Self {
        CURRENT.with_borrow(Self::clone)
    }

    #[inline]
    pub(super) fn is_current_cancelled() -> bool {
        CURRENT.with_borrow(|own| own.cancellations().iter().any(Cancellation::is_set))
    }

    fn cancellations(&self) -> &[Cancellation] {
        self.cancellations.as_deref().unwrap_or_default()
    }

    fn supply(&self) -> &Arc<Supply> {
        self.supply.as_ref().unwrap_or(&DEFAULT)
    }
}

/// Holds a thread's former resources, and puts them back.
pub(crate) struct Entered(Resources);

impl Drop for Entered {
    fn drop(&mut self) {
        CURRENT.set(std::mem::take(&mut self.0));
    }
}

/// Lets any cancellation of the present work remove this output.
pub(crate) fn remove_if_cancelled(output: Weak<dyn Unfinished>) {
    for cancellation in Resources::current().cancellations() {
        cancellation.will_remove(Weak::clone(&output));
    }
}

/// While the result lives, no [`Cancellation`] stops this thread. A commit or a clean-up must not end halfway.
pub(crate) fn uncancellable() -> Entered {
    Entered(CURRENT.replace(Resources { cancellations: None, ..Resources::current() }))
}

/// The most threads that may compute.
pub(crate) fn threads() -> usize {
    CURRENT.with_borrow(|current| current.supply().threads)
}

/// The memory divided by `parts`. Buffers that work can't do without take their sizes from this.
pub(crate) fn memory_share(parts: usize) -> usize {
    CURRENT.with_borrow(|current| current.supply().memory / parts)
}

/// A claim on memory that work can do without: for jobs ahead of their turn, requests under way, and spools.
///
/// All leases together have five eighths of the memory, and the rest is for [`memory_share`]. Nothing ever waits for a
/// lease: without one, jobs run one at a time and a spool goes to the disk. So no budget can cause a deadlock.
pub(crate) struct Lease {
    supply: Arc<Supply>,
    bytes: usize,
    /// Spools may last long, so they get at most half, and leave room for jobs.
    is_of_spool: bool,
}

impl Lease {
    pub fn new() -> Self {
        Self { supply: Supply::current(), bytes: 0, is_of_spool: false }
    }

    pub fn of_spool() -> Self {
        Self { supply: Supply::current(), bytes: 0, is_of_spool: true }
    }

    /// A lease of this many bytes, if there is room.
    pub fn of(bytes: usize) -> Option<Self> {
        let mut lease = Self::new();
        lease.grow_to(bytes).then_some(lease)
    }

    /// Grows to this many bytes if there is room, and tells whether it did.
    pub fn grow_to(&mut self, bytes: usize) -> bool {
        let Supply { memory, leased, spooled, .. } = &*self.supply;
        let (more, most) = (bytes.saturating_sub(self.bytes), memory / 8 * 5);
        let has_room = |count: &AtomicUsize, most: usize| {
            count.load(Ordering::Relaxed).saturating_add(more) <= most
        };
        let fits = more == 0
            || (has_room(leased, most) && (!self.is_of_spool || has_room(spooled, most / 2)));
        if fits {
            self.set(self.bytes + more);
        }
        fits
    }

    /// Counts this many bytes, also where there is no room for them.
    pub fn set(&mut self, bytes: usize) {
        let change = bytes.wrapping_sub(std::mem::replace(&mut self.bytes, bytes));
        self.supply.leased.fetch_add(change, Ordering::Relaxed);
        if self.is_of_spool {
            self.supply.spooled.fetch_add(change, Ordering::Relaxed);
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.set(0);
    }
}
