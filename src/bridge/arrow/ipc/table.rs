//! The batches of a stream or file as a table, with the dictionaries that they refer to.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};

use arrow_array::{ArrayRef, make_array};
use arrow_data::ArrayData;
use arrow_data::transform::MutableArrayData;
use arrow_schema::DataType;

use super::arrays::Arrays;
use super::batch::Batch;
use super::column::ColumnSchema;
use crate::base::{Result, error, to_usize};
use crate::bridge::arrow::read::{Chunks, Table};
use crate::bridge::arrow::{malformed, types, without_panic};
use crate::lazy::BLOCK_BYTES;
use crate::store::Region;

/// A dictionary's first batch, and the deltas that add to it.
pub(super) type Dictionary = Arc<RwLock<Vec<Batch>>>;

pub(super) struct RecordBatch {
    pub batch: Batch,
    /// Its place in the input, for messages.
    pub number: usize,
    /// The dictionaries that were the latest when the batch came.
    pub dictionaries: Arc<HashMap<i64, Dictionary>>,
}

pub(super) struct IpcTable {
    columns: Arc<[ColumnSchema]>,
    /// The batches, each with the number of the row that follows its last.
    batches: Vec<(usize, RecordBatch)>,
}

impl IpcTable {
    pub fn new(columns: Arc<[ColumnSchema]>) -> Self {
        Self { columns, batches: Vec::new() }
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let end = self.rows().checked_add(batch.batch.header.rows);
        let end = end.ok_or_else(|| error!(Malformed, "the number of rows overflows"))?;
        crate::base::push(&mut self.batches, (end, batch))
    }

    fn schema(&self, column: usize) -> Result<&ColumnSchema> {
        self.columns
            .get(column)
            .ok_or_else(|| error!(InvalidArgument, "there is no column {column}"))
    }
}

impl Table for IpcTable {
    fn rows(&self) -> usize {
        self.batches.last().map_or(0, |(end, _)| *end)
    }

    fn sizes(&self, column: usize) -> Result<(usize, usize)> {
        let (mut sizes, mut counted) = ((0, 0), std::collections::HashSet::new());
        for (_, batch) in &self.batches {
            batch.batch.add_sizes(column, &mut sizes)?;
            let own = self
                .schema(column)?
                .dictionaries
                .iter()
                .filter_map(|(id, _)| batch.dictionaries.get(id));
            for dictionary in own.filter(|dictionary| counted.insert(Arc::as_ptr(dictionary))) {
                let parts = dictionary.read().unwrap_or_else(PoisonError::into_inner);
                parts.iter().try_for_each(|part| part.add_sizes(0, &mut sizes))?;
            }
        }
        Ok(sizes)
    }

    fn chunks(self: Arc<Self>, column: usize) -> Box<dyn Chunks> {
        Box::new(IpcChunks { table: self, column, current: None, decoded: HashMap::new() })
    }

    fn stored_values(&self, column: usize) -> Option<Region<'static>> {
        let data_type = &self.columns.get(column).filter(|_| !self.is_in_memory())?.data_type;
        let values = |(_, RecordBatch { batch, .. }): &(usize, RecordBatch)| {
            batch.is_plain().then(|| batch.arrays(column).ok()?.values(data_type))?
        };
        self.batches.iter().map(values).collect::<Option<_>>().map(Region::chain)
    }

    fn is_in_memory(&self) -> bool {
        self.batches.iter().all(|(_, record)| record.batch.body.in_memory().is_some())
    }
}

struct IpcChunks {
    table: Arc<IpcTable>,
    column: usize,
    /// The arrays of the batch that was read last, under the row after its end.
    current: Option<(usize, Arrays)>,
    /// The last dictionary of each id, and its values.
    decoded: HashMap<i64, (Dictionary, ArrayData)>,
}

impl Chunks for IpcChunks {
    fn containing(&mut self, row: usize) -> Result<(usize, ArrayRef)> {
        let (table, schema) = (&self.table, self.table.schema(self.column)?);
        let found = table.batches.get(table.batches.partition_point(|(end, _)| *end <= row));
        let (end, batch) = found.ok_or_else(|| error!(InvalidArgument, "there is no row {row}"))?;
        let values = |(id, values): &(i64, Arc<ColumnSchema>)| {
            let missing = || error!(Malformed, "the dictionary {id} is missing");
            let dictionary = batch.dictionaries.get(id).ok_or_else(missing)?;
            let values =
                match self.decoded.remove(id).filter(|(last, _)| Arc::ptr_eq(last, dictionary)) {
                    Some((_, values)) => values,
                    None => decode(dictionary, &values.data_type)?,
                };
            self.decoded.insert(*id, (Arc::clone(dictionary), values.clone()));
            Ok(values)
        };
        let dictionaries = schema.dictionaries.iter().map(values).collect::<Result<_>>();
        let (start, read) = (end - batch.batch.header.rows, |dictionaries| {
            let arrays = match self.current.take().filter(|(current, _)| current == end) {
                Some((_, arrays)) => arrays,
                None => batch.batch.arrays(self.column)?,
            };
            let arrays = &mut self.current.insert((*end, arrays)).1;
            let rows = chunk_around(row - (end - arrays.len()), arrays, schema);
            let data = arrays.rows(&schema.data_type, rows.clone(), dictionaries)?;
            without_panic(|| Ok((rows.start, make_array(data))))
        });
        let chunk = dictionaries.and_then(read);
        let (first, array) =
            chunk.map_err(|error| error.within(format_args!("batch {}", batch.number)))?;
        Ok((start + first, array))
    }
}

/// The rows to read at a time, of those of a batch: about a block's worth, or all if they are in
/// memory. List views may point anywhere, so a few of them would cost as much as all.
fn chunk_around(row: usize, arrays: &Arrays, schema: &ColumnSchema) -> Range<usize> {
    let chunks = to_usize(arrays.unread_bytes() / BLOCK_BYTES as u64);
    if chunks <= 1 || types::has_list_views(&schema.data_type) {
        return 0..arrays.len();
    }
    let step = arrays.len().div_ceil(chunks);
    let start = row - row % step;
    start..arrays.len().min(start + step)
}

/// A delta only adds values, so all of them serve every batch that the dictionary was there for.
fn decode(dictionary: &Dictionary, data_type: &DataType) -> Result<ArrayData> {
    let parts = dictionary.read().unwrap_or_else(PoisonError::into_inner);
    let parts = parts
        .iter()
        .map(|part| part.arrays(0)?.rows(data_type, 0..part.header.rows, Vec::new()))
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
