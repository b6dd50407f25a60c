//! In a labelled dataset, the tensors of a group share their axes by name. Whatever is done to such an axis in one of
//! them must be done to it in all, or a coordinate would no longer say where the values lie.

use std::collections::{HashMap, HashSet};

use super::passing::Passing;
use crate::base::{Quoted, Remedy, Result, error};
use crate::ops::Slice;
use crate::ops::slice::Cut;
use crate::tensor::Outgoing;

/// A tensor's group, and an axis's name.
type AxisKey = (String, String);

#[derive(Default)]
pub(super) struct SharedAxes {
    /// The length of each axis in the present input, and the cut that is taken of it. `None` stands for all of it.
    cuts: HashMap<AxisKey, Uses<Option<(usize, Cut)>>>,
    /// For each axis, whether the tensors are joined along it, and whether they are unstacked along it.
    joins: HashMap<AxisKey, Uses<bool>>,
    unstacks: HashMap<AxisKey, Uses<bool>>,
    sliced_names: HashSet<String>,
}

/// What the tensors so far have done to one axis.
struct Uses<T> {
    /// What the first tensor that has the axis has done, and its name.
    first: (T, String),
    /// A tensor that has done something else.
    other: Option<String>,
    /// Whether the axis is known to be the same one in all of them.
    is_shared: bool,
}

impl SharedAxes {
    pub fn next_input(&mut self) {
        self.cuts.clear();
    }

    /// There is no slice for a tensor that stays whole.
    pub fn note_slice(&mut self, passing: &Passing<'_>, slice: Option<&Slice>) -> Result<()> {
        let tensor = &passing.tensor;
        if !tensor.entry().has_dim_names() {
            return Ok(());
        }
        let cuts = slice.unwrap_or(&Slice::new()).cuts(tensor.entry())?;
        for ((name, len), cut) in tensor.dim_names().zip(tensor.shape()).zip(cuts) {
            let Some(name) = name else { continue };
            if slice.is_some() {
                self.sliced_names.insert(name.into());
            }
            // A tensor that drops an axis has nothing left to be out of step, unless it is the coordinate.
            if cut.len.is_some() || passing.is_coordinate() {
                let is_whole = cut == Cut { start: 0, step: 1, len: Some(*len) };
                let noted = note(&mut self.cuts, passing, name, (!is_whole).then_some((*len, cut)));
                if slice.is_some_and(|own| own.names().next().is_none()) {
                    noted.map_err(|error| error.with_remedy(Remedy::SliceByName))?;
                } else {
                    noted?;
                }
            }
        }
        Ok(())
    }

    pub fn note_join(&mut self, passing: &Passing<'_>, axis: Option<usize>) -> Result<()> {
        note_axis(&mut self.joins, passing, axis)
    }

    pub fn note_unstacking(&mut self, passing: &Passing<'_>, axis: Option<usize>) -> Result<()> {
        note_axis(&mut self.unstacks, passing, axis)
    }

    /// Refuses a slice by a name that no tensor has.
    pub fn check_found(&self, slice: Option<&Slice>) -> Result<()> {
        match slice
            .into_iter()
            .flat_map(Slice::names)
            .find(|name| !self.sliced_names.contains(*name))
        {
            Some(name) => Err(error!(
                InvalidArgument,
                "no tensor that is sliced has an axis {}",
                Quoted(name)
            )),
            None => Ok(()),
        }
    }
}

/// Notes for each of the tensor's axes whether it is the one that is worked along.
fn note_axis(
    all: &mut HashMap<AxisKey, Uses<bool>>,
    passing: &Passing<'_>,
    axis: Option<usize>,
) -> Result<()> {
    for (own, name) in passing.tensor.dim_names().enumerate() {
        let Some(name) = name else { continue };
        note(all, passing, name, axis == Some(own))
            .map_err(|error| error.with_remedy(Remedy::JoinByName))?;
    }
    Ok(())
}

/// Notes what a tensor does to one axis, and refuses that if another has done something else to the same axis.
///
/// Two weights may each have an axis `out` by chance. So an axis counts as shared only if it has a coordinate, or if the
/// tensors come from a format that ties axes by their names.
fn note<T: Copy + PartialEq>(
    all: &mut HashMap<AxisKey, Uses<T>>,
    passing: &Passing<'_>,
    axis: &str,
    done: T,
) -> Result<()> {
    let group = passing.old_name.rsplit_once('/').map_or("", |(group, _)| group);
    let is_shared =
        passing.is_coordinate() || passing.tensor.origin().is_some_and(|origin| origin.shares_axes);
    let first = || Uses { first: (done, passing.old_name.clone()), other: None, is_shared };
    let uses = all.entry((group.into(), axis.into())).or_insert_with(first);
    uses.is_shared |= is_shared;
    // One tensor may have an axis twice, and frames of one name may differ in length.
    if uses.first.0 != done && uses.first.1 != passing.old_name {
        uses.other.get_or_insert_with(|| passing.old_name.clone());
    }
    match &uses.other {
        Some(other) if uses.is_shared => Err(error!(
            InvalidArgument,
            "{} and {} share the axis {}, which would no longer be the same in both",
            Quoted(&uses.first.1),
            Quoted(other),
            Quoted(axis)
        )),
        _ => Ok(()),
    }
}
