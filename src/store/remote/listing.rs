//! A bucket's keys as folders.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object_store::list::PaginatedListOptions;

use super::bucket::{Key, stamp_of};
use super::client::{Client, Listing};
use super::failure::Failure;
use super::retries::Retries;
use super::session::run;
use super::stand_ins;
use crate::store::backend::Tree;
use crate::store::{EntryKind, ListEntry};

/// It asks for no further page once it has `most`.
pub(super) fn entries(folder: Key, most: usize) -> io::Result<Vec<ListEntry>> {
    run(keys_below(folder, false, most)).map(|(entries, _)| entries)
}

/// One flat listing has all the folders below `root`, which is the path of this key.
pub(super) fn tree(folder: Key, root: &Path, most: usize) -> io::Result<Option<Tree>> {
    let (files, false) = run(keys_below(folder, true, most))? else { return Ok(None) };
    let mut tree = BTreeMap::<PathBuf, Vec<ListEntry>>::from([(root.into(), Vec::new())]);
    for ListEntry { name, kind } in files {
        let (name, mut folder) = (PathBuf::from(name), root.to_owned());
        for part in name.parent().into_iter().flatten() {
            let below = folder.join(part);
            if !tree.contains_key(&below) {
                tree.insert(below.clone(), Vec::new());
                tree.entry(folder).or_default().push(ListEntry::folder(part));
            }
            folder = below;
        }
        let name = name.file_name().unwrap_or_default().into();
        tree.entry(folder).or_default().push(ListEntry { name, kind });
    }
    Ok(Some(tree.into_iter().collect()))
}

/// The entries are named by what follows the folder in their keys. It also tells whether there are more than `most`.
async fn keys_below(
    folder: Key,
    is_deep: bool,
    most: usize,
) -> Result<(Vec<ListEntry>, bool), Failure> {
    let (prefix, mut entries) = (folder.prefix(), Vec::new());
    let mut options =
        PaginatedListOptions { delimiter: (!is_deep).then(|| "/".into()), ..Default::default() };
    options.extensions.insert(Listing { most });
    let real_prefix = stand_ins::real_key(&prefix);
    let real_prefix = Some(real_prefix.as_str()).filter(|prefix| !prefix.is_empty());
    loop {
        let (prefix, asked) = (prefix.as_str(), &options);
        let request = |client: Arc<dyn Client>, _| async move {
            client.list_paginated(real_prefix, asked.clone()).await
        };
        let page = Retries::at_first().run(|| folder.call(request)).await?;
        // An object that only marks the folder has no name in it.
        for object in &page.result.objects {
            if let Some(name) = object.location.as_ref().strip_prefix(prefix) {
                let version = stamp_of(object).into_version(object.size);
                entries.push(ListEntry { name: name.into(), kind: EntryKind::File(version) });
            }
        }
        let subfolders = page.result.common_prefixes.iter();
        entries.extend(
            subfolders.filter_map(|path| path.as_ref().strip_prefix(prefix)).map(ListEntry::folder),
        );
        let has_more = entries.len() > most;
        match page.page_token.filter(|token| !token.is_empty()) {
            None => return Ok((entries, has_more)),
            Some(_) if entries.len() >= most => return Ok((entries, true)),
            same if same == options.page_token => {
                return Err(Failure::Other("the listing repeats its page".into()));
            }
            next => options.page_token = next,
        }
    }
}
