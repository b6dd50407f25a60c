//! The compact format's packing: each cell after its length.

use std::sync::Arc;

use super::{Packing, RawCell, VariableCells, check_cell, is_utf8};
use crate::cells::varint;
use crate::dtype::DType;
use crate::error::{Result, error};
use crate::frame::Part;
use crate::layout::Layout;
use crate::options::MediaTags;
use crate::storage::Storage;

#[inline(always)]
pub(super) fn take_cell<'c>(bytes: &mut &'c [u8]) -> Option<&'c [u8]> {
    let (len, rest) = varint::split(bytes)?;
    let (cell, rest) = rest.split_at_checked(len.try_into().ok()?)?;
    *bytes = rest;
    Some(cell)
}

/// What a walk over valid cells finds out.
#[derive(Default)]
struct Survey {
    /// The bytes of all the varints.
    length_bytes: usize,
    has_long_form: bool,
}

impl Survey {
    fn count(&mut self, varint_len: usize, cell_len: usize) {
        self.length_bytes += varint_len;
        self.has_long_form |= varint_len != varint::len(cell_len);
    }
}

/// Accepts valid strings or binary cells, quickly and without saying why not.
///
/// A length under 128 is an ASCII character, which can't lie within another character. So if a run
/// of such cells is UTF-8 with its lengths, each cell is UTF-8 by itself.
fn survey_quickly(bytes: &[u8], count: usize, is_text: bool) -> Option<Survey> {
    let mut survey = Survey::default();
    let (mut position, mut run_start, mut long_cells) = (0, 0, 0);
    for _ in 0..count {
        let first = *bytes.get(position)?;
        if first.is_ascii() {
            position += 1 + usize::from(first);
            continue;
        }
        (!is_text || is_utf8(&bytes[run_start..position])).then_some(())?;
        let cell_len = take_cell(&mut &bytes[position..])?.len();
        survey.count(varint::len_from_marker(first), cell_len);
        long_cells += 1;
        run_start = position + varint::len_from_marker(first);
        position = run_start + cell_len;
    }
    survey.length_bytes += count - long_cells;
    (position == bytes.len() && (!is_text || is_utf8(&bytes[run_start..]))).then_some(survey)
}

fn survey_each(
    bytes: &[u8],
    layout: &Layout,
    dtype: DType,
    tags: Option<MediaTags>,
) -> Result<Survey> {
    let (mut survey, mut rest) = (Survey::default(), bytes);
    let total = bytes.len();
    for position in 0..layout.cells() {
        let before = rest.len();
        let cell = take_cell(&mut rest)
            .ok_or_else(|| error!(Malformed, "the cell runs past the total of {total} bytes"))
            .and_then(|cell| check_cell(cell, dtype, tags).map(|()| cell))
            .map_err(|error| error.at_cell(layout.index_of(position)).at_byte(total - before))?;
        survey.count(before - rest.len() - cell.len(), cell.len());
    }
    if !rest.is_empty() {
        let used = total - rest.len();
        let error = error!(Malformed, "the cells take {used} bytes, but their total says {total}");
        return Err(error.at_byte(used));
    }
    Ok(survey)
}

impl<'a> VariableCells<'a> {
    /// Validates `bytes` as exactly the cells of `layout`. `tags` is for media, and only for media.
    pub fn from_lengths(
        bytes: Storage<'a>,
        layout: &Layout,
        dtype: DType,
        tags: Option<MediaTags>,
    ) -> Result<Self> {
        let count = layout.cells();
        let quick =
            tags.is_none().then(|| survey_quickly(bytes.bytes(), count, dtype == DType::String));
        let survey = match quick.flatten() {
            Some(survey) => survey,
            None => survey_each(bytes.bytes(), layout, dtype, tags)?,
        };
        let tag_lengths = if tags == Some(MediaTags::Prefixed) { count } else { 0 };
        let content_len = bytes.len() - survey.length_bytes - tag_lengths;
        let cells = Self { packing: Packing::Lengths(bytes), count, tags, content_len };
        if !survey.has_long_form {
            return Ok(cells);
        }
        let shortest = Arc::new(cells).repack_lengths(tags).into_storage()?;
        Ok(Self { packing: Packing::Lengths(shortest), count, tags, content_len })
    }

    /// The dialect of media that was read in this packing.
    pub fn compact_dialect(&self) -> Option<MediaTags> {
        self.tags.filter(|_| matches!(self.packing, Packing::Lengths(_)))
    }

    /// The cells in this packing. For the fixed dialect, every tag must have three bytes.
    pub fn to_lengths(self: &Arc<Self>, tags: Option<MediaTags>) -> Part<'a> {
        match &self.packing {
            Packing::Lengths(bytes) if self.tags == tags => Part::Ready(bytes.clone()),
            _ => Arc::clone(self).repack_lengths(tags),
        }
    }

    fn repack_lengths(self: Arc<Self>, tags: Option<MediaTags>) -> Part<'a> {
        let with_length =
            |cell: RawCell<'_>| cell.packed_len(tags) + varint::len(cell.packed_len(tags));
        Part::deferred(self.iter().map(with_length).sum(), move |sink| {
            for cell in self.iter() {
                let len = cell.packed_len(tags);
                varint::write(len, sink.reserve(varint::len(len))?);
                cell.pack(tags, |bytes| sink.put(bytes))?;
            }
            Ok(())
        })
    }
}
