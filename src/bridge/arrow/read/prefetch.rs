//! Fetches the columns of a remote table ahead.
//!
//! Tables are stored batch by batch, and read column by column. Where a batch has many short columns, that
//! would take a request for each, or fetch the same bytes for each. So a block of the file that several
//! columns have asked for is fetched whole, and waits in a spool for the others.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::base::{Limits, Result, Storage, to_usize};
use crate::codec::Input;
use crate::store::{Blob, Budget, NEAR_BYTES, Region, locked};

const BLOCK_BYTES: u64 = 1 << 20;
/// Longer ranges are worth a request of their own.
const SHORT_BYTES: u64 = NEAR_BYTES / 2;
/// A few columns are read side by side, or in a few passes, so nothing needs to wait for them.
const MIN_COLUMNS: usize = 4;

/// It does nothing for an input that is not remote.
#[derive(Clone)]
pub(in crate::bridge::arrow) struct Prefetch(Option<Arc<Blocks>>);

impl Prefetch {
    /// Gives the same input back, which from then on is read through the blocks.
    pub fn of(input: Input<'_>, limits: Limits) -> Result<(Self, Input<'_>)> {
        if input.total_len().is_none() {
            return Ok((Self(None), input));
        }
        let file = input.into_rest()?;
        if !file.is_remote() {
            return Ok((Self(None), Input::whole(file, limits)?));
        }
        let blocks = Arc::new(Blocks { file: file.into_owned()?, blocks: Mutex::default() });
        let input = Input::whole(Region::of_blob(Arc::clone(&blocks) as _), limits)?;
        Ok((Self(Some(blocks)), input))
    }

    pub fn is_remote(&self) -> bool {
        self.0.is_some()
    }

    /// Whether this many bytes of a column are too few for a request of their own.
    pub fn is_short(&self, len: u64) -> bool {
        self.is_remote() && len <= SHORT_BYTES
    }

    /// Says that these bytes of the input, which belong to this column, will be read soon.
    pub fn will_read(&self, column: usize, range: Range<u64>) {
        let Some(blocks) = &self.0 else { return };
        if self.is_short(range.end.saturating_sub(range.start)) {
            pieces(range.clone()).for_each(|(number, _)| blocks.ask(number, column));
        }
        blocks.will_read(range);
    }

    /// Gives up the blocks that have been fetched.
    pub fn release(&self) {
        if let Some(blocks) = &self.0 {
            locked(&blocks.blocks).clear();
        }
    }
}

struct Blocks {
    file: Region<'static>,
    /// Those that a column has asked for, by their numbers.
    blocks: Mutex<HashMap<u64, Block>>,
}

#[derive(Clone)]
enum Block {
    /// These columns have each fetched their own bytes of it.
    Asked(Vec<usize>),
    /// The next read fetches all of it.
    Due,
    Fetched(Storage<'static>),
}

/// The number of each block that a range lies in, and the range's bytes there.
fn pieces(range: Range<u64>) -> impl Iterator<Item = (u64, Range<u64>)> {
    (range.start / BLOCK_BYTES..range.end.div_ceil(BLOCK_BYTES)).map(move |number| {
        let start = number * BLOCK_BYTES;
        (number, range.start.max(start)..range.end.min(start.saturating_add(BLOCK_BYTES)))
    })
}

impl Blocks {
    fn extent(&self, number: u64) -> Range<u64> {
        let at = |number: u64| number.saturating_mul(BLOCK_BYTES).min(self.file.len());
        at(number)..at(number + 1)
    }

    /// A block is due once the requests for its columns have cost as much as all its bytes would.
    fn ask(&self, number: u64, column: usize) {
        let (extent, mut blocks) = (self.extent(number), locked(&self.blocks));
        let block = blocks.entry(number).or_insert(Block::Asked(Vec::new()));
        if let Block::Asked(columns) = block
            && !columns.contains(&column)
        {
            columns.push(column);
            if columns.len() >= MIN_COLUMNS.max(to_usize((extent.end - extent.start) / NEAR_BYTES))
            {
                *block = Block::Due;
            }
        }
    }

    fn block(&self, number: u64) -> Option<Block> {
        locked(&self.blocks).get(&number).cloned()
    }

    /// The bytes of a block that is to be read whole.
    fn whole(&self, number: u64) -> Result<Option<Storage<'static>>> {
        match self.block(number) {
            Some(Block::Fetched(bytes)) => Ok(Some(bytes)),
            Some(Block::Due) => {
                let extent = self.extent(number);
                let bytes = Budget::Bounded
                    .filled(to_usize(extent.end - extent.start), |bytes| {
                        self.file.read_at(extent.start, bytes)
                    })?;
                locked(&self.blocks).insert(number, Block::Fetched(bytes.clone()));
                Ok(Some(bytes))
            }
            Some(Block::Asked(_)) | None => Ok(None),
        }
    }
}

impl Blob for Blocks {
    fn len(&self) -> u64 {
        self.file.len()
    }

    fn read_at(&self, offset: u64, mut into: &mut [u8]) -> io::Result<()> {
        if into.len() as u64 > SHORT_BYTES {
            return Ok(self.file.read_at(offset, into)?);
        }
        for (number, range) in pieces(offset..offset + into.len() as u64) {
            let (here, rest) = into.split_at_mut(to_usize(range.end - range.start));
            match self.whole(number)? {
                Some(bytes) => Region::from(bytes).read_at(range.start % BLOCK_BYTES, here)?,
                None => self.file.read_at(range.start, here)?,
            }
            into = rest;
        }
        Ok(())
    }

    fn read_each(&self, reads: &mut dyn Iterator<Item = (u64, &mut [u8])>) -> io::Result<()> {
        Ok(self.file.read_each(reads)?)
    }

    fn will_read(&self, range: Range<u64>) {
        if range.end.saturating_sub(range.start) > SHORT_BYTES {
            return self.file.will_read(range);
        }
        for (number, range) in pieces(range) {
            match self.block(number) {
                Some(Block::Fetched(_)) => {}
                Some(Block::Due) => self.file.will_read(self.extent(number)),
                Some(Block::Asked(_)) | None => self.file.will_read(range),
            }
        }
    }

    fn is_remote(&self) -> bool {
        true
    }
}
