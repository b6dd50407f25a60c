//! Flight sends the messages of an Arrow IPC stream one by one, without their framing.

use std::collections::BTreeMap;

use arrow_ipc::MessageHeader;
use arrow_ipc::writer::StreamWriter;
use axum::body::Bytes;
use axum::http::StatusCode;
use prost::bytes::Buf;
use tensorwire::bridge::arrow_60::arrow_array::RecordBatch;
use tensorwire_gateway::{Bounds, Permit};

use crate::failure::Failure;
use crate::grpc::messages::FlightData;

const CONTINUATION: [u8; 4] = [0xff; 4];
const ALIGNMENT: usize = 8;
/// What a kept message takes beside its bytes.
const OVERHEAD_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// It has at most a descriptor and `app_metadata`.
    Empty,
    Schema,
    Dictionary {
        id: i64,
        is_delta: bool,
    },
    Batch,
}

impl Kind {
    pub fn of(message: &FlightData) -> Result<Self, Failure> {
        if message.header.is_empty() && message.body.is_empty() {
            return Ok(Self::Empty);
        }
        let wrong = || Failure::bad_request("a message is no schema, dictionary or record batch");
        let header = arrow_ipc::root_as_message(&message.header).map_err(|_| wrong())?;
        match header.header_type() {
            MessageHeader::Schema => Ok(Self::Schema),
            MessageHeader::RecordBatch => Ok(Self::Batch),
            _ => {
                let dictionary = header.header_as_dictionary_batch().ok_or_else(wrong)?;
                Ok(Self::Dictionary { id: dictionary.id(), is_delta: dictionary.isDelta() })
            }
        }
    }
}

/// What a record batch needs of the messages before it: the schema, and the present dictionaries.
pub struct Preamble {
    bounds: Bounds,
    max_bytes: usize,
    schema: Kept,
    /// By their ids, each with its deltas.
    dictionaries: BTreeMap<i64, Kept>,
    len: usize,
}

/// Framed messages, and their room.
struct Kept {
    bytes: Vec<u8>,
    room: Permit,
}

impl Kept {
    fn new(bounds: &Bounds) -> Self {
        Self { bytes: Vec::new(), room: bounds.permit() }
    }
}

impl Preamble {
    pub fn new(bounds: &Bounds, max_bytes: usize) -> Self {
        let (schema, dictionaries) = (Kept::new(bounds), BTreeMap::new());
        Self { bounds: bounds.clone(), max_bytes, schema, dictionaries, len: 0 }
    }

    /// Keeps a schema or a dictionary. One that is no delta replaces all before it of its id.
    pub fn add(&mut self, kind: Kind, message: &FlightData) -> Result<(), Failure> {
        let kept = match kind {
            Kind::Dictionary { id, is_delta } => {
                if !is_delta && let Some(replaced) = self.dictionaries.remove(&id) {
                    self.len -= replaced.bytes.len();
                }
                self.dictionaries.entry(id).or_insert_with(|| Kept::new(&self.bounds))
            }
            _ if self.schema.bytes.is_empty() => &mut self.schema,
            _ => return Err(Failure::bad_request("an exchange can have only one schema")),
        };
        self.len += framed_len(message);
        if self.len > self.max_bytes {
            let message = format!(
                "the schema and its dictionaries may have at most {} bytes",
                self.max_bytes
            );
            return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        kept.room.reserve(OVERHEAD_BYTES + framed_len(message))?;
        write_framed(message, &mut kept.bytes);
        Ok(())
    }

    /// A whole IPC stream of this batch, so that the library's own checks apply to it.
    pub fn stream_of(&self, batch: &FlightData, permit: &mut Permit) -> Result<Bytes, Failure> {
        permit.reserve(self.len)?;
        let mut stream = Vec::with_capacity(self.len + framed_len(batch));
        for kept in [&self.schema].into_iter().chain(self.dictionaries.values()) {
            stream.extend_from_slice(&kept.bytes);
        }
        write_framed(batch, &mut stream);
        Ok(stream.into())
    }
}

fn framed_len(message: &FlightData) -> usize {
    CONTINUATION.len()
        + size_of::<u32>()
        + message.header.len().next_multiple_of(ALIGNMENT)
        + message.body.len()
}

fn write_framed(message: &FlightData, stream: &mut Vec<u8>) {
    let padded_len = message.header.len().next_multiple_of(ALIGNMENT);
    stream.extend_from_slice(&CONTINUATION);
    stream.extend_from_slice(&(padded_len as u32).to_le_bytes());
    stream.extend_from_slice(&message.header);
    stream.extend_from_slice(&[0; ALIGNMENT][..padded_len - message.header.len()]);
    stream.extend_from_slice(&message.body);
}

/// The messages of a batch's schema and of the batch, which has no dictionaries.
pub fn messages_of(batch: &RecordBatch, permit: &mut Permit) -> Result<[FlightData; 2], Failure> {
    const HEADER_BYTES: usize = 4096;
    let sizes = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
    let len: usize = sizes.map(Result::unwrap_or_default).sum();
    permit.reserve(len)?;
    let mut writer = StreamWriter::try_new(Vec::new(), &batch.schema()).map_err(Failure::unfit)?;
    let schema = std::mem::replace(writer.get_mut(), Vec::with_capacity(len + HEADER_BYTES));
    writer.write(batch).map_err(Failure::unfit)?;
    Ok([schema, std::mem::take(writer.get_mut())].map(unframed))
}

fn unframed(mut message: Vec<u8>) -> FlightData {
    // It may wait long for its reader, and only its length is counted.
    message.shrink_to_fit();
    let mut rest = Bytes::from(message);
    rest.advance(CONTINUATION.len());
    let header_len = rest.get_u32_le() as usize;
    FlightData { header: rest.split_to(header_len), body: rest, ..FlightData::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(body: &'static [u8; 8]) -> FlightData {
        FlightData { body: Bytes::from_static(body), ..FlightData::default() }
    }

    #[test]
    fn a_replaced_dictionary_gives_back_its_room() {
        let bounds = Bounds::new();
        let mut preamble = Preamble::new(&bounds, 64);
        let mut add =
            |id, is_delta, body| preamble.add(Kind::Dictionary { id, is_delta }, &message(body));
        add(2, false, b"another ").unwrap();
        for _ in 0..100 {
            add(1, false, b"replaced").unwrap();
            add(1, true, b"and this").unwrap();
        }
        add(1, false, b"present ").unwrap();
        add(1, true, b"delta   ").unwrap();
        preamble.add(Kind::Schema, &message(b"schema  ")).unwrap();
        assert_eq!(bounds.used_bytes(), 4 * (OVERHEAD_BYTES + 16));

        let stream = preamble.stream_of(&message(b"batch   "), &mut bounds.permit()).unwrap();
        let bodies = Vec::from_iter(stream.chunks(16).map(|framed| &framed[8..])).concat();
        assert_eq!(bodies, b"schema  present delta   another batch   ");

        let delta = Kind::Dictionary { id: 1, is_delta: true };
        assert_eq!(preamble.add(Kind::Schema, &message(b"second  ")).unwrap_err().status(), 400);
        assert_eq!(preamble.add(delta, &message(b"too much")).unwrap_err().status(), 413);
    }

    #[test]
    fn a_body_without_a_header_is_not_passed_over() {
        assert_eq!(Kind::of(&FlightData::default()).unwrap(), Kind::Empty);
        assert!(Kind::of(&message(b"stray   ")).is_err());
    }
}
