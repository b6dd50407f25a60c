//! From a table to tensors: each column is a member, which opens as one tensor or as rows.

pub(super) mod allowance;
mod arrays;
pub(super) mod column;
pub(super) mod column_type;
mod daft;
mod fill;
mod joined;
pub(super) mod labels;
pub(super) mod leaf;
pub(super) mod lists;
mod memory;
pub(super) mod nulls;
pub(super) mod pandas;
pub(super) mod partition;
pub(super) mod parts;
mod prefetch;
mod rows;
pub(super) mod schema;
pub(super) mod structs;
mod survey;
mod table;

use std::any::Any;
use std::sync::Arc;

use allowance::Allowance;
pub(super) use arrays::{Arrays, Copying};
use arrow_schema::{Field, Fields};
use column::Column;
pub(super) use column_type::ColumnType;
use column_type::Kind;
pub(super) use fill::filled_columns;
use labels::RowLabels;
pub(super) use memory::{InMemory, open_in_memory};
pub(super) use parts::open_parts;
pub(super) use prefetch::Prefetch;
use rows::{RowReader, Rows};
use schema::Listed;
pub(super) use table::{
    Batches, CachedChunks, Chunks, Holder, Sizes, StoredTable, Table, TableFile, TableHead,
    TableReader, no_row,
};

use super::{ONE_ROW, ROWS_ARE_TENSORS, TYPE_LEFT_OUT};
use crate::base::{ErrorKind, Nulls, Remedy, Result, WarningKind, Warnings};
use crate::codec::{
    Container, Contents, Input, Member, Opened, Reading, Selector, TensorRows, keys, no_member,
};

/// A [`Spec::open`](crate::codec::Spec::open).
pub(super) fn open<'a, R: TableReader>(
    input: Input<'a>,
    reading: &mut Reading,
) -> Result<Container<'a>> {
    Ok(R::default().open(input, reading)?.into_container())
}

impl<'a> TableFile<'a> {
    /// `entries` are the metadata of the file and of its schema.
    pub fn new<'m>(
        entries: impl Iterator<Item = (&'m String, &'m String)>,
        fields: Fields,
        nesting: structs::Nesting,
        batches: Box<dyn Batches + 'a>,
        reading: &mut Reading,
    ) -> Result<Self> {
        let (metadata, descriptions) = schema::file_metadata(entries, &mut reading.warnings);
        let head = TableHead { metadata, descriptions, fields, nesting };
        pandas::with_range_index(Self { head, batches }, reading)
    }

    fn into_container(self) -> Container<'a> {
        let (listed, metadata) = (schema::listed(&self.head.fields), self.head.metadata.clone());
        let supply = Supply::Batches(self.batches);
        let contents = TableContents::new(Arc::new(self.head), Arc::new(listed), supply);
        Container { metadata, ..Container::new(contents) }
    }
}

/// A table with all its rows, as [`Contents::whole_table`] gives it.
pub(super) struct WholeTable {
    pub head: Arc<TableHead>,
    pub table: Arc<dyn Table>,
}

struct TableContents<'a> {
    head: Arc<TableHead>,
    listed: Arc<Vec<Listed>>,
    supply: Supply<'a>,
    /// For each column that is listed, whether its nulls are filled.
    is_filled: Vec<bool>,
    /// The members that have been named.
    named: usize,
    /// The only column, if it was opened to see whether its rows are the members.
    only: Option<Result<Opened<'static>>>,
}

enum Supply<'a> {
    Batches(Box<dyn Batches + 'a>),
    /// All the rows of the input, or of one batch.
    Rows(Arc<dyn Table>),
    /// The rows that are wanted, and what their columns may still inflate to.
    Table(Arc<dyn Table>, Arc<Allowance>),
}

impl<'a> TableContents<'a> {
    fn new(head: Arc<TableHead>, listed: Arc<Vec<Listed>>, supply: Supply<'a>) -> Self {
        Self { head, listed, supply, is_filled: Vec::new(), named: 0, only: None }
    }

    fn all_rows(&mut self, reading: &mut Reading) -> Result<Arc<dyn Table>> {
        let table = match &mut self.supply {
            Supply::Rows(table) | Supply::Table(table, _) => return Ok(Arc::clone(table)),
            Supply::Batches(batches) => {
                batches.all(&element_widths(&self.listed, reading)?, reading)?
            }
        };
        self.supply = Supply::Rows(Arc::clone(&table));
        Ok(table)
    }

    fn table(&mut self, reading: &mut Reading) -> Result<(Arc<dyn Table>, Arc<Allowance>)> {
        if let Supply::Table(table, allowance) = &self.supply {
            return Ok((Arc::clone(table), Arc::clone(allowance)));
        }
        let mut table = self.all_rows(reading)?;
        self.is_filled = filled_columns(&self.listed, reading)?;
        if reading.options.nulls == Nulls::DropRows {
            let columns = wanted(&self.listed, reading)?
                .into_iter()
                .map(|(column, _)| (column.index, column.field.name().as_str()));
            table = nulls::without_null_rows(table, &Vec::from_iter(columns), reading)?;
        }
        let allowance = Arc::new(Allowance::new(table.stored_len(), reading.expansion.clone()));
        self.supply = Supply::Table(Arc::clone(&table), Arc::clone(&allowance));
        Ok((table, allowance))
    }

    fn open_column(&mut self, position: usize, reading: &mut Reading) -> Result<Opened<'static>> {
        let (table, allowance) = self.table(reading)?;
        let listed = self.listed.get(position).ok_or_else(no_member)?;
        let column = |index: usize, reading: &mut Reading| {
            let field = self.head.fields.get(index).ok_or_else(no_member)?;
            let column_type = type_with_axis_names(field, reading)?;
            if field.metadata().contains_key(TYPE_LEFT_OUT) {
                reading.warnings.add_about(WarningKind::ColumnTypeLeftOut, [field.name()]);
            }
            Column::open(
                Arc::clone(&table),
                Arc::clone(&allowance),
                index,
                field.name(),
                column_type,
                self.is_filled.get(position) == Some(&true),
                reading,
            )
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

    /// If a table has only one column, a selector that doesn't name that column is meant for its rows.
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
pub(super) fn type_with_axis_names(field: &Field, reading: &mut Reading) -> Result<ColumnType> {
    let warnings = &mut reading.warnings;
    let mut column_type = ColumnType::of(field, reading.options.ignore_extensions, warnings)?;
    if let Some(json) =
        field.metadata().get(keys::DIM_NAMES).filter(|_| column_type.kind == Kind::Plain)
    {
        let rank = column_type.lists.len();
        let names = keys::dim_names_from_json(keys::DIM_NAMES, json, rank, warnings)?;
        column_type.extension.dim_names =
            Some((0..rank).map(|axis| names.get(axis).unwrap_or_default().into()).collect());
    }
    Ok(column_type)
}

/// The columns that are selected and can be tensors. Selectors may be meant for an only column's rows.
fn wanted<'l>(listed: &'l [Listed], reading: &Reading) -> Result<Vec<(&'l Listed, ColumnType)>> {
    let members: Vec<Member> = listed.iter().map(|column| column.member.clone()).collect();
    let wanted = listed.iter().zip(Selector::wanted(&reading.options.selection, &members)?);
    let wanted = wanted.filter(|(_, is_wanted)| *is_wanted || listed.len() == 1);
    let with_type = |(column, _): (&'l Listed, bool)| {
        let column_type = ColumnType::of(
            &column.field,
            reading.options.ignore_extensions,
            &mut Warnings::default(),
        );
        Some((column, column_type.ok()?))
    };
    Ok(wanted.filter_map(with_type).collect())
}

/// See [`Batches::all`].
fn element_widths(listed: &[Listed], reading: &Reading) -> Result<Vec<(usize, usize)>> {
    let wanted = wanted(listed, reading)?.into_iter();
    let joined = wanted
        .filter(|(column, column_type)| !rows_are_tensors(column, column_type, None, reading));
    Ok(joined
        .map(|(column, column_type)| (column.index, column_type.dtype.width().unwrap_or(1)))
        .collect())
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
        let (head, listed) = (Arc::clone(&self.head), Arc::clone(&self.listed));
        Ok(Some(Box::new(Self::new(head, listed, Supply::Rows(table)))))
    }

    fn whole_table(&mut self, reading: &mut Reading) -> Result<Option<Box<dyn Any>>> {
        let table = self.all_rows(reading)?;
        Ok(Some(Box::new(WholeTable { head: Arc::clone(&self.head), table })))
    }
}
