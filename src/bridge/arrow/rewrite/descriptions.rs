//! What pandas, datasets, Spark and others say of a table's columns in its metadata. Their readers trust that, so it
//! must follow the columns or go.

use std::collections::{BTreeMap, HashMap, HashSet};

use arrow_schema::DataType;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::bridge::arrow::read::pandas;
use crate::tensor::Metadata;

/// A tree of JSON takes many times the bytes of its text.
const MAX_PARSED_BYTES: usize = 16 << 20;
/// These have the whole schema, in a form that we can't search for a name.
const OPAQUE_KEYS: [&str; 3] = ["r", "lance:schema", "ARROW:schema"];

/// What becomes of a stored column that doesn't stay as it is.
#[derive(Default)]
pub(super) struct Fate {
    /// Its new name, or `None` if it is left out.
    pub name: Option<String>,
    pub has_new_type: bool,
    pub data_type: Option<DataType>,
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
    // A text is searched in one pass, by splitting it at its quotes. So of a name with a quote, only the start is sought.
    let quoted = |name| json!(name).to_string().split('"').nth(1).map(String::from);
    let names: HashSet<String> = fates.keys().filter_map(quoted).collect();
    let is_named_in = |text: &str| text.split('"').any(|between| names.contains(between));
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
        if index.is_object() && range != RangeIndex::BecomesColumn {
            return range == RangeIndex::Stays;
        } else if let Some(name) = index.is_object().then(|| pandas::range_name(text)).flatten() {
            added.push(json!({
                "name": name, "field_name": name, "metadata": null,
                "pandas_type": "int64", "numpy_type": "int64",
            }));
            *index = name.into();
        }
        let Some(fate) = index.as_str().and_then(|name| fates.get(name)) else { return true };
        *index = json!(fate.name);
        fate.name.is_some()
    });
    // pandas parses the names of columns back into numbers or tuples if this says so, which would fail on a new name.
    let is_renamed =
        |(old, fate): (&String, &Fate)| fate.name.as_ref().is_some_and(|new| new != old);
    let labels = all.get_mut("column_indexes").and_then(Value::as_array_mut);
    if let Some(levels) = labels.filter(|_| fates.iter().any(is_renamed)) {
        let is_one = levels.len() == 1;
        levels
            .retain(|level| is_one && level.get("pandas_type").is_some_and(|own| own == "unicode"));
    }
    let columns = all.get_mut("columns")?.as_array_mut()?;
    columns.append(&mut added);
    columns.retain_mut(|column| {
        let Some(column) = column.as_object_mut() else { return true };
        let old = column.get("field_name").or(column.get("name")).and_then(Value::as_str);
        let Some(fate) = old.and_then(|name| fates.get(name)) else { return true };
        if fate.name.as_deref() != old {
            column.extend(["name", "field_name"].map(|key| (key.into(), json!(fate.name))));
        }
        if fate.has_new_type {
            let old = column.get("numpy_type").and_then(Value::as_str).unwrap_or_default();
            let new = numpy_type(old, fate.data_type.as_ref());
            column.extend([
                ("pandas_type".into(), json!("object")),
                ("numpy_type".into(), json!(new)),
            ]);
        }
        fate.name.is_some()
    });
    Some(all.to_string())
}

/// The dtype that pandas is to give a column whose type has changed. Its nullable dtypes have the names of Arrow's types,
/// and `object` lets it choose by itself.
fn numpy_type(old: &str, new: Option<&DataType>) -> String {
    let is_nullable =
        old.starts_with(char::is_uppercase) || old == "boolean" || old.ends_with("[pyarrow]");
    match new.filter(|_| is_nullable) {
        Some(new) if new.is_integer() || matches!(new, DataType::Float32 | DataType::Float64) => {
            new.to_string()
        }
        _ => "object".into(),
    }
}

/// The feature of a column whose type has changed is left out, since `datasets` then infers it.
fn for_datasets(text: &str, fates: &HashMap<String, Fate>) -> Option<String> {
    edited(text, &["info", "features"], &|features| {
        let follow = |(name, feature)| match fates.get(&name) {
            Some(fate) => Some((fate.name.clone().filter(|_| !fate.has_new_type)?, feature)),
            None => Some((name, feature)),
        };
        *features = std::mem::take(features).into_iter().filter_map(follow).collect();
    })
}

/// The new text of `dataset_info.json` or `state.json`, which `datasets` saves beside the rows, for a changed copy of those.
/// It gives `None` for a file of that name that is something else.
pub(crate) fn for_saved_dataset(file: &str, text: &str, keeps_names: bool) -> Option<String> {
    if file == "dataset_info.json" {
        // The old features would undo a cast. The files of rows have the new ones.
        return edited(text, &[], &|info| _ = info.remove("features"));
    }
    // With the old fingerprint, the library would take results that it has cached for the input.
    let stale: &[_] =
        if keeps_names { &["_fingerprint"] } else { &["_fingerprint", "_format_columns"] };
    let state = edited(text, &[], &|state| {
        for (_, value) in state.iter_mut().filter(|(key, _)| stale.contains(&key.as_str())) {
            *value = RawValue::NULL.to_owned();
        }
    });
    state.filter(|_| text.contains("\"_fingerprint\""))
}

/// The values keep their text, and so the order of their keys.
type Object = BTreeMap<String, Box<RawValue>>;

/// The JSON with the object at this path edited.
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
