//! All the tensors of some inputs at once, as a binding gives them.

use std::collections::BTreeMap;

use super::Settings;
use crate::base::{Result, Warning, Warnings, push};
use crate::io::Format;
use crate::io::files::TensorFile;
use crate::lazy::LazyTensor;

/// Tensors whose elements are not read yet, with the changes of some [`Settings`].
#[derive(Debug, Default)]
#[doc(hidden)]
#[non_exhaustive]
pub struct Listed<'a> {
    /// The tensors, in their order.
    pub tensors: Vec<LazyTensor<'a>>,
    /// The format of the first input.
    pub format: Option<Format>,
    /// The first input's own metadata.
    pub metadata: BTreeMap<String, String>,
    /// What there is to tell.
    pub warnings: Vec<Warning>,
}

impl Settings {
    /// Lists the tensors of these inputs, changed as the options say.
    ///
    /// # Errors
    ///
    /// Those of the inputs, and of [`Changes::apply`](crate::Changes::apply).
    #[doc(hidden)]
    pub fn list<'a>(
        &self,
        inputs: impl IntoIterator<Item = Result<TensorFile<'a>>>,
    ) -> Result<Listed<'a>> {
        let (mut tensors, mut warnings, mut first) = (Vec::new(), Warnings::default(), None);
        for input in inputs {
            let mut input = input?;
            let gives_rows = input.stacks_for(&self.changes());
            input.try_for_each(|tensor| match gives_rows {
                true => tensor?.unstack(0)?.try_for_each(|row| push(&mut tensors, row?)),
                false => push(&mut tensors, tensor?),
            })?;
            warnings.extend(input.warnings());
            first.get_or_insert_with(|| (input.format(), input.metadata().clone()));
        }
        let changed = self.apply(tensors)?;
        warnings.extend(&changed.warnings);
        let (format, metadata) = first.unzip();
        Ok(Listed {
            format,
            metadata: metadata.unwrap_or_default(),
            warnings: warnings.as_slice().into(),
            ..changed
        })
    }

    /// As [`list`](Self::list), for tensors that are at hand.
    ///
    /// # Errors
    ///
    /// Those of [`Changes::apply`](crate::Changes::apply).
    #[doc(hidden)]
    pub fn apply<'a>(
        &self,
        tensors: impl IntoIterator<Item = LazyTensor<'a>>,
    ) -> Result<Listed<'a>> {
        let _entered = self.resources.enter();
        let (tensors, warnings) =
            self.changes().start(self.limits)?.apply(tensors.into_iter().map(Ok))?;
        Ok(Listed { tensors, warnings: warnings.as_slice().into(), ..Listed::default() })
    }
}
