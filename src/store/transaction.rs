//! The files of one output, which appear together or not at all.

use std::io::{self, IoSlice, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::folder::PendingFolder;
use super::{
    Destination, Exchange, FolderWriter, Footprint, Location, MARK_SUFFIX, Mark, NewBlob, OldFiles,
    ProgressCallback, Replacing, Staged, locked,
};
use crate::base::{
    Result, Unfinished, cancelled, check_cancelled, remove_if_cancelled, uncancellable,
};

/// The files that wait for their commit. Dropping one removes it.
type Pending = Mutex<Vec<Box<dyn NewBlob>>>;

impl Unfinished for Pending {
    fn remove(&self) {
        // The files go while they are locked, so that a cancellation waits for that before it ends the process.
        let _uncancellable = uncancellable();
        locked(self).clear();
    }
}

/// Finds the files of the output that is replaced, by its format's rules. It is told of an unfinished commit.
pub(crate) type Survey = Box<dyn Fn(Option<&Mark>) -> Result<OldFiles> + Send>;

/// The file that the caller has named, and any that its format puts beside it.
pub(crate) struct Transaction {
    location: Location,
    /// The first is the named file, and the siblings follow.
    pending: Arc<Pending>,
    siblings: Vec<PathBuf>,
    /// There is one if the old output or the new one has several files.
    survey: Option<Survey>,
    /// There is one if the output is a folder.
    pub folder: Option<FolderWriter>,
    progress: ProgressCallback,
}

impl Transaction {
    /// Starts a file. A pipe or a device is written as it is, and has no transaction.
    pub fn begin(
        location: &Location,
        progress: &ProgressCallback,
    ) -> Result<(Destination<'static>, Option<Self>)> {
        let stream = location.backend.write_stream(&location.absolute());
        if let Some(writer) = stream.map_err(|error| location.locate(error))? {
            return Ok((Destination::of_writer(writer).named(location).watched(progress), None));
        }
        let transaction = Self::new(location, progress);
        let (_, destination) = transaction.create(location, None)?;
        Ok((destination, Some(transaction)))
    }

    /// For an output that is a folder, whose files go to the writer.
    pub fn begin_folder(
        location: &Location,
        rules: Replacing,
        progress: &ProgressCallback,
    ) -> Result<(Self, FolderWriter)> {
        let mut transaction = Self::new(location, progress);
        let mut pending = locked(&transaction.pending);
        check_cancelled()?;
        let folder = FolderWriter::create(location, rules, progress)?;
        pending.push(Box::new(PendingFolder(folder.clone())));
        drop(pending);
        transaction.folder = Some(folder.clone());
        Ok((transaction, folder))
    }

    /// What stands in for the destination if the output is a folder. Writing to it fails.
    pub fn destination(&self) -> Destination<'static> {
        Destination::of_writer(self.writer(0)).named(&self.location)
    }

    /// For files that other processes have written: the named one, or else its siblings with their index last.
    pub fn of_staged(location: &Location, files: Vec<Staged>) -> Self {
        let mut transaction = Self::new(location, &ProgressCallback::default());
        let (names, blobs): (Vec<_>, _) = files.into_iter().unzip();
        *locked(&transaction.pending) = blobs;
        transaction.siblings = if names.len() > 1 { names } else { Vec::new() };
        transaction
    }

    pub fn siblings(&self) -> &[PathBuf] {
        &self.siblings
    }

    fn new(location: &Location, progress: &ProgressCallback) -> Self {
        let transaction = Self {
            location: location.clone(),
            pending: Arc::default(),
            siblings: Vec::new(),
            survey: None,
            folder: None,
            progress: progress.clone(),
        };
        remove_if_cancelled(Arc::downgrade(&transaction.pending) as _);
        transaction
    }

    /// The file that the caller has named.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The file that marks this output while its commit is unfinished.
    pub fn mark(&self) -> Location {
        self.location.with_name(&format!("{}{MARK_SUFFIX}", self.location.name()))
    }

    /// Says that the old output or the new one has several files, and how the commit finds the old ones.
    pub fn replace_several(&mut self, survey: Survey) {
        self.survey = Some(survey);
    }

    /// Writes another file in the same folder, with the permissions of `like` unless it replaces one. The siblings
    /// stand in for the named file, which is then not written. The last of them is the index.
    pub fn write_sibling(
        &mut self,
        name: &str,
        like: &Location,
        write: impl FnOnce(&mut Destination<'_>) -> Result<()>,
    ) -> Result<()> {
        let location = self.location.with_name(name);
        let (index, mut destination) = self.create(&location, Some(like))?;
        self.siblings.push(name.into());
        write(&mut destination)?;
        self.writer(index).with_blob(|blob| blob.close()).map_err(|error| location.locate(error))
    }

    /// Starts the named file anew, with the permissions of another. Nothing may be written yet.
    pub fn take_permissions_of(&mut self, like: &Location) -> Result<()> {
        *locked(&self.pending).first_mut().ok_or_else(cancelled)? =
            self.location.create_like(like)?;
        Ok(())
    }

    /// `approve` is shown the files that would be replaced, and may refuse that.
    pub fn commit(self, approve: impl FnOnce(&[Location]) -> Result<()>) -> Result<()> {
        if self.siblings.is_empty() {
            self.writer(0).with_blob(|blob| blob.close())?;
        }
        // While this is locked, a cancellation can't end the process between two files.
        let mut pending = locked(&self.pending);
        check_cancelled()?;
        let _uncancellable = uncancellable();
        let mut blobs = std::mem::take(&mut *pending);
        if !self.siblings.is_empty() {
            blobs.drain(..blobs.len() - self.siblings.len());
        }
        // A worker's files replace nothing until its job commits them.
        let is_staged = self.location.backend.is_staging();
        let Some(survey) = self.survey.as_ref().filter(|_| !is_staged) else {
            if !is_staged {
                approve(std::slice::from_ref(&self.location))?;
            }
            return Ok(blobs.into_iter().try_for_each(|blob| blob.commit().map(drop))?);
        };

        let mut exchange = Exchange::begin(&self.mark(), Footprint::Files, false)?;
        let (old, folder) = (survey(exchange.earlier())?, self.location.parent());
        approve(&Vec::from_iter(
            old.indexes.iter().chain(&old.others).map(|path| folder.child(path)),
        ))?;
        let named = [self.location.name().into()];
        let paths = if self.siblings.is_empty() { &named[..] } else { &self.siblings };
        let mut files = Vec::from_iter(paths.iter().cloned().zip(blobs));
        let index = files.split_off(files.len() - usize::from(!self.siblings.is_empty()));
        exchange.replace(&old, files)?;
        exchange.put_indexes(index)?;
        exchange.finish()
    }

    fn create(
        &self,
        file: &Location,
        like: Option<&Location>,
    ) -> Result<(usize, Destination<'static>)> {
        let mut pending = locked(&self.pending);
        check_cancelled().map_err(|error| file.locate(error))?;
        let blob = like.map_or_else(|| file.create(), |like| file.create_like(like));
        let index = pending.len();
        pending.push(blob.map_err(|error| file.locate(error))?);
        Ok((index, Destination::of_writer(self.writer(index)).named(file).watched(&self.progress)))
    }

    fn writer(&self, index: usize) -> PendingWriter {
        PendingWriter { pending: Arc::clone(&self.pending), index }
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        self.pending.remove();
    }
}

struct PendingWriter {
    pending: Arc<Pending>,
    index: usize,
}

impl PendingWriter {
    fn with_blob<T>(&self, work: impl FnOnce(&mut dyn NewBlob) -> io::Result<T>) -> io::Result<T> {
        let mut pending = locked(&self.pending);
        let blob = pending.get_mut(self.index).ok_or_else(cancelled)?;
        work(blob.as_mut())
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
    use crate::base::{Cancellation, Resources};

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

        fn commit(self: Box<Self>) -> io::Result<Option<String>> {
            Ok(None)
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
        let location = crate::store::Stores::default().locate("a".as_ref(), u64::MAX);
        let transaction = Resources::new()
            .cancellation(&cancellation)
            .run(|| Transaction::new(&location, &ProgressCallback::default()));
        locked(&transaction.pending).push(Box::new(SlowToRemove(sender)));
        std::thread::spawn(move || drop(transaction));
        steps.recv().unwrap();
        cancellation.cancel();
        assert!(steps.try_recv().is_ok());
    }
}
