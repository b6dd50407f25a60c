//! Parquet, with tensors as the same columns that [Arrow](super::arrow_stream) has.
//!
//! Only the selected columns are read, and of those only the row groups whose elements are needed. A
//! tensor column is stored as a plain list; its shape is in the footer's Arrow schema.
//!
//! ```
//! use tensorwire::{DType, Tensor, bridge::parquet};
//!
//! let embeddings = Tensor::zeros(DType::F32, &[100, 384])?.with_name("embedding");
//! assert_eq!(parquet::decode(parquet::encode(&embeddings)?.to_vec()?)?, embeddings);
//! # Ok::<(), tensorwire::Error>(())
//! ```

mod codec;
mod read;
mod thrift;
pub(super) mod write;

use ::parquet::basic::{Encoding, Type};
use ::parquet::errors::ParquetError;
use ::parquet::schema::types::{self as stored, SchemaDescriptor, TypePtr};
use write::ParquetWriter;

use crate::base::{Compression, Error, error, leb128};
use crate::codec::{Spec, verbs};

pub(crate) static SPEC: Spec = Spec {
    name: "parquet",
    extensions: &["parquet"],
    media_type: "application/vnd.apache.parquet",
    looks_like: |bytes| bytes.starts_with(MAGIC) || bytes.starts_with(ENCRYPTED_MAGIC),
    holds: super::HOLDS,
    open: super::read::open::<read::ParquetReader>,
    write: super::write::write::<ParquetWriter>,
    compressions: &[Compression::Lz4, Compression::Zstd, Compression::Snappy, Compression::Deflate],
    tables: Some(super::write::tables::<read::ParquetReader, ParquetWriter>()),
    ..Spec::DEFAULTS
};

const MAGIC: &[u8] = b"PAR1";
const ENCRYPTED_MAGIC: &[u8] = b"PARE";

verbs!();

const DATA_PAGE: i64 = 0;
const INDEX_PAGE: i64 = 1;
const DICTIONARY_PAGE: i64 = 2;
const DATA_PAGE_V2: i64 = 3;

/// The encodings, by their numbers in a file. The 1 and the 4 are no longer written.
const ENCODINGS: [(i64, Encoding); 8] = [
    (0, Encoding::PLAIN),
    (2, Encoding::PLAIN_DICTIONARY),
    (3, Encoding::RLE),
    (5, Encoding::DELTA_BINARY_PACKED),
    (6, Encoding::DELTA_LENGTH_BYTE_ARRAY),
    (7, Encoding::DELTA_BYTE_ARRAY),
    (8, Encoding::RLE_DICTIONARY),
    (9, Encoding::BYTE_STREAM_SPLIT),
];

/// The physical types, in the order of their numbers.
const TYPES: [Type; 8] = [
    Type::BOOLEAN,
    Type::INT32,
    Type::INT64,
    Type::INT96,
    Type::FLOAT,
    Type::DOUBLE,
    Type::BYTE_ARRAY,
    Type::FIXED_LEN_BYTE_ARRAY,
];

fn type_number(physical_type: Type) -> u8 {
    TYPES.iter().take_while(|other| **other != physical_type).count() as u8
}

/// The bits that hold any level up to this one.
fn level_bits(max_level: i16) -> usize {
    (i16::BITS - max_level.leading_zeros()) as usize
}

/// Starts a run of this many levels or indexes, which follow bit-packed in groups of eight.
fn start_packed_run(count: usize, out: &mut Vec<u8>) {
    leb128::put((count.div_ceil(8) as u64) << 1 | 1, out);
}

/// The schema of a file that has these columns.
fn schema_of(columns: Vec<TypePtr>) -> Result<SchemaDescriptor, ParquetError> {
    let root = stored::Type::group_type_builder("schema").with_fields(columns).build()?;
    Ok(SchemaDescriptor::new(root.into()))
}

fn damaged(cause: ParquetError) -> Error {
    match cause {
        ParquetError::NYI(what) => error!(Unsupported, "{what}"),
        other => error!(Malformed, "{other}"),
    }
}

/// Transposes a matrix of bytes. BYTE_STREAM_SPLIT does that to values and their bytes.
fn transpose(bytes: &[u8], shape: [usize; 2], out: &mut [u8]) -> crate::base::Result<()> {
    let transposed = crate::base::Layout::row_major(shape[..].into(), 1)?.permuted(&[1, 0])?;
    crate::kernels::gather::Strided::new(bytes, &transposed).gather(out);
    Ok(())
}
