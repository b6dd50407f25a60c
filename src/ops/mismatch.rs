//! Finds the elements in which two tensors of one shape differ.

use std::cell::Cell;

use bytemuck::pod_read_unaligned;
use num_complex::{Complex32, Complex64};

use super::DiffOptions;
use super::stats::RUN_ELEMENTS;
use crate::base::{Job, Result, Workers, in_order};
use crate::dtype::DType;
use crate::kernels::measure::{self, Mismatch, Widener};
use crate::kernels::number::Real;
use crate::lazy::{LazyTensor, OwnCursor, Piece, pieces};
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

impl Found {
    /// Adds what a later run has, which starts at this position. `pair` gives its elements at an offset.
    fn add<'e>(
        &mut self,
        own: Mismatch,
        start: usize,
        pair: impl FnOnce(usize) -> Option<(RawElement<'e>, RawElement<'e>)>,
    ) {
        if self.elements.is_none() {
            self.elements = own.first.and_then(pair).map(|(a, b)| [a, b].map(KeptElement::of));
        }
        self.mismatch = std::mem::take(&mut self.mismatch).merged(own, start);
    }

    fn is_enough(&self, options: &DiffOptions) -> bool {
        self.elements.is_some() && !options.all
    }
}

pub(super) fn fixed_mismatch(
    a: &LazyTensor<'_>,
    b: &LazyTensor<'_>,
    options: &DiffOptions,
) -> Result<Found> {
    let common_cut = |position| {
        let cut = b.next_cut(a.next_cut(position)?)?;
        (a.next_cut(cut)? == cut).then_some(cut)
    };
    let (has_cuts, pieces) = pieces(0..a.len(), a.layout().width(), common_cut);
    let (mut all, is_enough) = (Found::default(), Cell::new(false));
    let bytes = a.place_bytes() + b.place_bytes();
    let jobs = pieces.take_while(|_| !is_enough.get()).map(|input| Ok(Job { bytes, input }));
    let new_worker = || {
        let mut sides = (Side::of(a), Side::of(b));
        // A fault past the first difference is no error, since one thread would not have come to it.
        move |piece| Ok(compare_piece(&mut sides.0, &mut sides.1, piece, options))
    };
    in_order(Workers::any_if(has_cuts), jobs, new_worker, |found| {
        if !is_enough.get() {
            let Found { mismatch, elements } = found?;
            all.elements = all.elements.take().or(elements);
            all.mismatch = std::mem::take(&mut all.mismatch).merged(mismatch, 0);
            is_enough.set(all.is_enough(options));
        }
        Ok(())
    })?;
    Ok(all)
}

/// One tensor, as one thread reads it.
struct Side<'t, 'a> {
    dtype: DType,
    width: usize,
    cursor: OwnCursor<'t, 'a>,
    spare: Vec<u8>,
}

impl<'t, 'a> Side<'t, 'a> {
    fn of(tensor: &'t LazyTensor<'a>) -> Self {
        let (dtype, width) = (tensor.dtype(), tensor.layout().width());
        Self { dtype, width, cursor: OwnCursor::new(tensor), spare: Vec::new() }
    }
}

fn compare_piece(
    left: &mut Side<'_, '_>,
    right: &mut Side<'_, '_>,
    Piece { elements, horizon }: Piece,
    options: &DiffOptions,
) -> Result<Found> {
    let (dtype, widths) = (left.dtype, [left.width, right.width]);
    let within = Widener::of(dtype).zip(Widener::of(right.dtype)).zip(options.tolerance);
    let mut found = Found::default();
    for start in elements.clone().step_by(RUN_ELEMENTS) {
        let len = RUN_ELEMENTS.min(elements.end - start);
        left.cursor.get()?.with_run(start..horizon, len, &mut left.spare, |a| {
            right.cursor.get()?.with_run(start..horizon, len, &mut right.spare, |b| {
                let mut pairs = a.chunks(widths[0]).zip(b.chunks(widths[1]));
                let own = match &within {
                    Some(((left, right), tolerance)) => {
                        measure::mismatch([(left, a), (right, b)], *tolerance)
                    }
                    None if a == b => Mismatch::default(),
                    None => Mismatch::among(
                        pairs.clone().map(|(a, b)| distance(dtype, a, b, options.tolerance)),
                    ),
                };
                let untagged = |(a, b)| (RawElement::untagged(a), RawElement::untagged(b));
                found.add(own, start, |at| pairs.nth(at).map(untagged));
                Ok(())
            })
        })?;
        if found.is_enough(options) {
            break;
        }
    }
    Ok(found)
}

pub(super) fn variable_mismatch(
    left: &LazyTensor<'_>,
    right: &LazyTensor<'_>,
    options: &DiffOptions,
) -> Result<Found> {
    let (mut found, mut start, len) = (Found::default(), 0, left.len());
    let (mut left, mut right) = (left.cursor()?, right.cursor()?);
    while start < len && !found.is_enough(options) {
        let (a, b) = (left.block(start..len)?, right.block(start..len)?);
        let pairs = || a.elements().zip(b.elements());
        let own = Mismatch::among(pairs().map(|(a, b)| (a != b).then_some(0.0)));
        found.add(own, start, |at| pairs().nth(at));
        start += a.len().min(b.len());
    }
    Ok(found)
}

/// How far apart two elements of one dtype are, if they differ. Only complex ones have a tolerance here.
fn distance(dtype: DType, a: &[u8], b: &[u8], tolerance: Option<[f64; 2]>) -> Option<f64> {
    if a == b {
        return None;
    } else if let Some(real) = Real::of(dtype) {
        return measure::excess(real.read(a), real.read(b), [0.0; 2]).or(Some(0.0));
    }
    let [a, b] = [a, b].map(|element| match dtype {
        DType::Complex64 => {
            let Complex32 { re, im } = pod_read_unaligned(element);
            Complex64::new(re.into(), im.into())
        }
        _ => pod_read_unaligned(element),
    });
    let distance = if a.is_finite() && b.is_finite() { (a - b).norm() } else { f64::INFINITY };
    let is_within = |[atol, rtol]: [f64; 2]| {
        a == b
            || (a.is_nan() && b.is_nan())
            || (b.is_finite() && distance <= atol + rtol * b.norm())
    };
    (!tolerance.is_some_and(is_within)).then_some(distance)
}
