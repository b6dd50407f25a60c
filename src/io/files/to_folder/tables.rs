//! The parts of a table that goes to a folder, and stays a table.

use std::collections::BTreeSet;
use std::ops::Range;

use super::item::{Item, Work};
use crate::base::{Nulls, Quoted, Result, error};
use crate::bridge::{NULL_PARTITION, Rewrite};
use crate::io::files::folder::is_table;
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

/// The plan of one part without any change, which tells its rows and its batches.
fn as_it_is(part: &Item, open: &OpenOptions, save: &SaveOptions) -> Result<Option<Rewrite>> {
    let mut open = open.clone();
    open.decode.nulls = Nulls::Refuse;
    plan(&mut part.open(&open)?, &Changes::new(), &Scope::Part { among: None, piece: None }, save)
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

/// It tells whether the table stays one. If so, each part learns where its rows lie among those that are sliced.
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
    check_each_part(&whole, parts, open, changes, save)?;
    let Some(cut) = whole.cut.filter(|_| parts.len() > 1) else { return Ok(true) };
    if cut.step < 0 || open.decode.nulls == Nulls::DropRows {
        return Err(error!(
            InvalidArgument,
            "only one file can have the rows reversed, or sliced after some were dropped"
        ));
    }
    let mut before = 0;
    for part in parts {
        part.work = Work::Convert { among: Some([before, whole.input_rows()]), piece: None };
        let own = as_it_is(part, open, save)?;
        before += own
            .ok_or_else(|| {
                error!(InvalidArgument, "{} has none of the columns that are selected", part.input)
            })?
            .input_rows();
    }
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
fn check_each_part(
    whole: &Rewrite,
    parts: &[Item],
    open: &OpenOptions,
    changes: &Changes,
    save: &SaveOptions,
) -> Result<()> {
    let is_filling = matches!(open.decode.nulls, Nulls::Fill(_));
    let selects =
        open.decode.selection.names_or_indexes.iter().any(|own| own.parse::<usize>().is_ok());
    if !(is_filling || selects || save.encode.columns.is_some() || !changes.only_cuts_rows()) {
        return Ok(());
    }
    let (mut open, choice) = (open.clone(), changes.choice()?);
    open.decode.nulls = Nulls::Refuse;
    let fills = |name: &str| is_filling && choice.as_ref().is_none_or(|choice| choice.has(name));
    let scope = Scope::Part { among: Some([0, whole.input_rows()]), piece: None };
    for part in parts {
        let own =
            plan(&mut part.open(&open)?, changes, &scope, save)?.filter(|own| own.input_rows() > 0);
        if let Some(name) = own.as_ref().and_then(|own| whole.unlike_column(own, fills)) {
            return Err(error!(
                InvalidArgument,
                "by itself, {} gives another column {} than the whole table; select by name, or write one file",
                part.input,
                Quoted(name)
            ));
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
