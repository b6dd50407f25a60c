//! The formats whose tensors simply follow one another, each a header and then a body.
//!
//! Such a format supplies only a [`ParseHeader`] and an `encode_one`. The first serves both the
//! inputs here and the incremental decoder.

use std::ops::Range;
use std::sync::Arc;

use super::{Container, Contents, Input, Member, Opened, Reading, Spec, Tensors, no_member};
use crate::base::{DecodeOptions, Error, Limits, Result, Storage};
use crate::lazy::{LazyTensor, Packed, Unpack};
use crate::tensor::elements::Elements;
use crate::tensor::{Entry, Tensor};

/// Looks at the bytes from a tensor's start, however many have arrived. Of the limits, it heeds
/// only that on headers: the tensor may not be wanted.
pub(crate) type ParseHeader = fn(&[u8], &Limits) -> Result<Step>;

pub(crate) enum Step {
    /// The header has at least this many bytes, which is more than were given.
    Need(usize),
    /// This many bytes hold no tensor.
    Skip(usize),
    Header(Header),
}

#[derive(Clone)]
pub(crate) struct Header<D = Result<Description, Box<Refused>>> {
    /// The bytes before the body.
    pub len: usize,
    pub body_len: usize,
    /// The bytes after the body, which the end of the input may cut off.
    pub padding: usize,
    pub description: D,
}

/// A tensor that can't be read, but can be passed over.
pub(crate) struct Refused {
    pub member: Member,
    pub error: Error,
}

#[derive(Clone)]
pub(crate) struct Description {
    pub entry: Entry,
    /// The part of the body that holds the elements; for fixed-width ones, the layout's span.
    pub data: Range<usize>,
    /// What of the body counts as the tensor's bytes.
    pub counted_len: usize,
    pub unpack: Unpack,
}

impl Header {
    pub fn member(&self) -> Member {
        match &self.description {
            Ok(description) => Member {
                name: description.entry.labels.as_ref().and_then(|labels| labels.name.clone()),
                column: None,
            },
            Err(refused) => refused.member.clone(),
        }
    }
}

/// The description of a tensor that is wanted, if it is within the limits.
#[inline(always)]
pub(crate) fn accept(
    description: Result<Description, Box<Refused>>,
    limits: &Limits,
) -> Result<Description> {
    let description = description.map_err(|refused| refused.error)?;
    limits.check_body(description.counted_len)?;
    limits.check_layout(&description.entry.layout)?;
    Ok(description)
}

impl Description {
    /// The tensor whose body starts at byte `body_start` of `input`.
    #[inline(always)]
    pub fn into_tensor<'a>(
        self,
        input: Storage<'a>,
        body_start: usize,
        options: &DecodeOptions,
    ) -> Result<Tensor<'a>> {
        let Self { entry, data, unpack, .. } = self;
        let start = body_start.saturating_add(data.start);
        let data = input.slice(start, data.len())?;
        let elements = if entry.dtype.width().is_some() {
            Elements::fixed(entry.dtype, data)?
        } else {
            let elements = unpack(data, &entry.layout, entry.dtype, options.media_tags);
            Elements::Variable(Arc::new(elements.map_err(|error| error.shifted(start as u64))?))
        };
        Tensor::from_parts(entry, elements)
    }

    /// The tensor whose `data` is this region, which lies at `offset` in its input.
    pub fn into_lazy<'a>(
        self,
        region: crate::store::Region<'a>,
        offset: u64,
        options: &DecodeOptions,
    ) -> Result<LazyTensor<'a>> {
        let Self { entry, unpack, .. } = self;
        if entry.dtype.width().is_some() {
            return LazyTensor::stored(entry, region);
        }
        let (layout, media_tags) = (entry.layout.clone(), options.media_tags);
        Ok(LazyTensor::packed(entry, Packed { region, layout, unpack, media_tags, offset }))
    }
}

/// Decodes an input of exactly one tensor, with no allocation of its own.
#[inline(always)]
pub(crate) fn decode<'a>(
    spec: &Spec,
    input: Storage<'a>,
    parse: ParseHeader,
) -> Result<Tensor<'a>> {
    static OPTIONS: DecodeOptions = DecodeOptions::new();
    match parse(input.bytes(), &OPTIONS.limits)? {
        Step::Header(header)
            if (input.len() - header.len)
                .checked_sub(header.body_len)
                .is_some_and(|rest| rest <= header.padding) =>
        {
            accept(header.description, &OPTIONS.limits)?.into_tensor(input, header.len, &OPTIONS)
        }
        _ => Tensors::decode(spec, input, &OPTIONS).single(),
    }
}

pub(crate) fn open(input: Input<'_>, parse: ParseHeader) -> Result<Container<'_>> {
    Ok(Container::new(Sequence { input, parse, current: None, body_end: 0, padding: 0, count: 0 }))
}

struct Sequence<'a> {
    input: Input<'a>,
    parse: ParseHeader,
    /// The tensor that was named last, with the offset of its header.
    current: Option<(u64, Result<Description, Box<Refused>>)>,
    body_end: u64,
    padding: usize,
    count: usize,
}

impl Sequence<'_> {
    fn next_header(&mut self, limits: &Limits) -> Result<Option<Header>> {
        self.input.skip_up_to(self.padding as u64)?;
        let mut need = 1;
        while !self.input.is_at_end()? {
            let position = self.input.position();
            self.input.peek_exact(need)?;
            match (self.parse)(self.input.peek(need)?, limits)
                .map_err(|error| error.shifted(position))?
            {
                Step::Need(len) => need = len,
                Step::Skip(len) => need = self.input.skip(len).map(|()| 1)?,
                Step::Header(header) => return Ok(Some(header)),
            }
        }
        Ok(None)
    }

    fn skip_body(&mut self) -> Result<()> {
        self.input.skip(self.body_end - self.input.position())
    }
}

impl<'a> Contents<'a> for Sequence<'a> {
    fn next_member(&mut self, reading: &mut Reading) -> Result<Option<Member>> {
        self.skip_body().map_err(|error| error.in_tensor(self.count.saturating_sub(1), None))?;
        let header = self.next_header(&reading.options.limits);
        let Some(header) = header.map_err(|error| error.in_tensor(self.count, None))? else {
            return Ok(None);
        };
        let (member, start) = (header.member(), self.input.position());
        self.input.skip(header.len)?;
        self.body_end = self.input.position().saturating_add(header.body_len as u64);
        (self.current, self.padding) = (Some((start, header.description)), header.padding);
        self.count += 1;
        Ok(Some(member))
    }

    fn open_member(&mut self, reading: &mut Reading) -> Result<Opened<'a>> {
        let (start, description) = self.current.take().ok_or_else(no_member)?;
        let description =
            accept(description, &reading.options.limits).map_err(|error| error.shifted(start))?;
        let (data, body_start) = (description.data.clone(), self.input.position());
        let body = self.input.take(self.body_end - body_start)?;
        let region = body.slice(data.start, data.len())?;
        description
            .into_lazy(region, body_start + data.start as u64, &reading.options)
            .map(Opened::Tensor)
    }
}

/// Defines a [`Spec::write`] by a format's `encode_one`.
macro_rules! write_each {
    ($encode_one:path) => {
        |tensors, options, out| {
            tensors.iter().try_for_each(|tensor| out.put_frame($encode_one(tensor, options)?))
        }
    };
}
pub(crate) use write_each;
