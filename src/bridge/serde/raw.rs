//! The form for binary formats: a struct of six fields, whose `data` is the body that the Tensor
//! table has.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::base::{EncodeOptions, Limits, Result, Storage, error};
use crate::bridge::flatbuffers::table::row_major_body;
use crate::bridge::readable::Fields;
use crate::dtype::DType;
use crate::lazy::{offsets_len, unpack_offsets};
use crate::tensor::elements::Elements;
use crate::tensor::{Metadata, Outgoing, Tensor};

#[derive(Serialize, Deserialize)]
#[serde(rename = "Tensor")]
pub(super) struct Raw<'t> {
    pub name: Option<String>,
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub dim_names: Option<Vec<Option<String>>>,
    pub metadata: Cow<'t, Metadata>,
    #[serde(borrow, with = "serde_bytes")]
    pub data: Cow<'t, [u8]>,
}

pub(super) fn serialize<S: Serializer>(
    tensor: &Tensor<'_>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let body = row_major_body(tensor, &EncodeOptions::new())
        .and_then(|body| body.into_storage())
        .map_err(ser::Error::custom)?;
    let dim_names = tensor
        .entry()
        .has_dim_names()
        .then(|| tensor.dim_names().map(|name| name.map(Into::into)).collect());
    let (name, metadata) = (tensor.name().map(Into::into), Cow::Borrowed(tensor.metadata()));
    Raw {
        name,
        dtype: tensor.dtype(),
        shape: tensor.shape().into(),
        dim_names,
        metadata,
        data: body.bytes().into(),
    }
    .serialize(serializer)
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Tensor<'static>, D::Error> {
    Raw::deserialize(deserializer)?.tensor().map_err(de::Error::custom)
}

impl Raw<'_> {
    pub fn tensor(self) -> Result<Tensor<'static>> {
        let Self { name, dtype, shape, dim_names, metadata, data } = self;
        let entry = Fields { name, shape: None, dim_names, metadata: metadata.into_owned() }
            .entry(dtype, &shape)?;
        Limits::new().check_layout(&entry.layout)?;
        let (have, need) = (
            data.len(),
            if dtype.width().is_some() {
                entry.layout.byte_len()
            } else {
                offsets_len(&entry.layout)
            },
        );
        if have < need || (have > need && dtype.width().is_some()) {
            return Err(error!(Malformed, "{dtype} {shape:?} takes {need} bytes, not {have}"));
        }
        let data = match data {
            Cow::Borrowed(bytes) => Storage::from(bytes),
            Cow::Owned(bytes) => bytes.into(),
        };
        let data = data.shared_at(entry.layout.width())?;
        let elements = match dtype.width() {
            Some(_) => Elements::fixed(dtype, data)?,
            None => Elements::Variable(Arc::new(unpack_offsets(data, &entry.layout, dtype, None)?)),
        };
        Tensor::from_parts(entry, elements)
    }
}
