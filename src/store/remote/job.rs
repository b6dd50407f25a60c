//! Files that many machines write, and that appear when one of them commits them all.
//!
//! On a disk, a staged file waits in the job's own folder, and is then renamed. An object store has no
//! rename, so there it is an upload that lacks only its last request. The job's folder then has a note
//! for each upload, by which that of a worker that has died is aborted.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::multipart::PartId;

use super::session::{MAX_DOWNLOADS, run};
use super::upload::{self, Upload};
use super::{Remote, invalid};
use crate::base::Result;
use crate::store::{Ahead, Blob, Disk, Location, NewBlob, NewFolder, Store, locked, url};

/// One output folder that many processes write to, on a disk that they share or in a bucket.
///
/// Each worker saves with the job as its [store](crate::SaveOptions::store), and passes what it has
/// [`staged`](Self::staged) to the one that commits. No byte of a file passes through that one.
///
/// ```
/// use std::sync::Arc;
///
/// use tensorwire::store::{Job, Remote};
/// use tensorwire::{SaveOptions, Tensor};
///
/// let folder = tempfile::tempdir()?;
/// let job = Job::new(folder.path(), "7", Remote::new());
/// SaveOptions::new().store(Arc::new(job.clone())).save("a.npy", &[Tensor::scalar(1u8)?])?;
/// assert!(job.files()?.is_empty());
/// job.commit(&job.staged())?;
/// job.clean_up()?;
/// assert_eq!(job.files()?, ["a.npy"]);
/// # Ok::<(), tensorwire::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Job {
    folder: Location,
    /// Readers of a folder pass over a name that starts with an underscore.
    unfinished: Location,
    remote: Remote,
    staged: Arc<Mutex<Vec<StagedFile>>>,
}

/// A file of a [`Job`] that is whole, and waits for its commit.
#[derive(Clone, Debug)]
pub struct StagedFile {
    /// The name that it will have.
    pub name: String,
    /// What its commit needs, as text that can go to another process.
    pub ticket: String,
}

/// The name in the job's own folder, and for an upload its id and those of its parts.
type Ticket = (String, String, Vec<String>);

impl Job {
    /// All processes of one job give the same folder and id.
    pub fn new(folder: impl AsRef<Path>, id: &str, remote: Remote) -> Self {
        let store: Arc<dyn Store> = if url::is_supported(folder.as_ref()) {
            Arc::new(remote.clone())
        } else {
            Arc::new(Disk::new())
        };
        let folder = Location::new(store, folder.as_ref().join(""));
        Self {
            unfinished: folder.child(format!("_unfinished-{id}/")),
            folder,
            remote,
            staged: Arc::default(),
        }
    }

    /// The files that this process has saved since the last call.
    pub fn staged(&self) -> Vec<StagedFile> {
        std::mem::take(&mut locked(&self.staged))
    }

    /// The names of the files that the folder has now, in order.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io), as for every method here.
    pub fn files(&self) -> Result<Vec<String>> {
        let files = self.folder.list().map_err(|error| self.folder.locate(error))?;
        let mut names = Vec::from_iter(files.iter().flatten().map(Location::name));
        names.sort();
        Ok(names)
    }

    /// Makes these files appear.
    #[expect(clippy::missing_errors_doc)]
    pub fn commit(&self, files: &[StagedFile]) -> Result<()> {
        self.commit_each(files).map_err(|error| self.folder.locate(error))
    }

    /// Stages a file that holds no tensors, such as an index.
    #[expect(clippy::missing_errors_doc)]
    pub fn stage(&self, name: &str, bytes: &[u8]) -> Result<()> {
        put(self, name.as_ref(), bytes).map_err(|error| self.folder.child(name).locate(error))
    }

    /// Removes files from the folder.
    #[expect(clippy::missing_errors_doc)]
    pub fn remove_files(&self, names: &[String]) -> Result<()> {
        let paths = Vec::from_iter(names.iter().map(|name| self.folder.path().join(name)));
        self.folder.store.remove(&paths).map_err(|error| self.folder.locate(error))
    }

    /// Drops all that any process of the job has begun, and that has not been committed.
    #[expect(clippy::missing_errors_doc)]
    pub fn clean_up(&self) -> Result<()> {
        let Some(notes) = self.unfinished.list().map_err(|error| self.folder.locate(error))? else {
            return Ok(());
        };
        if !self.folder.is_remote() {
            return std::fs::remove_dir_all(self.unfinished.path())
                .map_err(|error| self.folder.locate(error));
        }
        let job = self.clone();
        let abort = move |note: &Location| {
            let (name, id): (String, String) =
                serde_json::from_slice(note.open()?.load()?.bytes()).map_err(io::Error::from)?;
            run(upload::abort(job.remote.key(&job.folder.path().join(name))?, id))?;
            Ok(note.path().to_owned())
        };
        let notes = Ahead::each(&notes, abort).collect::<Result<Vec<_>>>();
        notes
            .and_then(|notes| Ok(self.remote.remove(&notes)?))
            .map_err(|error| self.folder.locate(error))
    }

    fn commit_each(&self, files: &[StagedFile]) -> io::Result<()> {
        let (mut renames, mut completions, mut notes) = (Vec::new(), Vec::new(), Vec::new());
        for StagedFile { name, ticket } in files {
            let (staged, id, parts): Ticket = serde_json::from_str(ticket)?;
            let (staged, path) =
                (self.unfinished.path().join(staged), self.folder.path().join(name));
            if self.folder.is_remote() {
                let parts = parts.into_iter().map(|content_id| PartId { content_id }).collect();
                completions.push(upload::complete(self.remote.key(&path)?, id, parts));
                notes.push(staged);
            } else if staged.is_file() {
                renames.push((staged, path));
            } else {
                return Err(invalid(
                    "a worker's file is not here; write to a folder that all machines share, or to a bucket",
                ));
            }
        }
        if !self.folder.is_remote() {
            return renames
                .into_iter()
                .try_for_each(|(staged, path)| std::fs::rename(staged, path));
        }
        run(stream::iter(completions).buffer_unordered(MAX_DOWNLOADS).try_collect::<()>())?;
        self.remote.remove(&notes)
    }
}

fn put(store: &dyn Store, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut blob = store.create(path, path)?;
    blob.write_all(bytes)?;
    blob.close()?;
    blob.commit()
}

/// Paths are names in the job's folder. A worker sees no file there, and so replaces none.
impl Store for Job {
    fn open(&self, _: &Path) -> io::Result<Option<Arc<dyn Blob>>> {
        Ok(None)
    }

    fn list(&self, _: &Path) -> io::Result<Option<Vec<OsString>>> {
        Ok(None)
    }

    fn create_folder(&self, _: &Path) -> io::Result<Option<Box<dyn NewFolder>>> {
        let message = "many workers can write only files, and not a format that is a folder; convert their output";
        Err(io::Error::new(io::ErrorKind::Unsupported, message))
    }

    fn create(&self, path: &Path, _: &Path) -> io::Result<Box<dyn NewBlob>> {
        // A forked process would draw the same numbers as its parent.
        let (name, staged) = (
            path.to_string_lossy().into_owned(),
            format!("{:x}-{:x}", fastrand::u64(..), std::process::id()),
        );
        let (file, own) = (self.folder.child(&name), self.unfinished.child(&staged));
        let content = if self.folder.is_remote() {
            let mut upload = Upload::new(self.remote.key(file.path())?);
            let id = upload.id()?;
            put(&self.remote, own.path(), &serde_json::to_vec(&(&name, &id))?)?;
            Content::Upload(Box::new(upload), id)
        } else {
            url::refuse(file.path())?;
            std::fs::create_dir_all(self.unfinished.path())?;
            Content::File(own.store.create(own.path(), file.path())?)
        };
        Ok(Box::new(Staging { job: self.clone(), name, staged, content }))
    }

    fn remove(&self, _: &[PathBuf]) -> io::Result<()> {
        Ok(())
    }

    fn describe(&self, path: &Path) -> String {
        self.folder.child(path).to_string()
    }
}

struct Staging {
    job: Job,
    name: String,
    staged: String,
    content: Content,
}

enum Content {
    File(Box<dyn NewBlob>),
    Upload(Box<Upload>, String),
}

impl Staging {
    fn blob(&mut self) -> &mut dyn NewBlob {
        match &mut self.content {
            Content::File(file) => file.as_mut(),
            Content::Upload(upload, _) => upload.as_mut(),
        }
    }
}

impl Write for Staging {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.blob().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.blob().flush()
    }
}

impl NewBlob for Staging {
    fn close(&mut self) -> io::Result<()> {
        self.blob().close()
    }

    fn commit(self: Box<Self>) -> io::Result<()> {
        let Self { job, name, staged, content } = *self;
        let ticket: Ticket = match content {
            Content::File(file) => file.commit().map(|()| (staged, String::new(), Vec::new()))?,
            Content::Upload(upload, id) => (staged, id, upload.hand_on()),
        };
        locked(&job.staged).push(StagedFile { name, ticket: serde_json::to_string(&ticket)? });
        Ok(())
    }
}
