//! An Arrow file: a stream, and a footer that lists its messages. The two must agree, because a footer that
//! leaves out a batch, or that belongs to another file, would give the wrong rows.

use std::collections::VecDeque;
use std::ops::Range;

use byteorder::{ByteOrder, LittleEndian};

use super::message::{Head, verified};
use super::{FILE_MAGIC, fb, schema};
use crate::base::{Error, Limits, Result, Warnings, error, to_u64, to_usize};
use crate::bridge::flatbuffers::ipc::{self, CONTINUATION, Framed};
use crate::bridge::flatbuffers::table::{invalid, verifier_options};
use crate::codec::Input;
use crate::store::Region;

const TAIL_LEN: usize = 4 + FILE_MAGIC.len();
/// The magic is padded to a multiple of this.
const ALIGNMENT: usize = 8;
/// No writer aligns its messages further than this.
const MAX_PADDING_BYTES: u64 = 2 << 20;

pub(super) struct File {
    bytes: Region<'static>,
    /// The messages to come. Each reaches to the next one in the file, or to the footer.
    messages: VecDeque<Range<u64>>,
}

pub(super) struct Footer {
    pub head: Head,
    pub metadata: Vec<(String, String)>,
    pub file: File,
}

impl Footer {
    pub fn read(bytes: Region<'static>, limits: &Limits, warnings: &mut Warnings) -> Result<Self> {
        let cut = || {
            error!(Truncated, "the Arrow file is truncated: it has no footer").at_byte(bytes.len())
        };
        let end = bytes.len().checked_sub(TAIL_LEN as u64).ok_or_else(cut)?;
        let tail = bytes.slice(end, TAIL_LEN)?.load()?;
        let len =
            LittleEndian::read_u32(tail.bytes().strip_suffix(FILE_MAGIC).ok_or_else(cut)?) as usize;
        limits.check_header(len)?;
        let start = end.checked_sub(len as u64).ok_or_else(cut)?;
        let stored = bytes.slice(start, len)?.load()?;
        let footer =
            flatbuffers::root_with_opts::<fb::Footer<'_>>(&verifier_options(len), stored.bytes());
        let footer = footer.map_err(|cause| invalid(&cause, start))?;
        let schema =
            footer.schema().ok_or_else(|| error!(Malformed, "the footer has no schema"))?;
        let head = Head::new(schema, warnings)?;

        let blocks = footer.dictionaries().into_iter().chain(footer.record_batches()).flatten();
        let messages = extents(blocks.map(|block| to_u64(block.offset())).collect(), start)?;
        let first = messages.iter().map(|message| message.start).min().unwrap_or(start);
        check_start(&bytes.slice(0, first)?, &head, limits)?;
        let metadata = schema::text_entries(footer.metadata(), warnings);
        Ok(Self { head, metadata, file: File { bytes, messages } })
    }
}

impl File {
    /// Gives the next message to `read`, which must take all of it.
    pub fn next_message<T>(
        &mut self,
        read: impl FnOnce(&mut Input<'_>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let Some(extent) = self.messages.pop_front() else { return Ok(None) };
        let wrong = |what| error!(Malformed, "{what}. {JOINED}").at_byte(extent.start);
        let mut input = Input::whole(self.bytes.clone(), Limits::new())?;
        input.skip(extent.start)?;
        let message = read(&mut input)?.ok_or_else(|| wrong("the footer points at no batch"))?;
        if input.position() > extent.end {
            return Err(wrong("the footer's batches overlap"));
        }
        check_padding(&self.bytes, input.position()..extent.end).map(|()| Some(message))
    }
}

/// From each offset to the next greater one, or to `end`.
fn extents(offsets: Vec<u64>, end: u64) -> Result<VecDeque<Range<u64>>> {
    let mut sorted = [offsets.as_slice(), &[end]].concat();
    sorted.sort_unstable();
    if sorted.last() != Some(&end) || !sorted.is_sorted_by(|one, next| one < next) {
        return Err(error!(Malformed, "the footer lists a batch twice, or one past its own start"));
    }
    let next = |start| sorted.get(sorted.partition_point(|other| *other <= start)).copied();
    Ok(offsets.into_iter().map(|start| start..next(start).unwrap_or(end)).collect())
}

/// `start` is all that lies before the first batch: the magic, and in most files the footer's schema again.
fn check_start(start: &Region<'_>, footer: &Head, limits: &Limits) -> Result<()> {
    let most =
        to_usize(start.len()).min(limits.header_len().saturating_add(MAX_PADDING_BYTES as usize));
    let loaded = start.slice(0, most)?.load()?;
    let after_magic = loaded.bytes().get(ALIGNMENT..).unwrap_or_default();
    let padding = after_magic.chunks(ALIGNMENT).take_while(|word| is_zeros(word)).count();
    let position = most.min(ALIGNMENT * (1 + padding));
    let (_, rest) = loaded.bytes().split_at(position);

    let Some((schema, len)) = first_message(rest, limits)? else {
        return check_padding(start, position as u64..start.len());
    };
    let message = verified(schema, position as u64)?;
    if message.header_as_schema().is_none() {
        return Err(unlisted(position as u64));
    }
    let own = Head::of_message(message, &mut Warnings::default())?;
    if (own.schema.fields(), &own.batches, own.is_big_endian)
        != (footer.schema.fields(), &footer.batches, footer.is_big_endian)
    {
        return Err(error!(Malformed, "the footer has another schema than the file. {JOINED}"));
    }
    check_padding(start, (position + len) as u64..start.len())
}

/// The FlatBuffer that the bytes start with, if any, and how many it takes with its framing.
fn first_message<'b>(bytes: &'b [u8], limits: &Limits) -> Result<Option<(&'b [u8], usize)>> {
    // polars leaves out the framing, so its schema reaches as far as the next message that has one.
    if verified(bytes, 0).is_ok_and(|message| message.header_as_schema().is_some()) {
        let is_framed = |at: &usize| ipc::peek_header_type(bytes.split_at(*at).1).is_some();
        let len = (0..bytes.len()).find(is_framed).unwrap_or(bytes.len());
        return Ok(Some((bytes.split_at(len).0, len)));
    }
    Ok(match ipc::split(bytes, limits)? {
        Framed::Message { flatbuffer, start } => Some((flatbuffer, start + flatbuffer.len())),
        Framed::Need(_) | Framed::End(_) => None,
    })
}

/// Only zeros and an end-of-stream marker may lie between the messages that the footer lists.
fn check_padding(file: &Region<'_>, gap: Range<u64>) -> Result<()> {
    if gap.is_empty() {
        return Ok(());
    } else if gap.end - gap.start <= MAX_PADDING_BYTES {
        let bytes = file.slice(gap.start, gap.end - gap.start)?.load()?;
        let (_, rest) =
            bytes.bytes().split_at(bytes.bytes().iter().take_while(|byte| **byte == 0).count());
        if is_zeros(rest.strip_prefix(&CONTINUATION).unwrap_or(rest)) {
            return Ok(());
        }
    }
    Err(unlisted(gap.start))
}

fn is_zeros(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| *byte == 0)
}

const JOINED: &str = "If files were joined, put them in a folder instead";

fn unlisted(position: u64) -> Error {
    error!(Malformed, "the file has batches or other bytes that its footer doesn't list. {JOINED}")
        .at_byte(position)
}
