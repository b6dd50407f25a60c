//! What was done to a chunk's bytes on their way to the store, and how it is undone.

use std::ops::Range;

use super::blosc::unshuffle_bytes;
use super::checksums::{self, Checksum};
use super::compression::{Compressor, check_len};
use crate::base::{Result, error};
use crate::dtype::DType;
use crate::store::Workspace;

/// No writer has this many, and each is a pass over the chunk.
const MAX_FILTERS: usize = 16;

/// A step that keeps the length of the bytes, or adds a checksum's.
#[derive(Clone, Copy)]
pub(in crate::bridge) enum Filter {
    Checksum(Checksum),
    /// The first bytes of all elements of this width come first, then the second ones, and so on.
    Shuffle(usize),
}

#[derive(Clone, Copy)]
pub(in crate::bridge) enum Step {
    Filter(Filter),
    Compressor(Compressor),
}

/// The steps in the order in which a writer takes them.
#[derive(Clone, Default)]
pub(in crate::bridge) struct Pipeline {
    pub delta: Option<Delta>,
    before: Vec<Filter>,
    compressor: Option<Compressor>,
    after: Vec<Filter>,
}

/// The room that undoing a pipeline needs.
pub(in crate::bridge) struct Rooms {
    pub stored: Workspace,
    inflated: Workspace,
    summed: Workspace,
}

impl Rooms {
    pub fn new(max_heap_bytes: usize) -> Self {
        let [stored, inflated, summed] = [(); 3].map(|()| Workspace::new(max_heap_bytes));
        Self { stored, inflated, summed }
    }
}

impl Pipeline {
    /// Adds the next step that the writer took.
    pub fn add(&mut self, step: Step) -> Result<()> {
        match (step, self.compressor) {
            _ if self.before.len() + self.after.len() == MAX_FILTERS => {
                return Err(error!(Malformed, "it has more than {MAX_FILTERS} filters"));
            }
            (Step::Filter(filter), None) => self.before.push(filter),
            (Step::Filter(filter), Some(_)) => self.after.push(filter),
            (Step::Compressor(compressor), None) => self.compressor = Some(compressor),
            (Step::Compressor(_), Some(_)) => {
                return Err(error!(Unsupported, "a second compressor is not supported"));
            }
        }
        Ok(())
    }

    /// Decodes the first `stored_len` bytes of [`Rooms::stored`], which must give `need` bytes. Strings of any length have
    /// no such number, and then `measure` is asked how many the compressor gives.
    pub fn undo<'r>(
        &self,
        rooms: &'r mut Rooms,
        stored_len: usize,
        need: Option<usize>,
        measure: impl FnOnce(Compressor, &[u8]) -> Result<usize>,
        spare: &mut Workspace,
    ) -> Result<&'r mut [u8]> {
        let encoded_len = need.map(|need| self.delta.map_or(need, |delta| delta.stored_len(need)));
        let mut bytes = undo_filters(&self.after, rooms.stored.room(stored_len)?, spare)?;
        if let Some(compressor) = self.compressor {
            let sums = self.before.iter().filter(|filter| matches!(filter, Filter::Checksum(_)));
            let len = match encoded_len {
                Some(len) => len.saturating_add(sums.count() * checksums::LEN),
                None => measure(compressor, bytes)?,
            };
            compressor.check_can_give(bytes, len)?;
            let inflated = rooms.inflated.room(len)?;
            compressor.inflate(bytes, inflated, spare)?;
            bytes = inflated;
        }
        bytes = undo_filters(&self.before, bytes, spare)?;
        check_len(bytes.len(), encoded_len.unwrap_or(bytes.len()))?;
        let Some((delta, need)) = self.delta.zip(need) else { return Ok(bytes) };
        let summed = rooms.summed.room(need)?;
        delta.sum_up(bytes, summed);
        Ok(summed)
    }
}

fn undo_filters<'b>(
    filters: &[Filter],
    mut bytes: &'b mut [u8],
    spare: &mut Workspace,
) -> Result<&'b mut [u8]> {
    for filter in filters.iter().rev() {
        match *filter {
            Filter::Checksum(checksum) => {
                let Range { start, end } = checksum.verify(bytes)?;
                bytes = bytes.split_at_mut(end).0.split_at_mut(start).1;
            }
            Filter::Shuffle(width) if width > 1 && bytes.len() >= width => {
                // Bytes past the last whole element stay where they are.
                let elements = bytes.split_at_mut(bytes.len() / width * width).0;
                let shuffled = spare.room(elements.len())?;
                shuffled.copy_from_slice(elements);
                unshuffle_bytes(shuffled, width, elements)?;
            }
            Filter::Shuffle(_) => {}
        }
    }
    Ok(bytes)
}

/// Each element is stored as its difference from the one before, perhaps as a narrower integer.
#[derive(Clone, Copy)]
pub(in crate::bridge) struct Delta {
    dtype: DType,
    /// The bytes of a difference, and of an element.
    widths: [usize; 2],
    is_signed: bool,
}

impl Delta {
    pub fn new(dtype: DType, stored: DType) -> Option<Self> {
        let widths = [stored.width()?, dtype.width()?];
        let is_known = match dtype {
            DType::F32 | DType::F64 => stored == dtype,
            _ => dtype.is_integer() && stored.is_integer() && stored.width() <= dtype.width(),
        };
        let is_signed = matches!(stored, DType::I8 | DType::I16 | DType::I32 | DType::I64);
        is_known.then_some(Self { dtype, widths, is_signed })
    }

    fn stored_len(self, len: usize) -> usize {
        let [stored, width] = self.widths;
        len / width * stored
    }

    fn sum_up(self, differences: &[u8], elements: &mut [u8]) {
        let ([stored, width], mut sum) = (self.widths, None::<u64>);
        for (bytes, out) in differences.chunks_exact(stored).zip(elements.chunks_exact_mut(width)) {
            let is_negative = self.is_signed && bytes.last().is_some_and(|last| *last >= 0x80);
            let sign = if is_negative { u64::MAX } else { 0 };
            let bits = bytes.iter().rev().fold(sign, |bits, byte| bits << 8 | u64::from(*byte));
            let next = sum.map_or(bits, |sum| match self.dtype {
                DType::F32 => {
                    (f32::from_bits(sum as u32) + f32::from_bits(bits as u32)).to_bits().into()
                }
                DType::F64 => (f64::from_bits(sum) + f64::from_bits(bits)).to_bits(),
                _ => sum.wrapping_add(bits),
            });
            out.copy_from_slice(next.to_le_bytes().split_at(width).0);
            sum = Some(next);
        }
    }
}
