//! safetensors: named, row-major tensors of any fixed-width dtype but complex128 and the integers
//! under a byte. A sharded checkpoint is opened by its index or its folder.
//!
//! The file's `__metadata__` is every tensor's metadata. Dimension names, and the tensors' order
//! and names where the format changes them, are kept there too. A key on which the tensors to be
//! written disagree is left out, with a warning.
//!
//! Tensors are read in the order of their data, and share the input's bytes.
//!
//! ```
//! use tensorwire::{Tensor, bridge::safetensors, ndarray::array};
//!
//! let bias = Tensor::try_from(array![0.5f32, 1.5])?.with_name("bias");
//! let file = safetensors::encode(&bias)?.to_vec()?;
//! assert_eq!(safetensors::decode(file)?.name(), Some("bias"));
//! # Ok::<(), tensorwire::Error>(())
//! ```

mod checkpoint;
mod ranks;
mod read;
mod replaced;
mod write;

use ::safetensors::tensor::Dtype;

pub(crate) use self::checkpoint::replacing_shards;
use super::shards::Naming;
use crate::base::{Limits, Result};
use crate::codec::{Count, Holds, SavedFolder, Shards, Spec, verbs};
use crate::dtype::DType;
use crate::store::Location;

pub(crate) static SPEC: Spec = Spec {
    name: "safetensors",
    extensions: &["safetensors"],
    media_type: "application/x-safetensors",
    // A header of under 4 GiB, which is a JSON object.
    looks_like: |bytes| {
        matches!(bytes, [_, _, _, _, 0, 0, 0, 0, b'{', b'"' | b'}' | b' ' | b'\n', ..])
    },
    holds: Holds {
        dtype: |dtype| dtype.code_in(DTYPES).is_some(),
        tensor_metadata: false,
        file_metadata: true,
        tensors: Count::Together,
        ..Holds::TENSORS
    },
    open: |input, reading| super::scaled::open(read::open, input, reading),
    write: checkpoint::write,
    shards: Some(Shards {
        is_index: |name| NAMING.is_index(name),
        saved_folder,
        inputs_of_folder: |files| NAMING.check_unindexed(&files).map(|()| files),
        inputs_of_named: |files| NAMING.check_named(files.iter()).map(|()| files),
        are_written: true,
    }),
    ..Spec::DEFAULTS
};

const DTYPES: &[(DType, Dtype)] = &[
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::Complex64, Dtype::C64),
    (DType::F8E4M3Fn, Dtype::F8_E4M3),
    (DType::F8E4M3Fnuz, Dtype::F8_E4M3FNUZ),
    (DType::F8E5M2, Dtype::F8_E5M2),
    (DType::F8E5M2Fnuz, Dtype::F8_E5M2FNUZ),
    (DType::F8E8M0, Dtype::F8_E8M0),
    (DType::Bool, Dtype::BOOL),
    (DType::F4E2M1, Dtype::F4),
];

const EXTENSION: &str = ".safetensors";
const NAMING: Naming = Naming(EXTENSION);
/// What the Hugging Face libraries call a model's weights.
const MODEL_STEMS: &[&str] = &["model", "adapter_model", "diffusion_pytorch_model"];
const METADATA: &str = "__metadata__";
/// accelerate and transformers refuse a file that has any metadata but lacks this entry.
const FORMAT: (&str, &str) = ("format", "pt");
const PREFIX_LEN: usize = 8;

verbs!();

fn saved_folder(
    folder: &Location,
    names: &[String],
    limits: &Limits,
) -> Result<Option<SavedFolder>> {
    match NAMING.checkpoint_in(folder, names, MODEL_STEMS, limits)? {
        None => ranks::checkpoint_in(folder, names, limits),
        found => Ok(found),
    }
}

/// A file has one set of metadata, so a tensor's keys end with its stored name.
fn key_of(key: &str, stored: &str) -> String {
    format!("{key}:{stored}")
}
