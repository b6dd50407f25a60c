//! Several inputs, which are opened one after another.

use std::collections::VecDeque;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::{OpenOptions, TensorFile};
use crate::base::{Result, Warning, Warnings};
use crate::codec::SharedHits;
use crate::lazy::LazyTensor;
use crate::store::{Ahead, Location};

/// An input that has not been given yet.
pub(super) enum Pending {
    /// A file, with what there is to tell of the folder that it was found in.
    File(Location, Warnings),
    /// A folder, with the file that marks it as one input.
    Marked(Location, Location),
    /// A folder with its parts, which had to be opened to know that they are one table.
    Table(Location, Vec<Location>, Box<TensorFile<'static>>),
}

impl Pending {
    pub fn open(
        self,
        options: &OpenOptions,
        hits: Option<SharedHits>,
    ) -> Result<TensorFile<'static>> {
        match self {
            Self::File(file, warnings) => {
                Ok(options.open_one(&file, hits)?.with_warnings(&warnings))
            }
            Self::Marked(folder, marker) => {
                Ok(options.open_one(&marker, None)?.of_file(&folder, hits))
            }
            Self::Table(folder, _, table) => Ok(table.of_file(&folder, hits)),
        }
    }

    /// The input, with its parts if it is a table.
    fn locations(&self) -> (Location, Vec<Location>) {
        match self {
            Self::File(file, _) | Self::Marked(file, _) => (file.clone(), Vec::new()),
            Self::Table(folder, parts, _) => (folder.clone(), parts.clone()),
        }
    }
}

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
    /// The paths as the caller gave them, with their snapshots.
    named: Vec<Location>,
    /// Each input that is still to come, with its parts if it is a table.
    files: VecDeque<(Location, Vec<Location>)>,
    opening: Ahead<TensorFile<'static>>,
    /// The number of all the files, also of those that have been opened.
    pub(super) count: usize,
    options: Arc<OpenOptions>,
    /// What the selectors have found in all the inputs. A single input checks that by itself, and has none.
    hits: Option<SharedHits>,
    warnings: Warnings,
}

impl TensorFiles {
    /// The inputs that are still to come: files, and folders that are one table.
    pub fn paths(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.files.iter().map(|(input, _)| input.path())
    }

    /// For each of the [`paths`](Self::paths), the files that make it up if it is a table, each with its bytes.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io).
    #[doc(hidden)]
    pub fn parts(&self) -> Result<Vec<Vec<(&Path, u64)>>> {
        let each = self.files.iter().map(|(_, parts)| {
            parts.iter().map(|part| Ok((part.path(), part.open()?.len()))).collect()
        });
        each.collect()
    }

    /// The bytes of those files, unless one is a pipe or can't be opened.
    pub fn stored_len(&self) -> Option<u64> {
        let files = self
            .files
            .iter()
            .flat_map(|(input, parts)| parts.iter().chain(parts.is_empty().then_some(input)));
        files.map(|file| Some(file.open().ok()?.len())).sum()
    }

    /// The tensors of all the inputs.
    pub fn tensors(&mut self) -> impl Iterator<Item = Result<LazyTensor<'static>>> {
        let mut current = None::<TensorFile<'static>>;
        std::iter::from_fn(move || {
            loop {
                if let Some(tensor) = current.as_mut().and_then(Iterator::next) {
                    return Some(tensor);
                }
                if let Some(file) = current.take() {
                    self.warnings.extend(file.warnings());
                }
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

    /// The same inputs from their start, as they were when these were opened.
    #[doc(hidden)]
    pub fn reopen(&self) -> Result<Self> {
        Self::open(self.named.clone(), None, OpenOptions::clone(&self.options))
    }

    pub(super) fn open(
        named: Vec<Location>,
        hits: Option<SharedHits>,
        options: OpenOptions,
    ) -> Result<Self> {
        let files = options.inputs(&named)?;
        let hits = hits.or_else(|| (files.len() > 1).then(|| SharedHits::new(1)));
        let (options, mut opening) = (Arc::new(options), Ahead::new());
        let locations = VecDeque::from_iter(files.iter().map(Pending::locations));
        for (file, (location, _)) in files.into_iter().zip(&locations) {
            let (options, hits) = (Arc::clone(&options), hits.clone());
            opening.push(location.is_remote(), move || file.open(&options, hits));
        }
        Ok(Self {
            named,
            count: locations.len(),
            files: locations,
            opening,
            options,
            hits,
            warnings: Warnings::default(),
        })
    }
}

impl Iterator for TensorFiles {
    type Item = Result<TensorFile<'static>>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.files.pop_front() {
            Some(_) => self.opening.next(),
            None => self.hits.take()?.end_side(&self.options.decode.selection).err().map(Err),
        }
    }
}

impl fmt::Debug for TensorFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TensorFiles")
            .field("paths", &Vec::from_iter(self.files.iter().map(|(input, _)| input)))
            .finish_non_exhaustive()
    }
}
