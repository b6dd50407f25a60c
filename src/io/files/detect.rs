//! Tells an input's format, and names the kind of one that can't be read.

use crate::base::{Error, ErrorKind, Remedy, Result, error};
use crate::codec::Input;
use crate::io::Format;
use crate::io::format::lacks_feature;
use crate::store::Location;

const SIGNATURE_BYTES: usize = 4096;
const KEPT_BYTES: usize = 512;

const OTHER_KINDS: &[(&[u8], &str)] = &[
    (
        b"version https://git-lfs",
        "a Git LFS pointer; `git lfs pull` fetches the file that it stands for",
    ),
    (
        b"\x89HDF\r\n\x1a\n",
        "an HDF5 file, which is not supported; in Python, \
         numpy.save('out.npy', h5py.File(path)[name][()]) saves one of its datasets",
    ),
    (b"\x1f\x8b\x08", "compressed with gzip; unpack it first"),
    (b"\x28\xb5\x2f\xfd", "compressed with Zstandard; unpack it first"),
    (b"<!DOCTYPE html", "a web page"),
    (b"<!doctype html", "a web page"),
];
const PROGRAM: &str =
    "an ExecuTorch program, which is not supported; export its weights as a .ptd file";
const CSV: &str = "CSV is not supported; in Python, polars.read_csv(path).write_parquet('out.parquet') converts it";

/// The format whose checkpoints have an index of this name.
pub(super) fn format_of_index(file: &Location) -> Option<Format> {
    let has_it = |format: &Format| {
        format.spec().shards.as_ref().is_some_and(|shards| (shards.is_index)(&file.name()))
    };
    Format::ALL.iter().copied().find(has_it)
}

pub(super) fn by_name(file: &Location) -> Option<Format> {
    let name = file.name();
    let marks = |format: &Format| format.spec().markers.contains(&name.as_str());
    let has_name = |format: &Format| (format.spec().has_name)(&name);
    format_of_index(file)
        .or_else(|| Format::ALL.iter().copied().find(marks))
        .or_else(|| Format::from_extension(&file.extension()?))
        .or_else(|| Format::ALL.iter().copied().find(has_name))
}

/// The error for a file whose name tells no format of this build.
pub(super) fn unknown_format(file: Option<&Location>, remedy: Remedy) -> Error {
    let extension = file.and_then(Location::extension).map(|own| own.to_ascii_lowercase());
    if remedy == Remedy::StateInputFormat && matches!(extension.as_deref(), Some("csv" | "tsv")) {
        return error!(Unsupported, "{CSV}");
    }
    let lacking = extension.as_deref().and_then(lacks_feature);
    lacking.unwrap_or_else(|| error!(InvalidArgument, "can't tell its format").with_remedy(remedy))
}

/// By its signature, else by its name, else by its content. It waits for no more bytes than it
/// must, since a pipe's next may be long in coming.
pub(super) fn detect(input: &mut Input<'_>, file: Option<&Location>) -> Result<Format> {
    // Raw elements may be any bytes at all.
    if let Some(format) = file.and_then(by_name).filter(|format| format.name() == "raw") {
        return Ok(format);
    }
    for len in (8..=SIGNATURE_BYTES).step_by(8) {
        let start = input.peek(len)?;
        if let Some(format) = Format::from_signature(start) {
            return Ok(format);
        // Only an Arrow message, which starts with this marker, takes more than 8 bytes to tell.
        } else if start.len() < len || !start.starts_with(&[0xff; 4]) {
            break;
        }
    }
    if let Some(format) = file.and_then(by_name) {
        return Ok(format);
    }
    // A zip is told by the name of its first member, and is of no use before its end.
    let len = if input.peek(16)?.starts_with(b"PK") { KEPT_BYTES } else { 16 };
    let start = input.peek(len)?;
    for (signature, format) in [(b"PAR1", "parquet"), (b"GGUF", "gguf")] {
        lacks_feature(format).filter(|_| start.starts_with(signature)).map_or(Ok(()), Err)?;
    }
    other_kind(start).map_or(Ok(()), |kind| Err(error!(Unsupported, "this is {kind}")))?;
    by_content(start).ok_or_else(|| unknown_format(file, Remedy::StateInputFormat))
}

fn by_content(start: &[u8]) -> Option<Format> {
    Format::from_signature(start)
        .or_else(|| Format::ALL.iter().copied().find(|format| (format.spec().looks_like)(start)))
}

fn other_kind(start: &[u8]) -> Option<&'static str> {
    let known = OTHER_KINDS.iter().find(|(signature, _)| start.starts_with(signature));
    known.map(|(_, kind)| *kind).or((start.get(4..8) == Some(b"ET12")).then_some(PROGRAM))
}

/// What is known of an input before it is read, for explaining a failure.
#[derive(Default)]
pub(super) struct FirstBytes {
    start: Vec<u8>,
    len: Option<u64>,
}

impl FirstBytes {
    pub fn of(input: &mut Input<'_>) -> Result<Self> {
        let len = input.total_len();
        Ok(Self { start: input.peek(1)?.iter().take(KEPT_BYTES).copied().collect(), len })
    }

    /// `is_first` if nothing has been read well yet, so that the input may be of another kind.
    pub fn explain(&self, error: Error, format: Format, is_first: bool) -> Error {
        use ErrorKind::*;
        if !matches!(error.kind(), Truncated | Malformed | Unsupported | LimitExceeded) {
            return error;
        }
        // The two Arrow containers are read alike.
        let other = by_content(&self.start).filter(|other| {
            *other != format
                && ![*other, format].iter().all(|one| one.media_type().contains("apache.arrow"))
        });
        match (
            other_kind(&self.start).filter(|_| is_first),
            other.filter(|_| is_first),
            error.stated().zip(self.len),
        ) {
            (Some(kind), ..) => error!(Unsupported, "this is not {format}, but {kind}"),
            (_, Some(other), _) => {
                error!(Malformed, "this is not {format}, and looks like {other}")
            }
            (.., Some((stated, len))) if stated as u64 > len => {
                // A whole header that states too large a tensor is still over the limit.
                let is_of_tensor = error.remedy() == Some(Remedy::RaiseTensorBytes);
                let cause = format!(
                    "it states {stated} bytes and has {len}, so it is damaged or is not {format}"
                );
                if is_of_tensor {
                    error!(LimitExceeded, "{cause}")
                } else {
                    error!(Malformed, "{cause}")
                }
            }
            _ => error,
        }
    }
}
