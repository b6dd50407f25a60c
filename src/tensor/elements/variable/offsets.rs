//! Arrow's large packing: offsets, and the values that they index. Media tags are prefixed.

use std::sync::Arc;

use super::{MAX_SHORT, Packing, VariableElements, check_element};
use crate::base::{MediaTags, Result, Storage, error};
use crate::dtype::DType;
use crate::tensor::Part;

#[inline(always)]
fn read(offset: &[u8; 8]) -> Option<usize> {
    i64::from_le_bytes(*offset).try_into().ok()
}

#[inline(always)]
pub(super) fn take_element<'c>(offsets: &mut &[[u8; 8]], values: &'c [u8]) -> Option<&'c [u8]> {
    values.get(read(offsets.split_off_first()?)?..read(offsets.first()?)?)
}

impl<'a> VariableElements<'a> {
    /// Validates `count` elements, for which `offsets` has the right length. The values may go on
    /// after the last element. `index_of` turns a position into the index that an error shows.
    pub fn from_offsets(
        offsets: Storage<'a>,
        values: Storage<'a>,
        count: usize,
        dtype: DType,
        index_of: impl Fn(usize) -> Vec<usize>,
    ) -> Result<Self> {
        let tags = dtype.is_media().then_some(MediaTags::Prefixed);
        let mut rest = offsets.bytes().as_chunks().0;
        if rest.first().and_then(read) != Some(0) {
            return Err(error!(Malformed, "the first offset is not 0"));
        }
        let used = rest.last().and_then(read).and_then(|end| values.bytes().get(..end));
        let text = used.filter(|_| dtype == DType::String).map(simdutf8::basic::from_utf8);
        let (mut end, mut all_are_short) = (0, true);
        for position in 0..count {
            let checked = take_element(&mut rest, values.bytes()).map(|element| {
                end += element.len();
                all_are_short &= element.len() <= MAX_SHORT;
                match text {
                    Some(Ok(text)) if text.is_char_boundary(end) => Ok(()),
                    _ => check_element(element, dtype, tags),
                }
            });
            checked
                .unwrap_or_else(|| {
                    Err(error!(Malformed, "the offsets decrease or pass the values"))
                })
                .map_err(|error| error.at_element(index_of(position)))?;
        }
        let content_len = end - tags.map_or(0, |_| count);
        let packing = Packing::Offsets { offsets, values: values.slice(0, end)? };
        Ok(Self { packing, count, tags, content_len, all_are_short })
    }

    /// Validates all of `bytes` as one element.
    pub fn single(bytes: Storage<'a>, dtype: DType) -> Result<Self> {
        let offsets = Storage::from_elements(vec![0, bytes.len() as i64]);
        Self::from_offsets(offsets, bytes, 1, dtype, |_| Vec::new())
    }

    /// The offsets and the values.
    pub fn to_offsets(self: &Arc<Self>) -> [Part<'a>; 2] {
        if let Packing::Offsets { offsets, values } = &self.packing {
            return [Part::Ready(offsets.clone()), Part::Ready(values.clone())];
        }
        let tags = self.tags.map(|_| MediaTags::Prefixed);
        let elements = Arc::clone(self);
        let offsets = Part::deferred(8 * (self.count + 1), move |sink| {
            let mut end = 0i64;
            sink.put(&end.to_le_bytes())?;
            elements.iter().try_for_each(|element| {
                end += element.packed_len(tags) as i64;
                sink.put(&end.to_le_bytes())
            })
        });
        let elements = Arc::clone(self);
        let values =
            Part::deferred(self.content_len + tags.map_or(0, |_| self.count), move |sink| {
                elements.iter().try_for_each(|element| element.pack(tags, |bytes| sink.put(bytes)))
            });
        [offsets, values]
    }
}
