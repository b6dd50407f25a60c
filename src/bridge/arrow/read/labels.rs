//! The names and metadata of a column's tensors: in its field, or in columns of their own.

use std::sync::Arc;

use arrow_schema::Field;

use super::rows::RowReader;
use crate::base::{Result, Warnings};
use crate::bridge::arrow::{EXTENSION_PREFIX, METADATA_COLUMN};
use crate::codec::keys;
use crate::tensor::elements::Elements;
use crate::tensor::{Labels, Metadata};

pub(in crate::bridge::arrow) struct RowLabels {
    /// One for each tensor, or one for all.
    by_position: Vec<Labels>,
    pub(super) names: Option<RowReader>,
    pub(super) metadata: Option<RowReader>,
}

/// The name that a field gives its tensors.
pub(in crate::bridge::arrow) fn own_name(field: &Field) -> Result<Option<String>> {
    keys::name_from_json(field.metadata().get(keys::NAME), field.name())
}

impl RowLabels {
    pub fn in_field(field: &Field, tensors: usize, warnings: &mut Warnings) -> Result<Self> {
        let mut shared = Labels::default();
        shared.set_name(own_name(field)?.as_deref());
        shared.set_metadata(field.metadata().iter().filter(|(key, _)| !is_container_key(key)));
        let stored = field.metadata().get(keys::LABELS).map(|json| serde_json::from_str(json));
        let stored: Option<Vec<(Option<String>, Metadata)>> =
            keys::parsed(keys::LABELS, stored.transpose())?;
        let by_position = match stored {
            Some(each) if each.len() == tensors => {
                // One name is the column's, which the user may have changed.
                let has_one_name =
                    each.iter().all(|(name, _)| Some(name) == each.first().map(|(first, _)| first));
                let labelled = |(name, metadata): &(Option<String>, Metadata)| {
                    let mut labels = shared.clone();
                    labels.set_metadata(metadata.iter());
                    if !has_one_name {
                        labels.set_name(name.as_deref());
                    }
                    labels
                };
                each.iter().map(labelled).collect()
            }
            // Rows were added or dropped, and the list says nothing of those that are left.
            stale => {
                stale.inspect(|_| keys::note_stale(keys::LABELS, warnings));
                vec![shared]
            }
        };
        Ok(Self { by_position, names: None, metadata: None })
    }

    pub fn name(&self, row: usize) -> Result<Option<Arc<str>>> {
        Ok(match &self.names {
            Some(names) => Some(text(names, row)?).filter(|name| !name.is_empty()).map(Arc::from),
            None => self.at(row).and_then(|labels| labels.name.clone()),
        })
    }

    pub fn of(&self, row: usize) -> Result<Labels> {
        let mut labels =
            Labels { name: self.name(row)?, ..self.at(row).cloned().unwrap_or_default() };
        if let Some(column) = &self.metadata {
            let own: Metadata =
                keys::parsed(METADATA_COLUMN, serde_json::from_str(&text(column, row)?))?;
            labels.set_metadata(own.iter());
        }
        Ok(labels)
    }

    fn at(&self, row: usize) -> Option<&Labels> {
        self.by_position.get(row).or(self.by_position.first())
    }
}

/// Whether a key of a field's metadata belongs to Arrow or Parquet, and not to the tensors.
pub(in crate::bridge::arrow) fn is_container_key(key: &str) -> bool {
    key.starts_with(EXTENSION_PREFIX) || key == "PARQUET:field_id"
}

fn text(reader: &RowReader, row: usize) -> Result<String> {
    let read = reader.read(row).and_then(|(_, leaf)| {
        reader.column.expansion.limits.check_header(leaf.byte_len())?;
        reader.column.count(row..row + 1, leaf.byte_len())?;
        leaf.elements(|_| vec![row])
    });
    Ok(match read.map_err(|error| reader.column.locate(error))? {
        Elements::Variable(elements) => elements.strings()?.concat(),
        _ => String::new(),
    })
}
