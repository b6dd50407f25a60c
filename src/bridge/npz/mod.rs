//! numpy's `.npz`: a zip of `NAME.npy`, stored or deflated, of any size.
//!
//! It holds what [`npy`] does, and names. A stored array shares the input's bytes, and a
//! deflated one is inflated a block at a time. Each is tested against its checksum when it is read.
//!
//! ```
//! use tensorwire::{Tensor, bridge::npz};
//!
//! let bias = Tensor::from_vec(&[2], vec![0.5f32, 1.5])?.with_name("bias");
//! assert_eq!(npz::decode(npz::encode(&bias)?.to_vec()?)?.name(), Some("bias"));
//! # Ok::<(), tensorwire::Error>(())
//! ```

mod read;
mod write;

use super::npy;
use crate::base::Compression;
use crate::codec::{Count, Holds, Spec, verbs};

pub(crate) static SPEC: Spec = Spec {
    name: "npz",
    extensions: &["npz"],
    media_type: "application/x-npz",
    looks_like: |bytes| {
        matches!(bytes, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..])
            && !super::zip::is_of_pytorch(bytes)
            && !super::zip::is_of_zarr(bytes)
            && !super::zip::is_of_keras(bytes)
    },
    holds: Holds {
        dtype: npy::has_dtype,
        names: true,
        tensors: Count::Together,
        ..Holds::ELEMENTS
    },
    open: read::open,
    write: write::write,
    compressions: &[Compression::Deflate],
    ..Spec::DEFAULTS
};

const SUFFIX: &str = ".npy";
/// A member's comment starts with this if the rest of it is the tensor's real name.
const NAME_COMMENT: &str = "tensorwire:name=";

verbs!();

/// A name becomes a path for whoever unpacks the zip. This is another, if that path would be unsafe.
fn safe_name(name: &str) -> Option<String> {
    let leaves_folder = name.starts_with(['/', '\\'])
        || name.rsplit(['/', '\\']).skip(1).any(|part| part == "..")
        || name.get(1..3).is_some_and(|drive| drive == ":\\" || drive == ":/");
    (leaves_folder || name.contains('\0')).then(|| name.replace(['/', '\\', '\0'], "_"))
}
