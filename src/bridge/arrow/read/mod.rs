//! From a table to tensors: each column is a member, which opens as one tensor or as rows.

mod column;
mod column_type;
mod daft;
mod joined;
mod labels;
mod leaf;
mod lists;
mod rows;
mod schema;
mod table;

use std::sync::Arc;

use arrow_schema::{Field, Fields};
use column::Column;
use column_type::{ColumnType, Kind};
use labels::RowLabels;
use rows::{RowReader, Rows};
use schema::Listed;
pub(super) use schema::file_metadata;
pub(super) use table::{Batches, Chunks, InMemory, Table};

use super::{ONE_ROW, ROWS_ARE_TENSORS};
use crate::base::{ErrorKind, Remedy, Result, Warnings};
use crate::codec::{Contents, Member, Opened, Reading, Selector, TensorRows, keys, no_member};

pub(super) struct TableContents<'a> {
    fields: Fields,
    listed: Arc<Vec<Listed>>,
    supply: Supply<'a>,
    /// The members that have been named.
    named: usize,
    /// The only column, if it was opened to see whether its rows are the members.
    only: Option<Result<Opened<'static>>>,
}

enum Supply<'a> {
    Batches(Box<dyn Batches + 'a>),
    Table(Arc<dyn Table>),
}

impl<'a> TableContents<'a> {
    pub fn of_batches(fields: Fields, batches: impl Batches + 'a) -> Self {
        Self::new(fields, Supply::Batches(Box::new(batches)))
    }

    pub fn of_table(fields: Fields, table: impl Table + 'static) -> Self {
        Self::new(fields, Supply::Table(Arc::new(table)))
    }

    fn new(fields: Fields, supply: Supply<'a>) -> Self {
        Self { listed: Arc::new(schema::listed(&fields)), fields, supply, named: 0, only: None }
    }

    fn table(&mut self, reading: &mut Reading) -> Result<Arc<dyn Table>> {
        let table = match &mut self.supply {
            Supply::Table(table) => return Ok(Arc::clone(table)),
            Supply::Batches(batches) => {
                batches.all(&element_widths(&self.listed, reading)?, reading)?
            }
        };
        self.supply = Supply::Table(Arc::clone(&table));
        Ok(table)
    }

    fn open_column(&mut self, position: usize, reading: &mut Reading) -> Result<Opened<'static>> {
        let table = self.table(reading)?;
        let listed = self.listed.get(position).ok_or_else(no_member)?;
        let column = |index: usize, reading: &mut Reading| {
            let field = self.fields.get(index).ok_or_else(no_member)?;
            let mut column_type =
                ColumnType::of(field, reading.options.ignore_extensions, &mut reading.warnings)?;
            name_list_axes(field, &mut column_type, &mut reading.warnings)?;
            Column::open(Arc::clone(&table), index, field.name(), column_type, &reading.expansion)
        };
        let (own, field, rows) = (column(listed.index, reading)?, &listed.field, table.rows());
        if !rows_are_tensors(listed, &own.column_type, Some(rows), reading) {
            if field.metadata().contains_key(keys::ROWS) {
                keys::note_stale(keys::ROWS, &mut reading.warnings);
            }
            let labels = RowLabels::in_field(field, 1, &mut reading.warnings)?.of(0)?;
            let first_axis = field.metadata().get(keys::FIRST_AXIS).map_or("", String::as_str);
            return joined::open(own, first_axis, labels, reading.options.skip_unsupported)
                .map(Opened::Tensor);
        }
        let mut labels = RowLabels::in_field(field, rows, &mut reading.warnings)?;
        let [names, metadata] = listed
            .label_columns
            .map(|index| index.map(|index| column(index, reading).map(RowReader::new)));
        (labels.names, labels.metadata) = (names.transpose()?, metadata.transpose()?);
        Ok(Opened::Rows(Arc::new(Rows::new(own, labels, reading.options.skip_unsupported)?)))
    }

    /// With one column, what doesn't name it is meant for its rows.
    fn rows_as_members(&mut self, reading: &mut Reading) -> Result<Option<Arc<dyn TensorRows>>> {
        let selection = &reading.options.selection;
        if let ([only], 0) = (self.listed.as_slice(), self.named)
            && !selection.takes_all()
            && !Selector::names(selection, &only.member)
        {
            self.only = Some(self.open_column(0, reading));
            if let Some(Ok(Opened::Rows(rows))) = &self.only {
                rows.accept(rows.len())?;
            }
        }
        Ok(match &self.only {
            Some(Ok(Opened::Rows(rows))) => Some(Arc::clone(rows)),
            _ => None,
        })
    }
}

/// `rows` is their number, if that is known yet.
fn rows_are_tensors(
    listed: &Listed,
    column_type: &ColumnType,
    rows: Option<usize>,
    reading: &Reading,
) -> bool {
    column_type.has_variable_shape()
        || (reading.options.ragged && column_type.has_lists_of_any_length())
        || listed.label_columns != [None; 2]
        || match listed.field.metadata().get(keys::ROWS).map(String::as_str) {
            Some(ROWS_ARE_TENSORS) => true,
            Some(ONE_ROW) => rows.is_none_or(|rows| rows == 1),
            _ => false,
        }
}

/// Nested lists have no place of their own for the names of their axes.
fn name_list_axes(
    field: &Field,
    column_type: &mut ColumnType,
    warnings: &mut Warnings,
) -> Result<()> {
    if let Some(json) =
        field.metadata().get(keys::DIM_NAMES).filter(|_| column_type.kind == Kind::Plain)
    {
        let rank = column_type.lists.len();
        let names = keys::dim_names_from_json(keys::DIM_NAMES, json, rank, warnings)?;
        column_type.extension.dim_names =
            Some((0..rank).map(|axis| names.get(axis).unwrap_or_default().into()).collect());
    }
    Ok(())
}

/// See [`Batches::all`].
fn element_widths(listed: &[Listed], reading: &Reading) -> Result<Vec<(usize, usize)>> {
    let members: Vec<Member> = listed.iter().map(|column| column.member.clone()).collect();
    let wanted = listed.iter().zip(Selector::wanted(&reading.options.selection, &members)?);
    let width = |(column, is_wanted): (&Listed, bool)| {
        let column_type = ColumnType::of(
            &column.field,
            reading.options.ignore_extensions,
            &mut Warnings::default(),
        )
        .ok()
        .filter(|_| is_wanted)?;
        let width = column_type.dtype.width().unwrap_or(1);
        (!rows_are_tensors(column, &column_type, None, reading)).then_some((column.index, width))
    };
    Ok(wanted.filter_map(width).collect())
}

impl<'a> Contents<'a> for TableContents<'a> {
    fn next_member(&mut self, reading: &mut Reading) -> Result<Option<Member>> {
        self.table(reading)?;
        let member = match self.rows_as_members(reading)? {
            Some(rows) if self.named < rows.len() => {
                Some(Member { name: rows.name(self.named)?, column: None })
            }
            Some(_) => None,
            None => self.listed.get(self.named).map(|column| column.member.clone()),
        };
        self.named += 1;
        Ok(member)
    }

    fn open_member(&mut self, reading: &mut Reading) -> Result<Opened<'a>> {
        let position = self.named.checked_sub(1).ok_or_else(no_member)?;
        if let Some(rows) = self.rows_as_members(reading)? {
            return rows.tensor(position).map(Opened::Tensor);
        }
        let opened = self.only.take().unwrap_or_else(|| self.open_column(position, reading));
        opened.map_err(|error| match (error.kind(), error.remedy()) {
            (ErrorKind::Unsupported, None) if self.listed.len() > 1 => {
                error.with_remedy(Remedy::Select)
            }
            _ => error,
        })
    }

    fn has_batches(&self) -> bool {
        matches!(self.supply, Supply::Batches(_))
    }

    fn next_batch(&mut self, reading: &mut Reading) -> Result<Option<Box<dyn Contents<'a> + 'a>>> {
        let Supply::Batches(batches) = &mut self.supply else { return Ok(None) };
        let Some(table) = batches.next(reading)? else { return Ok(None) };
        let (fields, listed) = (self.fields.clone(), Arc::clone(&self.listed));
        Ok(Some(Box::new(Self {
            fields,
            listed,
            supply: Supply::Table(table),
            named: 0,
            only: None,
        })))
    }
}
