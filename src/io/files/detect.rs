//! Tells an input's format, and names the kind of one that can't be read.

use super::foreign::Foreign;
use crate::base::{DecodeOptions, Error, ErrorKind, Limits, Remedy, Result, error};
use crate::codec::Input;
use crate::codec::wire::Step;
use crate::io::Format;
use crate::io::format::lacks_feature;
use crate::io::stream::header_parser;
use crate::store::Location;

const SIGNATURE_BYTES: usize = 4096;
const KEPT_BYTES: usize = 512;

/// The format whose checkpoints have an index of this name.
pub(super) fn format_of_index(file: &Location) -> Option<Format> {
    let has_it = |format: &Format| {
        format.spec().shards.as_ref().is_some_and(|shards| (shards.is_index)(&file.name()))
    };
    Format::ALL.iter().copied().find(has_it)
}

/// Whether a file of this name marks its folder as one input, as `zarr.json` does.
pub(super) fn is_marker(file: &Location) -> bool {
    Format::ALL.iter().any(|format| format.spec().markers().contains(&file.name().as_str()))
}

pub(super) fn is_table(format: Format) -> bool {
    format.spec().tables.is_some()
}

/// The format that the caller has stated, or else all.
pub(super) fn candidates(stated: Option<Format>) -> impl Iterator<Item = Format> {
    Format::ALL.iter().copied().filter(move |format| stated.is_none_or(|own| own == *format))
}

pub(super) fn by_name(file: &Location) -> Option<Format> {
    let name = file.name();
    let marks = |format: &Format| format.spec().markers().contains(&name.as_str());
    let has_name = |format: &Format| (format.spec().has_name)(&name);
    format_of_index(file)
        .or_else(|| Format::ALL.iter().copied().find(marks))
        .or_else(|| Format::from_extension(&file.extension()?))
        .or_else(|| Format::ALL.iter().copied().find(has_name))
}

/// The error for a file whose name tells no format of this build.
pub(super) fn unknown_format(file: Option<&Location>, remedy: Remedy) -> Error {
    if let Some(lacking) = file.and_then(Location::extension).and_then(|own| lacks_feature(&own)) {
        return lacking;
    }
    match file.and_then(Foreign::by_name) {
        None => error!(InvalidArgument, "can't tell its format").with_remedy(remedy),
        Some(foreign) if remedy == Remedy::StateInputFormat => {
            foreign.refusal("by its name, this is")
        }
        Some(foreign) => {
            let what = foreign.what;
            error!(InvalidArgument, "it is named as {what}, and that format is not written")
                .with_remedy(remedy)
        }
    }
}

/// As [`detect`]. If the options have a schema, an input of no known format is taken for a message of that schema.
pub(super) fn detect_with(
    input: &mut Input<'_>,
    file: Option<&Location>,
    options: &DecodeOptions,
) -> Result<Format> {
    match detect(input, file) {
        told if options.message.schema.is_none() => told,
        Err(error) if !error.is_failed_work() => Ok(Format::FlatbufferMessage),
        // People give `.fb` to FlatBuffers of any schema.
        Ok(Format::Flatbuffer) if !starts_with_a_frame(input)? => Ok(Format::FlatbufferMessage),
        told => told,
    }
}

fn starts_with_a_frame(input: &mut Input<'_>) -> Result<bool> {
    let (parse, mut need) = (header_parser(Format::Flatbuffer)?, 1);
    loop {
        let start = input.peek(need)?;
        match parse(start, &Limits::new()) {
            Ok(Step::Need(len)) if start.len() >= need => need = len,
            step => {
                return Ok(matches!(step, Ok(Step::Header(header)) if header.description.is_ok()));
            }
        }
    }
}

/// By its signature, else by its name, else by its content. It waits for no more bytes than it
/// must, since a pipe's next may be long in coming.
fn detect(input: &mut Input<'_>, file: Option<&Location>) -> Result<Format> {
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
    // Without HDF5's signature, a `.nc` or a `.mat` is of an older format.
    if let Some(format) = file.filter(|file| Foreign::by_name(file).is_none()).and_then(by_name) {
        return Ok(format);
    }
    // A zip is told by the name of its first member, and is of no use before its end.
    let len = if input.peek(16)?.starts_with(b"PK") { KEPT_BYTES } else { 16 };
    let start = input.peek(len)?;
    for (signature, format) in
        [(b"PAR1", "parquet"), (b"GGUF", "gguf"), (b"\x89HDF", "hdf5"), (b"\x89PNG", "png")]
    {
        if start.starts_with(signature)
            && let Some(lacking) = lacks_feature(format)
        {
            return Err(lacking);
        }
    }
    if let Some(foreign) = Foreign::by_signature(start) {
        return Err(foreign.refusal("this is"));
    }
    by_content(start).ok_or_else(|| unknown_format(file, Remedy::StateInputFormat))
}

pub(super) fn by_content(start: &[u8]) -> Option<Format> {
    Format::from_signature(start)
        .or_else(|| Format::ALL.iter().copied().find(|format| (format.spec().looks_like)(start)))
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
        if is_first && let Some(foreign) = Foreign::by_signature(&self.start) {
            return foreign.refusal(&format!("this is not {format}, but"));
        }
        if is_first && let Some(other) = self.likelier_format(format, &error) {
            return error!(Malformed, "this is not {format}, and looks like {other}");
        }
        match error.stated().zip(self.len) {
            Some((stated, len)) if stated as u64 > len => {
                let cause = format!(
                    "it states {stated} bytes and has {len}, so it is damaged or is not {format}"
                );
                // A whole header that states too large a tensor is still over the limit.
                if error.remedy() == Some(Remedy::RaiseTensorBytes) {
                    error!(LimitExceeded, "{cause}")
                } else {
                    error!(Malformed, "{cause}")
                }
            }
            _ => error,
        }
    }

    /// The format that the first bytes suggest in place of the one that failed.
    fn likelier_format(&self, failed: Format, error: &Error) -> Option<Format> {
        let other = by_content(&self.start).filter(|other| *other != failed)?;
        let both = [other, failed];
        // The two Arrow containers are read alike.
        let are_arrow = both.iter().all(|one| one.media_type().contains("apache.arrow"));
        // A reader of zips has seen all the members, which tell more than the first one's name.
        let are_zips = self.start.starts_with(b"PK")
            && both.iter().all(|one| ["npz", "pytorch"].contains(&one.name()));
        let is_told = are_zips && error.kind() == ErrorKind::Unsupported;
        (!are_arrow && !is_told).then_some(other)
    }
}
