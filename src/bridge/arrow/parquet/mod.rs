//! Parquet, with tensors as the same columns that [Arrow](super::arrow_stream) has.
//!
//! Only the selected columns are read, and of those only the row groups whose cells are needed. A
//! tensor column is stored as a plain list; its shape is in the footer's Arrow schema.
//!
//! ```
//! use tensorwire::{DType, Tensor, bridge::parquet};
//!
//! let embeddings = Tensor::zeros(DType::F32, &[100, 384])?.with_name("embedding");
//! assert_eq!(parquet::decode(parquet::encode(&embeddings)?.to_vec()?)?, embeddings);
//! # Ok::<(), tensorwire::Error>(())
//! ```

mod chunks;
mod file;
mod float_lists;
mod float_rows;
mod open;
mod pages;
mod table;
mod thrift;
mod write;

use ::parquet::errors::ParquetError;
use write::ParquetWriter;

use crate::base::{Compression, Error, error};
use crate::codec::{Spec, verbs};

pub(crate) static SPEC: Spec = Spec {
    name: "parquet",
    extensions: &["parquet"],
    media_type: "application/vnd.apache.parquet",
    looks_like: |bytes| bytes.starts_with(MAGIC) || bytes.starts_with(ENCRYPTED_MAGIC),
    holds: super::HOLDS,
    open: open::open,
    write: super::write::write::<ParquetWriter>,
    compressions: &[Compression::Lz4, Compression::Zstd, Compression::Snappy, Compression::Deflate],
    start_batches: Some(super::write::start_batches::<ParquetWriter>),
    ..Spec::DEFAULTS
};

const MAGIC: &[u8] = b"PAR1";
const ENCRYPTED_MAGIC: &[u8] = b"PARE";

verbs!();

fn damaged(cause: ParquetError) -> Error {
    match cause {
        ParquetError::NYI(what) => error!(Unsupported, "{what}"),
        other => error!(Malformed, "{other}"),
    }
}
