//! Finds the arrays and the groups of a store, and reads what describes them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Map, Value};

use crate::base::{Limits, Quoted, Result, check_interrupt, error, to_usize};
use crate::bridge::zarr::attributes::with_quoted_specials;
use crate::bridge::zarr::{ARRAY_2, GROUP_2, NODE};
use crate::store::{Ahead, Location};

const ATTRIBUTES_2: &str = ".zattrs";
const CONSOLIDATED_2: &str = ".zmetadata";
/// A link can make a folder its own subfolder.
const MAX_DEPTH: usize = 32;
/// What a folder counts for toward the limit on a header, and each byte of JSON once it is parsed.
const FOLDER_BYTES: usize = 512;
const PARSED_BYTES: usize = 4;

pub(super) struct Node {
    /// Within the store, and empty for its root.
    pub path: String,
    pub is_version_3: bool,
    pub document: Value,
    pub attributes: Map<String, Value>,
}

impl Node {
    pub fn is_array(&self) -> bool {
        match self.is_version_3 {
            true => self.document.get("node_type").is_none_or(|kind| kind != "group"),
            false => self.document.get("shape").is_some(),
        }
    }

    fn of_version_3(path: &str, mut document: Value) -> Self {
        let attributes = object(document.get_mut("attributes").map(Value::take));
        Self { path: path.into(), is_version_3: true, document, attributes }
    }

    fn of_version_2(path: &str, document: Value, attributes: Option<Value>) -> Self {
        Self { path: path.into(), is_version_3: false, document, attributes: object(attributes) }
    }
}

fn object(value: Option<Value>) -> Map<String, Value> {
    if let Some(Value::Object(entries)) = value { entries } else { Map::new() }
}

pub(super) fn below(path: &str, name: &str) -> String {
    if path.is_empty() { name.into() } else { format!("{path}/{name}") }
}

pub(super) fn nodes(marker: &Location, limits: Limits) -> Result<Vec<Node>> {
    let (is_version_3, bytes) = (marker.name() == NODE, Arc::default());
    let store = Documents { marker: marker.clone(), is_version_3, limits, bytes };
    let mut root = store.node("")?.ok_or_else(crate::bridge::zarr::is_no_folder)?;
    if root.is_array() {
        return Ok(vec![root]);
    }
    // The folders are the truth. A list of them may be stale, so it is only for where they can't be listed.
    let mut nodes = match store.subfolders("") {
        Ok(folders) => store.nodes_in(folders)?,
        Err(error) if marker.is_remote() => store.consolidated(&mut root)?.ok_or_else(|| {
            error.within("the group has no consolidated metadata and can't be listed; name one of its arrays")
        })?,
        Err(error) => return Err(error),
    };
    nodes.push(root);
    Ok(nodes)
}

#[derive(Clone)]
struct Documents {
    marker: Location,
    is_version_3: bool,
    limits: Limits,
    bytes: Arc<AtomicUsize>,
}

impl Documents {
    /// A folder that nothing describes is a group too.
    fn nodes_in(&self, mut level: Vec<String>) -> Result<Vec<Node>> {
        let mut nodes = Vec::new();
        for _ in 0..MAX_DEPTH {
            let mut reading = Ahead::new();
            for path in std::mem::take(&mut level) {
                let store = self.clone();
                reading.push(self.marker.is_remote(), move || match store.node(&path)? {
                    Some(array) if array.is_array() => Ok((Some(array), Vec::new())),
                    group => Ok((group, store.subfolders(&path)?)),
                });
            }
            for read in reading {
                let (node, subfolders) = check_interrupt().and(read)?;
                nodes.extend(node);
                level.extend(subfolders);
            }
        }
        match level.first() {
            Some(path) => Err(error!(
                LimitExceeded,
                "{} lies more than {MAX_DEPTH} groups deep",
                Quoted(path)
            )),
            None => Ok(nodes),
        }
    }

    fn subfolders(&self, path: &str) -> Result<Vec<String>> {
        let folders = self.marker.with_name(path).folders()?;
        self.count(folders.len().saturating_mul(FOLDER_BYTES + path.len()))?;
        let names = folders.iter().filter(|folder| !folder.name().starts_with(".tensorwire-"));
        names.map(|folder| Ok(below(path, &folder.exact_name()?))).collect()
    }

    fn node(&self, path: &str) -> Result<Option<Node>> {
        let of_version_3 =
            || Ok(self.json(path, NODE)?.map(|document| Node::of_version_3(path, document)));
        let of_version_2 = || {
            let document = self
                .json(path, ARRAY_2)?
                .map_or_else(|| self.json(path, GROUP_2), |array| Ok(Some(array)))?;
            document
                .map(|document| {
                    Ok(Node::of_version_2(path, document, self.json(path, ATTRIBUTES_2)?))
                })
                .transpose()
        };
        let versions: [&dyn Fn() -> Result<Option<Node>>; 2] = if self.is_version_3 {
            [&of_version_3, &of_version_2]
        } else {
            [&of_version_2, &of_version_3]
        };
        versions.into_iter().find_map(|read| read().transpose()).transpose()
    }

    fn consolidated(&self, root: &mut Node) -> Result<Option<Vec<Node>>> {
        let all = match self.is_version_3 {
            true => root.document.get_mut("consolidated_metadata").map(Value::take),
            false => self.json("", CONSOLIDATED_2)?,
        };
        let Some(Value::Object(all)) =
            all.and_then(|mut all| all.get_mut("metadata").map(Value::take))
        else {
            return Ok(None);
        };
        let node = |(key, document): (&String, &Value)| match key.rsplit_once('/') {
            _ if self.is_version_3 => Some(Node::of_version_3(key, document.clone())),
            Some((path, ARRAY_2 | GROUP_2)) => Some(Node::of_version_2(
                path,
                document.clone(),
                all.get(&below(path, ATTRIBUTES_2)).cloned(),
            )),
            _ => None,
        };
        Ok(Some(all.iter().filter_map(node).collect()))
    }

    fn json(&self, path: &str, name: &str) -> Result<Option<Value>> {
        let key = below(path, name);
        let Some(file) = self.marker.find_sibling(&key)? else { return Ok(None) };
        self.count(to_usize(file.len()).saturating_mul(PARSED_BYTES))?;
        let text = file.load()?;
        let json = with_quoted_specials(
            text.bytes().strip_prefix("\u{feff}".as_bytes()).unwrap_or(text.bytes()),
        );
        let document: Map<String, Value> = serde_json::from_slice(&json)
            .map_err(|cause| error!(Malformed, "{} is wrong: {cause}", Quoted(&key)))?;
        if name == ARRAY_2 && !document.contains_key("shape") {
            return Err(error!(Malformed, "{} has no shape", Quoted(&key)));
        }
        Ok(Some(document.into()))
    }

    fn count(&self, bytes: usize) -> Result<()> {
        self.limits.check_tensor_list(bytes)?;
        self.limits
            .check_tensor_list(self.bytes.fetch_add(bytes, Ordering::Relaxed).saturating_add(bytes))
    }
}
