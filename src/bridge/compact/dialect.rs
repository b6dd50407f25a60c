//! Choosing between the two dialects of media tags, which the format doesn't mark.

use crate::base::{EncodeOptions, Layout, MediaTags, Quoted, Remedy, Result, WarningKind, error};
use crate::tensor::Frame;
use crate::tensor::elements::{VariableElements, varint};

/// The dialect that a tensor's first element shows, unless it could be either.
fn detect(element: &[u8]) -> Option<MediaTags> {
    let Some((&first, rest)) = element.split_first() else { return Some(MediaTags::Fixed) };
    if first < b' ' {
        return Some(MediaTags::Prefixed);
    }
    // A tag of 32 bytes or more, such as a MIME type, has a length that is also a letter.
    let could_be_long_tag = rest.get(..first.into()).is_some_and(|tag| {
        tag.iter().all(|byte| (b' '..=b'~').contains(byte))
            && tag.iter().take(4).all(|byte| byte.is_ascii_alphanumeric() || b".+-/".contains(byte))
    });
    (!could_be_long_tag).then_some(MediaTags::Fixed)
}

/// `cells` are not validated yet.
pub(super) fn for_reading(elements: &[u8], stated: Option<MediaTags>) -> Result<MediaTags> {
    let first_element =
        varint::split(elements).and_then(|(len, rest)| rest.get(..len.try_into().ok()?));
    stated.or_else(|| detect(first_element.unwrap_or_default())).ok_or_else(|| {
        error!(Malformed, "the first media tag could be of the fixed or the prefixed dialect")
            .at_byte(0)
            .with_remedy(Remedy::StateMediaTags)
    })
}

pub(super) fn for_writing(
    elements: &VariableElements<'_>,
    layout: &Layout,
    options: &EncodeOptions,
    frame: &mut Frame<'_>,
) -> Result<MediaTags> {
    let known = options.media_tags.or(elements.compact_dialect());
    let tags = known.unwrap_or(MediaTags::Fixed);
    if tags == MediaTags::Fixed
        && let Some((position, element)) =
            elements.iter().enumerate().find(|(_, element)| element.tag.len() != 3)
    {
        let tag = String::from_utf8_lossy(element.tag);
        let error =
            error!(WouldLoseData, "the fixed dialect has 3-byte tags, not {}", Quoted(&tag));
        return Err(error
            .at_element(layout.index_of(position))
            .with_remedy(Remedy::PrefixMediaTags));
    }

    if let Some(first) = elements.iter().next() {
        let length = (tags == MediaTags::Prefixed).then_some(first.tag.len() as u8);
        let packed = length.iter().chain(first.tag).chain(first.data);
        let start: Vec<u8> = packed.copied().take(1 + usize::from(u8::MAX)).collect();
        if known.is_none() {
            frame.warnings_mut().add(WarningKind::FixedMediaTagsAssumed);
        }
        if detect(&start) != Some(tags) {
            frame.warnings_mut().add(WarningKind::MediaTagsAmbiguous);
        }
    }
    Ok(tags)
}
