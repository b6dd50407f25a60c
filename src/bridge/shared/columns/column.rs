//! From one column, in any number of chunks, to its tensors.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::Field;

use super::column_type::{ColumnType, Kind};
use super::extension::Extension;
use super::lists::{flatten, in_row, variable_shape_row};
use super::{EXTENSION_PREFIX, Expansion, ONE_ROW, ROWS_ARE_TENSORS, leaf};
use crate::base::error::{Result, error};
use crate::base::layout::{Layout, PerAxis, claimed_shape};
use crate::bridge::shared::keys;
use crate::dtype::DType;
use crate::tensor::Tensor;
use crate::tensor::labels::{Labels, Metadata};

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
    pub fn new(field: &Field, column_type: ColumnType, arrays: Vec<ArrayRef>) -> Result<Self> {
        let ColumnType { kind, extension, dtype } = column_type;
        let ours = |key| field.metadata().get(key).map(String::as_str);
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
        if index > 0 {
            // The input states these once for all its rows.
            expansion
                .add(labels.dim_names.byte_len() + labels.name.as_deref().map_or(0, str::len))?;
        }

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
