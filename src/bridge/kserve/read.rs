//! From a body to its tensors.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::{BINARY_DATA_SIZE, DATATYPES, DTYPE_PARAMETER, Message, Part, Shared, is_shared};
use crate::base::{Limits, Quoted, Result, Storage, WarningKind, error, push, truncated};
use crate::bridge::json::lexer::{Lexer, check_text};
use crate::bridge::json::read::{elements, shape};
use crate::bridge::readable::{Builder, Fields};
use crate::bridge::repeated::repeated;
use crate::codec::{Container, Input, Listing, Member, Reading, no_member};
use crate::dtype::DType;
use crate::lazy::LazyTensor;
use crate::tensor::elements::{Elements, ElementsBuilder, RawElement};
use crate::tensor::{Entry, Tensor};

/// A value of JSON takes many times its text in memory.
const BYTES_A_PARSED_BYTE: usize = 16;

struct Parsed {
    is_response: bool,
    fields: Map<String, Value>,
    tensors: Vec<Described>,
}

#[derive(Default)]
struct Described {
    name: Option<String>,
    datatype: Option<String>,
    shape: Option<Vec<usize>>,
    parameters: Map<String, Value>,
    /// The keys that the protocol doesn't have, and that its servers ignore.
    unknown_keys: Vec<String>,
    /// Where `data` starts, and its elements if they could be made on the way.
    data: Option<(usize, Option<Builder>)>,
    /// The start and the length of its binary part.
    payload: Option<(usize, usize)>,
}

pub(super) fn open<'a>(input: Input<'a>, reading: &mut Reading) -> Result<Container<'a>> {
    let body = input.into_rest()?.hold()?;
    let mut parsed =
        parse(body.bytes(), None, &reading.options.limits, reading.options.selection.takes_all())?;
    let own = parsed
        .tensors
        .iter()
        .flat_map(|tensor| tensor.parameters.keys().chain(&tensor.unknown_keys))
        .filter(|key| *key != DTYPE_PARAMETER);
    reading.warnings.add_about(WarningKind::InputMetadataLeftOut, parsed.fields.keys().chain(own));
    let members =
        parsed.tensors.iter().map(|tensor| Member::tensor(tensor.name.as_deref())).collect();
    Ok(Container::new(Listing::new(members, move |index, reading| {
        parsed.tensors.get_mut(index).ok_or_else(no_member)?.tensor(&body, &reading.options.limits)
    })))
}

pub(super) fn message<'a>(
    body: Storage<'a>,
    header_len: Option<usize>,
    limits: &Limits,
    is_asked_shared: impl Fn(&str) -> bool,
) -> Result<Message<'a>> {
    limits.check_input(body.len() as u64)?;
    let Parsed { is_response, fields, tensors } = parse(body.bytes(), header_len, limits, true)?;
    limits.check_count(tensors.len())?;
    let mut message = Message { is_response, fields, parts: Vec::new(), shared: Vec::new() };
    for (index, mut own) in tensors.into_iter().enumerate() {
        let has_elements = own.data.is_some() || own.payload.is_some();
        if !has_elements
            && (is_shared(&own.parameters) || own.name.as_deref().is_some_and(&is_asked_shared))
        {
            let Described { name, datatype, shape, parameters, .. } = own;
            message.shared.push((
                index,
                Shared::new(
                    name.unwrap_or_default(),
                    datatype.unwrap_or_default(),
                    shape.unwrap_or_default(),
                    parameters,
                ),
            ));
        } else {
            let part = own.part(&body, limits);
            message.parts.push(part.map_err(|error| error.in_tensor(index, own.name.as_deref()))?);
        }
    }
    Ok(message)
}

pub(super) fn part<'a>(
    datatype: &str,
    shape: Vec<usize>,
    parameters: Map<String, Value>,
    payload: &Storage<'a>,
    limits: &Limits,
) -> Result<Part<'a>> {
    let (datatype, shape) = (Some(datatype.into()), Some(shape));
    Described {
        datatype,
        shape,
        parameters,
        payload: Some((0, payload.len())),
        ..Described::default()
    }
    .part(payload, limits)
}

/// With `is_eager`, every tensor is known to be wanted.
fn parse(
    body: &[u8],
    header_len: Option<usize>,
    limits: &Limits,
    is_eager: bool,
) -> Result<Parsed> {
    let json = header_len
        .map_or(Some(body), |len| body.get(..len))
        .ok_or_else(|| truncated(body.len(), header_len.unwrap_or(0)))?;
    let (mut lexer, mut parser) =
        (Lexer::new(json), Parser { limits: *limits, is_eager, header_bytes: 0 });
    let (mut fields, mut inputs, mut outputs) = (Map::new(), None, None);
    let mut keys = HashSet::new();
    lexer.object(|lexer, key| {
        parser.note_key(&mut keys, key.clone(), lexer)?;
        match key.as_ref() {
            "inputs" => inputs = Some(parser.tensors(lexer)?),
            // A request's outputs are only asked for, and a response has no inputs.
            "outputs" if inputs.is_none() => outputs = Some((*lexer, parser.tensors(lexer)?)),
            _ => _ = fields.insert(key.into(), parser.value(lexer)?),
        }
        Ok(())
    })?;
    let (is_response, mut tensors) = match (inputs, outputs) {
        (Some(inputs), asked) => {
            if let Some((mut lexer, _)) = asked {
                fields.insert("outputs".into(), parser.value(&mut lexer)?);
            }
            (false, inputs)
        }
        (None, Some((_, outputs))) => (true, outputs),
        (None, None) => {
            return Err(error!(Malformed, "the message has neither inputs nor outputs"));
        }
    };
    let payloads_len = tensors
        .iter()
        .filter_map(|tensor| tensor.payload)
        .fold(0usize, |all, (_, len)| all.saturating_add(len));
    let mut start = body
        .len()
        .checked_sub(payloads_len)
        .filter(|start| *start >= header_len.unwrap_or(lexer.position))
        .ok_or_else(|| truncated(body.len(), lexer.position.saturating_add(payloads_len)))?;
    let between = body.get(lexer.position..start).unwrap_or_default();
    if !between.trim_ascii().is_empty() || header_len.is_some_and(|len| len != start) {
        return Err(error!(Malformed, "bytes follow that no tensor states").at_byte(lexer.position));
    }
    // The binary parts are found from the end, so a line break after them would shift them all.
    let ends_in_space = payloads_len > 0 && body.last().is_some_and(u8::is_ascii_whitespace);
    if header_len.is_none() && !between.is_empty() && ends_in_space {
        let why =
            "there is white space before the binary parts or after them, and nothing tells which";
        return Err(error!(Malformed, "{why}; remove it").at_byte(lexer.position));
    }
    check_text(json.split_at(lexer.position).0)?;
    for (own_start, len) in tensors.iter_mut().filter_map(|tensor| tensor.payload.as_mut()) {
        *own_start = start;
        start += *len;
    }
    Ok(Parsed { is_response, fields, tensors })
}

struct Parser {
    limits: Limits,
    is_eager: bool,
    header_bytes: usize,
}

impl Parser {
    fn count(&mut self, bytes: usize) -> Result<()> {
        self.header_bytes = self.header_bytes.saturating_add(bytes);
        self.limits.check_tensor_list(self.header_bytes)
    }

    /// Refuses a key that is among `keys`, which are those that its object has had so far.
    fn note_key<'t>(
        &mut self,
        keys: &mut HashSet<Cow<'t, str>>,
        key: Cow<'t, str>,
        lexer: &Lexer<'_>,
    ) -> Result<()> {
        self.count(size_of::<String>() + key.len())?;
        keys.replace(key).map_or(Ok(()), |key| Err(lexer.located(repeated(&key))))
    }

    fn value(&mut self, lexer: &mut Lexer<'_>) -> Result<Value> {
        let (start, text) = (*lexer, lexer.skip()?);
        let growth = if text.starts_with(b"\"") { 1 } else { BYTES_A_PARSED_BYTE };
        self.count(size_of::<Value>() + text.len().saturating_mul(growth))?;
        serde_json::from_slice(text)
            .map_err(|cause| start.located(error!(Malformed, "the value is wrong: {cause}")))
    }

    fn tensors(&mut self, lexer: &mut Lexer<'_>) -> Result<Vec<Described>> {
        let mut tensors = Vec::new();
        if !lexer.null() {
            lexer.list(|lexer| {
                let tensor =
                    self.tensor(lexer).map_err(|error| error.in_tensor(tensors.len(), None))?;
                push(&mut tensors, tensor)
            })?;
        }
        Ok(tensors)
    }

    fn tensor(&mut self, lexer: &mut Lexer<'_>) -> Result<Described> {
        self.count(size_of::<Described>())?;
        let (mut tensor, mut keys) = (Described::default(), HashSet::new());
        lexer.object(|lexer, key| {
            self.note_key(&mut keys, key.clone(), lexer)?;
            match key.as_ref() {
                _ if lexer.null() => {}
                "name" => tensor.name = Some(lexer.string()?.into()),
                "datatype" => tensor.datatype = Some(lexer.string()?.into()),
                "shape" => tensor.shape = Some(shape(lexer)?),
                "parameters" => {
                    tensor.parameters = serde_json::from_value(self.value(lexer)?)
                        .map_err(|_| error!(Malformed, "its parameters are no object"))?
                }
                "data" => {
                    let start = lexer.position;
                    let elements = match tensor.dtype() {
                        Ok(dtype) if self.is_eager => Some(elements(lexer, dtype, self.limits)?),
                        _ => lexer.skip().map(|_| None)?,
                    };
                    tensor.data = Some((start, elements));
                }
                _ => {
                    lexer.skip()?;
                    tensor.unknown_keys.push(key.into());
                }
            }
            Ok(())
        })?;
        self.count(tensor.name.as_ref().map_or(0, String::len))?;
        if let Some(size) = tensor.parameters.remove(BINARY_DATA_SIZE) {
            let size = size.as_u64().and_then(|size| size.try_into().ok());
            tensor.payload = Some((
                0,
                size.ok_or_else(|| error!(Malformed, "its {BINARY_DATA_SIZE} is no size"))?,
            ));
        }
        Ok(tensor)
    }
}

impl Described {
    fn dtype(&self) -> Result<DType> {
        let datatype =
            self.datatype.as_deref().ok_or_else(|| error!(Malformed, "it has no datatype"))?;
        DType::with_code(&datatype, DATATYPES).ok_or_else(|| {
            error!(Unsupported, "the datatype {} is not supported", Quoted(datatype))
        })
    }

    fn part<'a>(&mut self, body: &Storage<'a>, limits: &Limits) -> Result<Part<'a>> {
        let tensor = self.tensor(body, limits)?.load()?;
        let parameters = std::mem::take(&mut self.parameters);
        Ok(Part { tensor, parameters, is_binary: self.payload.is_some() })
    }

    fn tensor<'a>(&mut self, body: &Storage<'a>, limits: &Limits) -> Result<LazyTensor<'a>> {
        let (dtype, shape) =
            (self.dtype()?, self.shape.take().ok_or_else(|| error!(Malformed, "it has no shape"))?);
        let fields = |shape| Fields { name: self.name.clone(), shape, ..Fields::default() };
        let entry = fields(None).entry(dtype, &shape)?;
        limits.check_layout(&entry.layout)?;
        let mut tensor = match (self.data.take(), self.payload) {
            (Some((_, Some(elements))), None) => elements.finish(fields(Some(shape)))?,
            (Some((position, None)), None) => {
                let mut lexer = Lexer::new(body.bytes());
                lexer.position = position;
                elements(&mut lexer, dtype, *limits)?.finish(fields(Some(shape)))?
            }
            (None, Some((start, len))) if dtype.width().is_none() => limits
                .check_tensor(len)
                .and_then(|()| strings(body.clone().slice(start, len)?.bytes(), entry))?
                .into(),
            (None, Some((start, len))) if len == entry.layout.byte_len() => {
                LazyTensor::stored(entry, body.clone().slice(start, len)?.into())?
            }
            (None, Some((_, len))) => {
                return Err(error!(
                    Malformed,
                    "{dtype} {shape:?} takes {} bytes, not {len}",
                    entry.layout.byte_len()
                ));
            }
            (None, None) if entry.layout.element_count() == 0 => {
                Builder::new(dtype, *limits, false).finish(fields(Some(shape)))?
            }
            _ => return Err(error!(Malformed, "it needs either data or a {BINARY_DATA_SIZE}")),
        };
        if self.parameters.remove(DTYPE_PARAMETER).is_some_and(|stated| stated == "binary")
            && dtype == DType::String
        {
            tensor.entry_mut().dtype = DType::Binary;
        }
        Ok(tensor)
    }
}

/// Each element follows its length. They are strings if all are UTF-8.
fn strings(mut payload: &[u8], mut entry: Entry) -> Result<Tensor<'static>> {
    let mut elements = ElementsBuilder::new(false);
    for position in 0..entry.layout.element_count() {
        let element = payload
            .split_first_chunk()
            .and_then(|(len, rest)| rest.split_at_checked(u32::from_le_bytes(*len) as usize));
        let (element, rest) = element.ok_or_else(|| {
            error!(Malformed, "the element runs past its binary part")
                .at_element(entry.layout.index_of(position))
        })?;
        entry.dtype = if str::from_utf8(element).is_ok() { entry.dtype } else { DType::Binary };
        elements.push(RawElement::untagged(element))?;
        payload = rest;
    }
    if !payload.is_empty() {
        return Err(error!(
            Malformed,
            "its binary part has {} bytes after the last element",
            payload.len()
        ));
    }
    Tensor::from_parts(entry, Elements::Variable(Arc::new(elements.finish())))
}
