//! From a store's arrays to lazy tensors.

mod chunks;
mod codecs;
mod description;
mod files;
mod hierarchy;
mod selection;
mod size;
mod strays;
mod strings;
mod zipped;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use self::chunks::Array;
use self::description::Description;
use self::files::Files;
use self::hierarchy::{Hierarchy, Node};
use self::selection::Selection;
use super::json::Object;
use super::names::MARKERS;
use super::rest::{StoredArray, StoredGroups};
use super::{attributes, is_no_folder};
use crate::base::{Rest, Result, WarningKind, error, to_usize};
use crate::codec::{Container, Input, Listing, Member, Reading, keys, no_member};
use crate::kernels::number::Real;
use crate::lazy::LazyTensor;
use crate::store::Location;
use crate::tensor::{Entry, Labels};

/// Where a store's files are.
struct Place {
    marker: Location,
    /// Whether all of them were listed, so that each one's version is known.
    is_pinned: bool,
    /// The most bytes that they really take. A zip's files may state many more than it has.
    most_bytes: usize,
}

pub(super) fn open<'a>(mut input: Input<'a>, reading: &mut Reading) -> Result<Container<'a>> {
    let limits = reading.options.limits;
    let (marker, most_bytes) = match input.location.clone() {
        Some(file) if MARKERS.contains(&file.name().as_str()) => (file, usize::MAX),
        _ if input.peek(2)?.starts_with(b"PK") => {
            let zip = input.into_rest()?.into_owned()?;
            (zipped::marker(zip.clone(), limits)?, to_usize(zip.len()))
        }
        _ => return Err(is_no_folder()),
    };
    let Hierarchy { nodes, is_pinned } = hierarchy::read(&marker, limits, &mut reading.warnings)?;
    let place = Place { marker, is_pinned, most_bytes };
    let (mut arrays, groups): (Vec<_>, Vec<_>) = nodes.into_iter().partition(Node::is_array);
    let groups =
        BTreeMap::from_iter(groups.into_iter().map(|group| (group.path, group.attributes)));
    for (path, attributes) in groups.iter().filter(|(path, _)| !path.is_empty()) {
        let keys = attributes.keys().map(|key| format!("{path}/{key}"));
        reading.warnings.add_about(WarningKind::InputMetadataLeftOut, keys);
    }
    let metadata = groups.get("").and_then(attributes::to_metadata);
    sort(&mut arrays, groups.get(""));
    let members: Vec<Member> = arrays.iter().map(member).collect::<Result<_>>()?;
    let paths = arrays.iter().map(|array| array.path.clone()).collect();
    let rest = Some(Rest::new(StoredGroups { attributes: groups, arrays: paths }));
    let listing = Listing::new(members.clone(), move |index, reading| {
        let (node, member) = arrays.get(index).zip(members.get(index)).ok_or_else(no_member)?;
        tensor(node, member, &place, reading)
    });
    Ok(Container { metadata, rest, ..Container::new(listing) })
}

/// Puts the arrays in the order in which we wrote them. Those that another program added go last.
fn sort(arrays: &mut [Node], root: Option<&Object>) {
    let order = root.and_then(attributes::order).unwrap_or_default();
    let places: HashMap<&str, usize> = order.iter().map(String::as_str).zip(0..).collect();
    arrays.sort_by_cached_key(|array| {
        (places.get(array.path.as_str()).copied().unwrap_or(usize::MAX), array.path.clone())
    });
}

fn member(array: &Node) -> Result<Member> {
    let real = array.attributes.get(keys::NAME).filter(|_| !array.path.is_empty());
    let real = real.map(|name| name.get().to_owned());
    Ok(Member::tensor(keys::name_from_json(real.as_ref(), &array.path)?.as_deref()))
}

fn tensor(
    node: &Node,
    member: &Member,
    place: &Place,
    reading: &mut Reading,
) -> Result<LazyTensor<'static>> {
    let mut attributes = node.attributes.clone();
    let description = Description::of(node, &mut attributes)?;
    let mut entry = Entry::new(description.element.dtype, description.shape.clone())?;
    let (name, metadata) = (member.name.clone(), attributes::to_metadata(&attributes));
    entry.labels = Labels { name, metadata, ..Labels::default() }.shared();
    attributes::read_fill_value(&mut entry, description.mark);
    if let Some(names) = &description.dim_names {
        let named = entry.set_dim_names(names.iter().collect());
        named.map_err(|_| {
            error!(Malformed, "it has {} dimension names for {} axes", names.len(), entry.rank())
        })?;
    }
    let stored = stored_array(node, &description, &entry, attributes);
    entry.relabel(|labels| labels.rest = Some(Rest::new(stored)));

    let Place { marker, is_pinned, most_bytes } = place;
    let strays = strays::of_array(&marker.sibling(&node.path)?, &node.path, &description)?;
    reading.warnings.add_about(WarningKind::FileLeftOut, strays);
    // A disk's listing leaves out the folders that are links, and its witness costs next to nothing.
    let witness = (!is_pinned || !marker.is_remote()).then(|| node.witness.clone());
    let files = Files::new(marker.clone(), &node.path, witness, reading.options.limits);
    let array = Array::new(description, files, *most_bytes, reading)?;
    Ok(LazyTensor::computed(entry, Selection::all(Arc::new(array))))
}

fn stored_array(
    node: &Node,
    array: &Description,
    entry: &Entry,
    attributes: Object,
) -> StoredArray {
    let fill_is_mark = Real::of(entry.dtype).is_some_and(|real| {
        let (fill, marks) = (real.read(&array.fill), entry.meaning().marks().unwrap_or_default());
        marks.into_iter().any(|mark| real.value(mark).as_f64() == fill.as_f64())
    });
    StoredArray {
        path: node.path.clone(),
        dtype: entry.dtype,
        shape: array.shape.clone(),
        dim_names: array.dim_names.clone().unwrap_or_default(),
        attributes,
        fill: array.fill.clone(),
        fill_is_mark,
        chunks: array.chunks.shape.clone(),
        shards: array.shards.first().map(|shards| shards.block.shape.clone()),
        has_nested_keys: !node.is_version_3 && array.separators == ['/'],
    }
}
