//! Any number of messages in a row, each after its size. Each is a batch, and is given as soon as it
//! has come.

use super::lined_up::LinedUp;
use super::message::{Batch, Message};
use super::runs::Runs;
use super::stated_len;
use crate::base::{DecodeOptions, Remedy, Result, WarningKind};
use crate::bridge::flatbuffer_message::OFFSET_LEN;
use crate::bridge::flatbuffer_message::schema::Root;
use crate::codec::{Contents, Input, Member, Opened, Reading, no_member};
use crate::lazy::Unevenness;

pub(super) struct Log<'a> {
    input: Input<'a>,
    /// The number of messages so far.
    count: u64,
    /// How many of them gave no row.
    dropped: u64,
    /// The present batch, with the number of its tensors that are not named yet.
    batch: Option<Batch<'a>>,
    runs: Option<Runs>,
    lined_up: LinedUp,
}

impl<'a> Log<'a> {
    pub fn new(input: Input<'a>, options: &DecodeOptions) -> Result<Self> {
        Root::of(&options.message, Remedy::StateInputRoot)?;
        let count = options.message.earlier_messages;
        Ok(Self { input, count, dropped: 0, batch: None, runs: None, lined_up: LinedUp::default() })
    }

    fn read_batch(&mut self, reading: &mut Reading) -> Result<Option<Batch<'a>>> {
        let before = self.count;
        let batch = self.read_messages(reading)?;
        self.dropped += if self.lined_up.is_dropped { self.count - before } else { 0 };
        if batch.is_none() && self.dropped > 0 {
            let all = self.count - reading.options.message.earlier_messages;
            let subject = format!("{} of {all}", self.dropped);
            reading.warnings.add_about(WarningKind::RowsDropped, [subject]);
        }
        Ok(batch)
    }

    /// The next message, or a run of messages that are like the last.
    fn read_messages(&mut self, reading: &mut Reading) -> Result<Option<Batch<'a>>> {
        if let Some(runs) = &mut self.runs
            && let Some(run) = runs.next(&mut self.input, &mut self.count, reading)?
        {
            return Ok(Some(run));
        } else if self.input.is_at_end()? {
            return Ok(None);
        }
        let number = self.count;
        self.count += 1;
        let batch = self.read_message(number, reading);
        batch.map(Some).map_err(|error| error.within(format_args!("message {number}")))
    }

    fn read_message(&mut self, number: u64, reading: &mut Reading) -> Result<Batch<'a>> {
        let (start, len) = (self.input.position(), stated_len(self.input.peek_exact(OFFSET_LEN)?));
        let message = Message::size_prefixed(self.input.take(len)?, &reading.options);
        let message = message.map_err(|error| error.shifted(start))?;
        self.lined_up.note(&message, number, &reading.options)?;
        if let Some(runs) = &mut self.runs {
            runs.start(&message, &reading.options)?;
        }
        let count = message.leaves.len();
        if count == 0 {
            let what = format!("the empty message {number}");
            reading.warnings.add_about(WarningKind::PartLeftOut, [what]);
        }
        Ok((Box::new(message.into_contents(start, self.runs.is_some(), reading)?), count))
    }
}

impl<'a> Contents<'a> for Log<'a> {
    fn next_member(&mut self, reading: &mut Reading) -> Result<Option<Member>> {
        loop {
            if let Some((batch, left @ 1..)) = &mut self.batch {
                *left -= 1;
                return batch.next_member(reading);
            }
            self.batch = self.read_batch(reading)?;
            if self.batch.is_none() {
                return Ok(None);
            }
        }
    }

    fn open_member(&mut self, reading: &mut Reading) -> Result<Opened<'a>> {
        self.batch.as_mut().ok_or_else(no_member)?.0.open_member(reading)
    }

    fn ends_message(&self) -> bool {
        matches!(self.batch, Some((_, 0)))
    }

    fn unevenness(&self) -> Option<Unevenness> {
        Some(self.lined_up.unevenness.clone())
    }

    fn stack_messages(&mut self) -> bool {
        self.runs = Some(Runs::default());
        true
    }

    fn has_batches(&self) -> bool {
        true
    }

    fn next_batch(&mut self, reading: &mut Reading) -> Result<Option<Box<dyn Contents<'a> + 'a>>> {
        Ok(self.read_batch(reading)?.map(|(batch, _)| batch))
    }
}
