//! How a cast takes the marks of missing values along.

use crate::base::{Remedy, Result, error};
use crate::dtype::DType;
use crate::kernels::number::{CastMode, Number, Real};
use crate::lazy::Marks;
use crate::tensor::Entry;
use crate::tensor::meaning::{MARK_KEYS, UNSIGNED, spell};

pub(super) struct CastMarks {
    pub marks: Marks,
    /// The new marks, which no value may become.
    pub reserved: Vec<u64>,
}

/// Spells the marks of `from` anew in `to`, which is its entry after the cast.
///
/// A mark is no value, so it is rounded in any mode. One past the range becomes NaN if there is that. If it has no place
/// at all, the cast refuses a missing element as it would any other.
pub(super) fn take_along(
    from: &Entry,
    to: &mut Entry,
    mode: CastMode,
) -> Result<Option<CastMarks>> {
    let meaning = from.meaning();
    let Some((source, target)) =
        Real::of(from.dtype).zip(Real::of(to.dtype)).filter(|_| !meaning.is_empty())
    else {
        return Ok(None);
    };
    if let Some(meant) = meaning.other_sign() {
        let error =
            error!(WouldLoseData, "{UNSIGNED} says that it is {meant}, which a cast would lose");
        return Err(error.with_remedy(Remedy::Unpack));
    }
    let new_mark = |bits: u64| {
        let as_nan = || target.cast(Number::Float(f64::NAN), CastMode::Exact);
        let saturated = || target.cast(source.value(bits), mode);
        target.cast(source.value(bits), CastMode::Round).or_else(as_nan).or_else(saturated)
    };
    for key in MARK_KEYS {
        let marks = meaning.marks_of(key)?.into_iter().filter_map(new_mark);
        let text = match &Vec::from_iter(marks.map(|bits| spell_as(to.dtype, target.value(bits))))[..]
        {
            [] => None,
            [only] => Some(only.clone()),
            several => Some(format!("[{}]", several.join(","))),
        };
        to.change_metadata([(key, text)]);
    }
    // It said nothing of the old dtype, and might of the new one.
    to.change_metadata([(UNSIGNED, None)]);
    let pairs =
        meaning.marks()?.into_iter().filter_map(|bits| Some((bits, new_mark(bits)?))).collect();
    let one = source.cast(Number::Integer(1), CastMode::Exact).unwrap_or(0);
    let (marks, reserved) = (
        Marks::new(pairs, [from, to].map(|entry| entry.layout.width()), one),
        to.meaning().marks()?,
    );
    Ok(marks.map(|marks| CastMarks { marks, reserved }))
}

fn spell_as(dtype: DType, value: Number) -> String {
    if dtype == DType::Bool { (value.as_f64() != 0.0).to_string() } else { spell(value) }
}
