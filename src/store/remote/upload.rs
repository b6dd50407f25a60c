//! An object that is being written: in parts that are sent side by side, and that become the object only
//! at its commit.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use object_store::multipart::PartId;
use object_store::{ObjectStoreExt, PutResult};

use super::bucket::{Key, unquoted};
use super::client::Client;
use super::failure::Failure;
use super::lost_commit;
use super::retries::Retries;
use super::session::{Session, Task, run};
use crate::base::{Lease, memory_share, reserve, to_usize};
use crate::store::{NewBlob, Spool};

/// An object of up to this size waits here for its commit, and then takes one request.
const SMALL_BYTES: usize = 1 << 20;
const PART_BYTES: usize = 8 << 20;
const MAX_PARTS_UNDER_WAY: usize = 64;
const MAX_PARTS: usize = 10_000;

/// Nobody knows an output's length in advance. So after 39 GiB parts double in size every 500, up to
/// the most that Azure takes, and S3's 10,000 parts hold more than 5 TiB.
fn part_bytes(index: usize) -> usize {
    let doublings = index.checked_sub(5000).map_or(0, |late| late / 500 + 1).min(16);
    to_usize(((PART_BYTES as u64) << doublings).min(4000 << 20))
}

pub(super) struct Upload {
    key: Key,
    has_equal_parts: bool,
    /// The process that must abort it, unless it has been committed or handed on.
    owner: Option<u32>,
    starting: Option<Task<String>>,
    id: Option<String>,
    filling: Filling,
    /// Each gives its part's id, and its bytes for another use.
    under_way: VecDeque<Task<(PartId, Bytes)>>,
    /// It covers the buffers of the parts that are under way.
    lease: Lease,
    sent: Vec<PartId>,
    /// All the bytes of a small object, once it is closed.
    small: Option<Bytes>,
}

/// The next part. One that is larger than usual is spooled, to keep the bound on the heap.
enum Filling {
    Memory(Vec<u8>),
    Spooled(Box<Spool>, usize),
}

impl Filling {
    fn len(&self) -> usize {
        match self {
            Self::Memory(bytes) => bytes.len(),
            Self::Spooled(_, len) => *len,
        }
    }

    fn take(&mut self) -> io::Result<Bytes> {
        Ok(match std::mem::replace(self, Self::Memory(Vec::new())) {
            Self::Memory(bytes) => bytes.into(),
            Self::Spooled(spool, _) => spool.into_storage()?.into_bytes(),
        })
    }
}

impl Upload {
    pub fn new(key: Key) -> Self {
        let (starting, id, under_way, sent, small) = Default::default();
        Self {
            has_equal_parts: key.needs_equal_parts(),
            key,
            owner: Some(std::process::id()),
            starting,
            id,
            filling: Filling::Memory(Vec::new()),
            under_way,
            lease: Lease::new(),
            sent,
            small,
        }
    }

    /// The store's name for the upload, which this starts if nothing has.
    pub fn id(&mut self) -> io::Result<String> {
        self.start()?;
        if let Some(starting) = &self.starting {
            self.id = Some(starting.wait()?);
            self.starting = None;
        }
        Ok(self.id.clone().unwrap_or_default())
    }

    /// The ids of the parts of a closed upload that has an id. Whoever takes them commits or aborts it.
    pub fn hand_on(mut self) -> Vec<String> {
        self.owner = None;
        self.sent.drain(..).map(|part| part.content_id).collect()
    }

    fn start(&mut self) -> io::Result<()> {
        if !self.has_started() {
            let key = self.key.clone();
            let request =
                |client: Arc<dyn Client>, path| async move { client.create_multipart(&path).await };
            self.starting = Some(
                Session::current()?
                    .start(async move { Retries::at_first().run(|| key.call(request)).await }),
            );
        }
        Ok(())
    }

    fn has_started(&self) -> bool {
        self.id.is_some() || self.starting.is_some()
    }

    fn parts(&self) -> usize {
        self.sent.len() + self.under_way.len()
    }

    /// The size of the part that is being filled.
    fn part_bytes(&self) -> usize {
        if self.has_equal_parts { PART_BYTES } else { part_bytes(self.parts()) }
    }

    fn send_part(&mut self) -> io::Result<()> {
        let (key, id, index, bytes) =
            (self.key.clone(), self.id()?, self.parts(), self.filling.take()?);
        if index == MAX_PARTS {
            return Err(io::Error::new(
                io::ErrorKind::FileTooLarge,
                "it is too large for one object; write shards",
            ));
        }
        self.under_way.push_back(Session::current()?.start(async move {
            let (id, payload) = (&id, &bytes);
            let request = |client: Arc<dyn Client>, path| async move {
                client.put_part(&path, id, index, payload.clone().into()).await
            };
            Ok((Retries::under_way().run(|| key.call(request)).await?, bytes))
        }));
        Ok(())
    }

    /// Waits for the oldest part that is under way, and gives its bytes.
    fn wait_for_part(&mut self) -> io::Result<Option<Bytes>> {
        let Some((part, bytes)) = self.under_way.front().map(Task::wait).transpose()? else {
            return Ok(None);
        };
        self.under_way.pop_front();
        self.sent.push(part);
        Ok(Some(bytes))
    }

    fn start_next_part(&mut self) -> io::Result<()> {
        let count = self.under_way.len();
        // A third of the memory leaves room for reading and computing.
        let has_room = count < MAX_PARTS_UNDER_WAY.min(memory_share(3) / PART_BYTES)
            && self.lease.grow_to(count * PART_BYTES);
        let used = if has_room { None } else { self.wait_for_part()? };
        self.filling = if self.part_bytes() > PART_BYTES {
            Filling::Spooled(Box::default(), 0)
        } else {
            // Fresh memory would cost more in page faults than the copy into it does.
            let mut buffer =
                used.and_then(|used| used.try_into_mut().ok()).map(Vec::from).unwrap_or_default();
            buffer.clear();
            Filling::Memory(buffer)
        };
        Ok(())
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.filling.len() == self.part_bytes() {
            self.send_part()?;
            self.start_next_part()?;
        }
        let (room, parts) = (self.part_bytes() - self.filling.len(), self.parts());
        let bytes = &bytes[..bytes.len().min(room)];
        let is_small = parts == 0 && self.filling.len() + bytes.len() <= SMALL_BYTES;
        if !is_small {
            self.start()?;
        }
        match &mut self.filling {
            Filling::Memory(buffer) => {
                reserve(buffer, if is_small { bytes.len() } else { room })?;
                buffer.extend_from_slice(bytes);
            }
            Filling::Spooled(spool, len) => {
                spool.write_all(bytes)?;
                *len += bytes.len();
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewBlob for Upload {
    fn close(&mut self) -> io::Result<()> {
        if !self.has_started() {
            let mut spool = Spool::default();
            spool.write_all(&self.filling.take()?)?;
            self.small = Some(spool.into_storage()?.into_bytes());
            return Ok(());
        }
        self.send_part()?;
        while self.wait_for_part()?.is_some() {}
        self.lease.set(0);
        Ok(())
    }

    fn commit(mut self: Box<Self>) -> io::Result<Option<String>> {
        let key = self.key.clone();
        let version = match self.small.take() {
            Some(bytes) => run(async move {
                let bytes = &bytes;
                let request = |client: Arc<dyn Client>, path| async move {
                    client.objects().put(&path, bytes.clone().into()).await.map(version_of)
                };
                Retries::at_first().run(|| key.call(request)).await
            })?,
            None => run(complete(key, self.id()?, std::mem::take(&mut self.sent)))?,
        };
        self.owner = None;
        Ok(version)
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.under_way.clear();
        if self.owner == Some(std::process::id())
            && let Some(id) = self.id.take().or_else(|| self.starting.take()?.wait_briefly())
            && let Ok(session) = Session::current()
        {
            session.start(abort(self.key.clone(), id)).wait_briefly();
        }
    }
}

fn version_of(put: PutResult) -> Option<String> {
    put.e_tag.as_deref().map(unquoted)
}

pub(super) async fn complete(
    key: Key,
    id: String,
    parts: Vec<PartId>,
) -> Result<Option<String>, Failure> {
    let (id, parts) = (&id, &parts);
    let request = |client: Arc<dyn Client>, path| async move {
        client.complete_multipart(&path, id, parts.clone()).await.map(version_of)
    };
    match Retries::under_way().run(|| key.call(request)).await {
        Err(failure) => lost_commit::recover(&key, parts, failure).await.map(Some),
        version => version,
    }
}

/// An upload that has ended already is no error.
pub(super) async fn abort(key: Key, id: String) -> Result<(), Failure> {
    let id = &id;
    let request =
        |client: Arc<dyn Client>, path| async move { client.abort_multipart(&path, id).await };
    Retries::at_first()
        .run(|| key.call(request))
        .await
        .or_else(|failure| if failure.is_absence() { Ok(()) } else { Err(failure) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_hold_the_largest_object_of_s3() {
        let sizes = (0..MAX_PARTS).map(|index| part_bytes(index) as u64);
        assert!(sizes.clone().sum::<u64>() > 5 << 40 && sizes.max() == Some(4000 << 20));
    }

    /// Nothing is sent, since nothing is written.
    #[test]
    fn the_parts_do_not_grow_for_r2() {
        let late_part_bytes = |endpoint| {
            let remote = super::super::Remote::new().anonymous(true);
            let key = remote.variable("AWS_ENDPOINT_URL_S3", endpoint).key("s3://one/a".as_ref());
            let mut upload = Upload::new(key.unwrap());
            upload.sent = vec![PartId { content_id: String::new() }; 5000];
            upload.part_bytes()
        };
        assert_eq!(late_part_bytes("https://made-up.eu.r2.cloudflarestorage.com/"), PART_BYTES);
        assert_eq!(late_part_bytes("http://127.0.0.1:9000"), 2 * PART_BYTES);
    }
}
