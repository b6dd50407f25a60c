//! The values that options take.

use std::ffi::OsStr;
use std::fmt::Display;
use std::str::FromStr;

use bytesize::ByteSize;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use tensorwire::bridge::flatbuffer_bundle::SCHEMAS;
use tensorwire::{DType, Format};

pub fn one_of<T>(all: &[T]) -> impl TypedValueParser<Value = T> + use<T>
where
    T: Display + FromStr<Err = tensorwire::Error> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(all.iter().map(ToString::to_string)).try_map(|name| name.parse::<T>())
}

/// With or without its extension.
pub fn schema() -> impl TypedValueParser<Value = (&'static str, &'static str)> {
    let names = SCHEMAS
        .iter()
        .map(|(name, _)| PossibleValue::new(name).alias(name.trim_end_matches(".fbs")));
    PossibleValuesParser::new(names).try_map(|given| {
        SCHEMAS
            .iter()
            .copied()
            .find(|(name, _)| name.starts_with(&given.to_lowercase()))
            .ok_or("unknown schema")
    })
}

/// It offers the short names, and takes all that the library does.
#[derive(Clone)]
pub struct DTypeParser;

impl TypedValueParser for DTypeParser {
    type Value = DType;

    fn parse_ref(
        &self,
        command: &clap::Command,
        arg: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<DType, clap::Error> {
        DType::from_str.parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(DType::ALL.iter().map(|dtype| PossibleValue::new(dtype.name()))))
    }
}

pub fn size(text: &str) -> Result<u64, &'static str> {
    ByteSize::from_str(text.trim())
        .map(|size| size.as_u64())
        .map_err(|_| "it is no size such as 1000, 64MB or 8GiB")
}

pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(left, right)| (left.into(), right.into())).ok_or("it has no =")
}

pub fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|value| (0.0..f64::INFINITY).contains(value))
        .ok_or("it must be a finite number, and not negative")
}

/// The entries of a list as Python prints it, or as it is typed without brackets.
pub fn entries(text: &str) -> impl Iterator<Item = &str> {
    let text = text.trim().trim_start_matches(['[', '(']).trim_end_matches([']', ')']).trim();
    text.split_terminator(',').map(str::trim)
}

pub fn sizes(text: &str) -> Result<Box<[isize]>, std::num::ParseIntError> {
    entries(text).map(str::parse).collect()
}

/// Every format, with its extensions.
pub fn format_list() -> String {
    let entry = |format: &Format| match format.extensions() {
        [] => format.to_string(),
        extensions => format!("{format} (.{})", extensions.join(", .")),
    };
    Format::ALL.iter().map(entry).collect::<Vec<_>>().join(", ")
}
