//! How a cast takes the marks of missing values along.

use crate::base::{Remedy, Result, error};
use crate::dtype::DType;
use crate::kernels::number::{CastMode, Number, Real};
use crate::lazy::Marks;
use crate::tensor::Entry;
use crate::tensor::meaning::{MARK_KEYS, UNSIGNED, as_list, spell};

/// Writes the marks of `from` into `to`, which is its entry after the cast, and gives their bits before and after.
///
/// A mark is no value, so it is rounded in any mode. One past the new range becomes NaN, if the dtype has that. A mark
/// that has no place at all is dropped, and the cast then refuses a missing element as it would any other.
pub(super) fn take_along(from: &Entry, to: &mut Entry, mode: CastMode) -> Result<Option<Marks>> {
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
        let text = as_list(marks.map(|bits| spell_as(to.dtype, target.value(bits))));
        to.change_metadata([(key, text)]);
    }
    // `_Unsigned` had no effect on the old dtype, but it might have one on the new.
    to.change_metadata([(UNSIGNED, None)]);
    let pairs =
        meaning.marks()?.into_iter().filter_map(|bits| Some((bits, new_mark(bits)?))).collect();
    Ok(Marks::new([from.dtype, to.dtype], pairs, to.meaning().marks()?))
}

fn spell_as(dtype: DType, value: Number) -> String {
    if dtype == DType::Bool { (value.as_f64() != 0.0).to_string() } else { spell(value) }
}
