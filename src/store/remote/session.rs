//! What all remote files of a process share: the threads, the connections and the bytes read ahead.

use std::io;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;

use super::bucket::Bucket;
use super::failure::Failure;
use super::read_ahead::ReadAhead;
use super::transport::Clients;
use crate::store::ahead::receive;
use crate::store::locked;

const MAX_THREADS: usize = 4;
/// Far under the least limit on open files that systems set, which is 256.
pub(super) const MAX_DOWNLOADS: usize = 64;

pub(super) struct Session {
    process: u32,
    runtime: Runtime,
    pub clients: Mutex<Clients>,
    /// The buckets that were connected last. They are kept for the tokens that they have fetched.
    pub buckets: Mutex<Vec<Arc<Bucket>>>,
    pub downloads: Semaphore,
    pub read_ahead: Mutex<ReadAhead>,
}

impl Session {
    /// A forked process, such as a data loader's worker, has none of its parent's threads and must not
    /// touch its connections. So it starts a session of its own, and none is ever dropped.
    pub fn current() -> io::Result<&'static Self> {
        static CURRENT: Mutex<Option<&'static Session>> = Mutex::new(None);
        let (mut current, process) = (locked(&CURRENT), std::process::id());
        if let Some(session) = current.filter(|session| session.process == process) {
            return Ok(session);
        }
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let runtime = Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_name("tensorwire")
            .enable_all()
            .build()?;
        let (clients, buckets, read_ahead) = Default::default();
        let downloads = Semaphore::new(MAX_DOWNLOADS);
        Ok(current.insert(Box::leak(Box::new(Self {
            process,
            runtime,
            clients,
            buckets,
            downloads,
            read_ahead,
        }))))
    }

    pub fn start<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Failure>> + Send + 'static,
    ) -> Task<T> {
        let (sender, receiver) = channel();
        let running =
            self.runtime.spawn(async move { drop(sender.send(work.await)) }).abort_handle();
        Task { receiver, running, process: self.process }
    }
}

/// Does the work, and waits for it.
pub(super) fn run<T: Send + 'static>(
    work: impl Future<Output = Result<T, Failure>> + Send + 'static,
) -> io::Result<T> {
    Session::current()?.start(work).wait()
}

/// Work that has started, and that stops when this is dropped. It gives its result once.
pub(super) struct Task<T> {
    receiver: Receiver<Result<T, Failure>>,
    running: AbortHandle,
    process: u32,
}

impl<T> Task<T> {
    pub fn wait(&self) -> io::Result<T> {
        Ok(receive(&self.receiver)??)
    }

    /// For cleaning up, which an interruption must not stop and a dead server must not hold up.
    pub fn wait_briefly(&self) -> Option<T> {
        self.receiver.recv_timeout(Duration::from_secs(5)).ok()?.ok()
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            self.running.abort();
        }
    }
}
