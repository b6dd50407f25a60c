//! Writes the form that people read.

use std::cell::RefCell;

use serde::ser::{Error, SerializeMap};
use serde::{Serialize, Serializer};

use crate::base::Limits;
use crate::bridge::readable::Value;
use crate::tensor::{Outgoing, Tensor};

pub(super) fn serialize<S: Serializer>(
    tensor: &Tensor<'_>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let (layout, has_dim_names) = (tensor.layout(), tensor.entry().has_dim_names());
    Limits::new().check_expansion(layout.span(), layout.byte_len()).map_err(S::Error::custom)?;
    let optional = [tensor.name().is_some(), has_dim_names, !tensor.metadata().is_empty()];
    // MessagePack would write a struct without its keys, and some of these are optional.
    let mut fields =
        serializer.serialize_map(Some(3 + optional.into_iter().map(usize::from).sum::<usize>()))?;
    if let Some(name) = tensor.name() {
        fields.serialize_entry("name", name)?;
    }
    fields.serialize_entry("dtype", &tensor.dtype())?;
    fields.serialize_entry("shape", tensor.shape())?;
    if has_dim_names {
        fields.serialize_entry("dim_names", &Vec::from_iter(tensor.dim_names()))?;
    }
    if !tensor.metadata().is_empty() {
        fields.serialize_entry("metadata", tensor.metadata())?;
    }
    let values =
        RefCell::new(tensor.elements_from(0).map(|element| Value::of(tensor.dtype(), element)));
    fields.serialize_entry(
        "data",
        &Nested { shape: if tensor.is_empty() { &[0] } else { tensor.shape() }, values: &values },
    )?;
    fields.end()
}

/// Takes the next values, as many as its shape has.
struct Nested<'n, I> {
    shape: &'n [usize],
    values: &'n RefCell<I>,
}

impl<'c, I: Iterator<Item = Value<'c>>> Serialize for Nested<'_, I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.shape.split_first() {
            Some((len, shape)) => {
                serializer.collect_seq((0..*len).map(|_| Nested { shape, values: self.values }))
            }
            None => self
                .values
                .borrow_mut()
                .next()
                .ok_or_else(|| S::Error::custom("the data was serialized twice"))?
                .serialize(serializer),
        }
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Bool(value) => serializer.serialize_bool(*value),
            Self::Integer(value) if *value > i64::MAX.into() => {
                serializer.serialize_u64(*value as u64)
            }
            Self::Integer(value) => serializer.serialize_i64(*value as i64),
            // It comes back through an f64, and the short digits of a few values would round twice.
            Self::F32(value)
                if value.to_string().parse::<f64>().is_ok_and(|back| back as f32 != *value) =>
            {
                serializer.serialize_f64((*value).into())
            }
            Self::F32(value) => serializer.serialize_f32(*value),
            Self::F64(value) => serializer.serialize_f64(*value),
            Self::Text(text) => serializer.serialize_str(text),
            Self::Complex(parts) => serializer.collect_seq(parts.iter()),
            Self::Media { tag, data } => {
                let mut media = serializer.serialize_map(Some(2))?;
                media.serialize_entry("tag", tag)?;
                media.serialize_entry("data", data)?;
                media.end()
            }
        }
    }
}
