//! What only all the files together can tell: that each option fits something, and which rows a slice takes of a table.

use std::collections::BTreeSet;

use super::item::Item;
use super::listing::Listing;
use crate::base::{Quoted, Result, error};
use crate::codec::{Globs, SharedHits};
use crate::io::files::{OpenOptions, SaveOptions, TensorFile};
use crate::ops::Changes;
use crate::tensor::Outgoing;

/// Refuses an option that fits nothing in any input, and drops the items of which nothing is selected.
pub(super) fn check_changes(
    found: &mut Listing,
    open: &OpenOptions,
    changes: &Changes,
    save: &SaveOptions,
) -> Result<()> {
    let Listing { items, tables, .. } = found;
    if tables.is_empty() && items.iter().filter(|item| !item.is_copy()).count() == 1 {
        return Ok(());
    }
    items.iter_mut().for_each(|item| item.is_one_of_many = true);
    let is_in_table = |at: &usize| tables.iter().any(|(_, parts)| parts.contains(at));
    let others =
        Vec::from_iter((0..items.len()).filter(|at| !is_in_table(at) && !items[*at].is_copy()));
    if !tables.is_empty() && (tables.len() > 1 || !others.is_empty()) {
        return Err(error!(
            InvalidArgument,
            "a folder that is one table goes to a folder by itself; convert each input in turn"
        ));
    }
    if let Some((table, parts)) = tables.pop() {
        let name = table.name().map(String::from);
        return check_table(table, &mut items[parts], open, changes, save)
            .map_err(|error| error.in_file(name.as_deref()));
    }
    if open.decode.selection.takes_all() && !changes.name_something() {
        return Ok(());
    }

    let (hits, mut pass, mut is_empty) =
        (SharedHits::new(1), changes.start(save.encode.limits)?, vec![false; items.len()]);
    for at in others {
        #[cfg_attr(not(feature = "arrow-60-core"), expect(unused_mut))]
        let mut file = open.open_one(&items[at].input, Some(hits.clone()))?;
        pass.next_input(file.name());
        #[cfg(feature = "arrow-60-core")]
        if let Some(names) = super::tables::column_names(&mut file, changes, save)? {
            is_empty[at] = names.is_empty();
            // Asking has the pass note which patterns have matched.
            for name in &names {
                _ = (pass.chooses(name), pass.renamed(name));
            }
            continue;
        }
        is_empty[at] = !open.decode.selection.takes_all();
        for tensor in file {
            is_empty[at] = false;
            pass.take(tensor?, &mut |_| Ok(()))?;
        }
    }
    hits.end_side(&open.decode.selection)?;
    pass.finish(&mut |_| Ok(()))?;
    let mut is_empty = is_empty.into_iter();
    items.retain(|_| is_empty.next() == Some(false));
    Ok(())
}

fn check_table(
    mut table: TensorFile<'static>,
    parts: &mut [Item],
    open: &OpenOptions,
    changes: &Changes,
    save: &SaveOptions,
) -> Result<()> {
    let folders = parts.iter().flat_map(|part| part.output.rsplit('/').skip(1));
    let keys =
        BTreeSet::from_iter(folders.filter_map(|name| Some(name.split_once('=')?.0.to_owned())));
    let excluding = Globs::new(&open.decode.selection.excluding)?;
    if let Some(key) = keys.iter().find(|key| excluding.matching(key).next().is_some()) {
        return Err(error!(
            InvalidArgument,
            "the column {} is in the names of folders, which stay; write one file to leave it out",
            Quoted(key)
        ));
    }
    #[cfg(feature = "arrow-60-core")]
    if super::tables::check(&mut table, parts, &keys, open, changes, save)? {
        return Ok(());
    }
    table.selected.reading.choice = changes.choice()?;
    let mut pass = changes.start(save.encode.limits)?;
    for tensor in table {
        let tensor = tensor?;
        let rows = tensor.entry().table_rows().filter(|_| changes.slices() && parts.len() > 1);
        if !tensor.name().is_some_and(|name| keys.contains(name)) {
            pass.take(tensor.clone(), &mut |_| Ok(()))?;
            if rows.is_some() && changes.cuts_first_axis(&tensor)? {
                return Err(error!(
                    InvalidArgument,
                    "the slice takes some of the table's rows, so it must go to a table or to one file"
                ));
            }
        }
    }
    pass.finish(&mut |_| Ok(())).map(drop)
}
