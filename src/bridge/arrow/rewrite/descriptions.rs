//! What pandas, datasets, Spark and others say of a table's columns in its metadata. Their readers trust that, so it
//! must follow the columns or go.

use std::collections::{BTreeMap, HashMap};

use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::bridge::arrow::read::pandas;
use crate::tensor::Metadata;

/// A tree of JSON takes many times the bytes of its text.
const MAX_PARSED_BYTES: usize = 16 << 20;
/// These have the whole schema, in a form that we can't search for a name.
const OPAQUE_KEYS: [&str; 2] = ["r", "lance:schema"];

/// What becomes of a stored column that doesn't stay as it is.
pub(super) struct Fate {
    /// It has none if it is left out.
    pub name: Option<String>,
    pub has_old_type: bool,
}

/// What becomes of an index that pandas keeps only as a range in the metadata.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RangeIndex {
    Stays,
    BecomesColumn,
    Goes,
}

/// The entries that hold for the output. `fates` are by the columns' old names.
pub(super) fn kept(all: &Metadata, fates: &HashMap<String, Fate>, range: RangeIndex) -> Metadata {
    let is_named_in = |text: &str| fates.keys().any(|name| text.contains(&json!(name).to_string()));
    let kept = |key: &str, text: &String| match key {
        _ if fates.is_empty() && range == RangeIndex::Stays => Some(text.clone()),
        _ if text.len() > MAX_PARSED_BYTES => None,
        pandas::KEY => for_pandas(text, fates, range),
        "huggingface" => for_datasets(text, fates),
        _ => (!is_named_in(text) && !OPAQUE_KEYS.contains(&key)).then(|| text.clone()),
    };
    all.iter().filter_map(|(key, text)| Some((key.clone(), kept(key, text)?))).collect()
}

fn for_pandas(text: &str, fates: &HashMap<String, Fate>, range: RangeIndex) -> Option<String> {
    let mut all: Value = serde_json::from_str(text).ok()?;
    let mut added = Vec::new();
    all.get_mut("index_columns")?.as_array_mut()?.retain_mut(|index| {
        if let Some(name) = index.get("name").and_then(Value::as_str).map(String::from) {
            if range != RangeIndex::BecomesColumn {
                return range == RangeIndex::Stays;
            }
            added.push(json!({"name": name, "field_name": name, "pandas_type": "int64", "numpy_type": "int64", "metadata": null}));
            *index = name.into();
        }
        let Some(fate) = index.as_str().and_then(|name| fates.get(name)) else { return true };
        *index = json!(fate.name);
        fate.name.is_some()
    });
    let columns = all.get_mut("columns")?.as_array_mut()?;
    columns.append(&mut added);
    columns.retain_mut(|column| {
        let Some(column) = column.as_object_mut() else { return true };
        let old = column.get("field_name").or(column.get("name")).and_then(Value::as_str);
        let Some(fate) = old.and_then(|name| fates.get(name)) else { return true };
        if fate.name.as_deref() != old {
            column.extend(["name", "field_name"].map(|key| (key.into(), json!(fate.name))));
        }
        // With these, pandas goes by the column's own type.
        if !fate.has_old_type {
            column.extend(["pandas_type", "numpy_type"].map(|key| (key.into(), json!("object"))));
        }
        fate.name.is_some()
    });
    Some(all.to_string())
}

/// The library infers the feature of a column that has none.
fn for_datasets(text: &str, fates: &HashMap<String, Fate>) -> Option<String> {
    edited(text, &["info", "features"], &|features| {
        let follow = |(name, feature)| match fates.get(&name) {
            Some(fate) => Some((fate.name.clone().filter(|_| fate.has_old_type)?, feature)),
            None => Some((name, feature)),
        };
        *features = std::mem::take(features).into_iter().filter_map(follow).collect();
    })
}

/// A `dataset_info.json` without its features, which would undo a cast. The files of rows have them too.
pub(crate) fn without_features(text: &str) -> Option<String> {
    edited(text, &[], &|info| _ = info.remove("features"))
}

/// The values keep their text, and so the order of their keys.
type Object = BTreeMap<String, Box<RawValue>>;

fn edited(text: &str, path: &[&str], edit: &dyn Fn(&mut Object)) -> Option<String> {
    let mut object: Object = serde_json::from_str(text).ok()?;
    match path.split_first() {
        Some((key, rest)) => {
            let inner = object.get_mut(*key)?;
            *inner = RawValue::from_string(edited(inner.get(), rest, edit)?).ok()?;
        }
        None => edit(&mut object),
    }
    serde_json::to_string(&object).ok()
}
