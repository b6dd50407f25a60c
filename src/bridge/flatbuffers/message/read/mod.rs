//! Reads one message, or a log of size-prefixed ones. `walk` finds the tensors of a message, and
//! `message` makes them.

mod lined_up;
mod log;
mod message;
mod runs;
mod walk;

use byteorder::{ByteOrder, LittleEndian};

use self::message::Message;
use super::OFFSET_LEN;
use crate::base::{DecodeOptions, Error, Remedy, Result, Storage, WarningKind, error, to_usize};
use crate::codec::{Container, Input, Reading};
use crate::store::Region;
use crate::tensor::Tensor;

/// How much of what follows a message is looked at, to tell what it is.
const REST_BYTES: u64 = 4096;

pub(super) fn open<'a>(input: Input<'a>, reading: &mut Reading) -> Result<Container<'a>> {
    if reading.options.message.is_size_prefixed {
        return Ok(Container::new(log::Log::new(input, &reading.options)?));
    }
    let all = input.into_rest()?;
    let hinted = |error| as_size_prefixed(&all, &reading.options).unwrap_or(error);
    let message = Message::plain(all.clone(), &reading.options).map_err(hinted)?;
    let left_out = check_rest(&all, message.end(), &reading.options).map_err(hinted)?;
    reading.warnings.add_about(WarningKind::PartLeftOut, left_out);
    Ok(Container::new(message.into_contents(0, false, reading)?))
}

/// The tensors of the message that the input starts with, and its length. It skips the machinery of
/// selection, which would cost more than the message.
pub(crate) fn decode_first<'a>(
    input: Storage<'a>,
    options: &DecodeOptions,
) -> Result<(Vec<Tensor<'a>>, usize)> {
    let (message, len) = if options.message.is_size_prefixed {
        let len = stated_len(input.bytes());
        (Message::size_prefixed(input.slice(0, len)?.into(), options)?, len)
    } else {
        let have = input.len();
        let message = Message::plain(input.into(), options)?;
        let len = to_usize(message.end()).next_multiple_of(OFFSET_LEN).min(have);
        (message, len)
    };
    Ok((message.into_tensors(options)?, len))
}

/// The bytes of the size-prefixed message that starts so; or of its size, if that isn't whole.
pub(crate) fn stated_len(start: &[u8]) -> usize {
    let size = start.get(..OFFSET_LEN).map_or(0, LittleEndian::read_u32);
    to_usize(size).saturating_add(OFFSET_LEN)
}

/// The error for an input that is no plain message, but starts with a size-prefixed one.
fn as_size_prefixed(all: &Region<'_>, options: &DecodeOptions) -> Option<Error> {
    let len = stated_len(all.slice(0, OFFSET_LEN).ok()?.load().ok()?.bytes());
    Message::size_prefixed(all.slice(0, len).ok()?, options).ok()?;
    let error = error!(Malformed, "the message has its size before it");
    Some(error.with_remedy(Remedy::StateSizePrefixed))
}

/// Accounts for the bytes after `end`, and describes them if they are no padding. They may be
/// something that the builder never pointed at, so only a second message is an error.
fn check_rest(all: &Region<'_>, end: u64, options: &DecodeOptions) -> Result<Option<String>> {
    let start = end.next_multiple_of(OFFSET_LEN as u64).min(all.len());
    let len = all.len() - start;
    let first = all.slice(start, len.min(REST_BYTES))?.load()?;
    let zeros = first.bytes().iter().take_while(|byte| **byte == 0).count();
    if zeros as u64 == len {
        return Ok(None);
    }
    let next = start + (zeros - zeros % OFFSET_LEN) as u64;
    match Message::plain(all.slice(next, all.len() - next)?, options) {
        Ok(_) => Err(error!(Malformed, "a second message follows, with no size").at_byte(next)),
        Err(failure) if failure.is_failed_work() => Err(failure),
        Err(_) => {
            as_size_prefixed(all, options).map_or(Ok(Some(format!("the last {len} bytes"))), Err)
        }
    }
}
