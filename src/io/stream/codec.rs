//! Tensors over `tokio_util`'s `Framed`.

use bytes::{BufMut, BytesMut};
use tokio_util::codec;

use super::Decoder;
use crate::base::{DecodeOptions, EncodeOptions, Error, Result, Warning, Warnings};
use crate::io::Format;
use crate::tensor::Tensor;

/// A `tokio_util` codec, which reads and writes one format.
///
/// `Framed` sends from a buffer of its own, so encoding copies the payload there, and gathers on
/// the calling task. To send without either, write [`Frame::into_buf`](crate::Frame::into_buf).
///
/// ```
/// use futures_util::StreamExt;
/// use tensorwire::stream::{Codec, tokio_util::codec::FramedRead};
/// use tensorwire::{DecodeOptions, EncodeOptions, Format};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> tensorwire::Result<()> {
/// let socket: &[u8] = &[7, 0, 42];
/// let codec = Codec::new(Format::Compact, &DecodeOptions::new(), &EncodeOptions::new())?;
/// let mut tensors = FramedRead::new(socket, codec);
/// while let Some(tensor) = tensors.next().await {
///     assert_eq!(tensor?.item::<u8>()?, 42);
/// }
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Codec {
    decoder: Decoder,
    format: Format,
    options: EncodeOptions,
    warnings: Warnings,
    written: usize,
}

impl Codec {
    /// A codec at the start of a stream.
    ///
    /// # Errors
    ///
    /// Those of [`Decoder::new`].
    pub fn new(format: Format, decoding: &DecodeOptions, encoding: &EncodeOptions) -> Result<Self> {
        Ok(Self {
            decoder: Decoder::new(format, decoding)?,
            format,
            options: encoding.clone(),
            warnings: Warnings::default(),
            written: 0,
        })
    }

    /// What it has to tell of the tensors that it has read and written.
    pub fn warnings(&self) -> Vec<Warning> {
        [self.decoder.warnings(), self.warnings.as_slice()].concat()
    }
}

impl codec::Decoder for Codec {
    type Item = Tensor<'static>;
    type Error = Error;

    fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Self::Item>> {
        self.decoder.push(input)
    }

    fn decode_eof(&mut self, input: &mut BytesMut) -> Result<Option<Self::Item>> {
        match self.decoder.push(input)? {
            None => self.decoder.finish().map(|()| None),
            tensor => Ok(tensor),
        }
    }
}

impl codec::Encoder<Tensor<'_>> for Codec {
    type Error = Error;

    fn encode(&mut self, tensor: Tensor<'_>, output: &mut BytesMut) -> Result<()> {
        let frame = super::encode_nth(self.format, &tensor, self.written, &self.options)?;
        self.warnings.extend(frame.warnings());
        self.written += 1;
        output.reserve(frame.len());
        frame.write_to(output.writer())
    }
}
