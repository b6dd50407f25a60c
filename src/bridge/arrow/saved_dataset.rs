//! A folder of the `datasets` library. Beside its rows lie its other splits, and what `map` and `filter` have cached.

use serde_json::Value;

use crate::base::{Limits, Quoted, Result, error, to_usize};
use crate::codec::{SavedFolder, Shards};
use crate::store::Location;

const STATE: &str = "state.json";
const INFO: &str = "dataset_info.json";

pub(super) const SHARDS: Shards = Shards { saved_folder, ..Shards::DEFAULTS };

fn saved_folder(
    folder: &Location,
    names: &[String],
    limits: &Limits,
) -> Result<Option<SavedFolder>> {
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    let (caches, mut rows): (Vec<_>, Vec<_>) = names
        .iter()
        .filter(|name| name.ends_with(".arrow"))
        .partition(|name| name.starts_with("cache-"));
    if rows.is_empty() && caches.is_empty() {
        return Ok(None);
    }
    let listed = has(STATE).then(|| json(folder, STATE, limits).map(|state| listed_files(&state)));
    let inputs = match (listed, has(INFO)) {
        (Some(Ok(Some(listed))), _) => {
            let state = folder.child(STATE);
            listed.iter().map(|name| state.sibling(name)).collect::<Result<_>>()?
        }
        (Some(Err(error)), has_info) if has_info || error.is_failed_work() => {
            return Err(error);
        }
        (Some(_), true) => return Err(error!(Malformed, "{STATE} lists no files")),
        // The library's own cache has no state.
        (None, true) => {
            refuse_splits(&json(folder, INFO, limits)?)?;
            rows.sort();
            rows.iter().map(|name| folder.child(name)).collect()
        }
        (_, false) => return Ok(None),
    };
    Ok(Some(SavedFolder {
        inputs,
        accounted: caches.iter().map(|name| folder.child(name)).collect(),
    }))
}

fn listed_files(state: &Value) -> Option<Vec<String>> {
    let files = state.get("_data_files")?.as_array()?;
    files.iter().map(|file| Some(file.get("filename")?.as_str()?.into())).collect()
}

fn refuse_splits(info: &Value) -> Result<()> {
    let splits = info.get("splits").and_then(Value::as_object);
    let names = Vec::from_iter(
        splits.iter().flat_map(|all| all.keys()).map(|name| Quoted(name).to_string()),
    );
    if names.len() > 1 {
        return Err(error!(
            InvalidArgument,
            "it has the splits {}; name the files of one",
            names.join(" and ")
        ));
    }
    Ok(())
}

fn json(folder: &Location, name: &str, limits: &Limits) -> Result<Value> {
    let text = folder.child(name).open()?;
    limits.check_header(to_usize(text.len()))?;
    serde_json::from_slice(crate::base::without_bom(text.load()?.bytes()))
        .map_err(|cause| error!(Malformed, "{name} is wrong: {cause}"))
}
