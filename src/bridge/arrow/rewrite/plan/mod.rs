//! Decides which columns and rows stay. [`column`] then plans the changes of each, and [`schema`] their names and the
//! table's metadata.

mod column;
mod schema;

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use arrow_schema::DataType;

use self::column::{Outcome, header_only};
use super::rows::KeptRows;
use super::{KeptColumn, Rewrite};
use crate::base::{EncodeOptions, Error, Nulls, Result, error};
use crate::bridge::arrow::read::allowance::Allowance;
use crate::bridge::arrow::read::nulls::rows_without_nulls;
use crate::bridge::arrow::read::parts::{concatenated, holds_whole_tensors};
use crate::bridge::arrow::read::schema::{Listed, listed};
use crate::bridge::arrow::read::{Table, TableHead, WholeTable, filled_columns};
use crate::bridge::arrow::{STRUCT_COLUMN, TYPE_LEFT_OUT, UNSUPPORTED, in_column, types};
use crate::codec::{Reading, Selector, keys};
use crate::dtype::DType;
use crate::ops::pass::Pass;
use crate::ops::{Changes, Cut, Scope};
use crate::tensor::Entry;

/// An input's name, and what its [`whole_table`](crate::codec::Contents::whole_table) has given.
type NamedTable = (Option<Arc<str>>, Box<dyn Any>);

/// Why there is no plan.
enum Stop {
    /// The options treat the columns as tensors that no longer make up a table.
    NoTable,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Stop {
    fn located(self, locate: impl FnOnce(Error) -> Error) -> Self {
        match self {
            Self::Failed(error) => Self::Failed(locate(error)),
            Self::NoTable => self,
        }
    }
}

impl Rewrite {
    /// It gives `None` if the result is no table. The inputs are then converted as tensors, as for any other format.
    pub fn plan(
        tables: Vec<NamedTable>,
        changes: &Changes,
        scope: &Scope,
        options: &EncodeOptions,
        reading: &mut Reading,
    ) -> Result<Option<Self>> {
        let warnings = reading.warnings.clone();
        let planned = one_table(tables, changes, reading).and_then(|(name, whole)| {
            let WholeTable { head, table } = whole;
            let allowance = Arc::new(Allowance::new(table.stored_len(), reading.expansion.clone()));
            let (pass, changes) = (changes.start(options.limits)?, Arc::new(changes.clone()));
            let planner =
                Planner { head, table, allowance, changes, pass, scope, options, reading };
            let planned = planner.plan(name.clone());
            planned.map_err(|stop| stop.located(|error| error.in_file(name.as_deref())))
        });
        match planned {
            Ok(rewrite) => Ok(Some(rewrite)),
            Err(Stop::Failed(error)) => Err(error),
            Err(Stop::NoTable) => {
                reading.warnings = warnings;
                Ok(None)
            }
        }
    }

    /// Whether the options leave a table a table.
    pub fn fits(changes: &Changes, reading: &Reading, options: &EncodeOptions) -> bool {
        changes.keeps_columns()
            && options.rows.is_none()
            && !reading.options.ragged
            && !reading.options.skip_unsupported
    }
}

/// The inputs as one table, which has a name if it is one input.
fn one_table(
    inputs: Vec<NamedTable>,
    changes: &Changes,
    reading: &mut Reading,
) -> Result<(Option<Arc<str>>, WholeTable), Stop> {
    let whole = |(name, table): NamedTable| Some((name, *table.downcast::<WholeTable>().ok()?));
    let mut tables: Vec<_> =
        inputs.into_iter().map(whole).collect::<Option<_>>().ok_or(Stop::NoTable)?;
    // A slice is meant for each input before they are joined, and not for the whole.
    if tables.len() == 1 {
        return tables.pop().ok_or(Stop::NoTable);
    } else if changes.slices() {
        return Err(Stop::NoTable);
    }
    let named = tables.into_iter().map(|(name, table)| (name.unwrap_or_default(), table));
    Ok((None, concatenated(named.collect(), reading)?.ok_or(Stop::NoTable)?))
}

struct Planner<'p> {
    head: Arc<TableHead>,
    table: Arc<dyn Table>,
    allowance: Arc<Allowance>,
    changes: Arc<Changes>,
    pass: Pass<'p, 'static>,
    scope: &'p Scope,
    options: &'p EncodeOptions,
    reading: &'p mut Reading,
}

/// A column that the selection takes.
struct Picked<'l> {
    listed: &'l Listed,
    /// What `only` and `rename` know it by.
    name: &'l str,
    /// Whether the changes are meant for it.
    is_chosen: bool,
    is_filled: bool,
}

impl Planner<'_> {
    fn plan(mut self, name: Option<Arc<str>>) -> Result<Rewrite, Stop> {
        let listed = listed(&self.head.fields);
        let picked = self.picked(&listed)?;
        let (stored_rows, stored_len) = (self.table.rows(), self.table.stored_len());
        // Rows of nulls take no bytes but do take time, so each row must be justified by a stored bit.
        self.allowance.add(stored_len.saturating_mul(8), stored_rows)?;

        let drops_nulls = self.reading.options.nulls == Nulls::DropRows;
        let mut mask = None;
        if drops_nulls && self.is_written() {
            let chosen = picked.iter().filter(|column| column.is_chosen);
            let chosen = Vec::from_iter(chosen.map(|column| (column.listed.index, column.name)));
            mask = rows_without_nulls(&self.table, &chosen, self.piece(), self.reading)?;
        }
        let [before, rows] = match self.scope {
            Scope::Part { among: Some(among), .. } => *among,
            _ => [0, mask.as_ref().map_or(stored_rows, |mask| mask.count_set_bits())],
        };

        let mut outcomes = Vec::new();
        for column in &picked {
            let locate = |error| in_column(error, column.listed.field.name());
            let outcome = self.outcome(column, rows, picked.len() == 1);
            outcomes.push(outcome.map_err(|stop| stop.located(locate))?);
        }
        let cut = self.cut_of(&outcomes, rows)?;
        self.refuse_idle_changes(&picked, &mut outcomes, cut)?;
        let mut columns = self.named(&picked, outcomes).ok_or(Stop::NoTable)?;
        if !self.is_part() {
            self.pass.check_matched()?;
        }

        let rows = KeptRows::new(stored_rows, mask, cut, before).within(&self.piece());
        let cuts_rows = cut.is_some() || drops_nulls;
        let range_index = self.range_index(&mut columns, cuts_rows);
        let fields = picked.iter().map(|column| &column.listed.field);
        let parquet_types = fields.filter(|field| field.metadata().contains_key(TYPE_LEFT_OUT));
        Ok(Rewrite {
            name,
            metadata: self.metadata(&columns, range_index, cuts_rows),
            row_bytes: self.row_bytes(&columns)?,
            can_be_parted: range_index.is_none() && !rows.is_reversed,
            cut,
            parquet_types: parquet_types.map(|field| field.name().clone()).collect(),
            rows,
            stored_len,
            made_len: 0.into(),
            limits: self.reading.options.limits,
            budget: self.reading.budget,
            table: self.table,
            columns,
        })
    }

    /// The plan for a whole folder only checks the options, and so reads no more rows than it must.
    fn is_written(&self) -> bool {
        !matches!(self.scope, Scope::Folder)
    }

    fn is_part(&self) -> bool {
        matches!(self.scope, Scope::Part { .. })
    }

    /// The rows that this output is made from.
    fn piece(&self) -> Range<usize> {
        let rows = self.table.rows();
        match self.scope {
            Scope::Part { piece: Some(piece), .. } => piece.start.min(rows)..piece.end.min(rows),
            _ => 0..rows,
        }
    }

    /// A partition's key and the range index of pandas are columns that no file stores.
    fn is_stored(&self, column: usize) -> bool {
        self.table.rows() == 0 || Arc::clone(&self.table).holder(column, 0).is_some()
    }

    /// The positions of the selected columns, in order. A selector of a single row asks for a tensor.
    fn selected(&self, listed: &[Listed]) -> Result<Vec<usize>, Stop> {
        let selection = &self.reading.options.selection;
        let (mut selector, mut due, mut held) = (Selector::new(selection)?, Vec::new(), Vec::new());
        for (position, column) in listed.iter().enumerate() {
            let verdict = selector.offer(&column.member);
            due.extend(verdict.is_due.then_some(position));
            held.extend(verdict.is_held.then_some(position));
        }
        let (picks, hits) = selector.finish();
        for pick in &picks {
            due.push(*held.get(pick.held).filter(|_| pick.row.is_none()).ok_or(Stop::NoTable)?);
        }
        let has_missed = !self.is_part() && hits.check(selection).is_err();
        if due.is_empty() || has_missed || holds_whole_tensors(&self.head.fields) {
            return Err(Stop::NoTable);
        }
        Ok(due)
    }

    fn picked<'l>(&mut self, all: &'l [Listed]) -> Result<Vec<Picked<'l>>, Stop> {
        let (selected, mut picked) = (self.selected(all)?, Vec::new());
        let filled = filled_columns(all, self.reading)?;
        for position in selected {
            let listed = all.get(position).ok_or(Stop::NoTable)?;
            let (name, field) = (listed.member.name.as_deref().unwrap_or_default(), &listed.field);
            if let Some(why) = types::find_key(field, UNSUPPORTED).filter(|_| self.is_written()) {
                return Err(in_column(error!(Unsupported, "{why}").skippable(), name).into());
            }
            // A field that is selected by its own name is wanted without its struct.
            let leaves_struct = field.metadata().contains_key(STRUCT_COLUMN)
                && self.reading.options.selection.names_or_indexes.iter().any(|own| own == name);
            if leaves_struct || field.metadata().contains_key(keys::LABELS) {
                return Err(Stop::NoTable);
            }
            if !self.is_written() && !self.is_stored(listed.index) && field.data_type().is_string()
            {
                // A partition's key stays in the names of folders. It counts as a match for `except`, but not for `only`.
                if self.reading.choice.as_ref().is_some_and(|choice| !choice.has(name)) {
                    self.pass.chooses(name);
                }
                continue;
            }
            let is_filled = filled.get(position) == Some(&true);
            picked.push(Picked { listed, name, is_chosen: self.pass.chooses(name), is_filled });
        }
        Ok(picked)
    }

    /// What the slice takes of the rows, unless that is all. The columns that it is meant for must agree on that.
    fn cut_of(&self, outcomes: &[Outcome], rows: usize) -> Result<Option<Cut>, Stop> {
        let mut cuts = outcomes.iter().filter(|own| own.is_sliced).map(|own| own.cut);
        if let Some(first) = cuts.next() {
            return if cuts.all(|other| other == first) { Ok(first) } else { Err(Stop::NoTable) };
        }
        let mut refused = outcomes.iter().filter(|outcome| outcome.refusal.is_some());
        // In a part, a column of only nulls lacks the axes that the slice is meant for.
        let is_for_other_parts = matches!(self.scope, Scope::Part { among: None, .. })
            && refused.clone().all(|own| own.field.data_type().is_null());
        if !self.changes.slices() || is_for_other_parts {
            return Ok(None);
        }
        // That leaves the columns that are no tensors, whose only axis is the rows.
        let plain = header_only(Entry::new(DType::U8, [rows][..].into())?);
        refused.next().and(self.changes.row_cut(&plain)).ok_or(Stop::NoTable)
    }

    /// A column that is no tensor passes as it is. But a change that is meant for just such columns would do nothing, and
    /// a cast would miss the floats in them.
    fn refuse_idle_changes(
        &self,
        picked: &[Picked<'_>],
        outcomes: &mut [Outcome],
        cut: Option<Cut>,
    ) -> Result<()> {
        let is_filling = matches!(self.reading.options.nulls, Nulls::Fill(_));
        let is_only_cut = cut.is_some() && !self.changes.casts();
        if is_only_cut || !(self.changes.casts() || self.changes.changes_axes() || is_filling) {
            return Ok(());
        }
        let chosen = picked.iter().zip(outcomes).filter(|(column, _)| column.is_chosen);
        let chosen = Vec::from_iter(chosen);
        let has_effect = self.is_part() || chosen.iter().any(|(_, own)| own.refusal.is_none());
        for (Picked { listed: Listed { field, .. }, name, .. }, outcome) in chosen {
            let may_be_tensor_in_other_parts =
                field.data_type().is_null() || field.metadata().contains_key(UNSUPPORTED);
            let Some(refusal) = outcome.refusal.take().filter(|_| !may_be_tensor_in_other_parts)
            else {
                continue;
            };
            let is_named = self.changes.only.iter().flatten().any(|glob| glob == name);
            let has_floats = types::any_type(field.data_type(), DataType::is_floating);
            if self.changes.casts() && has_floats && !is_named {
                let why = "its floats lie in a map or a list of structs, where no cast reaches; leave it out of the change";
                return Err(in_column(error!(Unsupported, "{why}"), name));
            } else if is_named || !has_effect {
                return Err(in_column(refusal, name));
            }
        }
        Ok(())
    }

    /// About the bytes of a decoded row. It also holds each column against the limits.
    fn row_bytes(&self, columns: &[KeptColumn]) -> Result<usize> {
        let mut all = 0usize;
        for column in columns.iter().filter(|_| self.is_written()) {
            let checked = self.table.sizes(column.source).and_then(|sizes| {
                self.reading.options.limits.check_tensor(sizes.inflated)?;
                // A column that changes was counted when it was opened.
                self.allowance
                    .add(sizes.stored, if column.is_changed() { 0 } else { sizes.inflated })?;
                Ok(sizes.inflated.div_ceil(self.table.rows().max(1)))
            });
            let usual = checked.map_err(|error| in_column(error, &column.name))?;
            all = all.saturating_add(types::item_bytes(column.field.data_type()).unwrap_or(usual));
        }
        Ok(all.max(1))
    }
}
