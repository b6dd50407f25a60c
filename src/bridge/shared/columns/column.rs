//! From one column, in any number of chunks, to its tensors.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, GenericListArray, OffsetSizeTrait};
use arrow_schema::{DataType, Field};

use super::extension::{BOOL8, Extension, FIXED_SHAPE, VARIABLE_SHAPE};
use super::{EXTENSION_PREFIX, Expansion, ONE_ROW, ROWS_ARE_TENSORS, leaf};
use crate::bridge::shared::keys;
use crate::dtype::DType;
use crate::error::{Error, Quoted, Result, error};
use crate::labels::{Labels, Metadata};
use crate::layout::{Layout, PerAxis, claimed_shape};
use crate::limits::Limits;
use crate::tensor::Tensor;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    FixedShape,
    VariableShape,
}

pub(super) struct Column {
    kind: Kind,
    extension: Extension,
    dtype: DType,
    /// Each with the row that it starts at.
    chunks: Vec<(usize, ArrayRef)>,
    rows: usize,
    /// Else the rows are the first axis of one tensor.
    pub rows_are_tensors: bool,
    first_axis: String,
    /// One for each tensor, or one for all.
    labels: Vec<Labels>,
}

impl Column {
    pub fn new(field: &Field, arrays: Vec<ArrayRef>) -> Result<Self> {
        let ours = |key| field.metadata().get(key).map(String::as_str);
        let kind = match field.extension_type_name() {
            Some(FIXED_SHAPE) => Kind::FixedShape,
            Some(VARIABLE_SHAPE) => Kind::VariableShape,
            _ => Kind::Plain,
        };
        let json = field.extension_type_metadata().filter(|_| kind != Kind::Plain);
        let extension = Extension::parse(json.unwrap_or_default())?;
        let dtype = dtype(field, kind, ours(keys::DTYPE).map(DType::from_stored).transpose()?)?;

        let (mut chunks, mut rows) = (Vec::new(), 0usize);
        for array in arrays {
            chunks.push((rows, Arc::clone(&array)));
            rows = rows.saturating_add(array.len());
        }
        let rows_are_tensors = match (kind, ours(keys::ROWS)) {
            (Kind::VariableShape, _) | (Kind::FixedShape, Some(ROWS_ARE_TENSORS)) => true,
            (Kind::FixedShape, Some(ONE_ROW)) => rows == 1,
            _ => false,
        };
        let labels = labels(field, if rows_are_tensors { rows } else { 1 })?;
        let first_axis = ours(keys::FIRST_AXIS).unwrap_or_default().to_owned();
        Ok(Self { kind, extension, dtype, chunks, rows, rows_are_tensors, first_axis, labels })
    }

    pub fn tensor_count(&self) -> usize {
        if self.rows_are_tensors { self.rows } else { 1 }
    }

    pub fn tensor(&self, index: usize, expansion: &mut Expansion) -> Result<Tensor<'static>> {
        let (shape, leaves) = self.shape_and_leaves(index)?;
        let shape = claimed_shape(shape.into_iter(), &expansion.limits)?;
        let leading = usize::from(!self.rows_are_tensors);
        let order = self.extension.order(shape.get(leading..).unwrap_or_default());
        let order = order
            .map_err(|error| if self.rows_are_tensors { in_row(error, index) } else { error })?;

        let mut labels =
            self.labels.get(index).or(self.labels.first()).cloned().unwrap_or_default();
        let first_name = (leading > 0).then_some(self.first_axis.as_str());
        let names = order.iter().map(|axis| self.extension.dim_name(*axis));
        labels.dim_names = first_name.into_iter().chain(names).collect();
        // Every row has its own copy of the names.
        expansion.add(labels.dim_names.byte_len())?;

        let order: PerAxis<usize> =
            (0..leading).chain(order.iter().map(|axis| axis + leading)).collect();
        let layout = Layout::row_major(shape, self.dtype.width().unwrap_or(1))?.permuted(&order)?;
        Ok(leaf::read(&leaves, self.dtype, layout, expansion)?.with_labels(labels.shared()))
    }

    /// The physical shape of a tensor, and its cells.
    fn shape_and_leaves(&self, index: usize) -> Result<(Vec<usize>, Vec<ArrayRef>)> {
        let (arrays, mut shape) = if self.rows_are_tensors {
            let before = self.chunks.partition_point(|(start, _)| *start <= index);
            let chunk = self.chunks.get(before.wrapping_sub(1));
            (Vec::from_iter(chunk.map(|(start, array)| array.slice(index - start, 1))), vec![])
        } else {
            (self.chunks.iter().map(|(_, array)| Arc::clone(array)).collect(), vec![self.rows])
        };
        let (row_shape, (lists, leaves)) = match (self.kind, arrays.first()) {
            (Kind::VariableShape, Some(row)) => variable_shape_row(row, index)?,
            (Kind::FixedShape, _) => {
                let shape = self.extension.shape.clone();
                (
                    shape.ok_or_else(|| error!(Malformed, "the tensor metadata has no shape"))?,
                    flatten(arrays, index)?,
                )
            }
            _ => flatten(arrays, index).map(|(lists, leaves)| (lists.clone(), (lists, leaves)))?,
        };
        let cells = Layout::row_major(row_shape.as_slice().into(), 1)?.cells();
        let stored = lists.iter().copied().fold(1, usize::saturating_mul);
        // Lists that have no rows have no length.
        if stored != cells && (self.rows > 0 || stored > 0) {
            let error = error!(
                Malformed,
                "the shape {row_shape:?} has {cells} cells, but the list has {stored}"
            );
            return Err(in_row(error, index));
        }
        shape.extend(row_shape);
        Ok((shape, leaves))
    }
}

fn in_row(error: Error, row: usize) -> Error {
    error.within(format_args!("row {row}"))
}

/// Checks the storage type on the way to its leaf.
fn dtype(field: &Field, kind: Kind, stated: Option<DType>) -> Result<DType> {
    let misfit =
        || error!(Malformed, "the tensor extension doesn't fit the type {}", field.data_type());
    let mut field = match (kind, field.data_type()) {
        (Kind::Plain, _) => field,
        (Kind::FixedShape, list) => item_of(list).ok_or_else(misfit)?,
        (Kind::VariableShape, DataType::Struct(children)) => {
            let item = |name| item_of(children.find(name)?.1.data_type());
            item("shape")
                .filter(|size| *size.data_type() == DataType::Int32)
                .and(item("data"))
                .ok_or_else(misfit)?
        }
        (Kind::VariableShape, _) => return Err(misfit()),
    };
    loop {
        match (field.extension_type_name(), item_of(field.data_type())) {
            (None, Some(item)) => field = item,
            (None, None) => return leaf::dtype(field.data_type(), stated),
            (Some(BOOL8), _) if *field.data_type() == DataType::Int8 => return Ok(DType::Bool),
            (Some(name), _) => {
                return Err(error!(
                    Unsupported,
                    "the extension type {} is no tensor's here",
                    Quoted(name)
                ));
            }
        }
    }
}

fn item_of(list: &DataType) -> Option<&Field> {
    match list {
        DataType::FixedSizeList(item, _) | DataType::List(item) | DataType::LargeList(item) => {
            Some(item)
        }
        _ => None,
    }
}

fn labels(field: &Field, tensors: usize) -> Result<Vec<Labels>> {
    fn labelled<'t>(
        name: Option<&str>,
        entries: impl Iterator<Item = (&'t String, &'t String)>,
    ) -> Labels {
        let mut labels = Labels::default();
        labels.set_name(name);
        labels.set_metadata(entries.map(|(key, value)| (key.as_str(), value.as_str())));
        labels
    }
    if let Some(json) = field.metadata().get(keys::LABELS) {
        let each: Vec<(Option<String>, Metadata)> =
            keys::parsed(keys::LABELS, serde_json::from_str(json))?;
        // Otherwise rows were added or dropped, and the list says nothing of those that are left.
        if each.len() == tensors {
            return Ok(each
                .iter()
                .map(|(name, metadata)| labelled(name.as_deref(), metadata.iter()))
                .collect());
        }
    }
    let name = keys::name_from_json(field.metadata().get(keys::NAME), field.name())?;
    let entries = field.metadata().iter().filter(|(key, _)| !key.starts_with(EXTENSION_PREFIX));
    Ok(vec![labelled(name.as_deref(), entries)])
}

/// The length of the lists at each level, and the leaves below them.
type Flattened = (Vec<usize>, Vec<ArrayRef>);

fn variable_shape_row(row: &ArrayRef, index: usize) -> Result<(Vec<usize>, Flattened)> {
    flatten(vec![Arc::clone(row)], index)?;
    let child =
        |name| flatten(row.as_struct().column_by_name(name).into_iter().cloned().collect(), index);
    let sizes = child("shape")?.1;
    let sizes = sizes.first().map_or(&[][..], |sizes| sizes.as_primitive::<Int32Type>().values());
    let shape = claimed_shape(sizes.iter().copied(), &Limits::new());
    Ok((shape.map_err(|error| in_row(error, index))?.into_vec(), child("data")?))
}

/// Goes down through lists of one length a level. `first_row` is the row that `level` starts at.
fn flatten(mut level: Vec<ArrayRef>, first_row: usize) -> Result<Flattened> {
    let (mut lists, mut items_a_row) = (Vec::new(), 1usize);
    loop {
        let (mut below, mut len, mut done) = (Vec::new(), None, 0usize);
        for array in &level {
            let at_item = |error, item: usize| {
                in_row(error, first_row + done.saturating_add(item) / items_a_row.max(1))
            };
            let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
            if let Some(item) = nulls.and_then(|nulls| nulls.iter().position(|is_valid| !is_valid))
            {
                return Err(at_item(error!(Unsupported, "a tensor can't hold a null"), item));
            }
            let values = match array.data_type() {
                DataType::FixedSizeList(..) => {
                    let list = array.as_fixed_size_list();
                    let size = *len.insert(list.value_length() as usize);
                    Some(Ok(list.values().slice(0, list.len() * size)))
                }
                DataType::List(_) => Some(equal_lists(array.as_list::<i32>(), &mut len)),
                DataType::LargeList(_) => Some(equal_lists(array.as_list::<i64>(), &mut len)),
                _ => None,
            };
            below.extend(values.transpose().map_err(|(error, item)| at_item(error, item))?);
            done = done.saturating_add(array.len());
        }
        if below.is_empty() {
            return Ok((lists, level));
        }
        lists.push(len.unwrap_or(0));
        items_a_row = items_a_row.saturating_mul(len.unwrap_or(0));
        level = below;
    }
}

/// The values of lists that all have the length `len`, which the first list sets.
fn equal_lists<O: OffsetSizeTrait>(
    lists: &GenericListArray<O>,
    len: &mut Option<usize>,
) -> Result<ArrayRef, (Error, usize)> {
    for (item, own) in lists.offsets().lengths().enumerate() {
        let len = *len.get_or_insert(own);
        if own != len {
            return Err((
                error!(Unsupported, "the lists are ragged: {own} items after {len}"),
                item,
            ));
        }
    }
    let start = lists.value_offsets().first().map_or(0, |start| start.as_usize());
    Ok(lists.values().slice(start, lists.len() * len.unwrap_or(0)))
}
