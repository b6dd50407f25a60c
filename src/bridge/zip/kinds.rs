//! Zips that are neither npz nor what `torch.save` writes, each told by a member that only it has.

use super::Listed;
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
