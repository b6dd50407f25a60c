//! Tells what a zip holds by the names of its members.

use super::Listed;
use super::stored::SIGNATURE;
use crate::base::{Result, error};

const EXPORTED: &str = "a .pt2 archive of torch.export; in Python, \
    torch.save(torch.export.load(path).state_dict, 'out.pt') saves its weights";

/// A member's path, which may lie in one folder more, and what it shows the zip to be.
const KINDS: &[(&str, &str)] = &[
    ("archive_format", EXPORTED),
    ("serialized_exported_program.json", EXPORTED),
    (
        ".data/extern_modules",
        "a torch.package; if you trust it, \
         torch.package.PackageImporter(path).load_pickle(package, resource) gives the model, \
         whose state_dict() torch.save saves",
    ),
    (
        "constants.pkl",
        "a TorchScript archive; in Python, \
         torch.save(torch.jit.load(path).state_dict(), 'out.pt') saves its weights",
    ),
    ("model.weights.h5", "a Keras model, whose format is hdf5"),
];

/// Refuses a zip that is neither npz nor what `torch.save` writes, and says what it is.
pub(in crate::bridge) fn refuse_other_kinds(files: &[Listed]) -> Result<()> {
    for (marker, kind) in KINDS {
        let is_marker = |file: &Listed| {
            file.name == *marker
                || file.name.split_once('/').is_some_and(|(_, rest)| rest == *marker)
        };
        if files.iter().any(is_marker) {
            return Err(error!(Unsupported, "this is {kind}"));
        }
    }
    Ok(())
}

/// The name of a zip's first member.
fn first_name(start: &[u8]) -> Option<&[u8]> {
    let len = start.get(26..28).filter(|_| start.starts_with(SIGNATURE))?;
    start.get(30..30 + usize::from(u16::from_le_bytes(len.try_into().ok()?)))
}

/// Whether a zip starts with one of the members that PyTorch puts first.
pub(in crate::bridge) fn is_of_pytorch(start: &[u8]) -> bool {
    first_name(start).is_some_and(|name| {
        [&b"/data.pkl"[..], b"/version", b"/data/0"].iter().any(|end| name.ends_with(end))
    })
}

/// Whether a zip starts with a document of Zarr, or with a folder that is named as a store.
pub(in crate::bridge) fn is_of_zarr(start: &[u8]) -> bool {
    let name = first_name(start).map(String::from_utf8_lossy).unwrap_or_default();
    let is_store = name.contains(".zarr/") && !name.ends_with(".npy");
    is_store || is_zarr_document(&name)
}

/// Whether a zip starts with the member that Keras puts first.
pub(in crate::bridge) fn is_of_keras(start: &[u8]) -> bool {
    first_name(start) == Some(b"metadata.json")
}

pub(in crate::bridge) fn is_zarr_document(name: &str) -> bool {
    let own = name.rsplit('/').next().unwrap_or_default();
    ["zarr.json", ".zgroup", ".zarray", ".zattrs", ".zmetadata"].contains(&own)
}
