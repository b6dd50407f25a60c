//! Decodes lists of fixed-width values that have no null and no empty list, which is what tensors
//! are. The crate would hold two levels for each value of a row, however long; here levels stay in
//! their runs, and a long row is spooled.

use std::io::Write;
use std::sync::{Arc, mpsc};

use arrow_array::{ArrayRef, BooleanArray, LargeListArray, StructArray, make_array};
use arrow_buffer::{BooleanBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::{DataType, FieldRef, Fields};
use bytes::Bytes;
use parquet::basic::{Encoding, Type};
use parquet::column::page::Page;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{self as stored, AsBytes};
use parquet::schema::types::ColumnDescriptor;

use super::super::{damaged, level_bits, transpose};
use super::indexes::Indexes;
use super::levels::Levels;
use super::pages::{PageParts, PageSource, Pages};
use crate::base::{Error, Result, error, push, reserve};
use crate::bridge::arrow::{malformed, types};
use crate::store::{Budget, Spool};

/// The most values to decode at a time.
const STEP_VALUES: usize = 64 << 10;
const SPOOLING_BYTES: usize = 4 << 20;

pub(super) struct Lists {
    leaves: Vec<LeafReader>,
    /// The fields, if the column is a struct of lists.
    children: Option<Fields>,
}

impl Lists {
    /// It gives `None` for a column of another type.
    pub fn new(data_type: &DataType, pages: Vec<Pages>, budget: Budget) -> Option<Self> {
        let (lists, children) = match data_type {
            DataType::Struct(children) => {
                (children.iter().map(|child| child.data_type()).collect(), Some(children.clone()))
            }
            other => (vec![other], None),
        };
        (lists.len() == pages.len()).then_some(())?;
        let leaves = lists
            .into_iter()
            .zip(pages)
            .map(|(lists, pages)| LeafReader::new(lists, pages, budget));
        Some(Self { leaves: leaves.collect::<Option<_>>()?, children })
    }

    /// The bytes of the widest value, once it is decoded.
    pub fn value_bytes(&self) -> usize {
        self.leaves.iter().map(|leaf| leaf.width).max().unwrap_or(0)
    }

    /// Up to this many more rows, or `None` if they are not such lists after all.
    pub fn next_chunk(&mut self, rows: usize) -> Result<Option<ArrayRef>> {
        let arrays = self.leaves.iter_mut().map(|leaf| leaf.rows(rows));
        let Some(mut arrays) = arrays.collect::<Result<Option<Vec<_>>>>()? else { return Ok(None) };
        Ok(match &self.children {
            Some(children) => Some(Arc::new(
                StructArray::try_new(children.clone(), arrays, None).map_err(malformed)?,
            )),
            None => arrays.pop(),
        })
    }
}

/// Adds this many values of the pages that it has been sent, each cut to this width.
type Decode = Box<dyn FnMut(usize, usize, &mut Vec<u8>) -> Result<()> + Send>;

struct LeafReader {
    /// The item of each level of lists, from the outermost.
    items: Vec<FieldRef>,
    width: usize,
    stored_width: usize,
    pages: Pages,
    repetitions: Levels,
    values: Values,
    /// The chunk's entries, each cut to `width`.
    dictionary: Bytes,
    to_decoder: mpsc::Sender<Page>,
    decode: Decode,
    budget: Budget,
}

/// What is left of the present page's values.
enum Values {
    Plain(Bytes),
    Indexes(Indexes),
    /// The crate's decoder has been sent them.
    Other,
}

/// The rows that are being put together.
#[derive(Default)]
struct ListRows {
    /// Where each list starts, for each level of nesting.
    starts: Vec<Vec<i64>>,
    /// The values that the levels have shown, and how many of them are still to be decoded.
    values: usize,
    undecoded: usize,
    bytes: Vec<u8>,
    spool: Option<Spool>,
}

impl LeafReader {
    fn new(mut data_type: &DataType, pages: Pages, budget: Budget) -> Option<Self> {
        let mut items = Vec::new();
        while let DataType::LargeList(item) = data_type {
            items.push(Arc::clone(item));
            data_type = item.data_type();
        }
        let column = &pages.column;
        (!items.is_empty() && items.len() == column.max_rep_level() as usize).then_some(())?;
        let (to_decoder, sent) = mpsc::channel();
        let (stored_width, decode) = match (column.physical_type(), data_type) {
            (Type::BOOLEAN, DataType::Boolean) => (1, decoder::<stored::BoolType>(column, sent)),
            (Type::INT32, _) if data_type.is_integer() => {
                (4, decoder::<stored::Int32Type>(column, sent))
            }
            (Type::INT64, _) if data_type.is_integer() => {
                (8, decoder::<stored::Int64Type>(column, sent))
            }
            (Type::FLOAT, DataType::Float32) => (4, decoder::<stored::FloatType>(column, sent)),
            (Type::DOUBLE, DataType::Float64) => (8, decoder::<stored::DoubleType>(column, sent)),
            (Type::FIXED_LEN_BYTE_ARRAY, DataType::Float16 | DataType::FixedSizeBinary(1..)) => (
                column.type_length().try_into().ok()?,
                decoder::<stored::FixedLenByteArrayType>(column, sent),
            ),
            _ => return None,
        };
        let width =
            Some(types::width(data_type).unwrap_or(1)).filter(|width| *width <= stored_width)?;
        Some(Self {
            items,
            width,
            stored_width,
            pages,
            repetitions: Levels::default(),
            values: Values::Other,
            dictionary: Bytes::new(),
            to_decoder,
            decode,
            budget,
        })
    }

    fn rows(&mut self, wanted: usize) -> Result<Option<ArrayRef>> {
        let depth = self.items.len();
        let mut rows = ListRows { starts: vec![Vec::new(); depth], ..ListRows::default() };
        loop {
            if self.repetitions.is_empty() {
                self.decode_values(&mut rows)?;
                let Some(page) = self.pages.next_page()? else { break };
                if page.is_dictionary {
                    self.dictionary = self.entries_of(page)?;
                } else if !self.start_page(page)? {
                    return Ok(None);
                }
                continue;
            }
            let Some((level, count)) = self.repetitions.peek() else { return Ok(None) };
            if level > depth || (level > 0 && rows.values == 0) {
                return Ok(None);
            } else if level == 0 && rows.starts.first().is_some_and(|starts| starts.len() == wanted)
            {
                break;
            }
            // A value of a lesser level starts a list of that level, and of each below it.
            for outer in level..depth {
                let items = rows.starts.get(outer + 1).map_or(rows.values, Vec::len);
                rows.starts.get_mut(outer).map_or(Ok(()), |starts| push(starts, items as i64))?;
            }
            let count = if level == depth { count } else { 1 };
            self.repetitions.advance(count);
            (rows.values, rows.undecoded) = (rows.values + count, rows.undecoded + count);
        }
        self.decode_values(&mut rows)?;
        self.array(rows).map(Some)
    }

    /// Moves to a data page, and tells whether each of its levels has a value.
    fn start_page(&mut self, page: PageParts) -> Result<bool> {
        let ([repetitions, definitions], count) = (page.levels.clone(), page.count as usize);
        self.values = self.values_of(page)?;
        let column = &self.pages.column;
        self.repetitions = Levels::new(repetitions, level_bits(column.max_rep_level()), count);
        let definitions = Levels::new(definitions, level_bits(column.max_def_level()), count);
        Ok(definitions.are_all(column.max_def_level() as usize))
    }

    fn entries_of(&self, mut dictionary: PageParts) -> Result<Bytes> {
        let is_plain = [Encoding::PLAIN, Encoding::PLAIN_DICTIONARY].contains(&dictionary.encoding);
        let len = (dictionary.count as usize).saturating_mul(self.stored_width);
        if !is_plain
            || len > dictionary.values.len()
            || self.pages.column.physical_type() == Type::BOOLEAN
        {
            return Err(error!(Malformed, "a dictionary doesn't have the entries that it states"));
        }
        let (stored, mut entries) = (dictionary.values.split_to(len), Vec::new());
        if self.width == self.stored_width {
            return Ok(stored);
        }
        reserve(&mut entries, len / self.stored_width * self.width)?;
        narrow(&stored, self.stored_width, self.width, &mut entries);
        Ok(entries.into())
    }

    fn values_of(&self, page: PageParts) -> Result<Values> {
        let is_of_bytes = self.pages.column.physical_type() != Type::BOOLEAN;
        Ok(match page.encoding {
            Encoding::PLAIN if is_of_bytes => Values::Plain(page.values),
            Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY => {
                Values::Indexes(Indexes::new(page.values))
            }
            Encoding::BYTE_STREAM_SPLIT
                if is_of_bytes && page.values.len().is_multiple_of(self.stored_width) =>
            {
                let shape = [self.stored_width, page.values.len() / self.stored_width];
                let join = |plain: &mut [u8]| transpose(&page.values, shape, plain);
                Values::Plain(self.budget.filled(page.values.len(), join)?.into_bytes())
            }
            _ => {
                if page.count > 0 {
                    // The decoder lives as long as this sender.
                    let _ = self.to_decoder.send(page.joined([0, 0], self.budget)?);
                }
                Values::Other
            }
        })
    }

    fn decode_values(&mut self, rows: &mut ListRows) -> Result<()> {
        while rows.undecoded > 0 {
            let count = rows.undecoded.min(STEP_VALUES).min(SPOOLING_BYTES.div_ceil(self.width));
            reserve(&mut rows.bytes, count * self.width)?;
            match &mut self.values {
                Values::Indexes(indexes) => {
                    let start = rows.bytes.len();
                    rows.bytes.resize(start + count * self.width, 0);
                    let (_, room) = rows.bytes.split_at_mut(start);
                    let decoded = indexes.decode(&self.dictionary, self.width, room);
                    decoded.ok_or_else(|| {
                        error!(Malformed, "a page's indexes are too few, or past its dictionary")
                    })?;
                }
                Values::Plain(plain) if plain.len() / self.stored_width < count => {
                    return Err(too_few_values());
                }
                Values::Plain(plain) => narrow(
                    &plain.split_to(count * self.stored_width),
                    self.stored_width,
                    self.width,
                    &mut rows.bytes,
                ),
                Values::Other => (self.decode)(count, self.width, &mut rows.bytes)?,
            }
            rows.undecoded -= count;
            if rows.bytes.len() >= SPOOLING_BYTES {
                rows.spool.get_or_insert_with(|| self.budget.spool()).write_all(&rows.bytes)?;
                rows.bytes.clear();
            }
        }
        Ok(())
    }

    fn array(&self, rows: ListRows) -> Result<ArrayRef> {
        let bytes = match rows.spool {
            Some(mut spool) => {
                spool.write_all(&rows.bytes)?;
                spool.into_storage()?.into_bytes()
            }
            None => rows.bytes.into(),
        };
        let mut array: ArrayRef =
            match self.items.last().map_or(&DataType::Null, |item| item.data_type()) {
                DataType::Boolean => {
                    let bits =
                        BooleanBuffer::collect_bool(rows.values, |at| bytes.get(at) != Some(&0));
                    Arc::new(BooleanArray::new(bits, None))
                }
                leaf => {
                    let values =
                        ArrayData::builder(leaf.clone()).len(rows.values).add_buffer(bytes.into());
                    make_array(values.align_buffers(true).build().map_err(malformed)?)
                }
            };
        for (item, mut offsets) in self.items.iter().zip(rows.starts).rev() {
            push(&mut offsets, array.len() as i64)?;
            let offsets = OffsetBuffer::new(offsets.into());
            let lists = LargeListArray::try_new(Arc::clone(item), offsets, array, None);
            array = Arc::new(lists.map_err(malformed)?);
        }
        Ok(array)
    }
}

/// Parquet stores integers of 8 and 16 bits in 32.
fn narrow(stored: &[u8], stored_width: usize, width: usize, out: &mut Vec<u8>) {
    match (stored_width, width) {
        _ if stored_width == width => out.extend_from_slice(stored),
        (4, 1) => out.extend(stored.as_chunks().0.iter().map(|[low, _, _, _]| *low)),
        (4, 2) => {
            out.extend(stored.as_chunks().0.iter().flat_map(|[low, high, _, _]| [*low, *high]))
        }
        _ => {
            out.extend(stored.chunks_exact(stored_width).flat_map(|value| value.iter().take(width)))
        }
    }
}

fn too_few_values() -> Error {
    error!(Malformed, "a page has fewer values than its levels say")
}

/// The crate's decoder, which is told that the column is flat and has no nulls.
fn decoder<T: stored::DataType>(column: &ColumnDescriptor, sent: mpsc::Receiver<Page>) -> Decode {
    let flat = Arc::new(ColumnDescriptor::new(column.self_type_ptr(), 0, 0, column.path().clone()));
    let pages = PageSource::new(move || Ok(sent.try_recv().ok()));
    let mut reader = ColumnReaderImpl::<T>::new(flat, Box::new(pages));
    let mut values = Vec::new();
    Box::new(move |count, width, out| {
        values.clear();
        reader.read_records(count, None, None, &mut values).map_err(damaged)?;
        if values.len() != count {
            return Err(too_few_values());
        }
        match T::get_physical_type() {
            Type::FIXED_LEN_BYTE_ARRAY | Type::BOOLEAN => {
                values.iter().for_each(|value| out.extend(value.as_bytes().iter().take(width)))
            }
            _ => {
                narrow(stored::SliceAsBytes::slice_as_bytes(&values), size_of::<T::T>(), width, out)
            }
        }
        Ok(())
    })
}
