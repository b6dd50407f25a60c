//! Finds the schema and the batches of a stream, or of a file by its footer.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};

use super::batch::{Batch, BatchHeader, OLD_COMPRESSION_KEY, size};
use super::column::{ArrayLayout, BatchSchema, ColumnSchema};
use super::fb::{Message, Version};
use super::file::{File, Footer};
use super::message::{Head, with_message};
use super::table::{Dictionary, IpcTable, RecordBatch};
use super::{FILE_MAGIC, schema};
use crate::base::{Error, Result, WarningKind, error, to_usize};
use crate::bridge::arrow::read::{Batches, Prefetch, Table, TableFile, TableReader, structs};
use crate::codec::{Input, Reading};
use crate::store::locked;

#[derive(Default)]
pub(in crate::bridge::arrow) struct IpcReader {
    known: Mutex<HashSet<Arc<ColumnSchema>>>,
}

impl TableReader for IpcReader {
    fn open<'a>(&self, input: Input<'a>, reading: &mut Reading) -> Result<TableFile<'a>> {
        let (limits, warnings) = (reading.options.limits, &mut reading.warnings);
        let (prefetch, mut input) = Prefetch::of(input, limits)?;
        let start = input.peek(FILE_MAGIC.len())?;
        let (head, footer_metadata, place) = if start.starts_with(b"FEA1") {
            let why = "this is Feather 1, not Arrow IPC; save it as version 2";
            return Err(error!(Unsupported, "{why}"));
        } else if start.starts_with(FILE_MAGIC) {
            let footer = Footer::read(input.into_rest()?.into_owned()?, &limits, warnings)?;
            (footer.head, footer.metadata, Place::File(footer.file))
        } else {
            (Head::take(&mut input, &limits, warnings)?, Vec::new(), Place::Stream(input))
        };

        let Head { schema, batches: BatchSchema { arrays, columns }, is_big_endian } = head;
        let decoder = Decoder {
            arrays,
            value_types: value_types(&columns)?,
            is_big_endian,
            can_replace: matches!(place, Place::Stream(_)),
            dictionaries: Arc::default(),
            count: 0,
            stored_len: 0,
        };
        let columns = self.shared(columns);
        let messages = Messages { place, decoder, columns, prefetch, ahead: VecDeque::new() };
        let flat = Vec::from_iter(schema.fields().iter().flat_map(structs::flatten));
        let in_footer = footer_metadata.iter().map(|(key, value)| (key, value));
        TableFile::new(
            schema.metadata().iter().chain(in_footer),
            flat.iter().map(|flat| Arc::clone(&flat.field)).collect(),
            structs::nesting(flat.iter()),
            Box::new(messages),
            reading,
        )
    }
}

impl IpcReader {
    /// The same columns, of which those that another file has had are that file's.
    fn shared(&self, columns: Vec<Arc<ColumnSchema>>) -> Arc<[Arc<ColumnSchema>]> {
        let mut known = locked(&self.known);
        let shared = |column| {
            known.get(&column).cloned().unwrap_or_else(|| {
                known.insert(Arc::clone(&column));
                column
            })
        };
        columns.into_iter().map(shared).collect()
    }
}

/// The values of each dictionary, by its id.
fn value_types(columns: &[Arc<ColumnSchema>]) -> Result<HashMap<i64, Arc<BatchSchema>>> {
    let mut all = HashMap::new();
    for (id, values) in columns.iter().flat_map(|column| &column.dictionaries) {
        if all.insert(*id, Arc::clone(values)).is_some_and(|other| other != *values) {
            return Err(error!(Malformed, "the schema gives the dictionary {id} two types"));
        }
    }
    Ok(all)
}

/// Where the next message is.
enum Place<'a> {
    Stream(Input<'a>),
    File(File),
    End,
}

struct Messages<'a> {
    place: Place<'a>,
    decoder: Decoder,
    columns: Arc<[Arc<ColumnSchema>]>,
    prefetch: Prefetch,
    /// The batches that were read to count their rows, and are yet to be taken.
    ahead: VecDeque<RecordBatch>,
}

/// It sees a record batch's header before its body is taken.
type Check<'c> = &'c mut dyn FnMut(&BatchHeader) -> Result<()>;

impl Messages<'_> {
    fn next_batch(
        &mut self,
        reading: &mut Reading,
        check: Check<'_>,
    ) -> Result<Option<RecordBatch>> {
        match self.ahead.pop_front() {
            Some(record) => check(&record.batch.header).map(|()| Some(record)),
            None => self.read_batch(reading, check),
        }
    }

    fn read_batch(
        &mut self,
        reading: &mut Reading,
        check: Check<'_>,
    ) -> Result<Option<RecordBatch>> {
        loop {
            // After an error, there is no next message.
            let mut place = std::mem::replace(&mut self.place, Place::End);
            let taken = match &mut place {
                Place::Stream(input) => self.decoder.take_of_stream(input, reading, check)?,
                Place::File(file) => {
                    file.next_message(|input| self.decoder.take(input, reading, check))?
                }
                Place::End => None,
            };
            let Some(taken) = taken else { return Ok(None) };
            self.place = place;
            if let Taken::Record(record) = taken {
                return Ok(Some(record));
            }
        }
    }

    fn is_pipe(&self) -> bool {
        matches!(&self.place, Place::Stream(input) if input.total_len().is_none())
    }

    fn empty_table(&self, reading: &Reading) -> IpcTable {
        IpcTable::new(Arc::clone(&self.columns), self.prefetch.clone(), reading.options.limits)
    }
}

/// Turns messages into record batches, and keeps the dictionaries that come between them.
struct Decoder {
    arrays: Vec<ArrayLayout>,
    value_types: HashMap<i64, Arc<BatchSchema>>,
    is_big_endian: bool,
    /// A file's dictionaries all come before its batches, so a second one would serve the wrong rows.
    can_replace: bool,
    dictionaries: Arc<HashMap<i64, Dictionary>>,
    /// The record batches so far, and the bytes of the messages since the last.
    count: usize,
    stored_len: u64,
}

enum Taken {
    Record(RecordBatch),
    Dictionary,
}

enum Header {
    Record(BatchHeader),
    Dictionary {
        id: i64,
        is_delta: bool,
        header: BatchHeader,
    },
    /// A dictionary within a type that we don't know.
    Unused,
}

impl Decoder {
    fn take_of_stream(
        &mut self,
        input: &mut Input<'_>,
        reading: &mut Reading,
        check: Check<'_>,
    ) -> Result<Option<Taken>> {
        if input.is_at_end()? {
            reading.warnings.add(WarningKind::EndMarkerMissing);
            return Ok(None);
        }
        let taken = self.take(input, reading, check)?;
        if taken.is_none() && !input.is_at_end()? {
            let why = "bytes follow the end of the stream. If streams were joined, put them in a \
                       folder instead";
            return Err(error!(Malformed, "{why}").at_byte(input.position()));
        }
        Ok(taken)
    }

    /// Takes the next message, or else an end-of-stream marker.
    fn take(
        &mut self,
        input: &mut Input<'_>,
        reading: &mut Reading,
        check: Check<'_>,
    ) -> Result<Option<Taken>> {
        let (limits, position, number) = (reading.options.limits, input.position(), self.count);
        let in_batch = |error: Error| error.within(format_args!("batch {number}"));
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
        let Some((header, body_len)) = parsed? else { return Ok(None) };
        let (start, is_big_endian) = (input.position(), self.is_big_endian);
        self.stored_len = self.stored_len.saturating_add(start - position).saturating_add(body_len);
        let mut with_body = |header: BatchHeader| -> Result<Batch> {
            reading.expansion.add(to_usize(body_len), to_usize(header.buffer_bytes()))?;
            let body = input.take(body_len)?.into_owned()?;
            Ok(Batch { header, body, start, is_big_endian, budget: reading.budget })
        };
        match header {
            Header::Record(header) => {
                check(&header)?;
                self.count += 1;
                return Ok(Some(Taken::Record(RecordBatch {
                    batch: with_body(header)?,
                    number,
                    stored_len: std::mem::take(&mut self.stored_len),
                    dictionaries: Arc::clone(&self.dictionaries),
                })));
            }
            Header::Dictionary { id, is_delta, header } => {
                self.add_dictionary(id, is_delta, with_body(header)?)?;
            }
            Header::Unused => input.skip(body_len)?,
        }
        Ok(Some(Taken::Dictionary))
    }

    fn header(&self, message: Message<'_>, metadata: &[(String, String)]) -> Result<Header> {
        // Earlier versions lay out their buffers in another way, and later ones may.
        if !(Version::V4..=Version::V5).contains(&message.version()) {
            let version = i32::from(message.version().0) + 1;
            return Err(error!(Unsupported, "it is of version {version}, not 4 or 5"));
        } else if message.header_as_schema().is_some() {
            return Err(error!(Malformed, "it is a schema, so another stream starts here"));
        }
        let wrong = || error!(Malformed, "it is no record batch");
        let Some(dictionary) = message.header_as_dictionary_batch() else {
            let batch = message.header_as_record_batch().ok_or_else(wrong)?;
            return BatchHeader::new(message, metadata, batch, &self.arrays).map(Header::Record);
        };
        let (id, is_delta) = (dictionary.id(), dictionary.is_delta());
        let Some(values) = self.value_types.get(&id) else { return Ok(Header::Unused) };
        let batch = dictionary.data().ok_or_else(wrong)?;
        let header = BatchHeader::new(message, metadata, batch, &values.arrays)?;
        Ok(Header::Dictionary { id, is_delta, header })
    }

    fn add_dictionary(&mut self, id: i64, is_delta: bool, batch: Batch) -> Result<()> {
        match self.dictionaries.get(&id) {
            Some(earlier) if is_delta => {
                earlier.write().unwrap_or_else(PoisonError::into_inner).push(batch);
            }
            None if is_delta => {
                return Err(error!(Malformed, "the dictionary {id} lacks its first values"));
            }
            Some(_) if !self.can_replace => {
                return Err(error!(Malformed, "the file has two dictionaries of the id {id}"));
            }
            _ => _ = Arc::make_mut(&mut self.dictionaries).insert(id, Arc::new(vec![batch].into())),
        }
        Ok(())
    }
}

impl Batches for Messages<'_> {
    fn all(
        &mut self,
        element_widths: &[(usize, usize)],
        reading: &mut Reading,
    ) -> Result<Arc<dyn Table>> {
        let (limits, columns) = (reading.options.limits, Arc::clone(&self.columns));
        let mut bytes = vec![0usize; if self.is_pipe() { element_widths.len() } else { 0 }];
        let mut check = |header: &BatchHeader| {
            bytes.iter_mut().zip(element_widths).try_for_each(|(bytes, (column, width))| {
                let elements = columns.get(*column).map_or(0, |column| header.leaf_len(column));
                *bytes = bytes.saturating_add(elements.saturating_mul(*width));
                limits.check_tensor(*bytes)
            })
        };
        let mut table = self.empty_table(reading);
        while let Some(batch) = self.next_batch(reading, &mut check)? {
            table.push(batch)?;
        }
        Ok(Arc::new(table))
    }

    fn next(&mut self, reading: &mut Reading) -> Result<Option<Arc<dyn Table>>> {
        self.prefetch.release();
        let Some(batch) = self.next_batch(reading, &mut |_| Ok(()))? else { return Ok(None) };
        let mut table = self.empty_table(reading);
        table.push(batch)?;
        Ok(Some(Arc::new(table)))
    }

    fn has_rows(&mut self, rows: usize, reading: &mut Reading) -> Result<bool> {
        let (limits, mut counted) = (reading.options.limits, 0usize);
        // A pipe is spooled for this, so it is held to the limit on a body as if it were one.
        let (is_pipe, mut bytes) = (self.is_pipe(), 0usize);
        let mut check = |header: &BatchHeader| {
            bytes = bytes.saturating_add(to_usize(header.buffer_bytes()));
            if is_pipe { limits.check_tensor(bytes) } else { Ok(()) }
        };
        while counted <= rows
            && let Some(record) = self.read_batch(reading, &mut check)?
        {
            counted = counted.saturating_add(record.batch.header.rows);
            self.ahead.push_back(record);
        }
        Ok(counted == rows)
    }
}
