//! A column whose rows are tensors.

use std::sync::{Arc, Mutex};

use arrow_array::ArrayRef;

use super::column::Column;
use super::labels::RowLabels;
use super::leaf::Leaf;
use super::lists::in_row;
use super::table::CachedChunks;
use crate::base::{Remedy, Result, index_of, locked};
use crate::codec::TensorRows;
use crate::lazy::{Cursor, LazyTensor, Source, in_pieces};
use crate::store::Region;
use crate::tensor::elements::Elements;

/// Rows without elements cost an input nothing, so each counts as what it takes to be a tensor.
const BYTES_A_TENSOR: usize = 256;
const BYTES_AN_AXIS: usize = 16;
/// Up to here, the axes are within those bytes.
const INLINE_AXES: usize = 4;

/// Reads a column row by row. It keeps one chunk, so that its tensors needn't keep theirs.
pub(super) struct RowReader {
    pub column: Column,
    chunks: Mutex<CachedChunks>,
}

impl RowReader {
    pub fn new(column: Column) -> Self {
        Self { chunks: Mutex::new(CachedChunks::new(column.chunks())), column }
    }

    /// The row's physical shape, and its elements.
    pub fn read(&self, number: usize) -> Result<(Vec<usize>, Leaf)> {
        let (row, mut descent) = (self.row(number)?, self.column.descent());
        let leaf = self
            .column
            .leaf(&row, number, &mut descent)
            .map_err(|error| error.without_remedy(Remedy::AllowRagged))?;
        Ok((self.column.row_shape(&descent, Some(&row), number)?, leaf))
    }

    fn row(&self, number: usize) -> Result<ArrayRef> {
        let mut chunks = locked(&self.chunks);
        let (first, chunk) = chunks.containing(number)?;
        let row = chunk.slice(number - first, 1);
        // The last chunk is let go, since a checkpoint has a column for each tensor, and all of them stay open.
        if number + 1 == self.column.table.rows() {
            *chunks = CachedChunks::new(self.column.chunks());
        }
        Ok(row)
    }
}

pub(super) struct Rows {
    reader: Arc<RowReader>,
    labels: RowLabels,
    /// The shape of every row, if a row need not be read to be listed.
    shape: Option<Vec<usize>>,
    stored_values: Option<Region<'static>>,
}

impl Rows {
    /// With `verify`, a row with a null is refused when it is opened, and not when it is read.
    pub fn new(column: Column, labels: RowLabels, verify: bool) -> Result<Self> {
        let (descent, stored_values) = (column.descent(), column.stored_values());
        let is_known = !column.column_type.has_variable_shape()
            && column.column_type.dtype.width().is_some()
            && descent.lens.iter().all(|len| len.is_some_and(|len| len > 0));
        let is_unread =
            is_known && (stored_values.is_some() || (column.table.rows() == 1 && !verify));
        let shape = is_unread.then(|| column.row_shape(&descent, None, 0)).transpose()?;
        Ok(Self { reader: Arc::new(RowReader::new(column)), labels, shape, stored_values })
    }

    fn open(&self, number: usize) -> Result<LazyTensor<'static>> {
        let column = &self.reader.column;
        let (shape, leaf) = match &self.shape {
            Some(shape) => (shape.clone(), None),
            None => self.reader.read(number).map(|(shape, leaf)| (shape, Some(leaf)))?,
        };
        let entry = column
            .entry(None, &shape, self.labels.of(number)?)
            .map_err(|error| in_row(error, number))?;
        column.expansion.limits.check_layout(&entry.layout)?;
        let offsets = if entry.dtype.width().is_none() {
            entry.layout.element_count().saturating_mul(size_of::<i64>())
        } else {
            0
        };
        column.expansion.limits.check_expansion(0, offsets)?;
        let bytes = leaf.map_or(entry.layout.byte_len(), |leaf| leaf.byte_len());
        column.expansion.limits.check_tensor(bytes)?;
        column.count(number..number + 1, bytes.saturating_add(offsets))?;
        if number > 0 {
            // The input may state these once for all its rows.
            let names =
                entry.dim_names().chain([entry.name()]).flatten().map(str::len).sum::<usize>();
            column
                .expansion
                .add(0, names + BYTES_AN_AXIS * entry.rank().saturating_sub(INLINE_AXES))?;
        }
        match &self.stored_values {
            Some(values) => {
                LazyTensor::stored(entry, values.slice(number as u64 * bytes as u64, bytes)?)
            }
            None => {
                Ok(LazyTensor::computed(entry, Row { reader: Arc::clone(&self.reader), number }))
            }
        }
    }
}

impl TensorRows for Rows {
    fn len(&self) -> usize {
        self.reader.column.table.rows()
    }

    fn accept(&self, rows: usize) -> Result<()> {
        self.reader.column.allowance.add(BYTES_A_TENSOR, rows.saturating_mul(BYTES_A_TENSOR))
    }

    fn name(&self, row: usize) -> Result<Option<Arc<str>>> {
        self.labels.name(row)
    }

    fn tensor(&self, row: usize) -> Result<LazyTensor<'static>> {
        self.open(row).map_err(|error| self.reader.column.locate(error))
    }
}

struct Row {
    reader: Arc<RowReader>,
    number: usize,
}

impl Source for Row {
    fn is_slow_to_read(&self) -> bool {
        self.reader.column.table.is_slow_to_read()
    }

    fn whole(&self) -> Result<Option<Elements<'static>>> {
        let (shape, leaf) = self.reader.read(self.number)?;
        leaf.elements(|at| index_of(&shape, at)).map(Some)
    }

    fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        let (shape, leaf) = self.reader.read(self.number)?;
        Ok(in_pieces(leaf.dtype.width().unwrap_or(1), move |elements| {
            Ok((elements.start, leaf.piece(elements.start, |at| index_of(&shape, at))?))
        }))
    }
}
