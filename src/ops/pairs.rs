//! How two sets of tensors differ.

use std::collections::{HashMap, HashSet};

use super::{DiffOptions, Difference};
use crate::base::{Quoted, Result, push};
use crate::lazy::LazyTensor;

/// Compares two sets of tensors, such as two files, and gives the first difference, or
/// [all](DiffOptions::all). Tensors are paired by name if each has its own on both sides, and else
/// by position.
///
/// ```
/// use tensorwire::ops::diff_all;
/// use tensorwire::{DiffOptions, open};
///
/// let (a, b) = (open("samples/model.safetensors")?, open("samples/image.npy")?);
/// let differences = diff_all(a, b, &DiffOptions::new())?;
/// assert_eq!(differences[0].to_string(), "number of tensors: 2 and 1");
/// # Ok::<(), tensorwire::Error>(())
/// ```
///
/// # Errors
///
/// Those of either side, also after a difference, and of [`LazyTensor::diff_with`].
pub fn diff_all<'a, 'b>(
    a: impl IntoIterator<Item = Result<LazyTensor<'a>>>,
    b: impl IntoIterator<Item = Result<LazyTensor<'b>>>,
    options: &DiffOptions,
) -> Result<Vec<Difference>> {
    let (mut a, mut b) = (a.into_iter().fuse(), b.into_iter().fuse());
    let (first_of_a, is_named) = while_named(&mut a)?;
    let (first_of_b, is_named) = if is_named { while_named(&mut b)? } else { (Vec::new(), false) };
    let mut report = Report { options, differences: Vec::new() };
    if is_named {
        report.by_name(&first_of_a, &first_of_b)?;
    } else {
        report.by_position(
            first_of_a.into_iter().map(Ok).chain(a),
            first_of_b.into_iter().map(Ok).chain(b),
        )?;
    }
    report.differences.truncate(if options.all { usize::MAX } else { 1 });
    Ok(report.differences)
}

/// The tensors up to the first without a name of its own, and whether there is none such.
fn while_named<'a>(
    tensors: impl Iterator<Item = Result<LazyTensor<'a>>>,
) -> Result<(Vec<LazyTensor<'a>>, bool)> {
    let (mut taken, mut names) = (Vec::new(), HashSet::new());
    for tensor in tensors {
        let tensor = tensor?;
        let has_own_name = tensor.name().is_some_and(|name| names.insert(name.to_owned()));
        push(&mut taken, tensor)?;
        if !has_own_name {
            return Ok((taken, false));
        }
    }
    Ok((taken, true))
}

struct Report<'o> {
    options: &'o DiffOptions,
    differences: Vec<Difference>,
}

impl Report<'_> {
    fn by_name(&mut self, a: &[LazyTensor<'_>], b: &[LazyTensor<'_>]) -> Result<()> {
        let in_a: HashSet<_> = a.iter().map(LazyTensor::name).collect();
        let in_b: HashMap<_, _> = b.iter().map(LazyTensor::name).zip(0..).collect();
        for (at, tensor) in a.iter().enumerate().filter(|(_, one)| !in_b.contains_key(&one.name()))
        {
            self.lone(tensor, "the first side", [Some(at), None])?;
        }
        for (at, tensor) in b.iter().enumerate().filter(|(_, one)| !in_a.contains(&one.name())) {
            self.lone(tensor, "the second side", [None, Some(at)])?;
        }
        for (at, tensor) in a.iter().enumerate() {
            let Some(&other) = in_b.get(&tensor.name()) else { continue };
            self.compare(
                Quoted(tensor.name().unwrap_or_default()),
                tensor,
                &b[other],
                [at, other],
            )?;
        }
        Ok(())
    }

    fn lone(
        &mut self,
        tensor: &LazyTensor<'_>,
        side: &str,
        positions: [Option<usize>; 2],
    ) -> Result<()> {
        let side = tensor.origin().and_then(|origin| origin.file.as_deref()).unwrap_or(side);
        let name = Quoted(tensor.name().unwrap_or_default());
        let mut difference =
            Difference::described(format!("only {} has a tensor {name}", side.escape_debug()));
        (difference.name, difference.positions) = (tensor.name().map(Into::into), positions);
        self.differences.push(difference);
        check(tensor)
    }

    fn by_position<'a, 'b>(
        &mut self,
        mut a: impl Iterator<Item = Result<LazyTensor<'a>>>,
        mut b: impl Iterator<Item = Result<LazyTensor<'b>>>,
    ) -> Result<()> {
        let (mut in_a, mut in_b) = (0, 0);
        loop {
            let (a, b) = (a.next().transpose()?, b.next().transpose()?);
            match (&a, &b) {
                (Some(a), Some(b)) => self.compare(in_a, a, b, [in_a, in_b])?,
                (Some(a), None) => check(a)?,
                (None, Some(b)) => check(b)?,
                (None, None) => break,
            }
            (in_a, in_b) = (in_a + usize::from(a.is_some()), in_b + usize::from(b.is_some()));
        }
        if in_a != in_b {
            self.differences
                .insert(0, Difference::described(format!("number of tensors: {in_a} and {in_b}")));
        }
        Ok(())
    }

    fn compare(
        &mut self,
        label: impl std::fmt::Display,
        a: &LazyTensor<'_>,
        b: &LazyTensor<'_>,
        positions: [usize; 2],
    ) -> Result<()> {
        if self.options.all || self.differences.is_empty() {
            let Some(mut difference) = a.diff_with(b, self.options)? else { return Ok(()) };
            difference.description = format!("tensor {label}: {difference}");
            difference.positions = positions.map(Some);
            push(&mut self.differences, difference)?;
        }
        check(a).and_then(|()| check(b))
    }
}

/// A damaged input is an error, and not merely different.
fn check(tensor: &LazyTensor<'_>) -> Result<()> {
    tensor.verify()?;
    if tensor.is_slow_to_read() { Ok(()) } else { tensor.check().map(drop) }
}
