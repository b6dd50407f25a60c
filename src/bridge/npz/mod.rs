//! numpy's `.npz`: a zip of `NAME.npy`, stored or deflated, of any size.
//!
//! It holds what [`npy`] does, and names. A stored array shares the input's bytes; a
//! deflated one is inflated a block at a time, and its checksum is tested at its end.
//!
//! ```
//! use tensorwire::{Tensor, bridge::npz};
//!
//! let bias = Tensor::from_vec(&[2], vec![0.5f32, 1.5])?.with_name("bias");
//! assert_eq!(npz::decode(npz::encode(&bias)?.to_vec()?)?.name(), Some("bias"));
//! # Ok::<(), tensorwire::Error>(())
//! ```

mod read;

use std::io::Write;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::npy;
use crate::base::{Compression, EncodeOptions, Notice, Remedy, Result, error};
use crate::codec::{Count, Holds, Output, Spec, names, verbs};
use crate::lazy::LazyTensor;

pub(crate) static SPEC: Spec = Spec {
    name: "npz",
    extensions: &["npz"],
    media_type: "application/x-npz",
    looks_like: |bytes| bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"PK\x05\x06"),
    holds: Holds { dtype: npy::has_dtype, names: true, tensors: Count::Together, ..Holds::CELLS },
    open: read::open,
    write,
    compressions: &[Compression::Deflate],
    ..Spec::DEFAULTS
};

const SUFFIX: &str = ".npy";
const MAX_NAME_BYTES: usize = u16::MAX as usize - SUFFIX.len();

verbs!();

fn write<'a>(
    tensors: &[LazyTensor<'a>],
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    let tensors = names::without_duplicates(tensors, options, &mut out.notices)?;
    let (mut notices, mut scratch) = (std::mem::take(&mut out.notices), Vec::new());
    let method = if options.compression == Some(Compression::Deflate) {
        CompressionMethod::Deflated
    } else {
        CompressionMethod::Stored
    };
    let mut zip = ZipWriter::new_stream(&mut *out);
    for (index, (tensor, name)) in tensors.iter().zip(names::distinct(&tensors, &[])).enumerate() {
        let frame = check_name(&name)
            .and_then(|()| npy::encode_one(tensor, options))
            .map_err(|error| tensor.blame_as(index, error))?;
        notices.extend(frame.warnings());
        // The format has no place for the real name under one that was made up.
        notices.add_about(Notice::NameLeftOut, tensor.name().filter(|own| *own != name));
        // Deflating can make bytes a little longer.
        let entry = SimpleFileOptions::DEFAULT
            .compression_method(method)
            .large_file(frame.len() >= 1 << 31)
            .with_alignment(64);
        zip.start_file(name + SUFFIX, entry).map_err(std::io::Error::from)?;
        frame.write_through(&mut zip, &mut scratch)?;
    }
    zip.finish().map_err(std::io::Error::from)?.flush()?;
    out.notices = notices;
    Ok(())
}

/// A name becomes a path for whoever unpacks the zip.
fn check_name(name: &str) -> Result<()> {
    let leaves_folder = name.starts_with(['/', '\\'])
        || name.rsplit(['/', '\\']).skip(1).any(|part| part == "..")
        || name.get(1..3).is_some_and(|drive| drive == ":\\" || drive == ":/");
    if leaves_folder || name.contains('\0') || name.len() > MAX_NAME_BYTES {
        return Err(error!(WouldLoseData, "the name is no safe path within a zip")
            .with_remedy(Remedy::Rename));
    }
    Ok(())
}
