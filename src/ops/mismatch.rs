//! Finds the elements in which two tensors of one shape differ.

use std::ops::ControlFlow::{Break, Continue};

use super::runs::measure_runs;
use crate::base::{Result, check_cancelled};
use crate::dtype::DType;
use crate::kernels::measure::{Mismatch, Numbers, surely_match};
use crate::lazy::LazyTensor;
use crate::tensor::ShownElement;
use crate::tensor::elements::RawElement;

#[derive(Default)]
pub(super) struct Found {
    pub mismatch: Mismatch,
    /// The first two that differ.
    pub elements: Option<[KeptElement; 2]>,
}

pub(super) struct KeptElement {
    tag: Vec<u8>,
    data: Vec<u8>,
}

impl KeptElement {
    fn of(element: RawElement<'_>) -> Self {
        Self { tag: element.tag.into(), data: element.data.into() }
    }

    pub fn shown(&self, dtype: DType) -> ShownElement<'_> {
        ShownElement { dtype, element: RawElement { tag: &self.tag, data: &self.data } }
    }
}

/// It stops at the first difference, unless it `counts_all`.
pub(super) fn mismatch(
    a: &LazyTensor<'_>,
    b: &LazyTensor<'_>,
    tolerance: Option<[f64; 2]>,
    counts_all: bool,
) -> Result<Found> {
    let Some((left, right)) = Numbers::of(a.dtype()).zip(Numbers::of(b.dtype())) else {
        return variable_mismatch(a, b, counts_all);
    };
    let up_to_first = |start, [a, b]: [&[u8]; 2]| {
        let sides = [(&left, a), (&right, b)];
        if surely_match(sides, tolerance) {
            return Continue(None);
        }
        let Some(first) = Mismatch::of(sides, tolerance, start).first else {
            return Continue(None);
        };
        let elements = sides.map(|(numbers, run)| {
            let data = run[(first - start) * numbers.width()..][..numbers.width()].into();
            KeptElement { tag: Vec::new(), data }
        });
        let mismatch = Mismatch { first: Some(first), ..Mismatch::default() };
        Break(Some(Found { mismatch, elements: Some(elements) }))
    };
    let mut found = Found::default();
    measure_runs((a, Some(b)), 0, up_to_first, |own| found = own.unwrap_or_default())?;
    // The norms take every element, so only tensors that differ pay for them.
    if counts_all && found.elements.is_some() {
        let measure = |start, [a, b]: [&[u8]; 2]| {
            Continue(Mismatch::of([(&left, a), (&right, b)], tolerance, start))
        };
        measure_runs((a, Some(b)), 0, measure, |own| found.mismatch = found.mismatch.merged(own))?;
    }
    Ok(found)
}

fn variable_mismatch(
    left: &LazyTensor<'_>,
    right: &LazyTensor<'_>,
    counts_all: bool,
) -> Result<Found> {
    let _entered = left.resources.or(&right.resources).enter();
    let (mut found, mut start, len) = (Found::default(), 0, left.len());
    let (mut left, mut right) = (left.cursor()?, right.cursor()?);
    while start < len && (counts_all || found.elements.is_none()) {
        check_cancelled()?;
        let (a, b) = (left.block(start..len)?, right.block(start..len)?);
        for (position, (a, b)) in (start..).zip(a.elements().zip(b.elements())) {
            if a != b {
                found.mismatch.first.get_or_insert(position);
                found.mismatch.count += 1;
                found.elements.get_or_insert_with(|| [a, b].map(KeptElement::of));
            }
        }
        start += a.len().min(b.len());
    }
    Ok(found)
}
