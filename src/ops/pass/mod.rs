//! One run of [`Changes`] over tensors as they come.

mod axes;
mod fusing;
mod joins;
mod scales;
mod shared_axes;

use std::sync::Arc;

use self::axes::Axes;
pub(super) use self::fusing::{Fuse, Split};
use self::fusing::{Fusing, split};
use self::joins::Joins;
use self::scales::Scales;
use self::shared_axes::SharedAxes;
use super::{Changes, Slice};
use crate::base::{Limits, Quoted, Result, Warning, WarningKind, Warnings, error};
use crate::codec::{DroppedKeys, Globs};
use crate::lazy::LazyTensor;
use crate::tensor::{Metadata, Outgoing, metadata_of};

/// It gives each tensor to `emit` as soon as it can.
pub(crate) struct Pass<'c, 'a> {
    changes: &'c Changes,
    limits: Limits,
    only: Patterns<'c>,
    except: Patterns<'c>,
    pub dropped_keys: Arc<DroppedKeys>,
    /// The last map from which those were dropped, and what was left of it.
    last_metadata: Option<(Arc<Metadata>, Option<Arc<Metadata>>)>,
    has_renamed: Vec<bool>,
    has_split: Vec<bool>,
    axes: Axes<'c>,
    shared_axes: SharedAxes,
    scales: Scales,
    joins: Option<Joins<'a>>,
    fusing: Fusing<'c, 'a>,
    last_file: Option<Arc<str>>,
    count: usize,
}

/// A tensor on its way through the changes.
#[derive(Clone)]
struct Passing<'a> {
    tensor: LazyTensor<'a>,
    /// Its name before any renaming.
    old_name: String,
    /// Its place among the tensors that have come, for messages.
    index: usize,
    /// Whether `only` and `except` let the changes apply to it.
    is_chosen: bool,
}

impl<'a> Passing<'a> {
    fn with(&self, tensor: LazyTensor<'a>) -> Self {
        Self { tensor, ..self.clone() }
    }

    fn name(&self) -> &str {
        self.tensor.name().unwrap_or_default()
    }

    fn locate(&self, error: crate::base::Error) -> crate::base::Error {
        self.tensor.locate_as(self.index, error)
    }
}

/// Globs, each of which must match something in the end.
struct Patterns<'c> {
    texts: &'c [String],
    globs: Globs,
    has_matched: Vec<bool>,
}

impl<'c> Patterns<'c> {
    fn new(texts: &'c [String]) -> Result<Self> {
        Ok(Self { texts, globs: Globs::new(texts)?, has_matched: vec![false; texts.len()] })
    }

    fn matches(&mut self, name: &str) -> bool {
        self.globs.matching(name).map(|glob| self.has_matched[glob] = true).count() > 0
    }
}

type Emit<'e, 'a> = &'e mut dyn FnMut(LazyTensor<'a>) -> Result<()>;

impl<'c, 'a> Pass<'c, 'a> {
    pub fn new(changes: &'c Changes, limits: Limits) -> Result<Self> {
        changes.check()?;
        Ok(Self {
            changes,
            limits,
            only: Patterns::new(changes.only.as_deref().unwrap_or_default())?,
            except: Patterns::new(&changes.except)?,
            dropped_keys: DroppedKeys(Globs::new(&changes.drop_metadata)?).into(),
            last_metadata: None,
            has_renamed: vec![false; changes.renames.texts().len()],
            has_split: vec![false; changes.splits.len()],
            axes: Axes::new(&changes.axes)?,
            shared_axes: SharedAxes::default(),
            scales: Scales::default(),
            joins: changes.join.map(Joins::new),
            fusing: Fusing::new(&changes.fuses),
            last_file: None,
            count: 0,
        })
    }

    /// The metadata without the keys that the caller has asked to leave out. Tensors that shared one map still do.
    pub fn kept_metadata(&mut self, metadata: Option<&Arc<Metadata>>) -> Option<Arc<Metadata>> {
        let metadata = metadata?;
        if let Some((_, kept)) =
            self.last_metadata.as_ref().filter(|(last, _)| Arc::ptr_eq(last, metadata))
        {
            return kept.clone();
        } else if self.changes.drop_metadata.is_empty() {
            return Some(Arc::clone(metadata));
        }
        let kept = metadata_of(metadata.iter().filter(|(key, _)| !self.dropped_keys.has(key)));
        self.last_metadata = Some((Arc::clone(metadata), kept.clone()));
        kept
    }

    /// The warnings without the keys that the caller has asked to leave out.
    pub fn without_dropped_keys(&self, all: &[Warning]) -> Warnings {
        let mut warnings = Warnings::default();
        warnings.extend(all);
        for kind in [WarningKind::InputMetadataLeftOut, WarningKind::MetadataLeftOut] {
            warnings.remove_subjects(kind, |key| self.dropped_keys.has(key));
        }
        warnings
    }

    /// Says that the tensors of another input follow, which a join expects to have the same names.
    pub fn next_input(&mut self, name: Option<&str>) {
        self.shared_axes.next_input();
        if let Some(joins) = &mut self.joins {
            joins.next_input(name);
        }
    }

    /// As [`take`](Self::take), where only the tensors' origins tell the inputs apart.
    pub fn take_from_any_input(
        &mut self,
        tensor: LazyTensor<'a>,
        emit: Emit<'_, 'a>,
    ) -> Result<()> {
        let file = tensor.origin().and_then(|origin| origin.file.clone());
        if self.count == 0
            || file.as_ref().map(Arc::as_ptr) != self.last_file.as_ref().map(Arc::as_ptr)
        {
            self.next_input(file.as_deref());
            self.last_file = file;
        }
        self.take(tensor, emit)
    }

    /// Takes [`next_input`](Self::next_input) back for an input that has turned out to hold nothing at all.
    pub fn forget_input(&mut self) {
        if let Some(joins) = &mut self.joins {
            joins.forget_input();
        }
    }

    /// Whether `only` and `except` let the changes apply to a tensor of this name.
    pub fn chooses(&mut self, name: &str) -> bool {
        (self.only.matches(name) || self.changes.only.is_none()) & !self.except.matches(name)
    }

    pub fn renamed(&mut self, name: &str) -> Option<String> {
        self.changes.renames.apply(name, &mut self.has_renamed)
    }

    pub fn take(&mut self, original: LazyTensor<'a>, emit: Emit<'_, 'a>) -> Result<()> {
        let old_name = original.name().unwrap_or_default().to_owned();
        let is_chosen = self.chooses(&old_name);
        let mut tensor = original.clone();
        if let Some(name) = self.renamed(&old_name) {
            tensor = tensor.with_name(name);
        }
        if !self.changes.drop_metadata.is_empty() {
            let kept = self.kept_metadata(original.entry().shared_metadata());
            tensor.entry_mut().relabel(|labels| labels.metadata = kept);
        }
        let passing = Passing { tensor, old_name, index: self.count, is_chosen };
        self.count += 1;
        self.scales.note(&passing, self.changes)?;

        // An empty part of a table may have any types, so a change that doesn't fit it is no error.
        let is_empty_part =
            self.joins.as_ref().is_some_and(|joins| joins.gives_way(&passing.tensor));
        let changed = match self.change_alone(&passing) {
            Err(_) if is_empty_part => passing,
            changed => passing.with(changed.map_err(|error| passing.locate(error))?),
        };
        for part in split(changed, &self.changes.splits, &mut self.has_split, &mut self.axes)? {
            match &mut self.joins {
                Some(joins) => {
                    let gives_up_names = self.changes.drop_dim_names
                        || (part.is_chosen && self.changes.dim_names.is_some());
                    joins.take(part, gives_up_names, &mut self.axes, &mut self.shared_axes)?;
                }
                None => self.after_join(part, emit)?,
            }
        }
        Ok(())
    }

    /// As [`take`](Self::take) for each row of a tensor, where the changes stack.
    pub fn take_rows(&mut self, rows: LazyTensor<'a>, emit: Emit<'_, 'a>) -> Result<()> {
        if !self.changes.only_stacks() {
            return rows.unstack_within(0, self.limits)?.try_for_each(|row| self.take(row?, emit));
        }
        // The rows are alike, so the checks of the first hold for the rest, which stay in one piece.
        self.take(rows.index(0, 0)?, emit)?;
        let rest = rows.slice(&Slice::new().range(1..))?;
        self.joins.as_mut().map_or(Ok(()), |joins| joins.add_rows(rest))
    }

    pub fn finish(mut self, emit: Emit<'_, 'a>) -> Result<Warnings> {
        let mut warnings = Warnings::default();
        let must_all_fit = !self.changes.is_for_one_of_many;
        if must_all_fit {
            self.check_matched()?;
            self.shared_axes.check_found(self.changes.slice.as_ref())?;
        }
        if let Some(joins) = self.joins.take() {
            for joined in joins.finish(&mut warnings)? {
                self.after_join(joined, emit)?;
            }
        }
        if must_all_fit {
            self.axes.check_fitted(self.count)?;
        }
        warnings.extend(self.fusing.finish(must_all_fit)?.as_slice());
        Ok(warnings)
    }

    /// The changes that need no other tensor.
    fn change_alone(&mut self, passing: &Passing<'a>) -> Result<LazyTensor<'a>> {
        let mut tensor = passing.tensor.clone();
        if let Some(slice) = &self.changes.slice {
            let slice = slice.for_axes(tensor.dim_names()).filter(|_| passing.is_chosen);
            self.shared_axes.note_slice(passing, slice.as_ref())?;
            if let Some(slice) = slice {
                tensor = tensor.slice(&slice)?;
            }
        }
        self.changes.after_slice(tensor, passing.is_chosen)
    }

    fn after_join(&mut self, passing: Passing<'a>, emit: Emit<'_, 'a>) -> Result<()> {
        let Some(passing) = self.fusing.take(passing, &mut self.axes)? else { return Ok(()) };
        let mut emit_named = |tensor: LazyTensor<'a>| match &self.changes.dim_names {
            Some(names) if passing.is_chosen => {
                emit(tensor.with_dim_names(names).map_err(|error| passing.locate(error))?)
            }
            _ if self.changes.drop_dim_names => emit(tensor.without_dim_names()),
            _ => emit(tensor),
        };
        let axis = if self.changes.unstack { self.axes.existing(&passing)? } else { None };
        if self.changes.unstack {
            self.shared_axes.note_unstacking(&passing, axis)?;
        }
        let Some(axis) = axis else { return emit_named(passing.tensor.clone()) };
        let mut parts = passing
            .tensor
            .unstack_within(axis, self.limits)
            .map_err(|error| passing.locate(error))?;
        parts.try_for_each(|part| emit_named(part?))
    }

    pub fn check_matched(&self) -> Result<()> {
        let splits = self.changes.splits.iter().map(|split| &split.old).zip(&self.has_split);
        let globs = [&self.only, &self.except]
            .into_iter()
            .flat_map(|all| all.texts.iter().zip(&all.has_matched));
        let mut all =
            globs.chain(self.changes.renames.texts().iter().zip(&self.has_renamed)).chain(splits);
        all.find(|(_, has_matched)| !**has_matched)
            .map_or(Ok(()), |(text, _)| Err(matches_nothing(text)))
    }
}

fn matches_nothing(text: &str) -> crate::base::Error {
    error!(InvalidArgument, "no tensor's name matches {}, so it would change nothing", Quoted(text))
}
