//! Decodes a column of float lists that have one length and no nulls. The `parquet` crate makes lists
//! level by level, which takes two fifths of its time; here the levels are only checked.

use std::sync::Arc;

use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{ArrayRef, ArrowPrimitiveType, LargeListArray, PrimitiveArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, FieldRef};
use parquet::basic::Type;
use parquet::column::page::PageReader;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{self, DoubleType, FloatType};
use parquet::schema::types::ColumnDescPtr;

use crate::base::Result;

/// Gives a chunk of rows at a time. It ends at the first chunk that is irregular or damaged, of which
/// the crate's own reader can say more.
pub(super) type FloatLists = Box<dyn Iterator<Item = ArrayRef> + Send>;

/// None for any other column.
pub(super) fn open(
    data_type: &DataType,
    column: ColumnDescPtr,
    pages: impl FnOnce() -> Result<Box<dyn PageReader>>,
    chunk_rows: usize,
) -> Result<Option<FloatLists>> {
    let DataType::LargeList(item) = data_type else { return Ok(None) };
    let chunks = match (item.data_type(), column.physical_type(), column.max_rep_level()) {
        (DataType::Float32, Type::FLOAT, 1) => chunks::<FloatType, Float32Type>,
        (DataType::Float64, Type::DOUBLE, 1) => chunks::<DoubleType, Float64Type>,
        _ => return Ok(None),
    };
    Ok(Some(chunks(Arc::clone(item), column, pages()?, chunk_rows)))
}

fn chunks<Stored, Read>(
    item: FieldRef,
    column: ColumnDescPtr,
    pages: Box<dyn PageReader>,
    chunk_rows: usize,
) -> FloatLists
where
    Stored: data_type::DataType<T = Read::Native>,
    Read: ArrowPrimitiveType,
{
    let mut reader = ColumnReaderImpl::<Stored>::new(column, pages);
    let (mut definitions, mut repetitions) = (Vec::new(), Vec::new());
    Box::new(std::iter::from_fn(move || {
        let mut values = Vec::with_capacity(repetitions.len());
        definitions.clear();
        repetitions.clear();
        let (rows, present, levels) = reader
            .read_records(chunk_rows, Some(&mut definitions), Some(&mut repetitions), &mut values)
            .ok()?;
        // A null and an empty list each have a level without a value.
        let len = row_len(&repetitions, rows).filter(|_| present == levels)?;
        let offsets = OffsetBuffer::from_repeated_length(len, rows);
        let values = Arc::new(PrimitiveArray::<Read>::new(values.into(), None));
        Some(Arc::new(LargeListArray::try_new(Arc::clone(&item), offsets, values, None).ok()?) as _)
    }))
}

/// The length of all the rows, each of which is a 0 and then 1s.
fn row_len(repetitions: &[i16], rows: usize) -> Option<usize> {
    let len = repetitions.len().checked_div(rows).filter(|len| len * rows == repetitions.len())?;
    let (first, later) = repetitions.split_at(len);
    let (start, rest) = first.split_first()?;
    let is_one_row = *start == 0 && rest.iter().all(|level| *level == 1);
    (is_one_row && repetitions.starts_with(later)).then_some(len)
}
