//! Decodes the chunks that a box of an array touches.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};

use super::compression::{Compressor, check_len};
use super::filters::{Pipeline, Rooms};
use super::grid::{Piece, Placed, Positions, chunk_count, pieces, shape_of};
use super::selection::Selection;
use super::texts::{RECORD_LEN, Record, Texts};
use super::{Block, ChunkJobs, Element, is_variable, max_heap_chunk_bytes};
use crate::base::{Expansion, Layout, Limits, PerAxis, Result, Spares, each, to_usize};
use crate::codec::Reading;
use crate::lazy::LazyTensor;
use crate::store::{Region, Workspace, locked};
use crate::tensor::Entry;
use crate::tensor::elements::normalise;

/// A chunk counts for at least this many stored bytes, as a file does on a disk.
pub(in crate::bridge) const LEAST_STORED_BYTES: usize = 4096;
/// Looking for a chunk takes about as long as making this many bytes.
const LOOKUP_BYTES: usize = 16 << 10;

/// Where a format keeps the chunks of one array. A chunk is named by the index of any of its elements.
pub(in crate::bridge) trait Chunks: Send + Sync {
    /// It gives `None` for a chunk that is all the fill value.
    fn find(&self, element: &[usize]) -> Result<Option<Chunk<'_>>>;

    /// What messages call a chunk.
    fn name(&self, element: &[usize]) -> String;

    /// The bytes that the chunks take. It may stop counting at `enough`.
    fn stored_bytes(&self, enough: usize) -> Result<usize>;

    /// Adds a decoded chunk's strings to the texts, and writes the record of each.
    fn to_records(
        &self,
        element: &[usize],
        chunk: &mut [u8],
        texts: &Texts,
        records: &mut [Record],
    ) -> Result<()>;

    fn is_remote(&self) -> bool;

    /// Whether all chunks lie in one file, which can then fetch them ahead and together.
    fn share_a_file(&self) -> bool {
        false
    }

    /// Makes sure that the chunks that were found, and those that were not, are of the array that was opened.
    fn check_unchanged(&self) -> Result<()> {
        Ok(())
    }

    /// Lets go of what was kept to find chunks, once a reading has ended.
    fn forget(&self) {}
}

pub(in crate::bridge) struct Chunk<'c> {
    pub stored: Region<'static>,
    pub pipeline: Cow<'c, Pipeline>,
}

/// What a format says of an array.
pub(in crate::bridge) struct ArrayFormat {
    pub shape: PerAxis<usize>,
    pub element: Element,
    /// One element, little-endian.
    pub fill: Vec<u8>,
    pub chunk: Block,
    /// The most bytes that all its chunks can really take, whatever lengths they state.
    pub most_bytes: usize,
}

pub(in crate::bridge) struct Array {
    pub(super) format: ArrayFormat,
    pub(super) chunks: Box<dyn Chunks>,
    /// A decoded chunk, along the array's axes. Strings are records there.
    pub(super) chunk: Layout,
    pub(super) jobs: ChunkJobs,
    limits: Limits,
    expansion: Expansion,
    /// The bytes of the largest box that has passed the limits. Any other box of that size passes without counting again.
    allowed: Mutex<usize>,
}

/// What is kept from chunk to chunk.
pub(super) struct Buffers {
    rooms: Rooms,
    spare: Workspace,
    gathered: Vec<u8>,
}

impl Default for Buffers {
    fn default() -> Self {
        let (rooms, spare) =
            (Rooms::new(max_heap_chunk_bytes()), Workspace::new(max_heap_chunk_bytes()));
        Self { rooms, spare, gathered: Vec::new() }
    }
}

/// A box that is being read.
pub(super) struct Target<'t> {
    /// Each of the array's axes, in the order of the result.
    pub order: &'t [usize],
    pub axes: &'t [Positions],
    /// Where the strings go that the records point to.
    pub texts: &'t Texts,
}

impl Array {
    pub fn new(
        format: ArrayFormat,
        chunks: impl Chunks + 'static,
        reading: &Reading,
    ) -> Result<Self> {
        let (block, limits) = (&format.chunk, reading.options.limits);
        let lying = block.order.iter().filter_map(|axis| block.shape.get(*axis).copied()).collect();
        let places = Vec::from_iter(
            (0..block.order.len())
                .filter_map(|axis| block.order.iter().position(|own| *own == axis)),
        );
        let chunk = Layout::row_major(lying, format.element.dtype.width().unwrap_or(RECORD_LEN))?
            .permuted(&places)?;
        Ok(Self {
            jobs: ChunkJobs::new(chunk.byte_len(), chunks.is_remote() && !chunks.share_a_file()),
            format,
            chunks: Box::new(chunks),
            chunk,
            limits,
            expansion: reading.expansion.clone(),
            allowed: Mutex::new(0),
        })
    }

    pub fn into_tensor(self, entry: Entry) -> LazyTensor<'static> {
        LazyTensor::computed(entry, Selection::all(Arc::new(self)))
    }

    /// Refuses a box that is past the limits. A few bytes can claim any number of fill values, so what is taken must
    /// be justified by the chunks that are there, or else counts as an expansion.
    pub(super) fn check_size(&self, axes: &[Positions]) -> Result<()> {
        let ArrayFormat { element, fill, most_bytes, .. } = &self.format;
        let width = element.dtype.width().unwrap_or(self.chunk.width() + fill.len());
        let bytes = axes.iter().fold(width, |bytes, axis| bytes.saturating_mul(axis.len));
        self.limits.check_tensor(bytes)?;
        let cost = bytes.max(chunk_count(axes).saturating_mul(LOOKUP_BYTES));
        let mut allowed = locked(&self.allowed);
        let Some(more @ 1..) = cost.checked_sub(*allowed) else { return Ok(()) };
        if self.expansion.is_ample_for(more) {
            self.expansion.add(0, more)?;
        } else {
            let stored = self.chunks.stored_bytes(cost.div_ceil(self.limits.justified_by(1)))?;
            let justified = self.limits.justified_by(stored.min(*most_bytes));
            self.expansion.add(justified.max(*allowed), cost)?;
        }
        *allowed = cost;
        Ok(())
    }

    /// Writes the box's elements in row-major order.
    pub(super) fn read(
        &self,
        target: &Target<'_>,
        spares: &Spares<Buffers>,
        out: &mut [u8],
    ) -> Result<()> {
        let all = Layout::row_major(shape_of(target.axes), self.chunk.width())?;
        let fill = match is_variable(self.format.element.dtype) {
            true => target.texts.add(&self.format.fill)?.to_vec(),
            false => self.format.fill.clone(),
        };
        if self.chunks.is_remote() && self.chunks.share_a_file() {
            for piece in pieces(target.axes) {
                let chunk = self.chunks.find(&first_element(target.order, &piece))?;
                chunk.inspect(|chunk| chunk.stored.will_read(0..u64::MAX));
            }
        }
        let out = Mutex::new(out);
        each(self.jobs.workers, pieces(target.axes), self.jobs.bytes, |piece| {
            let mut buffers = spares.take();
            let first = first_element(target.order, &piece);
            let place = Placed::part_of(&all, &piece.corner, piece.shape())?;
            let read = self.chunks.find(&first).and_then(|stored| {
                let Some(stored) = stored else { return place.fill(&fill, &mut locked(&out)) };
                let Buffers { rooms, spare, gathered } = &mut buffers;
                let mut elements = self.decode(&stored, rooms, spare)?;
                if is_variable(self.format.element.dtype) {
                    let records = spare.room(self.chunk.byte_len())?;
                    let each = records.as_chunks_mut().0;
                    self.chunks.to_records(&first, elements, target.texts, each)?;
                    elements = records;
                }
                let taken = self.in_chunk(target.order, &piece)?;
                taken.copy(elements, &place, &mut locked(&out), gathered)
            });
            spares.put(buffers);
            read.map_err(|error| match error.is_failed_work() {
                true => error,
                false => error.within(format_args!("the chunk {}", self.chunks.name(&first))),
            })
        })?;
        self.chunks.check_unchanged()
    }

    /// Where a piece's elements lie in its chunk.
    fn in_chunk(&self, order: &[usize], piece: &Piece) -> Result<Placed> {
        let strides = self.chunk.strides();
        let axes = || {
            piece.axes.iter().zip(order.iter().map(|axis| strides.get(*axis).copied().unwrap_or(0)))
        };
        let origin =
            axes().map(|(axis, stride)| axis.start % axis.chunk_len * stride.unsigned_abs()).sum();
        let steps: PerAxis<isize> =
            axes().map(|(axis, stride)| stride.wrapping_mul(axis.step)).collect();
        let layout = Layout::row_major(piece.shape(), self.chunk.width())?;
        Ok(Placed::new(origin, layout.with_strides(steps.iter().copied())?))
    }

    /// Undoes the codecs of bytes, and makes numbers little-endian.
    fn decode<'b>(
        &self,
        Chunk { stored: region, pipeline }: &Chunk<'_>,
        rooms: &'b mut Rooms,
        spare: &mut Workspace,
    ) -> Result<&'b mut [u8]> {
        let (element, stored_len) = (self.format.element, to_usize(region.len()));
        let justified = self
            .limits
            .justified_by(stored_len.min(self.format.most_bytes).max(LEAST_STORED_BYTES));
        let check = |len| {
            self.limits.check_tensor(len).and_then(|()| self.limits.check_expansion(justified, len))
        };
        let need = element.width.map(|width| self.chunk.element_count().saturating_mul(width));
        check(stored_len.max(self.chunk.byte_len()).max(need.unwrap_or(0)))?;
        region.read_at(0, rooms.stored.room(stored_len)?)?;
        let measure = |compressor: Compressor, bytes: &[u8]| {
            let most = justified.saturating_add(self.limits.expansion_len());
            compressor.inflated_len(bytes, most).and_then(|len| check(len).map(|()| len))
        };
        let bytes = pipeline.undo(rooms, stored_len, need, measure, spare)?;
        if need.is_some() {
            element.swap(bytes);
            normalise(element.dtype, bytes);
        } else {
            // Each string takes 4 bytes for its length, so a short chunk is refused before room is made for its records.
            let least = 4 * self.chunk.element_count();
            check_len(bytes.len().min(least), least)?;
        }
        Ok(bytes)
    }
}

/// The index of a piece's first element, along the array's axes.
fn first_element(order: &[usize], piece: &Piece) -> PerAxis<usize> {
    let mut axes: PerAxis<_> =
        order.iter().zip(&piece.axes).map(|(axis, own)| (*axis, own.start)).collect();
    axes.sort_unstable();
    axes.into_iter().map(|(_, start)| start).collect()
}
