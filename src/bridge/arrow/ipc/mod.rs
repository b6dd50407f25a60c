//! Arrow's IPC stream and file.
//!
//! The messages come from our own schema, and not from arrow-ipc. That crate trusts the lengths that
//! an input declares, wants a whole batch in memory, and has the types of the `flatbuffers` crate in
//! its signatures, whose version it changes in minor releases.

mod batch;
#[cfg(feature = "files")]
mod builder;
mod column;
mod compression;
mod file;
mod message;
mod open;
#[cfg(feature = "files")]
pub(super) mod rewrite;
mod schema;
mod table;
mod write;

/// flatc's output for `arrow_ipc.fbs`.
#[allow(unsafe_code, warnings, clippy::all, clippy::pedantic, clippy::restriction)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/arrow_ipc_generated.rs"));
}

pub(super) use compression::COMPRESSIONS;
use generated::arrow_ipc as fb;
pub(super) use open::IpcReader;
pub(super) use write::IpcWriter;
#[cfg(feature = "parquet")]
pub(super) use {message::decode_schema, schema::text_entry, write::encode_schema};

pub(super) const FILE_MAGIC: &[u8] = b"ARROW1";
