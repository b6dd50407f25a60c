//! An input, read from its start to its end: headers are looked at, and bodies taken as regions.

use std::io::{self, Read};
use std::sync::Arc;

use crate::base::{Limits, Result, reserve, truncated};
use crate::store::{Region, RegionReader, Spool};

const PIPE_READ_BYTES: usize = 64 << 10;
/// What follows a header is mostly cells, which may not be wanted.
const FILE_READ_BYTES: usize = 4 << 10;

pub(crate) struct Input<'a> {
    supply: Supply<'a>,
    position: usize,
    /// From `consumed` on, the bytes at `position`, unless the input is in memory.
    buffer: Vec<u8>,
    consumed: usize,
    limits: Limits,
    /// Bytes in memory and pipes have none.
    pub place: Option<Arc<dyn Place>>,
}

/// Where an input lies among other files.
pub(crate) trait Place: Send + Sync {
    /// The input's own name.
    fn file_name(&self) -> &str;

    /// A file that the input names, which must lie in its folder.
    fn sibling(&self, path: &str) -> Result<Region<'static>>;
}

enum Supply<'a> {
    Whole(Region<'a>, RegionReader<'a>),
    Pipe(Box<dyn Read + Send + 'a>),
}

impl<'a> Input<'a> {
    pub fn whole(region: Region<'a>, limits: Limits) -> Result<Self> {
        limits.check_input(region.len() as u64)?;
        let reader = region.reader();
        Ok(Self::new(Supply::Whole(region, reader), limits))
    }

    pub fn pipe(reader: impl Read + Send + 'a, limits: Limits) -> Self {
        Self::new(Supply::Pipe(Box::new(reader)), limits)
    }

    fn new(supply: Supply<'a>, limits: Limits) -> Self {
        Self { supply, position: 0, buffer: Vec::new(), consumed: 0, limits, place: None }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    /// A pipe has none.
    pub fn total_len(&self) -> Option<usize> {
        match &self.supply {
            Supply::Whole(region, _) => Some(region.len()),
            Supply::Pipe(_) => None,
        }
    }

    /// The next bytes: `len` or more, unless the input ends before. It waits for no more than that.
    pub fn peek(&mut self, len: usize) -> Result<&[u8]> {
        let is_in_memory =
            matches!(&self.supply, Supply::Whole(region, _) if region.in_memory().is_some());
        while !is_in_memory && self.buffer.len() - self.consumed < len && self.buffer_more(len)? {}
        Ok(match &self.supply {
            Supply::Whole(region, _) if is_in_memory => {
                region.in_memory().map_or(&[], |storage| &storage.bytes()[self.position..])
            }
            _ => &self.buffer[self.consumed..],
        })
    }

    /// Exactly the next `len` bytes.
    pub fn peek_exact(&mut self, len: usize) -> Result<&[u8]> {
        let (position, end) = (self.position, self.position.saturating_add(len));
        if let Some(total) = self.total_len().filter(|total| *total < end) {
            return Err(truncated(total, end));
        }
        let bytes = self.peek(len)?;
        bytes.get(..len).ok_or_else(|| truncated(position + bytes.len(), end))
    }

    pub fn is_at_end(&mut self) -> Result<bool> {
        Ok(self.peek(1)?.is_empty())
    }

    /// Passes over `len` bytes.
    pub fn skip(&mut self, len: usize) -> Result<()> {
        let end = self.position.saturating_add(len);
        self.skip_up_to(len)?;
        if self.position < end { Err(truncated(self.position, end)) } else { Ok(()) }
    }

    /// As [`skip`](Self::skip), for bytes that the end of the input may cut off.
    pub fn skip_up_to(&mut self, len: usize) -> Result<()> {
        let end = self.position.saturating_add(len);
        if let Some(total) = self.total_len() {
            self.advance(end.min(total) - self.position);
        }
        while self.position < end && !self.is_at_end()? {
            self.advance((end - self.position).min(self.buffer.len() - self.consumed));
        }
        Ok(())
    }

    /// The next `len` bytes. Those of a pipe are spooled.
    pub fn take(&mut self, len: usize) -> Result<Region<'a>> {
        let end = self.position.saturating_add(len);
        if self.total_len().is_none() {
            self.limits.check_input(end as u64)?;
        }
        let region = self.take_up_to(len)?;
        if region.len() < len { Err(truncated(self.position, end)) } else { Ok(region) }
    }

    /// All that is left, for a format that has to start from its end.
    pub fn into_rest(mut self) -> Result<Region<'a>> {
        // One byte past the limit shows that it is exceeded.
        let region = self.take_up_to(self.limits.input_len().saturating_add(1))?;
        self.limits.check_input(self.position as u64).map(|()| region)
    }

    fn take_up_to(&mut self, len: usize) -> Result<Region<'a>> {
        let region = match &mut self.supply {
            Supply::Whole(all, _) => {
                all.claim(self.position, len.min(all.len() - self.position))?
            }
            Supply::Pipe(reader) => {
                let mut spool = Spool::default();
                spool.read_from(&mut self.buffer[self.consumed..].chain(reader), len)?;
                spool.finish()?
            }
        };
        self.advance(region.len());
        Ok(region)
    }

    fn advance(&mut self, len: usize) {
        self.position += len;
        self.consumed = self.buffer.len().min(self.consumed.saturating_add(len));
    }

    /// The buffer grows with what arrives, not with the `goal` that is claimed. False at the end.
    fn buffer_more(&mut self, goal: usize) -> Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        let (have, next) = (self.buffer.len(), self.position + self.buffer.len());
        let step = match &self.supply {
            Supply::Whole(all, _) => (goal - have).max(FILE_READ_BYTES).min(all.len() - next),
            Supply::Pipe(_) => PIPE_READ_BYTES,
        };
        reserve(&mut self.buffer, step)?;
        self.buffer.resize(have + step, 0);
        let room = &mut self.buffer[have..];
        let arrived = match &mut self.supply {
            Supply::Whole(_, reader) => reader.read_at(next, room).map(|()| step),
            Supply::Pipe(reader) => loop {
                match reader.read(room) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    arrived => break arrived.map_err(Into::into),
                }
            },
        };
        self.buffer.truncate(have + arrived.as_ref().map_or(0, |arrived| *arrived));
        self.limits.check_input((self.position + self.buffer.len()) as u64)?;
        Ok(arrived? > 0)
    }
}
