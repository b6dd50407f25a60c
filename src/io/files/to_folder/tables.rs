//! The parts of a table that goes to a folder, and stays a table.

use std::collections::BTreeSet;
use std::ops::Range;

use super::item::{Item, Work};
use crate::base::{Nulls, Quoted, Result, error};
use crate::bridge::{NULL_PARTITION, Rewrite};
use crate::io::files::detect::is_table;
use crate::io::files::table;
use crate::io::files::{OpenOptions, SaveOptions, TensorFile};
use crate::ops::{Changes, Scope};

fn plan(
    file: &mut TensorFile<'_>,
    changes: &Changes,
    scope: &Scope,
    save: &SaveOptions,
) -> Result<Option<Rewrite>> {
    if !is_table(save.format.unwrap_or(file.format())) {
        return Ok(None);
    }
    Ok(table::plan(std::slice::from_mut(file), changes, scope, &save.encode)?.map(|(plan, _)| plan))
}

/// The names of the columns that are selected, if the file goes from a table to a table.
pub(super) fn column_names(
    file: &mut TensorFile<'_>,
    changes: &Changes,
    save: &SaveOptions,
) -> Result<Option<Vec<String>>> {
    let is_kept = is_table(file.format()) && is_table(save.format.unwrap_or(file.format()));
    if !is_kept || !Rewrite::fits(changes, &file.selected.reading, &save.encode) {
        return Ok(None);
    }
    file.selected.names().map(Some)
}

/// Tells whether the table stays a table, and if so checks that its parts can be converted one by one.
pub(super) fn check(
    table: &mut TensorFile<'_>,
    parts: &mut [Item],
    keys: &BTreeSet<String>,
    open: &OpenOptions,
    changes: &Changes,
    save: &SaveOptions,
) -> Result<bool> {
    let fits = Rewrite::fits(changes, &table.selected.reading, &save.encode);
    let Some(whole) = plan(table, changes, &Scope::Folder, save)? else {
        let is_kept = fits && is_table(save.format.unwrap_or(table.format()));
        return match is_kept && changes.rearranges() && parts.len() > 1 {
            true => Err(error!(
                InvalidArgument,
                "the change would move its rows among the parts; write one file"
            )),
            false => Ok(false),
        };
    };
    check_partitions(&whole, parts, open, changes, keys)?;
    let cut = whole.cut.filter(|_| parts.len() > 1);
    if cut.is_some_and(|cut| cut.step < 0 || open.decode.nulls == Nulls::DropRows) {
        return Err(error!(
            InvalidArgument,
            "only one file can have the rows reversed, or sliced after some were dropped"
        ));
    }
    check_each_part(&whole, parts, cut.is_some(), open, changes, save)?;
    Ok(true)
}

/// The folders' names stay as they are, so no change may bear on the columns that those hold.
fn check_partitions(
    whole: &Rewrite,
    parts: &[Item],
    open: &OpenOptions,
    changes: &Changes,
    keys: &BTreeSet<String>,
) -> Result<()> {
    let choice = changes.choice()?;
    let folders = parts.iter().flat_map(|part| part.output.rsplit('/').skip(1));
    let null_keys =
        folders.filter_map(|folder| folder.strip_suffix(NULL_PARTITION)?.strip_suffix('='));
    let selection = &open.decode.selection;
    let is_meant = |key: &&str| match open.decode.nulls {
        Nulls::DropRows => {
            let is_listed = |own: &String| own == key || own.parse::<usize>().is_ok();
            !selection.takes_only_listed
                || !selection.matching.is_empty()
                || selection.names_or_indexes.iter().any(is_listed)
        }
        // Some writers store the column in the parts too, where it would no longer fit the folder's name.
        Nulls::Fill(_) => whole.names().any(|[old, _]| old == *key),
        _ => false,
    };
    let mut null_keys = null_keys.filter(is_meant);
    let why = if whole.names().next().is_none() {
        "all the columns that are selected are in the names of folders".into()
    } else if let Some([_, new]) =
        whole.names().find(|[old, new]| old != new && keys.contains(*new))
    {
        format!("the names of folders have a column {} already", Quoted(new))
    } else if let Some(key) =
        null_keys.find(|key| choice.as_ref().is_none_or(|choice| choice.has(key)))
    {
        format!("the nulls of {} are in the names of folders, which stay", Quoted(key))
    } else {
        return Ok(());
    };
    Err(error!(InvalidArgument, "{why}; choose other columns, or write one file"))
}

/// A part is converted by itself, and may lack what the others tell of a column: its type, its shape or its place.
///
/// If the table's rows are sliced, each part also learns where its own lie among them.
fn check_each_part(
    whole: &Rewrite,
    parts: &mut [Item],
    cuts_rows: bool,
    open: &OpenOptions,
    changes: &Changes,
    save: &SaveOptions,
) -> Result<()> {
    let is_filling = matches!(open.decode.nulls, Nulls::Fill(_));
    let has_indexes =
        open.decode.selection.names_or_indexes.iter().any(|own| own.parse::<usize>().is_ok());
    let may_differ =
        is_filling || has_indexes || save.encode.columns.is_some() || !changes.only_cuts_rows();
    if !may_differ && !cuts_rows {
        return Ok(());
    }
    let (mut open, choice) = (open.clone(), changes.choice()?);
    open.decode.nulls = Nulls::Refuse;
    let fills = |name: &str| is_filling && choice.as_ref().is_none_or(|choice| choice.has(name));
    let mut before = 0;
    for part in parts {
        let (among, input) = (Some([before, whole.input_rows()]), &part.input);
        let scope = Scope::Part { among, piece: None };
        let Some(own) = plan(&mut part.open(&open)?, changes, &scope, save)? else {
            if cuts_rows {
                return Err(error!(
                    InvalidArgument,
                    "{input} has none of the columns that are selected"
                ));
            }
            continue;
        };
        if may_differ
            && own.input_rows() > 0
            && let Some(name) = whole.unlike_column(&own, fills)
        {
            return Err(error!(
                InvalidArgument,
                "by itself, {input} gives another column {} than the whole table; select by name, or write one file",
                Quoted(name)
            ));
        }
        if cuts_rows {
            part.work = Work::Convert { among, piece: None };
            before += own.input_rows();
        }
    }
    Ok(())
}

/// The runs of a part's rows that can be converted by themselves, up to this many.
pub(in crate::io::files) fn pieces_of(
    part: &Item,
    count: usize,
    open: &OpenOptions,
    changes: &Changes,
    save: &SaveOptions,
) -> Result<Vec<Range<usize>>> {
    let Work::Convert { among, .. } = part.work else { return Ok(Vec::new()) };
    // To count the rows that are left would take reading them all.
    if open.decode.nulls != Nulls::Refuse && changes.slices() {
        return Ok(Vec::new());
    }
    let mut open = open.clone();
    open.decode.nulls = Nulls::Refuse;
    let scope = if part.is_one_of_many { Scope::Part { among, piece: None } } else { Scope::Whole };
    Ok(plan(&mut part.open(&open)?, changes, &scope, save)?
        .map_or_else(Vec::new, |plan| plan.pieces(count)))
}
