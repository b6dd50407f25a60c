//! From tensors to the members of a zip.

use super::{NAME_COMMENT, SUFFIX, safe_name};
use crate::base::{Compression, EncodeOptions, Remedy, Result, WarningKind, error};
use crate::bridge::npy;
use crate::bridge::zip::{Packing, ZipWriter};
use crate::codec::{Output, names};
use crate::lazy::{LazyTensor, computed_ahead};

pub(super) fn write<'a>(
    tensors: &[LazyTensor<'a>],
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    let tensors = names::without_duplicates(tensors, options, &mut out.warnings)?;
    let safely_named = |tensor: &LazyTensor<'a>| match tensor.name().and_then(safe_name) {
        Some(name) => tensor.clone().with_name(name),
        None => tensor.clone(),
    };
    let names = names::distinct(&Vec::from_iter(tensors.iter().map(safely_named)), &[]);
    let packing = match options.compression {
        Some(Compression::Deflate) => Packing::Deflated,
        _ => Packing::Stored,
    };
    let mut zip = ZipWriter::new(out);
    let mut names = names.into_iter();
    computed_ahead(tensors.iter(), |index, tensor| {
        let name = names.next().unwrap_or_default();
        let real_name = tensor.name().filter(|own| *own != name);
        let unsafe_name = real_name.filter(|own| safe_name(own).is_some());
        zip.out.warnings.add_about(WarningKind::NameMadeSafe, unsafe_name);
        if name.len() + NAME_COMMENT.len() > u16::MAX.into() {
            let error = error!(WouldLoseData, "the name is too long for a zip");
            return Err(tensor.locate_as(index, error.with_remedy(Remedy::Rename)));
        }
        let frame =
            npy::encode_one(tensor, options).map_err(|error| tensor.locate_as(index, error))?;
        let comment = real_name.map(|name| format!("{NAME_COMMENT}{name}"));
        zip.add(name + SUFFIX, &comment.unwrap_or_default(), frame, packing)
    })?;
    zip.finish()
}
