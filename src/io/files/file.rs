//! One input, as lazy tensors.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::OpenOptions;
use super::detect::FirstBytes;
use crate::base::{Job, Rest, Result, Warning, WarningKind, Warnings, Workers, in_order};
use crate::codec::{Container, Input, Reading, Selected, SharedHits, TablePart, Tables};
use crate::io::Format;
use crate::lazy::{LazyTensor, OpenedInput, Origin};
use crate::ops::pass::Pass;
use crate::ops::{Changes, Join};
use crate::store::{Budget, Location};
use crate::tensor::meaning::{MEANING_KEYS, PACKING_KEYS, without_keys};
use crate::tensor::{Metadata, Tensor};

/// An open input: an iterator over the selected tensors, whose elements are not read yet.
///
/// It goes on after an [`Unsupported`](crate::ErrorKind::Unsupported) tensor, and ends after any
/// other error. The tensors stay good after it is dropped.
///
/// ```
/// let file = tensorwire::open("samples/model.safetensors")?;
/// assert_eq!(file.format().name(), "safetensors");
/// let names = file.map(|tensor| Ok(tensor?.name().unwrap_or_default().to_owned()));
/// assert_eq!(names.collect::<tensorwire::Result<Vec<_>>>()?, ["bias", "weight"]);
/// # Ok::<(), tensorwire::Error>(())
/// ```
#[must_use]
pub struct TensorFile<'a> {
    format: Format,
    pub(super) selected: Selected<'a>,
    metadata: Option<Arc<Metadata>>,
    /// Whether the file's metadata is also that of each tensor.
    shares_metadata: bool,
    /// The file's name without its extension.
    pub(super) stem: Option<String>,
    /// What the input has besides its tensors and its metadata, such as a model's graph.
    pub(super) unread: Option<&'static str>,
    pub(super) rest: Option<Rest>,
    /// Whether tensors may be slow to come.
    pub(super) is_live: bool,
    first_bytes: FirstBytes,
    has_given: bool,
}

impl<'a> TensorFile<'a> {
    /// The input's format.
    pub fn format(&self) -> Format {
        self.format
    }

    /// What messages call the input: its path, or `standard input`. Bytes and readers have none.
    pub fn name(&self) -> Option<&str> {
        self.selected.origin.file.as_deref()
    }

    /// The file's own metadata, as safetensors, bundles, Arrow and Parquet have it.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        static NONE: Metadata = Metadata::new();
        self.metadata.as_deref().unwrap_or(&NONE)
    }

    /// What there is to tell of the input so far.
    pub fn warnings(&self) -> &[Warning] {
        self.selected.reading.warnings.as_slice()
    }

    /// Reads all the tensors that are left.
    ///
    /// # Errors
    ///
    /// The first of the iterator's, or of [`LazyTensor::load`].
    pub fn load(&mut self) -> Result<Vec<Tensor<'a>>> {
        LazyTensor::load_all(self)
    }

    /// The tensors of the next record batch, row group or part of a folder, as if it were all that the input holds.
    /// From a pipe, each is given as soon as it has come. Another format is one batch, and so is what
    /// is left once the iterator has been used.
    ///
    /// ```
    /// let mut file = tensorwire::open("samples/embeddings.arrow")?;
    /// while let Some(batch) = file.next_batch()? {
    ///     assert_eq!(batch[0].shape()[0], batch[1].shape()[0]);
    /// }
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of the iterator.
    pub fn next_batch(&mut self) -> Result<Option<Vec<LazyTensor<'a>>>> {
        let _entered = self.selected.reading.options.resources.enter();
        let (origin, hits) = (self.selected.origin.clone(), self.selected.hits.clone());
        let Some((contents, reading)) =
            self.selected.untouched().filter(|(contents, _)| contents.has_batches())
        else {
            return Ok(
                Some(self.collect::<Result<Vec<_>>>()?).filter(|tensors| !tensors.is_empty())
            );
        };
        let batch = contents.next_batch(reading).and_then(|batch| {
            let Some(batch) = batch else { return Ok(None) };
            let mut batch = Selected::new(
                batch,
                Reading {
                    expansion: reading.expansion.clone(),
                    budget: reading.budget,
                    ..Reading::new(&reading.options)
                },
            )?;
            (batch.origin, batch.hits) = (origin.clone(), hits);
            let tensors = batch.by_ref().collect::<Result<_>>();
            reading.warnings.extend(batch.reading.warnings.as_slice());
            tensors.map(Some)
        });
        if !matches!(batch, Ok(Some(_))) {
            self.selected.end();
        }
        batch.map_err(|error| error.in_file(origin.file.as_deref()))
    }

    pub(super) fn new(
        mut input: Input<'a>,
        format: Format,
        budget: Budget,
        options: &OpenOptions,
    ) -> Result<Self> {
        let _entered = options.decode.resources.enter();
        let (first_bytes, is_live) = (FirstBytes::of(&mut input)?, input.total_len().is_none());
        let mut reading = Reading { budget, ..Reading::new(&options.decode) };
        let container = (format.spec().open)(input, &mut reading)
            .map_err(|error| first_bytes.explain(error, format, true))?;
        Self::of_container(container, reading, format, first_bytes, is_live)
    }

    /// Asks a log to give the rows of all its messages at once, if the changes stack them. It tells whether the log will.
    pub(crate) fn stacks_for(&mut self, changes: &Changes) -> bool {
        changes.join == Some(Join::Stack)
            && self.selected.untouched().is_some_and(|(contents, _)| contents.stack_messages())
    }

    /// The file's own metadata, as it goes to an output of this format.
    ///
    /// A group's `units` or `scale_factor` says nothing of its tensors, so it must not go where it would be taken for theirs.
    pub(super) fn metadata_for(
        &self,
        output: Format,
        pass: &mut Pass<'_, '_>,
        warnings: &mut Warnings,
    ) -> Option<Arc<Metadata>> {
        let (metadata, holds) = (pass.kept_metadata(self.metadata.as_ref()), &output.spec().holds);
        if self.shares_metadata || (holds.file_metadata && holds.tensor_metadata) {
            return metadata;
        }
        let has = |key: &&str| metadata.as_ref().is_some_and(|all| all.contains_key(*key));
        warnings.add_about(WarningKind::InputMetadataLeftOut, MEANING_KEYS.into_iter().filter(has));
        without_keys(metadata, &MEANING_KEYS)
    }

    /// Says whether the output will hold what the file has besides its tensors. If so, that is no loss.
    pub(super) fn keep_rest_if(&mut self, is_kept: bool) {
        self.rest = self.rest.take().filter(|_| is_kept);
        if let (Some(_), Some(opened)) = (&self.rest, &mut self.selected.origin.input) {
            Arc::make_mut(opened).unread = None;
        }
    }

    pub(super) fn with_warnings(mut self, warnings: &Warnings) -> Self {
        self.selected.reading.warnings.extend(warnings.as_slice());
        self
    }

    fn of_container(
        container: Container<'a>,
        reading: Reading,
        format: Format,
        first_bytes: FirstBytes,
        is_live: bool,
    ) -> Result<Self> {
        let (mut selected, metadata) =
            (Selected::new(container.contents, reading)?, container.metadata);
        // What a file says of all its tensors' numbers is theirs, and changes with them.
        let metadata = match container.shares_metadata {
            true => without_keys(metadata, &PACKING_KEYS),
            false => metadata,
        };
        selected.origin = Origin {
            file_metadata: metadata.clone(),
            lacks_metadata: !format.spec().holds.tensor_metadata,
            shares_axes: format.spec().shares_axes,
            ..Origin::default()
        };
        Ok(Self {
            format,
            selected,
            metadata,
            shares_metadata: container.shares_metadata,
            stem: None,
            unread: container
                .unread
                .or((!format.is_writable()).then_some("all of the model but its tensors")),
            rest: container.rest,
            is_live,
            first_bytes,
            has_given: false,
        })
    }

    pub(super) fn of_file(mut self, file: &Location, hits: Option<SharedHits>) -> Self {
        (self.selected.origin.file, self.selected.hits) = (Some(file.to_string().into()), hits);
        self.selected.origin.is_remote = file.is_remote();
        self.selected.origin.input = Some(Arc::new(OpenedInput {
            location: file.live(),
            siblings: self.selected.reading.siblings.clone(),
            unread: self.unread,
            warnings: self.selected.reading.warnings.clone(),
        }));
        self.stem = (!file.is_dash()).then(|| file.stem());
        self
    }
}

impl TensorFile<'static> {
    /// The parts as one table, unless they are unrelated.
    pub(super) fn of_parts(
        tables: &Tables,
        parts: &[TablePart],
        format: Format,
        options: &OpenOptions,
    ) -> Result<Option<Self>> {
        let mut reading = Reading { budget: Budget::Bounded, ..Reading::new(&options.decode) };
        let container = (tables.open_parts)(parts, &mut reading)?;
        container
            .map(|container| {
                Self::of_container(container, reading, format, FirstBytes::default(), false)
            })
            .transpose()
    }
}

impl<'a> Iterator for TensorFile<'a> {
    type Item = Result<LazyTensor<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        let tensor = match self.selected.next()? {
            Ok(tensor) => tensor,
            Err(error) => {
                return Some(Err(self
                    .first_bytes
                    .explain(error, self.format, !self.has_given)
                    .in_file(self.name())));
            }
        };
        self.has_given = true;
        Some(Ok(tensor))
    }
}

impl fmt::Debug for TensorFile<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TensorFile")
            .field("name", &self.name())
            .field("format", &self.format)
            .finish_non_exhaustive()
    }
}

/// Gives `take` what `measure` makes of each tensor and its index, in order. If that `reads_all` its elements, several
/// tensors are measured at a time.
///
/// # Errors
///
/// Those of `take`, which is given the others.
pub fn measure_each<'a, T: Send>(
    file: &mut TensorFile<'a>,
    reads_all: bool,
    measure: impl Fn(usize, LazyTensor<'a>) -> Result<T> + Sync,
    take: impl FnMut(Result<T>) -> Result<()>,
) -> Result<()> {
    // A pipe's next tensor may be long in coming, and the last must not wait for it.
    let workers = Workers::any_if(reads_all && !file.is_live);
    let jobs = file.enumerate().map(|(index, tensor)| {
        Ok(Job {
            bytes: tensor.as_ref().map_or(0, LazyTensor::place_bytes),
            input: (index, tensor),
        })
    });
    let work = |(index, tensor): (usize, Result<_>)| Ok(tensor.and_then(|own| measure(index, own)));
    in_order(workers, jobs, || &work, take)
}
