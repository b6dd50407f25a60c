//! Writes one unnamed tensor as an array, and anything else as a group.

mod chunking;
mod chunks;
mod fill;
mod groups;
mod version_2;
mod version_3;

use std::collections::BTreeMap;

use serde::Serialize;

use self::chunking::Chunking;
use self::fill::Fill;
use super::attributes::write_meaning;
use super::is_no_folder;
use crate::base::{EncodeOptions, Result, Share, ZarrVersion, error};
use crate::bridge::chunked::attributes::{self, raw};
use crate::bridge::chunked::json::{Object, with_bare_specials};
use crate::bridge::chunked::rest::StoredArray;
use crate::codec::{Output, keys, names};
use crate::dtype::DType;
use crate::lazy::LazyTensor;
use crate::store::FolderWriter;
use crate::tensor::Outgoing;

/// The plan for one array. All are made before anything is written, so that a refusal comes first.
struct NewArray<'t, 'a> {
    tensor: &'t LazyTensor<'a>,
    /// Within the store, and empty for its root.
    path: &'t str,
    attributes: Object,
    chunking: Chunking,
    fill: Fill,
    /// What stands between the numbers of a chunk's key.
    separator: &'static str,
}

/// Each group's attributes, by its path. A store that is one array has no group.
type Groups = BTreeMap<String, Object>;

pub(super) fn write<'a>(
    tensors: &[LazyTensor<'a>],
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    let folder = out.transaction.as_ref().and_then(|transaction| transaction.folder.clone());
    let folder = folder.ok_or_else(is_no_folder)?;
    let tensors = names::without_duplicates(tensors, options, &mut out.warnings)?;
    chunking::check_applies(&tensors, options)?;
    let is_one_array = matches!(&tensors[..], [only] if only.name().is_none());
    let paths = if is_one_array { vec![String::new()] } else { names::distinct(&tensors, &[]) };
    let mut arrays = Vec::new();
    for (index, (tensor, path)) in tensors.iter().zip(&paths).enumerate() {
        let array = NewArray::new(tensor, path, options);
        arrays.push(array.map_err(|error| tensor.locate_as(index, error))?);
    }
    let mut groups = groups::around(&arrays, options, out)?;
    if let [only] = &mut arrays[..]
        && is_one_array
    {
        only.attributes.extend(groups.remove("").unwrap_or_default());
    }
    let share = options.share.unwrap_or(Share::ALL);
    let len_of = |array: &NewArray<'_, '_>| array.tensor.layout().byte_len() as u64;
    let (total, mut before) = (arrays.iter().map(len_of).fold(0, u64::saturating_add), 0u64);
    for array in &arrays {
        let is_ours = |part: f64| share.has(before + (part * len_of(array) as f64) as u64, total);
        // Nobody reads a shared array from its start to its end, which would test its checksum.
        if share.count > 1 && is_ours(0.0) {
            array.tensor.verify()?;
        }
        chunks::write(array, &is_ours, options, &folder)?;
        before = before.saturating_add(len_of(array));
    }
    if !share.is_first() {
        return Ok(());
    }
    match options.zarr_version {
        ZarrVersion::V2 => version_2::describe(&arrays, groups, options, &folder),
        ZarrVersion::V3 => version_3::describe(&arrays, groups, options, &folder),
    }
}

impl<'t, 'a> NewArray<'t, 'a> {
    fn new(tensor: &'t LazyTensor<'a>, path: &'t str, options: &EncodeOptions) -> Result<Self> {
        let (entry, stored) = (tensor.entry(), tensor.entry().rest::<StoredArray>());
        let version = options.zarr_version;
        if version == ZarrVersion::V2 && version_2::type_string(entry.dtype).is_none() {
            return Err(error!(WouldLoseData, "version 2 of zarr has no dtype {}", entry.dtype));
        }
        let originals = stored.map(|stored| &stored.attributes);
        let mut attributes = attributes::of_metadata(tensor.metadata(), originals)?;
        write_meaning(&mut attributes, entry, version)?;
        if tensor.name().unwrap_or_default() != path {
            attributes.insert(keys::NAME.into(), raw(tensor.name())?);
        }
        let is_nested =
            version == ZarrVersion::V3 || stored.is_some_and(|stored| stored.has_nested_keys);
        Ok(Self {
            tensor,
            path,
            attributes,
            chunking: Chunking::of(entry, options)?,
            fill: Fill::of(entry, version)?,
            separator: if is_nested { "/" } else { "." },
        })
    }

    fn stored(&self) -> Option<&'t StoredArray> {
        self.tensor.entry().rest()
    }

    /// xarray joins chars to words only if each is stored as one byte.
    fn has_chars(&self) -> bool {
        self.tensor.dtype() == DType::Binary && self.stored().is_some_and(|own| own.has_chars)
    }
}

/// Notes the arrays' paths in the root's attributes.
fn note_order(groups: &mut Groups, arrays: &[NewArray<'_, '_>]) -> Result<()> {
    if let Some(root) = groups.get_mut("") {
        root.insert(keys::ORDER.into(), raw(Vec::from_iter(arrays.iter().map(|one| one.path)))?);
    }
    Ok(())
}

fn add_document(folder: &FolderWriter, path: &str, document: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(document).map_err(std::io::Error::from)?;
    let text = with_bare_specials(text);
    folder.add(path, |out| Ok(writeln!(out, "{text}")?))
}
