//! The batches of a stream or file as a table, with the dictionaries that they refer to.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use arrow_array::{ArrayRef, make_array};
use arrow_data::ArrayData;
use arrow_data::transform::MutableArrayData;
use arrow_schema::DataType;

use super::batch::Batch;
use crate::base::{Result, error};
use crate::bridge::arrow::read::{Chunks, Table};
use crate::bridge::arrow::{malformed, without_panic};

/// What a column is decoded by.
pub(super) struct ColumnSchema {
    /// With binary for its strings.
    pub data_type: DataType,
    /// The id and the type of the values of each of its dictionaries.
    pub dictionaries: Vec<(i64, DataType)>,
}

/// A dictionary's first batch, and the deltas that add to it.
pub(super) type Dictionary = Arc<RwLock<Vec<Batch>>>;

pub(super) struct RecordBatch {
    pub batch: Batch,
    /// Its place in the input, for messages.
    pub number: usize,
    /// Those that were the latest when it came.
    pub dictionaries: Arc<HashMap<i64, Dictionary>>,
}

pub(super) struct IpcTable {
    columns: Arc<[ColumnSchema]>,
    /// Each with the row after its last.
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
        Box::new(IpcChunks { table: self, column, decoded: HashMap::new() })
    }
}

struct IpcChunks {
    table: Arc<IpcTable>,
    column: usize,
    /// The last dictionary of each id, and its values.
    decoded: HashMap<i64, (Dictionary, ArrayData)>,
}

impl Chunks for IpcChunks {
    fn containing(&mut self, row: usize) -> Result<(usize, ArrayRef)> {
        let (table, schema) = (&self.table, self.table.schema(self.column)?);
        let found = table.batches.get(table.batches.partition_point(|(end, _)| *end <= row));
        let (end, batch) = found.ok_or_else(|| error!(InvalidArgument, "there is no row {row}"))?;
        let values = |(id, data_type): &(i64, DataType)| {
            let missing = || error!(Malformed, "the dictionary {id} is missing");
            let dictionary = batch.dictionaries.get(id).ok_or_else(missing)?;
            let values =
                match self.decoded.remove(id).filter(|(last, _)| Arc::ptr_eq(last, dictionary)) {
                    Some((_, values)) => values,
                    None => decode(dictionary, data_type)?,
                };
            self.decoded.insert(*id, (Arc::clone(dictionary), values.clone()));
            Ok(values)
        };
        let array = (schema.dictionaries.iter().map(values).collect::<Result<_>>())
            .and_then(|dictionaries| {
                batch.batch.column(self.column, &schema.data_type, dictionaries)
            })
            .and_then(|data| without_panic(|| Ok(make_array(data))))
            .map_err(|error| error.within(format_args!("batch {}", batch.number)))?;
        Ok((end - array.len(), array))
    }
}

/// A delta only adds values, so all of them serve every batch that the dictionary was there for.
fn decode(dictionary: &Dictionary, data_type: &DataType) -> Result<ArrayData> {
    let parts = dictionary.read().unwrap_or_else(PoisonError::into_inner);
    let parts = parts
        .iter()
        .map(|part| part.column(0, data_type, Vec::new()))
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
