//! A remote file as a blob.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;

use super::download::{Address, Download, Stamp};
use super::failure::Failure;
use super::read_ahead::{HEAD_BYTES, ReadAhead};
use super::retries::Retries;
use super::session::{Session, run};
use crate::base::{check_cancelled, copy_payload, reserve, to_usize};
use crate::store::{Blob, NEAR_BYTES, Spool, locked};

/// One version of a file that can be read by ranges.
pub(super) struct Source {
    pub id: u64,
    address: Address,
    stamp: Stamp,
}

impl Source {
    /// A server may state any length, and no sum of offsets must overflow.
    pub fn len(&self) -> u64 {
        self.stamp.len.unwrap_or(0).min(1 << 62)
    }

    /// `out` is a buffer that may be used for the bytes.
    pub async fn download(
        self: Arc<Self>,
        range: Range<u64>,
        mut out: Vec<u8>,
    ) -> Result<Bytes, Failure> {
        let _turn = Session::current()?.downloads.acquire().await;
        out.clear();
        reserve(&mut out, to_usize(range.end - range.start)).map_err(io::Error::from)?;
        let download = Download { address: &self.address, stamp: &self.stamp, left: range, out };
        download.finish(None, &mut Retries::under_way()).await.map(Bytes::from)
    }
}

pub(super) struct Object(Arc<Source>);

/// The first request for a file tells its length and its version, and gives its first bytes.
///
/// A file whose server has no ranges, or nothing that tells its versions apart, is spooled whole in one
/// request. That stops after more than `max_whole_bytes`.
pub(super) fn open(
    address: Address,
    max_whole_bytes: u64,
) -> io::Result<Option<(Arc<dyn Blob>, Stamp)>> {
    let opened = run(async move {
        let (mut retries, _turn) =
            (Retries::at_first(), Session::current()?.downloads.acquire().await);
        loop {
            match first_bytes(&address, max_whole_bytes, &mut retries).await {
                Ok((stamp, bytes)) => return Ok(Some((address, stamp, bytes))),
                Err(failure) if failure.is_absence() => return Ok(None),
                Err(failure) => retries.pause(failure).await?,
            }
        }
    })?;
    let Some((address, stamp, bytes)) = opened else { return Ok(None) };
    let Some(stamp) = stamp else { return Ok(Some((Arc::new(bytes), Stamp::default()))) };
    let object = Object::new(address, stamp.clone());
    with_read_ahead(|read_ahead| read_ahead.keep_head(&object.0, bytes))?;
    Ok(Some((Arc::new(object), stamp)))
}

/// It gives no stamp if the bytes are the whole file.
async fn first_bytes(
    address: &Address,
    max_whole_bytes: u64,
    retries: &mut Retries,
) -> Result<(Option<Stamp>, Bytes), Failure> {
    let mut reply = address.get(Some(0..HEAD_BYTES)).await?;
    if let (true, stamp @ Stamp { len: Some(len), version: Some(_), .. }) =
        (reply.is_partial, &reply.stamp.clone())
    {
        let download = Download { address, stamp, left: 0..HEAD_BYTES.min(*len), out: Vec::new() };
        return Ok((Some(stamp.clone()), download.finish(Some(reply), retries).await?.into()));
    } else if reply.is_partial {
        reply = address.get(None).await?;
    }
    let stamp = &reply.stamp.clone();
    let left = 0..stamp.len.unwrap_or(u64::MAX).min(max_whole_bytes.saturating_add(1));
    let spool = Download { address, stamp, left, out: Spool::default() }
        .finish(Some(reply), retries)
        .await?;
    Ok((None, spool.into_storage().map_err(io::Error::from)?.into_bytes()))
}

fn with_read_ahead<T>(work: impl FnOnce(&mut ReadAhead) -> T) -> io::Result<T> {
    Ok(work(&mut locked(&Session::current()?.read_ahead)))
}

impl Object {
    pub fn new(address: Address, stamp: Stamp) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self(Arc::new(Source { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), address, stamp }))
    }

    fn copy(&self, mut offset: u64, mut into: &mut [u8]) -> io::Result<()> {
        let (session, end) = (Session::current()?, offset.saturating_add(into.len() as u64));
        if end > self.len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        while offset < end {
            check_cancelled()?;
            let piece = locked(&session.read_ahead).read(session, &self.0, offset..end);
            // A later read asks anew for a piece that has failed.
            let bytes = piece.wait().inspect_err(|_| {
                locked(&session.read_ahead).discard(self.0.id, piece.range.start);
            })?;
            let bytes = &bytes[to_usize(offset - piece.range.start)..];
            let (here, rest) = into.split_at_mut(bytes.len().min(into.len()));
            copy_payload(here, &bytes[..here.len()]);
            (offset, into) = (offset + here.len() as u64, rest);
        }
        Ok(())
    }
}

impl Blob for Object {
    fn len(&self) -> u64 {
        self.0.len()
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        if into.len() as u64 > HEAD_BYTES {
            self.will_read(offset..offset.saturating_add(into.len() as u64));
        }
        self.copy(offset, into)
    }

    fn read_each(&self, reads: &mut dyn Iterator<Item = (u64, &mut [u8])>) -> io::Result<()> {
        let reads = Vec::from_iter(reads);
        let end = |(offset, into): &(u64, &mut [u8])| offset.saturating_add(into.len() as u64);
        for near in
            reads.chunk_by(|a, b| b.0.checked_sub(end(a)).is_some_and(|gap| gap <= NEAR_BYTES))
        {
            self.will_read(near[0].0..end(&near[near.len() - 1]));
        }
        reads.into_iter().try_for_each(|(offset, into)| self.copy(offset, into))
    }

    fn version(&self) -> Option<String> {
        self.0.stamp.version.clone()
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn will_read(&self, range: Range<u64>) {
        // The read itself reports a session that can't start.
        let _ = with_read_ahead(|read_ahead| {
            read_ahead.want(&self.0, range.start..range.end.min(self.len()))
        });
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        let _ = with_read_ahead(|read_ahead| read_ahead.forget(self.0.id));
    }
}
