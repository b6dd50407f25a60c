//! Decides what becomes of each column and each row. Where the options treat the columns as tensors that are no longer
//! a table's, it gives `None`, and the conversion goes as it would to any other format.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use arrow_schema::Field;

use super::change::{Cast, ColumnChange};
use super::descriptions::{self, Fate, RangeIndex};
use super::rows::KeptRows;
use super::{KeptColumn, Rewrite, fields};
use crate::base::{
    Columns, EncodeOptions, Error, ErrorKind, Nulls, Quoted, Result, WarningKind, error,
};
use crate::bridge::arrow::read::allowance::Allowance;
use crate::bridge::arrow::read::column::Column;
use crate::bridge::arrow::read::column_type::Kind;
use crate::bridge::arrow::read::labels::{RowLabels, is_the_containers};
use crate::bridge::arrow::read::nulls::{has_nulls, rows_without_nulls};
use crate::bridge::arrow::read::parts::{concatenated, holds_whole_tensors};
use crate::bridge::arrow::read::schema::{Listed, listed};
use crate::bridge::arrow::read::{
    ColumnType, Table, TableHead, WholeTable, filled_columns, pandas, type_with_axis_names,
};
use crate::bridge::arrow::write::MAX_LIST_DEPTH;
use crate::bridge::arrow::{STRUCT_COLUMN, TYPE_LEFT_OUT, UNSUPPORTED, types};
use crate::codec::{Reading, Selector, keys};
use crate::dtype::DType;
use crate::lazy::{Cursor, LazyTensor, Source};
use crate::ops::pass::Pass;
use crate::ops::{Changes, Cut, RowChange, Scope};
use crate::tensor::{Entry, Metadata, Outgoing, RESERVED_PREFIX};

/// What [`whole_table`](crate::codec::Contents::whole_table) has given, after its input's name.
type NamedTable = (Option<Arc<str>>, Box<dyn Any>);

impl Rewrite {
    pub fn plan(
        tables: Vec<NamedTable>,
        changes: &Changes,
        scope: &Scope,
        options: &EncodeOptions,
        reading: &mut Reading,
    ) -> Result<Option<Self>> {
        let whole = |(name, table): NamedTable| Some((name, *table.downcast::<WholeTable>().ok()?));
        let Some(mut tables) = tables.into_iter().map(whole).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let warnings = reading.warnings.clone();
        let (name, table) = match tables.len() {
            1 => tables.pop().map_or((None, None), |(name, table)| (name, Some(table))),
            // Each input is sliced before it is joined.
            _ if changes.slices() => (None, None),
            _ => {
                let named =
                    tables.into_iter().map(|(name, table)| (name.unwrap_or_default(), table));
                (None, concatenated(named.collect(), reading)?)
            }
        };
        let mut plan = None;
        if let Some(WholeTable { head, table }) = table {
            let allowance = Arc::new(Allowance::new(table.stored_len(), reading.expansion.clone()));
            let (pass, shared) = (changes.start(options.limits)?, Arc::new(changes.clone()));
            let planner = Planner {
                head: &head,
                table,
                allowance,
                changes: shared,
                pass,
                scope,
                options,
                reading,
            };
            plan = planner.plan(name.clone()).map_err(|error| error.in_file(name.as_deref()))?;
        }
        if plan.is_none() {
            reading.warnings = warnings;
        }
        Ok(plan)
    }

    /// Whether the options leave a table a table.
    pub fn fits(changes: &Changes, reading: &Reading, options: &EncodeOptions) -> bool {
        changes.keeps_columns()
            && options.rows.is_none()
            && !reading.options.ragged
            && !reading.options.skip_unsupported
    }
}

struct Planner<'p> {
    head: &'p TableHead,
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
    is_chosen: bool,
    is_filled: bool,
}

/// What becomes of a column, apart from its name and its structs.
struct Outcome {
    field: Field,
    change: Option<ColumnChange>,
    /// If the slice is meant for it, what that takes of the rows.
    cut: Option<Option<Cut>>,
    /// Why it can't be a tensor.
    refusal: Option<Error>,
}

impl Planner<'_> {
    fn plan(mut self, name: Option<Arc<str>>) -> Result<Option<Rewrite>> {
        let listed = listed(&self.head.fields);
        let Some(picked) = self.picked(&listed)? else { return Ok(None) };
        let (stored_rows, stored_len) = (self.table.rows(), self.table.stored_len());
        // Rows of nulls take no bytes, but time.
        self.allowance.add(stored_len.saturating_mul(8), stored_rows)?;

        let drops_nulls = self.reading.options.nulls == Nulls::DropRows;
        let mut mask = None;
        if drops_nulls && !matches!(self.scope, Scope::Folder) {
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
            let locate = |error: Error| {
                error.in_member(format_args!("column {}", Quoted(column.listed.field.name())))
            };
            let Some(outcome) = self.outcome(column, rows, picked.len() == 1).map_err(locate)?
            else {
                return Ok(None);
            };
            outcomes.push(outcome);
        }
        let Some(cut) = self.cut_of(&outcomes, rows)? else { return Ok(None) };
        self.refuse_idle_changes(&picked, &mut outcomes, cut)?;
        let Some(mut columns) = self.named(&picked, outcomes) else { return Ok(None) };
        if !matches!(self.scope, Scope::Part { .. }) {
            self.pass.check_matched()?;
        }

        let kept_rows = KeptRows::new(stored_rows, mask, cut, before).within(&self.piece());
        let range_index = self.range_index(&mut columns, cut.is_some() || drops_nulls);
        let fields = picked.iter().map(|column| &column.listed.field);
        let parquet_types = fields.filter(|field| field.metadata().contains_key(TYPE_LEFT_OUT));
        Ok(Some(Rewrite {
            name,
            metadata: self.metadata(&columns, range_index, cut.is_some() || drops_nulls),
            row_bytes: self.row_bytes(&columns)?,
            can_be_parted: range_index.is_none() && !kept_rows.is_reversed,
            cut,
            parquet_types: parquet_types.map(|field| field.name().clone()).collect(),
            rows: kept_rows,
            stored_len,
            made_len: 0.into(),
            limits: self.reading.options.limits,
            budget: self.reading.budget,
            table: self.table,
            columns,
        }))
    }

    /// The columns that are selected, in order. A selector of a row, or of a field within a struct, asks for a tensor.
    fn picked<'l>(&mut self, listed: &'l [Listed]) -> Result<Option<Vec<Picked<'l>>>> {
        let selection = &self.reading.options.selection;
        let (mut selector, mut due, mut held) = (Selector::new(selection)?, Vec::new(), Vec::new());
        for (position, column) in listed.iter().enumerate() {
            let verdict = selector.offer(&column.member);
            due.extend(verdict.is_due.then_some(Some(position)));
            held.extend(verdict.is_held.then_some(position));
        }
        let (picks, hits) = selector.finish();
        due.extend(
            picks.iter().map(|pick| held.get(pick.held).copied().filter(|_| pick.row.is_none())),
        );
        let is_part = matches!(self.scope, Scope::Part { .. });
        if due.is_empty()
            || holds_whole_tensors(&self.head.fields)
            || !(is_part || hits.check(selection).is_ok())
        {
            return Ok(None);
        }

        let (is_filled, mut picked) = (filled_columns(listed, self.reading)?, Vec::new());
        for position in due {
            let Some((position, listed)) = position.and_then(|at| Some((at, listed.get(at)?)))
            else {
                return Ok(None);
            };
            let (name, metadata) =
                (listed.member.name.as_deref().unwrap_or_default(), listed.field.metadata());
            let is_selected = |name: &str| selection.names_or_indexes.iter().any(|own| own == name);
            let is_written = !matches!(self.scope, Scope::Folder);
            if let Some(why) = metadata.get(UNSUPPORTED).filter(|_| is_written) {
                let error = error!(Unsupported, "{why}").skippable();
                return Err(error.in_member(format_args!("column {}", Quoted(name))));
            } else if metadata.contains_key(keys::LABELS)
                || (metadata.contains_key(STRUCT_COLUMN) && is_selected(name))
            {
                return Ok(None);
            } else if matches!(self.scope, Scope::Folder) && self.is_partition(listed) {
                // It may be left out of a change, though it can't be the one that is changed.
                if self.reading.choice.as_ref().is_some_and(|choice| !choice.has(name)) {
                    self.pass.chooses(name);
                }
                continue;
            }
            let (is_chosen, is_filled) =
                (self.pass.chooses(name), is_filled.get(position) == Some(&true));
            picked.push(Picked { listed, name, is_chosen, is_filled });
        }
        Ok(Some(picked))
    }

    /// The rows that this output is about.
    fn piece(&self) -> Range<usize> {
        match self.scope {
            Scope::Part { piece: Some(piece), .. } => {
                piece.start.min(self.table.rows())..piece.end.min(self.table.rows())
            }
            _ => 0..self.table.rows(),
        }
    }

    fn is_stored(&self, column: usize) -> bool {
        self.table.rows() == 0 || Arc::clone(&self.table).holder(column, 0).is_some()
    }

    fn is_partition(&self, column: &Listed) -> bool {
        !self.is_stored(column.index) && column.field.data_type().is_string()
    }

    fn outcome(
        &mut self,
        column: &Picked<'_>,
        rows: usize,
        is_alone: bool,
    ) -> Result<Option<Outcome>> {
        let (changes, options) = (Arc::clone(&self.changes), self.options);
        let mut field = Field::clone(&column.listed.field);
        field.metadata_mut().retain(|key, _| {
            is_the_containers(key)
                || key.starts_with(RESERVED_PREFIX)
                || !self.pass.dropped_keys.has(key)
        });
        let changes_axes =
            (column.is_chosen && changes.changes_axes()) || options.columns.is_some();
        let changes_values =
            (column.is_chosen && changes.casts()) || self.reading.options.dequantize;
        let is_filling = column.is_chosen && matches!(self.reading.options.nulls, Nulls::Fill(_));
        let mut outcome = Outcome { field, change: None, cut: None, refusal: None };
        if !(changes_axes || changes_values || is_filling || changes.drops_dim_names()) {
            return Ok(Some(outcome));
        }
        let column_type = match type_with_axis_names(&outcome.field, self.reading) {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                return Ok(Some(Outcome { refusal: Some(error), ..outcome }));
            }
            column_type => column_type?,
        };
        let (index, field) = (column.listed.index, &outcome.field);
        let is_ragged = column_type.has_variable_shape();
        let fills = column.is_filled
            && !is_ragged
            && !matches!(self.scope, Scope::Folder)
            && has_nulls(&self.table, index, self.piece())?;
        let has_names = column_type.extension.dim_names.is_some();
        // By itself, such a column is a tensor for each row. Beside others, that would take the table apart.
        let as_tensors = || match is_ragged && !is_alone {
            true => Err(error!(
                Unsupported,
                "its rows differ in shape, so it can't be changed so beside other columns; select it by itself"
            )),
            false => Ok(None),
        };
        let only_cuts_rows = !is_alone && options.columns.is_none() && changes.only_cuts_rows();
        if is_ragged
            && ((changes_axes && !only_cuts_rows) || (has_names && changes.drops_dim_names()))
        {
            return as_tensors();
        }
        let (table, allowance) = (Arc::clone(&self.table), Arc::clone(&self.allowance));
        let own =
            Column::open(table, allowance, index, field.name(), column_type, fills, self.reading)?;

        let labels = RowLabels::in_field(field, 1, &mut self.reading.warnings)?.of(0)?;
        let metadata = labels.metadata.clone();
        let (lens, row_shape, entry) = if is_ragged {
            (
                Vec::new(),
                Vec::new(),
                Entry {
                    labels: labels.shared(),
                    ..Entry::new(own.column_type.dtype, [rows][..].into())?
                },
            )
        } else {
            let descent = own.learned_descent()?;
            let row_shape = own.row_shape(&descent, None, 0)?;
            let first_axis = field.metadata().get(keys::FIRST_AXIS).map_or("", String::as_str);
            let entry = own.entry(Some((rows, first_axis)), &row_shape, labels)?;
            (descent.lens, row_shape, entry)
        };
        let before = LazyTensor::computed(entry, OnlyHeader);
        let unpacks = self.reading.options.dequantize;
        let unpacked = if unpacks { before.clone().unpacked()? } else { before.clone() };
        let Some((moves, after)) = changes.for_column(unpacked, column.is_chosen)? else {
            return as_tensors();
        };

        let casts = after.dtype() != before.dtype() || after.metadata() != before.metadata();
        let Some(style) =
            self.new_style(field, &own.column_type, [&before, &after], &moves, casts || fills)
        else {
            return as_tensors();
        };
        outcome.cut = moves.is_sliced.then_some(moves.rows);
        let mut layout = None;
        if let Some(style) = style {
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
        Ok(Some(outcome))
    }

    /// The style of the column's new field, unless its own type can stay. It gives `None` if neither will do.
    fn new_style(
        &self,
        field: &Field,
        column_type: &ColumnType,
        [before, after]: [&LazyTensor<'_>; 2],
        moves: &RowChange,
        changes_values: bool,
    ) -> Option<Option<Columns>> {
        // Other tensor types state their dtype a second time, each in its own way.
        let takes_any_dtype = column_type.kind == Kind::Plain
            || field
                .extension_type_name()
                .is_some_and(|name| name.starts_with("arrow.") || name.starts_with("ray."));
        if column_type.has_variable_shape() {
            return (takes_any_dtype || !changes_values).then_some(None);
        }
        let old = before.entry().was_column().map_or(Columns::Tensor, |column| column.style);
        let is_asked = self
            .options
            .columns
            .is_some_and(|style| before.rank() > 1 && (style != old || !takes_any_dtype));
        let is_new = moves.moves() || is_asked || !before.dim_names().eq(after.dim_names());
        let style = self.options.columns.unwrap_or(if after.rank() > MAX_LIST_DEPTH {
            Columns::Tensor
        } else {
            old
        });
        Some((is_new || (changes_values && !takes_any_dtype)).then_some(style))
    }

    /// What the slice takes of the rows, unless that is all. It gives `None` if the columns disagree.
    fn cut_of(&self, outcomes: &[Outcome], rows: usize) -> Result<Option<Option<Cut>>> {
        let mut cuts = outcomes.iter().filter_map(|outcome| outcome.cut);
        if let Some(first) = cuts.next() {
            return Ok(cuts.all(|other| other == first).then_some(first));
        } else if !self.changes.slices() {
            return Ok(Some(None));
        }
        let refused = outcomes.iter().filter(|outcome| outcome.refusal.is_some());
        if matches!(self.scope, Scope::Part { among: None, .. })
            && refused.clone().all(|own| own.field.data_type().is_null())
        {
            return Ok(Some(None));
        }
        // Columns that are no tensors have one axis.
        let plain = LazyTensor::computed(Entry::new(DType::U8, [rows][..].into())?, OnlyHeader);
        Ok(self.changes.row_cut(&plain).filter(|_| refused.count() > 0))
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
        let mut chosen = Vec::from_iter(chosen);
        let has_tensor = chosen.iter().any(|(_, outcome)| outcome.refusal.is_none());
        for (Picked { listed, name, .. }, outcome) in &mut chosen {
            let is_named = self.changes.only.iter().flatten().any(|glob| glob == name);
            let may_be_tensor_elsewhere = listed.field.data_type().is_null()
                || listed.field.metadata().contains_key(UNSUPPORTED);
            let misses_floats = self.changes.casts()
                && types::any_field(&listed.field, |own| own.data_type().is_floating());
            let is_idle = is_named
                || misses_floats
                || !(has_tensor || matches!(self.scope, Scope::Part { .. }));
            if let Some(refusal) =
                outcome.refusal.take().filter(|_| is_idle && !may_be_tensor_elsewhere)
            {
                let refusal = if misses_floats && !is_named {
                    error!(
                        Unsupported,
                        "its floats lie in a map or a list of structs, where no cast reaches; leave it out of the change"
                    )
                } else {
                    refusal
                };
                return Err(refusal.in_member(format_args!("column {}", Quoted(name))));
            }
        }
        Ok(())
    }

    /// The columns under their new names, within their structs. It gives `None` if a new name takes a field out of its
    /// struct, or is there twice.
    fn named(&mut self, picked: &[Picked<'_>], outcomes: Vec<Outcome>) -> Option<Vec<KeptColumn>> {
        let (mut columns, mut names, mut last) = (Vec::new(), HashSet::new(), Vec::<&Field>::new());
        for (Picked { listed, name, .. }, Outcome { mut field, change, .. }) in
            picked.iter().zip(outcomes)
        {
            let mut structs = self
                .head
                .nesting
                .get(listed.field.name())
                .map(fields::chain_of)
                .unwrap_or_default();
            let own = structs.pop();
            field.set_name(own.map_or(listed.field.name(), Field::name));
            field
                .metadata_mut()
                .retain(|key, _| ![STRUCT_COLUMN, TYPE_LEFT_OUT].contains(&key.as_str()));

            let mut renamed = self.pass.renamed(name);
            let path = name.strip_suffix(field.name()).filter(|_| !structs.is_empty());
            if let Some(own) = path.and_then(|path| renamed.as_ref()?.strip_prefix(path)) {
                field.set_name(own);
                renamed = None;
            }
            let inner = structs.iter().map(|own| own.name()).chain([field.name()]).skip(1);
            let inner = Vec::from_iter(inner.cloned());
            let mut field = fields::within(&structs, field);
            if let Some(new) = renamed {
                let below = if structs.is_empty() { "" } else { name.strip_prefix(field.name())? };
                field.set_name(new.strip_suffix(below).filter(|own| !own.is_empty())?);
                field.metadata_mut().remove(keys::NAME);
            }
            let is_renamed_alike =
                columns.last().is_some_and(|last: &KeptColumn| last.field.name() == field.name());
            let shared = last
                .iter()
                .zip(&structs)
                .take_while(|(a, b)| is_renamed_alike && a.name() == b.name());
            let shared_structs = shared.count();
            // The column, and each struct that begins with it, has a dotted name of its own.
            let mut dotted = field.name().clone();
            for level in 0..=inner.len() {
                (level < shared_structs || names.insert(dotted.clone())).then_some(())?;
                dotted.extend(inner.get(level).into_iter().flat_map(|name| [".", name]));
            }
            columns.push(KeptColumn {
                source: listed.index,
                name: listed.field.name().clone(),
                field,
                shared_structs,
                change,
            });
            last = structs;
        }
        Some(columns)
    }

    /// Of an index with a name. It stays in the metadata if it still fits there, and is then taken from the columns.
    fn range_index(&self, columns: &mut Vec<KeptColumn>, cuts_rows: bool) -> Option<RangeIndex> {
        let name = pandas::range_name(self.head.descriptions.get(pandas::KEY)?)?;
        let (source, _) =
            self.head.fields.find(&name).filter(|(source, _)| !self.is_stored(*source))?;
        let Some(place) = columns.iter().position(|column| column.source == source) else {
            return Some(RangeIndex::Goes);
        };
        let is_as_it_was = columns
            .get(place)
            .is_some_and(|column| !column.is_changed() && *column.field.name() == name);
        if self.is_one_file() && is_as_it_was && !cuts_rows && columns.len() > 1 {
            columns.remove(place);
            return Some(RangeIndex::Stays);
        }
        Some(RangeIndex::BecomesColumn)
    }

    fn metadata(
        &mut self,
        columns: &[KeptColumn],
        range_index: Option<RangeIndex>,
        cuts_rows: bool,
    ) -> Metadata {
        let mut fates = HashMap::new();
        let by_source: HashMap<_, _> =
            columns.iter().map(|column| (column.source, column)).collect();
        for (source, old) in self.head.fields.iter().enumerate() {
            let stored_name = old.metadata().get(STRUCT_COLUMN).unwrap_or(old.name());
            let fate = fates.entry(stored_name.clone()).or_insert(Fate {
                name: None,
                has_old_type: true,
                data_type: None,
            });
            match by_source.get(&source) {
                Some(new) => {
                    fate.name = Some(new.field.name().clone());
                    fate.data_type = Some(new.field.data_type().clone());
                    let stored = self.head.nesting.get(old.name()).map_or(old, |flat| &flat.alone);
                    fate.has_old_type &= types::are_alike(stored, &new.field)
                        && new
                            .change
                            .as_ref()
                            .is_none_or(|change| change.cast.is_none() && change.layout.is_none());
                }
                None if range_index == Some(RangeIndex::Stays) && !self.is_stored(source) => {
                    fate.name = Some(stored_name.clone())
                }
                None => fate.has_old_type = false,
            }
        }
        fates.retain(|old, fate| fate.name.as_ref() != Some(old) || !fate.has_old_type);

        let moves_index = cuts_rows && self.head.descriptions.contains_key(pandas::KEY);
        let unnamed = if moves_index { RangeIndex::Goes } else { RangeIndex::Stays };
        let mut metadata =
            descriptions::kept(&self.head.descriptions, &fates, range_index.unwrap_or(unnamed));
        let keeps_index = metadata.contains_key(pandas::KEY) && !cuts_rows && self.is_one_file();
        self.reading.warnings.remove_subjects(WarningKind::InputMetadataLeftOut, |key| {
            metadata.contains_key(key) || (key == pandas::INDEX && keeps_index)
        });
        metadata.extend(self.head.metadata.as_deref().cloned().unwrap_or_default());
        metadata.retain(|key, _| !self.pass.dropped_keys.has(key));
        metadata.extend(self.options.metadata.clone());
        metadata
    }

    fn is_one_file(&self) -> bool {
        Arc::clone(&self.table).holder(0, 0).is_some_and(|holder| holder.name.is_none())
    }

    /// It also holds each column against the limits.
    fn row_bytes(&self, columns: &[KeptColumn]) -> Result<usize> {
        let mut all = 0usize;
        for column in columns.iter().filter(|_| !matches!(self.scope, Scope::Folder)) {
            let checked = self.table.sizes(column.source).and_then(|sizes| {
                self.reading.options.limits.check_tensor(sizes.inflated)?;
                self.allowance
                    .add(sizes.stored, if column.is_changed() { 0 } else { sizes.inflated })?;
                Ok(sizes.inflated.div_ceil(self.table.rows().max(1)))
            });
            let usual = checked.map_err(|error| {
                error.in_member(format_args!("column {}", Quoted(&column.name)))
            })?;
            all = all.saturating_add(types::item_bytes(column.field.data_type()).unwrap_or(usual));
        }
        Ok(all.max(1))
    }
}

/// Stands for the elements of a tensor of which only the header is needed.
struct OnlyHeader;

impl Source for OnlyHeader {
    fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        Err(error!(InvalidArgument, "the tensor is only a header"))
    }
}
