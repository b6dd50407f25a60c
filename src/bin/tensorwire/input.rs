//! A file or a pipe, as tensors one at a time.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result};
use tensorwire::stream::Reader;
use tensorwire::{DecodeOptions, Format, Notice, Tensor};

use crate::args::{Reading, format_list};
use crate::mapping::Mapping;
use crate::report::WrongCall;

const MIN_MAPPED_BYTES: u64 = 1 << 20;
/// How much of a mapped file passes before its pages are given back.
const RELEASE_BYTES: usize = 16 << 20;
const SIGNATURE_BYTES: usize = 4096;

pub struct Input {
    /// For messages.
    pub name: String,
    pub format: Format,
    pub notices: Vec<Notice>,
    /// Whether tensors may be slow to come, as through a pipe.
    pub is_live: bool,
    tensors: Box<dyn Iterator<Item = tensorwire::Result<Tensor<'static>>>>,
    mapping: Option<Mapping>,
    unreleased: usize,
}

pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn format_by_extension(path: &Path) -> Option<Format> {
    Format::from_extension(path.extension()?.to_str()?)
}

pub fn refuse_stdin_twice<'p>(paths: impl IntoIterator<Item = &'p Path>) -> Result<(), WrongCall> {
    match paths.into_iter().filter(|path| is_standard_stream(path)).count() {
        0 | 1 => Ok(()),
        _ => Err(WrongCall("standard input can be read only once".into())),
    }
}

impl Input {
    pub fn open(path: &Path, reading: &Reading) -> Result<Self> {
        let name = if is_standard_stream(path) {
            "standard input".into()
        } else {
            path.display().to_string()
        };
        Self::open_named(path, name.clone(), reading).context(name)
    }

    fn open_named(path: &Path, name: String, reading: &Reading) -> Result<Self> {
        let (mut source, mapping, is_live): (Box<dyn Read>, _, _) = if is_standard_stream(path) {
            (Box::new(io::stdin().lock()), None, true)
        } else {
            let file = File::open(path)?;
            let metadata = file.metadata()?;
            let is_large = metadata.is_file() && metadata.len() >= MIN_MAPPED_BYTES;
            // What can't be mapped, on some file systems or in too little address space, is read.
            let mapping = is_large.then(|| Mapping::new(&file).ok()).flatten();
            (Box::new(file), mapping, !metadata.is_file())
        };

        let mut start = Vec::new();
        let format = match reading.from {
            Some(format) => format,
            None => read_signature(&mut source, &mut start)?
                .or_else(|| format_by_extension(path))
                .ok_or_else(|| {
                    WrongCall(format!(
                        "can't tell its format; pass --from with one of {}",
                        format_list()
                    ))
                })?,
        };
        let (tensors, notices) =
            decode(source, start, mapping.as_ref(), format, &reading.options())?;
        Ok(Self { name, format, notices, is_live, tensors, mapping, unreleased: 0 })
    }
}

/// Reads no more than it must, since a pipe's next bytes may be long in coming.
fn read_signature(source: &mut dyn Read, start: &mut Vec<u8>) -> io::Result<Option<Format>> {
    while start.len() < SIGNATURE_BYTES && source.take(8).read_to_end(start)? > 0 {
        let format = Format::from_signature(start);
        // Only an Arrow message, which starts with this marker, takes more than 8 bytes to tell.
        if format.is_some() || !start.starts_with(&[0xff; 4]) {
            return Ok(format);
        }
    }
    Ok(None)
}

type Decoded = (Box<dyn Iterator<Item = tensorwire::Result<Tensor<'static>>>>, Vec<Notice>);

/// `start` has been read from `source` already.
fn decode(
    mut source: Box<dyn Read>,
    mut start: Vec<u8>,
    mapping: Option<&Mapping>,
    format: Format,
    options: &DecodeOptions,
) -> Result<Decoded> {
    let tensors = if let Some(mapping) = mapping {
        format.decode_all(mapping.bytes(), options)
    } else if format.is_streamable() {
        let buffered = BufReader::with_capacity(64 << 10, Cursor::new(start).chain(source));
        return Ok((Box::new(Reader::new(buffered, format, options)?), Vec::new()));
    } else {
        source.read_to_end(&mut start)?;
        format.decode_all(start, options)
    };
    let notices = tensors.notices().to_vec();
    Ok((Box::new(tensors), notices))
}

impl Iterator for Input {
    type Item = Result<Tensor<'static>>;

    fn next(&mut self) -> Option<Self::Item> {
        let tensor = self.tensors.next()?.with_context(|| self.name.clone());
        if let (Some(mapping), Ok(tensor)) = (&self.mapping, &tensor) {
            if self.unreleased >= RELEASE_BYTES {
                mapping.release();
                self.unreleased = 0;
            }
            // Even an empty tensor has a header.
            self.unreleased += tensor.byte_len() + 64;
        }
        Some(tensor)
    }
}
