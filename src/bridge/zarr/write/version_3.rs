//! The documents of version 3.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::chunks::{DEFLATE_LEVEL, ZSTD_LEVEL};
use super::{Groups, NewArray, add_document, note_order, version_2};
use crate::base::{Compression, EncodeOptions, Result};
use crate::bridge::chunked::json::Object;
use crate::bridge::zarr::elements::NAMES;
use crate::bridge::zarr::names::{NODE, below};
use crate::dtype::DType;
use crate::store::FolderWriter;
use crate::tensor::Outgoing;

#[derive(Serialize)]
struct Document<'d> {
    attributes: &'d Object,
    #[serde(skip_serializing_if = "Option::is_none")]
    consolidated_metadata: Option<Consolidated<'d>>,
    #[serde(flatten)]
    fields: Value,
}

/// With this, a web server can serve the group, and xarray opens it in one request.
#[derive(Serialize)]
struct Consolidated<'d> {
    kind: &'static str,
    metadata: BTreeMap<&'d str, Document<'d>>,
    must_understand: bool,
}

pub(super) fn describe(
    arrays: &[NewArray<'_, '_>],
    mut groups: Groups,
    options: &EncodeOptions,
    folder: &FolderWriter,
) -> Result<()> {
    // zarr-python opens no array of a group whose consolidated metadata has a dtype that numpy lacks.
    let is_consolidated = !groups.is_empty()
        && arrays.iter().all(|array| version_2::type_string(array.tensor.dtype()).is_some());
    if !is_consolidated || !arrays.is_sorted_by_key(|array| array.path) {
        note_order(&mut groups, arrays)?;
    }
    let document =
        |attributes, fields| Document { attributes, consolidated_metadata: None, fields };
    let of_groups = groups.iter().map(|(path, attributes)| {
        (path.as_str(), document(attributes, json!({"zarr_format": 3, "node_type": "group"})))
    });
    let of_arrays = arrays
        .iter()
        .map(|array| (array.path, document(&array.attributes, fields(array, options))));
    let mut documents = BTreeMap::from_iter(of_groups.chain(of_arrays));
    let Some(mut root) = documents.remove("") else { return Ok(()) };
    for (path, document) in &documents {
        add_document(folder, &below(path, NODE), document)?;
    }
    let consolidated = Consolidated { kind: "inline", metadata: documents, must_understand: false };
    root.consolidated_metadata = is_consolidated.then_some(consolidated);
    add_document(folder, NODE, &root)
}

fn fields(array: &NewArray<'_, '_>, options: &EncodeOptions) -> Value {
    let NewArray { tensor, chunking, .. } = array;
    let named =
        |name: &str, configuration: Value| json!({"name": name, "configuration": configuration});
    let little = named("bytes", json!({"endian": "little"}));
    let mut codecs = vec![match tensor.dtype() {
        DType::String => named("vlen-utf8", json!({})),
        DType::Binary if !array.has_chars() => named("vlen-bytes", json!({})),
        _ => little.clone(),
    }];
    codecs.extend(match options.compression {
        Some(Compression::None) => None,
        Some(Compression::Deflate) => Some(named("gzip", json!({"level": DEFLATE_LEVEL}))),
        _ => Some(named("zstd", json!({"level": ZSTD_LEVEL, "checksum": true}))),
    });
    if chunking.is_sharded {
        let shards = json!({
            "chunk_shape": *chunking.chunk,
            "codecs": codecs,
            "index_codecs": [little, {"name": "crc32c"}],
            "index_location": "end",
        });
        codecs = vec![named("sharding_indexed", shards)];
    }
    let data_type = match array.has_chars() {
        true => named("null_terminated_bytes", json!({"length_bytes": 1})),
        false => json!(tensor.dtype().code_in(NAMES)),
    };
    let mut document = json!({
        "zarr_format": 3,
        "node_type": "array",
        "shape": tensor.shape(),
        "data_type": data_type,
        "chunk_grid": named("regular", json!({"chunk_shape": *chunking.file})),
        "chunk_key_encoding": named("default", json!({"separator": array.separator})),
        "fill_value": array.fill.json,
        "codecs": codecs,
    });
    if let Some(fields) = document.as_object_mut().filter(|_| tensor.entry().has_dim_names()) {
        fields.insert("dimension_names".into(), tensor.dim_names().collect());
    }
    document
}
