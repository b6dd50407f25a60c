//! Finds the arrays and the groups of a store, and reads what describes them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::value::RawValue;

use super::strays;
use crate::base::{
    Limits, Quoted, Result, WarningKind, Warnings, check_cancelled, error, to_usize,
};
use crate::bridge::chunked::MAX_GROUP_DEPTH;
use crate::bridge::chunked::attributes::is_bookkeeping;
use crate::bridge::chunked::json::{self, Object};
use crate::bridge::zarr::names::{
    ARRAY_2, ATTRIBUTES_2, CONSOLIDATED_2, GROUP_2, NODE, below, parents,
};
use crate::bridge::zarr::surroundings::is_group;
use crate::bridge::zarr::{attributes, is_no_folder};
use crate::store::{
    Ahead, Location, TEMPORARY_PREFIX, Witness, cannot_be_listed, changed, is_denied, refuse_marked,
};

/// What a folder, a byte of JSON and a key count for toward the limit on a header.
const FOLDER_BYTES: usize = 512;
const PARSED_BYTES: usize = 4;
const KEY_BYTES: usize = 256;
/// Any array's description has about this many keys. Only further ones count for more than their text.
const USUAL_KEYS: usize = 12;

/// An array or a group.
pub(super) struct Node {
    /// Within the store, and empty for its root.
    pub path: String,
    pub is_version_3: bool,
    /// Without the attributes.
    pub document: Object,
    pub attributes: Object,
    /// The file that the document came from.
    pub witness: Witness,
}

impl Node {
    fn of_version_2(path: &str, document: Object, attributes: Object, witness: Witness) -> Self {
        Self { path: path.into(), is_version_3: false, document, attributes, witness }
    }

    pub fn is_array(&self) -> bool {
        match self.is_version_3 {
            true => !is_group(&self.document),
            false => self.document.contains_key("shape"),
        }
    }
}

pub(super) struct Hierarchy {
    pub nodes: Vec<Node>,
    /// Whether all the store's files were listed, so that each one's version is known.
    pub is_pinned: bool,
}

pub(super) fn read(
    marker: &Location,
    limits: Limits,
    warnings: &mut Warnings,
) -> Result<Hierarchy> {
    let folder = marker.parent();
    let is_pinned = folder.pin_tree()?;
    if is_pinned {
        refuse_marked(&folder.list()?.unwrap_or_default(), |_| false)?;
    }
    let store = Documents {
        marker: marker.clone(),
        is_version_3: marker.name() == NODE,
        limits,
        bytes: Arc::default(),
    };
    let mut root = store.node("")?.ok_or_else(is_no_folder)?;
    let mut nodes = match root.is_array() {
        true => Vec::new(),
        false => store.below_root(&mut root, warnings)?,
    };
    root.document.remove("consolidated_metadata");
    if !is_pinned || !marker.is_remote() {
        root.witness.check()?;
    }
    nodes.push(root);
    for node in &mut nodes {
        node.attributes.retain(|key, _| !is_bookkeeping(key));
    }
    Ok(Hierarchy { nodes, is_pinned })
}

#[derive(Clone)]
struct Documents {
    marker: Location,
    is_version_3: bool,
    limits: Limits,
    bytes: Arc<AtomicUsize>,
}

/// What one folder of a group has.
#[derive(Default)]
struct Found {
    node: Option<Node>,
    subfolders: Vec<String>,
    strays: Vec<String>,
}

impl Documents {
    /// The nodes below a group, from its folders. Consolidated metadata may be stale, so it is used only where folders
    /// can't be listed, as on a web server.
    fn below_root(&self, root: &mut Node, warnings: &mut Warnings) -> Result<Vec<Node>> {
        match self.group("", None) {
            Ok(found) => {
                let list = root.document.remove("consolidated_metadata");
                let freed = list.map_or(0, |list| list.get().len().saturating_mul(PARSED_BYTES));
                self.bytes.fetch_sub(freed.min(self.bytes.load(Ordering::Relaxed)), Ordering::Relaxed);
                self.nodes_below(found, warnings)
            }
            Err(error) if error.io_error().is_some_and(is_denied) => Err(match self.marker.is_remote() {
                true => error.within(
                    "the group can't be listed; name one of its arrays, or read its consolidated metadata by its HTTP URL",
                ),
                false => error,
            }),
            Err(error) if cannot_be_listed(&error) => self.consolidated(root)?.ok_or_else(|| {
                error.within("the group has no consolidated metadata; name one of its arrays")
            }),
            Err(error) => Err(error),
        }
    }

    fn nodes_below(&self, root: Found, warnings: &mut Warnings) -> Result<Vec<Node>> {
        warnings.add_about(WarningKind::FileLeftOut, root.strays);
        let (mut nodes, mut level) = (Vec::new(), root.subfolders);
        for _ in 0..MAX_GROUP_DEPTH {
            let mut reading = Ahead::new();
            for path in std::mem::take(&mut level) {
                let store = self.clone();
                reading.push(self.marker.is_remote(), move || store.folder(&path));
            }
            for found in reading {
                let found = check_cancelled().and(found)?;
                nodes.extend(found.node);
                level.extend(found.subfolders);
                warnings.add_about(WarningKind::FileLeftOut, found.strays);
            }
        }
        match level.first() {
            Some(path) => Err(error!(
                LimitExceeded,
                "{} lies more than {MAX_GROUP_DEPTH} groups deep",
                Quoted(path)
            )),
            None => Ok(nodes),
        }
    }

    /// A folder that nothing describes is a group too, unless it is hidden.
    fn folder(&self, path: &str) -> Result<Found> {
        let is_hidden = path.rsplit('/').next().is_some_and(|name| name.starts_with('.'));
        match self.node(path)? {
            Some(array) if array.is_array() => Ok(Found { node: Some(array), ..Found::default() }),
            None if is_hidden => Ok(Found::default()),
            group => self.group(path, group),
        }
    }

    fn group(&self, path: &str, node: Option<Node>) -> Result<Found> {
        let folder = self.marker.sibling(path)?;
        let entries = folder.list()?.ok_or_else(changed)?;
        refuse_marked(&entries, |_| false)?;
        self.count(entries.len().saturating_mul(FOLDER_BYTES + path.len()))?;
        let subfolders = entries
            .iter()
            .filter(|entry| entry.is_folder())
            .map(|entry| folder.child(entry.name()));
        // Those are other writers' unfinished folders.
        let subfolders = subfolders.filter(|folder| !folder.name().starts_with(TEMPORARY_PREFIX));
        let subfolders = subfolders
            .map(|folder| Ok(below(path, &folder.exact_name()?)))
            .collect::<Result<_>>()?;
        Ok(Found { node, subfolders, strays: strays::of_group(path, &entries)? })
    }

    /// The array or the group at a path, in either version. The root's version is tried first.
    fn node(&self, path: &str) -> Result<Option<Node>> {
        let names =
            if self.is_version_3 { [NODE, ARRAY_2, GROUP_2] } else { [ARRAY_2, GROUP_2, NODE] };
        for name in names {
            let found = match self.json(path, name) {
                Err(error) if self.marker.takes_for_absent(&error) => None,
                found => found?,
            };
            let Some((document, witness)) = found else { continue };
            if name == NODE {
                return self.of_version_3(path, document, witness).map(Some);
            } else if name == ARRAY_2 && !document.contains_key("shape") {
                return Err(error!(Malformed, "{} has no shape", Quoted(&below(path, name))));
            }
            let attributes = match self.json(path, ATTRIBUTES_2) {
                Err(error) if self.marker.takes_for_absent(&error) => {
                    return Err(error.within("attributes may scale or mask the values, so only a 404 shows that there are none"));
                }
                found => found?.map(|(all, _)| all).unwrap_or_default(),
            };
            return Ok(Some(Node::of_version_2(path, document, attributes, witness)));
        }
        Ok(None)
    }

    fn of_version_3(&self, path: &str, mut document: Object, witness: Witness) -> Result<Node> {
        let attributes = self.object(document.remove("attributes").as_deref())?;
        Ok(Node { path: path.into(), is_version_3: true, document, attributes, witness })
    }

    fn consolidated(&self, root: &mut Node) -> Result<Option<Vec<Node>>> {
        let (mut list, witness) = match self.is_version_3 {
            true => (
                json::object(root.document.remove("consolidated_metadata").as_deref()),
                root.witness.clone(),
            ),
            false => match self.json("", CONSOLIDATED_2)? {
                Some(list) => list,
                None => return Ok(None),
            },
        };
        let Some(all) = list.remove("metadata") else { return self.as_written(root) };
        let (all, mut nodes) = (self.object(Some(&all))?, Vec::new());
        for (key, document) in &all {
            let (document, witness) = (self.object(Some(document))?, witness.clone());
            if self.is_version_3 {
                nodes.push(self.of_version_3(key, document, witness)?);
            } else if let Some((path, ARRAY_2 | GROUP_2)) = key.rsplit_once('/') {
                let attributes =
                    self.object(all.get(&below(path, ATTRIBUTES_2)).map(Box::as_ref))?;
                nodes.push(Node::of_version_2(path, document, attributes, witness));
            }
        }
        Ok(Some(nodes))
    }

    /// The nodes of a group that we wrote without consolidated metadata, by the paths that it lists.
    fn as_written(&self, root: &Node) -> Result<Option<Vec<Node>>> {
        let Some(arrays) = attributes::order(&root.attributes) else { return Ok(None) };
        let mut paths = BTreeSet::new();
        for array in &arrays {
            paths.extend(parents(array).take(MAX_GROUP_DEPTH).chain([array.as_str()]));
        }
        let mut reading = Ahead::new();
        for path in paths.into_iter().map(String::from) {
            let store = self.clone();
            reading.push(self.marker.is_remote(), move || {
                let lacking = || error!(Malformed, "it lacks {}, which it lists", Quoted(&path));
                store.node(&path)?.ok_or_else(lacking)
            });
        }
        reading.collect::<Result<_>>().map(Some)
    }

    fn json(&self, path: &str, name: &str) -> Result<Option<(Object, Witness)>> {
        let key = below(path, name);
        let Some((file, witness)) = self.marker.find_witness(&key)? else { return Ok(None) };
        self.count(to_usize(file.len()).saturating_mul(PARSED_BYTES))?;
        let text: Box<RawValue> = json::parse(file.load()?.bytes())
            .map_err(|cause| error!(Malformed, "{} is wrong: {cause}", Quoted(&key)))?;
        let object = self.object(Some(&text)).map_err(|error| error.within(Quoted(&key)))?;
        Ok(Some((object, witness)))
    }

    /// Parses an object, if the limit on a header allows its keys.
    fn object(&self, value: Option<&RawValue>) -> Result<Object> {
        let Some(value) = value.filter(|value| value.get() != "null") else {
            return Ok(Object::new());
        };
        let keys = json::count_keys(value)
            .ok_or_else(|| error!(Malformed, "it has no object where one belongs"))?;
        self.count(keys.saturating_sub(USUAL_KEYS).saturating_mul(KEY_BYTES))?;
        Ok(json::object(Some(value)))
    }

    fn count(&self, bytes: usize) -> Result<()> {
        self.limits.check_tensor_list(bytes)?;
        self.limits
            .check_tensor_list(self.bytes.fetch_add(bytes, Ordering::Relaxed).saturating_add(bytes))
    }
}
