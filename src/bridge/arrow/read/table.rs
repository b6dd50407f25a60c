//! What a container gives the reader: columns whose chunks are decoded when they are asked for.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::Fields;

use crate::base::{Result, error};
use crate::codec::{Input, Reading};
use crate::store::Region;
use crate::tensor::Metadata;

pub(in crate::bridge::arrow) trait TableReader: 'static {
    fn open<'a>(input: Input<'a>, reading: &mut Reading) -> Result<TableFile<'a>>;
}

/// An input whose schema has been read.
pub(in crate::bridge::arrow) struct TableFile<'a> {
    pub metadata: Option<Arc<Metadata>>,
    pub fields: Fields,
    pub batches: Box<dyn Batches + 'a>,
}

pub(in crate::bridge::arrow) trait Table: Send + Sync {
    fn rows(&self) -> usize;

    /// The bytes of a column as it is stored, and once it is inflated.
    fn sizes(&self, column: usize) -> Result<(usize, usize)>;

    fn chunks(self: Arc<Self>, column: usize) -> Box<dyn Chunks>;

    /// Says that these rows of a column will be read soon, so that remote ones can be fetched ahead.
    fn will_read(&self, _column: usize, _rows: Range<usize>) {}

    /// The bytes of all a column's values, if they lie unread in a file just as a tensor has them.
    fn stored_values(&self, _column: usize) -> Option<Region<'static>> {
        None
    }

    /// Whether a chunk is only a view of bytes that are in memory anyway.
    fn is_in_memory(&self) -> bool {
        false
    }

    /// Whether chunks have to be decoded, so that a listing should read only the first.
    fn is_slow_to_read(&self) -> bool {
        false
    }
}

/// One reading of a column. It is quickest forwards.
pub(in crate::bridge::arrow) trait Chunks: Send {
    /// A chunk that has this row, and the row that it starts at. Its strings may come as binary.
    fn containing(&mut self, row: usize) -> Result<(usize, ArrayRef)>;
}

/// The record batches of an input, which are taken either together or one by one.
pub(in crate::bridge::arrow) trait Batches: Send {
    /// `element_widths` has the width of the elements of each wanted column that is one tensor, so that a
    /// pipe can be refused before it is spooled.
    fn all(
        &mut self,
        element_widths: &[(usize, usize)],
        reading: &mut Reading,
    ) -> Result<Arc<dyn Table>>;

    fn next(&mut self, reading: &mut Reading) -> Result<Option<Arc<dyn Table>>>;
}

/// Batches whose columns are arrays already, each with the row after its last.
pub(in crate::bridge::arrow) struct InMemory(Vec<(usize, Vec<ArrayRef>)>);

impl InMemory {
    pub fn new(batches: impl IntoIterator<Item = Vec<ArrayRef>>) -> Self {
        let with_end = |end: &mut usize, columns: Vec<ArrayRef>| {
            *end = end.saturating_add(columns.first().map_or(0, |array| array.len()));
            Some((*end, columns))
        };
        Self(batches.into_iter().scan(0, with_end).collect())
    }
}

impl Table for InMemory {
    fn rows(&self) -> usize {
        self.0.last().map_or(0, |(end, _)| *end)
    }

    fn sizes(&self, column: usize) -> Result<(usize, usize)> {
        let arrays = self.0.iter().filter_map(|(_, columns)| columns.get(column));
        let bytes =
            arrays.map(|array| array.get_buffer_memory_size()).fold(0, usize::saturating_add);
        Ok((bytes, bytes))
    }

    fn chunks(self: Arc<Self>, column: usize) -> Box<dyn Chunks> {
        Box::new((self, column))
    }

    fn is_in_memory(&self) -> bool {
        true
    }
}

impl Chunks for (Arc<InMemory>, usize) {
    fn containing(&mut self, row: usize) -> Result<(usize, ArrayRef)> {
        let (InMemory(batches), column) = (self.0.as_ref(), self.1);
        let batch = batches.get(batches.partition_point(|(end, _)| *end <= row));
        let found = batch.and_then(|(end, columns)| {
            columns.get(column).map(|array| (end - array.len(), Arc::clone(array)))
        });
        found.ok_or_else(|| error!(InvalidArgument, "there is no row {row}"))
    }
}
