//! Stacks a log while it is read. A tensor for each field of each small message would cost far more
//! than its bytes, so a run of messages that are alike gives one tensor for each field.

use std::sync::Arc;

use super::message::{Batch, Message, MessageBytes};
use super::stated_len;
use super::walk::{Leaf, Place};
use crate::base::{DecodeOptions, Error, MemoryOrder, PerAxis, Result, Storage, to_usize};
use crate::bridge::flatbuffer_message::OFFSET_LEN;
use crate::codec::{Input, Listing, Member, Reading, Selector, no_member};
use crate::lazy::LazyTensor;
use crate::tensor::elements::{Elements, ElementsBuilder, Payload};
use crate::tensor::{Entry, Tensor};

/// A larger message is worth tensors of its own, and those need no copy.
const SMALL_BYTES: usize = 64 << 10;
/// About the most bytes of a run's messages, and of their elements.
const RUN_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Runs {
    /// The message that the next ones must be like: each of its tensors, and whether it is selected.
    pattern: Option<Vec<(Entry, bool)>>,
}

impl Runs {
    /// Takes a message that is given by itself as the pattern for those after it.
    pub fn start(&mut self, message: &Message<'_>, options: &DecodeOptions) -> Result<()> {
        let wanted = Selector::wanted(&options.selection, &message.members())?;
        let mut leaves = message.leaves.iter().zip(&wanted);
        let has_refusal =
            leaves.any(|(leaf, is_wanted)| *is_wanted && matches!(leaf.place, Place::Refused(_)));
        // A limit on the size or the number of tensors is meant for single messages, and a run would upset it.
        let has_limit = options.limits.check_tensor(2 * RUN_BYTES).is_err()
            || options.limits.check_count(usize::MAX).is_err();
        let entries = message.leaves.iter().map(|leaf| leaf.entry.clone());
        self.pattern = (!has_refusal && !has_limit).then(|| entries.zip(wanted).collect());
        Ok(())
    }

    /// The next messages that are like the pattern, if there are any. It adds their number to `count`.
    pub fn next<'a>(
        &self,
        input: &mut Input<'a>,
        count: &mut u64,
        reading: &mut Reading,
    ) -> Result<Option<Batch<'a>>> {
        let Some(pattern) = &self.pattern else { return Ok(None) };
        let next_len = stated_len(input.peek(OFFSET_LEN)?);
        if next_len > SMALL_BYTES {
            return Ok(None);
        } else if input.peek(OFFSET_LEN)?.len() < next_len {
            input.peek(RUN_BYTES)?;
        }
        let mut columns = Vec::from_iter(
            pattern.iter().map(|(entry, is_wanted)| is_wanted.then(|| Column::new(entry))),
        );
        let (mut rest, mut rows, mut read, mut copied) = (input.peek(OFFSET_LEN)?, 0, 0, 0);
        while read.max(copied) < RUN_BYTES
            && let Some(bytes) = rest.split_off(..stated_len(rest))
            // A damaged message ends the run, and gives its error when it is read by itself.
            && let Ok(message) = Message::size_prefixed(Storage::from(bytes).into(), &reading.options)
            && let Some(len) = bytes_to_copy(&message, pattern)
        {
            message.account(reading)?;
            let Message { bytes: mut source, leaves, .. } = message;
            for (leaf, column) in leaves.into_iter().zip(&mut columns) {
                let Some(column) = column else { continue };
                let locate =
                    |error: Error| error.within(format_args!("message {}", *count + rows as u64));
                column.push(leaf, &mut source).map_err(locate)?;
            }
            (rows, read, copied) = (rows + 1, read + bytes.len(), copied + len);
        }
        if rows == 0 {
            return Ok(None);
        }
        input.skip(read)?;
        *count += rows as u64;
        let members = pattern.iter().map(|(entry, _)| Member::tensor(entry.name())).collect();
        let listing = Listing::new(members, move |index, _: &mut Reading| {
            let column = columns.get_mut(index).and_then(Option::take).ok_or_else(no_member)?;
            column.finish(rows).map(|stack| stack as LazyTensor<'a>)
        });
        Ok(Some((Box::new(listing), pattern.len())))
    }
}

/// The bytes of a message's selected tensors, if it is like the pattern and those are few.
fn bytes_to_copy(message: &Message<'_>, pattern: &[(Entry, bool)]) -> Option<usize> {
    if message.leaves.len() != pattern.len() {
        return None;
    }
    let mut bytes = 0usize;
    for (leaf, (other, is_wanted)) in message.leaves.iter().zip(pattern) {
        let own = &leaf.entry;
        // The fields of the root share their labels, which spares comparing those.
        let shares_labels =
            own.labels.as_ref().map(Arc::as_ptr) == other.labels.as_ref().map(Arc::as_ptr);
        if !shares_labels && own.name() != other.name() {
            return None;
        } else if !is_wanted {
            continue;
        }
        let is_alike = (own.dtype, own.shape()) == (other.dtype, other.shape())
            && (shares_labels
                || (own.dim_names().eq(other.dim_names()) && own.metadata() == other.metadata()));
        if !is_alike || matches!(leaf.place, Place::Refused(_)) {
            return None;
        }
        bytes = bytes.saturating_add(own.layout.byte_len().max(leaf.stored_len()));
    }
    (bytes <= SMALL_BYTES).then_some(bytes)
}

/// The elements that one field has in the messages of a run.
struct Column {
    /// Of one row.
    entry: Entry,
    fixed: Vec<u8>,
    variable: ElementsBuilder,
}

impl Column {
    fn new(entry: &Entry) -> Self {
        let variable = ElementsBuilder::new(entry.dtype.is_media());
        Self { entry: entry.clone(), fixed: Vec::new(), variable }
    }

    fn push(&mut self, leaf: Leaf, source: &mut MessageBytes<'_>) -> Result<()> {
        let layout = &leaf.entry.layout;
        if let (Place::At(start), MemoryOrder::RowMajor) = (&leaf.place, layout.order())
            && let Some(all) = source.region().in_memory()
            && let Some(elements) =
                all.bytes().get(to_usize(*start)..to_usize(*start) + layout.span())
        {
            self.fixed.extend_from_slice(elements);
            return Ok(());
        }
        let tensor = source.load(leaf)?;
        match tensor.payload() {
            Payload::Fixed(_) => tensor.element_bytes()?.write_to(&mut self.fixed),
            Payload::Variable(elements) => {
                elements.iter().try_for_each(|one| self.variable.push(one))
            }
        }
    }

    /// The stack waits for the end of the log, so it is spooled.
    fn finish(self, rows: usize) -> Result<LazyTensor<'static>> {
        let shape: PerAxis<_> = [rows].iter().chain(self.entry.shape()).copied().collect();
        let mut entry = self.entry.with_elements(self.entry.dtype, &shape)?;
        if self.entry.has_dim_names() {
            let names = self.entry.dim_names().map(Option::unwrap_or_default);
            entry.set_dim_names([""].into_iter().chain(names).collect())?;
        }
        let elements = match entry.dtype.width() {
            Some(_) => Elements::fixed(entry.dtype, self.fixed.into())?,
            None => Elements::Variable(Arc::new(self.variable.finish())),
        };
        Tensor::from_parts(entry, elements)?.lazy().spooled()
    }
}
