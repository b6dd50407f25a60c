//! When a log is stacked, row n of each tensor must come from message n, so all messages need the same fields. The
//! reader can't always know whether its tensors will be stacked, so it only notes the first message that differs.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::message::Message;
use super::walk::{Leaf, Place};
use crate::base::{DecodeOptions, Nulls, Quoted, Remedy, Result};
use crate::codec::Selector;
use crate::lazy::Unevenness;

#[derive(Default)]
pub(super) struct LinedUp {
    /// The first message that gave a row, and the names that were selected from it.
    first: Option<(u64, BTreeSet<Option<Arc<str>>>)>,
    /// The names in the last message, each with whether it is skipped. Most messages have the same.
    last: Option<Vec<(Option<Arc<str>>, bool)>>,
    /// Whether the last message has none of the selected fields, and gives no row.
    pub is_dropped: bool,
    pub unevenness: Unevenness,
}

impl LinedUp {
    pub fn note(
        &mut self,
        message: &Message<'_>,
        number: u64,
        options: &DecodeOptions,
    ) -> Result<()> {
        let is_skipped =
            |leaf: &Leaf| options.skip_unsupported && matches!(leaf.place, Place::Refused(_));
        let all = Vec::from_iter(message.leaves.iter().map(|leaf| (leaf.name(), is_skipped(leaf))));
        if self.unevenness.is_found() || self.last.as_ref() == Some(&all) {
            return Ok(());
        }
        let wanted = Selector::wanted(&options.selection, &message.members())?;
        let given = self.last.insert(all).iter().zip(wanted);
        let given = given.filter(|((_, is_skipped), is_wanted)| *is_wanted && !is_skipped);
        let names = BTreeSet::from_iter(given.map(|((name, _), _)| name.clone()));
        self.is_dropped = names.is_empty() && options.nulls == Nulls::DropRows;
        if self.is_dropped {
            return Ok(());
        }
        let (first, first_names) = self.first.get_or_insert_with(|| (number, names.clone()));
        let Some(odd) = names.symmetric_difference(first_names).next() else { return Ok(()) };
        let (own, other) = if names.contains(odd) { ("has", "lacks") } else { ("lacks", "has") };
        let reason = format!(
            "message {number}: it {own} {}, which message {first} {other}, so the rows would not line up",
            Quoted(odd.as_deref().unwrap_or_default())
        );
        let one_has_none = names.is_empty() || first_names.is_empty();
        self.unevenness.note(reason, if one_has_none { Remedy::DropNulls } else { Remedy::Select });
        Ok(())
    }
}
