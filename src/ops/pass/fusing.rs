//! Makes one tensor of several whose names differ in one part, as q, k and v, and the reverse.

use std::collections::BTreeMap;

use super::axes::Axes;
use super::passing::Passing;
use crate::base::{Error, Quoted, Result, Warnings, error};
use crate::ops::changes::{Fuse, Split};
use crate::ops::{Join, Joiner, Slice};

/// What stands before and after `part` in a name. It must be whole, between dots or slashes, and the last one counts.
pub(super) fn around<'n>(name: &'n str, part: &str) -> Option<(&'n str, &'n str)> {
    let is_edge = |beside: Option<char>| beside.is_none_or(|own| own == '.' || own == '/');
    (0..=name.len().checked_sub(part.len())?)
        .rev()
        .filter_map(|start| Some((name.get(..start)?, name.get(start..)?.strip_prefix(part)?)))
        .find(|(before, after)| is_edge(before.chars().last()) && is_edge(after.chars().next()))
}

fn no_axis(passing: &Passing<'_>) -> Error {
    passing.locate(error!(InvalidArgument, "none of the axes that are given fits it"))
}

/// The tensor's parts by the first rule that fits it, or else the tensor. It marks that rule in `has_fitted`.
pub(super) fn split<'a>(
    passing: Passing<'a>,
    rules: &[Split],
    has_fitted: &mut [bool],
    axes: &mut Axes<'_>,
) -> Result<Vec<Passing<'a>>> {
    let fitting = rules
        .iter()
        .zip(has_fitted)
        .find_map(|(rule, fits)| Some((rule, fits, around(passing.name(), &rule.old)?)));
    let Some((rule, has_fitted, (before, after))) = fitting else { return Ok(vec![passing]) };
    *has_fitted = true;
    let axis = axes.existing(&passing)?.ok_or_else(|| no_axis(&passing))?;
    let len = passing.tensor.shape()[axis];
    let stated = rule.parts.iter().filter_map(|(_, len)| *len).fold(0, usize::saturating_add);
    let open = rule.parts.iter().filter(|(_, len)| len.is_none()).count();
    let share = len
        .checked_sub(stated)
        .filter(|rest| if open == 0 { *rest == 0 } else { rest % open == 0 });
    let Some(share) = share.map(|rest| rest / open.max(1)) else {
        let error = error!(
            InvalidArgument,
            "its {len} can't be split into these {} parts",
            rule.parts.len()
        );
        return Err(passing.locate(error.at_axis(axis)));
    };
    let (mut parts, mut start) = (Vec::new(), 0);
    for (new, len) in &rule.parts {
        let end = start + len.unwrap_or(share) as isize;
        let part = passing.tensor.slice(&Slice::after(axis).range(start..end))?;
        parts.push(passing.with(part.with_name(format!("{before}{new}{after}"))));
        start = end;
    }
    Ok(parts)
}

pub(super) struct Fusing<'c, 'a> {
    rules: &'c [Fuse],
    has_fitted: Vec<bool>,
    /// The tensors that wait for the others, by their rule and by what stands around the part in their names.
    waiting: BTreeMap<(usize, String, String), Vec<Option<Passing<'a>>>>,
    warnings: Warnings,
}

impl<'c, 'a> Fusing<'c, 'a> {
    pub fn new(rules: &'c [Fuse]) -> Self {
        Self {
            rules,
            has_fitted: vec![false; rules.len()],
            waiting: BTreeMap::new(),
            warnings: Warnings::default(),
        }
    }

    /// Gives the tensor back if no rule fits it, and a fused one if it is the last that was missing.
    pub fn take(
        &mut self,
        passing: Passing<'a>,
        axes: &mut Axes<'_>,
    ) -> Result<Option<Passing<'a>>> {
        let fitting = self.rules.iter().enumerate().find_map(|(number, rule)| {
            let mut olds = rule.olds.iter().enumerate();
            olds.find_map(|(place, old)| Some((number, rule, place, around(passing.name(), old)?)))
        });
        let Some((number, rule, place, (before, after))) = fitting else {
            return Ok(Some(passing));
        };
        self.has_fitted[number] = true;
        let (name, key) =
            (format!("{before}{}{after}", rule.new), (number, before.to_owned(), after.to_owned()));
        let parts = self.waiting.entry(key.clone()).or_insert_with(|| vec![None; rule.olds.len()]);
        if parts[place].replace(passing.clone()).is_some() {
            return Err(passing.locate(error!(
                InvalidArgument,
                "it comes a second time before {} is whole",
                Quoted(&name)
            )));
        } else if parts.iter().any(Option::is_none) {
            return Ok(None);
        }
        let parts = Vec::from_iter(self.waiting.remove(&key).into_iter().flatten().flatten());
        let named = parts[0].with(parts[0].tensor.clone().with_name(&name));
        let axis = axes.existing(&named)?.ok_or_else(|| no_axis(&named))?;
        let tensors: Result<Vec<_>> = parts.iter().map(|part| part.to_join_with(&named)).collect();
        let fused = Joiner::join_all(&tensors?, Join::Concat, axis, &mut self.warnings)?;
        Ok(Some(named.with(fused.with_name(name))))
    }

    pub fn finish(self, must_all_fit: bool) -> Result<Warnings> {
        if let Some(((number, before, after), parts)) = self.waiting.first_key_value() {
            let name = |is_there: bool| {
                let mut olds = self.rules[*number].olds.iter().zip(parts);
                let old =
                    olds.find(|(_, part)| part.is_some() == is_there).map_or("", |(old, _)| old);
                Quoted(&format!("{before}{old}{after}")).to_string()
            };
            return Err(error!(
                InvalidArgument,
                "there is no {} to be fused with {}",
                name(false),
                name(true)
            ));
        }
        match self.rules.iter().zip(&self.has_fitted).find(|(_, has_fitted)| !**has_fitted) {
            Some((rule, _)) if must_all_fit => Err(super::matches_nothing(&rule.olds.join(","))),
            _ => Ok(self.warnings),
        }
    }
}
