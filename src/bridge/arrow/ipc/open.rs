//! Finds the schema and the batches of a stream, or of a file by its footer.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, PoisonError};

use arrow_schema::Schema;
use byteorder::{ByteOrder, LittleEndian};

use super::batch::{Batch, BatchHeader, OLD_COMPRESSION_KEY, size};
use super::column::ColumnSchema;
use super::fb::{self, Message};
use super::table::{Dictionary, IpcTable, RecordBatch};
use super::{FILE_MAGIC, schema};
use crate::base::{Error, Limits, Result, WarningKind, Warnings, error, to_u64, to_usize};
use crate::bridge::arrow::read::{Batches, Table, TableFile, TableReader, file_metadata};
use crate::bridge::flatbuffers::ipc::{self, Framed};
use crate::bridge::flatbuffers::table::{invalid, verifier_options};
use crate::codec::{Input, Reading};
use crate::store::Region;

pub(in crate::bridge::arrow) struct IpcReader;

impl TableReader for IpcReader {
    fn open<'a>(input: Input<'a>, reading: &mut Reading) -> Result<TableFile<'a>> {
        open(input, reading)
    }
}

fn open<'a>(mut input: Input<'a>, reading: &mut Reading) -> Result<TableFile<'a>> {
    let start = input.peek(FILE_MAGIC.len())?;
    if start.starts_with(b"FEA1") {
        return Err(error!(Unsupported, "this is Feather 1, not Arrow IPC; save it as version 2"));
    }
    let limits = reading.options.limits;
    let (head, place) = if start.starts_with(FILE_MAGIC) {
        open_file(input.into_rest()?.into_owned()?, &limits, &mut reading.warnings)?
    } else {
        open_stream(input, &limits, &mut reading.warnings)?
    };
    let own = head
        .schema
        .metadata()
        .iter()
        .chain(head.footer_metadata.iter().map(|(key, value)| (key, value)));
    let metadata = file_metadata(
        own.map(|(key, value)| (key.as_str(), value.as_str())),
        &mut reading.warnings,
    );
    let value_types = head.columns.iter().flat_map(|column| column.dictionaries.clone()).collect();
    let messages = Messages {
        place,
        columns: head.columns,
        value_types,
        is_big_endian: head.is_big_endian,
        dictionaries: Arc::default(),
        count: 0,
    };
    Ok(TableFile { metadata, fields: head.schema.fields().clone(), batches: Box::new(messages) })
}

struct Head {
    schema: Schema,
    columns: Arc<[ColumnSchema]>,
    is_big_endian: bool,
    footer_metadata: Vec<(String, String)>,
}

/// Where the next message is.
enum Place<'a> {
    Stream(Input<'a>),
    /// With the offsets of the messages to come, and the bytes that they can take without overlap.
    File(Region<'static>, VecDeque<u64>, u64),
    End,
}

/// The schema of a stream's first message, as Parquet's footer has it.
#[cfg(feature = "parquet")]
pub(in crate::bridge::arrow) fn decode_schema(
    message: &[u8],
    limits: &Limits,
    warnings: &mut Warnings,
) -> Result<Schema> {
    let input = Input::whole(crate::base::Storage::from(message).into(), Limits::new())?;
    Ok(open_stream(input, limits, warnings)?.0.schema)
}

fn open_stream<'a>(
    mut input: Input<'a>,
    limits: &Limits,
    warnings: &mut Warnings,
) -> Result<(Head, Place<'a>)> {
    let head = with_message(&mut input, limits, |message| match message.header_as_schema() {
        Some(schema) => Ok((Head::new(schema, warnings)?, size::<u64>(message.body_length())?)),
        None => {
            let header = ipc::header_name(message.header_type().0);
            Err(error!(Unsupported, "the stream starts with {header}, not a Schema"))
        }
    });
    let (head, body_len) = head?.ok_or_else(|| error!(Malformed, "the stream has no schema"))?;
    input.skip(body_len)?;
    Ok((head, Place::Stream(input)))
}

fn open_file(
    file: Region<'static>,
    limits: &Limits,
    warnings: &mut Warnings,
) -> Result<(Head, Place<'static>)> {
    const TAIL_LEN: usize = 4 + FILE_MAGIC.len();
    let cut =
        || error!(Truncated, "the Arrow file is truncated: it has no footer").at_byte(file.len());
    let end = file.len().checked_sub(TAIL_LEN as u64).ok_or_else(cut)?;
    let tail = file.slice(end, TAIL_LEN)?.load()?;
    let len =
        LittleEndian::read_u32(tail.bytes().strip_suffix(FILE_MAGIC).ok_or_else(cut)?) as usize;
    limits.check_header(len)?;
    let start = end.checked_sub(len as u64).ok_or_else(cut)?;
    let bytes = file.slice(start, len)?.load()?;
    let footer =
        flatbuffers::root_with_opts::<fb::Footer<'_>>(&verifier_options(len), bytes.bytes());
    let footer = footer.map_err(|cause| invalid(&cause, start))?;
    let stored = footer.schema().ok_or_else(|| error!(Malformed, "the footer has no schema"))?;
    let mut head = Head::new(stored, warnings)?;
    head.footer_metadata = schema::text_entries(footer.metadata(), warnings);
    let blocks = footer.dictionaries().into_iter().chain(footer.record_batches()).flatten();
    let offsets = blocks.map(|block| to_u64(block.offset())).collect();
    let room = file.len();
    Ok((head, Place::File(file, offsets, room)))
}

impl Head {
    fn new(stored: fb::Schema<'_>, warnings: &mut Warnings) -> Result<Self> {
        let schema = schema::decode(stored, warnings)?;
        let fields = stored.fields().into_iter().flatten().zip(schema.fields());
        let columns = fields.map(|(stored, field)| ColumnSchema::new(stored, field.data_type()));
        let (columns, is_big_endian) =
            (columns.collect::<Result<_>>()?, stored.is_big_endian() != 0);
        Ok(Self { schema, columns, is_big_endian, footer_metadata: Vec::new() })
    }
}

/// Takes the header of the next message, or else an end-of-stream marker.
fn with_message<T>(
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
                let options = verifier_options(flatbuffer.len());
                let message = flatbuffers::root_with_opts::<Message<'_>>(&options, flatbuffer)
                    .map_err(|cause| invalid(&cause, position + start as u64))?;
                break (Some(parse(message)?), start + flatbuffer.len());
            }
        }
    };
    input.skip(len).map(|()| parsed)
}

struct Messages<'a> {
    place: Place<'a>,
    columns: Arc<[ColumnSchema]>,
    value_types: HashMap<i64, Arc<ColumnSchema>>,
    is_big_endian: bool,
    dictionaries: Arc<HashMap<i64, Dictionary>>,
    count: usize,
}

enum MessageKind {
    Record,
    Dictionary {
        id: i64,
        is_delta: bool,
    },
    /// A dictionary within another, which no tensor has.
    Unused,
}

impl Messages<'_> {
    /// `check` sees the batch's header before its body is taken.
    fn next_batch(
        &mut self,
        reading: &mut Reading,
        check: &mut dyn FnMut(&BatchHeader) -> Result<()>,
    ) -> Result<Option<RecordBatch>> {
        loop {
            let batch = match std::mem::replace(&mut self.place, Place::End) {
                Place::Stream(mut input) => {
                    if input.is_at_end()? {
                        reading.warnings.add(WarningKind::EndMarkerMissing);
                        return Ok(None);
                    }
                    let batch = self.read(&mut input, reading, check)?;
                    if batch.is_none() && !input.is_at_end()? {
                        return Err(error!(Malformed, "bytes follow the end of the stream")
                            .at_byte(input.position()));
                    }
                    self.place = if batch.is_some() { Place::Stream(input) } else { Place::End };
                    batch
                }
                Place::File(file, mut offsets, room) => {
                    let Some(offset) = offsets.pop_front() else { return Ok(None) };
                    let mut input = Input::whole(file.clone(), Limits::new())?;
                    input.skip(offset)?;
                    let wrong = |what| error!(Malformed, "{what}").at_byte(offset);
                    let batch = self
                        .read(&mut input, reading, check)?
                        .ok_or_else(|| wrong("the footer points at no batch"))?;
                    let room = room
                        .checked_sub(input.position() - offset)
                        .ok_or_else(|| wrong("the footer's batches overlap"))?;
                    self.place = Place::File(file, offsets, room);
                    Some(batch)
                }
                Place::End => None,
            };
            match batch {
                None => return Ok(None),
                Some((MessageKind::Record, batch)) => {
                    self.count += 1;
                    return Ok(Some(RecordBatch {
                        batch,
                        number: self.count - 1,
                        dictionaries: Arc::clone(&self.dictionaries),
                    }));
                }
                Some((MessageKind::Dictionary { id, is_delta }, batch)) => {
                    self.add_dictionary(id, is_delta, batch)
                }
                Some((MessageKind::Unused, _)) => {}
            }
        }
    }

    fn add_dictionary(&mut self, id: i64, is_delta: bool, batch: Batch) {
        match self.dictionaries.get(&id).filter(|_| is_delta) {
            Some(earlier) => earlier.write().unwrap_or_else(PoisonError::into_inner).push(batch),
            None => {
                _ = Arc::make_mut(&mut self.dictionaries).insert(id, Arc::new(vec![batch].into()))
            }
        }
    }

    fn read(
        &self,
        input: &mut Input<'_>,
        reading: &mut Reading,
        check: &mut dyn FnMut(&BatchHeader) -> Result<()>,
    ) -> Result<Option<(MessageKind, Batch)>> {
        let (limits, in_batch) = (reading.options.limits, |error: Error| {
            error.within(format_args!("batch {}", self.count))
        });
        let parsed = with_message(input, &limits, |message| {
            let metadata = schema::text_entries(message.metadata(), &mut reading.warnings);
            let keys =
                metadata.iter().map(|(key, _)| key).filter(|key| *key != OLD_COMPRESSION_KEY);
            reading.warnings.add_about(WarningKind::InputMetadataLeftOut, keys);
            Ok((
                self.header(message, &metadata).map_err(in_batch)?,
                size::<u64>(message.body_length())?,
            ))
        });
        let Some(((kind, header), body_len)) = parsed? else { return Ok(None) };
        reading.expansion.add(to_usize(body_len), to_usize(header.buffer_bytes))?;
        if let MessageKind::Record = kind {
            check(&header)?;
        }
        let (body, budget) = (input.take(body_len)?.into_owned()?, reading.budget);
        Ok(Some((kind, Batch { header, body, is_big_endian: self.is_big_endian, budget })))
    }

    fn header(
        &self,
        message: Message<'_>,
        metadata: &[(String, String)],
    ) -> Result<(MessageKind, BatchHeader)> {
        let wrong = || error!(Malformed, "it is no record batch");
        let Some(dictionary) = message.header_as_dictionary_batch() else {
            let batch = message.header_as_record_batch().ok_or_else(wrong)?;
            return Ok((
                MessageKind::Record,
                BatchHeader::new(message, metadata, batch, self.columns.iter())?,
            ));
        };
        let (id, is_delta) = (dictionary.id(), dictionary.is_delta());
        let (values, batch) = (self.value_types.get(&id), dictionary.data().ok_or_else(wrong)?);
        let header =
            BatchHeader::new(message, metadata, batch, values.map(Arc::as_ref).into_iter())?;
        Ok((
            values.map_or(MessageKind::Unused, |_| MessageKind::Dictionary { id, is_delta }),
            header,
        ))
    }
}

impl Batches for Messages<'_> {
    fn all(
        &mut self,
        element_widths: &[(usize, usize)],
        reading: &mut Reading,
    ) -> Result<Arc<dyn Table>> {
        let is_pipe = matches!(&self.place, Place::Stream(input) if input.total_len().is_none());
        let (limits, mut bytes) =
            (reading.options.limits, vec![0usize; if is_pipe { element_widths.len() } else { 0 }]);
        let mut check = |header: &BatchHeader| {
            bytes.iter_mut().zip(element_widths).try_for_each(|(bytes, (column, width))| {
                *bytes = bytes.saturating_add(header.leaf_len(*column).saturating_mul(*width));
                limits.check_tensor(*bytes)
            })
        };
        let mut table = IpcTable::new(Arc::clone(&self.columns));
        while let Some(batch) = self.next_batch(reading, &mut check)? {
            table.push(batch)?;
        }
        Ok(Arc::new(table))
    }

    fn next(&mut self, reading: &mut Reading) -> Result<Option<Arc<dyn Table>>> {
        let Some(batch) = self.next_batch(reading, &mut |_| Ok(()))? else { return Ok(None) };
        let mut table = IpcTable::new(Arc::clone(&self.columns));
        table.push(batch)?;
        Ok(Some(Arc::new(table)))
    }
}
