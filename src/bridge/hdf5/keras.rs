//! A `.keras` file, which is a zip with the weights in HDF5.

use super::attributes::Attributes;
use super::datatype::{Class, Datatype};
use crate::base::{Result, WarningKind, error};
use crate::bridge::array_data::{ArrayData, ReadAt};
use crate::bridge::zip::Zip;
use crate::codec::Reading;
use crate::dtype::DType;
use crate::store::Region;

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
