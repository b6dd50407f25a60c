//! From tensors to a record batch.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, FixedSizeListArray, Int32Array, ListArray, RecordBatch, RecordBatchOptions,
    StructArray,
};
use arrow_buffer::OffsetBuffer;
use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{Field, FieldRef, Schema};
use serde_json::{Value, json};

use super::extension::{self, FIXED_SHAPE, VARIABLE_SHAPE};
use super::{EXTENSION_PREFIX, ONE_ROW, ROWS_ARE_TENSORS, leaf, too_large};
use crate::base::error::{Error, Remedy, Result, error};
use crate::base::limits::Limits;
use crate::base::options::{EncodeOptions, Rows};
use crate::bridge::shared::keys;
use crate::tensor::Tensor;
use crate::tensor::labels::{ENTRY_OVERHEAD, MAX_FLATBUFFER_TEXT, Metadata};

/// More than a field takes in a schema, besides its text.
const FIELD_OVERHEAD: usize = 512;

pub(crate) fn write(tensors: &[Tensor<'_>], options: &EncodeOptions) -> Result<RecordBatch> {
    let rows = options.rows.unwrap_or_else(|| default_rows(tensors));
    let (groups, names) = match (rows, tensors.first()) {
        (Rows::Tensors, Some(first)) => {
            check_alike(tensors)?;
            let name = first.name().filter(|_| has_one_name(tensors)).unwrap_or("tensor");
            (tensors.chunks(tensors.len()), vec![name.to_owned()])
        }
        _ => (tensors.chunks(1), keys::distinct_names(tensors, "")),
    };
    if rows == Rows::FirstAxis {
        check_first_axes(tensors)?;
    }

    let (mut fields, mut arrays, mut schema_bytes) = (Vec::new(), Vec::new(), 0);
    for ((index, group), name) in groups.enumerate().zip(names) {
        let Some(first) = group.first() else { continue };
        let mut metadata = labels(group, first, &name, &options.limits)?;
        let array = array(group, first, rows, &mut metadata, options)
            .map_err(|error| error.in_tensor(index, first.name()))?;
        let entries = metadata.iter().map(|(key, value)| ENTRY_OVERHEAD + key.len() + value.len());
        schema_bytes += FIELD_OVERHEAD + name.len() + entries.sum::<usize>();
        options.limits.check_header(schema_bytes)?;
        if schema_bytes > MAX_FLATBUFFER_TEXT {
            return Err(error!(LimitExceeded, "the names and metadata are too large for a schema"));
        }
        fields.push(Field::new(name, array.data_type().clone(), false).with_metadata(metadata));
        arrays.push(array);
    }
    let options = RecordBatchOptions::new()
        .with_row_count(Some(arrays.first().map_or(0, |array| array.len())));
    RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)
        .map_err(too_large)
}

fn default_rows(tensors: &[Tensor<'_>]) -> Rows {
    if tensors.len() > 1 && has_one_name(tensors) && check_alike(tensors).is_ok() {
        Rows::Tensors
    } else if check_first_axes(tensors).is_ok() {
        Rows::FirstAxis
    } else {
        Rows::One
    }
}

fn has_one_name(tensors: &[Tensor<'_>]) -> bool {
    tensors.iter().all(|tensor| tensor.name() == tensors.first().and_then(Tensor::name))
}

fn check_alike(tensors: &[Tensor<'_>]) -> Result<()> {
    for (index, (before, tensor)) in tensors.iter().zip(tensors.iter().skip(1)).enumerate() {
        if tensor.dtype() != before.dtype() || !tensor.dim_names().eq(before.dim_names()) {
            let error = error!(
                InvalidArgument,
                "the rows of a column need one dtype, rank and set of dimension names"
            );
            return Err(error.in_tensor(index + 1, tensor.name()).with_remedy(Remedy::ChangeRows));
        }
    }
    Ok(())
}

fn check_first_axes(tensors: &[Tensor<'_>]) -> Result<()> {
    let rows = tensors.first().and_then(|first| first.shape().first()).copied().unwrap_or(0);
    for (index, tensor) in tensors.iter().enumerate() {
        let checked = match tensor.shape().split_first() {
            None => Err(error!(InvalidArgument, "a scalar has no first axis to be the rows")),
            Some((&len, _)) if len != rows => Err(error!(
                InvalidArgument,
                "its first axis has {len} rows, and the first tensor's {rows}"
            )),
            Some((_, row)) => to_i32(row.iter().product(), "cells in a row").map(drop),
        };
        checked.map_err(|error| {
            error.in_tensor(index, tensor.name()).with_remedy(Remedy::ChangeRows)
        })?;
    }
    Ok(())
}

fn to_i32(count: usize, what: &str) -> Result<i32> {
    count.try_into().map_err(|_| -> Error {
        error!(LimitExceeded, "{count} {what} don't fit Arrow's 32-bit sizes")
            .with_remedy(Remedy::ChangeRows)
    })
}

/// The field metadata that gives back the dtype and the labels of `group`.
fn labels(
    group: &[Tensor<'_>],
    first: &Tensor<'_>,
    column_name: &str,
    limits: &Limits,
) -> Result<Metadata> {
    // The tensors of one input may share one large map.
    let is_firsts =
        |other: &Metadata| std::ptr::eq(other, first.metadata()) || other == first.metadata();
    let is_arrows_own = |key: &String| key.starts_with(EXTENSION_PREFIX);
    let mut metadata = Metadata::new();
    if has_one_name(group)
        && group.iter().map(Tensor::metadata).all(is_firsts)
        && !first.metadata().keys().any(is_arrows_own)
    {
        metadata.clone_from(first.metadata());
    } else {
        let (mut each, mut bytes) = (Vec::new(), 0);
        for tensor in group {
            bytes += tensor.label_bytes();
            limits.check_header(bytes)?;
            each.push(json!([tensor.name(), tensor.metadata()]));
        }
        metadata.insert(keys::LABELS.into(), Value::from(each).to_string());
    }
    let name = keys::name_to_json(first, column_name).filter(|_| has_one_name(group));
    metadata.extend(name.map(|json| (keys::NAME.into(), json)));
    if !leaf::is_native(first.dtype()) {
        metadata.insert(keys::DTYPE.into(), first.dtype().to_string());
    }
    Ok(metadata)
}

/// The column of `group`; what says how to read it goes to `metadata`.
fn array(
    group: &[Tensor<'_>],
    first: &Tensor<'_>,
    rows: Rows,
    metadata: &mut Metadata,
    options: &EncodeOptions,
) -> Result<ArrayRef> {
    let mut set = |key: &str, value: &str| metadata.insert(key.into(), value.into());
    let cells = || leaf::write(group, first.dtype(), options);
    let (mut dim_names, mut shape, mut len) = (first.dim_names(), first.shape(), group.len());
    if rows == Rows::FirstAxis {
        len = shape.split_off_first().copied().unwrap_or(0);
        dim_names.next().flatten().map(|name| set(keys::FIRST_AXIS, name));
        if shape.is_empty() {
            return cells();
        }
    }
    if group.iter().any(|tensor| tensor.shape() != first.shape()) {
        set(EXTENSION_TYPE_NAME_KEY, VARIABLE_SHAPE);
        set(EXTENSION_TYPE_METADATA_KEY, &extension::to_json(None, dim_names));
        return variable_shape(group, first.rank(), cells);
    }
    match rows {
        Rows::FirstAxis => None,
        Rows::Tensors => set(keys::ROWS, ROWS_ARE_TENSORS),
        Rows::One => set(keys::ROWS, ONE_ROW),
    };
    set(EXTENSION_TYPE_NAME_KEY, FIXED_SHAPE);
    set(EXTENSION_TYPE_METADATA_KEY, &extension::to_json(Some(shape), dim_names));
    fixed_size_list(to_i32(shape.iter().product(), "cells in a row")?, cells()?, len)
}

fn variable_shape(
    group: &[Tensor<'_>],
    rank: usize,
    cells: impl FnOnce() -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    to_i32(
        group.iter().map(Tensor::len).fold(0, usize::saturating_add),
        "cells of different shapes",
    )?;
    let sizes = group.iter().flat_map(Tensor::shape).map(|len| to_i32(*len, "steps of an axis"));
    let sizes = Int32Array::from(sizes.collect::<Result<Vec<_>>>()?);
    let shape = fixed_size_list(rank as i32, Arc::new(sizes), group.len())?;

    let (offsets, cells) = (OffsetBuffer::from_lengths(group.iter().map(Tensor::len)), cells()?);
    let data: ArrayRef = Arc::new(
        ListArray::try_new(child("item", &cells), offsets, cells, None).map_err(too_large)?,
    );
    let fields = [child("data", &data), child("shape", &shape)].into();
    Ok(Arc::new(StructArray::try_new(fields, vec![data, shape], None).map_err(too_large)?))
}

fn fixed_size_list(size: i32, items: ArrayRef, len: usize) -> Result<ArrayRef> {
    let list =
        FixedSizeListArray::try_new_with_length(child("item", &items), size, items, None, len);
    Ok(Arc::new(list.map_err(too_large)?))
}

fn child(name: &str, array: &ArrayRef) -> FieldRef {
    Arc::new(Field::new(name, array.data_type().clone(), false))
}
