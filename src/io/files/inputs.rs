//! Several inputs, which are opened one after another.

use std::collections::VecDeque;
use std::fmt;
use std::path::Path;

use super::{OpenOptions, TensorFile};
use crate::base::{Result, Warning, Warnings};
use crate::codec::SharedHits;
use crate::lazy::LazyTensor;
use crate::store::Location;

/// Inputs that are opened one after another; see [`OpenOptions::open_all`].
///
/// After the last, it fails if a selector has found nothing in any of them.
///
/// ```
/// let mut inputs = tensorwire::OpenOptions::new().open_all(["samples/image.npy", "samples/model.safetensors"])?;
/// assert_eq!(inputs.tensors().count(), 3);
/// # Ok::<(), tensorwire::Error>(())
/// ```
#[must_use]
pub struct TensorFiles {
    files: VecDeque<Location>,
    /// The number of all the files, also of those that have been opened.
    pub(super) count: usize,
    options: OpenOptions,
    /// A single input checks its own selectors, and has no hits here.
    hits: Option<SharedHits>,
    warnings: Warnings,
}

impl TensorFiles {
    /// The files that are still to come.
    pub fn paths(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.files.iter().map(Location::path)
    }

    /// The bytes of those files, unless one is a pipe or can't be opened.
    pub fn stored_len(&self) -> Option<u64> {
        self.files.iter().map(|file| Some(file.open().ok()?.len())).sum()
    }

    /// The tensors of all the inputs.
    pub fn tensors(&mut self) -> impl Iterator<Item = Result<LazyTensor<'static>>> {
        let mut current = None::<TensorFile<'static>>;
        std::iter::from_fn(move || {
            loop {
                if let Some(tensor) = current.as_mut().and_then(Iterator::next) {
                    return Some(tensor);
                }
                current.take().inspect(|file| self.warnings.extend(file.warnings()));
                match self.next()? {
                    Ok(file) => current = Some(file),
                    Err(error) => return Some(Err(error)),
                }
            }
        })
    }

    /// What there is to tell of the inputs whose [`tensors`](Self::tensors) have passed.
    pub fn warnings(&self) -> &[Warning] {
        self.warnings.as_slice()
    }

    pub(super) fn new(
        files: Vec<Location>,
        hits: Option<SharedHits>,
        options: OpenOptions,
    ) -> Self {
        Self {
            count: files.len(),
            files: files.into(),
            options,
            hits,
            warnings: Warnings::default(),
        }
    }
}

impl Iterator for TensorFiles {
    type Item = Result<TensorFile<'static>>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.files.pop_front() {
            Some(file) => Some(self.options.open_one(&file, self.hits.clone())),
            None => self.hits.take()?.end_side(&self.options.decode.selection).err().map(Err),
        }
    }
}

impl fmt::Debug for TensorFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TensorFiles")
            .field("paths", &Vec::from_iter(self.paths()))
            .finish_non_exhaustive()
    }
}
