//! Tensors from any `Read`.

use std::fmt;
use std::io::{ErrorKind, Read};

use super::Decoder;
use crate::base::error::Result;
use crate::base::options::DecodeOptions;
use crate::codec::select::Selection;
use crate::io::format::Format;
use crate::tensor::Tensor;

/// An iterator over the tensors of a reader, which ends after the first error.
///
/// Payloads are read straight into their aligned place, and nothing past a tensor is read before
/// it is given. Headers take a few small reads, so put a `BufReader` around a stream of small
/// tensors.
pub struct Reader<R> {
    reader: R,
    decoder: Decoder,
    selection: Selection<'static>,
}

impl<R: Read> Reader<R> {
    /// A reader at the start of a stream. Selected tensors that are not yet due are held until
    /// the stream ends.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the format is not streamable. The
    /// iterator gives those of [decoding](crate::bridge#errors), and [`Io`](crate::ErrorKind::Io).
    pub fn new(reader: R, format: Format, options: &DecodeOptions) -> Result<Self> {
        let decoder = Decoder::new(format, &DecodeOptions { select: Vec::new(), ..*options })?;
        Ok(Self { reader, decoder, selection: Selection::new(&options.select) })
    }

    /// The underlying reader.
    pub fn into_inner(self) -> R {
        self.reader
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Result<Tensor<'static>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.selection.next(|| read_tensor(&mut self.reader, &mut self.decoder).transpose())
    }
}

impl<R: Read> std::iter::FusedIterator for Reader<R> {}

fn read_tensor(reader: &mut dyn Read, decoder: &mut Decoder) -> Result<Option<Tensor<'static>>> {
    let mut ended = false;
    while !ended {
        let tensor = decoder.receive(|room| match reader.read(room) {
            Err(error) if error.kind() == ErrorKind::Interrupted => Ok(0),
            result => Ok(result.inspect(|arrived| ended = *arrived == 0)?),
        })?;
        if tensor.is_some() {
            return Ok(tensor);
        }
    }
    decoder.finish().map(|()| None)
}

impl<R> fmt::Debug for Reader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("decoder", &self.decoder).finish_non_exhaustive()
    }
}
