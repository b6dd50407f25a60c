//! The footer, whose row groups wait in a spool as they are encoded.

use std::io::Write;

use arrow_schema::Schema;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor};

use super::super::thrift::{self, ThriftFields, ThriftItem};
use super::super::{MAGIC, type_number};
use super::chunk::WrittenChunk;
use super::refused;
use crate::base::{Result, error};
use crate::bridge::arrow::ipc;
use crate::store::Spool;

const CREATED_BY: &str = concat!("tensorwire version ", env!("CARGO_PKG_VERSION"));

pub(super) struct FooterWriter {
    pub schema: SchemaDescriptor,
    encoded_groups: Spool,
    groups: usize,
    rows: u64,
}

/// A chunk as the footer lists it.
pub(super) struct ListedChunk {
    pub start: u64,
    pub stored_len: u64,
    pub inflated_len: u64,
    /// Its ColumnChunk, in Thrift.
    pub encoded: Vec<u8>,
}

impl ListedChunk {
    pub fn of(chunk: &WrittenChunk, leaf: &ColumnDescriptor) -> Self {
        let mut encoded = Vec::new();
        thrift::put_struct(&mut encoded, |own| {
            own.i64(2, 0);
            own.child(3, |metadata| describe(chunk, leaf, metadata));
        });
        let WrittenChunk { start, stored_len, inflated_len, .. } = *chunk;
        Self { start, stored_len, inflated_len, encoded }
    }
}

impl FooterWriter {
    pub fn new(schema: SchemaDescriptor) -> Self {
        Self { schema, encoded_groups: Spool::default(), groups: 0, rows: 0 }
    }

    pub fn add_row_group(&mut self, rows: usize, chunks: &[ListedChunk]) -> Result<()> {
        let total = |len: fn(&ListedChunk) -> u64| {
            chunks.iter().map(len).fold(0, u64::saturating_add) as i64
        };
        let mut encoded = Vec::new();
        thrift::put_struct(&mut encoded, |group| {
            let list = group.struct_list(1, chunks.len());
            chunks.iter().for_each(|chunk| list.extend_from_slice(&chunk.encoded));
            group.i64(2, total(|chunk| chunk.inflated_len));
            group.i64(3, rows as i64);
            group.i64(5, chunks.first().map_or(0, |first| first.start as i64));
            group.i64(6, total(|chunk| chunk.stored_len));
        });
        (self.groups, self.rows) = (self.groups + 1, self.rows + rows as u64);
        Ok(self.encoded_groups.write_all(&encoded)?)
    }

    /// The metadata of `arrow` is the file's.
    pub fn write(self, arrow: &Schema, stores_arrow: bool, out: &mut dyn Write) -> Result<()> {
        let mut head = self.version_and_schema()?;
        let mut fields = ThriftFields::after(2, &mut head);
        fields.i64(3, self.rows as i64);
        fields.struct_list(4, self.groups);

        let mut tail = Vec::new();
        let mut fields = ThriftFields::after(4, &mut tail);
        // Tools that don't know Arrow's schema look for the file's metadata beside it.
        let encoded = BASE64_STANDARD.encode(ipc::encode_schema(arrow, 0));
        let own = arrow.metadata().iter().map(|(key, value)| (key.as_str(), value));
        // Some programs carry the Arrow schema of an earlier file along, and readers would take that one for this file's.
        let own = own.filter(|(key, _)| *key != ARROW_SCHEMA_META_KEY);
        let schema = stores_arrow.then_some((ARROW_SCHEMA_META_KEY, &encoded));
        let entries = Vec::from_iter(own.chain(schema));
        let list = fields.struct_list(5, entries.len());
        for (key, value) in entries {
            thrift::put_struct(list, |entry| {
                entry.bytes(1, key.as_bytes());
                entry.bytes(2, value.as_bytes());
            });
        }
        fields.bytes(6, CREATED_BY.as_bytes());
        // Each column has the order of its type, which is the only one that every reader knows.
        let orders = fields.struct_list(7, self.schema.num_columns());
        for _ in self.schema.columns() {
            thrift::put_struct(orders, |order| order.child(1, |_| {}));
        }
        tail.push(0);

        let groups = self.encoded_groups.into_storage()?;
        let len = i32::try_from(head.len() + groups.len() + tail.len());
        let len = len.map_err(|_| error!(LimitExceeded, "a Parquet footer stops at 2 GiB"))?;
        Ok([&head, groups.bytes(), &tail, &len.to_le_bytes(), MAGIC]
            .into_iter()
            .try_for_each(|part| out.write_all(part))?)
    }

    /// The footer's first two fields, as the crate writes them for a file without rows.
    fn version_and_schema(&self) -> Result<Vec<u8>> {
        let writer = SerializedFileWriter::new(
            Vec::new(),
            self.schema.root_schema_ptr(),
            Default::default(),
        );
        let mut footer = writer
            .and_then(SerializedFileWriter::into_inner)
            .map_err(refused)?
            .split_off(MAGIC.len());
        let mut schema_end = 0;
        thrift::walk(&footer, &mut |path, item| {
            if let ([2], ThriftItem::FieldEnd(end)) = (path, item) {
                schema_end = end;
            }
            Ok(())
        })?;
        footer.truncate(schema_end);
        Ok(footer)
    }
}

fn describe(chunk: &WrittenChunk, column: &ColumnDescriptor, metadata: &mut ThriftFields<'_>) {
    let first_data_page = chunk.start + chunk.first_data_page.unwrap_or(0);
    metadata.i32(1, type_number(column.physical_type()).into());
    metadata.i32_list(2, &chunk.encodings);
    metadata.string_list(3, column.path().parts());
    metadata.i32(4, chunk.codec.0 as i32);
    metadata.i64(5, chunk.values as i64);
    metadata.i64(6, chunk.inflated_len as i64);
    metadata.i64(7, chunk.stored_len as i64);
    metadata.i64(9, first_data_page as i64);
    if first_data_page > chunk.start {
        metadata.i64(11, chunk.start as i64);
    }
    if let Some([least, greatest]) = &chunk.range {
        metadata.child(12, |statistics| {
            statistics.i64(3, chunk.nulls as i64);
            statistics.bytes(5, greatest);
            statistics.bytes(6, least);
        });
    }
}
