//! The Arrow IPC file format, or Feather 2: the [stream](super::arrow_stream) with a footer.

use super::ipc::{self, IpcWriter};
use super::write;
use crate::codec::{Spec, verbs};

pub(crate) static SPEC: Spec = Spec {
    name: "arrow-file",
    extensions: &["arrow", "feather"],
    media_type: "application/vnd.apache.arrow.file",
    has_signature: |bytes| bytes.starts_with(ipc::FILE_MAGIC),
    holds: super::HOLDS,
    open: super::read::open::<ipc::IpcReader>,
    write: write::write::<IpcWriter<true>>,
    compressions: ipc::COMPRESSIONS,
    tables: Some(write::tables::<ipc::IpcReader, IpcWriter<true>>()),
    shards: Some(super::saved_dataset::SHARDS),
    ..Spec::DEFAULTS
};

verbs!();
