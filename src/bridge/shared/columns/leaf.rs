//! Between cells and the flat Arrow array at the bottom of a column.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use bytes::Bytes;

use super::{Expansion, too_large};
use crate::base::error::{Result, error};
use crate::base::layout::Layout;
use crate::base::options::EncodeOptions;
use crate::base::storage::{Storage, reserved_vec};
use crate::dtype::DType;
use crate::tensor::Tensor;
use crate::tensor::cells::{Payload, VariableCells};
use crate::tensor::frame::Part;

/// The types that state a dtype by themselves. Of several, we write the first.
const NATIVE: &[(DType, DataType)] = &[
    (DType::F16, DataType::Float16),
    (DType::F32, DataType::Float32),
    (DType::F64, DataType::Float64),
    (DType::I8, DataType::Int8),
    (DType::I16, DataType::Int16),
    (DType::I32, DataType::Int32),
    (DType::I64, DataType::Int64),
    (DType::U8, DataType::UInt8),
    (DType::U16, DataType::UInt16),
    (DType::U32, DataType::UInt32),
    (DType::U64, DataType::UInt64),
    (DType::Bool, DataType::Boolean),
    (DType::String, DataType::LargeUtf8),
    (DType::String, DataType::Utf8),
    (DType::String, DataType::Utf8View),
    (DType::Binary, DataType::LargeBinary),
    (DType::Binary, DataType::Binary),
    (DType::Binary, DataType::BinaryView),
];

pub(super) fn is_native(dtype: DType) -> bool {
    dtype.code_in(NATIVE).is_some()
}

fn data_type(dtype: DType) -> DataType {
    let opaque = |width| DataType::FixedSizeBinary(width as i32);
    dtype.code_in(NATIVE).unwrap_or_else(|| dtype.width().map_or(DataType::LargeBinary, opaque))
}

/// The dtype of a leaf of this type, in a field that may state one.
pub(super) fn dtype(leaf: &DataType, stated: Option<DType>) -> Result<DType> {
    let native = DType::with_code(leaf, NATIVE);
    match stated {
        None => native.ok_or_else(|| error!(Unsupported, "a tensor can't have the type {leaf}")),
        Some(dtype) if *leaf == data_type(dtype) || native == Some(dtype) => Ok(dtype),
        Some(dtype) if dtype.is_media() && native == Some(DType::Binary) => Ok(dtype),
        Some(dtype) => Err(error!(Malformed, "the dtype {dtype} doesn't fit the type {leaf}")),
    }
}

/// The parts end to end: shared if there is only one.
fn joined(mut parts: Vec<Part<'_>>) -> Result<Storage<'_>> {
    parts.retain(|part| part.len() > 0);
    if parts.len() == 1 {
        return parts.remove(0).into_storage();
    }
    let len = parts.iter().map(Part::len).fold(0, usize::saturating_add);
    Storage::filled(len, |out| Part::fill_all(&parts, out))
}

fn shared(buffer: &Buffer, start: usize, len: usize) -> Result<Part<'static>> {
    Storage::from(Bytes::from(buffer.clone())).claim(start, len).map(Part::Ready)
}

/// The tensor whose cells are those of `leaves`, which have no nulls, and lie as `layout` says.
pub(super) fn read(
    leaves: &[ArrayRef],
    dtype: DType,
    layout: Layout,
    expansion: &mut Expansion,
) -> Result<Tensor<'static>> {
    let limits = expansion.limits;
    limits.check_tensor(layout.byte_len())?;
    if let Some(width) = dtype.width() {
        let parts = leaves.iter().map(|leaf| fixed_cells(leaf, width));
        return Tensor::fixed(dtype, layout, joined(parts.collect::<Result<_>>()?)?);
    }
    let mut offsets = reserved_vec(layout.cells() + 1)?;
    offsets.push(0);
    let parts = leaves.iter().map(|leaf| variable_cells(leaf, &mut offsets, expansion));
    let parts = parts.collect::<Result<Vec<_>>>()?;
    limits.check_tensor(parts.iter().map(Part::len).sum())?;
    let cells = VariableCells::from_offsets(
        Storage::from_elements(offsets),
        joined(parts)?,
        &layout,
        dtype,
    )?;
    Tensor::variable(dtype, layout, cells)
}

fn fixed_cells(leaf: &ArrayRef, width: usize) -> Result<Part<'static>> {
    if let Some(bools) = leaf.as_boolean_opt() {
        let bits = bools.values().clone();
        return Ok(Part::deferred(bits.len(), move |sink| {
            bits.iter().try_for_each(|bit| sink.put(&[bit.into()]))
        }));
    }
    let data = leaf.to_data();
    let values = data.buffers().first().cloned().unwrap_or_default();
    shared(&values, data.offset() * width, data.len() * width)
}

/// The leaf's values; their ends go to `offsets`.
fn variable_cells(
    leaf: &ArrayRef,
    offsets: &mut Vec<i64>,
    expansion: &mut Expansion,
) -> Result<Part<'static>> {
    fn rebased<O: ArrowNativeType>(
        own: &[O],
        values: &Buffer,
        offsets: &mut Vec<i64>,
    ) -> Result<Part<'static>> {
        let [start, end] =
            [own.first(), own.last()].map(|offset| offset.map_or(0, |o| o.as_usize()));
        let shift = offsets.last().copied().unwrap_or(0) - start as i64;
        offsets.extend(own.iter().skip(1).map(|offset| offset.as_usize() as i64 + shift));
        shared(values, start, end - start)
    }
    macro_rules! from_offsets {
        ($array:expr) => {
            rebased($array.value_offsets(), $array.values(), offsets)
        };
    }
    let views = match leaf.data_type() {
        DataType::Utf8 => return from_offsets!(leaf.as_string::<i32>()),
        DataType::LargeUtf8 => return from_offsets!(leaf.as_string::<i64>()),
        DataType::Binary => return from_offsets!(leaf.as_binary::<i32>()),
        DataType::LargeBinary => return from_offsets!(leaf.as_binary::<i64>()),
        DataType::Utf8View => leaf.as_string_view().clone().to_binary_view(),
        _ => leaf.as_binary_view().clone(),
    };
    let (start, mut len) = (offsets.last().copied().unwrap_or(0), 0);
    offsets.extend(views.lengths().map(|cell_len| {
        len += cell_len as usize;
        start + len as i64
    }));
    // Any number of views may show the same bytes.
    expansion.add(len.saturating_sub(views.get_buffer_memory_size()))?;
    Ok(Part::deferred(len, move |sink| views.iter().flatten().try_for_each(|cell| sink.put(cell))))
}

/// One leaf of all the cells of `tensors`, which have this dtype, in row-major order.
pub(super) fn write(
    tensors: &[Tensor<'_>],
    dtype: DType,
    options: &EncodeOptions,
) -> Result<ArrayRef> {
    let (mut parts, mut offsets, mut len) = (Vec::new(), vec![0i64], 0usize);
    for tensor in tensors {
        len = len.saturating_add(tensor.len());
        match tensor.payload() {
            Payload::Fixed(storage) => parts.push(tensor.row_major(storage, options)?),
            Payload::Variable(cells) => {
                let [own, values] = cells.to_offsets();
                let (own, start) = (own.into_storage()?, offsets.last().copied().unwrap_or(0));
                let ends = own.bytes().as_chunks().0.iter().skip(1);
                offsets.extend(ends.map(|end| start + i64::from_le_bytes(*end)));
                parts.push(values);
            }
        }
    }
    let cells = joined(parts)?;
    let buffers = match dtype.width() {
        _ if dtype == DType::Bool => {
            vec![BooleanBuffer::from_iter(cells.bytes().iter().map(|byte| *byte != 0)).into_inner()]
        }
        Some(width) if is_native(dtype) => vec![cells.aligned_to(width)?.into_bytes().into()],
        Some(_) => vec![cells.into_bytes().into()],
        None => vec![Buffer::from_vec(offsets), cells.into_bytes().into()],
    };
    // An empty buffer may lie anywhere.
    let builder =
        ArrayData::builder(data_type(dtype)).len(len).buffers(buffers).align_buffers(true);
    builder.build().map(make_array).map_err(too_large)
}
