//! Work on many files, which overlaps its waits where they are remote.

use std::collections::VecDeque;
use std::io;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use super::Location;
use crate::base::{Resources, Result, check_cancelled};

/// The most files that are worked on at a time, each by a thread that mostly waits.
const WIDTH: usize = 64;
const POLL: Duration = Duration::from_millis(50);

type Work<T> = Box<dyn FnOnce() -> Result<T> + Send>;

/// Gives the results of work in its order. Work on a local file is done only when its result is due.
pub(crate) struct Ahead<T>(VecDeque<Step<T>>);

enum Step<T> {
    Local(Work<T>),
    Remote(Work<T>),
    Started(Receiver<Result<T>>),
}

impl<T: Send + 'static> Ahead<T> {
    pub fn new() -> Self {
        Self(VecDeque::new())
    }

    /// The same work for each file.
    pub fn each<'f>(
        files: impl IntoIterator<Item = &'f Location>,
        work: impl Fn(&Location) -> Result<T> + Clone + Send + 'static,
    ) -> Self {
        let mut all = Self::new();
        for file in files {
            let (own, work) = (file.clone(), work.clone());
            all.push(file.is_remote(), move || work(&own));
        }
        all
    }

    pub fn push(&mut self, is_remote: bool, work: impl FnOnce() -> Result<T> + Send + 'static) {
        self.0.push_back(if is_remote { Step::Remote } else { Step::Local }(Box::new(work)));
    }

    /// Visits the results until the first failure, and then still waits for the work that has begun.
    pub fn for_all(mut self, mut visit: impl FnMut(T)) -> Result<()> {
        while let Some(result) = self.next() {
            if let Err(error) = result.map(&mut visit) {
                self.0.retain(|step| matches!(step, Step::Started(_)));
                self.flatten().for_each(visit);
                return Err(error);
            }
        }
        Ok(())
    }

    fn start_some(&mut self) -> Result<()> {
        for step in self.0.iter_mut().take(WIDTH).filter(|step| matches!(step, Step::Remote(_))) {
            let (sender, receiver) = channel();
            if let Step::Remote(work) = std::mem::replace(step, Step::Started(receiver)) {
                let resources = Resources::current();
                std::thread::Builder::new()
                    .spawn(move || drop(sender.send(resources.run(work))))?;
            }
        }
        Ok(())
    }
}

impl<T: Send + 'static> Iterator for Ahead<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let step = self.0.pop_front()?;
        Some(self.start_some().and_then(|()| match step {
            Step::Local(work) | Step::Remote(work) => work(),
            Step::Started(receiver) => receive(&receiver)?,
        }))
    }
}

/// Waits for another thread, unless the work is cancelled.
pub(super) fn receive<T>(receiver: &Receiver<T>) -> Result<T> {
    loop {
        match receiver.recv_timeout(POLL) {
            Ok(value) => return Ok(value),
            Err(RecvTimeoutError::Timeout) => check_cancelled()?,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(io::Error::other("a request has ended without an answer").into());
            }
        }
    }
}
