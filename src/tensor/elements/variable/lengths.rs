//! The compact format's packing: each element after its length.

use std::io;
use std::sync::Arc;

use super::{MAX_SHORT, Packing, RawElement, VariableElements, check_element, is_utf8};
use crate::base::{Layout, MediaTags, Result, Sink, Storage, error};
use crate::dtype::DType;
use crate::tensor::Part;
use crate::tensor::elements::varint;

#[inline(always)]
pub(super) fn take_element<'c>(bytes: &mut &'c [u8]) -> Option<&'c [u8]> {
    let (len, rest) = varint::split(bytes)?;
    let (element, rest) = rest.split_at_checked(len.try_into().ok()?)?;
    *bytes = rest;
    Some(element)
}

/// What a walk over valid elements finds out.
#[derive(Default)]
struct Survey {
    /// The bytes of all the varints.
    length_bytes: usize,
    has_long_form: bool,
    longest: usize,
}

impl Survey {
    fn count(&mut self, varint_len: usize, element_len: usize) {
        self.length_bytes += varint_len;
        self.longest = self.longest.max(element_len);
        self.has_long_form |= varint_len != varint::len(element_len);
    }
}

/// Accepts valid strings or binary elements, quickly and without saying why not.
///
/// A length under 128 is an ASCII character, which can't lie within another character. So if a run
/// of such elements is UTF-8 with its lengths, each element is UTF-8 by itself.
fn survey_quickly(bytes: &[u8], count: usize, is_text: bool) -> Option<Survey> {
    let mut survey = Survey::default();
    let (mut position, mut run_start, mut long_elements) = (0, 0, 0);
    for _ in 0..count {
        let first = *bytes.get(position)?;
        if first.is_ascii() {
            position += 1 + usize::from(first);
            continue;
        }
        (!is_text || is_utf8(&bytes[run_start..position])).then_some(())?;
        let element_len = take_element(&mut &bytes[position..])?.len();
        survey.count(varint::len_from_marker(first), element_len);
        long_elements += 1;
        run_start = position + varint::len_from_marker(first);
        position = run_start + element_len;
    }
    survey.length_bytes += count - long_elements;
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
    for position in 0..layout.element_count() {
        let before = rest.len();
        let element = take_element(&mut rest)
            .ok_or_else(|| error!(Malformed, "the element runs past the total of {total} bytes"))
            .and_then(|element| check_element(element, dtype, tags).map(|()| element))
            .map_err(|error| error.at_element(layout.index_of(position)).at_byte(total - before))?;
        survey.count(before - rest.len() - element.len(), element.len());
    }
    if !rest.is_empty() {
        let used = total - rest.len();
        let error =
            error!(Malformed, "the elements take {used} bytes, but their total says {total}");
        return Err(error.at_byte(used));
    }
    Ok(survey)
}

impl<'a> VariableElements<'a> {
    /// Validates `bytes` as exactly the elements of `layout`. `tags` is for media, and only for media.
    pub fn from_lengths(
        bytes: Storage<'a>,
        layout: &Layout,
        dtype: DType,
        tags: Option<MediaTags>,
    ) -> Result<Self> {
        let count = layout.element_count();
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

    /// The elements in this packing. For the fixed dialect, every tag must have three bytes.
    pub fn to_lengths(self: &Arc<Self>, tags: Option<MediaTags>) -> Part<'a> {
        match &self.packing {
            Packing::Lengths { bytes, is_shortest_form: true } if self.tags == tags => {
                Part::Ready(bytes.clone())
            }
            _ => Arc::clone(self).repack_lengths(tags),
        }
    }

    fn repack_lengths(self: Arc<Self>, tags: Option<MediaTags>) -> Part<'a> {
        let with_length = |element: RawElement<'_>| {
            element.packed_len(tags) + varint::len(element.packed_len(tags))
        };
        let len = match tags {
            None if self.all_are_short => self.count + self.content_len,
            _ => self.iter().map(with_length).sum(),
        };
        Part::deferred(len, move |sink| match (&self.packing, tags) {
            (Packing::Slices(elements), None) => {
                elements.iter().try_for_each(|data| put_untagged(data, sink))
            }
            (_, None) => self.iter().try_for_each(|element| put_untagged(element.data, sink)),
            _ => self.iter().try_for_each(|element| put_any(element, tags, sink)),
        })
    }

    /// The elements of a string tensor, if they are in this packing and all short. The lengths are
    /// then ASCII, so all the bytes are checked at once.
    pub(super) fn short_strings(&self) -> Option<impl Iterator<Item = &str>> {
        let Packing::Lengths { bytes, is_shortest_form: true } = &self.packing else { return None };
        let text = simdutf8::basic::from_utf8(self.all_are_short.then(|| bytes.bytes())?).ok()?;
        let mut start = 1;
        Some((0..self.count).map(move |_| {
            let len = text.as_bytes().get(start - 1).map_or(0, |len| usize::from(*len));
            let element = text.get(start..start + len).unwrap_or_default();
            start += 1 + len;
            element
        }))
    }
}

#[inline(never)]
fn put_any(
    element: RawElement<'_>,
    tags: Option<MediaTags>,
    sink: &mut Sink<'_>,
) -> io::Result<()> {
    let (length, length_len) = varint::encode(element.packed_len(tags));
    sink.put(&length.to_le_bytes()[..length_len])?;
    element.pack(tags, |bytes| sink.put(bytes))
}

#[inline(always)]
fn put_untagged(data: &[u8], sink: &mut Sink<'_>) -> io::Result<()> {
    let len = data.len();
    if len > MAX_SHORT {
        return put_any(RawElement { tag: &[], data }, None, sink);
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
