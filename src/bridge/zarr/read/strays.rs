//! The files of a store that nothing would read. One that may be a chunk or an array is an error, and any other is named.

use super::description::Description;
use crate::base::{Error, Quoted, Result, error};
use crate::bridge::zarr::names::{DOCUMENTS, below, is_chunk_key};
use crate::store::{EntryKind, ListEntry, Location, dangling_link, is_mark};

pub(super) fn of_group(path: &str, entries: &[ListEntry]) -> Result<Vec<String>> {
    let mut strays = Vec::new();
    for entry in entries.iter().filter(|entry| !entry.is_folder() && !is_expected(entry)) {
        let name = entry.name().to_string_lossy();
        let key = below(path, &name);
        if matches!(entry.kind, EntryKind::DanglingLink) {
            return Err(Error::from(dangling_link()).within(Quoted(&key)));
        } else if is_chunk_key(&name) {
            return Err(error!(
                Malformed,
                "{} looks like a chunk, but nothing describes its array",
                Quoted(&key)
            ));
        }
        strays.push(key);
    }
    Ok(strays)
}

/// The strays in an array's folder. To spare requests, it looks only at folders that have been listed already.
pub(super) fn of_array(folder: &Location, path: &str, array: &Description) -> Result<Vec<String>> {
    let (mut strays, mut due) = (Vec::new(), vec![(folder.clone(), String::new())]);
    while let Some((folder, prefix)) = due.pop() {
        let entries = if folder.is_listed() { folder.list()? } else { None };
        for entry in
            entries.iter().flat_map(|entries| entries.iter()).filter(|entry| !is_expected(entry))
        {
            let key = below(&prefix, &entry.name().to_string_lossy());
            match entry.kind {
                EntryKind::Folder { .. } => due.push((folder.child(entry.name()), key)),
                _ if !is_chunk_key(&key) => strays.push(below(path, &key)),
                EntryKind::File(_) => check_key(&key, path, array)?,
                _ => {}
            }
        }
    }
    Ok(strays)
}

/// Looks at a few keys of an array that may not have been listed. If they had another form, every chunk would be absent.
pub(super) fn sample_keys(folder: &Location, path: &str, array: &Description) -> Result<()> {
    let (mut folder, mut prefix) = (folder.clone(), String::new());
    for _ in 0..array.shape.len() + 2 {
        let mut subfolder = None;
        for entry in folder.list_some()?.iter().filter(|entry| !is_expected(entry)) {
            let key = below(&prefix, &entry.name().to_string_lossy());
            match entry.kind {
                _ if !is_chunk_key(&key) => {}
                EntryKind::Folder { .. } => subfolder = Some((folder.child(entry.name()), key)),
                EntryKind::File(_) => check_key(&key, path, array)?,
                _ => {}
            }
        }
        let Some(next) = subfolder else { break };
        (folder, prefix) = next;
    }
    Ok(())
}

fn check_key(key: &str, path: &str, array: &Description) -> Result<()> {
    if array.has_key(key) {
        return Ok(());
    }
    Err(error!(
        Malformed,
        "{} looks like a chunk, but the array's rank or the encoding of its keys is another",
        Quoted(&below(path, key))
    ))
}

/// Documents, hidden files, and the empty objects that stand for a bucket's folders.
fn is_expected(entry: &ListEntry) -> bool {
    let name = entry.name().to_string_lossy();
    DOCUMENTS.contains(&&*name)
        || name.starts_with('.')
        || is_mark(entry)
        || entry.version().is_some_and(|version| version.len == 0)
}
