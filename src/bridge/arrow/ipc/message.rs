//! The header of one message, and the schema that a stream or a file starts with.

use arrow_schema::Schema;

use super::batch::size;
use super::column::BatchSchema;
use super::fb::{self, Message};
use super::schema;
use crate::base::{Limits, Result, Warnings, error};
use crate::bridge::flatbuffers::ipc::{self, Framed};
use crate::bridge::flatbuffers::table::{invalid, verifier_options};
use crate::codec::Input;

pub(super) struct Head {
    pub schema: Schema,
    pub batches: BatchSchema,
    pub is_big_endian: bool,
}

impl Head {
    pub fn new(stored: fb::Schema<'_>, warnings: &mut Warnings) -> Result<Self> {
        let schema = schema::decode(stored, warnings)?;
        let batches = BatchSchema::new(stored, schema.fields())?;
        Ok(Self { schema, batches, is_big_endian: stored.is_big_endian() != 0 })
    }

    pub fn of_message(message: Message<'_>, warnings: &mut Warnings) -> Result<Self> {
        let Some(schema) = message.header_as_schema() else {
            let header = ipc::header_name(message.header_type().0);
            return Err(error!(Unsupported, "the stream starts with {header}, not a Schema"));
        };
        Self::new(schema, warnings)
    }

    /// Takes the first message of a stream.
    pub fn take(input: &mut Input<'_>, limits: &Limits, warnings: &mut Warnings) -> Result<Self> {
        let head = with_message(input, limits, |message| {
            Ok((Self::of_message(message, warnings)?, size::<u64>(message.body_length())?))
        });
        let (head, body_len) =
            head?.ok_or_else(|| error!(Malformed, "the stream has no schema"))?;
        input.skip(body_len).map(|()| head)
    }
}

/// The schema of a stream's first message, as Parquet's footer has it.
#[cfg(feature = "parquet")]
pub(in crate::bridge::arrow) fn decode_schema(
    message: &[u8],
    limits: &Limits,
    warnings: &mut Warnings,
) -> Result<Schema> {
    let mut input = Input::whole(crate::base::Storage::from(message).into(), Limits::new())?;
    Ok(Head::take(&mut input, limits, warnings)?.schema)
}

/// Takes the header of the next message, or else an end-of-stream marker.
pub(super) fn with_message<T>(
    input: &mut Input<'_>,
    limits: &Limits,
    parse: impl FnOnce(Message<'_>) -> Result<T>,
) -> Result<Option<T>> {
    let (position, mut need) = (input.position(), 4);
    let (parsed, len) = loop {
        match ipc::split(input.peek_exact(need)?, limits)
            .map_err(|error| error.shifted(position))?
        {
            Framed::Need(len) => need = len,
            Framed::End(len) => break (None, len),
            Framed::Message { flatbuffer, start } => {
                let message = verified(flatbuffer, position + start as u64)?;
                break (Some(parse(message)?), start + flatbuffer.len());
            }
        }
    };
    input.skip(len).map(|()| parsed)
}

/// The FlatBuffer lies at this position of the input.
pub(super) fn verified(flatbuffer: &[u8], position: u64) -> Result<Message<'_>> {
    flatbuffers::root_with_opts::<Message<'_>>(&verifier_options(flatbuffer.len()), flatbuffer)
        .map_err(|cause| invalid(&cause, position))
}
