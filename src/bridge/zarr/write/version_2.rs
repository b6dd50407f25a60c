//! The documents of version 2, which GDAL, netCDF-C and older readers need.

use serde_json::{Value, json};

use super::chunks::{DEFLATE_LEVEL, ZSTD_LEVEL};
use super::{Groups, NewArray, add_document, note_order};
use crate::base::{Compression, EncodeOptions, Result};
use crate::bridge::chunked::attributes::raw;
use crate::bridge::chunked::json::Object;
use crate::bridge::npy::descr::Descr;
use crate::bridge::zarr::attributes::DIMENSIONS_2;
use crate::bridge::zarr::names::{ARRAY_2, ATTRIBUTES_2, CONSOLIDATED_2, GROUP_2, below};
use crate::dtype::DType;
use crate::store::FolderWriter;
use crate::tensor::meaning::FILL_VALUE;
use crate::tensor::{Entry, Outgoing};

/// numpy's name for the dtype, if it has one.
pub(super) fn type_string(dtype: DType) -> Option<String> {
    match dtype {
        DType::String | DType::Binary => Some("|O".into()),
        _ => Descr::of_number(dtype).map(|descr| descr.to_string()),
    }
}

/// Whether xarray can read the array, and so takes its fill value for what is missing.
pub(super) fn is_labelled(entry: &Entry) -> bool {
    entry.has_dim_names() || entry.rank() == 0
}

pub(super) fn describe(
    arrays: &[NewArray<'_, '_>],
    mut groups: Groups,
    options: &EncodeOptions,
    folder: &FolderWriter,
) -> Result<()> {
    if !arrays.is_sorted_by_key(|array| array.path) {
        note_order(&mut groups, arrays)?;
    }
    let mut documents = Object::new();
    for (path, attributes) in &groups {
        documents.insert(below(path, GROUP_2), raw(json!({"zarr_format": 2}))?);
        documents.insert(below(path, ATTRIBUTES_2), raw(attributes)?);
    }
    for array in arrays {
        let mut attributes = array.attributes.clone();
        if is_labelled(array.tensor.entry()) {
            attributes.insert(DIMENSIONS_2.into(), raw(Vec::from_iter(array.tensor.dim_names()))?);
            // netCDF-C masks by the attribute alone, but can't parse a bare NaN.
            if array.fill.json.is_string() {
                attributes.remove(FILL_VALUE);
            }
        }
        documents.insert(below(array.path, ARRAY_2), raw(fields(array, options))?);
        documents.insert(below(array.path, ATTRIBUTES_2), raw(attributes)?);
    }
    for (path, document) in &documents {
        add_document(folder, path, document)?;
    }
    if groups.is_empty() {
        return Ok(());
    }
    let consolidated = [("metadata", raw(documents)?), ("zarr_consolidated_format", raw(1)?)];
    add_document(folder, CONSOLIDATED_2, &std::collections::BTreeMap::from(consolidated))
}

fn fields(array: &NewArray<'_, '_>, options: &EncodeOptions) -> Value {
    let tensor = array.tensor;
    let filters = match tensor.dtype() {
        DType::String => json!([{"id": "vlen-utf8"}]),
        DType::Binary if !array.has_chars() => json!([{"id": "vlen-bytes"}]),
        _ => Value::Null,
    };
    let compressor = match options.compression {
        Some(Compression::None) => Value::Null,
        Some(Compression::Deflate) => json!({"id": "zlib", "level": DEFLATE_LEVEL}),
        _ => json!({"id": "zstd", "level": ZSTD_LEVEL}),
    };
    json!({
        "zarr_format": 2,
        "shape": tensor.shape(),
        "chunks": *array.chunking.chunk,
        "dtype": if array.has_chars() { Some("|S1".into()) } else { type_string(tensor.dtype()) },
        "fill_value": array.fill.json,
        "order": "C",
        "filters": filters,
        "compressor": compressor,
        "dimension_separator": array.separator,
    })
}
