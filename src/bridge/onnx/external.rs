//! Cells that a `TensorProto` keeps in a file beside its own.

use std::collections::HashMap;
use std::sync::Arc;

use super::proto;
use crate::base::{Quoted, Result, error};
use crate::bridge::packed;
use crate::codec::{Place, Reading};
use crate::lazy::LazyTensor;
use crate::store::Region;
use crate::tensor::Entry;

pub(in crate::bridge) struct External {
    place: Option<Arc<dyn Place>>,
    /// The files that are open, each with its bytes that no tensor has taken yet.
    files: HashMap<String, (Region<'static>, usize)>,
}

impl External {
    pub fn new(place: Option<Arc<dyn Place>>) -> Self {
        Self { place, files: HashMap::new() }
    }

    pub(super) fn tensor(
        &mut self,
        fields: &[proto::Entry],
        entry: Entry,
        reading: &mut Reading,
    ) -> Result<LazyTensor<'static>> {
        let field = |key: &str| {
            fields.iter().rfind(|field| field.key == key).map(|field| field.value.as_str())
        };
        let number = |key| {
            let parsed = |text: &str| {
                text.trim()
                    .parse::<usize>()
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
        let (file, untaken) = self.file(location)?;
        // Without a length, it goes to the end of its file.
        let len = number("length")?.unwrap_or(file.len().saturating_sub(offset));
        let data = file.claim(offset, len).map_err(|_| {
            error!(
                Truncated,
                "{} has {} bytes, and the data is said to end at {}",
                Quoted(location),
                file.len(),
                offset.saturating_add(len)
            )
        })?;
        if len != need {
            return Err(error!(
                Malformed,
                "{} {:?} takes {need} bytes, but its external data has {len}",
                entry.dtype,
                entry.shape()
            ));
        }
        // Any number of tensors may name the same bytes.
        reading.expansion.add(*untaken, len)?;
        *untaken = untaken.saturating_sub(len);
        packed::tensor(entry, data, reading)
    }

    fn file(&mut self, location: &str) -> Result<&mut (Region<'static>, usize)> {
        let no_folder = || {
            error!(
                Unsupported,
                "its data is in the file {}, which bytes and pipes have no way to; open it by its path",
                Quoted(location)
            )
        };
        let place = self.place.as_ref().ok_or_else(no_folder)?;
        // One file has many spellings.
        let key = location
            .split('/')
            .filter(|part| !["", "."].contains(part))
            .collect::<Vec<_>>()
            .join("/");
        match self.files.entry(if location.starts_with('/') { location.into() } else { key }) {
            std::collections::hash_map::Entry::Occupied(open) => Ok(open.into_mut()),
            vacant => {
                let file =
                    place.sibling(location).map_err(|error| error.within("the external data"))?;
                Ok(vacant.or_insert((file.clone(), file.len())))
            }
        }
    }
}
