//! Cells that are made on demand, a block at a time.

use std::ops::Range;
use std::sync::Arc;

use crate::base::{Result, check_interrupt, error, resize};
use crate::tensor::cells::{Cells, Mark, Payload, RawCell};

/// About the bytes of a block that a source has to make: few enough to stay in the cache.
pub(crate) const BLOCK_BYTES: usize = 256 << 10;
/// A guess at what a decompressor or a reader of pages holds.
pub(crate) const SLOW_READING_BYTES: usize = 4 << 20;
const BLOCK_CELLS_OF_VARIABLE_LENGTH: usize = 4096;

/// A flat run of cells. A lazy tensor's layout says how they form the tensor.
pub(crate) trait Source: Send + Sync {
    /// All the cells, if the source has a better way to them than block by block.
    fn whole(&self) -> Result<Option<Cells<'static>>> {
        Ok(None)
    }

    fn cursor(&self) -> Result<Box<dyn Cursor + '_>>;

    /// Tests the checksums that cover these cells. A cursor that is read to its end does that by
    /// itself, so this is for a reader that takes only a part.
    fn verify(&self) -> Result<()> {
        Ok(())
    }

    /// Whether the cells have to be decoded, so that a listing should read only the first block.
    fn is_slow_to_read(&self) -> bool {
        false
    }

    /// About the memory that a cursor needs to keep its place. It is 0 if a new cursor goes on
    /// from anywhere as cheaply.
    fn place_bytes(&self) -> usize {
        if self.is_slow_to_read() { SLOW_READING_BYTES } else { BLOCK_BYTES }
    }
}

/// One reading of cells, with the buffers and the place that it keeps.
pub(crate) trait Cursor {
    /// The first few of these cells, and at least one. The range is not empty. It is cheap to go
    /// on from within the last block; going back may start the reading over.
    fn block(&mut self, cells: Range<usize>) -> Result<Block<'_>>;

    /// Copies fixed-width cells to `out`, which has their size.
    fn copy(&mut self, mut cells: Range<usize>, mut out: &mut [u8]) -> Result<()> {
        while !cells.is_empty() {
            check_interrupt()?;
            let block = self.block(cells.clone())?;
            cells.start += block.len();
            std::io::Write::write_all(&mut out, block.bytes())?;
        }
        Ok(())
    }
}

/// Valid cells that follow one another.
pub(crate) enum Block<'b> {
    Fixed { bytes: &'b [u8], width: usize },
    Variable(Vec<RawCell<'b>>),
}

impl<'b> Block<'b> {
    pub fn len(&self) -> usize {
        match self {
            Self::Fixed { bytes, width } => bytes.len() / width,
            Self::Variable(cells) => cells.len(),
        }
    }

    /// The bytes of fixed-width cells; none of others.
    pub fn bytes(&self) -> &'b [u8] {
        match self {
            Self::Fixed { bytes, .. } => bytes,
            Self::Variable(_) => &[],
        }
    }

    pub fn cells(&self) -> impl Iterator<Item = RawCell<'b>> {
        let (fixed, variable) = match self {
            Self::Fixed { bytes, width } => (bytes.chunks_exact(*width), &[][..]),
            Self::Variable(cells) => ([].chunks_exact(1), cells.as_slice()),
        };
        fixed.map(RawCell::untagged).chain(variable.iter().copied())
    }

    /// Those of `wanted` that lie in `bytes`, whose first cell has the position `first`.
    pub fn within(bytes: &'b [u8], width: usize, first: usize, wanted: Range<usize>) -> Self {
        let bytes = &bytes[(wanted.start - first) * width..];
        Self::Fixed { bytes: &bytes[..bytes.len().min(wanted.len().saturating_mul(width))], width }
    }
}

impl dyn Cursor + '_ {
    pub fn for_each(
        &mut self,
        mut cells: Range<usize>,
        mut visit: impl FnMut(&Block<'_>) -> Result<()>,
    ) -> Result<()> {
        while !cells.is_empty() {
            check_interrupt()?;
            let block = self.block(cells.clone())?;
            cells.start += block.len();
            visit(&block)?;
        }
        Ok(())
    }

    /// The first `most` of these fixed-width cells, or all if there are fewer: where they lie if
    /// they are in one block, and else in `spare`.
    pub fn with_run<T>(
        &mut self,
        cells: Range<usize>,
        most: usize,
        spare: &mut Vec<u8>,
        visit: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<T> {
        check_interrupt()?;
        let len = cells.len().min(most);
        let mut block = self.block(cells.clone())?;
        let width = block.bytes().len() / block.len();
        if let Some(run) = block.bytes().get(..len * width) {
            return visit(run);
        }
        resize(spare, len * width)?;
        let mut done = 0;
        loop {
            done += std::io::Write::write(&mut &mut spare[done * width..], block.bytes())? / width;
            if done == len {
                return visit(spare);
            }
            block = self.block(cells.start + done..cells.end)?;
        }
    }
}

/// A cursor over fixed-width cells that `fill` writes to a reused buffer. That must cover the first
/// cell wanted, and gives the position of the buffer's first.
pub(crate) fn filling<'s>(
    width: usize,
    fill: impl FnMut(Range<usize>, &mut Vec<u8>) -> Result<usize> + 's,
) -> Box<dyn Cursor + 's> {
    Box::new(Filling { width, fill, buffer: Vec::new(), filled: 0..0 })
}

struct Filling<F> {
    width: usize,
    fill: F,
    buffer: Vec<u8>,
    filled: Range<usize>,
}

impl<F: FnMut(Range<usize>, &mut Vec<u8>) -> Result<usize>> Cursor for Filling<F> {
    fn block(&mut self, cells: Range<usize>) -> Result<Block<'_>> {
        if !self.filled.contains(&cells.start) {
            self.filled = 0..0;
            let first = (self.fill)(cells.clone(), &mut self.buffer)?;
            self.filled = first..first + self.buffer.len() / self.width;
        }
        Ok(Block::within(&self.buffer, self.width, self.filled.start, cells))
    }
}

/// As [`filling`], for cells of any kind that come in pieces of their own.
pub(crate) fn in_pieces<'s>(
    width: usize,
    piece: impl FnMut(Range<usize>) -> Result<(usize, Cells<'s>)> + 's,
) -> Box<dyn Cursor + 's> {
    Box::new(InPieces { width, piece, current: None })
}

struct InPieces<'s, F> {
    width: usize,
    piece: F,
    current: Option<(Range<usize>, Cells<'s>, Mark)>,
}

impl<'s, F: FnMut(Range<usize>) -> Result<(usize, Cells<'s>)>> Cursor for InPieces<'s, F> {
    fn block(&mut self, cells: Range<usize>) -> Result<Block<'_>> {
        // The old piece goes before the next one is made.
        let current = match self.current.take().filter(|(has, ..)| has.contains(&cells.start)) {
            Some(current) => current,
            None => {
                let (first, piece) = (self.piece)(cells.clone())?;
                (first..first + count(&piece, self.width), piece, Mark::default())
            }
        };
        let (has, piece, mark) = self.current.insert(current);
        Ok(match piece.payload() {
            Payload::Fixed(storage) => Block::within(storage.bytes(), self.width, has.start, cells),
            Payload::Variable(piece) => {
                let rest = Arc::as_ref(piece).iter_from(cells.start - has.start, mark);
                Block::Variable(
                    rest.take(cells.len().min(BLOCK_CELLS_OF_VARIABLE_LENGTH)).collect(),
                )
            }
        })
    }
}

fn count(cells: &Cells<'_>, width: usize) -> usize {
    match cells.payload() {
        Payload::Fixed(storage) => storage.len() / width,
        Payload::Variable(cells) => cells.count(),
    }
}

/// A cursor over cells that can only be read from their start. `start` gives what then gives one
/// piece after another.
pub(crate) fn in_sequence<'s, N: FnMut() -> Result<Cells<'s>> + 's>(
    width: usize,
    start: impl Fn() -> Result<N> + 's,
) -> Box<dyn Cursor + 's> {
    let mut reading = None;
    in_pieces(width, move |wanted| {
        let (mut position, mut next) = match reading.take().filter(|(at, _)| *at <= wanted.start) {
            Some(reading) => reading,
            None => (0, start()?),
        };
        loop {
            let (first, piece) = (position, next()?);
            position += count(&piece, width);
            if position == first {
                return Err(error!(Malformed, "the cells end after {position}"));
            } else if position > wanted.start {
                reading = Some((position, next));
                return Ok((first, piece));
            }
        }
    })
}

/// A cursor over cells that are all in memory.
pub(crate) fn over<'s>(width: usize, cells: Cells<'s>) -> Box<dyn Cursor + 's> {
    in_pieces(width, move |_| Ok((0, cells.clone())))
}
