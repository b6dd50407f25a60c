//! The compact format's packing: each cell after its length.

use std::io;
use std::sync::Arc;

use super::{MAX_SHORT, Packing, RawCell, VariableCells, check_cell, is_utf8};
use crate::base::{Layout, MediaTags, Result, Sink, Storage, error};
use crate::dtype::DType;
use crate::tensor::Part;
use crate::tensor::cells::varint;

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
    longest: usize,
}

impl Survey {
    fn count(&mut self, varint_len: usize, cell_len: usize) {
        self.length_bytes += varint_len;
        self.longest = self.longest.max(cell_len);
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
        let all_are_short = survey.longest <= MAX_SHORT;
        let packing = Packing::Lengths { bytes, is_shortest_form: !survey.has_long_form };
        Ok(Self { packing, count, tags, content_len, all_are_short })
    }

    /// The dialect of media that was read in this packing.
    pub fn compact_dialect(&self) -> Option<MediaTags> {
        self.tags.filter(|_| matches!(self.packing, Packing::Lengths { .. }))
    }

    /// The cells in this packing. For the fixed dialect, every tag must have three bytes.
    pub fn to_lengths(self: &Arc<Self>, tags: Option<MediaTags>) -> Part<'a> {
        match &self.packing {
            Packing::Lengths { bytes, is_shortest_form: true } if self.tags == tags => {
                Part::Ready(bytes.clone())
            }
            _ => Arc::clone(self).repack_lengths(tags),
        }
    }

    fn repack_lengths(self: Arc<Self>, tags: Option<MediaTags>) -> Part<'a> {
        let with_length =
            |cell: RawCell<'_>| cell.packed_len(tags) + varint::len(cell.packed_len(tags));
        let len = match tags {
            None if self.all_are_short => self.count + self.content_len,
            _ => self.iter().map(with_length).sum(),
        };
        Part::deferred(len, move |sink| match (&self.packing, tags) {
            (Packing::Slices(cells), None) => {
                cells.iter().try_for_each(|data| put_untagged(data, sink))
            }
            (_, None) => self.iter().try_for_each(|cell| put_untagged(cell.data, sink)),
            _ => self.iter().try_for_each(|cell| put_any(cell, tags, sink)),
        })
    }

    /// The cells of a string tensor, if they are in this packing and all short. The lengths are
    /// then ASCII, so all the bytes are checked at once.
    pub(super) fn short_strings(&self) -> Option<impl Iterator<Item = &str>> {
        let Packing::Lengths { bytes, is_shortest_form: true } = &self.packing else { return None };
        let text = simdutf8::basic::from_utf8(self.all_are_short.then(|| bytes.bytes())?).ok()?;
        let mut start = 1;
        Some((0..self.count).map(move |_| {
            let len = text.as_bytes().get(start - 1).map_or(0, |len| usize::from(*len));
            let cell = text.get(start..start + len).unwrap_or_default();
            start += 1 + len;
            cell
        }))
    }
}

#[inline(never)]
fn put_any(cell: RawCell<'_>, tags: Option<MediaTags>, sink: &mut Sink<'_>) -> io::Result<()> {
    let (length, length_len) = varint::encode(cell.packed_len(tags));
    sink.put(&length.to_le_bytes()[..length_len])?;
    cell.pack(tags, |bytes| sink.put(bytes))
}

#[inline(always)]
fn put_untagged(data: &[u8], sink: &mut Sink<'_>) -> io::Result<()> {
    let len = data.len();
    if len > MAX_SHORT {
        return put_any(RawCell { tag: &[], data }, None, sink);
    }
    let (length, out) = sink.reserve(1 + len)?.split_at_mut(1);
    length[0] = len as u8;
    // memcpy branches on the length, and with words it guesses wrong half the time. Copies that
    // overlap as needed don't branch.
    if (4..=16).contains(&len) {
        for start in [0, 4, 8, 12].map(|start| start.min(len - 4)) {
            out[start..start + 4].copy_from_slice(&data[start..start + 4]);
        }
    } else {
        out.copy_from_slice(data);
    }
    Ok(())
}
