//! The parts of a table that goes to a folder, and stays a table.

use std::ops::Range;

use super::item::{Item, Work};
use crate::base::{Nulls, Result, error};
use crate::bridge::Rewrite;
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
    open: &OpenOptions,
    changes: &Changes,
    save: &SaveOptions,
) -> Result<bool> {
    let Some(whole) = plan(table, changes, &Scope::Folder, save)? else { return Ok(false) };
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
