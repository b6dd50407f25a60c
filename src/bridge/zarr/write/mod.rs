//! Writes version 3: one unnamed tensor as an array, and anything else as a group.

mod chunking;
mod chunks;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use self::chunking::Chunking;
use super::attributes::{self, raw};
use super::elements::{NAMES, zero_fill};
use super::is_no_folder;
use super::json::{Object, with_bare_specials};
use super::names::NODE;
use crate::base::{Compression, EncodeOptions, Quoted, Remedy, Result, error};
use crate::codec::{Output, keys, names};
use crate::dtype::DType;
use crate::lazy::LazyTensor;
use crate::store::FolderWriter;
use crate::tensor::Outgoing;

/// As for reading.
const MAX_DEPTH: usize = 32;

pub(super) fn write<'a>(
    tensors: &[LazyTensor<'a>],
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    let folder = out
        .transaction
        .as_ref()
        .and_then(|transaction| transaction.folder.clone())
        .ok_or_else(is_no_folder)?;
    let tensors = names::without_duplicates(tensors, options, &mut out.warnings)?;
    chunking::check_applies(&tensors, options)?;
    let of_file = attributes::of_metadata(&options.metadata)?;
    if let [only] = tensors.as_slice()
        && only.name().is_none()
    {
        let chunking =
            Chunking::of(only.entry(), options).map_err(|error| only.locate_as(0, error))?;
        let all = attributes::of_metadata(only.metadata())?.into_iter().chain(of_file).collect();
        chunks::write(only, "", &chunking, options, &folder)?;
        return add_document(&folder, "", &array(only, &chunking, all, options));
    }

    let paths = names::distinct(&tensors, &[]);
    let mut documents: BTreeMap<&str, Document> =
        groups(&tensors, &paths)?.into_iter().map(|path| (path, group(Object::new()))).collect();
    let chunking = |(index, tensor): (usize, &LazyTensor<'_>)| {
        Chunking::of(tensor.entry(), options).map_err(|error| tensor.locate_as(index, error))
    };
    let chunkings = tensors.iter().enumerate().map(chunking).collect::<Result<Vec<_>>>()?;
    for ((tensor, path), chunking) in tensors.iter().zip(&paths).zip(&chunkings) {
        let mut own = attributes::of_metadata(tensor.metadata())?;
        if tensor.name() != Some(path) {
            own.insert(keys::NAME.into(), raw(tensor.name())?);
        }
        chunks::write(tensor, &format!("{path}/"), chunking, options, &folder)?;
        documents.insert(path, array(tensor, chunking, own, options));
    }
    documents
        .iter()
        .try_for_each(|(path, document)| add_document(&folder, &format!("{path}/"), document))?;
    let mut root = group(of_file);
    if !paths.is_sorted() {
        root.attributes.insert(keys::ORDER.into(), raw(&paths)?);
    }
    // With this, a web server can serve the group, and xarray opens it in one request.
    root.consolidated_metadata =
        Some(Consolidated { kind: "inline", metadata: documents, must_understand: false });
    add_document(&folder, "", &root)
}

#[derive(Serialize)]
struct Document<'p> {
    attributes: Object,
    #[serde(skip_serializing_if = "Option::is_none")]
    consolidated_metadata: Option<Consolidated<'p>>,
    #[serde(flatten)]
    fields: serde_json::Value,
}

#[derive(Serialize)]
struct Consolidated<'p> {
    kind: &'static str,
    metadata: BTreeMap<&'p str, Document<'p>>,
    must_understand: bool,
}

fn add_document(folder: &FolderWriter, prefix: &str, document: &Document<'_>) -> Result<()> {
    let text =
        with_bare_specials(serde_json::to_string_pretty(document).map_err(std::io::Error::from)?);
    folder.add(&format!("{prefix}{NODE}"), |out| Ok(writeln!(out, "{text}")?))
}

/// The groups that the names lie in. It refuses a name that would be no path of its own.
fn groups<'p>(tensors: &[LazyTensor<'_>], paths: &'p [String]) -> Result<BTreeSet<&'p str>> {
    let parents = |path: &'p String| path.match_indices('/').map(|(end, _)| path.split_at(end).0);
    let is_plain = |part: &str| {
        !part.bytes().all(|byte| byte == b'.')
            && !["__", ".tensorwire-"].iter().any(|reserved| part.starts_with(reserved))
            && !super::MARKERS.contains(&part)
            && !part.contains(|c: char| c == '\\' || c.is_control() || (cfg!(windows) && c == ':'))
            && part.len() <= 255
    };
    let groups: BTreeSet<&str> =
        paths.iter().flat_map(|path| parents(path).take(MAX_DEPTH)).collect();
    for (index, (tensor, path)) in tensors.iter().zip(paths).enumerate() {
        let error = match path.split('/').find(|part| !is_plain(part)) {
            Some(part) => error!(
                WouldLoseData,
                "a name is a path in zarr, where {} can't be a part",
                Quoted(part)
            ),
            None if groups.contains(path.as_str()) => {
                error!(WouldLoseData, "in zarr, its name is that of other tensors' group")
            }
            None if parents(path).count() >= MAX_DEPTH => {
                error!(WouldLoseData, "its name lies too many groups deep")
            }
            None => continue,
        };
        return Err(tensor.locate_as(index, error.with_remedy(Remedy::Rename)));
    }
    Ok(groups)
}

fn group(attributes: Object) -> Document<'static> {
    Document {
        attributes,
        consolidated_metadata: None,
        fields: json!({"zarr_format": 3, "node_type": "group"}),
    }
}

fn array(
    tensor: &LazyTensor<'_>,
    chunking: &Chunking,
    attributes: Object,
    options: &EncodeOptions,
) -> Document<'static> {
    let named =
        |name: &str, configuration: Value| json!({"name": name, "configuration": configuration});
    let little = named("bytes", json!({"endian": "little"}));
    let mut codecs = vec![match tensor.dtype() {
        DType::String => named("vlen-utf8", json!({})),
        DType::Binary => named("vlen-bytes", json!({})),
        _ => little.clone(),
    }];
    codecs.extend(match options.compression {
        Some(Compression::None) => None,
        Some(Compression::Deflate) => Some(named("gzip", json!({"level": chunks::GZIP_LEVEL}))),
        _ => Some(named("zstd", json!({"level": chunks::ZSTD_LEVEL, "checksum": true}))),
    });
    if chunking.is_sharded {
        let index_codecs = json!([little, {"name": "crc32c"}]);
        let shards = json!({"chunk_shape": *chunking.chunk, "codecs": codecs, "index_codecs": index_codecs, "index_location": "end"});
        codecs = vec![named("sharding_indexed", shards)];
    }
    let mut document = json!({
        "zarr_format": 3,
        "node_type": "array",
        "shape": tensor.shape(),
        "data_type": tensor.dtype().code_in(NAMES),
        "chunk_grid": named("regular", json!({"chunk_shape": *chunking.file})),
        "chunk_key_encoding": named("default", json!({"separator": "/"})),
        "fill_value": zero_fill(tensor.dtype()),
        "codecs": codecs,
    });
    if let Some(fields) = document.as_object_mut().filter(|_| tensor.entry().has_dim_names()) {
        fields.insert("dimension_names".into(), tensor.dim_names().collect());
    }
    Document { attributes, consolidated_metadata: None, fields: document }
}
