//! The incremental decoder.

use std::fmt;
use std::mem;

use bytes::Buf;

use super::arriving::Arriving;
use crate::base::error::{Error, Result, error};
use crate::base::options::DecodeOptions;
use crate::base::storage::truncated;
use crate::bridge::shared::wire::{Header, ParseHeader, Step};
use crate::io::format::Format;
use crate::tensor::Tensor;

/// Decodes tensors from bytes that come in any pieces, in time linear in their number.
///
/// Each byte of a payload is copied once, to an aligned buffer that the tensor then owns. Memory
/// follows the bytes that have arrived, not the size that a header claims.
///
/// ```
/// use tensorwire::{DecodeOptions, Format, stream::Decoder};
///
/// let mut decoder = Decoder::new(Format::Compact, &DecodeOptions::new())?;
/// assert!(decoder.push(&mut &[8, 1, 1, 44][..])?.is_none());
/// let tensor = decoder.push(&mut &[1][..])?.expect("the last byte");
/// assert_eq!(tensor.view::<u16>()?[0], 300);
/// decoder.finish()?;
/// # Ok::<(), tensorwire::Error>(())
/// ```
pub struct Decoder {
    parse: ParseHeader,
    options: DecodeOptions,
    state: State,
    /// The present header, or the padding before it.
    head: Arriving,
    /// The offset in the stream of the present padding, header or body.
    start: u64,
    /// The tensors so far.
    count: usize,
}

enum State {
    /// Skipping this many bytes, which the end of the input may cut off.
    Padding(usize),
    /// Waiting for the header to have this many bytes.
    Header(usize),
    Body(Box<Header>, Arriving),
    Failed,
}

impl Decoder {
    /// A decoder at the start of a stream.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the format is not streamable, or
    /// if the options select tensors, which only a [`Reader`](super::Reader) can.
    pub fn new(format: Format, options: &DecodeOptions) -> Result<Self> {
        if !options.select.is_empty() {
            return Err(error!(
                InvalidArgument,
                "a Decoder gives every tensor; a Reader can select"
            ));
        }
        let (parse, options) = (super::header_parser(format)?, options.clone());
        Ok(Self {
            parse,
            options,
            state: State::Header(1),
            head: Arriving::default(),
            start: 0,
            count: 0,
        })
    }

    /// Takes bytes from `input` up to the end of the next tensor, and gives it. `None` means that
    /// all of `input` was taken and more is needed.
    ///
    /// # Errors
    ///
    /// Those of [decoding](crate::bridge#errors), as soon as the header or the body at fault is
    /// whole; but never `Truncated`. The stream has no way to resume, so later calls fail too.
    pub fn push(&mut self, input: &mut impl Buf) -> Result<Option<Tensor<'static>>> {
        loop {
            let mut arrived = 0;
            let tensor = self.receive(|room| {
                arrived = room.len().min(input.remaining());
                input.copy_to_slice(&mut room[..arrived]);
                Ok(arrived)
            })?;
            if tensor.is_some() || arrived == 0 {
                return Ok(tensor);
            }
        }
    }

    /// Checks that the stream may end here.
    ///
    /// # Errors
    ///
    /// [`Truncated`](crate::ErrorKind::Truncated) in the middle of a tensor.
    pub fn finish(&self) -> Result<()> {
        let (have, need) = match &self.state {
            State::Padding(_) => return Ok(()),
            State::Header(_) if self.head.len() == 0 => return Ok(()),
            State::Header(need) => (self.head.len(), *need),
            State::Body(header, body) => (body.len(), header.body_len),
            State::Failed => return Err(failed_before()),
        };
        Err(self.located(truncated(have, need)))
    }

    /// Lets `read` put some of the next bytes in their place. It may be offered none beyond them.
    pub(super) fn receive(
        &mut self,
        read: impl FnOnce(&mut [u8]) -> Result<usize>,
    ) -> Result<Option<Tensor<'static>>> {
        let (buffer, goal) = match &mut self.state {
            State::Padding(goal) | State::Header(goal) => (&mut self.head, *goal),
            State::Body(header, body) => (body, header.body_len),
            State::Failed => return Err(failed_before()),
        };
        let arrived = read(buffer.room(goal)?)?;
        buffer.grow(arrived);
        if buffer.len() < goal {
            return Ok(None);
        }
        self.advance().map_err(|error| self.located(error))
    }

    /// Moves on from a state whose bytes have all arrived. An error leaves the decoder failed.
    fn advance(&mut self) -> Result<Option<Tensor<'static>>> {
        match mem::replace(&mut self.state, State::Failed) {
            State::Padding(len) => self.enter(State::Header(1), len),
            State::Header(_) => match (self.parse)(self.head.bytes(), &self.options.limits)? {
                Step::Need(len) => self.state = State::Header(len),
                Step::Skip(len) => self.enter(State::Header(1), len),
                Step::Header(header) => {
                    let body = Arriving::aligned_at(header.description.data.start);
                    let (len, has_body) = (header.len, header.body_len > 0);
                    self.enter(State::Body(Box::new(header), body), len);
                    if !has_body {
                        return self.advance();
                    }
                }
            },
            State::Body(header, body) => {
                let Header { body_len, padding, description, .. } = *header;
                let tensor = description.into_tensor(body.into_storage()?, 0, &self.options)?;
                self.enter(
                    if padding > 0 { State::Padding(padding) } else { State::Header(1) },
                    body_len,
                );
                self.count += 1;
                return Ok(Some(tensor));
            }
            State::Failed => {}
        }
        Ok(None)
    }

    fn enter(&mut self, state: State, bytes_done: usize) {
        self.state = state;
        self.start += bytes_done as u64;
        self.head.clear();
    }

    fn located(&self, error: Error) -> Error {
        error.shifted(self.start).in_tensor(self.count, None)
    }
}

fn failed_before() -> Error {
    error!(Malformed, "the stream can't go on after an error")
}

impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder").field("tensors", &self.count).finish_non_exhaustive()
    }
}
