//! The formats whose tensors simply follow one another, each a header and then a body.
//!
//! Such a format supplies only a [`ParseHeader`]. That serves both the decoding of bytes that are
//! all there, here, and the incremental decoder.

use std::ops::Range;
use std::sync::Arc;

use crate::base::error::Result;
use crate::base::layout::Layout;
use crate::base::limits::Limits;
use crate::base::options::{DecodeOptions, EncodeOptions};
use crate::base::storage::{Storage, truncated};
use crate::codec::tensors::Tensors;
use crate::dtype::DType;
use crate::tensor::Tensor;
use crate::tensor::cells::VariableCells;
use crate::tensor::frame::Frame;
use crate::tensor::labels::Labels;

const ORDINARY_HEADER_BYTES: usize = 4096;

/// Looks at the bytes from a tensor's start, however many have arrived.
pub(crate) type ParseHeader = fn(&[u8], &Limits) -> Result<Step>;

pub(crate) type Unpack =
    for<'a> fn(Storage<'a>, &Layout, DType, &DecodeOptions) -> Result<VariableCells<'a>>;

pub(crate) enum Step {
    /// The header has at least this many bytes, which is more than were given.
    Need(usize),
    /// This many bytes hold no tensor.
    Skip(usize),
    Header(Header),
}

pub(crate) struct Header {
    /// The bytes before the body.
    pub len: usize,
    pub body_len: usize,
    /// The bytes after the body, which the end of the input may cut off.
    pub padding: usize,
    pub description: Description,
}

/// All of a tensor but its cells.
pub(crate) struct Description {
    pub dtype: DType,
    pub layout: Layout,
    pub labels: Option<Arc<Labels>>,
    /// The part of the body that holds the cells; for fixed-width ones, the layout's span.
    pub data: Range<usize>,
    /// Validates cells of variable length.
    pub unpack: Unpack,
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
        let Self { dtype, layout, labels, data, unpack } = self;
        let start = body_start.saturating_add(data.start);
        let data = input.claim(start, data.len())?;
        let tensor = if dtype.width().is_some() {
            Tensor::fixed(dtype, layout, data)?
        } else {
            let cells = unpack(data, &layout, dtype, options);
            Tensor::variable(dtype, layout, cells.map_err(|error| error.shifted(start as u64))?)?
        };
        Ok(tensor.with_labels(labels))
    }
}

/// Decodes an input of exactly one tensor, with no allocation of its own.
#[inline(always)]
pub(crate) fn decode(input: Storage<'_>, parse: ParseHeader) -> Result<Tensor<'_>> {
    static OPTIONS: DecodeOptions = DecodeOptions::new();
    match parse(input.bytes(), &OPTIONS.limits)? {
        Step::Header(header)
            if (input.len() - header.len)
                .checked_sub(header.body_len)
                .is_some_and(|rest| rest <= header.padding) =>
        {
            header.description.into_tensor(input, header.len, &OPTIONS)
        }
        _ => decode_all(input, parse, &OPTIONS).single(),
    }
}

pub(crate) fn decode_all<'a>(
    input: Storage<'a>,
    parse: ParseHeader,
    options: &DecodeOptions,
) -> Tensors<'a> {
    let (own_options, mut position, mut index) = (options.clone(), 0, 0);
    let tensors = std::iter::from_fn(move || {
        let tensor = decode_next(&input, &mut position, parse, &own_options).transpose()?;
        index += 1;
        Some(tensor.map_err(|error| error.in_tensor(index - 1, None)))
    });
    Tensors::new(tensors, options)
}

fn decode_next<'a>(
    input: &Storage<'a>,
    position: &mut usize,
    parse: ParseHeader,
    options: &DecodeOptions,
) -> Result<Option<Tensor<'a>>> {
    while let Some(rest) = input.bytes().get(*position..).filter(|rest| !rest.is_empty()) {
        match parse(rest, &options.limits).map_err(|error| error.shifted(*position as u64))? {
            Step::Need(len) => return Err(truncated(input.len(), position.saturating_add(len))),
            Step::Skip(len) => *position += len,
            Step::Header(header) => {
                let body_start = *position + header.len;
                let body_end = body_start.saturating_add(header.body_len);
                let through_body = input.clone().claim(0, body_end)?;
                *position = body_end + header.padding;
                return header.description.into_tensor(through_body, body_start, options).map(Some);
            }
        }
    }
    Ok(None)
}

pub(crate) fn encode_all<'a>(
    tensors: &[Tensor<'a>],
    options: &EncodeOptions,
    encode: fn(&Tensor<'a>, &EncodeOptions) -> Result<Frame<'a>>,
) -> Result<Frame<'a>> {
    let (mut all, mut header_bytes) = (Frame::new(), 0usize);
    for (index, tensor) in tensors.iter().enumerate() {
        let frame =
            encode(tensor, options).map_err(|error| error.in_tensor(index, tensor.name()))?;
        if index == 0 {
            all = frame;
            continue;
        }
        // Metadata that the tensors share is repeated in each header, and all are in memory.
        header_bytes = header_bytes.saturating_add(frame.head().len());
        options.limits.check_expansion(index * ORDINARY_HEADER_BYTES, header_bytes)?;
        all.append(frame);
    }
    Ok(all)
}

/// Defines the four verbs by the module's `parse_header` and `encode_one`. A format may name its
/// own functions for `decode` and `encode`.
macro_rules! verbs {
    () => {
        wire::verbs!(|input| wire::decode(input, parse_header), |tensor| encode_one(
            tensor,
            &EncodeOptions::new()
        ));
    };
    ($decode:expr, $encode:expr) => {
        /// Decodes an input that holds exactly one tensor, with the default options.
        ///
        /// # Errors
        ///
        /// Those of [decoding](crate::bridge#errors) and of [`Tensors::single`](crate::Tensors::single).
        #[inline(always)]
        pub fn decode<'a>(input: impl Into<Storage<'a>>) -> Result<Tensor<'a>> {
            $decode(input.into())
        }

        /// Decodes the tensors that follow one another in the input; an empty one has none. They
        /// share its bytes.
        ///
        /// # Errors
        ///
        /// The iterator gives those of [decoding](crate::bridge#errors).
        pub fn decode_all<'a>(
            input: impl Into<Storage<'a>>,
            options: &DecodeOptions,
        ) -> crate::Tensors<'a> {
            wire::decode_all(input.into(), parse_header, options)
        }

        /// Encodes one tensor with the default options.
        ///
        /// # Errors
        ///
        /// Those of [encoding](crate::bridge#errors).
        #[inline(always)]
        pub fn encode<'a>(tensor: &Tensor<'a>) -> Result<Frame<'a>> {
            $encode(tensor)
        }

        /// Encodes tensors one after another.
        ///
        /// # Errors
        ///
        /// Those of [encoding](crate::bridge#errors).
        pub fn encode_all<'a>(
            tensors: &[Tensor<'a>],
            options: &EncodeOptions,
        ) -> Result<Frame<'a>> {
            wire::encode_all(tensors, options, encode_one)
        }
    };
}
pub(crate) use verbs;
