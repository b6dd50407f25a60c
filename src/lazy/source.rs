//! Elements that are made on demand, a block at a time.

use std::ops::Range;
use std::sync::Arc;

use super::LazyTensor;
use crate::base::{Result, check_cancelled, error, resize};
use crate::kernels::number::CastMode;
use crate::tensor::elements::{Elements, Mark, Payload, RawElement};

/// About the bytes of a block that a source has to make: few enough to stay in the cache.
pub(crate) const BLOCK_BYTES: usize = 256 << 10;
/// A guess at what a decompressor or a reader of pages holds.
pub(crate) const SLOW_READING_BYTES: usize = 4 << 20;
const BLOCK_ELEMENTS_OF_VARIABLE_LENGTH: usize = 4096;

/// A flat run of elements. A lazy tensor's layout says how they form the tensor.
pub(crate) trait Source: Send + Sync {
    /// All the elements, if the source has a better way to them than block by block.
    fn whole(&self) -> Result<Option<Elements<'static>>> {
        Ok(None)
    }

    fn cursor(&self) -> Result<Box<dyn Cursor + '_>>;

    /// The first position from this one on at which a new cursor can start without decoding what lies before.
    fn next_cut(&self, _position: usize) -> Option<usize> {
        None
    }

    /// The tensors that the elements are made from, if any. The next three methods ask those by default.
    fn inputs(&self) -> &[LazyTensor<'_>] {
        &[]
    }

    /// Tests the checksums that cover these elements. A cursor that is read to its end does that by
    /// itself, so this is for a reader that takes only a part.
    fn verify(&self) -> Result<()> {
        self.inputs().iter().try_for_each(LazyTensor::verify)
    }

    /// Says that all the elements will be read soon, so that remote ones can be fetched ahead.
    fn will_read(&self) {
        self.inputs().iter().for_each(LazyTensor::will_read);
    }

    /// Whether the elements have to be decoded, so that a listing should read only the first block.
    fn is_slow_to_read(&self) -> bool {
        self.inputs().iter().any(LazyTensor::is_slow_to_read)
    }

    /// Set if the elements lie in chunks, so that a slice can read only those that it touches.
    fn chunked(&self) -> Option<&dyn Chunked> {
        None
    }

    /// The tensor whose elements these are a cast of.
    fn cast_of(&self) -> Option<(&LazyTensor<'_>, CastMode)> {
        None
    }

    /// The type and the stored bytes of quantized elements that are only listed.
    fn quantized(&self) -> Option<(&'static str, usize)> {
        None
    }

    /// About the memory that a cursor needs to keep its place. It is 0 if a new cursor goes on
    /// from anywhere as cheaply.
    fn place_bytes(&self) -> usize {
        if self.is_slow_to_read() { SLOW_READING_BYTES } else { BLOCK_BYTES }
    }
}

/// A source of which any box can be read by itself. It may be far larger than the limits, which apply to
/// what is taken of it.
pub(crate) trait Chunked {
    /// The elements of a view in row-major order, if they are a box. The first lies `origin` bytes into this
    /// source's.
    fn view(&self, origin: usize, layout: &crate::base::Layout) -> Option<Arc<dyn Source>>;

    /// Refuses to read all of it, if that is past the limits.
    fn check_size(&self) -> Result<()>;
}

/// One reading of elements, with the buffers and the place that it keeps.
pub(crate) trait Cursor {
    /// The first few of these elements, and at least one. The range is not empty. It is cheap to go
    /// on from within the last block; going back may start the reading over.
    fn block(&mut self, elements: Range<usize>) -> Result<Block<'_>>;

    /// Copies fixed-width elements to `out`, which has their size.
    fn copy(&mut self, mut elements: Range<usize>, mut out: &mut [u8]) -> Result<()> {
        while !elements.is_empty() {
            check_cancelled()?;
            let block = self.block(elements.clone())?;
            elements.start += block.len();
            std::io::Write::write_all(&mut out, block.bytes())?;
        }
        Ok(())
    }
}

/// Valid elements that follow one another.
pub(crate) enum Block<'b> {
    Fixed { bytes: &'b [u8], width: usize },
    Variable(Vec<RawElement<'b>>),
}

impl<'b> Block<'b> {
    pub fn len(&self) -> usize {
        match self {
            Self::Fixed { bytes, width } => bytes.len() / width,
            Self::Variable(elements) => elements.len(),
        }
    }

    /// The bytes of fixed-width elements; none of others.
    pub fn bytes(&self) -> &'b [u8] {
        match self {
            Self::Fixed { bytes, .. } => bytes,
            Self::Variable(_) => &[],
        }
    }

    pub fn elements(&self) -> impl Iterator<Item = RawElement<'b>> {
        let (fixed, variable) = match self {
            Self::Fixed { bytes, width } => (bytes.chunks_exact(*width), &[][..]),
            Self::Variable(elements) => ([].chunks_exact(1), elements.as_slice()),
        };
        fixed.map(RawElement::untagged).chain(variable.iter().copied())
    }

    /// Those of `wanted` that lie in `bytes`, whose first element has the position `first`.
    pub fn within(bytes: &'b [u8], width: usize, first: usize, wanted: Range<usize>) -> Self {
        let bytes = &bytes[(wanted.start - first) * width..];
        Self::Fixed { bytes: &bytes[..bytes.len().min(wanted.len().saturating_mul(width))], width }
    }
}

impl dyn Cursor + '_ {
    pub fn for_each(
        &mut self,
        mut elements: Range<usize>,
        mut visit: impl FnMut(&Block<'_>) -> Result<()>,
    ) -> Result<()> {
        while !elements.is_empty() {
            check_cancelled()?;
            let block = self.block(elements.clone())?;
            elements.start += block.len();
            visit(&block)?;
        }
        Ok(())
    }

    /// The first `most` of these fixed-width elements, or all if there are fewer: where they lie if
    /// they are in one block, and else in `spare`.
    pub fn with_run<T>(
        &mut self,
        elements: Range<usize>,
        most: usize,
        spare: &mut Vec<u8>,
        visit: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<T> {
        check_cancelled()?;
        let len = elements.len().min(most);
        let mut block = self.block(elements.clone())?;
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
            block = self.block(elements.start + done..elements.end)?;
        }
    }
}

/// A cursor over fixed-width elements that `fill` writes to a reused buffer. It must write at least the first
/// element that is wanted, and returns the position at which the buffer starts.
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
    fn block(&mut self, elements: Range<usize>) -> Result<Block<'_>> {
        if !self.filled.contains(&elements.start) {
            self.filled = 0..0;
            let first = (self.fill)(elements.clone(), &mut self.buffer)?;
            self.filled = first..first + self.buffer.len() / self.width;
        }
        Ok(Block::within(&self.buffer, self.width, self.filled.start, elements))
    }
}

/// As [`filling`], for elements of any kind that come in pieces of their own.
pub(crate) fn in_pieces<'s>(
    width: usize,
    piece: impl FnMut(Range<usize>) -> Result<(usize, Elements<'s>)> + 's,
) -> Box<dyn Cursor + 's> {
    Box::new(InPieces { width, piece, current: None })
}

struct InPieces<'s, F> {
    width: usize,
    piece: F,
    current: Option<(Range<usize>, Elements<'s>, Mark)>,
}

impl<'s, F: FnMut(Range<usize>) -> Result<(usize, Elements<'s>)>> Cursor for InPieces<'s, F> {
    fn block(&mut self, elements: Range<usize>) -> Result<Block<'_>> {
        // The old piece goes before the next one is made.
        let current = match self.current.take().filter(|(has, ..)| has.contains(&elements.start)) {
            Some(current) => current,
            None => {
                let (first, piece) = (self.piece)(elements.clone())?;
                (first..first + count(&piece, self.width), piece, Mark::default())
            }
        };
        let (has, piece, mark) = self.current.insert(current);
        Ok(match piece.payload() {
            Payload::Fixed(storage) => {
                Block::within(storage.bytes(), self.width, has.start, elements)
            }
            Payload::Variable(piece) => {
                let rest = Arc::as_ref(piece).iter_from(elements.start - has.start, mark);
                Block::Variable(
                    rest.take(elements.len().min(BLOCK_ELEMENTS_OF_VARIABLE_LENGTH)).collect(),
                )
            }
        })
    }
}

fn count(elements: &Elements<'_>, width: usize) -> usize {
    match elements.payload() {
        Payload::Fixed(storage) => storage.len() / width,
        Payload::Variable(elements) => elements.count(),
    }
}

/// A cursor over elements that can only be read from their start. `start` begins a reading, and returns a
/// function that gives one piece after another.
pub(crate) fn in_sequence<'s, N: FnMut() -> Result<Elements<'s>> + 's>(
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
                return Err(error!(Malformed, "the elements end after {position}"));
            } else if position > wanted.start {
                reading = Some((position, next));
                return Ok((first, piece));
            }
        }
    })
}

/// A cursor over elements that are all in memory.
pub(crate) fn over<'s>(width: usize, elements: Elements<'s>) -> Box<dyn Cursor + 's> {
    in_pieces(width, move |_| Ok((0, elements.clone())))
}
