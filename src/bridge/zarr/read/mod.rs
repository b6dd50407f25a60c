//! From a store's arrays to lazy tensors.

mod codecs;
mod description;
mod files;
mod hierarchy;
mod size;
mod strays;
mod strings;
mod zipped;

use std::collections::{BTreeMap, HashMap};

use self::description::Description;
use self::files::ArrayFiles;
use self::hierarchy::{Hierarchy, Node};
use super::attributes::order;
use super::is_no_folder;
use super::names::MARKERS;
use crate::base::{Rest, Result, WarningKind, error, to_usize};
use crate::bridge::chunked::array::{Array, ArrayFormat};
use crate::bridge::chunked::attributes;
use crate::bridge::chunked::json::Object;
use crate::bridge::chunked::rest::{StoredArray, StoredGroups};
use crate::codec::{Container, Input, Listing, Member, Reading, keys, no_member};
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
    let metadata = groups.get("").and_then(attributes::to_metadata);
    sort(&mut arrays, groups.get(""));
    let members: Vec<Member> = arrays.iter().map(member).collect::<Result<_>>()?;
    let paths = arrays.iter().map(|array| array.path.clone()).collect();
    let groups = StoredGroups { attributes: groups, arrays: paths };
    groups.warn_of_inner_attributes(&mut reading.warnings);
    let rest = Some(Rest::new(groups));
    let listing = Listing::new(members.clone(), move |index, reading| {
        let (node, member) = arrays.get(index).zip(members.get(index)).ok_or_else(no_member)?;
        tensor(node, member, &place, reading)
    });
    Ok(Container { metadata, rest, ..Container::new(listing) })
}

/// Puts the arrays in the order in which we wrote them. Those that another program added go last.
fn sort(arrays: &mut [Node], root: Option<&Object>) {
    let order = root.and_then(order).unwrap_or_default();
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
    let stored = StoredArray {
        chunks: Some(description.chunks.shape.clone()),
        shards: description.shards.first().map(|shards| shards.block.shape.clone()),
        has_nested_keys: !node.is_version_3 && description.separators == ["/"],
        ..StoredArray::new(&node.path, &entry, description.element, attributes, &description.fill)
    };
    entry.relabel(|labels| labels.rest = Some(Rest::new(stored)));

    let Place { marker, is_pinned, most_bytes } = place;
    let strays = strays::of_array(&marker.sibling(&node.path)?, &node.path, &description)?;
    reading.warnings.add_about(WarningKind::FileLeftOut, strays);
    // On a disk the document is always checked again. That is cheap, and the listing has not followed links.
    let witness = (!is_pinned || !marker.is_remote()).then(|| node.witness.clone());
    let format = ArrayFormat {
        shape: description.shape.clone(),
        element: description.element,
        fill: description.fill.clone(),
        chunk: description.chunks.clone(),
        most_bytes: *most_bytes,
    };
    let limits = reading.options.limits;
    let files = ArrayFiles::new(description, marker.clone(), &node.path, witness, limits);
    Ok(Array::new(format, files, reading)?.into_tensor(entry))
}
