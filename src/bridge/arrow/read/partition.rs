//! The columns that Hive puts in the names of folders, as `KEY=VALUE`.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow_array::{ArrayRef, LargeStringArray};
use arrow_schema::{DataType, Field};
use percent_encoding::percent_decode_str;

pub(crate) const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
const CHUNK_ROWS: usize = 4096;

/// The column that a folder's name adds, and its value there.
pub(super) fn column_of(folder: &str) -> Option<(Field, Option<String>)> {
    let (key, value) = folder.split_once('=').filter(|(key, _)| !key.is_empty())?;
    // What is not UTF-8 once it is decoded was never escaped.
    let decoded = |text: &str| {
        percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), Into::into)
    };
    Some((
        Field::new(decoded(key), DataType::LargeUtf8, true),
        (value != NULL_PARTITION).then(|| decoded(value)),
    ))
}

/// The value for some of these rows.
pub(super) fn chunk(value: Option<&str>, rows: usize) -> ArrayRef {
    Arc::new(LargeStringArray::from_iter(repeat_n(value, rows.min(CHUNK_ROWS))))
}
