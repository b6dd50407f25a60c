//! From the footer to the columns.

use std::sync::Arc;

use arrow_schema::Schema;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use byteorder::{ByteOrder, LittleEndian};
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::file::metadata::ParquetMetaDataReader;

use super::super::{ENCRYPTED_MAGIC, MAGIC, damaged};
use super::columns::KnownColumns;
use super::coverage;
use super::file::File;
use super::footer::Footer;
use super::table::RowGroups;
use crate::base::{ErrorKind, Limits, Result, error};
use crate::bridge::arrow::read::{Prefetch, TableFile, TableReader, structs};
use crate::bridge::arrow::{ipc, without_panic};
use crate::codec::{Input, Reading};
use crate::store::Region;
use crate::tensor::Metadata;

const TAIL_LEN: usize = 8;

#[derive(Default)]
pub(in crate::bridge::arrow) struct ParquetReader {
    known: KnownColumns,
}

impl TableReader for ParquetReader {
    fn open<'a>(&self, input: Input<'a>, reading: &mut Reading) -> Result<TableFile<'a>> {
        let limits = reading.options.limits;
        let (prefetch, input) = Prefetch::of(input, limits)?;
        let [body, encoded] = split(input.into_rest()?.into_owned()?, &limits)?;
        let stored = encoded.hold()?;
        let footer =
            Footer::parse(stored.bytes(), &limits).map_err(|error| match error.kind() {
                ErrorKind::Malformed => error.within("the footer is damaged"),
                _ => error,
            })?;
        coverage::check(&body, &footer, &mut reading.warnings)?;
        let described = without_panic(|| {
            ParquetMetaDataReader::decode_schema(stored.bytes()).map_err(damaged)
        })?;
        let stored_columns = described.root_schema().get_fields();

        let entries = footer
            .metadata
            .iter()
            .filter_map(|[key, value]| ipc::text_entry(key, value, &mut reading.warnings));
        let mut entries: Metadata = entries.collect();
        let arrow = entries.remove(ARROW_SCHEMA_META_KEY);
        let arrow = arrow.map(|text| arrow_schema(&text, reading)).transpose()?;
        if arrow.as_ref().is_some_and(|arrow| arrow.fields().len() != stored_columns.len()) {
            return Err(error!(
                Malformed,
                "the footer's Arrow schema has other columns than the file"
            ));
        }
        let arrow = arrow.unwrap_or_else(Schema::empty);
        let columns = self.known.columns(stored_columns, arrow.fields())?;
        let fields = columns.iter().map(|column| Arc::clone(&column.flat.field)).collect();
        let nesting = structs::nesting(columns.iter().map(|column| &column.flat));
        let file = File::new(body, encoded, prefetch, columns, footer, reading)?;
        let batches = Box::new(RowGroups::all(Arc::new(file)));
        TableFile::new(arrow.metadata().iter().chain(&entries), fields, nesting, batches, reading)
    }
}

/// All that lies before the footer, and the footer.
fn split(bytes: Region<'static>, limits: &Limits) -> Result<[Region<'static>; 2]> {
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
    limits.check_header(len)?;
    let start = end.checked_sub(len as u64).ok_or_else(cut)?;
    Ok([bytes.slice(0, start)?, bytes.slice(start, len)?])
}

fn arrow_schema(text: &str, reading: &mut Reading) -> Result<Schema> {
    let message = BASE64_STANDARD.decode(text).map_err(|cause| error!(Malformed, "{cause}"));
    let schema = message.and_then(|message| {
        ipc::decode_schema(&message, &reading.options.limits, &mut reading.warnings)
    });
    schema.map_err(|error| error.within("the footer's Arrow schema"))
}
