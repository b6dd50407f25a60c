//! What a schema says of the whole table: the file's metadata, and which columns are tensors.

use std::sync::Arc;

use arrow_schema::{Field, Fields};

use super::labels::own_name;
use crate::base::{WarningKind, Warnings};
use crate::bridge::arrow::extension::{FIXED_SHAPE, VARIABLE_SHAPE};
use crate::bridge::arrow::{METADATA_COLUMN, NAME_COLUMN, STRUCT_COLUMN, types};
use crate::codec::{Member, keys};
use crate::dtype::DType;
use crate::tensor::{Metadata, metadata_of};

/// The starts of keys that describe the columns as their writer saw them.
const DESCRIPTIVE_KEYS: &[&str] = &[
    "ARROW:",
    "org.apache.spark.",
    "lance:",
    "lance-",
    "iceberg.",
    "parquet.avro.",
    "writer.model.",
];
const DESCRIPTIVE_NAMES: &[&str] =
    &["pandas", "huggingface", "geo", "r", "content_defined_chunking"];

/// The file's own metadata, and its descriptions of the columns.
pub(super) fn file_metadata<'m>(
    entries: impl Iterator<Item = (&'m String, &'m String)>,
    warnings: &mut Warnings,
) -> (Option<Arc<Metadata>>, Metadata) {
    let (descriptive, own): (Vec<_>, Vec<_>) = entries.partition(|(key, _)| {
        DESCRIPTIVE_NAMES.contains(&key.as_str())
            || DESCRIPTIVE_KEYS.iter().any(|start| key.starts_with(start))
    });
    warnings.add_about(WarningKind::InputMetadataLeftOut, descriptive.iter().map(|(key, _)| key));
    let descriptions = descriptive.into_iter().map(|(key, value)| (key.clone(), value.clone()));
    (metadata_of(own.into_iter()), descriptions.collect())
}

/// A column that selectors see.
pub(in crate::bridge::arrow) struct Listed {
    pub index: usize,
    pub field: Arc<Field>,
    pub member: Member,
    /// The columns of its rows' names, and of their metadata.
    pub label_columns: [Option<usize>; 2],
}

/// A column of labels belongs to the tensors before it, or else to the first that follow.
pub(in crate::bridge::arrow) fn listed(fields: &Fields) -> Vec<Listed> {
    let kind_of_label = |field: &Field| {
        let is_text = types::dtype_of(field.data_type()).ok() == Some(DType::String);
        [NAME_COLUMN, METADATA_COLUMN].iter().position(|name| is_text && field.name() == name)
    };
    let has_rows = |field: &Field| {
        field.metadata().contains_key(keys::ROWS)
            || field.extension_type_name() == Some(VARIABLE_SHAPE)
    };
    // polars drops our keys, and keeps the extension.
    let any_has_rows = fields.iter().any(|field| has_rows(field));
    let can_own = |field: &Field| {
        if any_has_rows {
            has_rows(field)
        } else {
            field.extension_type_name() == Some(FIXED_SHAPE)
        }
    };
    let mut owner = fields.iter().position(|field| can_own(field));
    let (mut listed, mut labels) = (Vec::new(), Vec::new());
    for (index, field) in fields.iter().enumerate() {
        if let (Some(kind), Some(owner)) = (kind_of_label(field), owner) {
            labels.push((owner, kind, index));
            continue;
        }
        owner = if can_own(field) { Some(index) } else { owner };
        let name = own_name(field).unwrap_or_else(|_| Some(field.name().clone()));
        let member = Member {
            column: Some(
                field.metadata().get(STRUCT_COLUMN).unwrap_or(field.name()).as_str().into(),
            ),
            ..Member::tensor(name.as_deref())
        };
        listed.push(Listed { index, field: Arc::clone(field), member, label_columns: [None; 2] });
    }
    for (owner, kind, index) in labels {
        let place = listed.partition_point(|column| column.index < owner);
        if let Some(slot) =
            listed.get_mut(place).and_then(|column| column.label_columns.get_mut(kind))
        {
            *slot = Some(index);
        }
    }
    listed
}
