//! The elements of one column's tensors, cut into the arrays and buffers of a batch.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::DataType;
use byteorder::{ByteOrder, LittleEndian};

use super::buffers::{Buffer, ColumnBatch, DetachedColumn};
use super::field::to_i32;
use super::plan::PlannedColumn;
use crate::base::{EncodeOptions, Result, Storage, error};
use crate::bridge::arrow::types::Node;
use crate::codec::RowShapes;
use crate::dtype::DType;
use crate::lazy::{Cursor, JoinedCursor, LazyTensor, spooled_variable};
use crate::tensor::elements::ElementsBuilder;
use crate::tensor::{Body, Entry, Outgoing, Part};

pub(super) struct ColumnElements<'t, 'a> {
    tensors: &'t [LazyTensor<'a>],
    shapes: &'t RowShapes,
    data_type: &'t DataType,
    cursor: JoinedCursor<'t, 'a>,
    /// The position of each row's first element, and of the end; unless all rows have `row_elements`.
    starts: Vec<usize>,
    row_elements: usize,
    /// For elements of variable length, whose sizes a batch must state first: their offsets and values.
    packed: Option<[Storage<'a>; 2]>,
    options: &'t EncodeOptions,
}

impl<'t, 'a> ColumnElements<'t, 'a> {
    /// With `in_memory`, the whole output is, so there is no use in a spool.
    pub fn new(
        PlannedColumn { tensors, shapes }: &'t PlannedColumn<'a>,
        data_type: &'t DataType,
        rows: usize,
        in_memory: bool,
        options: &'t EncodeOptions,
    ) -> Result<Self> {
        let total = tensors
            .iter()
            .try_fold(0usize, |all, tensor| all.checked_add(tensor.layout().byte_len()));
        total.ok_or_else(|| error!(LimitExceeded, "the column has more bytes than any file"))?;
        let elements: usize = tensors.iter().map(LazyTensor::len).sum();
        let mut starts = Vec::new();
        if !shapes.are_equal() {
            starts = running_sums((0..rows).map(|row| shapes.get(row).iter().product()));
        }
        let (cursor, row_elements) = (JoinedCursor::new(tensors), elements / rows.max(1));
        let mut column = Self {
            tensors,
            shapes,
            data_type,
            cursor,
            starts,
            row_elements,
            packed: None,
            options,
        };
        if let Some(dtype) =
            tensors.first().map(LazyTensor::dtype).filter(|dtype| dtype.width().is_none())
        {
            column.packed = Some(column.pack(dtype, elements, in_memory)?);
            column.cursor.rest();
        }
        Ok(column)
    }

    fn pack(&mut self, dtype: DType, elements: usize, in_memory: bool) -> Result<[Storage<'a>; 2]> {
        if let [only] = self.tensors
            && let Body::Variable(elements) = only.body(false, self.options)?
        {
            match elements.to_offsets() {
                [Part::Ready(offsets), Part::Ready(values)] => return Ok([offsets, values]),
                [offsets, values] if in_memory => {
                    return Ok([offsets.into_storage()?, values.into_storage()?]);
                }
                _ => {}
            }
        }
        let cursor: &mut dyn Cursor = &mut self.cursor;
        let packed = if in_memory {
            let mut builder = ElementsBuilder::new(dtype.is_media());
            cursor.for_each(0..elements, |block| {
                block.elements().try_for_each(|element| builder.push(element))
            })?;
            builder.finish()
        } else {
            spooled_variable(cursor, 0..elements, dtype)?
        };
        let [offsets, values] = Arc::new(packed).to_offsets();
        Ok([offsets.into_storage()?, values.into_storage()?])
    }

    fn elements(&self, rows: &Range<usize>) -> Range<usize> {
        let start =
            |row: usize| self.starts.get(row).copied().unwrap_or_else(|| row * self.row_elements);
        start(rows.start)..start(rows.end)
    }

    /// The bytes of the elements of these rows, with the offsets of those that vary in length.
    pub fn byte_len(&self, rows: &Range<usize>) -> usize {
        let elements = self.elements(rows);
        match &self.packed {
            Some([offsets, _]) => {
                offset_at(offsets, elements.end) - offset_at(offsets, elements.start)
                    + elements.len() * size_of::<i64>()
            }
            None => elements.len() * self.tensors.first().map_or(0, |first| first.layout().width()),
        }
    }

    /// As [`batch`](Self::batch). Elements that only this cursor can get to are copied now.
    pub fn detached(&mut self, rows: Range<usize>) -> Result<DetachedColumn<'t, 'a>> {
        let elements = self.elements(&rows);
        let (start, tensors) = match (self.cursor.around(&elements), self.tensors.first()) {
            (None, Some(first)) if self.packed.is_none() && !elements.is_empty() => {
                let entry = Entry::new(first.dtype(), [elements.len()][..].into())?;
                let copy = |out: &mut [u8]| self.cursor.copy(elements.clone(), out);
                let copy = Storage::filled(entry.layout.byte_len(), copy)?;
                (elements.start, vec![LazyTensor::stored(entry, copy.into())?].into())
            }
            (around, _) => around.map_or((0, [][..].into()), |(start, own)| (start, own.into())),
        };
        let nodes = self.batch(rows, false)?.nodes;
        Ok(DetachedColumn {
            nodes,
            data_type: self.data_type,
            tensors,
            start,
            options: self.options,
        })
    }

    pub fn batch(&mut self, rows: Range<usize>, is_last: bool) -> Result<ColumnBatch<'_, 't, 'a>> {
        let mut nodes = Vec::new();
        let mut push = |len, buffers| nodes.push(Node { len, validity: None, buffers });
        let shapes = rows.clone().map(|row| self.shapes.get(row));
        let (mut data_type, mut len) = (self.data_type, rows.len());
        if let DataType::Struct(children) = data_type {
            push(len, Vec::new());
            data_type = children.first().map_or(data_type, |data| data.data_type());
        }
        loop {
            data_type = match data_type {
                DataType::FixedSizeList(item, size) => {
                    push(len, Vec::new());
                    len = len.saturating_mul(*size as usize);
                    item.data_type()
                }
                DataType::List(item) => {
                    let is_flat = matches!(self.data_type, DataType::Struct(_));
                    let items = |shape: &[usize]| {
                        shape.iter().take(if is_flat { shape.len() } else { 1 }).product()
                    };
                    let ends = running_sums(shapes.clone().map(items));
                    push(len, vec![sizes(ends.iter(), "elements of different shapes")?]);
                    len = ends.last().copied().unwrap_or(0);
                    item.data_type()
                }
                _ => break,
            };
        }
        push(len, self.leaf_buffers(self.elements(&rows))?);
        if let DataType::Struct(_) = self.data_type {
            push(rows.len(), Vec::new());
            let lens = shapes.flatten();
            push(lens.clone().count(), vec![sizes(lens, "steps of an axis")?]);
        }
        Ok(ColumnBatch {
            nodes,
            data_type: self.data_type,
            cursor: &mut self.cursor,
            then_rests: is_last || place_bytes(self.tensors) == 0,
            options: self.options,
        })
    }

    fn leaf_buffers(&self, elements: Range<usize>) -> Result<Vec<Buffer<'a>>> {
        let Some([offsets, values]) = &self.packed else {
            return Ok(vec![match self.tensors.first().map(LazyTensor::dtype) {
                Some(DType::Bool) => Buffer::Bits(elements),
                dtype => Buffer::Elements(elements, dtype.and_then(DType::width).unwrap_or(0)),
            }]);
        };
        let (start, end) = (offset_at(offsets, elements.start), offset_at(offsets, elements.end));
        let own = offsets
            .clone()
            .slice(elements.start * size_of::<i64>(), (elements.len() + 1) * size_of::<i64>())?;
        let own = match start {
            0 => Part::Ready(own),
            _ => Part::deferred(own.len(), move |sink| {
                (0..=elements.len()).try_for_each(|at| {
                    sink.put(&((offset_at(&own, at) - start) as i64).to_le_bytes())
                })
            }),
        };
        Ok(vec![
            Buffer::Computed(own),
            Buffer::Computed(Part::Ready(values.clone().slice(start, end - start)?)),
        ])
    }
}

/// What a column must keep from one batch to the next. Tensors that are rows each end with their
/// batch, and elements of variable length are packed before the first.
pub(super) fn place_bytes(column: &[LazyTensor<'_>]) -> usize {
    match column {
        [only] if only.dtype().width().is_some() => only.place_bytes(),
        _ => 0,
    }
}

/// 0, and the sum after each.
fn running_sums(lens: impl Iterator<Item = usize>) -> Vec<usize> {
    let sums = lens.scan(0usize, |sum, len| {
        *sum = sum.saturating_add(len);
        Some(*sum)
    });
    [0].into_iter().chain(sums).collect()
}

pub(in crate::bridge::arrow) fn offset_at(offsets: &Storage<'_>, element: usize) -> usize {
    let bytes = offsets.bytes().as_chunks::<8>().0.get(element);
    bytes.map_or(0, |bytes| LittleEndian::read_u64(bytes) as usize)
}

fn sizes<'s, 'a>(sizes: impl Iterator<Item = &'s usize>, what: &str) -> Result<Buffer<'a>> {
    let sizes = sizes.map(|size| to_i32(*size, what)).collect::<Result<Vec<_>>>()?;
    Ok(Buffer::Computed(Part::Ready(Storage::from_elements(sizes))))
}
