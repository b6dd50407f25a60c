//! Writes what `torch.load` takes with `weights_only` and `mmap`.

mod nested;
mod pickler;
mod ties;

use self::pickler::{EMPTY_DICT, Pickler, SETITEM};
use self::ties::Place;
use super::nesting::{NESTING, Nesting};
use crate::base::{EncodeOptions, Remedy, Result, WarningKind, error};
use crate::bridge::packed;
use crate::bridge::zip::{Packing, ZipWriter};
use crate::codec::{Output, names};
use crate::lazy::{LazyTensor, computed_ahead};
use crate::tensor::{Body, Frame, Outgoing, Part};

pub(super) fn write<'a>(
    tensors: &[LazyTensor<'a>],
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    let tensors = names::without_duplicates(tensors, options, &mut out.warnings)?;
    let places = ties::places(&tensors, &mut out.warnings)?;
    let pickle = nested(&tensors, &places, out)?.map_or_else(|| flat(&tensors, &places), Ok)?;
    options.limits.check_header(pickle.len())?;
    // A frame can share the elements of a stored member, but would have to copy those of a streamed one.
    let packing = if out.is_frame() { Packing::Stored } else { Packing::Streamed };
    let mut zip = ZipWriter::new(out);
    let mut add = |name: &str, part: Part<'a>, packing| {
        let mut frame = Frame::new();
        frame.push(part);
        zip.add(format!("archive/{name}"), "", frame, packing)
    };
    add("data.pkl", Part::Ready(pickle.into()), Packing::Stored)?;
    add("byteorder", Part::Ready(b"little".into()), Packing::Stored)?;
    let owners = tensors.iter().zip(&places).filter(|(_, place)| place.storage == place.index);
    let (owners, keys): (Vec<_>, Vec<_>) =
        owners.map(|(owner, place)| (owner, place.index)).unzip();
    computed_ahead(owners.into_iter(), |position, tensor| {
        let key = keys.get(position).copied().unwrap_or(position);
        match tensor.body(false, options).map_err(|error| tensor.locate_as(key, error))? {
            Body::Fixed(elements) => {
                add(&format!("data/{key}"), packed::pack(elements, tensor.entry()), packing)
            }
            Body::Variable(_) => Err(super::SPEC.no_such_dtype(tensor.dtype())),
        }
    })?;
    add("version", Part::Ready(b"3\n".into()), Packing::Stored)?;
    zip.finish()
}

/// The pickle in the nesting of the input, if there is just one and all the tensors have a place in it.
fn nested(
    tensors: &[LazyTensor<'_>],
    places: &[Place],
    out: &mut Output<'_, '_>,
) -> Result<Option<Vec<u8>>> {
    let nestings = Vec::from_iter(out.rests.iter().filter_map(|kept| Nesting::of_rest(&kept.rest)));
    if let [only] = nestings.as_slice()
        && let Some((pickle, warnings)) = nested::pickle(only, tensors, places)?
    {
        out.warnings.extend(warnings.as_slice());
        return Ok(Some(pickle));
    }
    for nesting in nestings {
        out.warnings.extend(nesting.warnings.as_slice());
        out.warnings.add_about(WarningKind::PartLeftOut, nesting.is_nested.then_some(NESTING));
    }
    Ok(None)
}

/// The pickle of a dict from names to tensors, or of one tensor that has no name.
fn flat(tensors: &[LazyTensor<'_>], places: &[Place]) -> Result<Vec<u8>> {
    let mut out = Pickler::new();
    if let ([only], [place]) = (tensors, places)
        && only.name().is_none()
    {
        out.tensor(place, false);
        return Ok(out.finish());
    }
    out.ops(&[EMPTY_DICT]);
    for ((tensor, place), name) in tensors.iter().zip(places).zip(names::distinct(tensors, &[])) {
        if name.len() > super::pickle::MAX_TEXT_BYTES {
            let error = error!(WouldLoseData, "the name is too long for a checkpoint");
            return Err(tensor.locate_as(place.index, error.with_remedy(Remedy::Rename)));
        }
        out.text(name);
        out.tensor(place, false);
        out.ops(&[SETITEM]);
    }
    Ok(out.finish())
}
