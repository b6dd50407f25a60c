//! Lays tensors out as columns: what a row is, the columns' names, and where the labels go.

use std::sync::Arc;

use arrow_schema::Schema;
use serde_json::{Value, json};

use super::field::{MAX_LIST_DEPTH, SchemaBuilder, to_i32};
use crate::base::{
    EncodeOptions, Layout, Limits, Quoted, Remedy, Result, Rows, WarningKind, Warnings, error,
};
use crate::bridge::arrow::{EXTENSION_PREFIX, METADATA_COLUMN, NAME_COLUMN};
use crate::codec::{Column, Frames, RowShapes, keys, names};
use crate::dtype::DType;
use crate::lazy::LazyTensor;
use crate::tensor::elements::{ElementsBuilder, RawElement};
use crate::tensor::{Metadata, Outgoing, Tensor};

pub(super) struct Plan<'a> {
    pub schema: Arc<Schema>,
    pub columns: Vec<PlannedColumn<'a>>,
    pub rows: usize,
}

pub(super) struct PlannedColumn<'a> {
    /// Their elements, end to end, are the column's.
    pub tensors: Vec<LazyTensor<'a>>,
    /// A column whose type has the shape of its rows needs none.
    pub shapes: RowShapes,
}

impl<'a> PlannedColumn<'a> {
    fn whole(tensor: LazyTensor<'a>) -> Self {
        Self { tensors: vec![tensor], shapes: RowShapes::default() }
    }

    /// A tensor that gives this many rows of a column whose type is fixed already.
    pub fn fitting(tensor: &LazyTensor<'a>, column: &Column, rows: usize) -> Result<Self> {
        let mut planned = Self::whole(tensor.clone());
        let row =
            tensor.shape().get(usize::from(column.rows == Rows::FirstAxis)..).unwrap_or_default();
        if column.row_shape.contains(&None) {
            (0..rows).try_for_each(|_| planned.shapes.push(row))?;
        }
        Ok(planned)
    }
}

impl<'a> Plan<'a> {
    pub fn new(
        tensors: &[LazyTensor<'a>],
        options: &EncodeOptions,
        warnings: &mut Warnings,
    ) -> Result<Self> {
        let may_be_frames =
            tensors.len() > 1 && has_one_name(tensors) && check_alike(tensors).is_ok();
        match tensors.first() {
            Some(first)
                if Frames::are_rows(first, options)
                    && (may_be_frames || options.rows.is_some()) =>
            {
                let mut column =
                    PlannedColumn { tensors: tensors.to_vec(), shapes: RowShapes::default() };
                check_alike(tensors)?;
                tensors.iter().try_for_each(|tensor| column.shapes.push(tensor.shape()))?;
                Self::row_for_each(column, tensors, first, options)
            }
            _ => Self::column_for_each(
                names::without_duplicates(tensors, options, warnings)?,
                options,
                warnings,
            ),
        }
    }

    pub fn of_frames(frames: Frames<'a>, options: &EncodeOptions) -> Result<Self> {
        let Frames { first, shapes, elements } = frames;
        let column = PlannedColumn { tensors: elements.into_parts(), shapes };
        // A key of Arrow's own can only be stored in a list, which has an entry for each row.
        let labelled =
            vec![first.clone(); if has_arrows_key(&first) { column.shapes.count() } else { 1 }];
        Self::row_for_each(column, &labelled, &first, options)
    }

    fn column_for_each(
        tensors: Vec<LazyTensor<'a>>,
        options: &EncodeOptions,
        warnings: &mut Warnings,
    ) -> Result<Self> {
        check_labels(&tensors, &options.limits)?;
        if options.rows.is_none() {
            check_still_a_table(&tensors)?;
        }
        let (layout, rows) = match (options.rows, first_axis_len(&tensors)) {
            (Some(Rows::FirstAxis), rows) | (None, rows @ Ok(_)) => (Rows::FirstAxis, rows?),
            _ => (Rows::One, tensors.len().min(1)),
        };
        if options.rows.is_none() {
            warnings.add_about(WarningKind::OneRow, unlike_rows(&tensors));
        }
        let mut schema = SchemaBuilder::default();
        for (index, (tensor, name)) in tensors
            .iter()
            .zip(names::distinct(&tensors, &[NAME_COLUMN, METADATA_COLUMN]))
            .enumerate()
        {
            let group = std::slice::from_ref(tensor);
            let metadata = field_labels(group, tensor, &name, &options.limits);
            let added = metadata.and_then(|metadata| {
                let row_shape = tensor.shape().iter().skip(usize::from(layout == Rows::FirstAxis));
                schema.add(
                    &column_of(tensor, name, layout, row_shape.copied().map(Some).collect()),
                    metadata,
                    options,
                )
            });
            added.map_err(|error| tensor.locate_as(index, error))?;
        }
        Ok(Self {
            schema: schema.finish(options)?,
            columns: tensors.into_iter().map(PlannedColumn::whole).collect(),
            rows,
        })
    }

    /// `tensors` has the labels of each row, or one set for all.
    fn row_for_each(
        column: PlannedColumn<'a>,
        tensors: &[LazyTensor<'a>],
        first: &LazyTensor<'a>,
        options: &EncodeOptions,
    ) -> Result<Self> {
        let differing = [
            !has_one_name(tensors),
            !has_one_metadata(tensors, first) || (!has_one_name(tensors) && has_arrows_key(first)),
        ];
        let in_columns = differing.map(|differs| differs && options.label_columns != Some(false));
        let name = names::or_unnamed(first.name().filter(|_| has_one_name(tensors))).to_owned();
        let metadata = match in_columns {
            [false, false] => field_labels(tensors, first, &name, &options.limits)?,
            [_, false] => field_labels(std::slice::from_ref(first), first, &name, &options.limits)?,
            [_, true] => keys::name_to_json(first.name(), &name)
                .map(|json| (keys::NAME.into(), json))
                .into_iter()
                .collect(),
        };
        // The first row's name is not the column's.
        let metadata = metadata
            .into_iter()
            .filter(|(key, _)| key != keys::NAME || has_one_name(tensors))
            .collect();
        let (rows, described) =
            (column.shapes.count(), column_of(first, name, Rows::Tensors, column.shapes.common()));
        let (mut schema, mut columns) = (SchemaBuilder::default(), vec![column]);
        let added = schema.add(&described, metadata, options);
        added.map_err(|error| first.locate_as(0, error))?;
        for (name, _) in [NAME_COLUMN, METADATA_COLUMN]
            .into_iter()
            .zip(in_columns)
            .filter(|(_, is_wanted)| *is_wanted)
        {
            schema.add(&label_column(name), Metadata::new(), options)?;
            columns.push(labels_of(name, tensors, &options.limits)?);
        }
        Ok(Self { schema: schema.finish(options)?, columns, rows })
    }
}

pub(super) fn label_column(name: &str) -> Column {
    Column::first_axis(name, DType::String, &[])
}

/// The elements of the [`label_column`] of this name.
pub(super) fn labels_of(
    column: &str,
    tensors: &[LazyTensor<'_>],
    limits: &Limits,
) -> Result<PlannedColumn<'static>> {
    if column == METADATA_COLUMN {
        check_labels(tensors, limits)?;
    }
    let mut elements = ElementsBuilder::new(false);
    for tensor in tensors {
        let text = if column == NAME_COLUMN {
            tensor.name().unwrap_or_default().into()
        } else {
            json!(tensor.metadata()).to_string()
        };
        elements.push(RawElement::untagged(text.as_bytes()))?;
        limits.check_header(elements.byte_len())?;
    }
    let layout = Layout::row_major([tensors.len()][..].into(), 1)?;
    Ok(PlannedColumn::whole(Tensor::variable(DType::String, layout, elements.finish())?.into()))
}

/// Tensors may share one large map of metadata, of which a schema needs a copy for each.
fn check_labels(tensors: &[LazyTensor<'_>], limits: &Limits) -> Result<()> {
    /// The text is in the fields, in a builder that grows by doubling, and in the message.
    const COPIES: usize = 4;
    let mut bytes = 0usize;
    tensors.iter().try_for_each(|tensor| {
        bytes = bytes.saturating_add(tensor.entry().label_bytes().saturating_mul(COPIES));
        limits.check_tensor_list(bytes)
    })
}

fn column_of(
    first: &LazyTensor<'_>,
    name: String,
    rows: Rows,
    row_shape: Vec<Option<usize>>,
) -> Column {
    let dim_names = first.dim_names().map(|name| name.unwrap_or_default().into()).collect();
    let can_be_lists =
        row_shape.len() <= MAX_LIST_DEPTH && !row_shape.iter().skip(1).any(Option::is_none);
    let style = first.entry().was_column().filter(|_| can_be_lists).map(|column| column.style);
    Column {
        name,
        dtype: first.dtype(),
        rows,
        row_shape,
        dim_names,
        style: style.unwrap_or_default(),
    }
}

fn has_one_name(tensors: &[LazyTensor<'_>]) -> bool {
    tensors.iter().all(|tensor| tensor.name() == tensors.first().and_then(LazyTensor::name))
}

fn has_one_metadata(tensors: &[LazyTensor<'_>], first: &LazyTensor<'_>) -> bool {
    // The tensors of one input may share one large map.
    tensors
        .iter()
        .map(LazyTensor::metadata)
        .all(|other| std::ptr::eq(other, first.metadata()) || other == first.metadata())
}

/// Such a key can't stand in a field as it is.
fn has_arrows_key(tensor: &LazyTensor<'_>) -> bool {
    tensor.metadata().keys().any(|key| key.starts_with(EXTENSION_PREFIX))
}

fn check_alike(tensors: &[LazyTensor<'_>]) -> Result<()> {
    for (index, (before, tensor)) in tensors.iter().zip(tensors.iter().skip(1)).enumerate() {
        if tensor.dtype() != before.dtype() || !tensor.dim_names().eq(before.dim_names()) {
            let error = error!(
                InvalidArgument,
                "the rows of a column need one dtype, rank and set of dimension names"
            );
            return Err(tensor.locate_as(index + 1, error.with_remedy(Remedy::ChangeRows)));
        }
    }
    Ok(())
}

/// Refuses the columns of one table that no longer have one length, which would become a single row.
fn check_still_a_table(tensors: &[LazyTensor<'_>]) -> Result<()> {
    let Some((first, rows)) =
        tensors.first().and_then(|first| Some((first, first.entry().table_rows()?)))
    else {
        return Ok(());
    };
    let is_table = tensors.iter().all(|tensor| tensor.entry().table_rows() == Some(rows));
    match tensors.iter().find(|tensor| is_table && tensor.shape().first() != first.shape().first())
    {
        Some(other) => {
            let [a, b] = [first, other].map(|tensor| {
                let name = Quoted(names::or_unnamed(tensor.name()));
                format!("{name} has the shape {:?}", tensor.shape())
            });
            Err(error!(InvalidArgument, "the columns no longer have one length: {a}, and {b}")
                .with_remedy(Remedy::ChangeSomeColumns))
        }
        None => Ok(()),
    }
}

/// The length of the first axis, if that can be the rows of all the tensors.
fn first_axis_len(tensors: &[LazyTensor<'_>]) -> Result<usize> {
    let rows = tensors.first().and_then(|first| first.shape().first()).copied().unwrap_or(0);
    for (index, tensor) in tensors.iter().enumerate() {
        let checked = match tensor.shape().split_first() {
            None => Err(error!(InvalidArgument, "a scalar has no first axis to be the rows")),
            Some((&len, _)) if len != rows => Err(error!(
                InvalidArgument,
                "its first axis has {len} rows, and the first tensor's {rows}"
            )),
            Some((_, row)) => to_i32(row.iter().product(), "elements in a row").map(drop),
        };
        checked.map_err(|error| tensor.locate_as(index, error.with_remedy(Remedy::ChangeRows)))?;
    }
    Ok(rows)
}

/// Says which two tensors differ in their first axes, if all have one.
fn unlike_rows(tensors: &[LazyTensor<'_>]) -> Option<String> {
    let rows = tensors.iter().map(|tensor| Some((tensor, *tensor.shape().first()?)));
    let rows = rows.collect::<Option<Vec<_>>>()?;
    let first = rows.first()?;
    let [a, b] = [first, rows.iter().find(|(_, len)| *len != first.1)?].map(|(tensor, len)| {
        format!("{} has {len} rows", Quoted(names::or_unnamed(tensor.name())))
    });
    Some(format!("{a}, and {b}"))
}

/// The field metadata that gives back the labels of `group`.
fn field_labels(
    group: &[LazyTensor<'_>],
    first: &LazyTensor<'_>,
    column_name: &str,
    limits: &Limits,
) -> Result<Metadata> {
    let mut metadata = Metadata::new();
    if has_one_name(group) && has_one_metadata(group, first) && !has_arrows_key(first) {
        metadata.clone_from(first.metadata());
    } else {
        check_labels(group, limits)?;
        let each = group.iter().map(|tensor| json!([tensor.name(), tensor.metadata()]));
        metadata.insert(keys::LABELS.into(), Value::from_iter(each).to_string());
    }
    let name = keys::name_to_json(first.name(), column_name).filter(|_| has_one_name(group));
    metadata.extend(name.map(|json| (keys::NAME.into(), json)));
    Ok(metadata)
}
