//! The values that options take, from text.

use std::str::FromStr;

use bytesize::ByteSize;

use crate::base::{Error, Quoted, Result, error};

fn wrong(text: &str, what: &str) -> Error {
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

pub(super) fn number<T: FromStr>(text: &str) -> Result<T> {
    text.trim().parse().map_err(|_| wrong(text, "a whole number in range"))
}

pub(super) fn pair(text: &str) -> Result<(&str, &str)> {
    text.split_once('=').ok_or_else(|| wrong(text, "a pair: it has no ="))
}

pub(super) fn tolerance(text: &str) -> Result<f64> {
    let value = text.trim().parse().ok().filter(|value| (0.0..f64::INFINITY).contains(value));
    value.ok_or_else(|| wrong(text, "a finite number of 0 or more"))
}

/// The entries of a list as Python prints it, or as it is typed without brackets.
pub(super) fn entries(text: &str) -> impl Iterator<Item = &str> {
    let text = text.trim().trim_start_matches(['[', '(']).trim_end_matches([']', ')']).trim();
    text.split_terminator(',').map(str::trim)
}

pub(super) fn sizes(text: &str) -> Result<Vec<isize>> {
    entries(text).map(number).collect()
}
