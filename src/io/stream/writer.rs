//! Tensors to any `Write`.

use std::fmt;
use std::io::Write;

use crate::base::{EncodeOptions, Result, Warning, Warnings};
use crate::io::Format;
use crate::tensor::Tensor;

/// Writes tensors one after another. A header and its payload leave in one vectored write, and all
/// gathers go through one reused buffer of at most 16 MiB. Nothing is held back between tensors.
pub struct Writer<W> {
    writer: W,
    format: Format,
    options: EncodeOptions,
    scratch: Vec<u8>,
    warnings: Warnings,
    count: usize,
}

impl<W: Write> Writer<W> {
    /// A writer at the start of a stream.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the format is not streamable.
    pub fn new(writer: W, format: Format, options: &EncodeOptions) -> Result<Self> {
        super::header_parser(format)?;
        let (scratch, warnings, count) = Default::default();
        Ok(Self { writer, format, options: options.clone(), scratch, warnings, count })
    }

    /// Writes one tensor.
    ///
    /// # Errors
    ///
    /// Those of [encoding](crate::bridge#errors), which write nothing, so that the stream can go
    /// on; and those of [`Frame::write_to`](crate::Frame::write_to), after which it can't.
    pub fn write(&mut self, tensor: &Tensor<'_>) -> Result<()> {
        let _entered = self.options.resources.enter();
        let frame = super::encode_nth(self.format, tensor, self.count, &self.options)?;
        frame.write_through(&mut self.writer, &mut self.scratch)?;
        self.warnings.extend(frame.warnings());
        self.count += 1;
        Ok(())
    }

    /// What there is to tell of all the tensors so far.
    pub fn warnings(&self) -> &[Warning] {
        self.warnings.as_slice()
    }

    /// The underlying writer, to flush it for one.
    pub fn get_mut(&mut self) -> &mut W {
        &mut self.writer
    }

    /// The underlying writer.
    pub fn into_inner(self) -> W {
        self.writer
    }
}

impl<W> fmt::Debug for Writer<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").field("format", &self.format).finish_non_exhaustive()
    }
}
