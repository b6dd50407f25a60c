//! Folders whose files, read together, would give wrong rows or tensors.

use std::collections::HashMap;

use super::names::is_partition;
use crate::base::{Error, Quoted, Result, error};
use crate::store::{ListEntry, Location};

/// Each log by the name of its folder, with its format and a way to the table's present rows.
const LOGS: &[(&str, &str, &str)] = &[
    (
        "_delta_log",
        "a Delta table",
        "in Python, polars.scan_delta(path).sink_parquet('out.parquet') exports it",
    ),
    (".hoodie", "a Hudi table", "export it to Parquet with Spark or Daft"),
    (
        "_versions",
        "a Lance dataset",
        "in Python, tensorwire.from_arrow takes lance.dataset(path).to_table()",
    ),
    (
        "_spark_metadata",
        "the output of Spark's streaming",
        "in Spark, spark.read.parquet(path).write.parquet('out') exports it",
    ),
];
const ICEBERG: (&str, &str) = (
    "an Iceberg table",
    "in Python, polars.scan_iceberg(its newest metadata.json).sink_parquet('out.parquet') exports it",
);
const PAIMON: (&str, &str) = ("a Paimon table", "export it to Parquet with Flink or Spark");

pub(super) fn by_its_entries(folder: &Location, entries: &[ListEntry]) -> Result<()> {
    let has = |name: &str| entries.iter().any(|entry| entry.name() == name);
    if let Some((format, way_on)) = log_of(folder, entries)? {
        Err(with_a_log("it is", format, way_on))
    } else if has("dataset_dict.json") {
        let splits = entries.iter().filter(|entry| entry.is_folder());
        let splits =
            Vec::from_iter(splits.map(|entry| Quoted(&entry.name().to_string_lossy()).to_string()));
        Err(error!(
            InvalidArgument,
            "it is a DatasetDict; name the folder of one of its splits: {}",
            splits.join(", ")
        ))
    } else {
        Ok(())
    }
}

/// Refuses a partition, or Iceberg's `data`, of such a table. Its files still have the rows that were deleted.
pub(in crate::io::files) fn part_of_a_table_with_a_log(folder: &Location) -> Result<()> {
    let mut name = folder.real().name();
    for above in folder.folders_above() {
        if name != "data" && !is_partition(&name) {
            break;
        } else if let Some((format, way_on)) = log_of(&above, &above.list_if_allowed()?)? {
            return Err(with_a_log("it is a part of", format, way_on));
        }
        name = above.name();
    }
    Ok(())
}

/// A link such as `latest` would give its rows a second time.
pub(super) fn file_taken_twice(folder: &Location, files: &[Location]) -> Result<()> {
    let (root, mut seen) = (folder.real(), HashMap::new());
    for file in files {
        // In the Hugging Face cache, parts of equal bytes are links to one file outside their folder.
        let end = file.identity().filter(|end| end.starts_with(root.path()));
        let place = end.unwrap_or_else(|| file.parent().real().path().join(file.name()));
        if let Some(first) = seen.insert(place, file) {
            return Err(error!(
                InvalidArgument,
                "{first} and {file} are one file, whose rows would come twice; remove the link, or name a subfolder"
            ));
        }
    }
    Ok(())
}

fn log_of(
    folder: &Location,
    entries: &[ListEntry],
) -> Result<Option<(&'static str, &'static str)>> {
    let has =
        |name: &str| entries.iter().any(|entry| entry.name() == name && entry.version().is_none());
    if let Some((_, format, way_on)) = LOGS.iter().find(|(log, ..)| has(log)) {
        return Ok(Some((format, way_on)));
    } else if ["snapshot", "manifest", "schema"].into_iter().all(has) {
        return Ok(Some(PAIMON));
    } else if !has("metadata") {
        return Ok(None);
    }
    let metadata = folder.child("metadata").list()?.unwrap_or_default();
    let is_iceberg =
        metadata.iter().any(|entry| entry.name().to_string_lossy().contains(".metadata.json"));
    Ok(is_iceberg.then_some(ICEBERG))
}

fn with_a_log(relation: &str, format: &str, way_on: &str) -> Error {
    error!(Unsupported, "{relation} {format}, where only a log tells which rows count; {way_on}")
}
