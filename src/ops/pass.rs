//! One run of [`Changes`] over tensors as they come.

use std::collections::HashMap;
use std::sync::Arc;

use super::changes::from_start;
use super::{Changes, Join, Joiner};
use crate::base::{Limits, Quoted, Result, Warnings, error, push};
use crate::codec::Globs;
use crate::codec::names::or_unnamed;
use crate::lazy::LazyTensor;
use crate::tensor::Outgoing;

/// It gives each tensor to `emit` as soon as it can.
pub(crate) struct Pass<'c, 'a> {
    changes: &'c Changes,
    limits: Limits,
    /// The globs of `only` and of `except`, and which of each have matched.
    globs: [(Globs, Vec<bool>); 2],
    has_renamed: Vec<bool>,
    /// The tensors of each name, if they are to be joined.
    groups: Vec<NameGroup<'a>>,
    places: HashMap<Option<String>, usize>,
    count: usize,
}

struct NameGroup<'a> {
    joiner: Joiner<'a>,
    is_chosen: bool,
    /// Whether it has only a column without rows, which gives way to any other.
    is_empty_column: bool,
    /// The inputs that have given it a column.
    tables: Vec<Arc<str>>,
}

type Emit<'e, 'a> = &'e mut dyn FnMut(LazyTensor<'a>) -> Result<()>;

impl<'c, 'a> Pass<'c, 'a> {
    pub fn new(changes: &'c Changes, limits: Limits) -> Result<Self> {
        let globs =
            |texts: &[String]| Globs::new(texts).map(|globs| (globs, vec![false; texts.len()]));
        Ok(Self {
            changes,
            limits,
            globs: [globs(changes.only.as_deref().unwrap_or_default())?, globs(&changes.except)?],
            has_renamed: vec![false; changes.renames.texts().len()],
            groups: Vec::new(),
            places: HashMap::new(),
            count: 0,
        })
    }

    pub fn take(&mut self, original: LazyTensor<'a>, emit: Emit<'_, 'a>) -> Result<()> {
        let (name, index) = (original.name().unwrap_or_default(), self.count);
        self.count += 1;
        let [is_only, is_excepted] = self.globs.each_mut().map(|(globs, has_matched)| {
            globs.matching(name).map(|glob| has_matched[glob] = true).count() > 0
        });
        let is_chosen = (is_only || self.changes.only.is_none()) && !is_excepted;
        let tensor = self
            .changes
            .renames
            .apply(name, &mut self.has_renamed)
            .into_iter()
            .fold(original.clone(), LazyTensor::with_name);
        let is_empty_column =
            self.changes.join == Some(Join::Concat) && tensor.entry().table_rows() == Some(0);
        // An empty part may have any types, so a change that doesn't fit it is no error.
        let changed = self.changes.before_join(tensor.clone(), is_chosen);
        let changed =
            changed.or_else(|error| if is_empty_column { Ok(tensor) } else { Err(error) });
        let tensor = changed.map_err(|error| original.locate_as(index, error))?;
        let Some(join) = self.changes.join else {
            return self.after_join(tensor, index, is_chosen, emit);
        };

        let place = *self.places.entry(tensor.name().map(Into::into)).or_insert(self.groups.len());
        match self.groups.get(place) {
            Some(_) if is_empty_column => return Ok(()),
            Some(group) if !group.is_empty_column => {}
            _ => {
                let axis =
                    from_start(self.changes.axis, tensor.rank() + usize::from(join == Join::Stack));
                let joiner = Joiner::new(
                    &tensor,
                    join,
                    axis.map_err(|error| tensor.locate_as(index, error))?,
                );
                push(
                    &mut self.groups,
                    NameGroup { joiner, is_chosen, is_empty_column, tables: Vec::new() },
                )?;
                if place + 1 < self.groups.len() {
                    self.groups.swap_remove(place);
                }
            }
        }
        let group = &mut self.groups[place];
        let table =
            tensor.origin().filter(|_| tensor.entry().table_rows().is_some() && !is_empty_column);
        group.tables.extend(table.and_then(|origin| origin.file.clone()));
        group.joiner.push(&tensor)?;
        group.joiner.compact()
    }

    pub fn finish(mut self, emit: Emit<'_, 'a>) -> Result<Warnings> {
        self.check_all_matched()?;
        if self.groups.iter().any(|group| !group.tables.is_empty()) {
            self.groups.retain(|group| !group.is_empty_column);
        }
        self.check_aligned()?;
        let mut warnings = Warnings::default();
        for (index, group) in std::mem::take(&mut self.groups).into_iter().enumerate() {
            warnings.extend(group.joiner.warnings.as_slice());
            self.after_join(group.joiner.finish()?, index, group.is_chosen, emit)?;
        }
        Ok(warnings)
    }

    fn check_all_matched(&self) -> Result<()> {
        let [(_, only), (_, except)] = &self.globs;
        let texts = self
            .changes
            .only
            .iter()
            .flatten()
            .chain(&self.changes.except)
            .chain(self.changes.renames.texts());
        match texts
            .zip(only.iter().chain(except).chain(&self.has_renamed))
            .find(|(_, has_matched)| !**has_matched)
        {
            Some((text, _)) => Err(error!(
                InvalidArgument,
                "no tensor's name matches {}, so it would change nothing",
                Quoted(text)
            )),
            None => Ok(()),
        }
    }

    /// Two columns of one table must come from the same tables, or their rows would be paired wrongly.
    fn check_aligned(&self) -> Result<()> {
        let mut first_of = HashMap::<&str, &NameGroup<'_>>::new();
        for group in &self.groups {
            let mut others: Vec<_> =
                group.tables.iter().map(|table| *first_of.entry(table).or_insert(group)).collect();
            others.dedup_by(|a, b| std::ptr::eq(*a, *b));
            for (has, lacks) in others
                .into_iter()
                .filter(|other| other.tables != group.tables)
                .flat_map(|other| [(other, group), (group, other)])
            {
                if let Some(table) = has.tables.iter().find(|table| !lacks.tables.contains(table)) {
                    let [lacked, had] =
                        [lacks, has].map(|group| Quoted(or_unnamed(group.joiner.name())));
                    return Err(error!(
                        InvalidArgument,
                        "{table} lacks the column {lacked}, so its rows would no longer line up with those of {had}"
                    ));
                }
            }
        }
        Ok(())
    }

    fn after_join(
        &self,
        tensor: LazyTensor<'a>,
        index: usize,
        is_chosen: bool,
        emit: Emit<'_, 'a>,
    ) -> Result<()> {
        let locate = |error| tensor.locate_as(index, error);
        let mut emit_named =
            |result: LazyTensor<'a>| match self.changes.dim_names.as_ref().filter(|_| is_chosen) {
                Some(names) => emit(result.with_dim_names(names).map_err(locate)?),
                None => emit(result),
            };
        if !self.changes.unstack {
            return emit_named(tensor.clone());
        }
        let axis = from_start(self.changes.axis, tensor.rank()).map_err(locate)?;
        tensor
            .unstack_within(axis, self.limits)
            .map_err(locate)?
            .try_for_each(|part| emit_named(part?))
    }
}
