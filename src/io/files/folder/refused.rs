//! Folders whose files, read together, would give wrong rows or tensors.

use std::collections::BTreeSet;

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
const SPLITS: &[&str] = &["train", "test", "validation", "valid", "dev"];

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
    } else if has(".metadata")
        && entries.iter().any(|entry| entry.name().to_string_lossy().ends_with(".distcp"))
    {
        Err(error!(
            Unsupported,
            "it is a checkpoint of torch.distributed, whose files hold pieces of tensors; \
             python -m torch.distributed.checkpoint.format_utils dcp_to_torch joins them"
        ))
    } else {
        Ok(())
    }
}

/// A partition, or Iceberg's `data`, has its table's deleted rows too.
pub(super) fn part_of_a_table_with_a_log(folder: &Location) -> Result<()> {
    let mut folder = folder.at(folder.identity().unwrap_or_else(|| folder.path().into()));
    while folder.name() == "data" || folder.name().contains('=') {
        folder = folder.parent();
        if let Some((format, way_on)) = log_of(&folder, &folder.list_if_allowed()?)? {
            return Err(with_a_log("it is a part of", format, way_on));
        }
    }
    Ok(())
}

/// The hub keeps a dataset's splits side by side, as `train-00000-of-00002.parquet` and so on.
pub(super) fn splits(files: &[Location]) -> Result<()> {
    let split_of = |file: &Location| {
        let name = file.name();
        let (stem, rest) = name.split_once('-')?;
        SPLITS.iter().copied().find(|split| *split == stem && rest.contains("-of-"))
    };
    let splits = Vec::from_iter(files.iter().filter_map(split_of).collect::<BTreeSet<_>>());
    match splits.as_slice() {
        [first, _, ..] => Err(error!(
            InvalidArgument,
            "it has the splits {}; name the files of one, as in {first}-*, and join those",
            splits.join(" and ")
        )),
        _ => Ok(()),
    }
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
