//! The values that options take, from text.

use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;

use crate::base::{Error, Quoted, Result, error};

pub(super) fn wrong(text: &str, what: &str) -> Error {
    error!(InvalidArgument, "{} is not {what}", Quoted(text))
}

/// A flag that is named with no value is on.
pub(super) fn flag(text: &str) -> Result<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "" | "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err(wrong(text, "true or false")),
    }
}

pub(super) fn size(text: &str) -> Result<u64> {
    let size =
        text.trim().parse().or_else(|_| ByteSize::from_str(text.trim()).map(|size| size.as_u64()));
    size.map_err(|_| wrong(text, "a size such as 1000, 64MB or 8GiB"))
}

/// A timeout as users type it, such as `30` or `0.5s`. It is cut to a year, so that it overflows no clock.
///
/// ```
/// use tensorwire::options::parse_seconds;
///
/// assert_eq!(parse_seconds("0.5s")?.as_millis(), 500);
/// assert!(parse_seconds("0").is_err() && parse_seconds("5ms").is_err());
/// # Ok::<(), tensorwire::Error>(())
/// ```
///
/// # Errors
///
/// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if it is no positive number.
pub fn parse_seconds(text: &str) -> Result<Duration> {
    const YEAR: f64 = 365.0 * 24.0 * 3600.0;
    match text.trim().trim_end_matches('s').parse::<f64>() {
        Ok(seconds) if seconds > 0.0 => Ok(Duration::from_secs_f64(seconds.min(YEAR))),
        _ => Err(error!(InvalidArgument, "it must be a positive number of seconds")),
    }
}

pub(super) fn number<T: FromStr>(text: &str) -> Result<T> {
    text.trim().parse().map_err(|_| wrong(text, "a whole number in range"))
}

/// `KEY=VALUE`. A key that holds `=` stands in quotes.
pub(super) fn pair(text: &str) -> Result<(&str, &str)> {
    let with_quotes = quoted(text).and_then(|(key, rest)| Some((key, rest.strip_prefix('=')?)));
    with_quotes.or(text.split_once('=')).ok_or_else(|| wrong(text, "a pair: it has no ="))
}

/// What stands in single or double quotes at the start of a text, and what follows them.
pub(super) fn quoted(text: &str) -> Option<(&str, &str)> {
    let quote = text.chars().next().filter(|first| matches!(first, '"' | '\''))?;
    text[1..].split_once(quote)
}

pub(super) fn tolerance(text: &str) -> Result<f64> {
    let value = text.trim().parse().ok().filter(|value| (0.0..f64::INFINITY).contains(value));
    value.ok_or_else(|| wrong(text, "a finite number of 0 or more"))
}

/// Parses a list such as `q:64,k:16,v`.
pub(super) fn sized_names(text: &str) -> Result<Vec<(&str, Option<usize>)>> {
    let sized = |entry| match str::rsplit_once(entry, ':') {
        Some((name, size)) => number(size).map(|size| (name.trim(), Some(size))),
        None => Ok((entry.trim(), None)),
    };
    text.split(',').map(sized).collect()
}

pub(super) fn threads(text: &str) -> Result<usize> {
    text.trim()
        .parse()
        .ok()
        .filter(|count| *count > 0)
        .ok_or_else(|| wrong(text, "a number of threads, which is at least 1"))
}

pub(super) fn memory(text: &str) -> Result<usize> {
    let bytes =
        Some(crate::base::to_usize(size(text)?)).filter(|bytes| *bytes >= crate::base::MIN_MEMORY);
    bytes.ok_or_else(|| wrong(text, "a size of memory, which is at least 16MiB"))
}
