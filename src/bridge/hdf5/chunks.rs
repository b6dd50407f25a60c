//! A dataset's chunks, for the machinery that decodes them.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use super::damaged;
use super::datatype::{Class, Datatype};
use super::file::File;
use super::heaps::heap_text;
use super::index::Index;
use crate::base::{Expansion, PerAxis, Result, Storage, error, locked, to_usize, zeroed_vec};
use crate::bridge::chunked::array::{Chunk, Chunks};
use crate::bridge::chunked::filters::{Pipeline, Step};
use crate::bridge::chunked::texts::{Record, Texts};
use crate::dtype::DType;
use crate::store::Region;

pub(super) struct DatasetChunks {
    pub file: Arc<File<'static>>,
    pub datatype: Datatype,
    /// The shapes of the tensor and of a chunk. Both end with the axes of the datatype, if that is an array.
    pub shape: PerAxis<usize>,
    pub chunk: PerAxis<usize>,
    pub source: Source,
    pub expansion: Expansion,
    /// The bytes of the file that count as this dataset's, and the chunks whose strings have been counted.
    pub counted: Mutex<(usize, HashSet<PerAxis<usize>>)>,
}

pub(super) enum Source {
    Nothing,
    /// Contiguous strings are read in slabs, as if those were chunks.
    Slabs(Region<'static>),
    Index {
        index: Index,
        steps: Vec<Step>,
    },
}

/// The shape of a slab: some thousand elements that follow one another, or fewer of them if they are wide.
pub(super) fn slab_of(shape: &[usize], width: usize) -> PerAxis<usize> {
    let (mut slab, mut room) = (PerAxis::from(shape), ((1 << 20) / width).clamp(1, 1 << 16));
    for len in slab.iter_mut().rev() {
        *len = (*len).clamp(1, room);
        room /= *len;
    }
    slab
}

impl DatasetChunks {
    fn corner(&self, element: &[usize]) -> PerAxis<usize> {
        element.iter().zip(&self.chunk).map(|(at, len)| at - at % len).collect()
    }

    fn slab(&self, all: &Region<'static>, corner: &[usize]) -> Result<Region<'static>> {
        let position =
            corner.iter().zip(&self.shape).fold(0, |position, (at, len)| position * len + at);
        let [start, len] =
            [position, self.chunk.iter().product()].map(|count| count * self.datatype.width);
        if let Ok(whole) = all.slice(start, len) {
            return Ok(whole);
        }
        let (mut last, there) = (zeroed_vec(len)?, to_usize(all.len()) - start);
        all.read_at(start, last.split_at_mut(there).0).map(|()| Storage::from(last).into())
    }
}

impl Chunks for DatasetChunks {
    fn find(&self, element: &[usize]) -> Result<Option<Chunk<'_>>> {
        let (corner, mut pipeline) = (self.corner(element), Pipeline::default());
        let stored = match &self.source {
            Source::Nothing => return Ok(None),
            Source::Slabs(all) => self.slab(all, &corner)?,
            Source::Index { index, steps } => {
                let Some(place) = index.find(&self.file, element)? else { return Ok(None) };
                let mut axes = corner.iter().zip(&self.chunk).zip(&self.shape);
                let is_plain =
                    index.has_plain_edges && axes.any(|((at, len), all)| *len > all - at);
                for (bit, step) in steps.iter().enumerate() {
                    if !is_plain && place.skipped >> bit & 1 == 0 {
                        pipeline.add(*step)?;
                    }
                }
                self.file
                    .region
                    .slice(place.address, place.len)
                    .map_err(|_| damaged("its index"))?
            }
        };
        Ok(Some(Chunk { stored, pipeline: Cow::Owned(pipeline) }))
    }

    fn name(&self, element: &[usize]) -> String {
        format!("at {:?}", self.corner(element))
    }

    /// Adding up the chunks would read all of the index. So the dataset claims bytes of the file that no other has claimed.
    fn stored_bytes(&self, enough: usize) -> Result<usize> {
        let (taken, _) = &mut *locked(&self.counted);
        if !matches!(self.source, Source::Nothing) {
            *taken += self.file.take(enough.saturating_sub(*taken));
        }
        Ok(*taken)
    }

    fn to_records(
        &self,
        element: &[usize],
        chunk: &mut [u8],
        texts: &Texts,
        records: &mut [Record],
    ) -> Result<()> {
        // Any number of elements may point to one string, so the text counts as an expansion, but once for each chunk.
        let is_new = locked(&self.counted).1.insert(self.corner(element));
        for (stored, record) in chunk.chunks_exact(self.datatype.width).zip(records) {
            let in_heap;
            let text = match self.datatype.class {
                Class::Text(_, padding) => padding.strip(stored),
                _ => {
                    in_heap = heap_text(&self.file, stored)?;
                    let len = if is_new { in_heap.len() } else { 0 };
                    self.expansion.add(self.file.take(len), len)?;
                    &in_heap[..]
                }
            };
            if self.datatype.class.dtype() == Some(DType::String) {
                str::from_utf8(text).map_err(|_| error!(Malformed, "a string is not UTF-8"))?;
            }
            *record = texts.add(text)?;
        }
        Ok(())
    }

    fn is_remote(&self) -> bool {
        self.file.region.is_remote()
    }

    fn share_a_file(&self) -> bool {
        true
    }

    fn forget(&self) {
        self.file.forget();
    }
}
