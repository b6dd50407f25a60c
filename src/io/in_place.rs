//! Messages in a buffer that the caller owns, such as a slot of shared memory.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::Format;
use crate::base::{DecodeOptions, EncodeOptions, Error, Remedy, Result, Storage, error, truncated};
use crate::bridge::flatbuffer_message;
use crate::codec::encode_lazy_to_frame;
use crate::codec::wire::{self, Step};
use crate::dtype::{DType, Element};
use crate::lazy::{Block, Cursor, LazyTensor, Source};
use crate::tensor::{Entry, Frame, Outgoing, Tensor, no_fixed_width};

impl Format {
    /// Decodes the message that a larger buffer starts with, and gives its length too.
    ///
    /// A message is one tensor of a [streamable](Self::is_streamable) format, or one
    /// `flatbuffer-message`. Without a size prefix, that ends with the last thing that it points at.
    /// This is the quickest way to read one: it takes every tensor, and like generated code it passes
    /// over fields that the schema lacks.
    ///
    /// ```
    /// use tensorwire::{DecodeOptions, Format};
    ///
    /// let slot = [7, 1, 2, 10, 20, 0, 0, 0];
    /// let (tensors, len) = Format::Compact.decode_first(&slot, &DecodeOptions::new())?;
    /// assert_eq!((tensors[0].as_slice::<u8>()?, len), (&[10, 20][..], 5));
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [decoding](crate::bridge#errors), and
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) for another format or a selection.
    pub fn decode_first<'a>(
        self,
        input: impl Into<Storage<'a>>,
        options: &DecodeOptions,
    ) -> Result<(Vec<Tensor<'a>>, usize)> {
        let input = input.into();
        if !options.takes_all() {
            return Err(error!(
                InvalidArgument,
                "a first message is read whole, with no selection"
            ));
        } else if self == Self::FlatbufferMessage {
            return flatbuffer_message::decode_first(input, options);
        }
        let (parse, mut start) = (super::stream::header_parser(self)?, 0);
        let header = loop {
            let step = parse(&input.bytes()[start..], &options.limits);
            match step.map_err(|error| error.shifted(start as u64))? {
                Step::Need(len) => return Err(truncated(input.len(), start.saturating_add(len))),
                Step::Skip(len) => start += len,
                Step::Header(header) => break header,
            }
        };
        let description = wire::accept(header.description, &options.limits);
        let description =
            description.map_err(|error| error.without_remedy(Remedy::SkipUnsupported))?;
        let (body_start, have) = (start + header.len, input.len());
        let end = body_start.saturating_add(header.body_len);
        let tensor = description.into_tensor(input.slice(0, end)?, body_start, options)?;
        Ok((vec![tensor], have.min(end + header.padding)))
    }

    /// As [`encode_all`](Self::encode_all), for tensors that are still to be read, cast or reordered.
    /// That happens on their way to where the frame goes, with no temporary.
    ///
    /// ```
    /// use tensorwire::{DType, EncodeOptions, Format, Tensor};
    ///
    /// let (pixels, mut slot) = (Tensor::from_vec(&[2], vec![1u8, 2])?, [0; 256]);
    /// let wide = pixels.lazy().cast(DType::F32)?;
    /// let frame = Format::Flatbuffer.encode_lazy(&[wide], &EncodeOptions::new())?;
    /// let len = frame.copy_to_slice(&mut slot)?;
    /// assert_eq!(Format::Flatbuffer.decode(&slot[..len])?.to_vec::<f32>()?, [1.0, 2.0]);
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [encoding](crate::bridge#errors). The frame gives those of [`LazyTensor::load`].
    pub fn encode_lazy<'a>(
        self,
        tensors: &[LazyTensor<'a>],
        options: &EncodeOptions,
    ) -> Result<Frame<'a>> {
        encode_lazy_to_frame(self.spec(), tensors.iter().cloned(), options)
    }

    /// Writes all of a message but its elements to `buffer`, and gives those to be filled in, in
    /// row-major order. It gives the message's length too.
    ///
    /// `like` has the dtype, the shape and the labels. Its elements are not read, so it may be a
    /// broadcast scalar. `T` is its dtype, or `u8` for the bytes of any.
    ///
    /// ```
    /// use tensorwire::{EncodeOptions, Format, Tensor};
    ///
    /// let (like, mut slot) = (Tensor::scalar(0u8)?.broadcast(&[2, 3])?, [0; 256]);
    /// let (pixels, len) = Format::Flatbuffer.reserve::<u8>(&like.lazy(), &EncodeOptions::new(), &mut slot)?;
    /// pixels.fill(7);
    /// assert_eq!(Format::Flatbuffer.decode(&slot[..len])?.to_vec::<u8>()?, [7; 6]);
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [encoding](crate::bridge#errors); [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if
    /// the buffer is too short, or if the format packs, casts or checksums the elements;
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch); and
    /// [`NotViewable`](crate::ErrorKind::NotViewable) if they would not be aligned for `T`.
    pub fn reserve<'b, T: Element + bytemuck::Pod>(
        self,
        like: &LazyTensor<'_>,
        options: &EncodeOptions,
        buffer: &'b mut [u8],
    ) -> Result<(&'b mut [T], usize)> {
        let dtype = like.dtype();
        dtype.width().ok_or_else(|| no_fixed_width(dtype))?;
        if ![dtype, DType::U8].contains(&T::DTYPE) {
            return Err(error!(TypeMismatch, "the elements are {dtype}, not {}", T::DTYPE));
        }
        let (entry, hole) =
            (Entry { layout: like.layout().gathered(), ..like.entry().clone() }, Hole::default());
        let byte_len = entry.layout.byte_len();
        let frame = self.encode_lazy(&[LazyTensor::computed(entry, hole.clone())], options)?;
        let len = frame.copy_to_slice(buffer)?;
        if byte_len == 0 {
            return Ok((&mut [], len));
        }
        let place =
            hole.0.get().filter(|place| place.len() == byte_len).ok_or_else(not_in_place)?;
        let start = place.start.wrapping_sub(buffer.as_ptr().addr());
        let bytes =
            buffer.get_mut(start..start.saturating_add(byte_len)).ok_or_else(not_in_place)?;
        let misaligned =
            |_| error!(NotViewable, "at byte {start} of this buffer, {dtype} is not aligned");
        Ok((bytemuck::try_cast_slice_mut(bytes).map_err(misaligned)?, len))
    }
}

/// Elements that write nothing, and only note the addresses where they were to go.
#[derive(Clone, Default)]
struct Hole(Arc<OnceLock<Range<usize>>>);

impl Source for Hole {
    fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        Ok(Box::new(self.clone()))
    }
}

impl Cursor for Hole {
    fn block(&mut self, _: Range<usize>) -> Result<Block<'_>> {
        Err(not_in_place())
    }

    fn copy(&mut self, _: Range<usize>, out: &mut [u8]) -> Result<()> {
        let start = out.as_ptr().addr();
        self.0.set(start..start + out.len()).map_err(|_| not_in_place())
    }
}

fn not_in_place() -> Error {
    error!(InvalidArgument, "the format doesn't store these elements as they are, in one place")
}
