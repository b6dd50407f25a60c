//! Tells an input's format, and names the kind of one that can't be read.

use std::path::Path;

use super::extension_of;
use crate::base::{Error, ErrorKind, Remedy, Result, error};
use crate::codec::Input;
use crate::io::Format;

pub(super) const INDEX_SUFFIX: &str = ".safetensors.index.json";
const SIGNATURE_BYTES: usize = 4096;

const OTHER_KINDS: &[(&[u8], &str)] = &[
    (
        b"version https://git-lfs",
        "a Git LFS pointer; `git lfs pull` fetches the file that it stands for",
    ),
    (b"GGUF", "a GGUF file, which is not supported"),
    (b"\x89HDF\r\n\x1a\n", "an HDF5 file, which is not supported"),
    (b"\x1f\x8b\x08", "compressed with gzip; unpack it first"),
    (b"\x28\xb5\x2f\xfd", "compressed with Zstandard; unpack it first"),
    (b"\x80\x02\x8a\x0a\x6c\xfc\x9c", PYTORCH),
    (b"<!DOCTYPE html", "a web page"),
    (b"<!doctype html", "a web page"),
];
const PYTORCH: &str =
    "a PyTorch archive, which is a pickle and is never read; save it as safetensors";

pub(super) fn by_name(path: &Path) -> Option<Format> {
    if path.to_string_lossy().ends_with(INDEX_SUFFIX) {
        return Format::from_extension("safetensors");
    }
    Format::from_extension(extension_of(path)?)
}

/// By its signature, else by its name, else by its content. It waits for no more bytes than it
/// must, since a pipe's next may be long in coming.
pub(super) fn detect(input: &mut Input<'_>, path: Option<&Path>) -> Result<Format> {
    for len in (8..=SIGNATURE_BYTES).step_by(8) {
        let start = input.peek(len)?;
        if let Some(format) = Format::from_signature(start) {
            return Ok(format);
        // Only an Arrow message, which starts with this marker, takes more than 8 bytes to tell.
        } else if start.len() < len || !start.starts_with(&[0xff; 4]) {
            break;
        }
    }
    if let Some(format) = path.and_then(by_name) {
        return Ok(format);
    }
    let start = input.peek(16)?;
    other_kind(start).map_or(Ok(()), |kind| Err(error!(Unsupported, "this is {kind}")))?;
    by_content(start).ok_or_else(|| {
        error!(InvalidArgument, "can't tell its format").with_remedy(Remedy::StateInputFormat)
    })
}

fn by_content(start: &[u8]) -> Option<Format> {
    Format::from_signature(start)
        .or_else(|| Format::ALL.iter().copied().find(|format| (format.spec().looks_like)(start)))
}

fn other_kind(start: &[u8]) -> Option<&'static str> {
    let has_a_pickle = start.windows(9).take(256).any(|name| name == b"/data.pkl");
    let known = OTHER_KINDS.iter().find(|(signature, _)| start.starts_with(signature));
    known.map(|(_, kind)| *kind).or((start.starts_with(b"PK") && has_a_pickle).then_some(PYTORCH))
}

/// What is known of an input before it is read, for explaining a failure.
pub(super) struct Clues {
    start: Vec<u8>,
    len: Option<usize>,
}

impl Clues {
    pub fn of(input: &mut Input<'_>) -> Result<Self> {
        let len = input.total_len();
        Ok(Self { start: input.peek(1)?.iter().take(512).copied().collect(), len })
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
            error.claimed().zip(self.len),
        ) {
            (Some(kind), ..) => error!(Unsupported, "this is not {format}, but {kind}"),
            (_, Some(other), _) => {
                error!(Malformed, "this is not {format}, and looks like {other}")
            }
            (.., Some((claimed, len))) if claimed > len => {
                // A whole header that claims too large a tensor is still over the limit.
                let is_of_tensor = error.remedy() == Some(Remedy::RaiseTensorBytes);
                let cause = format!(
                    "it claims {claimed} bytes and has {len}, so it is damaged or is not {format}"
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
