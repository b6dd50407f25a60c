//! Files that many machines write, and that wait until one of them commits them all.
//!
//! On a disk, a staged file waits in the job's own folder, and is then renamed. An object store has no
//! rename, so there it is an upload that lacks only its last request. The job's folder then has a note
//! for each upload, by which that of a worker that has died is aborted.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use object_store::multipart::PartId;

use super::session::run;
use super::upload::{self, Upload};
use super::{Key, Remote, invalid};
use crate::base::Result;
use crate::store::backend::Backend;
use crate::store::{
    Ahead, Blob, ListEntry, Location, NewBlob, STAGING_PREFIX, Staged, Store, Stores, locked,
};

/// The store of one job's workers. Its paths are names in the job's output folder. A worker sees no file there, and so
/// replaces none.
#[derive(Clone, Debug)]
pub(crate) struct Staging {
    pub folder: Location,
    /// Readers of a folder pass over a name that starts with an underscore.
    own_folder: Location,
    remote: Remote,
    staged: Arc<Mutex<Vec<StagedFile>>>,
}

/// A file of a job that is whole, and waits for its commit.
#[derive(Clone, Debug)]
pub struct StagedFile {
    /// The name that it will have.
    pub name: String,
    /// What its commit needs, as text that can go to another process.
    pub ticket: String,
}

/// The name in the job's own folder, and for an upload its id and those of its parts.
type Ticket = (String, String, Vec<String>);

impl Staging {
    pub fn new(folder: &Path, id: &str, remote: Remote) -> Self {
        let folder = Stores { remote: remote.clone(), ..Stores::default() }
            .locate(&folder.join(""), u64::MAX);
        Self {
            own_folder: folder.child(format!("{STAGING_PREFIX}{id}/")),
            folder,
            remote,
            staged: Arc::default(),
        }
    }

    /// The files that this process has staged since the last call.
    pub fn take_staged(&self) -> Vec<StagedFile> {
        std::mem::take(&mut locked(&self.staged))
    }

    /// Any process's file, ready for its commit.
    pub fn adopt(&self, StagedFile { name, ticket }: &StagedFile) -> io::Result<Staged> {
        let (own_name, id, parts): Ticket = serde_json::from_str(ticket)?;
        let (own, file) = (self.own_folder.child(own_name), self.folder.child(name));
        let adopted = if self.folder.is_remote() {
            let parts = parts.into_iter().map(|content_id| PartId { content_id }).collect();
            let note = own.absolute().into();
            Adopted::Upload {
                key: self.remote.key(file.path())?,
                id,
                parts,
                remote: self.remote.clone(),
                note,
            }
        } else if own.absolute().is_file() {
            Adopted::File { from: own.absolute().into(), to: file.absolute().into() }
        } else {
            return Err(invalid(
                "a worker's file is not here; write to a folder that all machines share, or to a bucket",
            ));
        };
        Ok((name.into(), Box::new(adopted)))
    }

    /// Drops all that any process of the job has begun, and that has not been committed.
    pub fn clean_up(&self) -> Result<()> {
        let Some(notes) = self.own_folder.list()? else { return Ok(()) };
        if !self.folder.is_remote() {
            return Ok(std::fs::remove_dir_all(self.own_folder.absolute())?);
        }
        let notes = Vec::from_iter(notes.iter().map(|note| self.own_folder.child(note.name())));
        let job = self.clone();
        let abort = move |note: &Location| {
            let (name, id): (String, String) =
                serde_json::from_slice(note.open()?.load()?.bytes()).map_err(io::Error::from)?;
            run(upload::abort(job.remote.key(job.folder.child(name).path())?, id))?;
            Ok(note.path().to_owned())
        };
        let notes = Ahead::each(&notes, abort).collect::<Result<Vec<_>>>()?;
        Ok(self.remote.remove(&notes)?)
    }
}

impl Store for Staging {
    fn open(&self, _: &Path) -> io::Result<Option<Arc<dyn Blob>>> {
        Ok(None)
    }

    fn list(&self, _: &Path) -> io::Result<Option<Vec<ListEntry>>> {
        Ok(None)
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn NewBlob>> {
        let name = path.to_string_lossy().into_owned();
        // A forked process would draw the same numbers as its parent.
        let own_name = format!("{:x}-{:x}", fastrand::u64(..), std::process::id());
        let (file, own) = (self.folder.child(&name), self.own_folder.child(&own_name));
        let content = if self.folder.is_remote() {
            let mut upload = Upload::new(self.remote.key(file.path())?);
            let id = upload.id()?;
            own.put(&serde_json::to_vec(&(&name, &id))?)?;
            Content::Upload(Box::new(upload), id)
        } else {
            self.own_folder.make_folder()?;
            Content::File(own.create_like(&file)?)
        };
        Ok(Box::new(WorkersFile { staging: self.clone(), name, own_name, content }))
    }

    fn remove(&self, _: &[PathBuf]) -> io::Result<()> {
        Ok(())
    }
}

impl Backend for Staging {
    fn describe(&self, path: &Path) -> String {
        self.folder.child(path).to_string()
    }

    fn is_staging(&self) -> bool {
        true
    }
}

/// A file that a worker is writing. Its commit only stages it.
struct WorkersFile {
    staging: Staging,
    name: String,
    own_name: String,
    content: Content,
}

enum Content {
    File(Box<dyn NewBlob>),
    Upload(Box<Upload>, String),
}

impl WorkersFile {
    fn blob(&mut self) -> &mut dyn NewBlob {
        match &mut self.content {
            Content::File(file) => file.as_mut(),
            Content::Upload(upload, _) => upload.as_mut(),
        }
    }
}

impl Write for WorkersFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.blob().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.blob().flush()
    }
}

impl NewBlob for WorkersFile {
    fn close(&mut self) -> io::Result<()> {
        self.blob().close()
    }

    fn commit(self: Box<Self>) -> io::Result<Option<String>> {
        let Self { staging, name, own_name, content } = *self;
        let ticket: Ticket = match content {
            Content::File(file) => file.commit().map(|_| (own_name, String::new(), Vec::new()))?,
            Content::Upload(upload, id) => (own_name, id, upload.hand_on()),
        };
        locked(&staging.staged).push(StagedFile { name, ticket: serde_json::to_string(&ticket)? });
        Ok(None)
    }
}

/// A staged file in the hands of the process that commits.
enum Adopted {
    File { from: PathBuf, to: PathBuf },
    Upload { key: Key, id: String, parts: Vec<PartId>, remote: Remote, note: PathBuf },
}

impl Write for Adopted {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        Err(io::Error::other("the file is closed"))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewBlob for Adopted {
    fn close(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn commit(self: Box<Self>) -> io::Result<Option<String>> {
        match *self {
            Self::File { from, to } => {
                std::fs::create_dir_all(to.with_file_name(""))?;
                std::fs::rename(from, to).map(|()| None)
            }
            Self::Upload { key, id, parts, remote, note } => {
                let version = run(upload::complete(key, id, parts))?;
                remote.remove(&[note]).map(|()| version)
            }
        }
    }
}
