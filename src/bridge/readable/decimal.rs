//! What only a decimal's own digits tell, and the f64 nearest to it doesn't.

use std::cmp::Ordering;

/// The power of ten of the first significant digit, and the significant digits; none for zero.
fn significant(text: &str) -> (i64, String) {
    let (mantissa, exponent) = text
        .trim_start_matches(['-', '+'])
        .split_once(['e', 'E'])
        .unwrap_or((text.trim_start_matches(['-', '+']), "0"));
    let exponent = exponent.parse::<i64>().unwrap_or(if exponent.starts_with('-') {
        i64::MIN
    } else {
        i64::MAX
    });
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = format!("{whole}{fraction}");
    let digits = all.trim_start_matches('0');
    (
        exponent.saturating_add(digits.len() as i64 - fraction.len() as i64 - 1),
        digits.trim_end_matches('0').into(),
    )
}

/// An f64 that rounds to any narrower float as the decimal itself would. `nearest` does so already,
/// unless it has landed on a tie.
pub(super) fn off_the_tie(text: &[u8], nearest: f64) -> f64 {
    /// More than a tie between two f32 has.
    const DIGITS: usize = 160;
    let nudged = |step: i64| f64::from_bits(nearest.to_bits().wrapping_add_signed(step));
    match significant(&String::from_utf8_lossy(text))
        .cmp(&significant(&format!("{nearest:.DIGITS$e}")))
    {
        Ordering::Less => nudged(-1),
        Ordering::Equal => nearest,
        Ordering::Greater => nudged(1),
    }
}

/// The decimal's value, if that is an integer, such as `1.0` or `1e3`.
pub(super) fn integer(text: &[u8]) -> Option<i128> {
    let text = str::from_utf8(text).ok()?;
    let (power, digits) = significant(text);
    if digits.is_empty() {
        return Some(0);
    }
    let zeros = u32::try_from(power.checked_sub(digits.len() as i64 - 1)?).ok()?;
    let magnitude = digits.parse::<i128>().ok()?.checked_mul(10i128.checked_pow(zeros)?)?;
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}
