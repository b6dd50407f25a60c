//! The outputs of a model as record batches of one schema.

use axum::http::StatusCode;
use serde_json::Value;
use tensorwire::bridge::arrow_60::arrow_array::RecordBatch;
use tensorwire::bridge::{arrow_60, kserve};
use tensorwire::ndarray::ArrayD;
use tensorwire::{Column, DType, Tensor};
use tensorwire_gateway::Error;

use crate::infer::as_binary;

/// One column. The first axis of its tensors is the rows.
#[derive(Clone)]
pub struct Output {
    name: String,
    dtype: DType,
    /// An axis whose length may change is `None`.
    row_shape: Vec<Option<usize>>,
}

impl Output {
    /// The outputs that a model's metadata describes in full: those that are asked for, or else all.
    pub fn stated(outputs: &Value, asked: &[Value]) -> Vec<Self> {
        let is_asked = |output: &&Value| {
            asked.is_empty() || asked.iter().any(|own| own["name"] == output["name"])
        };
        let output = |output: &Value| {
            let lens = output["shape"].as_array()?.iter().map(|len| len.as_u64()?.try_into().ok());
            Some(Self {
                name: output["name"].as_str()?.into(),
                dtype: kserve::dtype_of(output["datatype"].as_str()?)?,
                row_shape: lens.skip(1).collect(),
            })
        };
        outputs.as_array().into_iter().flatten().filter(is_asked).filter_map(output).collect()
    }

    /// The outputs of a first answer. One that the model doesn't state keeps the shape that it has here.
    pub fn answered(tensors: &[Tensor<'_>], stated: &[Self]) -> Vec<Self> {
        let output = |tensor: &Tensor<'_>| {
            let name = tensor.name().unwrap_or_default();
            let dtype =
                if tensor.dtype() == DType::String { DType::Binary } else { tensor.dtype() };
            let row_shape: Vec<_> = tensor.shape().iter().skip(1).copied().map(Some).collect();
            let fits = |stated: &&Self| {
                (&*stated.name, stated.dtype, stated.row_shape.len())
                    == (name, dtype, row_shape.len())
            };
            stated.iter().find(fits).cloned().unwrap_or_else(|| Self {
                name: name.into(),
                dtype,
                row_shape,
            })
        };
        tensors.iter().map(output).collect()
    }

    fn column(&self) -> Column {
        Column::batches(&self.name, self.dtype, &self.row_shape)
    }
}

pub fn batch(outputs: &[Output], tensors: &[Tensor<'_>]) -> Result<RecordBatch, Error> {
    let changed = || {
        Error::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            "the model has changed which outputs it gives, which one exchange can't hold",
        )
    };
    let of_output = |output: &Output| {
        let tensor = tensors.iter().find(|tensor| tensor.name().unwrap_or_default() == output.name);
        Ok(as_rows(tensor.filter(|_| tensors.len() == outputs.len()).ok_or_else(changed)?)?)
    };
    let tensors = outputs.iter().map(of_output).collect::<Result<Vec<_>, Error>>()?;
    Ok(arrow_60::to_columns(&Vec::from_iter(outputs.iter().map(Output::column)), &tensors)?)
}

pub fn empty_batch(outputs: &[Output]) -> Result<RecordBatch, Error> {
    let empty = |output: &Output| {
        let shape: Vec<usize> =
            [0].into_iter().chain(output.row_shape.iter().map(|len| len.unwrap_or(0))).collect();
        let empty = match output.dtype {
            DType::Binary => Tensor::from_binary(&ArrayD::<Vec<u8>>::default(shape))?.into_owned(),
            dtype => Tensor::zeros(dtype, &shape)?,
        };
        Ok(empty.with_name(&output.name))
    };
    batch(outputs, &outputs.iter().map(empty).collect::<Result<Vec<_>, Error>>()?)
}

fn as_rows<'a>(tensor: &Tensor<'a>) -> tensorwire::Result<Tensor<'a>> {
    if tensor.rank() == 0 { as_binary(&tensor.insert_axis(0)?) } else { as_binary(tensor) }
}
