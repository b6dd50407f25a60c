//! An input, read from its start to its end: headers are looked at, and bodies taken as regions.

use std::io::Read;

use crate::base::{Limits, Result, Storage, read_some, reserve, to_u64, to_usize, truncated};
use crate::store::{Location, Region, Spool};

const PIPE_READ_BYTES: usize = 64 << 10;
/// What follows a header is mostly elements, which may not be wanted.
const FILE_READ_BYTES: usize = 4 << 10;
/// A body of this size takes no more memory than what describes it, and isn't worth a second read.
const TINY_BODY_BYTES: u64 = 256;

pub(crate) struct Input<'a> {
    supply: InputSource<'a>,
    position: u64,
    /// From `consumed` on, the bytes at `position`, unless the input is in memory.
    buffer: Vec<u8>,
    consumed: usize,
    limits: Limits,
    /// The way to the files that the input names. Bytes, blobs and pipes have no folder.
    pub location: Option<Location>,
}

enum InputSource<'a> {
    Whole(Region<'a>),
    Pipe(Box<dyn Read + Send + 'a>),
}

impl<'a> Input<'a> {
    pub fn open(location: &Location, limits: Limits) -> Result<Self> {
        Ok(match location.read_stream()? {
            Some(reader) => Self::pipe(reader, limits),
            None => {
                Self { location: Some(location.clone()), ..Self::whole(location.open()?, limits)? }
            }
        })
    }

    pub fn whole(region: Region<'a>, limits: Limits) -> Result<Self> {
        limits.check_input(region.len())?;
        Ok(Self::new(InputSource::Whole(region), limits))
    }

    pub fn pipe(reader: impl Read + Send + 'a, limits: Limits) -> Self {
        Self::new(InputSource::Pipe(Box::new(reader)), limits)
    }

    fn new(supply: InputSource<'a>, limits: Limits) -> Self {
        Self { supply, position: 0, buffer: Vec::new(), consumed: 0, limits, location: None }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// The length of all the input, which is not known of a pipe.
    pub fn total_len(&self) -> Option<u64> {
        match &self.supply {
            InputSource::Whole(region) => Some(region.len()),
            InputSource::Pipe(_) => None,
        }
    }

    /// The next bytes: `len` or more, unless the input ends before. It waits for no more than that.
    pub fn peek(&mut self, len: usize) -> Result<&[u8]> {
        while self.in_memory().is_none() && self.buffered().len() < len && self.buffer_more(len)? {}
        Ok(self.in_memory().map_or(self.buffered(), |all| &all[self.position as usize..]))
    }

    /// Exactly the next `len` bytes.
    pub fn peek_exact(&mut self, len: usize) -> Result<&[u8]> {
        let (position, end) = (self.position, self.position.saturating_add(len as u64));
        if let Some(total) = self.total_len().filter(|total| *total < end) {
            return Err(truncated(total, end));
        }
        let bytes = self.peek(len)?;
        bytes.get(..len).ok_or_else(|| truncated(position + bytes.len() as u64, end))
    }

    pub fn is_at_end(&mut self) -> Result<bool> {
        match self.total_len() {
            Some(total) => Ok(self.position == total),
            None => Ok(self.peek(1)?.is_empty()),
        }
    }

    /// Passes over `len` bytes.
    pub fn skip(&mut self, len: impl TryInto<u64>) -> Result<()> {
        let len = to_u64(len);
        let end = self.position.saturating_add(len);
        self.skip_up_to(len)?;
        if self.position < end { Err(truncated(self.position, end)) } else { Ok(()) }
    }

    /// As [`skip`](Self::skip), for bytes that the end of the input may cut off.
    pub fn skip_up_to(&mut self, len: u64) -> Result<()> {
        let end = self.position.saturating_add(len);
        if let Some(total) = self.total_len() {
            self.advance(end.min(total) - self.position);
        }
        while self.position < end && !self.is_at_end()? {
            self.advance((end - self.position).min(self.buffered().len() as u64));
        }
        Ok(())
    }

    /// The next `len` bytes. Those of a pipe are spooled.
    pub fn take(&mut self, len: impl TryInto<u64>) -> Result<Region<'a>> {
        let len = to_u64(len);
        let end = self.position.saturating_add(len);
        if self.total_len().is_none() {
            self.limits.check_input(end)?;
        }
        if let Some(bytes) = self.buffered().get(..to_usize(len)).filter(|_| len <= TINY_BODY_BYTES)
        {
            let region = Storage::from(bytes).into_owned().into();
            self.advance(len);
            return Ok(region);
        }
        let region = self.take_up_to(len)?;
        if region.len() < len { Err(truncated(self.position, end)) } else { Ok(region) }
    }

    /// All that is left, for a format that has to start from its end.
    pub fn into_rest(mut self) -> Result<Region<'a>> {
        // One byte past the limit shows that it is exceeded.
        let region = self.take_up_to(self.limits.input_len().saturating_add(1))?;
        self.limits.check_input(self.position).map(|()| region)
    }

    fn take_up_to(&mut self, len: u64) -> Result<Region<'a>> {
        let region = match &mut self.supply {
            InputSource::Whole(all) => {
                all.slice(self.position, len.min(all.len() - self.position))?
            }
            InputSource::Pipe(reader) => {
                let mut spool = Spool::default();
                spool.read_from(&mut self.buffer[self.consumed..].chain(reader), to_usize(len))?;
                spool.finish()?
            }
        };
        self.advance(region.len());
        Ok(region)
    }

    fn in_memory(&self) -> Option<&[u8]> {
        let InputSource::Whole(region) = &self.supply else { return None };
        region.in_memory().map(Storage::bytes)
    }

    fn buffered(&self) -> &[u8] {
        &self.buffer[self.consumed..]
    }

    fn advance(&mut self, len: u64) {
        self.position += len;
        self.consumed = self.buffer.len().min(self.consumed.saturating_add(to_usize(len)));
    }

    /// Reads toward a buffer of `goal` bytes, and gives false at the end of the input. The buffer
    /// grows with the bytes that are really there, since the goal may be a damaged length.
    fn buffer_more(&mut self, goal: usize) -> Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        let (have, next) = (self.buffer.len(), self.position + self.buffer.len() as u64);
        let step = match &self.supply {
            InputSource::Whole(all) => {
                (goal - have).max(FILE_READ_BYTES).min(to_usize(all.len() - next))
            }
            InputSource::Pipe(_) => PIPE_READ_BYTES,
        };
        reserve(&mut self.buffer, step)?;
        self.buffer.resize(have + step, 0);
        let room = &mut self.buffer[have..];
        let outcome = match &mut self.supply {
            InputSource::Whole(all) => all.read_at(next, room).map(|()| step),
            InputSource::Pipe(reader) => read_some(reader, room),
        };
        self.buffer.truncate(have + outcome.as_ref().map_or(0, |read| *read));
        self.limits.check_input(self.position + self.buffer.len() as u64)?;
        Ok(outcome? > 0)
    }
}
