//! Zarr: a folder of arrays in compressed chunks, with dimension names and attributes.
//!
//! It is opened and saved by its path, on the disk or in any store. Bytes can only be a store in a zip, to read.
//! Versions 2 and 3 are read and written. A tensor's name is its path in the group. A slice or a transposition
//! reads only the chunks that it touches, and the limits apply to what is taken.
//!
//! ```
//! use tensorwire::{EncodeOptions, SaveOptions, Tensor};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("cube.zarr");
//! let cube = Tensor::from_vec(&[4, 2, 3], Vec::from_iter(0..24u8))?.with_dim_names(["time", "y", "x"])?;
//! SaveOptions::new().encode(EncodeOptions::new().chunks(&[1, -1, -1])).save(&path, &[cube.clone()])?;
//! let last = tensorwire::open(&path)?.next().expect("one array")?.index(0, -1)?;
//! assert_eq!(last.load()?, cube.index(0, -1)?);
//! # Ok::<(), tensorwire::Error>(())
//! ```

mod attributes;
mod elements;
mod names;
mod read;
mod surroundings;
mod write;

use self::names::{ARRAY_2, DOCUMENTS, GROUP_2, MARKERS, NODE};
use crate::base::{Compression, Error, WarningKind, error};
use crate::codec::{Count, Holds, Spec, verbs};
use crate::store::FolderRules;

pub(crate) static SPEC: Spec = Spec {
    name: "zarr",
    extensions: &["zarr"],
    media_type: "application/x-zarr",
    folder: Some(FolderRules {
        markers: MARKERS,
        documents: DOCUMENTS,
        foreign_file: surroundings::foreign_file,
        check_place: surroundings::refuse_consolidated_above,
    }),
    holds: Holds {
        dtype: |dtype| dtype.code_in(elements::NAMES).is_some(),
        file_metadata: true,
        tensors: Count::Together,
        ..Holds::TENSORS
    },
    shares_axes: true,
    rest_warning: Some(WarningKind::InputMetadataLeftOut),
    looks_like: super::zip::is_of_zarr,
    has_name: |name| name.ends_with(".zarr.zip"),
    open: |input, reading| super::scaled::open(read::open, input, reading),
    write: write::write,
    compressions: &[Compression::Zstd, Compression::Deflate],
    ..Spec::DEFAULTS
};

/// What a shard's index has for each chunk: its offset and its length, or all ones for both.
const INDEX_ENTRY_LEN: usize = 16;

verbs!();

fn is_no_folder() -> Error {
    error!(
        InvalidArgument,
        "zarr is a folder, named by its path, with a {NODE}, {ARRAY_2} or {GROUP_2} that is not empty"
    )
}
