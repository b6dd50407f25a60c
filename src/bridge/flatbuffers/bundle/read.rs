//! From a bundle's tables to lazy tensors. It reads no element.

use super::OFFSET_LEN;
use crate::base::{Result, WarningKind, error, push, to_usize, truncated};
use crate::bridge::flatbuffers::schema::{BUNDLE_IDENTIFIER, Bundle};
use crate::bridge::flatbuffers::table::{self, TableReader};
use crate::codec::{Container, Input, Listing, Reading, Untaken, no_member};

/// 4 if the root has a size before it, else 0.
pub(super) fn prefix_len(bytes: &[u8]) -> Option<usize> {
    [0, OFFSET_LEN].into_iter().find(|prefix| {
        bytes
            .get(prefix + OFFSET_LEN..)
            .is_some_and(|rest| rest.starts_with(BUNDLE_IDENTIFIER.as_bytes()))
    })
}

pub(super) fn open<'a>(mut input: Input<'a>, reading: &mut Reading) -> Result<Container<'a>> {
    let prefix = prefix_len(input.peek_exact(3 * OFFSET_LEN)?).ok_or_else(|| {
        error!(Malformed, "the identifier {BUNDLE_IDENTIFIER} is missing").at_byte(OFFSET_LEN)
    })? as u64;
    let all = input.into_rest()?;
    table::check_flatbuffer_len(to_usize(all.len() - prefix))?;
    let mut buffer = TableReader::new(all.clone(), reading.options.limits);
    let stated = if prefix == 0 { all.len() } else { prefix + buffer.number(0, OFFSET_LEN)? };
    if stated > all.len() {
        return Err(truncated(all.len(), stated));
    } else if stated < all.len() {
        return Err(error!(Malformed, "bytes follow the bundle").at_byte(stated));
    }

    let root = buffer.follow(prefix)?;
    let metadata = buffer.metadata_of(root, Bundle::VT_METADATA)?;
    let tensors = buffer.vector(root, Bundle::VT_TENSORS, OFFSET_LEN as u64)?;
    let tensors = tensors.ok_or_else(|| error!(Malformed, "the bundle lacks its tensors"))?;
    let (mut members, mut described) = (Vec::new(), Vec::new());
    for offset in tensors.positions(OFFSET_LEN as u64) {
        let table = buffer.follow(offset)?;
        let carried = buffer.tensor_at(table)?;
        push(&mut members, carried.member)?;
        push(&mut described, Some((carried.description, carried.cells_start)))?;
    }
    buffer.check_rest(BUNDLE_IDENTIFIER, &mut reading.warnings)?;
    let unknown = buffer.has_field_after(root, Bundle::VT_METADATA)?;
    let unknown = unknown.then_some("an unknown field of the bundle");
    reading.warnings.add_about(WarningKind::PartLeftOut, unknown);

    let mut untaken = Untaken::of(&all);
    let listing = Listing::new(members, move |index, reading| {
        let (description, cells_start) =
            described.get_mut(index).and_then(Option::take).ok_or_else(no_member)?;
        let description = description?;
        let (start, len) = (cells_start + description.data.start as u64, description.data.len());
        // Any number of tensors may share one vector.
        untaken.take(len, len, reading)?;
        description.into_lazy(all.slice(start, len)?, start, &reading.options)
    });
    Ok(Container { metadata, ..Container::new(listing) })
}
