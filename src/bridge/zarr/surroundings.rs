//! The files that writing a store must not harm: strangers in the store that it replaces, and the groups above it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::names::{ARRAY_2, CONSOLIDATED_2, DOCUMENTS, GROUP_2, NODE, is_chunk_key};
use crate::base::{Limits, Result, error, to_usize};
use crate::bridge::chunked::json::{self, Object};
use crate::store::Location;

/// See [`FolderRules::foreign_file`](crate::store::FolderRules::foreign_file).
pub(super) fn foreign_file(
    store: &Location,
    files: &[&Path],
    is_unfinished: bool,
) -> Result<Option<PathBuf>> {
    let folders_with = |name| -> HashSet<&Path> {
        files.iter().filter(|file| file.ends_with(name)).filter_map(|file| file.parent()).collect()
    };
    let (arrays, nodes) = (folders_with(ARRAY_2), folders_with(NODE));
    let mut are_groups = HashMap::<PathBuf, bool>::new();
    let mut is_chunk = |file: &Path| -> Result<bool> {
        for folder in file.ancestors().skip(1) {
            let key = file.strip_prefix(folder).unwrap_or(file).to_string_lossy();
            if !is_chunk_key(&key) {
                continue;
            } else if is_unfinished || arrays.contains(folder) {
                return Ok(true);
            } else if nodes.contains(folder) {
                // In a group, a path such as `2024/01` is someone else's file. The usual `c/0/1` is taken for a chunk
                // without a request for the document.
                if !key.starts_with('c') && !are_groups.contains_key(folder) {
                    let document = document(&store.child(folder.join(NODE)))?;
                    are_groups
                        .insert(folder.to_owned(), document.is_some_and(|own| is_group(&own)));
                }
                if are_groups.get(folder) != Some(&true) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    };
    for file in files {
        let is_document = DOCUMENTS.iter().any(|name| file.ends_with(name));
        if !is_document && !is_partial(file) && !is_chunk(file)? {
            return Ok(Some(file.into()));
        }
    }
    Ok(None)
}

/// Refuses a place in a group that keeps a copy of all the descriptions below it. Readers trust that copy.
pub(super) fn refuse_consolidated_above(store: &Location) -> Result<()> {
    for group in store.folders_above() {
        let is_consolidated = match document(&group.child(NODE))? {
            Some(own) => own.get("consolidated_metadata").is_some_and(|all| all.get() != "null"),
            None if group.child(GROUP_2).exists()? => group.child(CONSOLIDATED_2).exists()?,
            None => break,
        };
        if is_consolidated {
            return Err(error!(
                InvalidArgument,
                "the consolidated metadata of the group {group} would be wrong afterwards; write the whole \
                 group, or write elsewhere"
            ));
        }
    }
    Ok(())
}

/// Whether a document of version 3 is a group's.
pub(super) fn is_group(document: &Object) -> bool {
    document.get("node_type").is_some_and(|kind| kind.get() == r#""group""#)
}

/// zarr-python leaves `NAME.UUID.partial` if it is killed.
fn is_partial(file: &Path) -> bool {
    let path = file.to_string_lossy();
    let id = path.strip_suffix(".partial").and_then(|rest| rest.rsplit_once('.'));
    id.is_some_and(|(_, id)| id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// The JSON object in a file, if that exists. A damaged file gives an empty object.
fn document(file: &Location) -> Result<Option<Object>> {
    if !file.exists()? {
        return Ok(None);
    }
    let text = file.open()?;
    Limits::new().check_header(to_usize(text.len()))?;
    Ok(Some(json::parse(text.load()?.bytes()).unwrap_or_default()))
}
