//! From the footer to the columns.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, Schema};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use byteorder::{ByteOrder, LittleEndian};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema, parquet_to_arrow_schema};
use parquet::basic::LogicalType;
use parquet::file::metadata::{KeyValue, ParquetMetaDataReader};
use parquet::schema::types::{ColumnDescPtr, TypePtr};

use super::super::{ENCRYPTED_MAGIC, MAGIC, damaged};
use super::file::{File, alone};
use super::footer::Footer;
use super::table::RowGroups;
use crate::base::{ErrorKind, Result, error};
use crate::bridge::arrow::read::{TableFile, TableReader, file_metadata};
use crate::bridge::arrow::{TYPE_LEFT_OUT, UNSUPPORTED, ipc, types, without_panic};
use crate::codec::{Input, Reading};
use crate::tensor::Metadata;

const TAIL_LEN: usize = 8;

pub(in crate::bridge::arrow) struct ParquetReader;

impl TableReader for ParquetReader {
    fn open<'a>(input: Input<'a>, reading: &mut Reading) -> Result<TableFile<'a>> {
        open(input, reading)
    }
}

fn open<'a>(input: Input<'a>, reading: &mut Reading) -> Result<TableFile<'a>> {
    let bytes = input.into_rest()?.into_owned()?;
    let cut = || {
        error!(Truncated, "the Parquet file is truncated: it has no footer").at_byte(bytes.len())
    };
    let encrypted = || error!(Unsupported, "the Parquet file is encrypted");
    let end = bytes.len().checked_sub(TAIL_LEN as u64).ok_or_else(cut)?;
    let tail = bytes.slice(end, TAIL_LEN)?.load()?;
    if tail.bytes().ends_with(ENCRYPTED_MAGIC) {
        return Err(encrypted());
    }
    let len = LittleEndian::read_u32(tail.bytes().strip_suffix(MAGIC).ok_or_else(cut)?) as usize;
    reading.options.limits.check_header(len)?;
    let stored = bytes.slice(end.checked_sub(len as u64).ok_or_else(cut)?, len)?.hold()?;
    let footer =
        Footer::parse(stored.bytes(), &reading.options.limits).map_err(|error| {
            match error.kind() {
                ErrorKind::Malformed => error.within("the footer is damaged"),
                _ => error,
            }
        })?;
    let described =
        without_panic(|| ParquetMetaDataReader::decode_schema(stored.bytes()).map_err(damaged))?;

    let entries = footer
        .metadata
        .iter()
        .filter_map(|[key, value]| ipc::text_entry(key, value, &mut reading.warnings));
    let mut entries: Metadata = entries.collect();
    let arrow = entries
        .remove(ARROW_SCHEMA_META_KEY)
        .map(|text| arrow_schema(&text, reading))
        .transpose()?;
    let (hints, arrow_entries) =
        arrow.map(|schema| (schema.fields().clone(), schema.metadata().clone())).unzip();
    let columns = described.root_schema().get_fields();
    if hints.as_ref().is_some_and(|hints| hints.len() != columns.len()) {
        return Err(error!(Malformed, "the footer's Arrow schema has other columns than the file"));
    }
    let hint = |index: usize| hints.as_ref()?.get(index).map(Arc::as_ref);
    let fields: Fields =
        columns.iter().enumerate().map(|(index, stored)| field(stored, hint(index))).collect();

    let entries = arrow_entries.iter().flat_map(|entries| entries.iter()).chain(&entries);
    let metadata = file_metadata(
        entries.map(|(key, value)| (key.as_str(), value.as_str())),
        &mut reading.warnings,
    );
    let file = File::new(bytes, described, footer, fields.clone(), reading)?;
    Ok(TableFile { metadata, fields, batches: Box::new(RowGroups::all(Arc::new(file))) })
}

fn arrow_schema(text: &str, reading: &mut Reading) -> Result<Schema> {
    let message = BASE64_STANDARD.decode(text).map_err(|cause| error!(Malformed, "{cause}"));
    let schema = message.and_then(|message| {
        ipc::decode_schema(&message, &reading.options.limits, &mut reading.warnings)
    });
    schema.map_err(|error| error.within("the footer's Arrow schema"))
}

/// Each column is described by itself, so that one that arrow-rs has no type for blocks no other.
fn field(stored: &TypePtr, hint: Option<&Field>) -> Field {
    let described = without_panic(|| {
        if let Some(why) = hint.and_then(|hint| hint.metadata().get(UNSUPPORTED)) {
            return Err(error!(Unsupported, "{why}"));
        }
        let hint = hint.map(|hint| encode_arrow_schema(&Schema::new([Arc::new(hint.clone())])));
        let entries = hint.map(|hint| vec![KeyValue::new(ARROW_SCHEMA_META_KEY.into(), hint)]);
        let schema = parquet_to_arrow_schema(&alone(stored)?, entries.as_ref()).map_err(damaged)?;
        let field = schema.fields().first().map(|field| field.as_ref().clone());
        let field = field.ok_or_else(|| error!(Unsupported, "it is a group without columns"))?;
        Ok(with_lost_types(field, &mut alone(stored)?.columns().iter()))
    });
    described.unwrap_or_else(|error| {
        let why = Metadata::from([(UNSUPPORTED.into(), error.reason())]);
        Field::new(stored.name(), DataType::Null, true).with_metadata(why)
    })
}

/// Marks the fields whose leaves have a logical type that the crate drops. `leaves` are in their order.
fn with_lost_types(field: Field, leaves: &mut std::slice::Iter<'_, ColumnDescPtr>) -> Field {
    fn count_leaves(data_type: &DataType) -> usize {
        let children = match data_type {
            DataType::Map(entries, _) => std::slice::from_ref(entries),
            other => types::children(other),
        };
        children.iter().map(|child| count_leaves(child.data_type())).sum::<usize>().max(1)
    }
    if let DataType::Struct(children) = field.data_type() {
        let children =
            children.iter().map(|child| with_lost_types(child.as_ref().clone(), leaves)).collect();
        return field.with_data_type(DataType::Struct(children));
    }
    let is_lost = |leaf: &&ColumnDescPtr| {
        !matches!(
            leaf.logical_type_ref(),
            None | Some(LogicalType::String | LogicalType::Float16 | LogicalType::Integer { .. })
        )
    };
    let lost = leaves.take(count_leaves(field.data_type())).filter(is_lost).count();
    if lost > 0 { types::with_key(&field, TYPE_LEFT_OUT, "") } else { field }
}
