//! From a `TensorProto` to a tensor.

use std::ops::RangeInclusive;

use prost::{DecodeError, Message};

use super::proto::{self, Description, Field, Integers, data_field_name};
use super::{DATA_TYPES, DOC_STRING};
use crate::base::error::{Error, Result, error};
use crate::base::layout::{Layout, claimed_shape};
use crate::base::limits::Limits;
use crate::base::storage::Storage;
use crate::bridge::shared::keys;
use crate::dtype::DType;
use crate::tensor::Tensor;
use crate::tensor::cells::{RawCell, VariableCells};
use crate::tensor::labels::Labels;

pub(super) fn read<'a>(input: Storage<'a>, limits: &Limits) -> Result<Tensor<'a>> {
    let (description, data_field) = describe(input.bytes(), limits)?;
    let dtype = DType::with_code(&description.data_type, DATA_TYPES)
        .ok_or_else(|| unsupported_type(description.data_type))?;
    let shape = claimed_shape(description.dims.iter().copied(), limits)?;
    let layout = Layout::row_major(shape, dtype.width().unwrap_or(1))?;
    limits.check_tensor(layout.byte_len())?;

    let field = data_field.unwrap_or(typed_field(dtype));
    if field != typed_field(dtype) && (field != proto::RAW_DATA || dtype == DType::String) {
        let field = data_field_name(field).unwrap_or_default();
        return Err(error!(Malformed, "{dtype} values don't belong in {field}"));
    }
    let ours = |key| description.metadata_props.iter().rfind(|entry| entry.key == key);
    let tensor = match field {
        proto::STRING_DATA => {
            let stated =
                ours(keys::DTYPE).map(|entry| DType::from_stored(&entry.value)).transpose()?;
            strings(input.bytes(), stated, layout, limits)?
        }
        proto::RAW_DATA | proto::FLOAT_DATA | proto::DOUBLE_DATA => {
            Tensor::fixed(dtype, layout, cell_bytes(&input, field)?)?
        }
        _ => integers(input.bytes(), dtype, layout)?,
    };

    let mut labels = Labels::default();
    labels.set_name(Some(&description.name));
    let props = description.metadata_props.iter().map(|entry| (&*entry.key, &*entry.value));
    labels
        .set_metadata(props.chain(description.doc_string.as_deref().map(|doc| (DOC_STRING, doc))));
    if let Some(entry) = ours(keys::DIM_NAMES) {
        labels.dim_names = keys::dim_names_from_json(&entry.value, tensor.rank())?;
    }
    Ok(tensor.with_labels(labels.shared()))
}

/// All but the cells, and the number of the one field that holds any.
fn describe(message: &[u8], limits: &Limits) -> Result<(Description, Option<usize>)> {
    let (mut has_type, mut has_graph, mut header_len) = (false, false, 0);
    for field in proto::fields(message) {
        let field = field?;
        has_type |= (field.number, field.wire_type) == (proto::DATA_TYPE, proto::VARINT);
        // A ModelProto's graph has the number of int64_data.
        has_graph |= (field.number, field.wire_type) == (proto::INT64_DATA, proto::DELIMITED);
        header_len += data_field_name(field.number).map_or(field.whole.len(), |_| 0);
    }
    match (has_type, has_graph) {
        (true, _) => limits.check_header(header_len)?,
        (_, true) => return Err(error!(Unsupported, "this is an ONNX model, not one TensorProto")),
        _ => return Err(error!(Malformed, "this is no ONNX TensorProto: it has no data_type")),
    }

    let (mut description, mut data_field) = (Description::default(), None);
    for field in proto::fields(message) {
        let Field { number, whole, value, .. } = field?;
        match data_field_name(number) {
            Some(_) if value.is_empty() && number != proto::STRING_DATA => {}
            Some(name) => {
                if let Some(other) = data_field.replace(number).filter(|other| *other != number) {
                    let other = data_field_name(other).unwrap_or_default();
                    return Err(error!(Malformed, "both {other} and {name} have values"));
                }
            }
            None if number == proto::SEGMENT => {
                return Err(error!(Unsupported, "a segment of an ONNX tensor is not supported"));
            }
            None => description.merge(whole).map_err(|cause| malformed(&cause, value.start))?,
        }
        if description.data_location != 0 || number == proto::EXTERNAL_DATA {
            return Err(error!(
                Unsupported,
                "the tensor has external data; load it into the tensor first"
            ));
        }
    }
    Ok((description, data_field))
}

fn malformed(cause: &DecodeError, offset: usize) -> Error {
    error!(Malformed, "{cause}").at_byte(offset)
}

fn unsupported_type(data_type: i64) -> Error {
    let name = match data_type {
        21 => "UINT4",
        22 => "INT4",
        23 => "FLOAT4E2M1",
        25 => "UINT2",
        26 => "INT2",
        _ => return error!(Unsupported, "the ONNX data_type {data_type} is not supported"),
    };
    error!(Unsupported, "the ONNX type {name} is narrower than a byte, which is not supported")
}

/// Where a dtype's values are if they are not raw.
fn typed_field(dtype: DType) -> usize {
    match dtype {
        DType::F32 | DType::Complex64 => proto::FLOAT_DATA,
        DType::F64 | DType::Complex128 => proto::DOUBLE_DATA,
        DType::I64 => proto::INT64_DATA,
        DType::U32 | DType::U64 => proto::UINT64_DATA,
        DType::String => proto::STRING_DATA,
        _ => proto::INT32_DATA,
    }
}

/// The occurrences of a field, in a message that [`describe`] has walked.
fn occurrences(message: &[u8], number: usize) -> impl Iterator<Item = Field<'_>> {
    proto::fields(message).map_while(Result::ok).filter(move |field| field.number == number)
}

fn value_of<'m>(message: &'m [u8], field: Field<'_>) -> Result<&'m [u8]> {
    let (unit, unpacked) = match field.number {
        proto::FLOAT_DATA => (4, proto::FIXED32),
        proto::DOUBLE_DATA => (8, proto::FIXED64),
        _ => (1, proto::DELIMITED),
    };
    let fits = [proto::DELIMITED, unpacked].contains(&field.wire_type)
        && field.value.len().is_multiple_of(unit);
    message.get(field.value.clone()).filter(|_| fits).ok_or_else(|| {
        let name = data_field_name(field.number).unwrap_or_default();
        error!(Malformed, "{name} has the wrong protobuf type or length").at_byte(field.value.start)
    })
}

/// Little-endian cells: shared if they are in one piece, and else joined.
fn cell_bytes<'a>(input: &Storage<'a>, number: usize) -> Result<Storage<'a>> {
    let message = input.bytes();
    let (mut pieces, mut len, mut last) = (0, 0, 0..0);
    for field in occurrences(message, number) {
        last = field.value.clone();
        (pieces, len) = (pieces + 1, len + value_of(message, field)?.len());
    }
    // Of a field that is not repeated, the last occurrence counts.
    if pieces <= 1 || number == proto::RAW_DATA {
        return input.clone().claim(last.start, last.len());
    }
    Storage::filled(len, |mut out| {
        occurrences(message, number).try_for_each(|field| {
            Ok(std::io::Write::write_all(&mut out, value_of(message, field)?)?)
        })
    })
}

fn check_count(values: usize, layout: &Layout) -> Result<()> {
    let (shape, cells) = (layout.shape(), layout.cells());
    if values != cells {
        return Err(error!(
            Malformed,
            "the shape {shape:?} has {cells} cells, but there are {values} values"
        ));
    }
    Ok(())
}

fn integers(message: &[u8], dtype: DType, layout: Layout) -> Result<Tensor<'static>> {
    let mut all = Integers::default();
    for field in occurrences(message, typed_field(dtype)) {
        all.merge(field.whole).map_err(|cause| malformed(&cause, field.value.start))?;
    }
    let signed = all.int32_data.iter().chain(&all.int64_data).map(|value| i128::from(*value));
    let values = signed.chain(all.uint64_data.iter().map(|value| i128::from(*value)));
    check_count(values.clone().count(), &layout)?;

    let (width, range) = (layout.width(), typed_range(dtype, layout.width()));
    let cells = Storage::filled(layout.byte_len(), |out| {
        for (position, (value, cell)) in values.zip(out.chunks_exact_mut(width)).enumerate() {
            if !range.contains(&value) {
                let error = error!(Malformed, "{value} is out of range for {dtype}");
                return Err(error.at_cell(layout.index_of(position)));
            }
            cell.copy_from_slice(value.to_le_bytes().split_at(width).0);
        }
        Ok(())
    })?;
    Tensor::fixed(dtype, layout, cells)
}

/// Floats of 8 and 16 bits are stored as their bits, unsigned.
fn typed_range(dtype: DType, width: usize) -> RangeInclusive<i128> {
    let values = 1i128 << (8 * width);
    match dtype {
        DType::Bool => 0..=1,
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => -values / 2..=values / 2 - 1,
        _ => 0..=values - 1,
    }
}

fn strings(
    message: &[u8],
    stated: Option<DType>,
    layout: Layout,
    limits: &Limits,
) -> Result<Tensor<'static>> {
    let cells = occurrences(message, proto::STRING_DATA).map(|field| value_of(message, field));
    let cells = cells.collect::<Result<Vec<_>>>()?;
    check_count(cells.len(), &layout)?;
    let is_text = || cells.iter().all(|cell| str::from_utf8(cell).is_ok());
    let dtype = match stated {
        None | Some(DType::String) if is_text() => DType::String,
        None | Some(DType::Binary) => DType::Binary,
        Some(other) => {
            return Err(error!(Malformed, "the dtype {other} doesn't fit these strings"));
        }
    };
    let cells =
        VariableCells::borrowing(dtype, cells.into_iter().map(|data| RawCell { tag: &[], data }))?;
    limits.check_tensor(cells.content_len())?;
    Tensor::variable(dtype, layout, cells.owned())
}
