//! From a table to tensors: which columns, and in what order.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{Field, Schema};

use super::Expansion;
use super::column::Column;
use super::column_type::ColumnType;
use crate::base::error::{Quoted, Remedy, Result, error};
use crate::base::notice::Notice;
use crate::base::options::DecodeOptions;
use crate::bridge::shared::keys;
use crate::codec::select::Inventory;
use crate::codec::tensors::Tensors;
use crate::tensor::Tensor;

/// Rows without cells cost an input nothing, so each that is a tensor counts as this much.
const BYTES_A_TENSOR: usize = 256;

struct Pick {
    column: usize,
    row: Option<usize>,
}

/// `load` gives the chunks, at least one, of each column that it is asked for; it is asked once,
/// for columns in ascending order.
pub(crate) fn read<'a>(
    schema: &Schema,
    options: &DecodeOptions,
    load: impl FnOnce(&[usize]) -> Result<Vec<Vec<ArrayRef>>>,
) -> Tensors<'a> {
    let fields: Vec<&Field> = schema.fields().iter().map(AsRef::as_ref).collect();
    // With one column, what doesn't name it is meant for its tensors.
    let is_for_columns =
        fields.len() != 1 || options.select.iter().any(|one| !named(&fields, one).is_empty());
    let (for_columns, for_tensors) = match is_for_columns {
        true => (options.select.as_slice(), &DecodeOptions::new()),
        false => (&[][..], options),
    };
    let notice = (!schema.metadata().is_empty()).then_some(Notice::InputMetadataLeftOut);
    let mut expansion = Expansion { limits: options.limits, bytes: 0 };
    let opened =
        picks(&fields, for_columns).and_then(|picks| open(&fields, &picks, &mut expansion, load));
    Tensors::opened(opened.map(|opened| (tensors(opened, expansion), notice)), for_tensors)
}

fn picks(fields: &[&Field], selectors: &[String]) -> Result<Vec<Pick>> {
    if selectors.is_empty() {
        return Ok((0..fields.len()).map(|column| Pick { column, row: None }).collect());
    }
    let mut picks = Vec::new();
    for selector in selectors {
        let by_index = selector.parse().ok().filter(|column| *column < fields.len());
        match (named(fields, selector), by_index) {
            (found, _) if !found.is_empty() => picks.extend(found),
            (_, Some(column)) => picks.push(Pick { column, row: None }),
            _ => {
                let mut inventory = Inventory::default();
                fields.iter().for_each(|field| inventory.add(Some(field.name())));
                return Err(inventory.miss("column", selector));
            }
        }
    }
    Ok(picks)
}

/// What `COLUMN` or else `COLUMN.ROW` picks. A column also answers to its tensors' own name.
fn named(fields: &[&Field], selector: &str) -> Vec<Pick> {
    let called = |name: &str, row| -> Vec<Pick> {
        let own_name =
            |field: &Field| keys::name_from_json(field.metadata().get(keys::NAME), "").ok()?;
        let has_name = |field: &Field| {
            field.name() == name || (!name.is_empty() && own_name(field).as_deref() == Some(name))
        };
        fields
            .iter()
            .zip(0..)
            .filter(|(field, _)| has_name(field))
            .map(|(_, column)| Pick { column, row })
            .collect()
    };
    match (called(selector, None), selector.rsplit_once('.').map(|(name, row)| (name, row.parse())))
    {
        (whole, Some((name, Ok(row)))) if whole.is_empty() => called(name, Some(row)),
        (whole, _) => whole,
    }
}

/// A column, under its name for messages, and which of its tensors to give.
type Opened = (Arc<(String, Column)>, Range<usize>);

fn open(
    fields: &[&Field],
    picks: &[Pick],
    expansion: &mut Expansion,
    load: impl FnOnce(&[usize]) -> Result<Vec<Vec<ArrayRef>>>,
) -> Result<Vec<Opened>> {
    let wanted: BTreeSet<usize> = picks.iter().map(|pick| pick.column).collect();
    let mut typed = Vec::new();
    for (field, index) in fields.iter().zip(0..).filter(|(_, index)| wanted.contains(index)) {
        let name = format!("column {}", Quoted(field.name()));
        let column_type = ColumnType::of(field).map_err(|error| match wanted.len() {
            1 => error.within(&name),
            _ => error.within(&name).with_remedy(Remedy::Select),
        })?;
        typed.push((index, name, field, column_type));
    }
    let mut columns = BTreeMap::new();
    for ((index, name, field, column_type), chunks) in
        typed.into_iter().zip(load(&Vec::from_iter(wanted))?)
    {
        let column =
            Column::new(field, column_type, chunks).map_err(|error| error.within(&name))?;
        columns.insert(index, Arc::new((name, column)));
    }

    let mut opened = Vec::new();
    for (row, named) in picks.iter().filter_map(|pick| Some((pick.row, columns.get(&pick.column)?)))
    {
        let (name, column) = named.as_ref();
        let count = column.tensor_count();
        let tensors = match row {
            None => 0..count,
            Some(_) if !column.rows_are_tensors => {
                return Err(error!(
                    InvalidArgument,
                    "{name} is one tensor, so no row of it can be selected"
                ));
            }
            Some(row) if row < count => row..row + 1,
            Some(row) => {
                return Err(error!(InvalidArgument, "{name} has {count} rows, and no row {row}"));
            }
        };
        let overhead = tensors.len().saturating_sub(1).saturating_mul(BYTES_A_TENSOR);
        expansion.add(overhead).map_err(|error| error.within(name))?;
        opened.push((Arc::clone(named), tensors));
    }
    Ok(opened)
}

fn tensors<'a>(
    opened: Vec<Opened>,
    mut expansion: Expansion,
) -> impl Iterator<Item = Result<Tensor<'a>>> {
    let each = opened
        .into_iter()
        .flat_map(|(named, range)| range.map(move |index| (Arc::clone(&named), index)));
    each.map(move |(named, index)| {
        let (name, column) = named.as_ref();
        column.tensor(index, &mut expansion).map_err(|error| error.within(name))
    })
}
