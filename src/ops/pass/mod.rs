//! One run of [`Changes`] over tensors as they come.

mod axes;
mod fusing;
mod joins;
mod passing;
mod scales;
mod shared_axes;

use std::sync::Arc;

use self::axes::Axes;
use self::fusing::{Fusing, split};
use self::joins::Joins;
use self::passing::Passing;
use self::scales::Scales;
use self::shared_axes::SharedAxes;
use super::{Changes, Scope, Slice};
use crate::base::{Limits, Quoted, Result, Warning, WarningKind, Warnings, error, push};
use crate::codec::{DroppedKeys, Globs, Spec};
use crate::lazy::LazyTensor;
use crate::tensor::{Metadata, Outgoing, metadata_of};

impl Changes {
    /// Plans the changes for these tensors.
    ///
    /// # Errors
    ///
    /// Those of the tensors, and of the operations, with the tensor that they are about.
    pub fn apply<'a>(
        &self,
        tensors: impl IntoIterator<Item = Result<LazyTensor<'a>>>,
    ) -> Result<Vec<LazyTensor<'a>>> {
        self.start(Limits::new())?.apply(tensors).map(|(changed, _)| changed)
    }

    pub(crate) fn start<'a>(&self, limits: Limits) -> Result<Pass<'_, 'a>> {
        Pass::new(self, limits)
    }
}

/// It gives each tensor to `emit` as soon as it can.
pub(crate) struct Pass<'c, 'a> {
    changes: &'c Changes,
    limits: Limits,
    /// See [`Spec::keeps_scalars_wide`].
    keeps_scalars_wide: bool,
    /// Whether a name or a glob of the changes that fits no tensor is an error.
    must_all_fit: bool,
    only: Patterns<'c>,
    except: Patterns<'c>,
    pub dropped_keys: Arc<DroppedKeys>,
    /// The last metadata that had keys dropped, before and after. Many tensors may share one map.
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
    fn new(changes: &'c Changes, limits: Limits) -> Result<Self> {
        changes.check()?;
        Ok(Self {
            changes,
            limits,
            keeps_scalars_wide: false,
            must_all_fit: true,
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

    /// Says into which format the tensors go, and how much of the input they are.
    pub fn for_output(self, format: &Spec, scope: &Scope) -> Self {
        let must_all_fit = !matches!(scope, Scope::Part { .. });
        Self { keeps_scalars_wide: format.keeps_scalars_wide, must_all_fit, ..self }
    }

    /// The whole pass at once.
    pub fn apply(
        mut self,
        tensors: impl IntoIterator<Item = Result<LazyTensor<'a>>>,
    ) -> Result<(Vec<LazyTensor<'a>>, Warnings)> {
        let mut changed = Vec::new();
        for tensor in tensors {
            self.take_from_any_input(tensor?, &mut |tensor| push(&mut changed, tensor))?;
        }
        let warnings = self.finish(&mut |tensor| push(&mut changed, tensor))?;
        Ok((changed, warnings))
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
        // Both lists are asked in any case, so that each glob notes its match.
        let (is_listed, is_excepted) = (self.only.matches(name), self.except.matches(name));
        (is_listed || self.changes.only.is_none()) && !is_excepted
    }

    pub fn renamed(&mut self, name: &str) -> Option<String> {
        self.changes.renames.apply(name, &mut self.has_renamed)
    }

    pub fn take(&mut self, mut tensor: LazyTensor<'a>, emit: Emit<'_, 'a>) -> Result<()> {
        let old_name = tensor.name().unwrap_or_default().to_owned();
        let is_chosen = self.chooses(&old_name);
        if let Some(name) = self.renamed(&old_name) {
            tensor = tensor.with_name(name);
        }
        if !self.changes.drop_metadata.is_empty() {
            let kept = self.kept_metadata(tensor.entry().shared_metadata());
            tensor.entry_mut().relabel(|labels| labels.metadata = kept);
        }
        let loses_dim_names = self.changes.replaces_dim_names(is_chosen);
        let passing = Passing { tensor, old_name, index: self.count, is_chosen, loses_dim_names };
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
                Some(joins) => joins.take(part, &mut self.axes, &mut self.shared_axes)?,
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
        if self.must_all_fit {
            self.check_matched()?;
            self.shared_axes.check_found(self.changes.slice.as_ref())?;
        }
        if let Some(joins) = self.joins.take() {
            for joined in joins.finish(&mut warnings)? {
                self.after_join(joined, emit)?;
            }
        }
        if self.must_all_fit && self.count > 0 {
            self.axes.check_fitted()?;
        }
        warnings.extend(self.fusing.finish(self.must_all_fit)?.as_slice());
        Ok(warnings)
    }

    /// The changes that need no other tensor.
    fn change_alone(&mut self, passing: &Passing<'a>) -> Result<LazyTensor<'a>> {
        let (changes, mut tensor) = (self.changes, passing.tensor.clone());
        let slice = changes.slice_for(&tensor).filter(|_| passing.is_chosen);
        if changes.slices() {
            self.shared_axes.note_slice(passing, slice.as_ref())?;
        }
        if !passing.is_chosen {
            return Ok(tensor);
        } else if let Some(slice) = slice {
            tensor = tensor.slice(&slice)?;
        }
        let tensor = changes.rearranged(tensor)?;
        let stays_wide =
            self.keeps_scalars_wide && passing.is_scalar() && changes.narrows_float(tensor.dtype());
        if stays_wide { Ok(tensor) } else { changes.with_cast(tensor) }
    }

    /// The changes that follow a join: fusing, unstacking, and the names of the axes.
    fn after_join(&mut self, passing: Passing<'a>, emit: Emit<'_, 'a>) -> Result<()> {
        let Some(passing) = self.fusing.take(passing, &mut self.axes)? else { return Ok(()) };
        let locate = |error| passing.locate(error);
        let mut emit_named = |tensor| {
            emit(self.changes.with_final_dim_names(tensor, passing.is_chosen).map_err(locate)?)
        };
        if self.changes.unstack {
            let axis = self.axes.existing(&passing)?;
            self.shared_axes.note_unstacking(&passing, axis)?;
            if let Some(axis) = axis {
                let mut parts = passing.tensor.unstack_within(axis, self.limits).map_err(locate)?;
                return parts.try_for_each(|part| emit_named(part?));
            }
        }
        emit_named(passing.tensor.clone())
    }

    /// Refuses a glob, a rename or a split that has fitted no tensor.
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
