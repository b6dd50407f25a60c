//! Reads the form that people read. It takes the raw form too: inside a tagged, untagged or flattened
//! type, serde buffers the input, and then calls every format one that people read.

use std::borrow::Cow;
use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::raw::Raw;
use crate::base::{Limits, MAX_RANK, error, push};
use crate::bridge::readable::{Builder, Fields, Guess, Token};
use crate::dtype::DType;
use crate::tensor::Tensor;

pub(super) fn deserialize<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Tensor<'static>, D::Error> {
    deserializer.deserialize_any(TensorVisitor)
}

/// Where the data goes: to elements if its dtype has come, and else to wait for that.
enum Data {
    Elements(Box<Builder>),
    Waiting(Vec<Token<'static>>, Guess),
    Raw(Vec<u8>),
}

impl Data {
    fn new(dtype: Option<DType>) -> Self {
        dtype.map_or(Self::Waiting(Vec::new(), Guess::default()), |dtype| {
            Self::Elements(Builder::new(dtype, Limits::new(), false).into())
        })
    }

    fn push<E: Error>(&mut self, token: Token<'static>) -> Result<(), E> {
        match self {
            Self::Elements(builder) => builder.push(token),
            Self::Waiting(tokens, guess) => {
                guess.see(&token);
                push(tokens, token)
            }
            Self::Raw(_) => Err(error!(Malformed, "values follow the raw data")),
        }
        .map_err(E::custom)
    }

    fn finish(self, dtype: Option<DType>, fields: Fields) -> crate::base::Result<Tensor<'static>> {
        let builder = match self {
            Self::Elements(builder) => *builder,
            Self::Raw(data) => {
                let Fields { name, shape, dim_names, metadata } = fields;
                let (dtype, shape) = dtype
                    .zip(shape)
                    .ok_or_else(|| error!(Malformed, "raw data needs a dtype and a shape"))?;
                return Raw {
                    name,
                    dtype,
                    shape,
                    dim_names,
                    metadata: Cow::Owned(metadata),
                    data: data.into(),
                }
                .tensor();
            }
            Self::Waiting(tokens, guess) => {
                let mut builder =
                    Builder::new(dtype.map_or_else(|| guess.dtype(), Ok)?, Limits::new(), false);
                tokens.into_iter().try_for_each(|token| builder.push(token))?;
                builder
            }
        };
        builder.finish(fields)?.load()
    }

    /// The name, dtype and shape, if those are what the first three items of a list were. No list of
    /// values has a list after a string.
    fn as_start_of_raw(&self) -> Option<(Option<String>, DType, Vec<usize>)> {
        let Self::Waiting(tokens, _) = self else { return None };
        let [Token::Open, name, Token::Text(dtype), Token::Open, sizes @ .., Token::Close] =
            tokens.as_slice()
        else {
            return None;
        };
        let name = match name {
            Token::Null => None,
            Token::Text(name) => Some(name.to_string()),
            _ => return None,
        };
        let shape = sizes.iter().map(|size| size.as_integer()?.try_into().ok());
        Some((name, dtype.parse().ok()?, shape.collect::<Option<_>>()?))
    }
}

struct TensorVisitor;

impl<'de> Visitor<'de> for TensorVisitor {
    type Value = Tensor<'static>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a tensor, or nested lists")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let (mut data, mut count) = (Data::new(None), 0);
        data.push(Token::Open)?;
        while items.next_element_seed(DataVisitor { data: &mut data, depth: 1 })?.is_some() {
            count += 1;
            if let Some((name, dtype, shape)) =
                (count == 3).then(|| data.as_start_of_raw()).flatten()
            {
                let missing = || A::Error::custom("the raw form has six fields");
                let dim_names = items.next_element()?.ok_or_else(missing)?;
                let metadata = items.next_element()?.ok_or_else(missing)?;
                let data = items
                    .next_element::<serde_bytes::ByteBuf>()?
                    .ok_or_else(missing)?
                    .into_vec()
                    .into();
                return Raw { name, dtype, shape, dim_names, metadata, data }
                    .tensor()
                    .map_err(A::Error::custom);
            }
        }
        data.push(Token::Close)?;
        data.finish(None, Fields::default()).map_err(A::Error::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut fields, mut dtype, mut data, mut seen) =
            (Fields::default(), None, None, Vec::new());
        while let Some(key) = map.next_key::<String>()? {
            let known = Fields::KEYS.iter().find(|known| **known == key);
            let key = *known.ok_or_else(|| {
                A::Error::unknown_field(&key.escape_debug().to_string(), Fields::KEYS)
            })?;
            match key {
                _ if seen.contains(&key) => return Err(A::Error::duplicate_field(key)),
                "name" => fields.name = map.next_value()?,
                "dtype" => dtype = map.next_value()?,
                "shape" => fields.shape = map.next_value()?,
                "dim_names" => fields.dim_names = map.next_value()?,
                "metadata" => fields.metadata = map.next_value::<Option<_>>()?.unwrap_or_default(),
                _ => map.next_value_seed(DataVisitor {
                    data: data.insert(Data::new(dtype)),
                    depth: 0,
                })?,
            }
            seen.push(key);
        }
        data.ok_or_else(|| A::Error::missing_field("data"))?
            .finish(dtype, fields)
            .map_err(A::Error::custom)
    }
}

struct DataVisitor<'d> {
    data: &'d mut Data,
    depth: usize,
}

impl<'de> DeserializeSeed<'de> for DataVisitor<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for DataVisitor<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an element, or a list of them")
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.data.push(Token::Bool(value))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.data.push(Token::Integer(value.into()))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.data.push(Token::Integer(value.into()))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        self.data.push(Token::Float(value, None))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.data.push(Token::Text(text.to_owned().into()))
    }

    fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<(), E> {
        if self.depth > 0 {
            return Err(E::invalid_type(serde::de::Unexpected::Other("bytes"), &self));
        }
        *self.data = Data::Raw(bytes.into());
        Ok(())
    }

    fn visit_none<E: Error>(self) -> Result<(), E> {
        self.data.push(Token::Null)
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.data.push(Token::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        if self.depth > MAX_RANK {
            return Err(A::Error::custom("the lists are nested too deep"));
        }
        self.data.push(Token::Open)?;
        while items
            .next_element_seed(DataVisitor { data: self.data, depth: self.depth + 1 })?
            .is_some()
        {}
        self.data.push(Token::Close)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<(), A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct MediaObject {
            tag: String,
            data: String,
        }
        let MediaObject { tag, data } = MediaObject::deserialize(MapAccessDeserializer::new(map))?;
        self.data.push(Token::Media { tag: tag.into(), data: data.into() })
    }
}
