//! Elements that a `TensorProto` keeps in a file beside its own.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};

use sha1::{Digest, Sha1};

use super::proto;
use crate::base::{Quoted, Result, error, to_usize};
use crate::bridge::packed;
use crate::codec::Reading;
use crate::lazy::{BLOCK_BYTES, LazyTensor};
use crate::store::{Location, Region};
use crate::tensor::Entry;

/// `basepath` is where the writer had the model, and says nothing of the data.
const KEYS: &[&str] = &["location", "offset", "length", "checksum", "basepath"];

pub(in crate::bridge) struct External {
    model: Option<Location>,
    files: HashMap<String, DataFile>,
}

struct DataFile {
    region: Region<'static>,
    /// The number of its bytes that no tensor has taken yet.
    untaken: usize,
    /// The file's SHA-1 in hexadecimal, once a tensor has stated one.
    sha1: Option<String>,
}

impl DataFile {
    fn has_sha1(&mut self, stated: &str) -> Result<bool> {
        if self.sha1.is_none() {
            let (mut reader, mut hasher) =
                (BufReader::with_capacity(BLOCK_BYTES, self.region.reader()), Sha1::new());
            while let bytes @ [_, ..] = reader.fill_buf()? {
                hasher.update(bytes);
                reader.consume(reader.buffer().len());
            }
            self.sha1 = Some(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect());
        }
        Ok(self.sha1.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(stated)))
    }
}

impl External {
    pub fn new(model: Option<Location>) -> Self {
        Self { model, files: HashMap::new() }
    }

    pub(super) fn tensor(
        &mut self,
        fields: &[proto::StringPair],
        entry: Entry,
        reading: &mut Reading,
    ) -> Result<LazyTensor<'static>> {
        if let Some(unknown) = fields.iter().find(|field| !KEYS.contains(&field.key.as_str())) {
            let key = Quoted(&unknown.key);
            return Err(error!(Unsupported, "its external data has the unknown key {key}"));
        }
        let field = |key: &str| {
            fields.iter().find(|field| field.key == key).map(|field| field.value.as_str())
        };
        let number = |key| {
            let parsed = |text: &str| {
                text.trim()
                    .parse::<u64>()
                    .map_err(|_| error!(Malformed, "the external {key} is {}", Quoted(text)))
            };
            field(key).map(parsed).transpose()
        };
        let location = field("location")
            .ok_or_else(|| error!(Malformed, "the external data has no location"))?;
        let (offset, need) = (number("offset")?.unwrap_or(0), packed::packed_len(&entry));
        if entry.dtype.width().is_none() {
            return Err(error!(Malformed, "strings can't be external data"));
        }
        let file = self.file(location)?;
        // ONNX Runtime takes a length that is missing or 0 for what the shape needs.
        let len = number("length")?.filter(|len| *len > 0).unwrap_or(need as u64);
        let data = file.region.slice(offset, len).map_err(|_| {
            error!(
                Truncated,
                "{} has {} bytes, and the data is said to end at {}",
                Quoted(location),
                file.region.len(),
                offset.saturating_add(len)
            )
        })?;
        if len != need as u64 {
            return Err(error!(
                Malformed,
                "{} {:?} takes {need} bytes, but its external data has {len}",
                entry.dtype,
                entry.shape()
            ));
        }
        if let Some(stated) = field("checksum").map(str::trim).filter(|stated| !stated.is_empty())
            && !file.has_sha1(stated)?
        {
            return Err(error!(
                Malformed,
                "{} fails its checksum, so it is damaged",
                Quoted(location)
            ));
        }
        // Any number of tensors may name the same bytes.
        reading.expansion.add(file.untaken, need)?;
        file.untaken = file.untaken.saturating_sub(need);
        packed::tensor(entry, data, reading)
    }

    fn file(&mut self, location: &str) -> Result<&mut DataFile> {
        let no_folder = || {
            error!(
                Unsupported,
                "its data is in the file {}, which bytes and pipes have no way to; open it by its path",
                Quoted(location)
            )
        };
        let model = self.model.as_ref().ok_or_else(no_folder)?;
        // One file has many spellings.
        let key = location
            .split('/')
            .filter(|part| !["", "."].contains(part))
            .collect::<Vec<_>>()
            .join("/");
        match self.files.entry(if location.starts_with('/') { location.into() } else { key }) {
            std::collections::hash_map::Entry::Occupied(open) => Ok(open.into_mut()),
            vacant => {
                let region = model
                    .open_sibling(location)
                    .map_err(|error| error.within("the external data"))?;
                Ok(vacant.or_insert(DataFile {
                    untaken: to_usize(region.len()),
                    region,
                    sha1: None,
                }))
            }
        }
    }
}
