//! What `torch.save` writes: a zip, the form from before PyTorch 1.6, or the shards of a
//! `pytorch_model.bin.index.json`.
//!
//! The pickle is read as data. Nothing that it names is imported, called or opened. A tensor's name is its
//! path through dicts, lists and objects, such as `optimizer.state.0.exp_avg`, and a module's tensors
//! have the names of its state dict. A folder of `torch.distributed.checkpoint` gives its whole tensors.
//!
//! A conversion from this format to itself keeps the nesting, the plain values and the ties. Any other output is one
//! flat dict, or one bare tensor if that has no name.
//!
//! ```
//! use tensorwire::{Tensor, bridge::pytorch};
//!
//! let bias = Tensor::from_vec(&[2], vec![0.5f32, 1.5])?.with_name("fc.bias");
//! assert_eq!(pytorch::decode(pytorch::encode(&bias)?.to_vec()?)?, bias);
//! # Ok::<(), tensorwire::Error>(())
//! ```

mod distributed;
#[cfg(feature = "files")]
mod given;
mod nesting;
mod numpy;
mod pickle;
mod read;
mod storages;
mod view;
mod walk;
mod write;

#[cfg(feature = "files")]
pub(crate) use self::given::named;
use super::shards::Naming;
use crate::base::{Limits, Result, WarningKind};
use crate::codec::{Count, Holds, SavedFolder, Shards, Spec, verbs};
use crate::dtype::DType;
use crate::store::Location;

pub(crate) static SPEC: Spec = Spec {
    name: "pytorch",
    extensions: &["pt", "pth", "ckpt"],
    media_type: "application/x-pytorch",
    has_name: is_model,
    looks_like: |bytes| super::zip::is_of_pytorch(bytes) || storages::is_legacy(bytes),
    holds: Holds {
        dtype: |dtype| dtype.code_in(DTYPES).is_some(),
        names: true,
        tensors: Count::Together,
        ..Holds::ELEMENTS
    },
    keeps_scalars_wide: true,
    rest_warning: Some(WarningKind::ValueLeftOut),
    rest_needs_names: true,
    open: |input, reading| super::scaled::open(read::open, input, reading),
    write: write::write,
    shards: Some(Shards {
        is_index: |name| NAMING.is_index(name) || name == distributed::INDEX,
        saved_folder,
        inputs_of_named: |files| {
            NAMING.check_named(files.iter().filter(|file| is_model(&file.name()))).map(|()| files)
        },
        ..Shards::DEFAULTS
    }),
    ..Spec::DEFAULTS
};

const NAMING: Naming = Naming(".bin");

/// Each dtype by its name in the module `torch`.
const DTYPES: &[(DType, &str)] = &[
    (DType::F32, "float32"),
    (DType::F64, "float64"),
    (DType::F16, "float16"),
    (DType::BF16, "bfloat16"),
    (DType::I8, "int8"),
    (DType::I16, "int16"),
    (DType::I32, "int32"),
    (DType::I64, "int64"),
    (DType::U8, "uint8"),
    (DType::U16, "uint16"),
    (DType::U32, "uint32"),
    (DType::U64, "uint64"),
    (DType::Bool, "bool"),
    (DType::Complex64, "complex64"),
    (DType::Complex128, "complex128"),
    (DType::F8E4M3Fn, "float8_e4m3fn"),
    (DType::F8E4M3Fnuz, "float8_e4m3fnuz"),
    (DType::F8E5M2, "float8_e5m2"),
    (DType::F8E5M2Fnuz, "float8_e5m2fnuz"),
    (DType::F8E8M0, "float8_e8m0fnu"),
    // Two of our elements along the last axis are one of PyTorch's.
    (DType::F4E2M1, "float4_e2m1fn_x2"),
];

/// The dtypes that have a class of storage. The others lie in an `UntypedStorage` of bytes.
const STORAGES: &[(DType, &str)] = &[
    (DType::F32, "FloatStorage"),
    (DType::F64, "DoubleStorage"),
    (DType::F16, "HalfStorage"),
    (DType::BF16, "BFloat16Storage"),
    (DType::I8, "CharStorage"),
    (DType::I16, "ShortStorage"),
    (DType::I32, "IntStorage"),
    (DType::I64, "LongStorage"),
    (DType::U8, "ByteStorage"),
    (DType::Bool, "BoolStorage"),
    (DType::Complex64, "ComplexFloatStorage"),
    (DType::Complex128, "ComplexDoubleStorage"),
];

verbs!();

/// What the Hugging Face libraries call a model's weights.
const MODEL_STEMS: &[&str] = &["pytorch_model", "diffusion_pytorch_model", "adapter_model"];

fn saved_folder(
    folder: &Location,
    names: &[String],
    limits: &Limits,
) -> Result<Option<SavedFolder>> {
    match NAMING.checkpoint_in(folder, names, MODEL_STEMS, limits)? {
        None => distributed::checkpoint_in(folder, names),
        found => Ok(found),
    }
}

fn is_model(name: &str) -> bool {
    name.ends_with(NAMING.0) && MODEL_STEMS.iter().any(|stem| name.starts_with(stem))
}
