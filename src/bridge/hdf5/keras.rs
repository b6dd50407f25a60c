//! Keras's weights: in a `.keras` file, which is a zip, or in shards beside an index.

use std::collections::BTreeSet;

use serde_json::Value;

use super::attributes::Attributes;
use super::datatype::{Class, Datatype};
use crate::base::{Limits, Quoted, Result, WarningKind, error, to_usize, without_bom};
use crate::bridge::array_data::{ArrayData, ReadAt};
use crate::bridge::zip::Zip;
use crate::codec::Reading;
use crate::dtype::DType;
use crate::store::{Location, Region};
use crate::tensor::Entry;

const WEIGHTS: &str = "model.weights.h5";
/// These describe the model, and have no tensors.
const DESCRIPTIONS: [&str; 2] = ["config.json", "metadata.json"];

pub(super) fn weights<'a>(zip: Region<'a>, reading: &mut Reading) -> Result<Region<'a>> {
    let zip = Zip::open(zip, &reading.options.limits)?;
    let (weights, others): (Vec<_>, Vec<_>) =
        zip.files()?.into_iter().partition(|file| file.name == WEIGHTS);
    let weights = weights.first().ok_or_else(|| error!(Unsupported, "the zip has no {WEIGHTS}"))?;
    let others = others
        .into_iter()
        .map(|file| file.name)
        .filter(|name| !DESCRIPTIONS.contains(&name.as_str()));
    reading.warnings.add_about(WarningKind::MemberLeftOut, others);
    zip.member(weights.index)?.into_region(reading.options.limits)
}

/// Refuses a folder's files unless its shards, `STEM_00000.weights.h5` and so on, are those that their index lists.
pub(super) fn check_shards(files: Vec<Location>) -> Result<Vec<Location>> {
    let Some(folder) = files.first().map(Location::parent) else { return Ok(files) };
    let names = BTreeSet::from_iter(files.iter().map(Location::name));
    for stem in BTreeSet::from_iter(names.iter().filter_map(|name| stem_of(name))) {
        let index = folder.child(format!("{stem}.weights.json"));
        if !index.exists()? {
            continue;
        }
        let listed = listed(&index).map_err(|error| index.locate(error))?;
        let is_stale = |name: &&String| stem_of(name) == Some(stem) && !listed.contains(*name);
        if let Some(name) = listed.difference(&names).next() {
            return Err(error!(
                Malformed,
                "the checkpoint is not whole: its shard {} is missing",
                Quoted(name)
            ));
        } else if let Some(name) = names.iter().find(is_stale) {
            return Err(error!(Malformed, "the index leaves out the shard {}", Quoted(name)));
        }
    }
    Ok(files)
}

fn stem_of(shard: &str) -> Option<&str> {
    let (stem, number) = shard.strip_suffix(".weights.h5")?.rsplit_once('_')?;
    number.parse::<u64>().is_ok().then_some(stem)
}

/// An index gives each layer its shard, or a list of them.
fn listed(index: &Location) -> Result<BTreeSet<String>> {
    let text = index.open()?;
    Limits::new().check_header(to_usize(text.len()))?;
    let index: Value = serde_json::from_slice(without_bom(text.load()?.bytes()))
        .map_err(|cause| error!(Malformed, "the index is wrong: {cause}"))?;
    let layers = index.get("weight_map").and_then(Value::as_object);
    let shards = layers
        .into_iter()
        .flatten()
        .flat_map(|(_, own)| own.as_array().map_or(std::slice::from_ref(own), Vec::as_slice));
    Ok(shards.filter_map(Value::as_str).map(String::from).collect())
}

/// A layer's weights are only numbered, so nothing in the file says which of them is a kernel's scale.
pub(super) fn refuse_quantized(path: &str, entry: &Entry) -> Result<()> {
    let is_weight = path.rsplit('/').nth(1) == Some("vars") && entry.rank() > 1;
    if is_weight && matches!(entry.dtype, DType::I8 | DType::U8) {
        return Err(error!(
            InvalidArgument,
            "Keras has quantized it, and only Keras can tell its values"
        ));
    }
    Ok(())
}

/// Keras stores bf16 as opaque bytes, and names it in an attribute.
pub(super) fn refine(datatype: &mut Datatype, attributes: &mut Attributes) {
    if (datatype.class, datatype.width) == (Class::Opaque, 2) && attributes.is("dtype", "bfloat16")
    {
        datatype.class = Class::Number(DType::BF16);
        attributes.remove_if(|key| key == "dtype");
    }
}

/// Elements in the zip, whose one checksum covers all the weights. It is tested when a tensor's last are read.
pub(super) struct Zipped<'a>(pub Region<'a>);

impl<'a> ArrayData<'a> for Zipped<'a> {
    fn reader(&self) -> ReadAt<'_> {
        self.0.will_read(0..u64::MAX);
        Box::new(|offset, out| {
            self.0.read_at(offset, out)?;
            if (offset + out.len()) as u64 == self.0.len() { self.0.verify() } else { Ok(()) }
        })
    }

    fn verify(&self) -> Result<()> {
        self.0.verify()
    }

    fn region(&self) -> Option<&Region<'a>> {
        None
    }
}
