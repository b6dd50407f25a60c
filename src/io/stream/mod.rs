//! Tensors that arrive and leave in pieces, in the [streamable](crate::Format::is_streamable)
//! formats: compact, `arrow-tensor` and `flatbuffer`. A log of size-prefixed `flatbuffer-message`s can
//! be read so too.
//!
//! [`Decoder`] takes bytes from anywhere. [`Reader`] puts it on `std::io`, and `Codec`, with the
//! feature `tokio`, on `tokio_util`. They hold one tensor at a time, and its elements land aligned.
//!
//! ```
//! use tensorwire::stream::{Reader, Writer};
//! use tensorwire::{DecodeOptions, EncodeOptions, Format};
//!
//! let socket: &[u8] = &[8, 1, 2, 1, 0, 2, 0, 7, 0, 9];
//! let mut writer = Writer::new(Vec::new(), Format::ArrowTensor, &EncodeOptions::new())?;
//! for tensor in Reader::new(socket, Format::Compact, &DecodeOptions::new())? {
//!     writer.write(&tensor?)?;
//! }
//! let output = writer.into_inner();
//! assert_eq!(Format::ArrowTensor.decode_all(&output, &DecodeOptions::new()).count(), 2);
//! # Ok::<(), tensorwire::Error>(())
//! ```

#[cfg(feature = "tokio")]
mod codec;
mod decoder;
mod reader;
mod writer;

#[cfg(feature = "tokio")]
pub use codec::Codec;
pub use decoder::Decoder;
pub use reader::Reader;
#[cfg(feature = "tokio")]
pub use tokio_util;
pub use writer::Writer;

use crate::base::{EncodeOptions, Result, error};
use crate::codec::wire::ParseHeader;
use crate::io::Format;
use crate::tensor::{Frame, Tensor};

pub(super) fn header_parser(format: Format) -> Result<ParseHeader> {
    let refusal = || error!(InvalidArgument, "{format} is read and written whole, not as a stream");
    format.spec().parse_header.ok_or_else(refusal)
}

/// An error names the tensor by its place in the stream.
fn encode_nth<'a>(
    format: Format,
    tensor: &Tensor<'a>,
    index: usize,
    options: &EncodeOptions,
) -> Result<Frame<'a>> {
    let frame = format.encode_all(std::slice::from_ref(tensor), options);
    frame.map_err(|error| error.without_member().in_tensor(index, tensor.name()))
}
