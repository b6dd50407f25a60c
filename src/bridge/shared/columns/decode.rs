//! From an IPC stream or file to columns. arrow-ipc decodes each batch, but it trusts the lengths
//! that an input declares, so the messages are found and their lengths checked here.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::{ArrayRef, new_empty_array};
use arrow_buffer::Buffer;
use arrow_ipc::{Endianness, Message, MessageHeader};
use arrow_schema::{DataType, FieldRef, Schema};
use byteorder::{ByteOrder, LittleEndian};

use super::malformed;
use crate::base::error::{Result, error};
use crate::base::limits::Limits;
use crate::base::options::DecodeOptions;
use crate::base::storage::{Storage, truncated};
use crate::bridge::shared::ipc::{self, Framed};
use crate::bridge::shared::table::{invalid, verifier_options};
use crate::codec::tensors::Tensors;

pub(crate) const FILE_MAGIC: &[u8] = b"ARROW1";

struct Located<'i> {
    message: Message<'i>,
    body: Buffer,
    /// The offset of what follows the message.
    end: usize,
}

pub(crate) fn decode<'a>(input: Storage<'a>, options: &DecodeOptions) -> Tensors<'a> {
    let (input, limits) = (Buffer::from(input.into_bytes()), &options.limits);
    let open = if input.starts_with(FILE_MAGIC) { open_file } else { open_stream };
    match without_panic(|| open(&input, limits)) {
        Ok((schema, batches)) => super::read(&schema, options, |wanted| {
            check_lengths(&batches, input.len(), limits)?;
            without_panic(|| load(&schema, &batches, wanted))
        }),
        Err(error) => Tensors::new([Err(error)].into_iter(), options),
    }
}

/// arrow-rs asserts some of what it should check.
fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let cause = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        Err(error!(Malformed, "the Arrow data is damaged: {cause}"))
    })
}

/// The message at `offset`, or else the offset after an end-of-stream marker.
fn message_at<'i>(
    input: &'i Buffer,
    offset: usize,
    limits: &Limits,
) -> Result<Result<Located<'i>, usize>> {
    let rest = input.get(offset..).unwrap_or_default();
    let (flatbuffer, start) =
        match ipc::split(rest, limits).map_err(|error| error.shifted(offset as u64))? {
            Framed::Need(len) => return Err(truncated(input.len(), offset.saturating_add(len))),
            Framed::End(len) => return Ok(Err(offset + len)),
            Framed::Message { flatbuffer, start } => (flatbuffer, offset + start),
        };
    let message =
        arrow_ipc::root_as_message_with_opts(&verifier_options(flatbuffer.len()), flatbuffer)
            .map_err(|cause| invalid(&cause, start))?;
    let (body_start, body_len) = (start + flatbuffer.len(), ipc::body_len(message.bodyLength())?);
    let end = body_start.saturating_add(body_len);
    let body = input
        .try_slice_with_length(body_start, body_len)
        .map_err(|_| truncated(input.len(), end))?;
    Ok(Ok(Located { message, body, end }))
}

fn open_stream<'i>(input: &'i Buffer, limits: &Limits) -> Result<(Schema, Vec<Located<'i>>)> {
    if input.starts_with(b"FEA1") {
        return Err(error!(Unsupported, "this is Feather 1, not Arrow IPC; save it as version 2"));
    }
    let first =
        message_at(input, 0, limits)?.map_err(|_| error!(Malformed, "the stream has no schema"))?;
    let Some(schema) = first.message.header_as_schema() else {
        let header = ipc::header_name(first.message.header_type().0);
        return Err(error!(Unsupported, "the stream starts with {header}, not a Schema"));
    };
    let (mut batches, mut offset) = (Vec::new(), first.end);
    while offset < input.len() {
        match message_at(input, offset, limits)? {
            Ok(located) => {
                offset = located.end;
                // No tensor has a dictionary.
                if located.message.header_type() != MessageHeader::DictionaryBatch {
                    batches.push(located);
                }
            }
            Err(end) if end == input.len() => break,
            Err(end) => {
                return Err(error!(Malformed, "bytes follow the end of the stream").at_byte(end));
            }
        }
    }
    Ok((convert(schema)?, batches))
}

fn open_file<'i>(input: &'i Buffer, limits: &Limits) -> Result<(Schema, Vec<Located<'i>>)> {
    let cut =
        || error!(Truncated, "the Arrow file is truncated: it has no footer").at_byte(input.len());
    let (before, len) =
        input.strip_suffix(FILE_MAGIC).and_then(<[u8]>::split_last_chunk::<4>).ok_or_else(cut)?;
    let len = LittleEndian::read_u32(len) as usize;
    limits.check_header(len)?;
    let start = before.len().checked_sub(len).ok_or_else(cut)?;
    let footer =
        arrow_ipc::root_as_footer_with_opts(&verifier_options(len), before.split_at(start).1)
            .map_err(|cause| invalid(&cause, start))?;
    let schema = footer.schema().ok_or_else(|| error!(Malformed, "the footer has no schema"))?;

    let (mut batches, mut covered) = (Vec::new(), 0usize);
    for block in footer.recordBatches().into_iter().flatten() {
        let offset = block.offset().try_into().unwrap_or(usize::MAX);
        let located = message_at(input, offset, limits)?;
        let located = located
            .map_err(|_| error!(Malformed, "the footer points at no batch").at_byte(offset))?;
        covered += located.end - offset;
        if covered > input.len() {
            return Err(error!(Malformed, "the footer's batches overlap").at_byte(offset));
        }
        batches.push(located);
    }
    Ok((convert(schema)?, batches))
}

fn convert(schema: arrow_ipc::Schema<'_>) -> Result<Schema> {
    if schema.endianness() != Endianness::Little {
        return Err(error!(Unsupported, "big-endian Arrow data is not supported"));
    }
    arrow_ipc::convert::try_fb_to_schema(schema).map_err(malformed)
}

/// Buffers may be compressed, and may overlap, so their sum is bounded as an expansion.
fn check_lengths(batches: &[Located<'_>], input_len: usize, limits: &Limits) -> Result<()> {
    let mut total = 0usize;
    for (index, Located { message, body, .. }) in batches.iter().enumerate() {
        let wrong = |what: &str| error!(Malformed, "batch {index} {what}");
        let batch = message.header_as_record_batch().ok_or_else(|| wrong("is no record batch"))?;
        let mut nodes = batch.nodes().into_iter().flatten();
        if batch.length() < 0 || !nodes.all(|node| (0..=node.length()).contains(&node.null_count()))
        {
            return Err(wrong("has a negative length or too many nulls"));
        }
        for buffer in batch.buffers().into_iter().flatten() {
            let range =
                usize::try_from(buffer.offset()).ok().zip(usize::try_from(buffer.length()).ok());
            let bytes = range.and_then(|(start, len)| body.get(start..)?.get(..len));
            let bytes = bytes.ok_or_else(|| wrong("has a buffer outside its body"))?;
            let claimed = batch.compression().and(bytes.get(..8)).map(LittleEndian::read_i64);
            // A length of -1 marks a buffer that was left uncompressed.
            total = total
                .saturating_add(claimed.and_then(|len| len.try_into().ok()).unwrap_or(bytes.len()));
        }
    }
    limits.check_expansion(input_len, total)
}

fn load(schema: &Schema, batches: &[Located<'_>], wanted: &[usize]) -> Result<Vec<Vec<ArrayRef>>> {
    let schema =
        Arc::new(Schema::new(schema.fields().iter().map(with_unchecked_views).collect::<Vec<_>>()));
    let mut columns = vec![Vec::new(); wanted.len()];
    for (index, Located { message, body, .. }) in batches.iter().enumerate() {
        let Some(batch) = message.header_as_record_batch() else { continue };
        let projection = (wanted.len() < schema.fields().len()).then_some(wanted);
        let (schema, dictionaries, version) =
            (Arc::clone(&schema), HashMap::new(), message.version());
        let batch = arrow_ipc::reader::read_record_batch(
            body,
            batch,
            schema,
            &dictionaries,
            projection,
            &version,
        )
        .map_err(|cause| malformed(cause).within(format_args!("batch {index}")))?;
        columns
            .iter_mut()
            .zip(batch.columns())
            .for_each(|(chunks, array)| chunks.push(Arc::clone(array)));
    }
    if batches.is_empty() {
        return Ok(wanted
            .iter()
            .map(|index| vec![new_empty_array(schema.field(*index).data_type())])
            .collect());
    }
    Ok(columns)
}

/// arrow-rs checks each string view for UTF-8, however many show the same bytes. Loaded as binary,
/// they are checked only once their total is known to be within the limits.
fn with_unchecked_views(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Utf8View => DataType::BinaryView,
        DataType::List(item) => DataType::List(with_unchecked_views(item)),
        DataType::LargeList(item) => DataType::LargeList(with_unchecked_views(item)),
        DataType::FixedSizeList(item, size) => {
            DataType::FixedSizeList(with_unchecked_views(item), *size)
        }
        DataType::Struct(children) => {
            DataType::Struct(children.iter().map(with_unchecked_views).collect())
        }
        _ => return Arc::clone(field),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
