//! Decides what the changes make of one column, by trying them on a tensor that has only its header.

use std::sync::Arc;

use arrow_schema::Field;

use super::super::change::{Cast, ColumnChange};
use super::super::fields;
use super::{Picked, Planner, Stop};
use crate::base::{Columns, Error, ErrorKind, Nulls, Result, error};
use crate::bridge::arrow::read::column::Column;
use crate::bridge::arrow::read::column_type::Kind;
use crate::bridge::arrow::read::labels::{RowLabels, is_container_key};
use crate::bridge::arrow::read::nulls::has_nulls;
use crate::bridge::arrow::read::{ColumnType, type_with_axis_names};
use crate::bridge::arrow::write::MAX_LIST_DEPTH;
use crate::codec::keys;
use crate::lazy::{Cursor, LazyTensor, Source};
use crate::ops::{Cut, RowChange};
use crate::tensor::{Entry, Outgoing, RESERVED_PREFIX};

/// What becomes of a column, apart from its name and its structs.
pub(super) struct Outcome {
    pub field: Field,
    pub change: Option<ColumnChange>,
    /// Whether the slice is meant for it, and what that takes of the rows unless it is all.
    pub is_sliced: bool,
    pub cut: Option<Cut>,
    /// Why it can't be a tensor.
    pub refusal: Option<Error>,
}

impl Planner<'_> {
    pub(super) fn outcome(
        &mut self,
        column: &Picked<'_>,
        rows: usize,
        is_alone: bool,
    ) -> Result<Outcome, Stop> {
        let (changes, index) = (Arc::clone(&self.changes), column.listed.index);
        let mut field = Field::clone(&column.listed.field);
        field.metadata_mut().retain(|key, _| {
            is_container_key(key)
                || key.starts_with(RESERVED_PREFIX)
                || !self.pass.dropped_keys.has(key)
        });
        let mut outcome =
            Outcome { field, change: None, is_sliced: false, cut: None, refusal: None };
        let (field, unpacks) = (&outcome.field, self.reading.options.dequantize);

        let changes_axes =
            (column.is_chosen && changes.changes_axes()) || self.options.columns.is_some();
        let is_filling = matches!(self.reading.options.nulls, Nulls::Fill(_));
        let changes_values = unpacks || (column.is_chosen && (changes.casts() || is_filling));
        if !(changes_axes || changes_values || changes.drops_dim_names()) {
            return Ok(outcome);
        }
        let column_type = match type_with_axis_names(field, self.reading) {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                return Ok(Outcome { refusal: Some(error), ..outcome });
            }
            column_type => column_type?,
        };

        let is_ragged = column_type.has_variable_shape();
        // As tensors, such a column has one for each row. Beside other columns, that would take the table apart.
        let as_tensors = || match is_ragged && !is_alone {
            true => Stop::Failed(error!(
                Unsupported,
                "its rows differ in shape, so it can't be changed so beside other columns; select it by itself"
            )),
            false => Stop::NoTable,
        };
        let only_cuts_rows =
            !is_alone && self.options.columns.is_none() && changes.only_cuts_rows();
        let loses_names = column_type.extension.dim_names.is_some() && changes.drops_dim_names();
        if is_ragged && ((changes_axes && !only_cuts_rows) || loses_names) {
            return Err(as_tensors());
        }
        let fills = column.is_filled
            && !is_ragged
            && self.is_written()
            && has_nulls(&self.table, index, self.piece())?;
        // A filled value has no rank among ordered categories, but a tensor has no categories.
        if fills && is_alone && field.dict_is_ordered() == Some(true) {
            return Err(Stop::NoTable);
        }
        let (table, allowance) = (Arc::clone(&self.table), Arc::clone(&self.allowance));
        let own =
            Column::open(table, allowance, index, field.name(), column_type, fills, self.reading)?;

        let labels = RowLabels::in_field(field, 1, &mut self.reading.warnings)?.of(0)?;
        let (metadata, mut lens, mut row_shape) = (labels.metadata.clone(), Vec::new(), Vec::new());
        let before = header_only(if is_ragged {
            Entry {
                labels: labels.shared(),
                ..Entry::new(own.column_type.dtype, [rows][..].into())?
            }
        } else {
            let descent = own.learned_descent()?;
            (row_shape, lens) = (own.row_shape(&descent, None, 0)?, descent.lens);
            let first_axis = field.metadata().get(keys::FIRST_AXIS).map_or("", String::as_str);
            own.entry(Some((rows, first_axis)), &row_shape, labels)?
        });
        let unpacked = if unpacks { before.clone().unpacked()? } else { before.clone() };
        let (moves, after) =
            changes.for_column(unpacked, column.is_chosen)?.ok_or_else(as_tensors)?;
        (outcome.is_sliced, outcome.cut) = (moves.is_sliced, moves.rows);

        let casts = after.dtype() != before.dtype() || after.metadata() != before.metadata();
        let takes_any_dtype = takes_any_dtype(field, &own.column_type);
        let needs_new_type = (casts || fills) && !takes_any_dtype;
        if is_ragged && needs_new_type {
            return Err(as_tensors());
        }
        let (style, mut layout) = (self.style(&before, &after), None);
        if needs_new_type
            || (!is_ragged && self.is_laid_out_anew([&before, &after], &moves, takes_any_dtype))
        {
            let (new, lens) = fields::laid_out(field, &after, style)?;
            (outcome.field, layout) = (new, Some((moves, lens)));
        } else if casts {
            outcome.field =
                fields::with_dtype(field, after.dtype(), own.column_type.kind != Kind::Plain);
        }
        outcome.field.metadata_mut().retain(|key, _| !before.metadata().contains_key(key));
        outcome.field.metadata_mut().extend(after.metadata().clone());
        if casts || fills || layout.is_some() {
            let cast =
                casts.then_some(Cast { changes, is_chosen: column.is_chosen, unpacks, metadata });
            let depth =
                self.head.nesting.get(column.listed.field.name()).map_or(0, |flat| flat.path.len());
            outcome.change =
                Some(ColumnChange { column: own, depth, lens, row_shape, layout, cast });
        }
        Ok(outcome)
    }

    /// Whether the column's axes change, or the options ask for another style than it has.
    fn is_laid_out_anew(
        &self,
        [before, after]: [&LazyTensor<'_>; 2],
        moves: &RowChange,
        takes_any_dtype: bool,
    ) -> bool {
        let is_other = |asked| before.rank() > 1 && (asked != style_of(before) || !takes_any_dtype);
        moves.moves()
            || self.options.columns.is_some_and(is_other)
            || !before.dim_names().eq(after.dim_names())
    }

    /// The style of a column that is laid out anew.
    fn style(&self, before: &LazyTensor<'_>, after: &LazyTensor<'_>) -> Columns {
        let own = if after.rank() > MAX_LIST_DEPTH { Columns::Tensor } else { style_of(before) };
        self.options.columns.unwrap_or(own)
    }
}

fn style_of(tensor: &LazyTensor<'_>) -> Columns {
    tensor.entry().was_column().map_or(Columns::Tensor, |column| column.style)
}

/// The tensor types of other tools state their dtype a second time, each in its own way, so a cast must replace them.
fn takes_any_dtype(field: &Field, column_type: &ColumnType) -> bool {
    let name = field.extension_type_name().unwrap_or_default();
    column_type.kind == Kind::Plain || name.starts_with("arrow.") || name.starts_with("ray.")
}

/// A tensor whose elements can't be read.
pub(super) fn header_only(entry: Entry) -> LazyTensor<'static> {
    struct NoElements;
    impl Source for NoElements {
        fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
            Err(error!(InvalidArgument, "the tensor is only a header"))
        }
    }
    LazyTensor::computed(entry, NoElements)
}
