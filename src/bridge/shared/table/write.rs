//! From a tensor to a table and its body. The cells never enter the builder, which would copy them.

use std::cell::Cell;

use flatbuffers::{FlatBufferBuilder, UnionWIPOffset, WIPOffset};

use super::{ArrowType, NATIVE, arrow_type};
use crate::base::error::{Result, error};
use crate::base::layout::{MemoryOrder, PerAxis};
use crate::base::options::EncodeOptions;
use crate::bridge::shared::schema;
use crate::tensor::Tensor;
use crate::tensor::cells::Payload;
use crate::tensor::frame::{Frame, Part};
use crate::tensor::labels::MAX_FLATBUFFER_TEXT;

type Builder = FlatBufferBuilder<'static>;

const MAX_KEPT_BUILDER_BYTES: usize = 64 << 10;

thread_local! {
    /// A new builder's allocations would double the cost of a header.
    static SPARE_BUILDER: Cell<Option<Box<Builder>>> = const { Cell::new(None) };
}

/// The cells, as a frame with no header yet. Dense layouts go as they lie.
#[inline(always)]
pub(crate) fn body<'a>(tensor: &Tensor<'a>, options: &EncodeOptions) -> Result<Frame<'a>> {
    let mut body = Frame::new();
    match tensor.payload() {
        Payload::Fixed(storage) if tensor.memory_order() == MemoryOrder::Strided => {
            body.push(tensor.row_major(storage, options)?);
        }
        Payload::Fixed(storage) => body.push(Part::Ready(storage.clone())),
        Payload::Variable(cells) => cells.to_offsets().into_iter().for_each(|part| body.push(part)),
    }
    Ok(body)
}

/// Builds the table for a [`body`] of `data_len` bytes. `envelop` finishes the FlatBuffer and
/// makes the header from it.
#[inline]
pub(crate) fn build_head(
    tensor: &Tensor<'_>,
    data_len: usize,
    options: &EncodeOptions,
    envelop: impl FnOnce(&mut Builder, WIPOffset<schema::Tensor<'static>>) -> Vec<u8>,
) -> Result<Vec<u8>> {
    if tensor.label_bytes() > MAX_FLATBUFFER_TEXT {
        return Err(error!(LimitExceeded, "the names and metadata are too large for a FlatBuffer"));
    }
    let mut builder = SPARE_BUILDER.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let table = build_table(&mut builder, tensor, data_len);
    let head = envelop(&mut builder, table);
    if head.len() <= MAX_KEPT_BUILDER_BYTES {
        builder.reset();
        // This fails only while the thread ends.
        let _ = SPARE_BUILDER.try_with(|spare| spare.set(Some(builder)));
    }
    options.limits.check_header(head.len())?;
    Ok(head)
}

fn build_table(
    builder: &mut Builder,
    tensor: &Tensor<'_>,
    data_len: usize,
) -> WIPOffset<schema::Tensor<'static>> {
    let (type_type, type_) = build_type(builder, arrow_type(tensor.dtype()));
    let mut dims = PerAxis::new();
    for (&size, name) in tensor.shape().iter().zip(tensor.dim_names()) {
        let name = name.map(|name| builder.create_string(name));
        dims.push(schema::TensorDim::create(
            builder,
            &schema::TensorDimArgs { size: size as i64, name },
        ));
    }
    let shape = Some(builder.create_vector(&dims));

    let strides = tensor.dtype().width().map(|_| {
        // A FlatBuffer is built from its end.
        builder.start_vector::<schema::Stride>(tensor.rank());
        let push = |bytes: isize| _ = builder.push(schema::Stride::new(bytes as i64));
        match tensor.memory_order() {
            MemoryOrder::RowMajor | MemoryOrder::Strided => {
                tensor.layout().row_major_strides_from_last().for_each(push);
            }
            _ => tensor.layout().strides().into_iter().rev().for_each(push),
        }
        builder.end_vector(tensor.rank())
    });

    let extension = build_extension(builder, tensor);
    // pyarrow ignores the offset, so it is always 0.
    let buffer = schema::Buffer::new(0, data_len as i64);
    let data = Some(&buffer);
    let args =
        schema::TensorArgs { type_type, type_: Some(type_), shape, strides, data, extension };
    schema::Tensor::create(builder, &args)
}

fn build_type(
    builder: &mut Builder,
    stored: ArrowType,
) -> (schema::Type, WIPOffset<UnionWIPOffset>) {
    use schema::*;
    match stored {
        ArrowType::Int { bits, signed } => {
            let args = IntArgs { bitWidth: bits, is_signed: signed };
            (Type::Int, Int::create(builder, &args).as_union_value())
        }
        ArrowType::Float(precision) => {
            let args = FloatingPointArgs { precision };
            (Type::FloatingPoint, FloatingPoint::create(builder, &args).as_union_value())
        }
        ArrowType::FixedSizeBinary(width) => {
            let args = FixedSizeBinaryArgs { byteWidth: width };
            (Type::FixedSizeBinary, FixedSizeBinary::create(builder, &args).as_union_value())
        }
        ArrowType::LargeBinary => {
            (Type::LargeBinary, LargeBinary::create(builder, &LargeBinaryArgs {}).as_union_value())
        }
        ArrowType::LargeUtf8 => {
            (Type::LargeUtf8, LargeUtf8::create(builder, &LargeUtf8Args {}).as_union_value())
        }
    }
}

fn build_extension(
    builder: &mut Builder,
    tensor: &Tensor<'_>,
) -> Option<WIPOffset<schema::TensorExtension<'static>>> {
    let dtype = tensor.dtype().code_in(NATIVE).is_none().then(|| tensor.dtype().name());
    if dtype.is_none() && tensor.name().is_none() && tensor.metadata().is_empty() {
        return None;
    }
    let [dtype, name] = [dtype, tensor.name()].map(|text| Some(builder.create_string(text?)));
    let mut entries = Vec::new();
    for (key, value) in tensor.metadata() {
        let [key, value] = [key, value].map(|text| Some(builder.create_string(text)));
        entries.push(schema::KeyValue::create(builder, &schema::KeyValueArgs { key, value }));
    }
    let metadata = (!entries.is_empty()).then(|| builder.create_vector(&entries));
    Some(schema::TensorExtension::create(
        builder,
        &schema::TensorExtensionArgs { dtype, name, metadata },
    ))
}
