//! A FlatBuffer of any schema, which is given at run time. Each field is a tensor, named by its path.
//!
//! `docs/flatbuffers.md` has the mapping. Reading shares the message's bytes, and writing those of
//! the tensors.
//!
//! ```
//! use tensorwire::bridge::flatbuffer_message::{self, Schema};
//! use tensorwire::{DecodeOptions, EncodeOptions, Tensor};
//!
//! let schema: Schema = "table Scan { ranges: [float]; tries: int = 3; } root_type Scan;".parse()?;
//! let ranges = Tensor::from_vec(&[2], vec![0.5f32, 4.0])?.with_name("ranges");
//! let message = flatbuffer_message::encode_all(&[ranges], &EncodeOptions::new().schema(&schema))?;
//!
//! let options = DecodeOptions::new().schema(&schema).select(["tries"]);
//! let tries = flatbuffer_message::decode_all(message.to_vec()?, &options).single()?;
//! assert_eq!(tries.item::<i32>()?, 3);
//! # Ok::<(), tensorwire::Error>(())
//! ```

mod model;
mod path;
mod read;
mod schema;
mod write;

pub(crate) use read::{decode_first, stated_len};
pub use schema::Schema;

use crate::codec::{Count, Holds, Spec, verbs};

pub(crate) static SPEC: Spec = Spec {
    name: "flatbuffer-message",
    media_type: "application/x-flatbuffer-message",
    holds: Holds { tensors: Count::Together, ..Holds::TENSORS },
    open: read::open,
    write: write::write,
    ..Spec::DEFAULTS
};

/// The bytes of an offset, of a vector's length and of a message's size.
const OFFSET_LEN: usize = 4;
/// How deep tables may lie in one another, as for the stock verifiers.
const MAX_DEPTH: usize = 64;

verbs!();
