//! The axis along which each tensor is joined, unstacked, fused or split.

use super::matches_nothing;
use super::passing::Passing;
use crate::base::{Quoted, Result, error};
use crate::codec::Globs;
use crate::ops::NameOrNumber::{self, Name, Number};
use crate::ops::changes::AxisRule;
use crate::ops::name_or_number::from_start;
use crate::tensor::Outgoing;

pub(super) struct Axes<'c> {
    rules: &'c [AxisRule],
    /// The glob of each rule, or `*` for a rule that has none.
    globs: Globs,
    has_fitted: Vec<bool>,
}

impl<'c> Axes<'c> {
    pub fn new(rules: &'c [AxisRule]) -> Result<Self> {
        let globs =
            Vec::from_iter(rules.iter().map(|rule| rule.glob.clone().unwrap_or("*".into())));
        Ok(Self { rules, globs: Globs::new(&globs)?, has_fitted: vec![false; rules.len()] })
    }

    /// One of the tensor's axes, unless no rule fits it.
    pub fn existing(&mut self, passing: &Passing<'_>) -> Result<Option<usize>> {
        let tensor = &passing.tensor;
        let has_axis = |name: &str| tensor.entry().axes_named(name).next().is_some();
        let axis = self.first_that_fits(passing, has_axis).map(|axis| axis.axis_of(tensor));
        axis.transpose().map_err(|error| passing.locate(error))
    }

    /// The place of a new axis, with its name if the rule gives one. A named axis goes first, as in xarray, and is not
    /// given to a coordinate.
    pub fn new_axis(&mut self, passing: &Passing<'_>) -> Result<Option<(usize, Option<&'c str>)>> {
        let tensor = &passing.tensor;
        let axis =
            self.first_that_fits(passing, |_| !passing.is_coordinate()).map(|axis| match axis {
                Name(name) if tensor.entry().axes_named(name).next().is_some() => Err(error!(
                    InvalidArgument,
                    "it has an axis {} already, so it can only be concatenated along that",
                    Quoted(name)
                )),
                Name(name) => Ok((0, Some(name.as_str()))),
                Number(number) => from_start(*number, tensor.rank() + 1).map(|axis| (axis, None)),
            });
        axis.transpose().map_err(|error| passing.locate(error))
    }

    /// A rule that fits nothing is likely a mistake.
    pub fn check_fitted(&self) -> Result<()> {
        match self.rules.iter().zip(&self.has_fitted).find(|(_, has_fitted)| !**has_fitted) {
            Some((AxisRule { axis: Name(name), .. }, _)) => Err(error!(
                InvalidArgument,
                "no tensor that it is meant for has an axis {}",
                Quoted(name)
            )),
            Some((AxisRule { glob: Some(glob), .. }, _)) => Err(matches_nothing(glob)),
            _ => Ok(()),
        }
    }

    /// A glob may match the old name or the new one. Without any rule, the axis is the first.
    fn first_that_fits(
        &mut self,
        passing: &Passing<'_>,
        takes_name: impl Fn(&str) -> bool,
    ) -> Option<&'c NameOrNumber> {
        if self.rules.is_empty() {
            return Some(&Number(0));
        }
        let matching = Vec::from_iter(
            self.globs.matching(&passing.old_name).chain(self.globs.matching(passing.name())),
        );
        let mut first = None;
        for (index, rule) in self.rules.iter().enumerate() {
            let has_axis = if let Name(name) = &rule.axis { takes_name(name) } else { true };
            if has_axis && (rule.glob.is_none() || matching.contains(&index)) {
                self.has_fitted[index] = true;
                first = first.or(Some(&rule.axis));
            }
        }
        first
    }
}
