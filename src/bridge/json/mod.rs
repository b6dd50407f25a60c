//! JSON, with one object a line for each tensor. It keeps every bit of every dtype.
//!
//! It also reads what people type and other programs write: any layout and order of keys, an array of
//! such objects, flat `data`, Python's bare `NaN`, and a bare nested array.
//!
//! ```
//! use tensorwire::{DType, bridge::json};
//!
//! let tensor = json::decode(b"[[1, 2], [3, 4]]")?.cast(DType::U8)?;
//! let text = json::encode(&tensor)?.to_vec()?;
//! assert_eq!(text, b"{\"dtype\":\"u8\",\"shape\":[2,2],\"data\":[[1,2],[3,4]]}\n");
//! # Ok::<(), tensorwire::Error>(())
//! ```

pub(super) mod lexer;
mod number;
pub(super) mod read;
mod string;
pub(super) mod write;

use crate::codec::{Spec, verbs};

pub(crate) static SPEC: Spec = Spec {
    name: "json",
    extensions: &["json", "jsonl"],
    media_type: "application/json",
    open: read::open,
    write: |tensors, _, out| tensors.iter().try_for_each(|tensor| write::tensor(tensor, out)),
    ..Spec::DEFAULTS
};

verbs!();
