//! The files of one output, which appear together or not at all.

use std::cell::RefCell;
use std::io::{self, IoSlice, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use super::{Destination, Location, NewBlob, ProgressCallback, locked};
use crate::base::Result;

/// The files that wait for their commit. Dropping one removes it.
type Pending = Mutex<Vec<Box<dyn NewBlob>>>;

thread_local! {
    /// That of the save whose file this thread is writing.
    static CANCELLATION: RefCell<Option<Cancellation>> = const { RefCell::new(None) };
}

/// A file that waits for a network calls this, since a cancellation has to wait for that file.
pub(super) fn check_cancellation() -> io::Result<()> {
    CANCELLATION.with_borrow(|own| own.as_ref().map_or(Ok(()), Cancellation::check))
}

/// Stops saves from another thread, or on a signal.
///
/// ```
/// use tensorwire::{SaveOptions, store::Cancellation};
///
/// let (folder, cancellation) = (tempfile::tempdir()?, Cancellation::new());
/// let writer = SaveOptions::new().cancellation(&cancellation).create(folder.path().join("a.npz"))?;
/// cancellation.cancel();
/// assert!(writer.finish().is_err() && folder.path().read_dir()?.count() == 0);
/// # Ok::<(), tensorwire::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Cancellation {
    flag: Arc<AtomicBool>,
    transactions: Arc<Mutex<Vec<Weak<Pending>>>>,
}

impl Cancellation {
    /// One that is not cancelled yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Once this is set, a save fails at its next write, and never replaces a file. A signal handler
    /// can set it.
    pub fn flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.flag)
    }

    /// Sets the [`flag`](Self::flag) and removes the unfinished files, so that the process can end.
    /// It waits for a commit that has begun.
    pub fn cancel(&self) {
        self.flag.store(true, Ordering::SeqCst);
        for pending in locked(&self.transactions).iter().filter_map(Weak::upgrade) {
            locked(&pending).clear();
        }
    }

    pub(super) fn check(&self) -> io::Result<()> {
        if self.flag.load(Ordering::SeqCst) { Err(cancelled()) } else { Ok(()) }
    }
}

/// Lets the waits of this work end with a cancellation.
pub(super) fn watching<T>(cancellation: &Cancellation, work: impl FnOnce() -> T) -> T {
    let outer = CANCELLATION.replace(Some(cancellation.clone()));
    let outcome = work();
    CANCELLATION.set(outer);
    outcome
}

pub(super) fn cancelled() -> io::Error {
    io::Error::other("the save was cancelled")
}

/// The file that the caller has named, and any that its format puts beside it.
pub(crate) struct Transaction {
    location: Location,
    /// The first is the named file.
    pending: Arc<Pending>,
    keeps_named_file: bool,
    stale: Vec<PathBuf>,
    /// If what the caller has named is a folder.
    #[cfg(feature = "files")]
    pub folder: Option<super::FolderWriter>,
    cancellation: Cancellation,
    progress: ProgressCallback,
}

impl Transaction {
    pub(super) fn begin(
        location: &Location,
        cancellation: &Cancellation,
        progress: &ProgressCallback,
    ) -> Result<(Self, Destination<'static>)> {
        let transaction = Self::new(location, cancellation, progress);
        let (_, destination) = transaction.create(location, location)?;
        Ok((transaction, destination))
    }

    /// For a format whose folders have a file with the name of one of the `markers`. Nothing can be written
    /// to the destination.
    #[cfg(feature = "files")]
    pub fn begin_folder(
        location: &Location,
        markers: &'static [&'static str],
        cancellation: &Cancellation,
        progress: &ProgressCallback,
    ) -> Result<(Self, Destination<'static>)> {
        let mut transaction = Self::new(location, cancellation, progress);
        let mut pending = locked(&transaction.pending);
        cancellation.check()?;
        let folder = super::FolderWriter::create(location, markers, cancellation, progress)?;
        pending.push(Box::new(super::folder::PendingFolder(folder.clone())));
        drop(pending);
        transaction.folder = Some(folder);
        let destination = Destination {
            name: Some(location.to_string()),
            ..Destination::of_writer(transaction.writer(0))
        };
        Ok((transaction, destination))
    }

    fn new(location: &Location, cancellation: &Cancellation, progress: &ProgressCallback) -> Self {
        let transaction = Self {
            location: location.clone(),
            pending: Arc::default(),
            keeps_named_file: true,
            stale: Vec::new(),
            #[cfg(feature = "files")]
            folder: None,
            cancellation: cancellation.clone(),
            progress: progress.clone(),
        };
        let mut transactions = locked(&cancellation.transactions);
        transactions.retain(|other| other.strong_count() > 0);
        transactions.push(Arc::downgrade(&transaction.pending));
        transaction
    }

    /// The file that the caller has named.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Writes another file in the same folder, with the permissions of the file `replaces` if that
    /// exists. Files are committed in the order in which they are written, and the named one last.
    pub fn write_sibling(
        &mut self,
        name: &str,
        replaces: &str,
        write: impl FnOnce(&mut Destination<'_>) -> Result<()>,
    ) -> Result<()> {
        let location = self.location.with_name(name);
        let (index, mut destination) =
            self.create(&location, &self.location.with_name(replaces))?;
        write(&mut destination)?;
        self.writer(index).with_blob(|blob| blob.close()).map_err(|error| location.locate(error))
    }

    /// Starts the named file anew, with the permissions of another. Nothing may be written yet.
    pub fn set_replaced(&mut self, replaces: &str) -> Result<()> {
        let (file, replaces) = (&self.location, self.location.with_name(replaces));
        let mut pending = locked(&self.pending);
        *pending.first_mut().ok_or_else(cancelled)? =
            file.store.create(&file.path, &replaces.path)?;
        Ok(())
    }

    /// Says that the siblings stand in for the named file, which is then not written.
    pub fn discard_named_file(&mut self) {
        self.keeps_named_file = false;
    }

    /// Removes a file of the same folder, after all the new ones are in place.
    pub fn remove_after_commit(&mut self, name: &str) {
        self.stale.push(self.location.with_name(name).path);
    }

    pub fn commit(self) -> Result<()> {
        if self.keeps_named_file {
            self.writer(0).with_blob(|blob| blob.close())?;
        }
        // While this is locked, a cancellation can't end the process between two files.
        let mut pending = locked(&self.pending);
        self.cancellation.check()?;
        let mut blobs = std::mem::take(&mut *pending).into_iter();
        let named = blobs.next().filter(|_| self.keeps_named_file);
        blobs.chain(named).try_for_each(NewBlob::commit)?;
        Ok(self.location.store.remove(&self.stale)?)
    }

    fn create(
        &self,
        file: &Location,
        replaces: &Location,
    ) -> Result<(usize, Destination<'static>)> {
        let mut pending = locked(&self.pending);
        let blob =
            self.cancellation.check().and_then(|()| file.store.create(&file.path, &replaces.path));
        let index = pending.len();
        pending.push(blob.map_err(|error| file.locate(error))?);
        let destination = Destination {
            writer: Box::new(self.writer(index)),
            name: Some(file.to_string()),
            cancellation: self.cancellation.clone(),
            progress: self.progress.clone(),
        };
        Ok((index, destination))
    }

    fn writer(&self, index: usize) -> PendingWriter {
        PendingWriter {
            pending: Arc::clone(&self.pending),
            index,
            cancellation: self.cancellation.clone(),
        }
    }
}

/// The files go while they are locked, so that a cancellation waits for that before it ends the process.
impl Drop for Transaction {
    fn drop(&mut self) {
        locked(&self.pending).clear();
    }
}

struct PendingWriter {
    pending: Arc<Pending>,
    index: usize,
    cancellation: Cancellation,
}

impl PendingWriter {
    fn with_blob<T>(&self, work: impl FnOnce(&mut dyn NewBlob) -> io::Result<T>) -> io::Result<T> {
        let mut pending = locked(&self.pending);
        let blob = pending.get_mut(self.index).ok_or_else(cancelled)?;
        watching(&self.cancellation, || work(blob.as_mut()))
    }
}

impl Write for PendingWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.with_blob(|blob| blob.write(bytes))
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.with_blob(|blob| blob.write_vectored(slices))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.with_blob(|blob| blob.flush())
    }
}

#[cfg(all(test, feature = "files"))]
mod tests {
    use std::sync::mpsc::{Sender, channel};
    use std::time::Duration;

    use super::*;

    /// Says when its removal begins and ends.
    struct SlowToRemove(Sender<()>);

    impl Write for SlowToRemove {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    impl NewBlob for SlowToRemove {
        fn close(&mut self) -> io::Result<()> {
            Ok(())
        }

        fn commit(self: Box<Self>) -> io::Result<()> {
            Ok(())
        }
    }

    impl Drop for SlowToRemove {
        fn drop(&mut self) {
            self.0.send(()).unwrap();
            std::thread::sleep(Duration::from_millis(100));
            self.0.send(()).unwrap();
        }
    }

    #[test]
    fn a_cancellation_waits_for_a_removal_that_has_begun() {
        let (cancellation, (sender, steps)) = (Cancellation::new(), channel());
        let location = crate::store::Stores::default().for_reading("a".as_ref(), u64::MAX);
        let transaction = Transaction::new(&location, &cancellation, &ProgressCallback::default());
        locked(&transaction.pending).push(Box::new(SlowToRemove(sender)));
        std::thread::spawn(move || drop(transaction));
        steps.recv().unwrap();
        cancellation.cancel();
        assert!(steps.try_recv().is_ok());
    }
}
