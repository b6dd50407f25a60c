//! The batches of a stream or file as a table, with the dictionaries that they refer to.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use arrow_array::{ArrayRef, make_array};
use arrow_data::ArrayData;
use arrow_data::transform::MutableArrayData;

use super::batch::Batch;
use super::column::{BatchSchema, ColumnSchema};
use crate::base::{Limits, Result, error, to_usize};
use crate::bridge::arrow::read::{
    Arrays, Chunks, Holder, Prefetch, Sizes, StoredTable, Table, no_row, structs,
};
use crate::bridge::arrow::{malformed, types, without_panic};
use crate::codec::no_member;
use crate::lazy::BLOCK_BYTES;
use crate::store::Region;

/// A dictionary's first batch, and the deltas that add to it.
pub(super) type Dictionary = Arc<RwLock<Vec<Batch>>>;

pub(super) struct RecordBatch {
    pub batch: Batch,
    /// Its place in the input, for messages.
    pub number: usize,
    /// The bytes of its message, and of the dictionaries that came just before it.
    pub stored_len: u64,
    /// The dictionaries that were the latest when the batch came.
    pub dictionaries: Arc<HashMap<i64, Dictionary>>,
}

pub(super) struct IpcTable {
    columns: Arc<[Arc<ColumnSchema>]>,
    /// The batches, each with the number of the row that follows its last.
    batches: Vec<(usize, RecordBatch)>,
    prefetch: Prefetch,
    limits: Limits,
}

impl IpcTable {
    pub fn new(columns: Arc<[Arc<ColumnSchema>]>, prefetch: Prefetch, limits: Limits) -> Self {
        Self { columns, batches: Vec::new(), prefetch, limits }
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let end = self.rows().checked_add(batch.batch.header.rows);
        let end = end.ok_or_else(|| error!(Malformed, "the number of rows overflows"))?;
        crate::base::push(&mut self.batches, (end, batch))
    }

    fn schema(&self, column: usize) -> Result<&ColumnSchema> {
        self.columns.get(column).map(Arc::as_ref).ok_or_else(no_member)
    }

    /// The batches from the one that has this row on.
    fn batches_from(&self, row: usize) -> &[(usize, RecordBatch)] {
        self.batches.split_at(self.batches.partition_point(|(end, _)| *end <= row)).1
    }

    /// The batches of a remote input, each with the bytes that it has of a column.
    fn remote_extents(&self, column: usize) -> impl Iterator<Item = (&Batch, Range<u64>)> {
        let schema = self.columns.get(column).filter(|_| self.prefetch.is_remote());
        self.batches
            .iter()
            .map_while(move |(_, RecordBatch { batch, .. })| Some((batch, batch.extent(schema?))))
    }
}

impl Table for IpcTable {
    fn rows(&self) -> usize {
        self.batches.last().map_or(0, |(end, _)| *end)
    }

    fn stored_len(&self) -> usize {
        to_usize(self.batches.iter().map(|(_, record)| record.stored_len).sum::<u64>())
    }

    fn sizes(&self, column: usize) -> Result<Sizes> {
        self.will_measure(column);
        let (schema, mut counted) = (self.schema(column)?, HashSet::new());
        let sizes = |(_, record): &(usize, RecordBatch)| {
            let mut sizes = vec![record.batch.sizes(schema, &self.limits)?];
            for (id, values) in &schema.dictionaries {
                let dictionary = record.dictionaries.get(id);
                if let Some(dictionary) = dictionary.filter(|own| counted.insert(Arc::as_ptr(own)))
                {
                    sizes.push(dictionary_sizes(dictionary, values, &self.limits)?);
                }
            }
            Ok(sizes.into_iter().sum::<Sizes>())
        };
        self.batches.iter().map(sizes).sum()
    }

    fn chunks(self: Arc<Self>, column: usize) -> Box<dyn Chunks> {
        Box::new(IpcChunks::new(self, column, false))
    }

    fn holder(self: Arc<Self>, column: usize, _: usize) -> Option<Holder> {
        Some(Holder { rows: 0..self.rows(), file: self, column, name: None })
    }

    fn next_cut(&self, row: usize) -> Option<usize> {
        let end = self.batches_from(row.saturating_sub(1)).first().map_or(row, |(end, _)| *end);
        (!self.prefetch.is_remote()).then_some(if row == 0 { 0 } else { end })
    }

    fn will_measure(&self, column: usize) {
        for (batch, extent) in
            self.remote_extents(column).filter(|(batch, _)| batch.is_compressed())
        {
            if self.prefetch.is_short(extent.end - extent.start) {
                self.prefetch.will_read(column, extent);
            } else if let Ok(schema) = self.schema(column) {
                batch.will_read_lengths(schema);
            }
        }
    }

    fn will_read(&self, column: usize, rows: Range<usize>) {
        let Some(schema) = self.columns.get(column).filter(|_| self.prefetch.is_remote()) else {
            return;
        };
        for (end, RecordBatch { batch, .. }) in self.batches_from(rows.start) {
            let (start, extent) = (end - batch.header.rows, batch.extent(schema));
            if start >= rows.end {
                break;
            }
            // Of a long batch that is not compressed, only the rows that are wanted are read.
            let is_read_whole = (rows.start <= start && *end <= rows.end)
                || batch.is_compressed()
                || self.prefetch.is_short(extent.end - extent.start);
            if is_read_whole {
                self.prefetch.will_read(column, extent);
            }
        }
    }

    fn release(&self) {
        self.prefetch.release();
    }

    fn stored_values(&self, column: usize) -> Option<Region<'static>> {
        let schema = self.columns.get(column).filter(|_| !self.is_in_memory())?;
        // Short pieces are better fetched together with those of other columns.
        let remote = self.remote_extents(column).map(|(_, extent)| extent.end - extent.start);
        let average = remote.fold(0, u64::saturating_add) / self.batches.len() as u64;
        if self.batches.len() > 1 && self.prefetch.is_short(average) {
            return None;
        }
        let values = |(_, RecordBatch { batch, .. }): &(usize, RecordBatch)| {
            batch.is_plain().then(|| batch.arrays(schema).ok()?.values(&schema.data_type))?
        };
        self.batches.iter().map(values).collect::<Option<_>>().map(Region::chain)
    }

    fn is_in_memory(&self) -> bool {
        self.batches.iter().all(|(_, record)| record.batch.body.in_memory().is_some())
    }
}

impl StoredTable for IpcTable {
    fn batch_end(&self, row: usize) -> usize {
        let is_read_whole = || self.columns.iter().any(|own| types::is_read_whole(&own.data_type));
        match self.batches_from(row).first() {
            Some((end, record)) if record.batch.is_compressed() || is_read_whole() => *end,
            _ => row + 1,
        }
    }

    fn kept_chunks(self: Arc<Self>, column: usize, _: bool) -> Result<Box<dyn Chunks>> {
        Ok(Box::new(IpcChunks::new(self, column, true)))
    }
}

struct IpcChunks {
    table: Arc<IpcTable>,
    column: usize,
    keeps_structs: bool,
    /// The arrays of the batch that was read last, under the row after its end.
    current: Option<(usize, Arrays)>,
    /// The last dictionary of each id, and its values.
    decoded: HashMap<i64, (Dictionary, ArrayData)>,
}

impl IpcChunks {
    fn new(table: Arc<IpcTable>, column: usize, keeps_structs: bool) -> Self {
        Self { table, column, keeps_structs, current: None, decoded: HashMap::new() }
    }
}

impl Chunks for IpcChunks {
    fn containing(&mut self, row: usize) -> Result<(usize, ArrayRef)> {
        let (table, schema) = (&self.table, self.table.schema(self.column)?);
        let (end, batch) = table.batches_from(row).first().ok_or_else(|| no_row(row))?;
        let values = |(id, values): &(i64, Arc<BatchSchema>)| {
            let missing = || error!(Malformed, "the dictionary {id} is missing");
            let dictionary = batch.dictionaries.get(id).ok_or_else(missing)?;
            let values =
                match self.decoded.remove(id).filter(|(last, _)| Arc::ptr_eq(last, dictionary)) {
                    Some((_, values)) => values,
                    None => decode(dictionary, values)?,
                };
            self.decoded.insert(*id, (Arc::clone(dictionary), values.clone()));
            Ok(values)
        };
        let dictionaries = schema.dictionaries.iter().map(values).collect::<Result<_>>();
        let (start, read) = (end - batch.batch.header.rows, |dictionaries| {
            let arrays = match self.current.take().filter(|(current, _)| current == end) {
                Some((_, arrays)) => arrays,
                None => batch.batch.arrays(schema)?,
            };
            let arrays = &mut self.current.insert((*end, arrays)).1;
            let rows = chunk_around(row - (end - arrays.len()), arrays, schema);
            let data = arrays.rows(&schema.data_type, rows.clone(), dictionaries)?;
            let depth = if self.keeps_structs { 0 } else { schema.depth };
            without_panic(|| Ok((rows.start, structs::only_field(&make_array(data), depth)?)))
        });
        let chunk = dictionaries.and_then(read);
        let (first, array) =
            chunk.map_err(|error| error.within(format_args!("batch {}", batch.number)))?;
        Ok((start + first, array))
    }
}

/// The rows to read at a time, of those of a batch: about a block's worth, or all if they are in
/// memory or a few of them would cost as much as all.
fn chunk_around(row: usize, arrays: &Arrays, schema: &ColumnSchema) -> Range<usize> {
    let chunks = to_usize(arrays.unread_bytes() / BLOCK_BYTES as u64);
    if chunks <= 1 || types::is_read_whole(&schema.data_type) {
        return 0..arrays.len();
    }
    let step = arrays.len().div_ceil(chunks);
    let start = row - row % step;
    start..arrays.len().min(start + step)
}

/// A dictionary's batches, and the one column that they have.
fn parts_of<'d>(
    dictionary: &'d Dictionary,
    schema: &'d BatchSchema,
) -> Result<(RwLockReadGuard<'d, Vec<Batch>>, &'d ColumnSchema)> {
    let values = schema.columns.first().ok_or_else(no_member)?;
    Ok((dictionary.read().unwrap_or_else(PoisonError::into_inner), values))
}

/// All its batches are inflated together.
fn dictionary_sizes(
    dictionary: &Dictionary,
    schema: &BatchSchema,
    limits: &Limits,
) -> Result<Sizes> {
    let (parts, values) = parts_of(dictionary, schema)?;
    let all: Sizes = parts.iter().map(|part| part.sizes(values, limits)).sum::<Result<_>>()?;
    limits.check_inflation(all.stored, all.inflated)?;
    // It is the keys that repeat its values, even if those are views.
    Ok(Sizes { has_views: false, ..all })
}

/// A delta only adds values, so all of them serve every batch that the dictionary was there for.
fn decode(dictionary: &Dictionary, schema: &BatchSchema) -> Result<ArrayData> {
    let (parts, values) = parts_of(dictionary, schema)?;
    let parts = parts
        .iter()
        .map(|part| part.arrays(values)?.rows(&values.data_type, 0..part.header.rows, Vec::new()))
        .collect::<Result<Vec<_>>>()?;
    if let [only] = parts.as_slice() {
        return Ok(only.clone());
    }
    without_panic(|| {
        let mut all =
            MutableArrayData::try_new(parts.iter().collect(), false, 0).map_err(malformed)?;
        for (index, part) in parts.iter().enumerate() {
            all.try_extend(index, 0, part.len()).map_err(malformed)?;
        }
        Ok(all.freeze())
    })
}
