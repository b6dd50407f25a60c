//! Joins the tensors of each name, over all inputs.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::axes::Axes;
use super::passing::Passing;
use super::shared_axes::SharedAxes;
use crate::base::{Quoted, Remedy, Result, Warnings, error, natural_key, push};
use crate::codec::names::or_unnamed;
use crate::lazy::{LazyTensor, Unevenness};
use crate::ops::{DiffOptions, Join, Joiner};
use crate::tensor::Outgoing;

pub(super) struct Joins<'a> {
    join: Join,
    /// In the order in which their names first came.
    groups: Vec<Group<'a>>,
    /// The place of each name's group.
    places: HashMap<String, usize>,
    /// The group of the tensor that was taken last.
    last_place: usize,
    /// What messages call each input so far.
    inputs: Vec<String>,
    /// The inputs that have a column without rows, and so add nothing.
    empty_tables: HashSet<usize>,
    /// The input that has each old name. It becomes `None` once two inputs share one, and so are no shards.
    owners: Option<HashMap<String, usize>>,
    /// The logs that are stacked, with the names of their files.
    logs: Vec<(Unevenness, Option<Arc<str>>)>,
}

/// The tensors of one name.
struct Group<'a> {
    first: Passing<'a>,
    /// The axis of the join, and its name if it is new. Without an axis, the tensors must be equal, and the first
    /// stands for all.
    axis: Option<(usize, Option<String>)>,
    runs: Vec<Run<'a>>,
    /// The inputs that have given it a tensor, in order.
    inputs: Vec<usize>,
}

/// Tensors that came in a row, under one old name.
struct Run<'a> {
    old_name: String,
    input: usize,
    /// The place of its name among those that the caller has selected.
    selected: Option<usize>,
    joiner: Joiner<'a>,
}

impl<'a> Joins<'a> {
    pub fn new(join: Join) -> Self {
        let (groups, places, inputs, empty_tables) = Default::default();
        Self {
            join,
            groups,
            places,
            last_place: 0,
            inputs,
            empty_tables,
            owners: Some(HashMap::new()),
            logs: Vec::new(),
        }
    }

    pub fn next_input(&mut self, name: Option<&str>) {
        self.inputs.push(name.map_or_else(|| format!("input {}", self.inputs.len()), Into::into));
    }

    pub fn forget_input(&mut self) {
        self.inputs.pop();
    }

    /// Whether the tensor is a column without rows, which gives way to any other of its name.
    pub fn gives_way(&self, tensor: &LazyTensor<'_>) -> bool {
        self.join == Join::Concat && tensor.entry().table_rows() == Some(0)
    }

    pub fn take(
        &mut self,
        mut passing: Passing<'a>,
        axes: &mut Axes<'_>,
        shared: &mut SharedAxes,
    ) -> Result<()> {
        self.check_lined_up(&passing.tensor)?;
        let input = self.inputs.len().saturating_sub(1);
        let place = *self.places.entry(passing.name().into()).or_insert(self.groups.len());
        if place == self.groups.len() {
            let (first, runs, inputs) = (passing.clone(), Vec::new(), Vec::new());
            push(&mut self.groups, Group { first, axis: None, runs, inputs })?;
        }
        if self.gives_way(&passing.tensor) {
            self.empty_tables.insert(input);
            return Ok(());
        }
        if let Some(owners) = &mut self.owners
            && *owners.entry(passing.old_name.clone()).or_insert(input) != input
        {
            self.owners = None;
        }
        let group = &mut self.groups[place];
        // So far the group may have had only columns without rows.
        if group.inputs.is_empty() {
            group.first = passing.clone();
            group.axis = match self.join {
                Join::Stack => {
                    axes.new_axis(&passing)?.map(|(axis, name)| (axis, name.map(Into::into)))
                }
                Join::Concat => {
                    let axis = axes.existing(&passing)?;
                    shared.note_join(&passing, axis)?;
                    axis.map(|axis| (axis, None))
                }
            };
        }
        if group.axis.is_some() {
            passing.tensor = passing.to_join_with(&group.first)?;
        }
        self.last_place = place;
        group.add(&passing, self.join, input)
    }

    /// Refuses to stack a log whose messages so far differ in their fields.
    fn check_lined_up(&mut self, tensor: &LazyTensor<'_>) -> Result<()> {
        let origin = tensor.origin().filter(|_| self.join == Join::Stack);
        let log = origin.and_then(|origin| Some((origin.unevenness.as_ref()?, &origin.file)));
        let Some((log, file)) = log else { return Ok(()) };
        if !self.logs.last().is_some_and(|(last, _)| last.is_of_same_log(log)) {
            push(&mut self.logs, (log.clone(), file.clone()))?;
        }
        log.check(file.as_deref())
    }

    /// Adds rows to the stack of the tensor that was taken last, which they are like.
    pub fn add_rows(&mut self, rows: LazyTensor<'a>) -> Result<()> {
        let run = self.groups[self.last_place].runs.last_mut();
        run.map_or(Ok(()), |run| run.joiner.push_rows(rows))
    }

    pub fn finish(mut self, warnings: &mut Warnings) -> Result<Vec<Passing<'a>>> {
        // A log's last messages may have given no tensor.
        self.logs.iter().try_for_each(|(log, file)| log.check(file.as_deref()))?;
        if self.groups.iter().any(|group| !group.inputs.is_empty()) {
            self.groups.retain(|group| !group.inputs.is_empty());
            self.check_none_lacks()?;
            self.check_same_numbers()?;
        }
        self.groups.into_iter().map(|group| group.finish(warnings)).collect()
    }

    /// If `e0.x` and `e1.x` are joined, and `e0.y` lacks its `e1.y`, the two results would be out of step. So groups
    /// that share a numbered part, such as `e0`, must share all of them.
    fn check_same_numbers(&self) -> Result<()> {
        let all = Vec::from_iter(self.groups.iter().filter_map(|own| Some((own, own.numbers()?))));
        let mut firsts = HashMap::new();
        for (place, (group, (stem, numbers))) in all.iter().enumerate() {
            let sharing = numbers.iter().map(|own| *firsts.entry((stem, own)).or_insert(place));
            for (other, (_, theirs)) in BTreeSet::from_iter(sharing).into_iter().map(|at| &all[at])
            {
                if let Some(number) = numbers.symmetric_difference(theirs).next() {
                    return Err(error!(
                        InvalidArgument,
                        "only one of {} and {} has a part number {number}; select the tensors one by one to join them anyway",
                        Quoted(other.first.name()),
                        Quoted(group.first.name())
                    ));
                }
            }
        }
        Ok(())
    }

    /// Refuses a name that only some of the inputs have.
    fn check_none_lacks(&self) -> Result<()> {
        // Inputs without an old name in common may be the shards of one checkpoint, whose tensors were renamed to be joined.
        if self.owners.is_some() && self.groups.iter().any(|group| group.runs.len() > 1) {
            return Ok(());
        }
        for group in self.groups.iter().filter(|group| group.inputs.len() < self.inputs.len()) {
            let lacks = |input: &usize| {
                group.inputs.binary_search(input).is_err() && !self.empty_tables.contains(input)
            };
            if let Some((lacking, having)) =
                (0..self.inputs.len()).find(lacks).zip(group.inputs.first())
            {
                let what = if group.first.tensor.entry().was_column().is_some() {
                    "column"
                } else {
                    "tensor"
                };
                return Err(error!(
                    InvalidArgument,
                    "{} lacks the {what} {}, which {} has, so they can't be joined",
                    self.inputs[lacking],
                    Quoted(or_unnamed(group.first.tensor.name())),
                    self.inputs[*having]
                ));
            }
        }
        Ok(())
    }
}

impl<'a> Group<'a> {
    fn add(&mut self, passing: &Passing<'a>, join: Join, input: usize) -> Result<()> {
        let is_first = self.inputs.is_empty();
        if self.inputs.last() != Some(&input) {
            push(&mut self.inputs, input)?;
        }
        let Some((axis, _)) = self.axis else {
            return if is_first { Ok(()) } else { self.check_equal(passing) };
        };
        let (tensor, is_renamed) = (&passing.tensor, passing.old_name != passing.name());
        if self.runs.last().is_none_or(|run| {
            run.old_name != passing.old_name || (is_renamed && run.input != input)
        }) {
            if let Some(first) = self.runs.first() {
                first.joiner.check_alike(tensor)?;
            }
            let selected = tensor.origin().and_then(|origin| origin.selected);
            let joiner = Joiner::new(tensor, join, axis);
            push(
                &mut self.runs,
                Run { old_name: passing.old_name.clone(), input, selected, joiner },
            )?;
        }
        self.runs
            .last_mut()
            .map_or(Ok(()), |run| run.joiner.push(tensor).and_then(|()| run.joiner.compact()))
    }

    fn check_equal(&self, passing: &Passing<'a>) -> Result<()> {
        match self.first.tensor.diff_with(&passing.tensor, &DiffOptions::new())? {
            None => Ok(()),
            Some(difference) => Err(passing.locate(error!(
                InvalidArgument,
                "it has no axis to be joined along, and differs from the first of its name: {difference}"
            ))),
        }
    }

    fn finish(mut self, warnings: &mut Warnings) -> Result<Passing<'a>> {
        let Some((axis, name)) = self.axis.take() else { return Ok(self.first) };
        self.sort_runs()?;
        self.check_no_number_is_missing()?;
        let mut parts = self
            .runs
            .into_iter()
            .map(|run| run.joiner.finish(warnings))
            .collect::<Result<Vec<_>>>()?;
        let mut joined = match parts.len() {
            1 => parts.remove(0),
            _ => Joiner::join_all(&parts, Join::Concat, axis, warnings)?,
        };
        if let Some(name) = name {
            let others = Vec::from_iter(
                joined.dim_names().skip(1).map(|own| own.unwrap_or_default().to_owned()),
            );
            joined = joined.with_dim_names([name].into_iter().chain(others))?;
        }
        Ok(self.first.with(joined))
    }

    /// For old names such as `experts.0.w` and `experts.1.w`: the text before the number that renaming has removed, and
    /// that number's values. It gives `None` if the caller has set the order by selecting the tensors.
    fn numbers(&self) -> Option<(String, BTreeSet<u64>)> {
        let keys = Vec::from_iter(self.runs.iter().map(|run| natural_key(&run.old_name)));
        let old = keys.first().filter(|_| self.runs.iter().all(|run| run.selected.is_none()))?;
        let new = natural_key(self.first.name());
        let values = |at: usize| {
            let all = keys.iter().map(|key| Some(key.get(at)?.2.parse().unwrap_or(0)));
            all.collect::<Option<BTreeSet<u64>>>()
        };
        let varying = (0..old.len()).find(|at| values(*at).is_some_and(|all| all.len() > 1));
        // A lone tensor has no number that varies, so it is the first that the new name lacks.
        let gone = (0..old.len()).find(|at| old.len() > new.len() && old.get(*at) != new.get(*at));
        let at = varying.or(gone)?;
        let before = old[..at].iter().flat_map(|(text, _, digits)| [text, digits]);
        Some((before.chain([&old[at].0]).map(String::as_str).collect(), values(at)?))
    }

    /// Among experts 0, 1 and 3, the last would take the place of the one that is missing.
    fn check_no_number_is_missing(&self) -> Result<()> {
        let (_, numbers) = self.numbers().filter(|(_, all)| all.contains(&1)).unwrap_or_default();
        match (1..numbers.last().copied().unwrap_or(0)).find(|own| !numbers.contains(own)) {
            Some(missing) => Err(error!(
                InvalidArgument,
                "of the tensors that were renamed to {}, number {missing} is missing; select them one by one to go without it",
                Quoted(self.first.name())
            )),
            None => Ok(()),
        }
    }

    /// Tensors that were renamed to one name have come in whatever order their files have.
    fn sort_runs(&mut self) -> Result<()> {
        let are_distinct = HashSet::<&str>::from_iter(self.runs.iter().map(|run| &*run.old_name))
            .len()
            == self.runs.len();
        if are_distinct && sort(&mut self.runs) {
            return Ok(());
        }
        // Otherwise each input is sorted by itself, and the inputs keep their order.
        for runs in self.runs.chunk_by_mut(|a, b| a.input == b.input) {
            if let (false, [a, b, ..]) = (sort(runs), &*runs) {
                let error = error!(
                    InvalidArgument,
                    "{} and {} were both renamed to {}, and nothing tells in which order to join them",
                    Quoted(&a.old_name),
                    Quoted(&b.old_name),
                    Quoted(self.first.name())
                );
                return Err(error.with_remedy(Remedy::Fuse));
            }
        }
        Ok(())
    }
}

/// Sorts by the caller's selection, or else by the one number in which the old names differ, and tells whether it could.
fn sort(runs: &mut [Run<'_>]) -> bool {
    if runs.iter().all(|run| run.selected.is_some()) {
        runs.sort_by_key(|run| run.selected);
        return true;
    }
    let keys = Vec::from_iter(runs.iter().map(|run| natural_key(&run.old_name)));
    let Some(first) = keys.first() else { return true };
    let has_same_text = |key: &Vec<(String, _, _)>| {
        key.iter().map(|part| &part.0).eq(first.iter().map(|part| &part.0))
    };
    let is_sortable = keys.iter().all(has_same_text)
        && (0..first.len()).filter(|at| keys.iter().any(|key| key[*at] != first[*at])).count() <= 1
        && HashSet::<_>::from_iter(&keys).len() == keys.len();
    if is_sortable {
        runs.sort_by_cached_key(|run| natural_key(&run.old_name));
    }
    is_sortable
}
