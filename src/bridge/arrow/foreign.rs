//! A table in another library's memory, which may change: pyarrow wraps a writable numpy array without a
//! copy, and nothing in the C interface tells of that.
//!
//! Any bytes are valid numbers, so those stay shared. What is checked once and trusted from then on is
//! copied first: offsets, keys, bools and text. Only the rows and the columns that are read are copied.

use std::sync::Arc;

use arrow_array::{ArrayRef, make_array};
use arrow_buffer::Buffer;
use arrow_data::ArrayData;
use arrow_schema::{DataType, Fields};
use bytes::Bytes;

use super::read::{Arrays, Chunks, ColumnType, Copying, InMemory, Sizes, Table};
use super::types::{self, Node};
use super::without_panic;
use crate::base::{Result, Storage, Warnings};
use crate::dtype::DType;
use crate::store::{Budget, Region};

pub(super) struct Foreign {
    table: Arc<InMemory>,
    fields: Fields,
}

impl Foreign {
    pub fn new(table: InMemory) -> Self {
        Self { fields: table.fields(), table: Arc::new(table) }
    }
}

impl Table for Foreign {
    fn rows(&self) -> usize {
        self.table.rows()
    }

    fn stored_len(&self) -> usize {
        self.table.stored_len()
    }

    fn sizes(&self, column: usize) -> Result<Sizes> {
        self.table.sizes(column)
    }

    fn chunks(self: Arc<Self>, column: usize) -> Box<dyn Chunks> {
        let type_of = |field| ColumnType::of(field, true, &mut Warnings::default()).ok();
        let copying = match self.fields.get(column).and_then(|field| type_of(field)) {
            Some(ColumnType { dtype, .. }) if takes_any_bytes(dtype) => Copying::Structure,
            _ => Copying::All,
        };
        let shared = Arc::clone(&self.table).chunks(column);
        Box::new(ForeignChunks { shared, copying, last_dictionary: None })
    }

    fn is_in_memory(&self) -> bool {
        true
    }
}

fn takes_any_bytes(dtype: DType) -> bool {
    match dtype.width() {
        Some(_) => dtype != DType::Bool && dtype.mask().is_none(),
        None => dtype == DType::Binary,
    }
}

struct ForeignChunks {
    shared: Box<dyn Chunks>,
    copying: Copying,
    /// The values of a dictionary and their checked form, since most batches have the same.
    last_dictionary: Option<(ArrayData, ArrayData)>,
}

impl Chunks for ForeignChunks {
    fn containing(&mut self, row: usize) -> Result<(usize, ArrayRef)> {
        let (first, chunk) = self.shared.containing(row)?;
        without_panic(|| Ok((first, make_array(self.checked(&chunk.to_data())?))))
    }
}

impl ForeignChunks {
    /// Reads the array as one from a file is, whose buffers aren't trusted either.
    fn checked(&mut self, data: &ArrayData) -> Result<ArrayData> {
        let (mut nodes, mut dictionaries, mut to_come) = (Vec::new(), Vec::new(), vec![data]);
        while let Some(data) = to_come.pop() {
            nodes.push(node(data));
            match (data.data_type(), data.child_data()) {
                (DataType::Dictionary(..), [values]) => dictionaries.push(self.dictionary(values)?),
                (_, children) => to_come.extend(children.iter().rev()),
            }
        }
        let mut arrays =
            Arrays { nodes, is_big_endian: false, budget: Budget::Heap, copying: self.copying };
        arrays.rows(&types::with_unchecked_text(data.data_type()), 0..data.len(), dictionaries)
    }

    fn dictionary(&mut self, values: &ArrayData) -> Result<ArrayData> {
        let checked = match self.last_dictionary.take() {
            Some((last, checked)) if last.ptr_eq(values) => checked,
            _ => self.checked(values)?,
        };
        self.last_dictionary = Some((values.clone(), checked.clone()));
        Ok(checked)
    }
}

/// The data has come from an array, so only its bits have an offset.
fn node(data: &ArrayData) -> Node<Region<'static>> {
    let region = |buffer: Buffer| Region::from(Storage::from(Bytes::from(buffer)));
    let from_start = |buffer: &Buffer| match data.data_type() {
        DataType::Boolean => buffer.bit_slice(data.offset(), data.len()),
        _ => buffer.clone(),
    };
    Node {
        len: data.len(),
        validity: data.nulls().map(|nulls| region(nulls.inner().sliced())),
        buffers: data.buffers().iter().map(from_start).map(region).collect(),
    }
}
