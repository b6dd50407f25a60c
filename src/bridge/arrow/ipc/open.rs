//! Finds the schema and the batches of a stream, or of a file by its footer.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, PoisonError};

use arrow_ipc::{Endianness, Message};
use arrow_schema::{DataType, Schema};
use byteorder::{ByteOrder, LittleEndian};

use super::FILE_MAGIC;
use super::batch::{Batch, BatchHeader, OLD_COMPRESSION_KEY};
use super::table::{ColumnSchema, Dictionary, IpcTable, RecordBatch};
use crate::base::{Error, Limits, Notice, Result, error};
use crate::bridge::arrow::read::{Batches, Columns, Table, file_metadata};
use crate::bridge::arrow::{malformed, refuse_ray_pickle, types, without_panic};
use crate::bridge::flatbuffers::ipc::{self, Framed};
use crate::bridge::flatbuffers::table::{invalid, verifier_options};
use crate::codec::{Container, Input, Reading};
use crate::store::Region;

pub(in crate::bridge::arrow) fn open<'a>(
    mut input: Input<'a>,
    reading: &mut Reading,
) -> Result<Container<'a>> {
    let start = input.peek(FILE_MAGIC.len())?;
    if start.starts_with(b"FEA1") {
        return Err(error!(Unsupported, "this is Feather 1, not Arrow IPC; save it as version 2"));
    }
    let limits = reading.options.limits;
    let (head, place) = if start.starts_with(FILE_MAGIC) {
        open_file(input.into_rest()?.into_owned()?, &limits)?
    } else {
        open_stream(input, &limits)?
    };
    let own = head
        .schema
        .metadata()
        .iter()
        .chain(head.footer_metadata.iter().map(|(key, value)| (key, value)));
    let metadata =
        file_metadata(own.map(|(key, value)| (key.as_str(), value.as_str())), &mut reading.notices);
    let value_types = head.columns.iter().flat_map(|column| column.dictionaries.clone()).collect();
    let messages = Messages {
        place,
        columns: head.columns,
        value_types,
        dictionaries: Arc::default(),
        count: 0,
    };
    Ok(Container {
        metadata,
        ..Container::new(Columns::of_batches(head.schema.fields().clone(), messages))
    })
}

struct Head {
    schema: Schema,
    columns: Arc<[ColumnSchema]>,
    footer_metadata: Vec<(String, String)>,
}

/// Where the next message is.
enum Place<'a> {
    Stream(Input<'a>),
    /// With the offsets of the messages to come, and the bytes that they can take without overlap.
    File(Region<'static>, VecDeque<usize>, usize),
    End,
}

fn open_stream<'a>(mut input: Input<'a>, limits: &Limits) -> Result<(Head, Place<'a>)> {
    let head = with_message(&mut input, limits, |message| match message.header_as_schema() {
        Some(schema) => Ok((Head::new(schema)?, ipc::body_len(message.bodyLength())?)),
        None => {
            let header = ipc::header_name(message.header_type().0);
            Err(error!(Unsupported, "the stream starts with {header}, not a Schema"))
        }
    });
    let (head, body_len) = head?.ok_or_else(|| error!(Malformed, "the stream has no schema"))?;
    input.skip(body_len)?;
    Ok((head, Place::Stream(input)))
}

fn open_file(file: Region<'static>, limits: &Limits) -> Result<(Head, Place<'static>)> {
    const TAIL_LEN: usize = 4 + FILE_MAGIC.len();
    let cut =
        || error!(Truncated, "the Arrow file is truncated: it has no footer").at_byte(file.len());
    let end = file.len().checked_sub(TAIL_LEN).ok_or_else(cut)?;
    let tail = file.claim(end, TAIL_LEN)?.load()?;
    let len =
        LittleEndian::read_u32(tail.bytes().strip_suffix(FILE_MAGIC).ok_or_else(cut)?) as usize;
    limits.check_header(len)?;
    let start = end.checked_sub(len).ok_or_else(cut)?;
    let bytes = file.claim(start, len)?.load()?;
    let footer = arrow_ipc::root_as_footer_with_opts(&verifier_options(len), bytes.bytes());
    let footer =
        footer.map_err(|cause| refuse_ray_pickle(bytes.bytes(), invalid(&cause, start)))?;
    let mut head =
        Head::new(footer.schema().ok_or_else(|| error!(Malformed, "the footer has no schema"))?)?;
    let entries = footer.custom_metadata().into_iter().flatten();
    head.footer_metadata = entries
        .map(|entry| (entry.key().unwrap_or("").into(), entry.value().unwrap_or("").into()))
        .collect();
    let blocks = footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten();
    let offsets = blocks.map(|block| block.offset().try_into().unwrap_or(usize::MAX)).collect();
    let room = file.len();
    Ok((head, Place::File(file, offsets, room)))
}

impl Head {
    fn new(stored: arrow_ipc::Schema<'_>) -> Result<Self> {
        if stored.endianness() != Endianness::Little {
            return Err(error!(Unsupported, "big-endian Arrow data is not supported"));
        }
        let schema =
            without_panic(|| arrow_ipc::convert::try_fb_to_schema(stored).map_err(malformed))?;
        let columns =
            stored.fields().into_iter().flatten().zip(schema.fields()).map(|(stored, field)| {
                let (data_type, mut dictionaries) =
                    (types::with_unchecked_text(field.data_type()), Vec::new());
                find_dictionaries(stored, &data_type, &mut dictionaries);
                ColumnSchema { data_type, dictionaries }
            });
        Ok(Self { columns: columns.collect(), schema, footer_metadata: Vec::new() })
    }
}

fn find_dictionaries(
    stored: arrow_ipc::Field<'_>,
    data_type: &DataType,
    found: &mut Vec<(i64, DataType)>,
) {
    if let (Some(encoding), DataType::Dictionary(_, values)) = (stored.dictionary(), data_type) {
        found.push((encoding.id(), values.as_ref().clone()));
    }
    let children = stored.children().into_iter().flatten().zip(types::children(data_type));
    children.for_each(|(stored, data_type)| find_dictionaries(stored, data_type, found));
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
            .map_err(|error| error.shifted(position as u64))?
        {
            Framed::Need(len) => need = len,
            Framed::End(len) => break (None, len),
            Framed::Message { flatbuffer, start } => {
                let message = arrow_ipc::root_as_message_with_opts(
                    &verifier_options(flatbuffer.len()),
                    flatbuffer,
                );
                let message = message.map_err(|cause| {
                    refuse_ray_pickle(flatbuffer, invalid(&cause, position + start))
                })?;
                break (Some(parse(message)?), start + flatbuffer.len());
            }
        }
    };
    input.skip(len).map(|()| parsed)
}

struct Messages<'a> {
    place: Place<'a>,
    columns: Arc<[ColumnSchema]>,
    value_types: HashMap<i64, DataType>,
    dictionaries: Arc<HashMap<i64, Dictionary>>,
    count: usize,
}

enum Kind {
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
                        reading.notices.add(Notice::EndMarkerMissing);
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
                Some((Kind::Record, batch)) => {
                    self.count += 1;
                    return Ok(Some(RecordBatch {
                        batch,
                        number: self.count - 1,
                        dictionaries: Arc::clone(&self.dictionaries),
                    }));
                }
                Some((Kind::Dictionary { id, is_delta }, batch)) => {
                    self.add_dictionary(id, is_delta, batch)
                }
                Some((Kind::Unused, _)) => {}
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
    ) -> Result<Option<(Kind, Batch)>> {
        let (limits, in_batch) = (reading.options.limits, |error: Error| {
            error.within(format_args!("batch {}", self.count))
        });
        let parsed = with_message(input, &limits, |message| {
            let keys =
                message.custom_metadata().into_iter().flatten().filter_map(|entry| entry.key());
            reading.notices.add_about(
                Notice::InputMetadataLeftOut,
                keys.filter(|key| *key != OLD_COMPRESSION_KEY),
            );
            let body_len = ipc::body_len(message.bodyLength())?;
            Ok((self.header(message, body_len).map_err(in_batch)?, body_len))
        });
        let Some(((kind, header), body_len)) = parsed? else { return Ok(None) };
        reading.expansion.add(body_len, header.buffer_bytes)?;
        if let Kind::Record = kind {
            check(&header)?;
        }
        Ok(Some((kind, Batch { header, body: input.take(body_len)?.into_owned()? })))
    }

    fn header(&self, message: Message<'_>, body_len: usize) -> Result<(Kind, BatchHeader)> {
        let wrong = || error!(Malformed, "it is no record batch");
        let Some(dictionary) = message.header_as_dictionary_batch() else {
            let (batch, types) =
                (message.header_as_record_batch().ok_or_else(wrong)?, self.columns.iter());
            return Ok((
                Kind::Record,
                BatchHeader::new(message, batch, types.map(|column| &column.data_type), body_len)?,
            ));
        };
        let (id, is_delta) = (dictionary.id(), dictionary.isDelta());
        let values = self.value_types.get(&id);
        let header = BatchHeader::new(
            message,
            dictionary.data().ok_or_else(wrong)?,
            values.into_iter(),
            body_len,
        )?;
        Ok((values.map_or(Kind::Unused, |_| Kind::Dictionary { id, is_delta }), header))
    }
}

impl Batches for Messages<'_> {
    fn all(
        &mut self,
        cell_widths: &[(usize, usize)],
        reading: &mut Reading,
    ) -> Result<Arc<dyn Table>> {
        let is_pipe = matches!(&self.place, Place::Stream(input) if input.total_len().is_none());
        let (limits, mut bytes) =
            (reading.options.limits, vec![0usize; if is_pipe { cell_widths.len() } else { 0 }]);
        let mut check = |header: &BatchHeader| {
            bytes.iter_mut().zip(cell_widths).try_for_each(|(bytes, (column, width))| {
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
