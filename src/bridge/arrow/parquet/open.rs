//! Reads the footer.

use std::sync::Arc;

use byteorder::{ByteOrder, LittleEndian};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::file::metadata::ParquetMetaDataReader;

use super::file::File;
use super::table::RowGroups;
use super::{ENCRYPTED_MAGIC, MAGIC, damaged, thrift};
use crate::base::{Result, error};
use crate::bridge::arrow::read::{Columns, file_metadata};
use crate::bridge::arrow::{refuse_ray_pickle, without_panic};
use crate::codec::{Container, Input, Reading};

const TAIL_LEN: usize = 8;

pub(super) fn open<'a>(input: Input<'a>, reading: &mut Reading) -> Result<Container<'a>> {
    let bytes = input.into_rest()?.into_owned()?;
    let cut = || {
        error!(Truncated, "the Parquet file is truncated: it has no footer").at_byte(bytes.len())
    };
    let encrypted = || error!(Unsupported, "the Parquet file is encrypted");
    let end = bytes.len().checked_sub(TAIL_LEN).ok_or_else(cut)?;
    let tail = bytes.claim(end, TAIL_LEN)?.load()?;
    if tail.bytes().ends_with(ENCRYPTED_MAGIC) {
        return Err(encrypted());
    }
    let len = LittleEndian::read_u32(tail.bytes().strip_suffix(MAGIC).ok_or_else(cut)?) as usize;
    reading.options.limits.check_header(len)?;
    let footer = bytes.claim(end.checked_sub(len).ok_or_else(cut)?, len)?.load()?;
    let encrypted_columns = thrift::check_footer(footer.bytes())
        .map_err(|error| error.within("the footer is damaged"))?;
    let metadata =
        without_panic(|| ParquetMetaDataReader::decode_metadata(footer.bytes()).map_err(damaged))?;
    let (described, entries) =
        (metadata.file_metadata().schema_descr(), metadata.file_metadata().key_value_metadata());
    let schema = without_panic(|| parquet_to_arrow_schema(described, entries).map_err(damaged))
        .map_err(|error| {
            let stored = entries
                .into_iter()
                .flatten()
                .filter(|entry| entry.key == parquet::arrow::ARROW_SCHEMA_META_KEY);
            let decoded = stored.filter_map(|entry| {
                base64::Engine::decode(&base64::prelude::BASE64_STANDARD, entry.value.as_ref()?)
                    .ok()
            });
            decoded.fold(error, |error, schema| refuse_ray_pickle(&schema, error))
        })?;
    let own = file_metadata(
        schema.metadata().iter().map(|(key, value)| (key.as_str(), value.as_str())),
        &mut reading.notices,
    );
    let file = File::new(
        bytes,
        metadata,
        schema.fields().clone(),
        encrypted_columns,
        reading.options.limits,
    )?;
    Ok(Container {
        metadata: own,
        ..Container::new(Columns::of_batches(
            schema.fields().clone(),
            RowGroups::all(Arc::new(file)),
        ))
    })
}
