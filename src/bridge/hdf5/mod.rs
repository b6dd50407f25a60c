//! HDF5, and what is built on it: NetCDF-4, MATLAB 7.3 and Keras. The format is only read.
//!
//! A tensor's name is its path in the file, and attributes are metadata. A contiguous dataset shares the input's
//! bytes. Of one in chunks, a slice reads only those that it touches. No other file is ever opened.
//!
//! ```
//! use tensorwire::{DecodeOptions, OpenOptions};
//!
//! let options = OpenOptions::new().decode(DecodeOptions::new().select(["t"]));
//! let t = options.open("samples/weather.nc")?.next().expect("one tensor")?;
//! assert_eq!(t.index(t.axis("time")?, -1)?.load()?.shape(), [2, 3]);
//! # Ok::<(), tensorwire::Error>(())
//! ```

mod attributes;
mod chunks;
mod dataset;
mod datatype;
mod fields;
mod file;
mod groups;
mod heaps;
mod index;
mod keras;
mod matlab;
mod netcdf;
mod object;
mod read;
mod trees;

use crate::base::{Error, error};
use crate::codec::{Count, Holds, Shards, Spec, verbs};
use crate::dtype::DType;

pub(crate) static SPEC: Spec = Spec {
    name: "hdf5",
    extensions: &["h5", "hdf5", "nc", "mat", "keras"],
    media_type: "application/x-hdf5",
    has_signature: |start| start.starts_with(file::SIGNATURE) || matlab::is_header(start),
    looks_like: |start| {
        let mut rests = file::places().map_while(|at| start.get(usize::try_from(at).ok()?..));
        super::zip::is_of_keras(start) || rests.any(|rest| rest.starts_with(file::SIGNATURE))
    },
    holds: Holds {
        dtype: |dtype| match dtype.bits() {
            Some(8) => matches!(dtype, DType::Bool | DType::I8 | DType::U8),
            bits => bits.is_none_or(|bits| bits > 8) && !dtype.is_media(),
        },
        file_metadata: true,
        tensors: Count::None,
        ..Holds::TENSORS
    },
    shares_axes: true,
    rest_also_for: "zarr",
    open: read::open,
    shards: Some(Shards { inputs_of_folder: keras::check_shards, ..Shards::DEFAULTS }),
    ..Spec::DEFAULTS
};

verbs!();

fn damaged(what: &str) -> Error {
    error!(Malformed, "{what} is damaged")
}

fn unsupported(what: impl std::fmt::Display) -> Error {
    error!(Unsupported, "{what} is not supported")
}
