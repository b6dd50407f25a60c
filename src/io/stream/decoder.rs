//! The incremental decoder.

use std::collections::VecDeque;
use std::{fmt, mem};

use bytes::Buf;

use crate::base::{
    DecodeOptions, Error, ErrorKind, GrowingBuffer, Pool, Result, Warning, WarningKind, Warnings,
    error, truncated,
};
use crate::bridge::flatbuffer_message;
use crate::codec::Member;
use crate::codec::wire::{self, Description, Header, ParseHeader, Step};
use crate::io::Format;
use crate::tensor::Tensor;

/// Decodes tensors from bytes that come in any pieces, in time linear in their number.
///
/// Each byte of a payload is copied once, to an aligned buffer that the tensor then owns. Memory
/// follows the bytes that have arrived, not the size that a header states.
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
    /// A log of size-prefixed messages has none: each is read whole, as if it were a header.
    parse: Option<ParseHeader>,
    /// What is still to be given of the last such message.
    fields: VecDeque<Tensor<'static>>,
    options: DecodeOptions,
    state: State,
    /// The present header, or the padding before it.
    head: GrowingBuffer,
    /// The offset in the stream of the present padding, header or body.
    start: u64,
    /// The tensors so far.
    count: usize,
    /// The number of tensors so far that were wanted.
    taken: usize,
    warnings: Warnings,
    /// The last good header, with its bytes. A steady stream repeats it, and its tensors share its labels.
    last_header: (Vec<u8>, Option<Header<Description>>),
    /// The buffers of tensors that have been dropped.
    bodies: Pool,
}

const UNWANTED_STEP: usize = 64 << 10;
const MAX_KEPT_HEADER_BYTES: usize = 64 << 10;

enum State {
    /// Skipping this many bytes, which the end of the input may cut off.
    Padding(usize),
    /// Waiting for the header to have this many bytes.
    Header(usize),
    /// A body is arriving. The lengths are its own and that of its padding.
    Body(Description, [usize; 2], GrowingBuffer),
    /// What is left of a body that is not wanted, and the padding after it.
    Unwanted([usize; 2]),
    Failed,
}

impl Decoder {
    /// A decoder at the start of a stream.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the format is neither streamable nor
    /// a size-prefixed `flatbuffer-message`, or if the options select tensors, which only a
    /// [`Reader`](super::Reader) can.
    pub fn new(format: Format, options: &DecodeOptions) -> Result<Self> {
        if !options.selection.takes_all() {
            return Err(error!(
                InvalidArgument,
                "a Decoder gives every tensor; a Reader can select"
            ));
        }
        let is_log = format == Format::FlatbufferMessage && options.message.is_size_prefixed;
        Ok(Self {
            parse: (!is_log).then(|| super::header_parser(format)).transpose()?,
            fields: VecDeque::new(),
            options: options.clone(),
            state: State::Header(1),
            head: GrowingBuffer::default(),
            start: 0,
            count: 0,
            taken: 0,
            warnings: Warnings::default(),
            last_header: Default::default(),
            bodies: Pool::default(),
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
            let tensor = self.receive(&mut |_| true, |room| {
                arrived = room.len().min(input.remaining());
                input.copy_to_slice(&mut room[..arrived]);
                Ok(arrived)
            })?;
            match tensor {
                Some(Err(refusal)) if self.skips(&refusal) => {}
                None if arrived > 0 => {}
                tensor => return tensor.transpose().inspect_err(|_| self.state = State::Failed),
            }
        }
    }

    /// What it has to tell of the stream so far.
    pub fn warnings(&self) -> &[Warning] {
        self.warnings.as_slice()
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
            State::Body(_, [len, _], body) => (body.len(), *len),
            State::Unwanted([left, _]) => (self.head.len(), *left),
            State::Failed => return Err(failed_before()),
        };
        Err(self.located(truncated(have, need)))
    }

    /// Lets `read` put some of the next bytes in their place. It may be offered none beyond them.
    /// After the inner error, which is about a tensor that `wants` has asked for, the stream goes on.
    pub(super) fn receive(
        &mut self,
        wants: &mut dyn FnMut(&Member) -> bool,
        read: impl FnOnce(&mut [u8]) -> Result<usize>,
    ) -> Result<Option<Result<Tensor<'static>>>> {
        if let Some(field) = self.next_field(wants) {
            return Ok(Some(field));
        }
        let (buffer, goal) = match &mut self.state {
            State::Padding(goal) | State::Header(goal) => (&mut self.head, *goal),
            State::Unwanted([left, _]) => (&mut self.head, UNWANTED_STEP.min(*left)),
            State::Body(_, [len, _], body) => (body, *len),
            State::Failed => return Err(failed_before()),
        };
        let arrived = read(buffer.room(goal)?)?;
        buffer.grow(arrived);
        let (have, limits) = (buffer.len(), self.options.limits);
        limits.check_input(self.start + have as u64).inspect_err(|_| self.state = State::Failed)?;
        if have < goal {
            return Ok(None);
        }
        self.advance(wants).map_err(|error| self.located(error))
    }

    /// Moves on from a state whose bytes have all arrived. An error leaves the decoder failed.
    fn advance(
        &mut self,
        wants: &mut dyn FnMut(&Member) -> bool,
    ) -> Result<Option<Result<Tensor<'static>>>> {
        match mem::replace(&mut self.state, State::Failed) {
            State::Padding(len) => self.enter(State::Header(1), len),
            State::Header(_) => match self.parse.map(|parse| self.parse_head(parse)).transpose()? {
                Some(Step::Need(len)) => self.state = State::Header(len),
                Some(Step::Skip(len)) => self.enter(State::Header(1), len),
                Some(Step::Header(header)) => return self.begin(wants(&header.member()), header),
                None => return self.read_message().map(|()| self.next_field(wants)),
            },
            State::Unwanted([left, padding]) => {
                self.pass_over([left - self.head.len(), padding], self.head.len())
            }
            State::Body(description, lens, body) => return self.end(description, lens, body),
            State::Failed => {}
        }
        Ok(None)
    }

    /// Decodes a message of a log, or asks for the rest of it.
    fn read_message(&mut self) -> Result<()> {
        let len = flatbuffer_message::stated_len(self.head.bytes());
        if self.head.len() < len {
            self.options.limits.check_body(len)?;
            self.state = State::Header(len);
            return Ok(());
        }
        let bytes = mem::take(&mut self.head).into_storage()?;
        let mut fields = flatbuffer_message::decode_all(bytes, &self.options);
        self.fields = fields.by_ref().collect::<Result<_>>()?;
        self.warnings.extend(fields.warnings());
        self.taken += self.fields.len();
        self.options.limits.check_count(self.taken)?;
        self.count += self.fields.len();
        self.options.message.earlier_messages += 1;
        self.enter(State::Header(1), len);
        Ok(())
    }

    fn next_field(
        &mut self,
        wants: &mut dyn FnMut(&Member) -> bool,
    ) -> Option<Result<Tensor<'static>>> {
        std::iter::from_fn(|| self.fields.pop_front())
            .find(|field| wants(&Member::tensor(field.name())))
            .map(Ok)
    }

    fn parse_head(&mut self, parse: ParseHeader) -> Result<Step> {
        let (head, (last_bytes, last)) = (self.head.bytes(), &mut self.last_header);
        if let Some(Header { len, body_len, padding, description }) =
            last.as_ref().filter(|_| head == last_bytes).cloned()
        {
            return Ok(Step::Header(Header {
                len,
                body_len,
                padding,
                description: Ok(description),
            }));
        }
        let step = parse(head, &self.options.limits)?;
        if let &Step::Header(Header { len, body_len, padding, description: Ok(ref description) }) =
            &step
            && len <= MAX_KEPT_HEADER_BYTES
        {
            head.clone_into(last_bytes);
            *last = Some(Header { len, body_len, padding, description: description.clone() });
        }
        Ok(step)
    }

    fn begin(
        &mut self,
        is_wanted: bool,
        header: Header,
    ) -> Result<Option<Result<Tensor<'static>>>> {
        let (Header { len, body_len, padding, description }, limits) =
            (header, self.options.limits);
        let accepted = is_wanted
            .then(|| wire::accept(description, &limits).map_err(|error| self.located(error)));
        let Some(Ok(description)) = accepted else {
            self.pass_over([body_len, padding], len);
            return Ok(accepted.and_then(Result::err).map(Err));
        };
        self.taken += 1;
        limits.check_count(self.taken)?;
        limits.check_input((self.start + len as u64).saturating_add(body_len as u64))?;
        let body =
            GrowingBuffer::aligned_at(description.data.start).reusing(&self.bodies, body_len);
        self.enter(State::Failed, len);
        if body_len == 0 {
            return self.end(description, [0, padding], body);
        }
        self.state = State::Body(description, [body_len, padding], body);
        Ok(None)
    }

    fn end(
        &mut self,
        description: Description,
        [len, padding]: [usize; 2],
        body: GrowingBuffer,
    ) -> Result<Option<Result<Tensor<'static>>>> {
        let tensor = description.into_tensor(body.into_storage()?, 0, &self.options)?;
        self.pass_over([0, padding], len);
        Ok(Some(Ok(tensor)))
    }

    fn pass_over(&mut self, [left, padding]: [usize; 2], bytes_done: usize) {
        self.count += usize::from(left == 0);
        let state = match (left, padding) {
            (0, 0) => State::Header(1),
            (0, _) => State::Padding(padding),
            _ => State::Unwanted([left, padding]),
        };
        self.enter(state, bytes_done);
    }

    pub(super) fn can_go_on(&self) -> bool {
        !matches!(self.state, State::Failed)
    }

    /// Whether the options leave out the tensor that this refusal is about.
    pub(super) fn skips(&mut self, refusal: &Error) -> bool {
        let skips = self.options.skip_unsupported && refusal.kind() == ErrorKind::Unsupported;
        self.warnings.add_about(WarningKind::UnsupportedLeftOut, skips.then(|| refusal.reason()));
        skips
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
