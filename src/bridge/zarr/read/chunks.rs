//! Decodes the chunks that a box of an array touches.

use std::sync::Mutex;

use super::description::Description;
use super::files::Files;
use super::size::{Allowance, LEAST_FILE_BYTES};
use super::strings::{self, RECORD_LEN, Texts};
use crate::base::{Layout, Limits, PerAxis, Quoted, Result, Spares, each, to_usize};
use crate::bridge::zarr::compression::{Compressor, check_len};
use crate::bridge::zarr::filters::Rooms;
use crate::bridge::zarr::grid::{Piece, Placed, Positions, pieces};
use crate::bridge::zarr::{ChunkJobs, is_variable, max_heap_chunk_bytes};
use crate::codec::Reading;
use crate::store::{Region, Workspace, locked};
use crate::tensor::elements::normalise;

pub(super) struct Array {
    pub description: Description,
    pub files: Files,
    pub allowance: Allowance,
    pub limits: Limits,
    /// The most bytes that all its files really take.
    pub most_bytes: usize,
    /// A decoded chunk, along the array's axes. Strings are records there.
    pub chunk: Layout,
    pub jobs: ChunkJobs,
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
        description: Description,
        files: Files,
        most_bytes: usize,
        reading: &Reading,
    ) -> Result<Self> {
        let (block, limits) = (&description.chunks, reading.options.limits);
        let lying = block.order.iter().filter_map(|axis| block.shape.get(*axis).copied()).collect();
        let places = Vec::from_iter(
            (0..block.order.len())
                .filter_map(|axis| block.order.iter().position(|own| *own == axis)),
        );
        let chunk =
            Layout::row_major(lying, description.element.dtype.width().unwrap_or(RECORD_LEN))?
                .permuted(&places)?;
        Ok(Self {
            jobs: ChunkJobs::new(chunk.byte_len(), files.marker.is_remote()),
            files,
            allowance: Allowance::new(reading.expansion.clone()),
            description,
            limits,
            most_bytes,
            chunk,
        })
    }

    /// Writes the box's elements in row-major order.
    pub fn read(
        &self,
        target: &Target<'_>,
        spares: &Spares<Buffers>,
        out: &mut [u8],
    ) -> Result<()> {
        let all = Layout::row_major(
            target.axes.iter().map(|axis| axis.len).collect(),
            self.chunk.width(),
        )?;
        let fill = match is_variable(self.description.element.dtype) {
            true => target.texts.add(&self.description.fill)?.to_vec(),
            false => self.description.fill.clone(),
        };
        let out = Mutex::new(out);
        each(self.jobs.workers, pieces(target.axes), self.jobs.bytes, |piece| {
            let mut buffers = spares.take();
            let (first, place) = (
                first_element(target.order, &piece),
                Placed::part_of(&all, &piece.corner, piece.shape())?,
            );
            let read = self.files.chunk(&self.description, &first).and_then(|stored| {
                let Some(stored) = stored else { return place.fill(&fill, &mut locked(&out)) };
                let Buffers { rooms, spare, gathered } = &mut buffers;
                let mut elements = self.decode(&stored, rooms, spare)?;
                if is_variable(self.description.element.dtype) {
                    let records = spare.room(self.chunk.byte_len())?;
                    strings::to_records(self.description.element, elements, target.texts, records)?;
                    elements = records;
                }
                self.in_chunk(target.order, &piece)?.copy(
                    elements,
                    &place,
                    &mut locked(&out),
                    gathered,
                )
            });
            spares.put(buffers);
            read.map_err(|error| match error.is_failed_work() {
                true => error,
                false => error.within(format_args!(
                    "the chunk {}",
                    Quoted(&self.files.key(&self.description, &first))
                )),
            })
        })?;
        self.files.check_unchanged()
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
        Placed::new(
            origin,
            Layout::row_major(piece.shape(), self.chunk.width())?
                .with_strides(steps.iter().copied())?,
        )
    }

    /// Undoes the codecs of bytes, and makes numbers little-endian.
    fn decode<'b>(
        &self,
        region: &Region<'_>,
        rooms: &'b mut Rooms,
        spare: &mut Workspace,
    ) -> Result<&'b mut [u8]> {
        let (element, stored_len) = (self.description.element, to_usize(region.len()));
        let justified =
            self.limits.justified_by(stored_len.min(self.most_bytes).max(LEAST_FILE_BYTES));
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
        let bytes = self.description.pipeline.undo(rooms, stored_len, need, measure, spare)?;
        if need.is_some() {
            element.swap(bytes);
            normalise(element.dtype, bytes);
        } else {
            // Each string has its length before it, so this bounds the records.
            check_len(
                bytes.len().min(4 * self.chunk.element_count()),
                4 * self.chunk.element_count(),
            )?;
        }
        Ok(bytes)
    }
}

/// The index of a piece's first element, along the array's axes.
pub(super) fn first_element(order: &[usize], piece: &Piece) -> PerAxis<usize> {
    let mut axes: PerAxis<_> =
        order.iter().zip(&piece.axes).map(|(axis, own)| (*axis, own.start)).collect();
    axes.sort_unstable();
    axes.into_iter().map(|(_, start)| start).collect()
}
