//! From a lazy tensor to one line of JSON.

use std::io::{self, Write};

use super::string::{write_base64, write_quoted};
use crate::base::{Job, Result, Workers, in_order, index_of};
use crate::bridge::readable::Value;
use crate::codec::Output;
use crate::dtype::DType;
use crate::lazy::{BLOCK_BYTES, LazyTensor};
use crate::tensor::Outgoing;
use crate::tensor::elements::RawElement;

pub(super) fn tensor(tensor: &LazyTensor<'_>, out: &mut Output<'_, '_>) -> Result<()> {
    let mut text = b"{".to_vec();
    if let Some(name) = tensor.name() {
        write!(text, "\"name\":{},", quoted(name))?;
    }
    write!(
        text,
        "\"dtype\":\"{}\",\"shape\":{}",
        tensor.dtype(),
        serde_json::json!(tensor.shape())
    )?;
    if tensor.entry().has_dim_names() {
        let names: Vec<String> =
            tensor.dim_names().map(|name| name.map_or("null".into(), quoted)).collect();
        write!(text, ",\"dim_names\":[{}]", names.join(","))?;
    }
    if !tensor.metadata().is_empty() {
        let entries: Vec<String> = tensor
            .metadata()
            .iter()
            .map(|(key, value)| format!("{}:{}", quoted(key), quoted(value)))
            .collect();
        write!(text, ",\"metadata\":{{{}}}", entries.join(","))?;
    }
    text.extend(b",\"data\":");
    data(
        tensor,
        if tensor.is_empty() { &[0] } else { tensor.shape() },
        tensor.dtype() == DType::String,
        &mut text,
        out,
        |element, text| Ok(put(&Value::of(tensor.dtype(), element), text)?),
    )?;
    text.extend(b"}\n");
    Ok(out.write_all(&text)?)
}

/// Adds the elements to `text`, nested by `shape`, and passes that on whenever it is long. A long
/// element goes straight to `out`: as a string if `is_text`, and else in base64.
pub(in crate::bridge) fn data(
    tensor: &LazyTensor<'_>,
    shape: &[usize],
    is_text: bool,
    text: &mut Vec<u8>,
    out: &mut dyn Write,
    put: impl Fn(RawElement<'_>, &mut Vec<u8>) -> Result<()> + Sync,
) -> Result<()> {
    text.extend(shape.iter().map(|_| b'['));
    match tensor.dtype().width() {
        Some(width) => numbers(tensor, shape, width, &put, &mut |more| {
            text.extend(more);
            pass_on_if_long(text, out)
        })?,
        None => {
            let mut nesting = Nesting::at(0, shape);
            tensor.cursor()?.for_each(0..tensor.len(), |block| {
                block.elements().try_for_each(|element| {
                    nesting.start_element(text);
                    let is_short = element.data.len() <= BLOCK_BYTES;
                    if is_short || (is_text && str::from_utf8(element.data).is_err()) {
                        put(element, text)?;
                    } else {
                        out.write_all(&std::mem::take(text))?;
                        put_long(element, is_text, tensor.dtype(), out)?;
                    }
                    pass_on_if_long(text, out)
                })
            })?;
        }
    }
    text.extend(shape.iter().map(|_| b']'));
    Ok(())
}

fn pass_on_if_long(text: &mut Vec<u8>, out: &mut dyn Write) -> Result<()> {
    if text.len() >= BLOCK_BYTES {
        out.write_all(text)?;
        text.clear();
    }
    Ok(())
}

/// Spelling numbers takes far longer than reading them, so the caller reads, and threads spell.
fn numbers(
    tensor: &LazyTensor<'_>,
    shape: &[usize],
    width: usize,
    put: &(impl Fn(RawElement<'_>, &mut Vec<u8>) -> Result<()> + Sync),
    take: &mut dyn FnMut(Vec<u8>) -> Result<()>,
) -> Result<()> {
    const JOB_ELEMENTS: usize = 8 << 10;
    let bytes = JOB_ELEMENTS * (8 * width + 2 * shape.len());
    let (mut cursor, mut spare) = (tensor.cursor()?, Vec::new());
    let jobs = (0..tensor.len()).step_by(JOB_ELEMENTS).map(|start| {
        let job = |run: &[u8]| Ok(Job { bytes, input: (start, run.to_vec()) });
        cursor.with_run(start..tensor.len(), JOB_ELEMENTS, &mut spare, job)
    });
    let spell = |(start, run): (usize, Vec<u8>)| {
        let (mut nesting, mut text) =
            (Nesting::at(start, shape), Vec::with_capacity(3 * run.len()));
        for element in run.chunks_exact(width) {
            nesting.start_element(&mut text);
            put(RawElement::untagged(element), &mut text)?;
        }
        Ok(text)
    };
    in_order(Workers::Any, jobs, || &spell, take)
}

/// The brackets and commas between elements.
struct Nesting<'s> {
    shape: &'s [usize],
    /// The index of the element that was written last, if any was.
    index: Option<Vec<usize>>,
}

impl<'s> Nesting<'s> {
    fn at(position: usize, shape: &'s [usize]) -> Self {
        Self { shape, index: position.checked_sub(1).map(|last| index_of(shape, last)) }
    }

    #[inline]
    fn start_element(&mut self, text: &mut Vec<u8>) {
        let Some(index) = &mut self.index else {
            self.index = Some(vec![0; self.shape.len()]);
            return;
        };
        let mut ended = 0;
        for (at, len) in index.iter_mut().zip(self.shape).rev() {
            *at = if *at + 1 == *len { 0 } else { *at + 1 };
            if *at > 0 {
                break;
            }
            ended += 1;
        }
        text.extend(std::iter::repeat_n(b']', ended));
        text.push(b',');
        text.extend(std::iter::repeat_n(b'[', ended));
    }
}

fn put_long(
    element: RawElement<'_>,
    is_text: bool,
    dtype: DType,
    out: &mut dyn Write,
) -> io::Result<()> {
    if is_text {
        return write_quoted(&String::from_utf8_lossy(element.data), out);
    } else if !dtype.is_media() {
        return write_base64(element.data, out);
    }
    write!(out, "{{\"tag\":{},\"data\":", quoted(&String::from_utf8_lossy(element.tag)))?;
    write_base64(element.data, out)?;
    out.write_all(b"}")
}

pub(in crate::bridge) fn put(value: &Value<'_>, text: &mut Vec<u8>) -> io::Result<()> {
    match value {
        Value::Bool(value) => write!(text, "{value}"),
        Value::Integer(value) => Ok(serde_json::to_writer(text, value)?),
        Value::F32(value) => Ok(serde_json::to_writer(text, value)?),
        Value::F64(value) => Ok(serde_json::to_writer(text, value)?),
        Value::Text(value) => text.write_all(quoted(value).as_bytes()),
        Value::Media { tag, data } => {
            write!(text, "{{\"tag\":{},\"data\":\"{data}\"}}", quoted(tag))
        }
        Value::Complex(parts) => {
            parts.iter().zip(b"[,").try_for_each(|(part, before)| {
                text.write_all(&[*before]).and_then(|()| put(part, text))
            })?;
            text.write_all(b"]")
        }
    }
}

/// JSON itself lets through some characters that a terminal acts on.
pub(in crate::bridge) fn quoted(text: &str) -> String {
    let json = serde_json::Value::from(text).to_string();
    if !json.contains(is_unsafe) {
        return json;
    }
    json.chars()
        .map(|one| if is_unsafe(one) { format!("\\u{:04x}", u32::from(one)) } else { one.into() })
        .collect()
}

fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
