//! From tensors to a body.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Map, Value, json};

use super::{BINARY_DATA_SIZE, DATATYPES, DTYPE_PARAMETER, Message, SPEC, Shared};
use crate::base::{EncodeOptions, Result, WarningKind, error};
use crate::bridge::json::write::{data, put, quoted};
use crate::bridge::readable;
use crate::codec::{Output, names};
use crate::dtype::DType;
use crate::lazy::LazyTensor;
use crate::tensor::{Body, Outgoing, Part};

pub(super) fn request<'a>(
    tensors: &[LazyTensor<'a>],
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    let (tensors, none) =
        (names::without_duplicates(tensors, options, &mut out.warnings)?, Map::new());
    message(&Message::request([]), &tensors, std::iter::repeat((&none, false)), options, out)
        .map(drop)
}

/// `forms` has each tensor's parameters, and whether it is binary. Gives the length of the JSON.
pub(super) fn message<'f, 'a>(
    head: &Message<'_>,
    tensors: &[LazyTensor<'a>],
    forms: impl Iterator<Item = (&'f Map<String, Value>, bool)>,
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<usize> {
    let (key, start, mut payloads) =
        (if head.is_response { "outputs" } else { "inputs" }, out.len(), Vec::new());
    let fields: String = head
        .fields
        .iter()
        .filter(|(own, _)| *own != key)
        .map(|(key, value)| format!("{}:{value},", quoted(key)))
        .collect();
    write!(out, "{{{fields}\"{key}\":[")?;
    let (mut shared, mut count) = (head.shared.iter().peekable(), 0);
    let comma = |count: usize| if count == 0 { "" } else { "," };
    for (index, ((tensor, name), form)) in
        tensors.iter().zip(names::distinct(tensors, &[])).zip(forms).enumerate()
    {
        out.warnings.add_about(WarningKind::NameLeftOut, tensor.name().filter(|own| *own != name));
        while let Some((_, tensor)) = shared.next_if(|(place, _)| *place <= count) {
            write!(out, "{}{}", comma(count), object(tensor))?;
            count += 1;
        }
        out.write_all(comma(count).as_bytes())?;
        count += 1;
        payloads.extend(
            describe(tensor, &name, form, options, out)
                .map_err(|error| tensor.locate_refusal(index, error))?,
        );
    }
    for ((_, tensor), count) in shared.zip(count..) {
        write!(out, "{}{}", comma(count), object(tensor))?;
    }
    out.write_all(b"]}")?;
    let header_len = out.len() - start;
    payloads.into_iter().try_for_each(|payload| out.put(payload)).map(|()| header_len)
}

fn object(Shared { name, datatype, shape, parameters }: &Shared) -> Value {
    let described = [("name", json!(name)), ("datatype", json!(datatype)), ("shape", json!(shape))];
    described
        .into_iter()
        .chain((!parameters.is_empty()).then(|| ("parameters", json!(parameters))))
        .collect()
}

/// Writes a tensor's object, and gives its binary part.
fn describe<'a>(
    tensor: &LazyTensor<'a>,
    name: &str,
    (parameters, is_binary): (&Map<String, Value>, bool),
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<Option<Part<'a>>> {
    options.limits.check_expansion(tensor.layout().span(), tensor.layout().byte_len())?;
    let (dtype, mut parameters) = (tensor.dtype(), parameters.clone());
    let datatype = dtype.code_in(DATATYPES).ok_or_else(|| SPEC.no_such_dtype(dtype))?;
    let (payload, passes_for_text) =
        is_binary.then(|| payload(tensor, options)).transpose()?.unzip();
    parameters
        .extend(payload.as_ref().map(|payload| (BINARY_DATA_SIZE.into(), payload.len().into())));
    if dtype == DType::Binary && passes_for_text != Some(false) {
        parameters.insert(DTYPE_PARAMETER.into(), "binary".into());
    }
    let mut text = format!(
        "{{\"name\":{},\"shape\":{},\"datatype\":\"{datatype}\"",
        quoted(name),
        json!(tensor.shape())
    )
    .into_bytes();
    if !parameters.is_empty() {
        write!(text, ",\"parameters\":{}", Value::from(parameters))?;
    }
    if payload.is_none() {
        text.extend(b",\"data\":");
        let has_other_nan = AtomicBool::new(false);
        data(tensor, &[tensor.len()], true, &mut text, out, |element, text| {
            match readable::Value::of(dtype, element) {
                _ if dtype == DType::Binary => {
                    let own = str::from_utf8(element.data).map_err(|_| {
                        error!(
                            WouldLoseData,
                            "in JSON, BYTES must be UTF-8; only the binary form holds these"
                        )
                    })?;
                    Ok(text.write_all(quoted(own).as_bytes())?)
                }
                readable::Value::Text(bits) if dtype.is_float() && bits.starts_with("0x") => {
                    // Such a NaN gets only a warning, since any arithmetic can give one: x86 sets the sign of 0 / 0.
                    has_other_nan.store(true, Ordering::Relaxed);
                    Ok(text.write_all(b"NaN")?)
                }
                // Triton and Python spell NaN and the infinities bare.
                readable::Value::Text(word) if dtype.is_float() => {
                    Ok(text.write_all(word.as_bytes())?)
                }
                value => Ok(put(&value, text)?),
            }
        })?;
        out.warnings
            .add_about(WarningKind::NanBitsLeftOut, has_other_nan.into_inner().then_some(name));
    }
    text.push(b'}');
    out.write_all(&text)?;
    Ok(payload)
}

/// Gives a tensor's binary part, and whether a reader would take its binary elements for strings.
pub(super) fn payload<'a>(
    tensor: &LazyTensor<'a>,
    options: &EncodeOptions,
) -> Result<(Part<'a>, bool)> {
    let body = tensor.body(false, options)?;
    let passes_for_text = tensor.dtype() == DType::Binary
        && matches!(&body, Body::Variable(all) if all.iter().all(|one| str::from_utf8(one.data).is_ok()));
    Ok((part_of(body)?, passes_for_text))
}

fn part_of(body: Body<'_>) -> Result<Part<'_>> {
    match body {
        Body::Fixed(elements) => Ok(elements),
        Body::Variable(elements)
            if elements.iter().any(|element| u32::try_from(element.data.len()).is_err()) =>
        {
            Err(error!(LimitExceeded, "a BYTES element stops at 4 GiB"))
        }
        Body::Variable(elements) => Ok(Part::deferred(
            elements.content_len() + size_of::<u32>() * elements.count(),
            move |sink| {
                elements.iter().try_for_each(|element| {
                    sink.put(&(element.data.len() as u32).to_le_bytes())
                        .and_then(|()| sink.put(element.data))
                })
            },
        )),
    }
}
