//! Keyword arguments, which have the names of the command's options.

use std::collections::BTreeMap;
use std::str::FromStr;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use tensorwire::{DecodeOptions, EncodeOptions, Limits, OpenOptions, SaveOptions};

use crate::errors::OrRaise;

type Keywords<'k, 'py> = Option<&'k Bound<'py, PyDict>>;

/// Calls `take` with each that is not a limit and not `None`; that gives false for an unknown one.
fn each(
    keywords: Keywords<'_, '_>,
    mut take: impl FnMut(&str, &Bound<'_, PyAny>) -> PyResult<bool>,
) -> PyResult<Limits> {
    let mut limits = Limits::new();
    for (key, value) in keywords.into_iter().flatten().filter(|(_, value)| !value.is_none()) {
        limits = match key.extract::<String>()?.as_str() {
            "max_tensor_bytes" => limits.tensor_bytes(value.extract()?),
            "max_header_bytes" => limits.header_bytes(value.extract()?),
            "max_rank" => limits.rank(value.extract()?),
            "max_expansion_bytes" => limits.expansion_bytes(value.extract()?),
            "max_tensors" => limits.tensors(value.extract()?),
            "max_input_bytes" => limits.input_bytes(value.extract()?),
            key if take(key, &value)? => limits,
            key => {
                return Err(PyTypeError::new_err(format!("unexpected keyword argument {key:?}")));
            }
        };
    }
    Ok(limits)
}

pub fn named<T: FromStr<Err = tensorwire::Error>>(value: &Bound<'_, PyAny>) -> PyResult<T> {
    value.extract::<String>()?.parse().or_raise()
}

/// One name or index, or several.
fn texts(value: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
    match value.try_iter().ok().filter(|_| !value.is_instance_of::<PyString>()) {
        Some(each) => each.map(|one| Ok(one?.str()?.to_string())).collect(),
        None => Ok(vec![value.str()?.to_string()]),
    }
}

/// Applies a builder's method in place.
fn set<B: Default>(builder: &mut B, change: impl FnOnce(B) -> PyResult<B>) -> PyResult<bool> {
    *builder = change(std::mem::take(builder))?;
    Ok(true)
}

pub fn reading(keywords: Keywords<'_, '_>) -> PyResult<(OpenOptions, DecodeOptions)> {
    let (mut open, mut decode) = (OpenOptions::new(), DecodeOptions::new());
    let limits = each(keywords, |key, value| match key {
        "format" => set(&mut open, |open| Ok(open.format(named(value)?))),
        "follow_links" => set(&mut open, |open| Ok(open.follow_links(value.is_truthy()?))),
        #[allow(unsafe_code)]
        // SAFETY: the package's documentation makes that the promise of whoever passes `map=True`.
        "map" => set(&mut open, |open| Ok(unsafe { open.map(value.is_truthy()?) })),
        "select" => set(&mut decode, |decode| Ok(decode.select(texts(value)?))),
        "match" => set(&mut decode, |decode| Ok(decode.matching(texts(value)?))),
        "exclude" => set(&mut decode, |decode| Ok(decode.excluding(texts(value)?))),
        "skip_unsupported" => {
            set(&mut decode, |decode| Ok(decode.skip_unsupported(value.is_truthy()?)))
        }
        "ragged" => set(&mut decode, |decode| Ok(decode.ragged(value.is_truthy()?))),
        "media_tags" => set(&mut decode, |decode| Ok(decode.media_tags(named(value)?))),
        _ => Ok(false),
    })?;
    let decode = decode.limits(limits);
    Ok((open.decode(decode.clone()), decode))
}

pub fn writing(keywords: Keywords<'_, '_>) -> PyResult<(SaveOptions, EncodeOptions)> {
    let (mut save, mut encode) = (SaveOptions::new(), EncodeOptions::new());
    let limits = each(keywords, |key, value| match key {
        "format" => set(&mut save, |save| Ok(save.format(named(value)?))),
        "sync" => set(&mut save, |save| Ok(save.sync(value.is_truthy()?))),
        "max_shard_size" => set(&mut save, |save| Ok(save.max_shard_size(value.extract()?))),
        "metadata" => set(&mut encode, |encode| {
            Ok(value
                .extract::<BTreeMap<String, String>>()?
                .into_iter()
                .fold(encode, |encode, (key, value)| encode.metadata(key, value)))
        }),
        "rows" => set(&mut encode, |encode| Ok(encode.rows(named(value)?))),
        "columns" => set(&mut encode, |encode| Ok(encode.columns(named(value)?))),
        "label_columns" => set(&mut encode, |encode| Ok(encode.label_columns(value.is_truthy()?))),
        "batch_bytes" => set(&mut encode, |encode| Ok(encode.batch_bytes(value.extract()?))),
        "compression" => set(&mut encode, |encode| Ok(encode.compression(named(value)?))),
        "on_duplicate" => set(&mut encode, |encode| Ok(encode.on_duplicate(named(value)?))),
        "media_tags" => set(&mut encode, |encode| Ok(encode.media_tags(named(value)?))),
        _ => Ok(false),
    })?;
    let encode = encode.limits(limits);
    Ok((save.encode(encode.clone()), encode))
}
