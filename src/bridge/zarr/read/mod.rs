//! From a store's arrays to lazy tensors.

mod chunks;
mod description;
mod files;
mod hierarchy;
mod selection;
mod size;
mod strays;
mod strings;

use std::collections::HashMap;
use std::sync::Arc;

use self::chunks::Array;
use self::description::Description;
use self::files::Files;
use self::hierarchy::{Hierarchy, Node};
use self::selection::Selection;
use super::{SPEC, attributes, is_no_folder};
use crate::base::{Result, WarningKind, error};
use crate::codec::{Container, Input, Listing, Member, Reading, keys, no_member};
use crate::lazy::LazyTensor;
use crate::store::Location;
use crate::tensor::{Entry, Labels};

pub(super) fn open<'a>(input: Input<'a>, reading: &mut Reading) -> Result<Container<'a>> {
    let marker =
        input.location.clone().filter(|file| SPEC.markers().contains(&file.name().as_str()));
    let marker = marker.ok_or_else(is_no_folder)?;
    let Hierarchy { nodes, is_pinned } =
        hierarchy::read(&marker, reading.options.limits, &mut reading.warnings)?;
    let (mut arrays, groups): (Vec<_>, Vec<_>) = nodes.into_iter().partition(Node::is_array);
    let (root, inner): (Vec<_>, Vec<_>) = groups.iter().partition(|group| group.path.is_empty());
    for group in inner {
        let keys = group.attributes.keys().map(|key| format!("{}/{key}", group.path));
        reading.warnings.add_about(WarningKind::InputMetadataLeftOut, keys);
    }
    let order = root.first().and_then(|root| root.attributes.get(keys::ORDER));
    let order: Vec<String> =
        order.and_then(|order| serde_json::from_str(order.get()).ok()).unwrap_or_default();
    let places: HashMap<&str, usize> = order.iter().map(String::as_str).zip(0..).collect();
    // Arrays that another program added go last.
    arrays.sort_by_cached_key(|array| {
        (places.get(array.path.as_str()).copied().unwrap_or(usize::MAX), array.path.clone())
    });
    let member = |array: &Node| {
        let real = array
            .attributes
            .get(keys::NAME)
            .map(|name| name.get().to_owned())
            .filter(|_| !array.path.is_empty());
        Ok(Member::tensor(keys::name_from_json(real.as_ref(), &array.path)?.as_deref()))
    };
    let members: Vec<Member> = arrays.iter().map(member).collect::<Result<_>>()?;
    let listing = Listing::new(members.clone(), move |index, reading| {
        let (node, member) = arrays.get(index).zip(members.get(index)).ok_or_else(no_member)?;
        tensor(node, member, &marker, is_pinned, reading)
    });
    Ok(Container {
        metadata: root.first().and_then(|root| attributes::to_metadata(&root.attributes)),
        ..Container::new(listing)
    })
}

fn tensor(
    node: &Node,
    member: &Member,
    marker: &Location,
    is_pinned: bool,
    reading: &mut Reading,
) -> Result<LazyTensor<'static>> {
    let mut attributes = node.attributes.clone();
    let description = Description::of(node, &mut attributes)?;
    let mut entry = Entry::new(description.element.dtype, description.shape.clone())?;
    let (name, metadata) = (member.name.clone(), attributes::to_metadata(&attributes));
    entry.labels = Labels { name, metadata, ..Labels::default() }.shared();
    if let Some(names) = &description.dim_names {
        let named = entry.set_dim_names(names.iter().collect());
        named.map_err(|_| {
            error!(Malformed, "it has {} dimension names for {} axes", names.len(), entry.rank())
        })?;
    }
    let strays = strays::of_array(&marker.sibling(&node.path)?, &node.path, &description)?;
    reading.warnings.add_about(WarningKind::FileLeftOut, strays);
    // A disk's listing leaves out the folders that are links, and its witness costs next to nothing.
    let witness = (!is_pinned || !marker.is_remote()).then(|| node.witness.clone());
    let files = Files::new(marker.clone(), &node.path, witness, reading.options.limits);
    let array = Array::new(description, files, reading)?;
    Ok(LazyTensor::computed(entry, Selection::all(Arc::new(array))))
}
