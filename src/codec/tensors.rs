//! The tensors of an input, one by one.

use std::fmt;

use super::{Container, Input, Reading, Selected, Spec};
use crate::base::{DecodeOptions, Error, Remedy, Result, Storage, Warning, WarningKind, error};
use crate::tensor::Tensor;

/// What every format's `decode_all` returns: an iterator that ends after the first error.
///
/// Each tensor is decoded when it is asked for, and one that is not selected never is.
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
    /// An input that fails to open has one error to give.
    selected: Result<Box<Selected<'a>>, Option<Error>>,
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
    /// Reading a tensor may add more.
    pub fn warnings(&self) -> &[Warning] {
        self.selected.as_ref().map_or(&[], |selected| selected.reading.warnings.as_slice())
    }

    pub(crate) fn decode(spec: &Spec, input: Storage<'a>, options: &DecodeOptions) -> Self {
        Self::open(options, |reading| {
            (spec.open)(Input::whole(input.into(), options.limits)?, reading)
        })
    }

    pub(crate) fn open(
        options: &DecodeOptions,
        open: impl FnOnce(&mut Reading) -> Result<Container<'a>>,
    ) -> Self {
        let mut reading = Reading::new(options);
        let selected = open(&mut reading).and_then(|container| {
            let left_out = container.metadata.iter().filter(|_| !container.shares_metadata);
            reading
                .warnings
                .add_about(WarningKind::InputMetadataLeftOut, left_out.flat_map(|all| all.keys()));
            Selected::new(container.contents, reading)
        });
        Self { selected: selected.map(Box::new).map_err(Some) }
    }
}

impl<'a> Iterator for Tensors<'a> {
    type Item = Result<Tensor<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        match &mut self.selected {
            Ok(selected) => Some(
                selected.next()?.and_then(|tensor| tensor.load()).inspect_err(|_| selected.end()),
            ),
            Err(error) => error.take().map(Err),
        }
    }
}

impl std::iter::FusedIterator for Tensors<'_> {}

impl fmt::Debug for Tensors<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tensors").finish_non_exhaustive()
    }
}
