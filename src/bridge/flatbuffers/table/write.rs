//! From a tensor to a table and its body.

use std::cell::Cell;

use flatbuffers::{
    Allocator, FlatBufferBuilder, ForwardsUOffset, UnionWIPOffset, Vector, WIPOffset,
};

use super::{ArrowType, NATIVE, arrow_type};
use crate::base::{EncodeOptions, MemoryOrder, PerAxis, Result, error};
use crate::bridge::flatbuffers::schema;
use crate::tensor::{Body, Entry, Frame, MAX_FLATBUFFER_TEXT, Metadata, Outgoing};

type HeaderBuilder = FlatBufferBuilder<'static>;

const MAX_KEPT_BUILDER_BYTES: usize = 64 << 10;

thread_local! {
    /// A new builder's allocations would double the cost of a header.
    static SPARE_BUILDER: Cell<Option<Box<HeaderBuilder>>> = const { Cell::new(None) };
}

/// The elements, as a frame with no header yet. Dense layouts go as they lie.
#[inline(always)]
pub(crate) fn body<'a>(tensor: &impl Outgoing<'a>, options: &EncodeOptions) -> Result<Frame<'a>> {
    body_of(tensor, tensor.entry().layout.order() != MemoryOrder::Strided, options)
}

/// As [`body`], for a table that carries its elements.
pub(crate) fn row_major_body<'a>(
    tensor: &impl Outgoing<'a>,
    options: &EncodeOptions,
) -> Result<Frame<'a>> {
    body_of(tensor, false, options)
}

#[inline(always)]
fn body_of<'a>(
    tensor: &impl Outgoing<'a>,
    as_it_lies: bool,
    options: &EncodeOptions,
) -> Result<Frame<'a>> {
    let mut body = Frame::new();
    match tensor.body(as_it_lies, options)? {
        Body::Fixed(cells) => body.push(cells),
        Body::Variable(cells) => cells.to_offsets().into_iter().for_each(|part| body.push(part)),
    }
    Ok(body)
}

/// Builds the table for a [`body`] of `data_len` bytes. `envelop` finishes the FlatBuffer and
/// makes the header from it.
#[inline]
pub(crate) fn build_head(
    entry: &Entry,
    data_len: usize,
    options: &EncodeOptions,
    envelop: impl FnOnce(&mut HeaderBuilder, WIPOffset<schema::Tensor<'static>>) -> Vec<u8>,
) -> Result<Vec<u8>> {
    if entry.label_bytes() > MAX_FLATBUFFER_TEXT {
        return Err(error!(LimitExceeded, "the names and metadata are too large for a FlatBuffer"));
    }
    let mut builder = SPARE_BUILDER.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let table = build_table(&mut builder, entry, data_len, None, None);
    let head = envelop(&mut builder, table);
    if head.len() <= MAX_KEPT_BUILDER_BYTES {
        builder.reset();
        // This fails only while the thread ends.
        let _ = SPARE_BUILDER.try_with(|spare| spare.set(Some(builder)));
    }
    options.limits.check_header(head.len())?;
    Ok(head)
}

pub(crate) type CellsVector<'f> = WIPOffset<Vector<'f, u8>>;

pub(crate) type MetadataVector<'f> = WIPOffset<Vector<'f, ForwardsUOffset<schema::KeyValue<'f>>>>;

/// A table with `cells`, which are row-major, has no strides. `metadata` is the entry's own, if that
/// has been built already.
#[inline]
pub(crate) fn build_table<'f, A: Allocator + 'f>(
    builder: &mut FlatBufferBuilder<'f, A>,
    entry: &Entry,
    data_len: usize,
    cells: Option<CellsVector<'f>>,
    metadata: Option<MetadataVector<'f>>,
) -> WIPOffset<schema::Tensor<'f>> {
    let (type_type, type_) = build_type(builder, arrow_type(entry.dtype));
    let mut dims = PerAxis::new();
    for (&size, name) in entry.shape().iter().zip(entry.dim_names()) {
        let name = name.map(|name| builder.create_string(name));
        dims.push(schema::TensorDim::create(
            builder,
            &schema::TensorDimArgs { size: size as i64, name },
        ));
    }
    let shape = Some(builder.create_vector(&dims));

    let strides = entry.dtype.width().filter(|_| cells.is_none()).map(|_| {
        // A FlatBuffer is built from its end.
        builder.start_vector::<schema::Stride>(entry.rank());
        let push = |bytes: isize| _ = builder.push(schema::Stride::new(bytes as i64));
        match entry.layout.order() {
            MemoryOrder::RowMajor | MemoryOrder::Strided => {
                entry.layout.row_major_strides_from_last().for_each(push);
            }
            _ => entry.layout.strides().into_iter().rev().for_each(push),
        }
        builder.end_vector(entry.rank())
    });

    let extension = build_extension(builder, entry, metadata);
    // pyarrow ignores the offset, so it is always 0.
    let buffer = schema::Buffer::new(0, data_len as i64);
    let data = Some(&buffer);
    let args = schema::TensorArgs {
        type_type,
        type_: Some(type_),
        shape,
        strides,
        data,
        extension,
        cells,
    };
    schema::Tensor::create(builder, &args)
}

fn build_type<'f, A: Allocator + 'f>(
    builder: &mut FlatBufferBuilder<'f, A>,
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

pub(crate) fn has_extension(entry: &Entry) -> bool {
    entry.dtype.code_in(NATIVE).is_none() || entry.name().is_some() || !entry.metadata().is_empty()
}

fn build_extension<'f, A: Allocator + 'f>(
    builder: &mut FlatBufferBuilder<'f, A>,
    entry: &Entry,
    metadata: Option<MetadataVector<'f>>,
) -> Option<WIPOffset<schema::TensorExtension<'f>>> {
    if !has_extension(entry) {
        return None;
    }
    let dtype = entry.dtype.code_in(NATIVE).is_none().then(|| entry.dtype.name());
    let [dtype, name] = [dtype, entry.name()].map(|text| Some(builder.create_string(text?)));
    let metadata = metadata.or_else(|| build_metadata(builder, entry.metadata()));
    Some(schema::TensorExtension::create(
        builder,
        &schema::TensorExtensionArgs { dtype, name, metadata },
    ))
}

pub(crate) fn build_metadata<'f, A: Allocator + 'f>(
    builder: &mut FlatBufferBuilder<'f, A>,
    metadata: &Metadata,
) -> Option<MetadataVector<'f>> {
    let mut entries = Vec::new();
    for (key, value) in metadata {
        let [key, value] = [key, value].map(|text| Some(builder.create_string(text)));
        entries.push(schema::KeyValue::create(builder, &schema::KeyValueArgs { key, value }));
    }
    (!entries.is_empty()).then(|| builder.create_vector(&entries))
}

/// More than the entry's table takes.
pub(crate) fn table_bytes(entry: &Entry) -> usize {
    entry.label_bytes().saturating_add(512 + 48 * entry.rank())
}

/// Offsets have 31 bits.
pub(crate) fn check_flatbuffer_len(len: usize) -> Result<()> {
    if len >= 1 << 31 {
        return Err(error!(
            LimitExceeded,
            "a FlatBuffer stops at 2 GiB, and this needs {len} bytes; the format flatbuffer has \
             no such limit"
        ));
    }
    Ok(())
}
