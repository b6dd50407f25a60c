//! The tensors of an input, one by one.

use std::fmt;

use crate::base::error::{Remedy, Result, error};
use crate::base::notice::Notice;
use crate::base::options::DecodeOptions;
use crate::codec::select::Selection;
use crate::tensor::Tensor;

/// What every format's `decode_all` returns: an iterator that ends after the first error.
///
/// The compact, `arrow-tensor` and `flatbuffer` formats decode each tensor when it is asked for.
///
/// ```
/// use tensorwire::{DecodeOptions, Result, bridge::compact};
///
/// let input = [7, 0, 10, 7, 1, 2, 20, 30];
/// let tensors = compact::decode_all(&input, &DecodeOptions::new()).collect::<Result<Vec<_>>>()?;
/// assert_eq!(tensors[1].shape(), [2]);
/// # Ok::<(), tensorwire::Error>(())
/// ```
#[must_use]
pub struct Tensors<'a> {
    source: Box<dyn Iterator<Item = Result<Tensor<'a>>> + Send + 'a>,
    selection: Selection<'a>,
    notice: Option<Notice>,
}

impl<'a> Tensors<'a> {
    /// The only tensor.
    ///
    /// # Errors
    ///
    /// Any from decoding; [`Truncated`](crate::ErrorKind::Truncated) if there is no tensor, and
    /// [`WouldLoseData`](crate::ErrorKind::WouldLoseData) if there is a second.
    pub fn single(mut self) -> Result<Tensor<'a>> {
        let first = self.next().ok_or_else(|| error!(Truncated, "the input holds no tensor"))??;
        if self.next().transpose()?.is_some() {
            let error = error!(WouldLoseData, "the input holds more than one tensor");
            return Err(error.with_remedy(Remedy::Select));
        }
        Ok(first)
    }

    /// What the decoder has to tell, such as that an Arrow schema's own metadata is left out.
    pub fn notices(&self) -> &[Notice] {
        self.notice.as_slice()
    }

    pub(crate) fn new(
        source: impl Iterator<Item = Result<Tensor<'a>>> + Send + 'a,
        options: &DecodeOptions,
    ) -> Self {
        Self { source: Box::new(source), selection: Selection::new(&options.select), notice: None }
    }

    /// For a container, which may fail to open at all.
    #[cfg(any(feature = "arrow-60", feature = "safetensors"))]
    pub(crate) fn opened(
        opened: Result<(impl Iterator<Item = Result<Tensor<'a>>> + Send + 'a, Option<Notice>)>,
        options: &DecodeOptions,
    ) -> Self {
        match opened {
            Ok((source, notice)) => Self { notice, ..Self::new(source, options) },
            Err(error) => Self::new([Err(error)].into_iter(), options),
        }
    }
}

impl<'a> Iterator for Tensors<'a> {
    type Item = Result<Tensor<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.selection.next(|| self.source.next())
    }
}

impl std::iter::FusedIterator for Tensors<'_> {}

impl fmt::Debug for Tensors<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tensors").finish_non_exhaustive()
    }
}
