//! What a container gives the reader: columns whose chunks are decoded when they are asked for.

use std::any::Any;
use std::iter::Sum;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::Fields;

use super::structs::Nesting;
use crate::base::{Error, Result, error};
use crate::codec::{Input, Reading};
use crate::store::Region;
use crate::tensor::Metadata;

/// A reader remembers the columns that it has seen, so that the parts of a folder share what describes them.
pub(in crate::bridge::arrow) trait TableReader:
    Default + Send + Sync + 'static
{
    fn open<'a>(&self, input: Input<'a>, reading: &mut Reading) -> Result<TableFile<'a>>;
}

/// An input whose schema has been read.
pub(in crate::bridge::arrow) struct TableFile<'a> {
    pub head: TableHead,
    pub batches: Box<dyn Batches + 'a>,
}

/// All that a table has besides its rows.
#[derive(Clone, Default)]
pub(in crate::bridge::arrow) struct TableHead {
    pub metadata: Option<Arc<Metadata>>,
    /// The entries that describe the columns as their writer saw them, and so fit only another table.
    pub descriptions: Metadata,
    /// Each field of a [struct](super::structs) is a column of its own.
    pub fields: Fields,
    pub nesting: Nesting,
}

/// The bytes of a column.
#[derive(Clone, Copy, Default)]
pub(in crate::bridge::arrow) struct Sizes {
    pub stored: usize,
    pub inflated: usize,
    /// Whether it has views, any number of which may show the same bytes.
    pub has_views: bool,
}

impl Sum for Sizes {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), |all, more| Self {
            stored: all.stored.saturating_add(more.stored),
            inflated: all.inflated.saturating_add(more.inflated),
            has_views: all.has_views || more.has_views,
        })
    }
}

pub(in crate::bridge::arrow) trait Table: Send + Sync {
    fn rows(&self) -> usize;

    /// The bytes of the input that hold these rows, each counted once.
    fn stored_len(&self) -> usize;

    /// It refuses a column of which one batch alone inflates past the limits.
    fn sizes(&self, column: usize) -> Result<Sizes>;

    fn chunks(self: Arc<Self>, column: usize) -> Box<dyn Chunks>;

    /// The file that stores a row of a column. There is none for a partition's key, or for the range index of pandas.
    fn holder(self: Arc<Self>, _column: usize, _row: usize) -> Option<Holder> {
        None
    }

    /// The first row from this one on at which new [`chunks`](Self::chunks) can start without decoding what lies before.
    fn next_cut(&self, _row: usize) -> Option<usize> {
        None
    }

    /// Says that a column's sizes will be asked for soon, so that what states them can be fetched ahead.
    fn will_measure(&self, _column: usize) {}

    /// Says that these rows of a column will be read soon, so that remote ones can be fetched ahead.
    fn will_read(&self, _column: usize, _rows: Range<usize>) {}

    /// Lets go of what was fetched for columns that were yet to be read.
    fn release(&self) {}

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

/// One file of a table.
pub(in crate::bridge::arrow) struct Holder {
    pub file: Arc<dyn StoredTable>,
    /// The column's number in the file.
    pub column: usize,
    /// The file's rows among the table's.
    pub rows: Range<usize>,
    /// What messages call it, if the table has several.
    pub name: Option<Arc<str>>,
}

/// What a file can give to the writer of another table.
pub(in crate::bridge::arrow) trait StoredTable: Any + Send + Sync {
    /// The first row after this one at which a new reading can start without decoding earlier rows again.
    fn batch_end(&self, row: usize) -> usize;

    /// As [`Table::chunks`], within the column's structs and with its dictionaries. With `is_physical`, Parquet gives
    /// its values as it stores them, whatever they stand for.
    fn kept_chunks(self: Arc<Self>, column: usize, is_physical: bool) -> Result<Box<dyn Chunks>>;
}

/// One reading of a column. It is quickest forwards.
pub(in crate::bridge::arrow) trait Chunks: Send {
    /// A chunk that has this row, and the row that it starts at. Its strings may come as binary.
    fn containing(&mut self, row: usize) -> Result<(usize, ArrayRef)>;
}

impl<F: FnMut(usize) -> Result<(usize, ArrayRef)> + Send> Chunks for F {
    fn containing(&mut self, row: usize) -> Result<(usize, ArrayRef)> {
        self(row)
    }
}

/// A reading that keeps its last chunk, for a caller who may ask for several of its rows.
pub(in crate::bridge::arrow) struct CachedChunks {
    chunks: Box<dyn Chunks>,
    last: Option<(usize, ArrayRef)>,
}

impl CachedChunks {
    pub fn new(chunks: Box<dyn Chunks>) -> Self {
        Self { chunks, last: None }
    }

    pub fn containing(&mut self, row: usize) -> Result<(usize, &ArrayRef)> {
        let last =
            self.last.take().filter(|(first, chunk)| (*first..first + chunk.len()).contains(&row));
        let (first, chunk) =
            self.last.insert(last.map_or_else(|| self.chunks.containing(row), Ok)?);
        Ok((*first, chunk))
    }
}

pub(in crate::bridge::arrow) fn no_row(row: usize) -> Error {
    error!(InvalidArgument, "there is no row {row}")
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

    /// Whether there are just this many rows in all. It is asked before any are taken.
    fn has_rows(&mut self, rows: usize, reading: &mut Reading) -> Result<bool>;
}
