//! A JSON number, in one pass over its digits.

use crate::bridge::readable::Token;

/// The powers of ten that an f64 holds exactly.
const POWERS_OF_TEN: [f64; 23] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16,
    1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
];

/// The number that `bytes` start with, and its length.
#[inline(always)]
pub(super) fn parse(bytes: &[u8]) -> Option<(Token<'_>, usize)> {
    let is_negative = bytes.first() == Some(&b'-');
    let (start, mut mantissa) = (usize::from(is_negative), 0);
    let point = digits(bytes, start, &mut mantissa);
    let has_fraction = bytes.get(point) == Some(&b'.');
    let mut end = if has_fraction { many_digits(bytes, point + 1, &mut mantissa) } else { point };
    let places = end.saturating_sub(point + 1);
    if point == start
        || (has_fraction && places == 0)
        || (point > start + 1 && bytes.get(start) == Some(&b'0'))
    {
        return None;
    }
    let is_short = point - start + places <= 19;
    let has_exponent = matches!(bytes.get(end), Some(b'e' | b'E'));
    if has_exponent {
        end = digits(
            bytes,
            end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-'))),
            &mut 0,
        );
    }
    let text = bytes.get(..end)?;
    // Only a float tells -0 from 0.
    if !has_fraction && !has_exponent && text != b"-0" {
        let integer = if is_short {
            Some(if is_negative { -i128::from(mantissa) } else { mantissa.into() })
        } else {
            str::from_utf8(text).ok()?.parse().ok()
        };
        if let Some(integer) =
            integer.filter(|integer: &i128| integer.unsigned_abs() <= u64::MAX.into())
        {
            return Some((Token::Integer(integer), end));
        }
    }
    let value = match POWERS_OF_TEN.get(places) {
        // One division of two exact numbers rounds once.
        Some(power) if is_short && !has_exponent && mantissa < 1 << 53 => f64::from_bits(
            (mantissa as i64 as f64 / power).to_bits() | u64::from(is_negative) << 63,
        ),
        _ => str::from_utf8(text).ok()?.parse().ok()?,
    };
    Some((Token::Float(value, Some(text)), end))
}

/// Adds the digits from `at` on to `value`, which wraps past 19, and gives their end.
#[inline(always)]
fn digits(bytes: &[u8], mut at: usize, value: &mut u64) -> usize {
    while let Some(digit) =
        bytes.get(at).map(|byte| byte.wrapping_sub(b'0')).filter(|digit| *digit < 10)
    {
        *value = value.wrapping_mul(10).wrapping_add(digit.into());
        at += 1;
    }
    at
}

/// As [`digits`], but up to eight without a branch on their number, which can't be predicted.
#[inline(always)]
fn many_digits(bytes: &[u8], at: usize, value: &mut u64) -> usize {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let Some(word) = bytes.get(at..).and_then(<[u8]>::first_chunk) else {
        return digits(bytes, at, value);
    };
    let word = u64::from_le_bytes(*word) ^ (EACH * u64::from(b'0'));
    let count = ((word | word.wrapping_add(EACH * 0x76)) & (EACH * 0x80)).trailing_zeros() / 8;
    let word = word.unbounded_shl(64 - 8 * count);
    let pairs = (word * 10 + (word >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    let all = (fours.wrapping_mul(10_000) + (fours >> 32)) & 0xffff_ffff;
    let scale = POWERS_OF_TEN.get(count as usize).map_or(0, |power| *power as i64 as u64);
    *value = value.wrapping_mul(scale).wrapping_add(all);
    digits(bytes, at + count as usize, value)
}

#[test]
fn many_digits_are_read_as_one_by_one() {
    for len in 0..22 {
        for (fill, end) in ["9", "0", "1234567890"].into_iter().zip([",1234567", ":é345678", "/"])
        {
            let text: String = fill.chars().cycle().take(len).chain(end.chars()).collect();
            let (mut fast, mut plain) = (7, 7);
            assert_eq!(
                many_digits(text.as_bytes(), 0, &mut fast),
                digits(text.as_bytes(), 0, &mut plain)
            );
            assert_eq!(fast, plain, "{text}");
        }
    }
}
