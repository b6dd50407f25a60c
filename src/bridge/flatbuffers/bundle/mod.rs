//! Named tensors of every dtype in one plain FlatBuffer, which any language reads with flatc's
//! output for `bundle.fbs`.
//!
//! Each tensor's `cells` are row-major and aligned to 64 bytes. Reading borrows them, and writing
//! shares them. A bundle must stay under 2 GiB.
//!
//! ```
//! use tensorwire::{Tensor, bridge::flatbuffer_bundle};
//!
//! let bias = Tensor::from_vec(&[2], vec![0.5f32, 1.5])?.with_name("bias");
//! let bundle = flatbuffer_bundle::encode(&bias)?.to_vec()?;
//! assert_eq!(&bundle[4..8], b"TWBN");
//! assert_eq!(flatbuffer_bundle::decode(&bundle)?, bias);
//! # Ok::<(), tensorwire::Error>(())
//! ```

mod read;
mod write;

use crate::codec::{Count, Holds, Spec, verbs};

/// The name and the text of each schema file. `bundle.fbs` includes `tensor.fbs`.
pub const SCHEMAS: &[(&str, &str)] = &[
    ("tensor.fbs", include_str!("../../../../schema/tensor.fbs")),
    ("bundle.fbs", include_str!("../../../../schema/bundle.fbs")),
];

/// For each language, the name and the text of a file that adds tensors to a FlatBuffer and reads
/// them back, checked, with only the stock runtime.
pub const HELPERS: &[(&str, (&str, &str))] = &[
    (
        "cpp",
        ("tensorwire_table.hpp", include_str!("../../../../schema/helpers/tensorwire_table.hpp")),
    ),
    (
        "python",
        ("tensorwire_table.py", include_str!("../../../../schema/helpers/tensorwire_table.py")),
    ),
    (
        "java",
        ("TensorwireTable.java", include_str!("../../../../schema/helpers/TensorwireTable.java")),
    ),
    ("ts", ("tensorwire_table.ts", include_str!("../../../../schema/helpers/tensorwire_table.ts"))),
];

pub(crate) static SPEC: Spec = Spec {
    name: "flatbuffer-bundle",
    extensions: &["fbb"],
    media_type: "application/x-flatbuffer-bundle",
    looks_like: |bytes| read::prefix_len(bytes).is_some(),
    holds: Holds { file_metadata: true, tensors: Count::Together, ..Holds::TENSORS },
    open: |input, reading| crate::bridge::scaled::open(read::open, input, reading),
    write: write::write,
    ..Spec::DEFAULTS
};

const OFFSET_LEN: usize = 4;

verbs!();
