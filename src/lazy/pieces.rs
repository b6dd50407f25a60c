//! Reads a tensor's fixed-width elements as jobs.
//!
//! A *cut* is a position from which a new cursor can read without decoding what lies before, such as the start of a row
//! group. Between cuts, threads read pieces side by side. Without cuts, one reads while the caller uses what has come.

use std::ops::Range;

use super::{Backing, Cursor, LazyTensor};
use crate::base::{
    Job, MemoryOrder, Result, Spares, Workers, in_order, memory_share, resize, threads,
};

/// Enough to be worth handing to another thread, and little enough to stay in a cache.
const PIECE_BYTES: usize = 1 << 20;

pub(crate) struct Piece {
    pub elements: Range<usize>,
    /// How far its cursor will go on. A cursor that knows that can take longer runs, and fetch ahead.
    pub horizon: usize,
}

/// The pieces of these elements, and whether threads can read them side by side.
pub(crate) fn pieces(
    Range { mut start, end }: Range<usize>,
    width: usize,
    next_cut: impl Fn(usize) -> Option<usize>,
) -> (bool, impl Iterator<Item = Piece>) {
    let step = (PIECE_BYTES / width).max(1);
    let count = (end - start).div_ceil(step);
    let has_cuts = threads() > 1 && next_cut(end.min(start + step)).is_some_and(|cut| cut < end);
    // The count tells `in_order` when there is too little work for another thread.
    let all = (0..count).map_while(move |_| {
        let mut piece = Piece { elements: start..end.min(start + step), horizon: end };
        if has_cuts {
            piece.horizon = next_cut(piece.elements.end).map_or(end, |cut| cut.min(end));
            piece.elements.end = piece.horizon;
        }
        start = piece.elements.end;
        (!piece.elements.is_empty()).then_some(piece)
    });
    (has_cuts, all)
}

/// A thread's own cursor, which is opened for its first piece.
pub(crate) struct OwnCursor<'t, 'a> {
    tensor: &'t LazyTensor<'a>,
    cursor: Option<Box<dyn Cursor + 't>>,
}

impl<'t, 'a> OwnCursor<'t, 'a> {
    pub fn new(tensor: &'t LazyTensor<'a>) -> Self {
        Self { tensor, cursor: None }
    }

    pub fn get(&mut self) -> Result<&mut (dyn Cursor + 't)> {
        let cursor = self.cursor.take().map_or_else(|| self.tensor.cursor(), Ok)?;
        Ok(self.cursor.insert(cursor).as_mut())
    }

    /// `out` has the size of the piece.
    fn copy(&mut self, Piece { elements, horizon }: Piece, mut out: &mut [u8]) -> Result<()> {
        let (cursor, mut position) = (self.get()?, elements.start);
        if horizon == elements.end {
            return cursor.copy(elements, out);
        }
        while !out.is_empty() {
            let block = cursor.block(position..horizon)?;
            position += block.len();
            // The last block may reach past the piece, and is then copied only in part.
            let _copied = std::io::Write::write(&mut out, block.bytes())?;
        }
        Ok(())
    }
}

impl<'a> LazyTensor<'a> {
    /// The first cut from this position on, in row-major order. The end is one.
    pub(crate) fn next_cut(&self, position: usize) -> Option<usize> {
        // Remote bytes are fetched ahead of one reader.
        let width = self.dtype().width().filter(|_| !self.is_remote())?;
        let cut = match &self.backing {
            _ if position >= self.len() => position,
            _ if self.layout().order() != MemoryOrder::RowMajor => {
                // A transposition is quick only in large blocks.
                self.ready().map(|_| position.next_multiple_of(4 * PIECE_BYTES / width))?
            }
            Backing::Stored(region) if region.is_remote() => return None,
            Backing::Computed(source, _) => {
                source.next_cut(self.start / width + position)? - self.start / width
            }
            _ => position,
        };
        Some(cut.min(self.len()))
    }

    /// Whether these elements can be read by themselves, with no waste.
    pub(crate) fn is_cut_around(&self, elements: &Range<usize>) -> bool {
        let is_cut = |at| at == 0 || at == self.len() || self.next_cut(at) == Some(at);
        is_cut(elements.start) && is_cut(elements.end)
    }

    /// Copies these elements to `out`, which has their size.
    pub(crate) fn copy(&self, elements: Range<usize>, mut out: &mut [u8]) -> Result<()> {
        let width = self.layout().width();
        let (has_cuts, pieces) = pieces(elements.clone(), width, |at| self.next_cut(at));
        if !has_cuts {
            return self.cursor()?.copy(elements, out);
        }
        let bytes = self.place_bytes();
        let jobs = pieces.map(|piece| {
            let room = out.split_off_mut(..piece.elements.len() * width).unwrap_or_default();
            Ok(Job { bytes, input: (piece, room) })
        });
        let new_worker = || {
            let mut cursor = OwnCursor::new(self);
            move |(piece, room)| cursor.copy(piece, room)
        };
        in_order(Workers::Any, jobs, new_worker, Ok)
    }

    /// Gives `take` the bytes of these elements in order, some at a time.
    pub(crate) fn for_each_run(
        &self,
        elements: Range<usize>,
        take: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let (width, most_bytes) = (self.layout().width(), memory_share(4));
        let lies_in_memory =
            self.layout().order() == MemoryOrder::RowMajor && self.ready().is_some();
        if threads() == 1 || elements.len() <= PIECE_BYTES / width || lies_in_memory {
            return self.cursor()?.for_each(elements, |block| take(block.bytes()));
        }
        // A job's piece waits in memory until it is due, so cuts that lie far apart are of no use.
        let first_cut = self.next_cut(elements.start + PIECE_BYTES / width);
        let fits = first_cut.is_some_and(|cut| cut - elements.start <= most_bytes / width);
        let (has_cuts, pieces) = pieces(elements, width, |at| self.next_cut(at).filter(|_| fits));
        let place_bytes = if has_cuts { self.place_bytes() } else { 0 };
        let spares = &Spares::<Vec<u8>>::default();
        let jobs = pieces.map(|piece| {
            Ok(Job {
                bytes: (piece.elements.len() * width).min(most_bytes) + place_bytes,
                input: piece,
            })
        });
        let new_worker = || {
            let mut cursor = OwnCursor::new(self);
            move |piece: Piece| {
                if piece.elements.len() > most_bytes / width {
                    return Ok(Run::Unread(piece.elements));
                }
                let mut bytes = spares.take();
                resize(&mut bytes, piece.elements.len() * width)?;
                cursor.copy(piece, &mut bytes).map(|()| Run::Read(bytes))
            }
        };
        let workers = if has_cuts { Workers::Any } else { Workers::One };
        in_order(workers, jobs, new_worker, |run| match run {
            Run::Read(bytes) => take(&bytes).map(|()| spares.put(bytes)),
            Run::Unread(run) => self.cursor()?.for_each(run, |block| take(block.bytes())),
        })
    }

    /// Whether the tensor is worth a job, is small enough to be computed whole, and can't be shared among threads itself.
    fn is_one_job(&self) -> bool {
        const MIN_BYTES: usize = 16 << 10;
        let bytes = self.layout().byte_len();
        matches!(self.backing, Backing::Computed(..))
            && self.dtype().width().is_some()
            && !self.is_remote()
            && (MIN_BYTES..=memory_share(4)).contains(&bytes)
            && (bytes <= 2 * PIECE_BYTES || self.next_cut(1).is_none())
    }
}

enum Run {
    Read(Vec<u8>),
    /// The piece is too large to wait in memory, so the caller reads it when it is due.
    Unread(Range<usize>),
}

/// Gives `take` each tensor with its index. Those that are one job each, such as the deflated members of a zip, are
/// computed ahead, side by side.
pub(crate) fn computed_ahead<'t, 'a: 't>(
    tensors: impl Iterator<Item = &'t LazyTensor<'a>>,
    mut take: impl FnMut(usize, &LazyTensor<'a>) -> Result<()>,
) -> Result<()> {
    let is_shared = threads() > 1 && tensors.size_hint().1 != Some(1);
    let jobs = tensors.enumerate().map(|(index, tensor)| {
        let is_job = is_shared && tensor.is_one_job();
        let bytes = if is_job { tensor.layout().byte_len() + tensor.place_bytes() } else { 0 };
        Ok(Job { bytes, input: (index, tensor, is_job) })
    });
    let compute = |(index, tensor, is_job): (usize, &LazyTensor<'a>, bool)| {
        let loaded = is_job.then(|| tensor.load()).transpose()?;
        let loaded = loaded.map(|own| LazyTensor::from(own).with_origin(tensor.origin().cloned()));
        Ok((index, loaded.unwrap_or_else(|| tensor.clone())))
    };
    in_order(Workers::Any, jobs, || compute, |(index, tensor)| take(index, &tensor))
}
