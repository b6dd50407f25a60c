//! GGUF, the model files of llama.cpp, in versions 2 and 3. The format is only read.
//!
//! Floats and integers are exact, and share the input's bytes. A quantized tensor is unsupported unless
//! [`DecodeOptions::dequantize`](crate::DecodeOptions::dequantize) asks for its values as f32. Shapes are
//! row-major, and so the reverse of ggml's. The keys that have one value are the file's metadata.
//!
//! A split model is opened by its first file or its folder.

mod header;
mod read;
mod types;

use super::shards::Naming;
use crate::base::Result;
use crate::codec::{Count, Holds, Shards, Spec, verbs};
use crate::store::Location;

pub(crate) static SPEC: Spec = Spec {
    name: "gguf",
    extensions: &["gguf"],
    media_type: "application/x-gguf",
    has_signature: |bytes| matches!(bytes, [b'G', b'G', b'U', b'F', _, 0, 0, _, ..]),
    holds: Holds {
        dtype: types::has_dtype,
        names: true,
        file_metadata: true,
        tensors: Count::None,
        ..Holds::ELEMENTS
    },
    open: read::open,
    shards: Some(Shards {
        inputs_of_folder: without_later_parts,
        inputs_of_named: without_later_parts,
        ..Shards::DEFAULTS
    }),
    ..Spec::DEFAULTS
};

const NAMING: Naming = Naming(".gguf");

verbs!();

/// The name of another part of the model that a file of this name belongs to.
fn part_beside(name: &str, number: u64) -> Option<String> {
    let (series, _) = NAMING.numbered(name)?;
    Some(format!("{}-{number:05}-of-{:05}{}", series.stem, series.count, series.suffix))
}

/// The first part of a split model stands for them all.
fn without_later_parts(mut files: Vec<Location>) -> Result<Vec<Location>> {
    let first_of =
        |file: &Location| Some(file.with_name(&part_beside(&file.name(), 1)?).path().to_owned());
    let firsts: std::collections::HashSet<_> = files
        .iter()
        .filter_map(|file| first_of(file).filter(|first| first == file.path()))
        .collect();
    files.retain(|file| {
        first_of(file).is_none_or(|first| first == file.path() || !firsts.contains(&first))
    });
    Ok(files)
}
