//! What a model's FlatBuffer says of its weights.

use super::generated::tflite as fb;
use super::rest::{self, BufferUse};
use crate::base::{Limits, PerAxis, Result, Warnings, error, push, stated_shape, to_usize};
use crate::bridge::flatbuffers::table::{TableReader, Vector};
use crate::store::Region;

/// The only version of the schema that TFLite's runtime takes.
const VERSION: u64 = 3;
/// About what a weight takes in memory, besides its name and its shape.
const WEIGHT_BYTES: usize = 256;

pub(super) struct Weight<'a> {
    pub name: String,
    pub shape: PerAxis<usize>,
    pub code: u64,
    /// Or what makes the tensor unsupported.
    pub data: Result<Region<'a>, &'static str>,
    pub quantization: Option<Quantization<'a>>,
}

pub(super) struct Quantization<'a> {
    /// f32 and i64: one of each, or one for each position along the axis.
    pub scale: Region<'a>,
    pub zero_point: Region<'a>,
    pub axis: usize,
}

pub(super) fn weights<'a>(
    file: &Region<'a>,
    limits: Limits,
    warnings: &mut Warnings,
) -> Result<Vec<Weight<'a>>> {
    let mut reader = TableReader::new(file.clone(), limits);
    let root = reader.follow(0)?;
    match reader.scalar(root, fb::Model::VT_VERSION, 4)? {
        VERSION => {}
        version => return Err(error!(Unsupported, "it has version {version}, and not {VERSION}")),
    }
    let buffers = reader.vector_or_none(root, fb::Model::VT_BUFFERS, 4)?;
    let subgraphs = reader.vector_or_none(root, fb::Model::VT_SUBGRAPHS, 4)?;
    let (mut model, mut weights) = (Model { file, reader, buffers }, Vec::new());
    let mut buffer_use = BufferUse::default();
    for subgraph in subgraphs.positions(4) {
        let subgraph = model.reader.follow(subgraph)?;
        for tensor in
            model.reader.vector_or_none(subgraph, fb::SubGraph::VT_TENSORS, 4)?.positions(4)
        {
            // Any number of subgraphs may share one list.
            model.reader.count(size_of::<u64>())?;
            let tensor = model.reader.follow(tensor)?;
            buffer_use.note(&mut model.reader, tensor)?;
            model.weight(tensor)?.map_or(Ok(()), |weight| push(&mut weights, weight))?;
        }
    }
    rest::name_unused_buffers(&mut model.reader, root, buffer_use, warnings)?;
    rest::check_end(&mut model.reader, root, file, warnings)?;
    Ok(weights)
}

struct Model<'m, 'a> {
    file: &'m Region<'a>,
    reader: TableReader<'a>,
    buffers: Vector,
}

impl<'a> Model<'_, 'a> {
    /// A tensor that the model computes is no weight.
    fn weight(&mut self, tensor: u64) -> Result<Option<Weight<'a>>> {
        let buffer = self.reader.scalar(tensor, fb::Tensor::VT_BUFFER, 4)?;
        let mut data = match (
            self.buffer(buffer)?,
            self.reader.scalar(tensor, fb::Tensor::VT_EXTERNAL_BUFFER, 4)?,
        ) {
            (Some(data), _) => Ok(data),
            (None, 0) => return Ok(None),
            (None, _) => Err("its elements are in another file"),
        };
        if self.reader.field(tensor, fb::Tensor::VT_SPARSITY)?.is_some() {
            data = Err("it is a sparse tensor");
        } else if self.has_unknown_field(tensor)? {
            data = Err("its table has an unknown field, which may change its values");
        }
        let quantization = match self.reader.table(tensor, fb::Tensor::VT_QUANTIZATION)? {
            Some(table)
                if self.reader.scalar(table, fb::Quantization::VT_DETAILS_TYPE, 1)? != 0 =>
            {
                data = Err("it is quantized in blocks, or in a way of its own");
                None
            }
            Some(table) if data.is_ok() => self.quantization(table)?,
            _ => None,
        };
        self.reader.count(WEIGHT_BYTES)?;
        let sizes = self.reader.per_axis(tensor, fb::Tensor::VT_SHAPE, 4)?;
        Ok(Some(Weight {
            name: self.reader.text(tensor, fb::Tensor::VT_NAME)?,
            shape: stated_shape(sizes.into_iter().map(|size| size as i32))?,
            code: self.reader.scalar(tensor, fb::Tensor::VT_ELEMENT_TYPE, 1)?,
            data,
            quantization,
        }))
    }

    fn has_unknown_field(&mut self, tensor: u64) -> Result<bool> {
        if let Some(table) = self.reader.table(tensor, fb::Tensor::VT_QUANTIZATION)?
            && self.reader.has_field_after(table, fb::Quantization::VT_QUANTIZED_DIMENSION)?
        {
            return Ok(true);
        }
        self.reader.has_field_after(tensor, fb::Tensor::VT_EXTERNAL_BUFFER)
    }

    fn buffer(&mut self, index: u64) -> Result<Option<Region<'a>>> {
        // The first buffer stands for none.
        if index == 0 {
            return Ok(None);
        } else if index >= self.buffers.len {
            return Err(error!(Malformed, "a tensor has buffer {index} of {}", self.buffers.len));
        }
        let buffer = self.reader.follow(self.buffers.start + 4 * index)?;
        let data = match self.reader.scalar(buffer, fb::Buffer::VT_OFFSET, 8)? {
            0 | 1 => self.vector(buffer, fb::Buffer::VT_DATA, 1)?,
            offset => {
                self.file.slice(offset, self.reader.scalar(buffer, fb::Buffer::VT_SIZE, 8)?)?
            }
        };
        Ok(Some(data).filter(|data| data.len() > 0))
    }

    fn quantization(&mut self, table: u64) -> Result<Option<Quantization<'a>>> {
        let scale = self.vector(table, fb::Quantization::VT_SCALE, 4)?;
        let zero_point = self.vector(table, fb::Quantization::VT_ZERO_POINT, 8)?;
        self.reader.count(to_usize(scale.len() + zero_point.len()))?;
        let axis =
            to_usize(self.reader.scalar(table, fb::Quantization::VT_QUANTIZED_DIMENSION, 4)?);
        Ok((scale.len() > 0).then_some(Quantization { scale, zero_point, axis }))
    }

    fn vector(&mut self, table: u64, slot: u16, width: u64) -> Result<Region<'a>> {
        let Vector { start, len } = self.reader.vector_or_none(table, slot, width)?;
        self.file.slice(start, len * width)
    }
}
