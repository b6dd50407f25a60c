//! Strings, binary and media elements. They stay in the packing that they came in, with no index, and
//! are repacked only on their way into a format that wants the other one.

mod builder;
mod lengths;
mod offsets;

pub(crate) use builder::ElementsBuilder;

use crate::base::{Layout, MediaTags, Result, Storage, error, reserved_vec};
use crate::dtype::DType;
use crate::kernels::gather::Offsets;

pub(crate) struct VariableElements<'a> {
    packing: Packing<'a>,
    count: usize,
    /// How media elements hold their tags; `None` for strings and binary.
    tags: Option<MediaTags>,
    /// The bytes of all tags and payloads, without any lengths.
    content_len: usize,
    /// Whether no element has over [`MAX_SHORT`] bytes. It means nothing for media.
    all_are_short: bool,
}

/// The longest element whose length, as a varint, is an ASCII character.
const MAX_SHORT: usize = 127;

enum Packing<'a> {
    /// The compact format's: each element after its length, a varint.
    Lengths { bytes: Storage<'a>, is_shortest_form: bool },
    /// Arrow's large layout: `count + 1` little-endian i64 offsets into `values`.
    Offsets { offsets: Storage<'a>, values: Storage<'a> },
    /// A caller's own elements: one slice each, or for media a tag and then a payload.
    Slices(Vec<&'a [u8]>),
}

/// One element. Only media has a tag, which is UTF-8 of at most 255 bytes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct RawElement<'c> {
    pub tag: &'c [u8],
    pub data: &'c [u8],
}

/// How far a walk over elements has come, so that a later one needn't start over.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mark {
    position: usize,
    byte: usize,
}

impl<'c> RawElement<'c> {
    pub fn untagged(data: &'c [u8]) -> Self {
        Self { tag: &[], data }
    }

    /// Splits a packed element, unless it is too short for its tag.
    #[inline]
    fn unpack(packed: &'c [u8], tags: Option<MediaTags>) -> Option<Self> {
        let (tag, data) = match tags {
            None => (&[][..], packed),
            Some(MediaTags::Fixed) => packed.split_at_checked(3)?,
            Some(MediaTags::Prefixed) => {
                let (&tag_len, rest) = packed.split_first()?;
                rest.split_at_checked(tag_len.into())?
            }
        };
        Some(Self { tag, data })
    }

    #[inline]
    pub fn packed_len(self, tags: Option<MediaTags>) -> usize {
        usize::from(tags == Some(MediaTags::Prefixed)) + self.tag.len() + self.data.len()
    }

    /// Hands the packed element to `put`, piece by piece.
    #[inline]
    pub fn pack<E>(
        self,
        tags: Option<MediaTags>,
        mut put: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        if tags == Some(MediaTags::Prefixed) {
            put(&[self.tag.len() as u8])?;
        }
        if tags.is_some() {
            put(self.tag)?;
        }
        put(self.data)
    }
}

/// Checks one packed element; the error says what is wrong with it, not where it is.
fn check_element(packed: &[u8], dtype: DType, tags: Option<MediaTags>) -> Result<()> {
    let Some(element) = RawElement::unpack(packed, tags) else {
        return Err(error!(Malformed, "the {dtype} element is too short for its tag"));
    };
    match dtype {
        DType::String if !is_utf8(element.data) => {
            Err(error!(Malformed, "the string is not UTF-8"))
        }
        _ if !is_utf8(element.tag) => Err(error!(Malformed, "the {dtype} tag is not UTF-8")),
        _ => Ok(()),
    }
}

#[inline]
fn is_utf8(bytes: &[u8]) -> bool {
    simdutf8::basic::from_utf8(bytes).is_ok()
}

impl<'a> VariableElements<'a> {
    /// Borrows a caller's elements, which must already be valid for the dtype.
    pub fn borrowing(
        dtype: DType,
        elements: impl ExactSizeIterator<Item = RawElement<'a>>,
    ) -> Result<Self> {
        let count = elements.len();
        let tags = dtype.is_media().then_some(MediaTags::Prefixed);
        let mut slices = reserved_vec(count.saturating_mul(1 + usize::from(tags.is_some())))?;
        let (mut content_len, mut all_are_short) = (0usize, true);
        elements.for_each(|element| {
            content_len = content_len.saturating_add(element.packed_len(None));
            all_are_short &= element.data.len() <= MAX_SHORT;
            slices.extend(tags.map(|_| element.tag));
            slices.push(element.data);
        });
        // Leaves room for the lengths of any packing.
        if content_len > isize::MAX as usize {
            return Err(error!(OutOfMemory, "the elements have more bytes than any memory"));
        }
        Ok(Self { packing: Packing::Slices(slices), count, tags, content_len, all_are_short })
    }

    pub fn content_len(&self) -> usize {
        self.content_len
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// The elements in row-major order.
    #[inline]
    pub fn iter(&self) -> Iter<'_> {
        self.iter_from(0, &mut Mark::default())
    }

    /// The elements from `position` on. Only the packing by lengths has to walk there, from `mark`.
    #[inline]
    pub fn iter_from(&self, position: usize, mark: &mut Mark) -> Iter<'_> {
        let cursor = match &self.packing {
            Packing::Lengths { bytes, .. } => {
                let from = if mark.position <= position { *mark } else { Mark::default() };
                let mut rest = &bytes.bytes()[from.byte..];
                (from.position..position).for_each(|_| _ = lengths::take_element(&mut rest));
                *mark = Mark { position, byte: bytes.len() - rest.len() };
                ElementIter::Lengths(rest)
            }
            Packing::Offsets { offsets, values } => {
                ElementIter::Offsets(&offsets.bytes().as_chunks().0[position..], values.bytes())
            }
            Packing::Slices(slices) => {
                ElementIter::Slices(&slices[position * (1 + usize::from(self.tags.is_some()))..])
            }
        };
        Iter { cursor, tags: self.tags, left: self.count - position }
    }

    /// The elements of a string tensor. Checking all their bytes at once and slicing the result is
    /// several times faster than checking each.
    pub fn strings(&self) -> Result<Vec<&str>> {
        let mut strings = reserved_vec(self.count)?;
        if let Some(short) = self.short_strings() {
            strings.extend(short);
        } else if let Packing::Offsets { values, .. } = &self.packing {
            let mut rest = simdutf8::basic::from_utf8(values.bytes()).unwrap_or_default();
            strings.extend(self.iter().map(|element| {
                let string;
                (string, rest) = rest.split_at_checked(element.data.len()).unwrap_or_default();
                string
            }));
        } else {
            strings.extend(
                self.iter()
                    .map(|element| simdutf8::basic::from_utf8(element.data).unwrap_or_default()),
            );
        }
        Ok(strings)
    }

    pub fn owned(&self) -> VariableElements<'static> {
        let packing = match &self.packing {
            Packing::Lengths { bytes, is_shortest_form } => Packing::Lengths {
                bytes: bytes.clone().into_owned(),
                is_shortest_form: *is_shortest_form,
            },
            Packing::Offsets { offsets, values } => Packing::Offsets {
                offsets: offsets.clone().into_owned(),
                values: values.clone().into_owned(),
            },
            Packing::Slices(_) => {
                let mut builder = ElementsBuilder::new(self.tags.is_some());
                self.iter().for_each(|element| builder.push_or_abort(element));
                return builder.finish();
            }
        };
        let Self { count, tags, content_len, all_are_short, .. } = *self;
        VariableElements { packing, count, tags, content_len, all_are_short }
    }

    /// The elements that `layout`, whose width is 1, picks from these, in its row-major order.
    pub fn reordered(&self, layout: &Layout) -> Result<VariableElements<'static>> {
        let mut elements = reserved_vec(self.count)?;
        elements.extend(self.iter());
        let mut builder = ElementsBuilder::new(self.tags.is_some());
        Offsets::of(layout).try_for_each(|position| builder.push(elements[position]))?;
        Ok(builder.finish())
    }
}

pub(crate) struct Iter<'c> {
    cursor: ElementIter<'c>,
    tags: Option<MediaTags>,
    left: usize,
}

enum ElementIter<'c> {
    Lengths(&'c [u8]),
    Offsets(&'c [[u8; 8]], &'c [u8]),
    Slices(&'c [&'c [u8]]),
}

impl<'c> Iterator for Iter<'c> {
    type Item = RawElement<'c>;

    #[inline(always)]
    fn next(&mut self) -> Option<RawElement<'c>> {
        self.left = self.left.checked_sub(1)?;
        let packed = match &mut self.cursor {
            ElementIter::Lengths(rest) => lengths::take_element(rest)?,
            ElementIter::Offsets(offsets, values) => offsets::take_element(offsets, values)?,
            ElementIter::Slices(rest) => {
                let tag = if self.tags.is_some() { *rest.split_off_first()? } else { &[] };
                return Some(RawElement { tag, data: rest.split_off_first()? });
            }
        };
        RawElement::unpack(packed, self.tags)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}
