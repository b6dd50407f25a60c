//! A stretch of bytes that can be read at any offset, any number of times, and is cheap to hold.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use super::spool::SpoolLease;
use super::{Blob, Spool};
use crate::base::{Result, Storage, check_cancelled, copy_payload, to_u64, to_usize, truncated};

/// Up to this length, [`Region::hold`] takes heap without asking.
const SMALL_BYTES: u64 = 1 << 20;
/// The most to read between two checks for an interruption.
const STEP_BYTES: usize = 32 << 20;

#[derive(Clone)]
pub(crate) struct Region<'a>(Extent<'a>);

#[derive(Clone)]
enum Extent<'a> {
    /// Spooled bytes hold a share of the memory for spools.
    Memory(Storage<'a>, Option<Arc<SpoolLease>>),
    Blob {
        blob: BlobOwner,
        start: u64,
        len: u64,
    },
}

#[derive(Clone)]
enum BlobOwner {
    Plain(Arc<dyn Blob>),
    #[cfg(any(feature = "npz", feature = "pytorch"))]
    Checksummed(Arc<super::Checksummed>),
}

impl BlobOwner {
    fn blob(&self) -> &dyn Blob {
        match self {
            Self::Plain(blob) => blob.as_ref(),
            #[cfg(any(feature = "npz", feature = "pytorch"))]
            Self::Checksummed(blob) => blob.as_ref(),
        }
    }
}

impl<'a> Region<'a> {
    pub fn of_blob(blob: Arc<dyn Blob>) -> Self {
        match blob.in_memory() {
            Some(bytes) => Storage::from(bytes).into(),
            None => Self(Extent::Blob { start: 0, len: blob.len(), blob: BlobOwner::Plain(blob) }),
        }
    }

    #[cfg(any(feature = "npz", feature = "pytorch"))]
    pub(super) fn of_checksummed(blob: Arc<super::Checksummed>) -> Self {
        Self(Extent::Blob { start: 0, len: blob.len(), blob: BlobOwner::Checksummed(blob) })
    }

    pub(super) fn leased(storage: Storage<'a>, lease: SpoolLease) -> Self {
        Self(Extent::Memory(storage, Some(Arc::new(lease))))
    }

    pub fn len(&self) -> u64 {
        match &self.0 {
            Extent::Memory(storage, _) => storage.len() as u64,
            Extent::Blob { len, .. } => *len,
        }
    }

    /// The bytes, if they need no reading.
    pub fn in_memory(&self) -> Option<&Storage<'a>> {
        match &self.0 {
            Extent::Memory(storage, _) => Some(storage),
            Extent::Blob { .. } => None,
        }
    }

    /// A part of the region, or an error if the region ends before it does.
    pub fn slice(&self, offset: impl TryInto<u64>, len: impl TryInto<u64>) -> Result<Self> {
        let (offset, len) = (to_u64(offset), to_u64(len));
        self.check_has(offset, len)?;
        Ok(Self(match &self.0 {
            Extent::Memory(storage, lease) => {
                Extent::Memory(storage.clone().slice(offset as usize, len as usize)?, lease.clone())
            }
            Extent::Blob { blob, start, .. } => {
                Extent::Blob { blob: blob.clone(), start: start + offset, len }
            }
        }))
    }

    pub fn read_at(&self, offset: impl TryInto<u64>, into: &mut [u8]) -> Result<()> {
        let offset = to_u64(offset);
        self.check_has(offset, into.len() as u64)?;
        match &self.0 {
            Extent::Memory(storage, _) => {
                copy_payload(into, &storage.bytes()[offset as usize..][..into.len()]);
            }
            Extent::Blob { blob, start, .. } => {
                if into.len() > STEP_BYTES {
                    self.will_read(offset..offset + into.len() as u64);
                }
                for (index, step) in into.chunks_mut(STEP_BYTES).enumerate() {
                    check_cancelled()?;
                    blob.blob().read_at(start + offset + (index * STEP_BYTES) as u64, step)?;
                }
            }
        }
        Ok(())
    }

    /// As [`read_at`](Self::read_at), for many ranges that are known to lie in the region.
    pub fn read_each<'b>(
        &self,
        mut reads: impl Iterator<Item = (u64, &'b mut [u8])>,
    ) -> Result<()> {
        let Extent::Blob { blob, start, .. } = &self.0 else {
            return reads.try_for_each(|(offset, into)| self.read_at(offset, into));
        };
        check_cancelled()?;
        Ok(blob.blob().read_each(&mut reads.map(|(offset, into)| (start + offset, into)))?)
    }

    /// See [`Blob::will_read`]. The range may go past the end.
    pub fn will_read(&self, range: Range<u64>) {
        if let Extent::Blob { blob, start, len } = &self.0 {
            blob.blob().will_read(start + range.start.min(*len)..start + range.end.min(*len));
        }
    }

    pub fn is_remote(&self) -> bool {
        matches!(&self.0, Extent::Blob { blob, .. } if blob.blob().is_remote())
    }

    /// Tests the checksum of the bytes that this region is a part of, if they have one.
    pub fn verify(&self) -> Result<()> {
        match &self.0 {
            #[cfg(any(feature = "npz", feature = "pytorch"))]
            Extent::Blob { blob: BlobOwner::Checksummed(blob), .. } => blob.verify(),
            _ => Ok(()),
        }
    }

    /// All the bytes: shared if they are in memory, else read to an aligned place on the heap.
    pub fn load(&self) -> Result<Storage<'a>> {
        match self.in_memory() {
            Some(storage) => Ok(storage.clone()),
            None => Storage::filled(to_usize(self.len()), |into| self.read_at(0, into)),
        }
    }

    /// As [`load`](Self::load), within the bound on the heap: many bytes are spooled.
    pub fn hold(&self) -> Result<Storage<'a>> {
        if self.in_memory().is_some() || self.len() <= SMALL_BYTES {
            return self.load();
        }
        self.will_read(0..self.len());
        let mut spool = Spool::default();
        spool.read_from(&mut self.reader(), to_usize(self.len()))?;
        spool.into_storage()
    }

    /// The same bytes in a region that borrows nothing: a copy only if these are borrowed.
    pub fn into_owned(self) -> Result<Region<'static>> {
        Ok(Region(match self.0 {
            Extent::Memory(storage, lease) => Extent::Memory(storage.shared_at(1)?, lease),
            Extent::Blob { blob, start, len } => Extent::Blob { blob, start, len },
        }))
    }

    /// Writes all the bytes, through a buffer that stays in the cache.
    pub fn write_to(&self, out: &mut dyn io::Write) -> Result<()> {
        const BUFFER_BYTES: usize = 256 << 10;
        if let Some(storage) = self.in_memory() {
            return Ok(out.write_all(storage.bytes())?);
        }
        self.will_read(0..self.len());
        let mut buffer = vec![0; to_usize(self.len()).min(BUFFER_BYTES)];
        for offset in (0..self.len()).step_by(BUFFER_BYTES) {
            let step = &mut buffer[..to_usize(self.len() - offset).min(BUFFER_BYTES)];
            self.read_at(offset, step)?;
            out.write_all(step)?;
        }
        Ok(())
    }

    pub fn reader(&self) -> RegionReader<'a> {
        RegionReader { region: self.clone(), position: 0 }
    }

    fn check_has(&self, offset: u64, len: u64) -> Result<()> {
        match offset.saturating_add(len) {
            end if end > self.len() => Err(truncated(self.len(), end)),
            _ => Ok(()),
        }
    }
}

impl<'a> From<Storage<'a>> for Region<'a> {
    fn from(storage: Storage<'a>) -> Self {
        Self(Extent::Memory(storage, None))
    }
}

/// A region as `Read` and `Seek`. Each call reads the blob, so small reads need a buffer around it.
pub(crate) struct RegionReader<'a> {
    region: Region<'a>,
    position: u64,
}

impl Read for RegionReader<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let position = self.position.min(self.region.len());
        let len = into.len().min(to_usize(self.region.len() - position));
        self.region.read_at(position, &mut into[..len])?;
        self.position += len as u64;
        Ok(len)
    }
}

impl Seek for RegionReader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(offset) => self.region.len().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

#[cfg(feature = "zarr")]
impl Region<'static> {
    pub fn into_blob(self) -> Arc<dyn Blob> {
        Arc::new(RegionBlob(self))
    }
}

#[cfg(feature = "zarr")]
struct RegionBlob(Region<'static>);

#[cfg(feature = "zarr")]
impl Blob for RegionBlob {
    fn len(&self) -> u64 {
        self.0.len()
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        Ok(self.0.read_at(offset, into)?)
    }

    fn is_remote(&self) -> bool {
        self.0.is_remote()
    }
}
