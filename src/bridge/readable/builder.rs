//! From values and lists, as they are parsed, straight to elements.

use std::borrow::Cow;
use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;

use super::nesting::Nesting;
use super::{decimal, part_of, plain_f32, plain_f64, usual_nan};
use crate::base::{Error, Limits, MediaTags, PerAxis, Quoted, Result, Storage, error, reserve};
use crate::dtype::{DType, Kind, Media};
use crate::kernels::number::{CastMode, Number, Real};
use crate::lazy::{BLOCK_BYTES, LazyTensor, Packed};
use crate::store::Spool;
use crate::tensor::elements::{RawElement, VariableElements, varint};
use crate::tensor::{Entry, Metadata, refuse_reserved};

pub(in crate::bridge) enum Token<'t> {
    Open,
    Close,
    Null,
    Bool(bool),
    Integer(i128),
    /// A float, with the decimal that it is nearest to if it came from one.
    Float(f64, Option<&'t [u8]>),
    Text(Cow<'t, str>),
    /// A long string that had escapes, and so could not be borrowed. It is UTF-8.
    LongText(Storage<'static>),
    Media {
        tag: Cow<'t, str>,
        data: Cow<'t, str>,
    },
}

impl Token<'_> {
    /// The value of an integer, however it is spelled: `2`, `2.0` or `2e0`.
    pub fn as_integer(&self) -> Option<i128> {
        match self {
            Self::Integer(value) => Some(*value),
            Self::Float(_, Some(text)) => decimal::integer(text),
            _ => None,
        }
    }
}

/// All of a tensor but its dtype and its data.
#[derive(Default)]
pub(in crate::bridge) struct Fields {
    pub name: Option<String>,
    pub shape: Option<Vec<usize>>,
    pub dim_names: Option<Vec<Option<String>>>,
    pub metadata: Metadata,
}

impl Fields {
    pub const KEYS: &[&str] = &["name", "dtype", "shape", "dim_names", "metadata", "data"];

    /// `shape` is the one that counts.
    pub fn entry(self, dtype: DType, shape: &[usize]) -> Result<Entry> {
        let as_malformed = |error: Error| error!(Malformed, "{}", error.reason());
        let mut entry = Entry::new(dtype, PerAxis::from(shape))?;
        if let Some(names) = self.dim_names {
            entry
                .set_dim_names(names.into_iter().map(Option::unwrap_or_default).collect())
                .map_err(as_malformed)?;
        }
        self.metadata.keys().try_for_each(|key| refuse_reserved(key)).map_err(as_malformed)?;
        entry.relabel(|labels| {
            labels.set_name(self.name.as_deref());
            labels.set_metadata(self.metadata.iter());
        });
        Ok(entry)
    }
}

pub(in crate::bridge) struct Builder {
    dtype: DType,
    real: Option<Real>,
    width: usize,
    nesting: Nesting,
    values: usize,
    /// Elements of variable length are packed as the compact format does it.
    buffer: Vec<u8>,
    /// Without a spool, all the elements stay in the buffer.
    spool: Option<Spool>,
    tensor_bytes: usize,
    limits: Limits,
}

impl Builder {
    pub fn new(dtype: DType, limits: Limits, may_spool: bool) -> Self {
        let (real, width) = (Real::of(part_of(dtype)), part_of(dtype).width().unwrap_or(0));
        let (nesting, values, buffer, tensor_bytes) = Default::default();
        Self {
            dtype,
            real,
            width,
            nesting,
            values,
            buffer,
            spool: may_spool.then(Spool::default),
            tensor_bytes,
            limits,
        }
    }

    #[inline(always)]
    pub fn push(&mut self, token: Token<'_>) -> Result<()> {
        let pushed = match token {
            Token::Open => self.nesting.open(),
            Token::Close => self.nesting.close(),
            _ => self.push_value(&token),
        };
        pushed.map_err(|error| self.located(error))
    }

    #[cold]
    fn located(&self, error: Error) -> Error {
        match self.nesting.index() {
            index if index.is_empty() || index.len() > 16 => error,
            index => error.at_element(index),
        }
    }

    #[inline(always)]
    fn push_value(&mut self, token: &Token<'_>) -> Result<()> {
        self.nesting.check_value()?;
        match self.real {
            Some(real) => {
                let bits = self.bits(real, token).ok_or_else(|| self.refusal(token))?;
                self.tensor_bytes += self.width;
                self.limits.check_tensor(self.tensor_bytes)?;
                reserve(&mut self.buffer, size_of::<u64>())?;
                self.buffer.extend_from_slice(&bits.to_le_bytes());
                self.buffer.truncate(self.buffer.len() - (size_of::<u64>() - self.width));
            }
            None => self.push_variable(token)?,
        }
        self.count(1)
    }

    /// Takes the elements that follow the last value in its list, in a loop that does nothing else.
    #[inline(always)]
    pub fn push_more<const WIDTH: usize>(
        &mut self,
        mut next: impl FnMut() -> Option<[u8; WIDTH]>,
    ) -> Result<()> {
        let room = self
            .nesting
            .is_in_list()
            .then_some((self.buffer.capacity() - self.buffer.len()) / WIDTH);
        let mut elements = 0;
        while elements < room.unwrap_or(0).min(BLOCK_BYTES)
            && let Some(element) = next()
        {
            self.buffer.extend_from_slice(&element);
            elements += 1;
        }
        self.tensor_bytes += elements * WIDTH;
        self.limits.check_tensor(self.tensor_bytes)?;
        self.count(elements)
    }

    #[inline(always)]
    fn count(&mut self, values: usize) -> Result<()> {
        self.nesting.count(values);
        self.values += values;
        if let Some(spool) = self.spool.as_mut().filter(|_| self.buffer.len() >= 4 * BLOCK_BYTES) {
            spool.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    #[inline(always)]
    fn bits(&self, real: Real, token: &Token<'_>) -> Option<u64> {
        let plain = match (real, token) {
            (Real::F32, Token::Float(value, _)) => {
                plain_f32(*value).map(|made| made.to_bits().into())
            }
            (Real::F64, Token::Float(value, _)) => plain_f64(*value).map(f64::to_bits),
            _ => None,
        };
        plain.or_else(|| self.any_bits(real, token))
    }

    fn any_bits(&self, real: Real, token: &Token<'_>) -> Option<u64> {
        let is_integer = matches!(real, Real::Integer { .. });
        let rounded = |value: f64| {
            real.cast(
                Number::Float(value),
                if is_integer { CastMode::Exact } else { CastMode::Round },
            )
        };
        match *token {
            Token::Bool(value) => (self.dtype == DType::Bool).then_some(value.into()),
            Token::Integer(value) => real.cast(
                Number::Integer(value),
                if is_integer { CastMode::Exact } else { CastMode::Round },
            ),
            Token::Float(_, Some(text)) if is_integer => {
                real.cast(Number::Integer(decimal::integer(text)?), CastMode::Exact)
            }
            Token::Float(value, Some(_)) if value.is_infinite() => None,
            Token::Float(value, Some(text))
                if value != 0.0 && rounded(value.next_up()) != rounded(value.next_down()) =>
            {
                rounded(decimal::off_the_tie(text, value))
            }
            Token::Float(value, _) if value.is_nan() => usual_nan(real),
            Token::Float(value, _) => rounded(value),
            Token::Text(ref text) => match text.as_ref() {
                "NaN" => usual_nan(real),
                "Infinity" => rounded(f64::INFINITY),
                "-Infinity" => rounded(f64::NEG_INFINITY),
                text => {
                    let digits =
                        text.strip_prefix("0x").filter(|digits| digits.len() == 2 * self.width)?;
                    u64::from_str_radix(digits, 16).ok().filter(|bits| {
                        !is_integer
                            && real.value(*bits).as_f64().is_nan()
                            && self.dtype.mask().is_none()
                    })
                }
            },
            _ => None,
        }
    }

    fn push_variable(&mut self, token: &Token<'_>) -> Result<()> {
        let (tag, data): (&str, Storage<'_>) = match (self.dtype.kind(), token) {
            (Kind::String, Token::Text(text)) => ("", text.as_bytes().into()),
            (Kind::String, Token::LongText(text)) => ("", text.clone()),
            (Kind::Binary, Token::Text(text)) => ("", from_base64(text.as_bytes())?),
            (Kind::Binary, Token::LongText(text)) => ("", from_base64(text.bytes())?),
            (Kind::Media, Token::Media { tag, data }) => (tag, from_base64(data.as_bytes())?),
            _ => return Err(self.refusal(token)),
        };
        Media::new(tag, data.bytes()).map_err(|error| error!(Malformed, "{}", error.reason()))?;
        let (element, tags) = (RawElement { tag: tag.as_bytes(), data: data.bytes() }, self.tags());
        self.tensor_bytes += element.packed_len(None);
        self.limits.check_tensor(self.tensor_bytes)?;
        let (length, length_len) = varint::encode(element.packed_len(tags));
        self.buffer.extend(length.to_le_bytes().into_iter().take(length_len));
        if let Some(spool) = self.spool.as_mut().filter(|_| data.len() > BLOCK_BYTES) {
            spool.write_all(&std::mem::take(&mut self.buffer))?;
            return Ok(element.pack(tags, |bytes| spool.write_all(bytes))?);
        }
        reserve(&mut self.buffer, varint::MAX_LEN + element.packed_len(tags))?;
        Ok(element.pack(tags, |bytes| self.buffer.write_all(bytes))?)
    }

    fn tags(&self) -> Option<MediaTags> {
        self.dtype.is_media().then_some(MediaTags::Prefixed)
    }

    #[cold]
    fn refusal(&self, token: &Token<'_>) -> Error {
        let shown = match token {
            Token::Open | Token::Close | Token::Null => {
                return error!(Malformed, "a tensor can't hold a null");
            }
            Token::Bool(value) => value.to_string(),
            Token::Integer(value) => value.to_string(),
            Token::Float(value, text) => text.map_or(format!("{value:?}"), |text| {
                text.iter().take(40).copied().map(char::from).collect()
            }),
            Token::Text(text) => Quoted(text).to_string(),
            Token::LongText(_) => "that is a long string".into(),
            Token::Media { .. } => "with a tag and data".into(),
        };
        error!(Malformed, "{} has no value {shown}", self.dtype)
    }

    pub fn finish(self, mut fields: Fields) -> Result<LazyTensor<'static>> {
        let (dtype, tags, mut nested) = (self.dtype, self.tags(), self.nesting.shape());
        if dtype.is_complex() && self.values > 0 && nested.pop() != Some(2) {
            return Err(error!(Malformed, "a complex element is [re, im]"));
        }
        let shape = fields.shape.take().unwrap_or_else(|| nested.clone());
        let entry = fields.entry(dtype, &shape)?;
        self.limits.check_layout(&entry.layout)?;
        let elements = entry.layout.element_count();
        if nested != shape && nested != [elements] && (elements, self.values) != (0, 0) {
            return Err(error!(Malformed, "the shape is {shape:?}, but the data's is {nested:?}"));
        }
        let region = match self.spool {
            Some(mut spool) => {
                spool.write_all(&self.buffer).map_err(Error::from).and_then(|()| spool.finish())?
            }
            None => Storage::from(self.buffer).shared_at(self.width.max(1))?.into(),
        };
        if dtype.width().is_some() {
            return LazyTensor::stored(entry, region);
        }
        let packed = Packed {
            region,
            layout: entry.layout.clone(),
            unpack: |data, layout, dtype, tags| {
                VariableElements::from_lengths(data, layout, dtype, tags)
            },
            media_tags: tags,
            offset: 0,
        };
        // Media must not pass for having come in a dialect of the compact format.
        Ok(if tags.is_some() {
            LazyTensor::packed(entry, packed).materialized()?
        } else {
            LazyTensor::packed(entry, packed)
        })
    }
}

fn from_base64(text: &[u8]) -> Result<Storage<'static>> {
    let wrong = |cause| error!(Malformed, "it is not base64: {cause}");
    if text.len() <= BLOCK_BYTES {
        return Ok(STANDARD_PAD_INDIFFERENT.decode(text).map_err(wrong)?.into());
    }
    let (mut spool, mut blocks) = (Spool::default(), text.chunks(BLOCK_BYTES).peekable());
    while let Some(block) = blocks.next() {
        if block.ends_with(b"=") && blocks.peek().is_some() {
            return Err(error!(Malformed, "it is not base64: it has padding before its end"));
        }
        spool.write_all(&STANDARD_PAD_INDIFFERENT.decode(block).map_err(wrong)?)?;
    }
    spool.into_storage()
}
