//! What the parts of a folder say of their columns together.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{FieldRef, Fields};

use super::column_type::ColumnType;
use super::labels::is_container_key;
use super::{TableHead, pandas};
use crate::base::{Quoted, Result, WarningKind, Warnings, error};
use crate::bridge::arrow::{UNSUPPORTED, types};
use crate::codec::{Reading, keys};
use crate::tensor::meaning::MEANING_KEYS;
use crate::tensor::{Metadata, RESERVED_PREFIX};

/// The keys that say what a column's axes are. A part may lack them, since some programs drop our keys.
const AXIS_KEYS: [&str; 2] = [keys::DIM_NAMES, keys::FIRST_AXIS];

/// Where a part has a column.
#[derive(Clone, Copy)]
pub(super) enum Place {
    /// It is the part's column of this number.
    Stored(u32),
    /// It is in the name of a folder above the part.
    Partition,
}

/// What the parts with rows have shown so far.
#[derive(Default)]
pub(super) struct Survey {
    pub columns: Vec<SurveyedColumn>,
    indexes: HashMap<String, usize>,
    parts: usize,
    /// The entries that all of them have.
    pub metadata: Option<Metadata>,
    pub descriptions: Option<Metadata>,
}

pub(super) struct SurveyedColumn {
    field: FieldRef,
    /// The part that gave the field.
    file: Arc<str>,
    /// Its place in each part, from the first and up to one that lacks it.
    pub places: Vec<Place>,
    is_stored_in_all: bool,
    /// The number of the last part that has it.
    last_part: Option<usize>,
    misfit: Option<String>,
    /// The keys of its metadata that the parts don't agree on.
    disputed: BTreeSet<String>,
}

impl Survey {
    /// Adds the next part, and tells whether all so far store a column in common.
    pub fn add(
        &mut self,
        stored: &Fields,
        partitions: impl Iterator<Item = FieldRef>,
        file: &Arc<str>,
        reading: &Reading,
    ) -> Result<bool> {
        let stored = stored.iter().cloned().zip((0..).map(Place::Stored));
        let mut has_common = false;
        for (field, place) in stored.chain(partitions.map(|field| (field, Place::Partition))) {
            let (part, is_stored) = (self.parts, matches!(place, Place::Stored(_)));
            let Some(column) = self.column(&field, file) else { continue };
            if column.last_part.replace(part) == Some(part) {
                if is_stored {
                    let why = "two columns have one name, so it can't be a part of a table";
                    return Err(error!(Unsupported, "{why}"));
                }
                // A column that is stored as well as in a folder's name has its own type there.
                continue;
            }
            if column.places.len() == part {
                column.places.push(place);
                column.is_stored_in_all &= is_stored;
                has_common |= column.is_stored_in_all;
            }
            column.add(field, file, reading.options.ignore_extensions);
        }
        self.parts += 1;
        Ok(has_common)
    }

    pub fn add_metadata(&mut self, head: &TableHead, warnings: &mut Warnings) {
        // What pandas says of each part differs only in the range of its rows.
        let described = self.descriptions.get_or_insert_with(|| head.descriptions.clone());
        described
            .retain(|key, value| key == pandas::KEY || head.descriptions.get(key) == Some(value));

        let none = Metadata::new();
        let own = head.metadata.as_deref().unwrap_or(&none);
        let agreed = self.metadata.get_or_insert_with(|| own.clone());
        let differing =
            agreed.keys().chain(own.keys()).filter(|key| agreed.get(*key) != own.get(*key));
        warnings.add_about(WarningKind::InputMetadataLeftOut, differing);
        agreed.retain(|key, value| own.get(key) == Some(value));
    }

    /// The column of this field's name, which may be new.
    fn column(&mut self, field: &FieldRef, file: &Arc<str>) -> Option<&mut SurveyedColumn> {
        if let Some(index) = self.indexes.get(field.name()) {
            return self.columns.get_mut(*index);
        }
        self.indexes.insert(field.name().clone(), self.columns.len());
        self.columns.push(SurveyedColumn {
            field: Arc::clone(field),
            file: Arc::clone(file),
            places: Vec::new(),
            is_stored_in_all: true,
            last_part: None,
            misfit: None,
            disputed: BTreeSet::new(),
        });
        self.columns.last_mut()
    }
}

/// A writer gives this type to a column that has only nulls in its part.
fn is_all_null(field: &FieldRef) -> bool {
    field.data_type().is_null() && !field.metadata().contains_key(UNSUPPORTED)
}

fn nullable(field: &FieldRef) -> FieldRef {
    Arc::new(types::with_nullable_children(field).with_nullable(true))
}

/// Whether a field allows a null anywhere that another doesn't.
fn has_more_nulls(field: &FieldRef, other: &FieldRef) -> bool {
    let mut children =
        types::children(field.data_type()).into_iter().zip(types::children(other.data_type()));
    (field.is_nullable() && !other.is_nullable())
        || children.any(|(own, other)| has_more_nulls(own, other))
}

/// Whether two fields of one storage type mean the same by it, at every depth.
fn have_same_extensions(a: &FieldRef, b: &FieldRef) -> bool {
    let mut children =
        types::children(a.data_type()).into_iter().zip(types::children(b.data_type()));
    let keys = [EXTENSION_TYPE_NAME_KEY, EXTENSION_TYPE_METADATA_KEY, UNSUPPORTED];
    keys.iter().all(|key| a.metadata().get(key) == b.metadata().get(key))
        && children.all(|(a, b)| have_same_extensions(a, b))
}

impl SurveyedColumn {
    fn add(&mut self, field: FieldRef, file: &Arc<str>, ignore_extensions: bool) {
        if is_all_null(&self.field) {
            (self.field, self.file) = (nullable(&field), Arc::clone(file));
            return;
        } else if field == self.field || self.misfit.is_some() {
            return;
        }
        if is_all_null(&field) || has_more_nulls(&field, &self.field) {
            self.field = nullable(&self.field);
        }
        if is_all_null(&field) {
            return;
        }
        let type_of = |field| ColumnType::of(field, ignore_extensions, &mut Warnings::default());
        match (type_of(&self.field), type_of(&field)) {
            (Ok(first), Ok(own)) if own.is_like(&first) => self.add_metadata(&field, file),
            (Err(_), Err(_)) if types::are_alike(&field, &self.field) => {
                self.add_metadata(&field, file);
                if !have_same_extensions(&field, &self.field) {
                    self.misfit =
                        Some(format!("{} and {file} differ in its extension type", self.file));
                }
            }
            _ => {
                let (first, own) = (self.field.data_type(), field.data_type());
                self.misfit = Some(format!(
                    "its type in {}, {first}, is not like that in {file}, {own}",
                    self.file
                ));
            }
        }
    }

    fn add_metadata(&mut self, field: &FieldRef, file: &str) {
        let before = Arc::clone(&self.field);
        let (known, own) = (before.metadata(), field.metadata());
        for (key, value) in known.iter().chain(own.iter()) {
            let in_both = known.contains_key(key) && own.contains_key(key);
            if known.get(key) == own.get(key) || is_container_key(key) {
                continue;
            } else if MEANING_KEYS.contains(&key.as_str())
                || (AXIS_KEYS.contains(&key.as_str()) && in_both)
            {
                self.misfit = Some(format!("{} and {file} differ in {}", self.file, Quoted(key)));
            } else if !key.starts_with(RESERVED_PREFIX) {
                self.disputed.insert(key.clone());
            } else if !known.contains_key(key) {
                self.field = Arc::new(types::with_key(&self.field, key, value));
            }
        }
    }

    /// A column that the parts can't give together is an error only if it is selected. `lacking` is the
    /// first part that doesn't have it.
    pub fn field(&self, lacking: Option<&str>, warnings: &mut Warnings) -> FieldRef {
        let lacking = lacking.map(|part| {
            format!(
                "{part} lacks the column {}, which {} has",
                Quoted(self.field.name()),
                self.file
            )
        });
        if let Some(why) = lacking.as_ref().or(self.misfit.as_ref()) {
            return Arc::new(types::with_key(&self.field, UNSUPPORTED, why));
        }
        warnings.add_about(WarningKind::MetadataLeftOut, &self.disputed);
        let agreed = self.field.metadata().iter().filter(|(key, _)| !self.disputed.contains(*key));
        let agreed: Metadata = agreed.map(|(key, value)| (key.clone(), value.clone())).collect();
        Arc::new(self.field.as_ref().clone().with_metadata(agreed))
    }
}
