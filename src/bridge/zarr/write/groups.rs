//! The groups of a new store: those that its names lie in, and those that its inputs had.

use std::collections::{BTreeSet, HashMap};
use std::iter::repeat;

use super::{Groups, NewArray};
use crate::base::{EncodeOptions, Quoted, Remedy, Result, WarningKind, Warnings, error};
use crate::bridge::chunked::MAX_GROUP_DEPTH;
use crate::bridge::chunked::attributes::{self, raw};
use crate::bridge::chunked::json::{self, Object};
use crate::bridge::chunked::rest::StoredGroups;
use crate::bridge::zarr::names::{DOCUMENTS, below, parents};
use crate::codec::{KeptRest, Output};

/// The attribute in which xarray lists the coordinates that are no axis's own.
const COORDINATES: &str = "coordinates";
/// Where OME-Zarr 0.4 and 0.5 describe an image.
const IMAGE_KEYS: [&str; 2] = ["multiscales", "ome"];

pub(super) fn around(
    arrays: &[NewArray<'_, '_>],
    options: &EncodeOptions,
    out: &mut Output<'_, '_>,
) -> Result<Groups> {
    let mut groups = of_names(arrays)?;
    check_shared_axes(arrays)?;
    for kept in &out.rests {
        if let Some(stored) = kept.rest.get::<StoredGroups>() {
            check_images(stored, kept, arrays)?;
            take_over(stored, kept, arrays, &mut groups, &mut out.warnings);
        }
    }
    let originals = out.rests.iter().find_map(|kept| kept.rest.get::<StoredGroups>());
    let originals = originals.and_then(|stored| stored.attributes.get(""));
    groups.insert(String::new(), attributes::of_metadata(&options.metadata, originals)?);
    note_scalar_coordinates(arrays, &mut groups)?;
    Ok(groups)
}

fn group_and_name(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// Whether a folder of a store may have this name.
fn is_plain(part: &str) -> bool {
    !part.bytes().all(|byte| byte == b'.')
        && !["__", crate::store::TEMPORARY_PREFIX].iter().any(|reserved| part.starts_with(reserved))
        && !DOCUMENTS.contains(&part)
        && !part.contains(|c: char| c == '\\' || c.is_control() || (cfg!(windows) && c == ':'))
        && part.len() <= 255
}

/// The groups that the arrays' paths lie in. It refuses a path that no folder could have, or that a group has.
fn of_names(arrays: &[NewArray<'_, '_>]) -> Result<Groups> {
    let paths = arrays.iter().flat_map(|array| parents(array.path).take(MAX_GROUP_DEPTH));
    let groups = BTreeSet::from_iter(paths);
    for (index, NewArray { tensor, path, .. }) in arrays.iter().enumerate() {
        let error = match path.split('/').find(|part| !is_plain(part)) {
            // xarray stores an array without a name under this one.
            _ if ["", "__xarray_dataarray_variable__"].contains(path) => continue,
            Some(part) => error!(
                WouldLoseData,
                "a name is a path in zarr, where {} can't be a part",
                Quoted(part)
            ),
            None if groups.contains(path) => {
                error!(WouldLoseData, "in zarr, its name is that of other tensors' group")
            }
            None if parents(path).count() >= MAX_GROUP_DEPTH => {
                error!(WouldLoseData, "its name lies too many groups deep")
            }
            None => continue,
        };
        return Err(tensor.locate_as(index, error.with_remedy(Remedy::Rename)));
    }
    Ok(groups.into_iter().map(|path| (path.into(), Object::new())).collect())
}

/// xarray opens no group in which an axis's name has two lengths. An image pyramid is stored so, and stays as it was.
fn check_shared_axes(arrays: &[NewArray<'_, '_>]) -> Result<()> {
    let mut firsts = HashMap::new();
    for array in arrays {
        let axes = array.tensor.dim_names().zip(array.tensor.shape());
        for (axis, len) in axes.filter_map(|(name, len)| Some((name?, len))) {
            let key = (group_and_name(array.path).0, axis);
            let (first, first_len) = *firsts.entry(key).or_insert((array, len));
            let was_labelled = [first, array]
                .iter()
                .any(|one| one.stored().is_some() || group_and_name(one.path).1 == axis);
            if len != first_len && was_labelled && !differed_before(first, array, axis) {
                return Err(error!(
                    InvalidArgument,
                    "the axis {} would have {first_len} elements in {}, and {len} in {}",
                    Quoted(axis),
                    Quoted(first.path),
                    Quoted(array.path)
                ));
            }
        }
    }
    Ok(())
}

/// Whether both arrays come from one input, in which the axis didn't have one length either.
fn differed_before(a: &NewArray<'_, '_>, b: &NewArray<'_, '_>, axis: &str) -> bool {
    let file = |array: &NewArray<'_, '_>| array.tensor.origin().and_then(|own| own.file.clone());
    let stored = a.stored().zip(b.stored()).filter(|_| file(a) == file(b));
    stored.is_some_and(|(own, other)| {
        std::ptr::eq(a, b) || own.len_of(axis).is_none() || own.len_of(axis) != other.len_of(axis)
    })
}

/// OME's attributes state the axes of a group's images and the sizes of their pixels, which we don't work out anew.
fn check_images(stored: &StoredGroups, kept: &KeptRest, arrays: &[NewArray<'_, '_>]) -> Result<()> {
    for (index, array) in arrays.iter().enumerate() {
        let (Some(old), tensor) = (array.stored(), array.tensor) else { continue };
        let has_moved =
            tensor.dim_names().zip(&old.dim_names).any(|(is, was)| is.is_some_and(|is| is != was));
        let attributes = stored.attributes.get(group_and_name(&old.path).0);
        let key = IMAGE_KEYS.into_iter().find(|key| {
            attributes.is_some_and(|all| all.contains_key(*key)) && !kept.dropped_keys.has(key)
        });
        if let Some(key) = key.filter(|_| has_moved || *old.shape != *tensor.shape()) {
            let error =
                error!(WouldLoseData, "its group's {} describes the axes that it had", Quoted(key));
            return Err(tensor.locate_as(index, error.with_remedy(Remedy::DropMetadata)));
        }
    }
    Ok(())
}

/// Copies the attributes of an input's inner groups to the new ones.
///
/// If renaming has moved all arrays of a group, its attributes follow them, but not into the root or into a group that
/// keeps its own. Attributes that find no place are named in a warning.
fn take_over(
    stored: &StoredGroups,
    kept: &KeptRest,
    arrays: &[NewArray<'_, '_>],
    groups: &mut Groups,
    warnings: &mut Warnings,
) {
    let mut moves = HashMap::new();
    for (array, old) in arrays.iter().filter_map(|array| Some((array, array.stored()?))) {
        for (from, to) in parents(&old.path).zip(parents(array.path).chain(repeat(""))) {
            let place = moves.entry(from).or_insert(to);
            if parents(array.path).any(|own| own == from) {
                *place = from;
            }
        }
    }
    let filled = BTreeSet::from_iter(moves.values().copied());
    let had_arrays = BTreeSet::from_iter(stored.arrays.iter().flat_map(|path| parents(path)));
    let taken = BTreeSet::from_iter(arrays.iter().map(|array| array.path));
    let is_free = |path: &str| {
        path.split('/').all(is_plain)
            && !taken.contains("")
            && parents(path).chain([path]).all(|own| !taken.contains(own))
    };
    for (path, attributes) in stored.attributes.iter().filter(|(path, _)| !path.is_empty()) {
        let place = match moves.get(path.as_str()) {
            Some(to) if to == path => Some(*to),
            Some(to) => Some(*to).filter(|to| !to.is_empty() && moves.get(to) != Some(to)),
            None if groups.contains_key(path) && !filled.contains(path.as_str()) => {
                Some(path.as_str())
            }
            // The caller has left its arrays out.
            None if !kept.takes_all => continue,
            None => Some(path.as_str()).filter(|path| !had_arrays.contains(path) && is_free(path)),
        };
        for parent in place.into_iter().flat_map(parents) {
            groups.entry(parent.into()).or_default();
        }
        let mut group = place.map(|place| groups.entry(place.into()).or_default());
        for (key, value) in
            attributes.iter().filter(|(key, _)| !kept.dropped_keys.has(&below(path, key)))
        {
            let own = group.as_mut().map(|all| all.entry(key.clone()).or_insert(value.clone()));
            if own.is_none_or(|own| json::canonical(own) != json::canonical(value)) {
                warnings.add_about(WarningKind::InputMetadataLeftOut, [below(path, key)]);
            }
        }
    }
}

/// A coordinate whose axis is gone is no longer told by its name, so its group must say what it is.
fn note_scalar_coordinates(arrays: &[NewArray<'_, '_>], groups: &mut Groups) -> Result<()> {
    for array in arrays.iter().filter(|array| array.tensor.rank() == 0 && !array.path.is_empty()) {
        let (group, name) = group_and_name(array.path);
        let Some(attributes) = groups.get_mut(group) else { continue };
        if array.stored().is_some_and(|stored| stored.was_coordinate()) {
            let others = attributes.get(COORDINATES).and_then(|names| json::as_string(names));
            let names = others.map_or(name.into(), |others| format!("{others} {name}"));
            attributes.insert(COORDINATES.into(), raw(names)?);
        }
    }
    Ok(())
}
