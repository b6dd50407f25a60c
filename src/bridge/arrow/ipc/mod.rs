//! Arrow's IPC stream and file. arrow-ipc trusts the lengths that an input declares, and its reader
//! and writer each want a whole batch in memory, so it supplies only the tables of the messages.

mod batch;
mod compression;
mod open;
mod table;
mod write;

pub(super) use compression::COMPRESSIONS;
pub(super) use open::open;
pub(super) use write::IpcWriter;

pub(super) const FILE_MAGIC: &[u8] = b"ARROW1";
