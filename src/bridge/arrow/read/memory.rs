//! A table whose columns are arrays already.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{Fields, Schema};

use super::structs::{self, FlatField, Nesting};
use super::table::{Batches, Chunks, Sizes, Table, TableFile, no_row};
use crate::base::Result;
use crate::bridge::arrow::types;
use crate::codec::{Container, Reading, no_member};

pub(in crate::bridge::arrow) struct InMemory {
    /// For each column that is listed: the stored column, and the field of it.
    columns: Vec<(usize, FlatField)>,
    /// The stored columns of each batch, with the row after its last.
    batches: Vec<(usize, Vec<ArrayRef>)>,
}

impl InMemory {
    pub fn new(stored: &Fields, batches: impl IntoIterator<Item = Vec<ArrayRef>>) -> Self {
        let flatten =
            |(index, field)| structs::flatten(field).into_iter().map(move |flat| (index, flat));
        let with_end = |end: &mut usize, columns: Vec<ArrayRef>| {
            *end = end.saturating_add(columns.first().map_or(0, |array| array.len()));
            Some((*end, columns))
        };
        Self {
            columns: stored.iter().enumerate().flat_map(flatten).collect(),
            batches: batches.into_iter().scan(0, with_end).collect(),
        }
    }

    pub fn fields(&self) -> Fields {
        self.columns.iter().map(|(_, flat)| Arc::clone(&flat.field)).collect()
    }

    fn array(&self, batch: &[ArrayRef], column: usize) -> Result<ArrayRef> {
        let (index, flat) = self.columns.get(column).ok_or_else(no_member)?;
        structs::descend(batch.get(*index).ok_or_else(no_member)?, flat.path.iter().copied())
    }
}

/// The members of a table in memory, which has these fields and the metadata of this schema.
pub(in crate::bridge::arrow) fn open_in_memory(
    schema: &Schema,
    fields: Fields,
    table: impl Table + 'static,
    reading: &mut Reading,
) -> Result<Container<'static>> {
    let batches = Box::new(OneBatch { table: Arc::new(table), is_taken: false });
    let file = TableFile::new(schema.metadata().iter(), fields, Nesting::new(), batches, reading);
    Ok(file?.into_container())
}

impl Table for InMemory {
    fn rows(&self) -> usize {
        self.batches.last().map_or(0, |(end, _)| *end)
    }

    fn stored_len(&self) -> usize {
        let arrays = self.batches.iter().flat_map(|(_, columns)| columns);
        arrays.map(|array| array.get_buffer_memory_size()).fold(0, usize::saturating_add)
    }

    fn sizes(&self, column: usize) -> Result<Sizes> {
        let sizes = |(_, batch): &(usize, Vec<ArrayRef>)| {
            let array = self.array(batch, column)?;
            let (bytes, has_views) =
                (array.get_buffer_memory_size(), types::has_views(array.data_type()));
            Ok(Sizes { stored: bytes, inflated: bytes, has_views })
        };
        self.batches.iter().map(sizes).sum()
    }

    fn chunks(self: Arc<Self>, column: usize) -> Box<dyn Chunks> {
        Box::new(move |row| {
            let found = self.batches.get(self.batches.partition_point(|(end, _)| *end <= row));
            let (end, batch) = found.ok_or_else(|| no_row(row))?;
            let array = self.array(batch, column)?;
            Ok((end - array.len(), array))
        })
    }

    fn is_in_memory(&self) -> bool {
        true
    }
}

struct OneBatch {
    table: Arc<dyn Table>,
    is_taken: bool,
}

impl Batches for OneBatch {
    fn all(&mut self, _: &[(usize, usize)], _: &mut Reading) -> Result<Arc<dyn Table>> {
        Ok(Arc::clone(&self.table))
    }

    fn next(&mut self, _: &mut Reading) -> Result<Option<Arc<dyn Table>>> {
        let was_taken = std::mem::replace(&mut self.is_taken, true);
        Ok((!was_taken).then(|| Arc::clone(&self.table)))
    }

    fn has_rows(&mut self, rows: usize, _: &mut Reading) -> Result<bool> {
        Ok(self.table.rows() == rows)
    }
}
