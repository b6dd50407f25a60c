//! A schema from its files.

use std::io::ErrorKind::NotFound;
use std::path::Path;

use super::{MAX_BYTES, Schema};
use crate::base::{Error, Limits, Remedy, Result};
use crate::bridge::flatbuffer_bundle::SCHEMAS;
use crate::codec::Input;
use crate::store::Stores;

const LIMITS: Limits = Limits::new().input_bytes(MAX_BYTES as u64);

impl Schema {
    /// Reads a `.fbs` with the files that it includes, or a `.bfbs`. `tensor.fbs` and `bundle.fbs`
    /// need no file.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io), and [`Malformed`](crate::ErrorKind::Malformed) with the file,
    /// the line and the column of a mistake.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = Stores::default().locate(path, MAX_BYTES as u64);
        let ours = SCHEMAS.iter().find(|(name, _)| Path::new(name) == path);
        let bytes = match (Input::open(&file, LIMITS).and_then(all_of), ours) {
            (Err(error), Some((_, text))) if is_missing(&error) => text.as_bytes().into(),
            (read, _) => read.map_err(|error| file.locate(without_advice(error)))?,
        };
        Self::with_includes(&file.to_string(), &bytes, |relative| {
            let included =
                relative.split('/').fold(file.parent(), |folder, part| folder.child(part));
            match included.open().and_then(|region| all_of(Input::whole(region, LIMITS)?)) {
                Err(error) if is_missing(&error) => Ok(None),
                read => read.map(Some).map_err(|error| included.locate(without_advice(error))),
            }
        })
    }

    /// As the option `schema` takes it. A schema's text ends in `;` or `}` or has several lines, and a
    /// path doesn't. Give a stranger's schema to [`from_bytes`](Self::from_bytes), which opens no file.
    ///
    /// # Errors
    ///
    /// Those of [`open`](Self::open).
    pub fn from_text_or_path(given: &str) -> Result<Self> {
        let is_text = given.trim().contains('\n') || given.trim_end().ends_with([';', '}']);
        if is_text { given.parse() } else { Self::open(given) }
    }
}

fn all_of(input: Input<'_>) -> Result<Vec<u8>> {
    Ok(input.into_rest()?.load()?.bytes().into())
}

fn is_missing(error: &Error) -> bool {
    error.io_error().is_some_and(|cause| cause.kind() == NotFound)
}

/// No option raises the limit on a schema.
fn without_advice(error: Error) -> Error {
    error.without_remedy(Remedy::RaiseInputBytes)
}
