//! Tensors from any `Read`.

use std::collections::VecDeque;
use std::fmt;
use std::io::{ErrorKind, Read};

use super::Decoder;
use crate::base::{DecodeOptions, Result, Selection, Warning};
use crate::codec::{Selector, Verdict};
use crate::io::Format;
use crate::tensor::Tensor;

/// An iterator over the tensors of a reader, which ends after the first error. Only after
/// `WouldBlock` or `TimedOut` does it go on where it was.
///
/// Payloads are read straight into their aligned place, and nothing past a tensor is read before
/// it is given. Headers take a few small reads, so put a `BufReader` around a stream of small
/// tensors.
pub struct Reader<R> {
    reader: R,
    decoder: Decoder,
    selection: Selection,
    /// The selector is kept until the stream ends.
    selector: Option<Selector>,
    /// The verdict on the tensor that is arriving.
    verdict: Verdict,
    /// An error is given only once.
    held: Vec<Option<Result<Tensor<'static>>>>,
    picks: VecDeque<usize>,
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
        let decoder =
            Decoder::new(format, &DecodeOptions { selection: Selection::ALL, ..options.clone() })?;
        let (selection, selector) =
            (options.selection.clone(), Some(Selector::new(&options.selection)?));
        let (verdict, held, picks) = Default::default();
        Ok(Self { reader, decoder, selection, selector, verdict, held, picks })
    }

    /// What it has to tell of the stream so far.
    pub fn warnings(&self) -> &[Warning] {
        self.decoder.warnings()
    }

    /// The underlying reader.
    pub fn into_inner(self) -> R {
        self.reader
    }
}

impl<R: Read> Reader<R> {
    fn next_due(&mut self) -> Result<Option<Tensor<'static>>> {
        while let Some(selector) = &mut self.selector {
            let mut has_ended = false;
            let mut wants = |member: &_| {
                self.verdict = selector.offer(member);
                self.verdict.is_wanted()
            };
            let tensor = self.decoder.receive(&mut wants, |room| match self.reader.read(room) {
                Err(error) if error.kind() == ErrorKind::Interrupted => Ok(0),
                result => Ok(result.inspect(|arrived| has_ended = *arrived == 0)?),
            })?;
            match tensor {
                Some(tensor) if self.verdict.is_due => {
                    self.held.extend(
                        self.verdict.is_held.then(|| tensor.as_ref().ok().cloned().map(Ok)),
                    );
                    return tensor.map(Some);
                }
                Some(tensor) => self.held.push(Some(tensor)),
                None if has_ended => self.finish()?,
                None => {}
            }
        }
        while let Some(slot) = self.picks.pop_front().map(|held| &mut self.held[held]) {
            if let Some(tensor) = slot.take() {
                *slot = tensor.as_ref().ok().cloned().map(Ok);
                return tensor.map(Some);
            }
        }
        Ok(None)
    }

    fn finish(&mut self) -> Result<()> {
        self.decoder.finish()?;
        let Some((picks, hits)) = self.selector.take().map(Selector::finish) else {
            return Ok(());
        };
        self.picks = picks.into_iter().map(|pick| pick.held).collect();
        hits.check(&self.selection)
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Result<Tensor<'static>>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let error = match self.next_due() {
                Ok(tensor) => return tensor.map(Ok),
                Err(error) => error,
            };
            if self.decoder.can_go_on() && self.decoder.skips(&error) {
                continue;
            } else if !matches!(
                error.io_error().map(std::io::Error::kind),
                Some(ErrorKind::WouldBlock | ErrorKind::TimedOut)
            ) {
                (self.selector, self.held, self.picks) = Default::default();
            }
            return Some(Err(error));
        }
    }
}

impl<R: Read> std::iter::FusedIterator for Reader<R> {}

impl<R> fmt::Debug for Reader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("decoder", &self.decoder).finish_non_exhaustive()
    }
}
