//! Copies elements, one by one, into the packing by offsets.

use std::convert::Infallible;

use super::{MAX_SHORT, Packing, RawElement, VariableElements};
use crate::base::{MediaTags, Result, Storage, reserve};

pub(crate) struct ElementsBuilder {
    offsets: Vec<i64>,
    values: Vec<u8>,
    tags: Option<MediaTags>,
    all_are_short: bool,
}

impl ElementsBuilder {
    pub fn new(is_media: bool) -> Self {
        let tags = is_media.then_some(MediaTags::Prefixed);
        Self { offsets: vec![0], values: Vec::new(), tags, all_are_short: true }
    }

    /// The bytes that it holds.
    pub fn byte_len(&self) -> usize {
        self.values.len() + size_of_val(self.offsets.as_slice())
    }

    /// The element must already be valid for the dtype.
    #[inline]
    pub fn push(&mut self, element: RawElement<'_>) -> Result<()> {
        reserve(&mut self.offsets, 1)?;
        reserve(&mut self.values, element.packed_len(self.tags))?;
        self.push_or_abort(element);
        Ok(())
    }

    /// For `Tensor::into_owned`, which can't report a failed allocation.
    #[inline]
    pub(super) fn push_or_abort(&mut self, element: RawElement<'_>) {
        let Ok(()) = element.pack(self.tags, |bytes| {
            self.values.extend_from_slice(bytes);
            Ok::<_, Infallible>(())
        });
        self.offsets.push(self.values.len() as i64);
        self.all_are_short &= element.data.len() <= MAX_SHORT;
    }

    pub fn finish(self) -> VariableElements<'static> {
        let Self { offsets, values, tags, all_are_short } = self;
        let count = offsets.len() - 1;
        let content_len = values.len() - tags.map_or(0, |_| count);
        let packing =
            Packing::Offsets { offsets: Storage::from_elements(offsets), values: values.into() };
        VariableElements { packing, count, tags, content_len, all_are_short }
    }
}
