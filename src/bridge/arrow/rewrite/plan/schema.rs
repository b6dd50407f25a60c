//! The names of the output's columns, their places in structs, and the table's metadata.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_schema::Field;

use super::super::descriptions::{self, Fate, RangeIndex};
use super::super::{KeptColumn, fields};
use super::{Outcome, Picked, Planner};
use crate::base::WarningKind;
use crate::bridge::arrow::read::pandas;
use crate::bridge::arrow::{STRUCT_COLUMN, TYPE_LEFT_OUT, types};
use crate::codec::keys;
use crate::tensor::Metadata;

impl Planner<'_> {
    /// The columns under their new names, within their structs. It gives `None` if a new name takes a field out of its
    /// struct, or is there twice.
    pub(super) fn named(
        &mut self,
        picked: &[Picked<'_>],
        outcomes: Vec<Outcome>,
    ) -> Option<Vec<KeptColumn>> {
        let (mut columns, mut names) = (Vec::<KeptColumn>::new(), HashSet::new());
        let mut last_structs = Vec::<&Field>::new();
        for (Picked { listed, name, .. }, outcome) in picked.iter().zip(outcomes) {
            let Outcome { mut field, change, .. } = outcome;
            let flat = self.head.nesting.get(listed.field.name());
            let depth = flat.map_or(0, |flat| flat.path.len());
            let mut structs = fields::chain(flat.map_or(&listed.field, |flat| &flat.alone), depth);
            field.set_name(structs.pop()?.name());
            field.metadata_mut().retain(|key, _| key != STRUCT_COLUMN && key != TYPE_LEFT_OUT);
            let field = renamed(field, &structs, name, self.pass.renamed(name))?;

            let is_same_column =
                columns.last().is_some_and(|last| last.field.name() == field.name());
            let both = last_structs.iter().zip(&structs);
            let shared_structs =
                both.take_while(|(a, b)| is_same_column && a.name() == b.name()).count();
            // The column, and each struct that begins with it, needs a dotted name of its own.
            let path = Vec::from_iter(
                fields::chain(&field, depth).into_iter().map(|own| own.name().as_str()),
            );
            for level in shared_structs..=depth {
                if !names.insert(path.get(..=level)?.join(".")) {
                    return None;
                }
            }
            let (source, name) = (listed.index, listed.field.name().clone());
            columns.push(KeptColumn { source, name, field, shared_structs, change });
            last_structs = structs;
        }
        Some(columns)
    }

    /// What becomes of a range index of pandas that has a name, and was therefore read as a column. If it can stay a range
    /// in the metadata, it is taken from the columns again.
    pub(super) fn range_index(
        &self,
        columns: &mut Vec<KeptColumn>,
        cuts_rows: bool,
    ) -> Option<RangeIndex> {
        let name = pandas::range_name(self.head.descriptions.get(pandas::KEY)?)?;
        let (source, _) =
            self.head.fields.find(&name).filter(|(source, _)| !self.is_stored(*source))?;
        let Some((place, column)) =
            columns.iter().enumerate().find(|(_, own)| own.source == source)
        else {
            return Some(RangeIndex::Goes);
        };
        let is_as_it_was = !column.is_changed() && *column.field.name() == name && !cuts_rows;
        if is_as_it_was && self.is_one_file() && columns.len() > 1 {
            columns.remove(place);
            return Some(RangeIndex::Stays);
        }
        Some(RangeIndex::BecomesColumn)
    }

    pub(super) fn metadata(
        &mut self,
        columns: &[KeptColumn],
        range_index: Option<RangeIndex>,
        cuts_rows: bool,
    ) -> Metadata {
        let fates = self.fates(columns, range_index == Some(RangeIndex::Stays));
        let moves_index = cuts_rows && self.head.descriptions.contains_key(pandas::KEY);
        let unnamed = if moves_index { RangeIndex::Goes } else { RangeIndex::Stays };
        let mut metadata =
            descriptions::kept(&self.head.descriptions, &fates, range_index.unwrap_or(unnamed));
        // The reader has warned of all descriptions, since tensors have no place for them.
        let keeps_index = metadata.contains_key(pandas::KEY) && !cuts_rows && self.is_one_file();
        self.reading.warnings.remove_subjects(WarningKind::InputMetadataLeftOut, |key| {
            metadata.contains_key(key) || (key == pandas::INDEX && keeps_index)
        });
        metadata.extend(self.head.metadata.as_deref().cloned().unwrap_or_default());
        metadata.retain(|key, _| !self.pass.dropped_keys.has(key));
        metadata.extend(self.options.metadata.clone());
        metadata
    }

    /// The stored columns that don't stay as they are, by their names. All fields of a struct count as one column.
    fn fates(&self, columns: &[KeptColumn], keeps_range: bool) -> HashMap<String, Fate> {
        let mut fates = HashMap::new();
        let by_source =
            HashMap::<_, _>::from_iter(columns.iter().map(|column| (column.source, column)));
        for (source, old) in self.head.fields.iter().enumerate() {
            let stored_name = old.metadata().get(STRUCT_COLUMN).unwrap_or(old.name());
            let fate = fates.entry(stored_name.clone()).or_insert_with(Fate::default);
            match by_source.get(&source) {
                Some(KeptColumn { field, change, .. }) => {
                    fate.name = Some(field.name().clone());
                    fate.data_type = Some(field.data_type().clone());
                    let stored = self.head.nesting.get(old.name()).map_or(old, |flat| &flat.alone);
                    fate.has_new_type |= !types::are_alike(stored, field)
                        || change
                            .as_ref()
                            .is_some_and(|own| own.cast.is_some() || own.layout.is_some());
                }
                None if keeps_range && !self.is_stored(source) => {
                    fate.name = Some(stored_name.clone())
                }
                None => fate.has_new_type = true,
            }
        }
        fates.retain(|old, fate| fate.name.as_ref() != Some(old) || fate.has_new_type);
        fates
    }

    fn is_one_file(&self) -> bool {
        Arc::clone(&self.table).holder(0, 0).is_some_and(|holder| holder.name.is_none())
    }
}

/// The field within its structs, after its dotted name has gone from `old` to `new`. That may change the name of the
/// field or that of its column, but nothing between them.
fn renamed(mut field: Field, structs: &[&Field], old: &str, new: Option<String>) -> Option<Field> {
    let Some(new) = new else { return Some(fields::within(structs, field)) };
    let path = old.strip_suffix(field.name()).filter(|_| !structs.is_empty());
    if let Some(own) = path.and_then(|path| new.strip_prefix(path)) {
        field.set_name(own);
        return Some(fields::within(structs, field));
    }
    let mut column = fields::within(structs, field);
    let below = if structs.is_empty() { "" } else { old.strip_prefix(column.name())? };
    column.set_name(new.strip_suffix(below).filter(|own| !own.is_empty())?);
    column.metadata_mut().remove(keys::NAME);
    Some(column)
}
