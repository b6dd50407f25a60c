//! The index of a pandas frame. Most are stored as columns, but evenly spaced integers are stored only as a
//! range in the metadata, even if they were a column of ids before `set_index`.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::{DataType, Field};
use serde_json::Value;
use serde_json::value::RawValue;

use super::table::{Batches, Chunks, Holder, Sizes, Table, TableFile};
use crate::base::{Result, WarningKind};
use crate::codec::Reading;
use crate::store::Region;

pub(in crate::bridge::arrow) const KEY: &str = "pandas";
/// What a warning calls a range that is no column.
pub(in crate::bridge::arrow) const INDEX: &str = "pandas index";
const MAX_INDEX_BYTES: usize = 64 << 10;
const CHUNK_ROWS: usize = 32 << 10;

/// Adds a range that has a name as the last column.
pub(super) fn with_range_index<'a>(
    mut file: TableFile<'a>,
    reading: &mut Reading,
) -> Result<TableFile<'a>> {
    let index = file.head.descriptions.get(KEY).and_then(|json| range_index(json));
    let (Some((name, range, rows)), fields) = (index, &mut file.head.fields) else {
        return Ok(file);
    };
    match name {
        None if (range.start, range.step) == (0, 1) => {}
        // Other programs filter and split a table, and leave the metadata as it was.
        Some(name) if fields.find(&name).is_none() && file.batches.has_rows(rows, reading)? => {
            let (column, field) = (fields.len(), Field::new(name, DataType::Int64, false));
            *fields = fields.iter().cloned().chain([Arc::new(field)]).collect();
            file.batches = Box::new(IndexedBatches { stored: file.batches, column, range });
        }
        _ => reading.warnings.add_about(WarningKind::InputMetadataLeftOut, [INDEX]),
    }
    Ok(file)
}

/// The name of the index, if that is a range.
pub(in crate::bridge::arrow) fn range_name(json: &str) -> Option<String> {
    range_index(json)?.0
}

/// The index's name, its values and their number.
fn range_index(json: &str) -> Option<(Option<String>, Steps, usize)> {
    // Only this key is parsed further, since a tree of values takes many times the bytes of its text.
    let keys: HashMap<String, &RawValue> = serde_json::from_str(json).ok()?;
    let levels =
        keys.get("index_columns").filter(|levels| levels.get().len() <= MAX_INDEX_BYTES)?;
    let levels: Value = serde_json::from_str(levels.get()).ok()?;
    let [index] = levels.as_array()?.as_slice() else { return None };
    (index.get("kind")? == "range").then_some(())?;
    let [start, stop, step] = ["start", "stop", "step"].map(|key| index.get(key)?.as_i64());
    let (start, stop, step) = (start?, stop?, step.filter(|step| *step != 0)?);
    let distance = if (start < stop) == (step > 0) { start.abs_diff(stop) } else { 0 };
    let name = index.get("name").filter(|name| !name.is_null());
    let name = name.map(|name| name.as_str().map_or_else(|| name.to_string(), String::from));
    Some((name, Steps { start, step }, distance.div_ceil(step.unsigned_abs()).try_into().ok()?))
}

#[derive(Clone, Copy)]
struct Steps {
    start: i64,
    step: i64,
}

impl Steps {
    /// Each value of a range fits an i64, though the product on the way to it may not.
    fn at(self, row: usize) -> i64 {
        self.start.wrapping_add(self.step.wrapping_mul(row as i64))
    }
}

struct IndexedBatches<'a> {
    stored: Box<dyn Batches + 'a>,
    column: usize,
    /// The index of the rows that have not been taken yet.
    range: Steps,
}

impl IndexedBatches<'_> {
    fn indexed(&mut self, stored: Arc<dyn Table>) -> Arc<dyn Table> {
        let range = self.range;
        self.range.start = range.at(stored.rows());
        Arc::new(Indexed { stored, column: self.column, range })
    }
}

impl Batches for IndexedBatches<'_> {
    fn all(&mut self, widths: &[(usize, usize)], reading: &mut Reading) -> Result<Arc<dyn Table>> {
        self.stored.all(widths, reading).map(|stored| self.indexed(stored))
    }

    fn next(&mut self, reading: &mut Reading) -> Result<Option<Arc<dyn Table>>> {
        Ok(self.stored.next(reading)?.map(|stored| self.indexed(stored)))
    }

    fn has_rows(&mut self, rows: usize, reading: &mut Reading) -> Result<bool> {
        self.stored.has_rows(rows, reading)
    }
}

struct Indexed {
    stored: Arc<dyn Table>,
    column: usize,
    range: Steps,
}

impl Indexed {
    /// The table that stores a column, unless that is the index.
    fn storing(&self, column: usize) -> Option<&Arc<dyn Table>> {
        (column != self.column).then_some(&self.stored)
    }
}

impl Table for Indexed {
    fn rows(&self) -> usize {
        self.stored.rows()
    }

    fn stored_len(&self) -> usize {
        self.stored.stored_len()
    }

    fn sizes(&self, column: usize) -> Result<Sizes> {
        self.storing(column).map_or(Ok(Sizes::default()), |table| table.sizes(column))
    }

    fn chunks(self: Arc<Self>, column: usize) -> Box<dyn Chunks> {
        if let Some(table) = self.storing(column) {
            return Arc::clone(table).chunks(column);
        }
        Box::new(move |row| {
            let values = (row..self.rows()).take(CHUNK_ROWS).map(|row| self.range.at(row));
            Ok((row, Arc::new(Int64Array::from_iter_values(values)) as ArrayRef))
        })
    }

    fn holder(self: Arc<Self>, column: usize, row: usize) -> Option<Holder> {
        Arc::clone(self.storing(column)?).holder(column, row)
    }

    fn will_measure(&self, column: usize) {
        if let Some(table) = self.storing(column) {
            table.will_measure(column);
        }
    }

    fn will_read(&self, column: usize, rows: Range<usize>) {
        if let Some(table) = self.storing(column) {
            table.will_read(column, rows);
        }
    }

    fn release(&self) {
        self.stored.release();
    }

    fn stored_values(&self, column: usize) -> Option<Region<'static>> {
        self.storing(column)?.stored_values(column)
    }

    fn is_in_memory(&self) -> bool {
        self.stored.is_in_memory()
    }

    fn is_slow_to_read(&self) -> bool {
        self.stored.is_slow_to_read()
    }
}
