//! Writes a checkpoint, as one file or as shards with an index, in the place of the last of its name.

use std::collections::BTreeSet;
use std::io::Write;

use serde_json::{Map, Value, json};

use super::write::{file_metadata, write_file};
use super::{EXTENSION, METADATA, NAMING};
use crate::base::{EncodeOptions, Limits, Quoted, Result, error};
use crate::bridge::packed::packed_len;
use crate::bridge::shards::index::listed;
use crate::codec::{Output, names};
use crate::lazy::LazyTensor;
use crate::store::{Location, Transaction};
use crate::tensor::Outgoing;

const INDEX_SUFFIX: &str = ".safetensors.index.json";

pub(super) fn write<'a>(
    tensors: &[LazyTensor<'a>],
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    let tensors = names::without_duplicates(tensors, options, &mut out.warnings)?;
    let metadata = file_metadata(&tensors, options, &mut out.warnings);
    let names = names::distinct(&tensors, &[METADATA]);
    let counts = split(&tensors, options.max_shard_size.unwrap_or(u64::MAX));
    let transaction = match out.transaction.take() {
        Some(transaction) if counts.len() > 1 => transaction,
        transaction => {
            transaction
                .map_or(Ok(()), |transaction| retire_shards(transaction, &[], &options.limits))?;
            return write_file(&tensors, &names, &metadata, options, out);
        }
    };

    let plain = transaction.location().exact_name()?;
    let stem = stem_of(&plain);
    let index = format!("{stem}{INDEX_SUFFIX}");
    let files: Vec<String> = (1..=counts.len())
        .map(|shard| format!("{stem}-{shard:05}-of-{:05}{EXTENSION}", counts.len()))
        .collect();
    retire_shards(transaction, &files, &options.limits)?;
    transaction.discard_named_file();
    // Someone who may only add objects to a bucket can still write new shards.
    if transaction.location().exists()? {
        transaction.remove_after_commit(&plain);
    }
    let old_index = transaction.location().with_name(&index);
    let replaced = old_shard(&old_index, &options.limits).unwrap_or_else(|| plain.clone());

    let (mut weight_map, mut scratch) = (Map::new(), Vec::new());
    let mut rest = (tensors.as_slice(), names.as_slice());
    for (file, count) in files.iter().zip(counts) {
        let ((tensors, later_tensors), (names, later_names)) =
            (rest.0.split_at(count), rest.1.split_at(count));
        rest = (later_tensors, later_names);
        weight_map.extend(names.iter().map(|name| (name.clone(), json!(file))));
        transaction.write_sibling(file, &replaced, |shard| {
            let mut buffered = std::io::BufWriter::new(shard);
            write_file(
                tensors,
                names,
                &metadata,
                options,
                &mut Output::to_writer(&mut buffered, &mut scratch),
            )?;
            Ok(buffered.flush()?)
        })?;
    }
    let mut about: Map<_, _> =
        metadata.into_iter().map(|(key, value)| (key, Value::from(value))).collect();
    about.insert(
        "total_size".into(),
        tensors.iter().map(stored_len).fold(0, u64::saturating_add).into(),
    );
    let text = format!("{:#}\n", json!({"metadata": about, "weight_map": weight_map}));
    let replaced = if old_index.exists()? { &index } else { &replaced };
    transaction.write_sibling(&index, replaced, |file| Ok(file.write_all(text.as_bytes())?))
}

/// A shard of the checkpoint that has this index, if there is one.
fn old_shard(index: &Location, limits: &Limits) -> Option<String> {
    listed(index, limits)
        .ok()?
        .into_iter()
        .find(|name| !name.contains(['/', '\\']) && index.with_name(name).exists().unwrap_or(false))
}

/// `model.small` keeps all its name, so that it can't be taken for `model.large`.
fn stem_of(name: &str) -> &str {
    name.strip_suffix(EXTENSION).unwrap_or(name)
}

fn stored_len(tensor: &LazyTensor<'_>) -> u64 {
    packed_len(tensor.entry()) as u64
}

/// The number of tensors in each shard.
fn split(tensors: &[LazyTensor<'_>], max_bytes: u64) -> Vec<usize> {
    let (mut counts, mut filled) = (Vec::new(), 0u64);
    for bytes in tensors.iter().map(stored_len) {
        filled = filled.saturating_add(bytes);
        match counts.last_mut() {
            Some(count) if filled <= max_bytes => *count += 1,
            _ => {
                counts.push(1);
                filled = bytes;
            }
        }
    }
    counts
}

/// Has the commit remove what the old index of this name lists, and refuses to touch or to leave any
/// other shard of this name. `new_files` is empty if the result is one plain file.
fn retire_shards(
    transaction: &mut Transaction,
    new_files: &[String],
    limits: &Limits,
) -> Result<()> {
    let output = transaction.location().clone();
    let Ok(plain) = &output.exact_name() else { return Ok(()) };
    let index = format!("{}{INDEX_SUFFIX}", stem_of(plain));
    // Listing the folder for each plain file would make a folder of many slow to fill.
    if new_files.is_empty() && !output.with_name(&index).exists()? {
        return Ok(());
    }
    // A damaged index lists nothing.
    let listed_by = |index: &str| listed(&output.with_name(index), limits).unwrap_or_default();
    let (beside, old) = (output.names_beside()?, listed_by(&index));
    let other_indexes = beside.iter().filter(|name| NAMING.is_index(name) && **name != index);
    let of_others: BTreeSet<String> = other_indexes.flat_map(|index| listed_by(index)).collect();
    let (old, new): (BTreeSet<_>, BTreeSet<_>) = (old.iter().collect(), new_files.iter().collect());
    for name in beside.iter().filter(|name| *name != plain && name.ends_with(EXTENSION)) {
        let has_this_name = NAMING
            .numbered(name)
            .is_some_and(|(series, _)| (series.stem, series.suffix) == (stem_of(plain), EXTENSION));
        match (new.contains(name), of_others.contains(name), old.contains(name)) {
            (true, true, _) => {
                return Err(error!(
                    InvalidArgument,
                    "it would replace {}, which another index lists",
                    Quoted(name)
                ));
            }
            (false, false, true) => transaction.remove_after_commit(name),
            (false, false, false) if has_this_name => {
                return Err(error!(
                    InvalidArgument,
                    "{} is a shard of this name that no index lists; remove it, or choose another name",
                    Quoted(name)
                ));
            }
            _ => {}
        }
    }
    if new_files.is_empty() {
        transaction.remove_after_commit(&index);
        if let Some(shard) = old_shard(&output.with_name(&index), limits)
            && !output.exists()?
        {
            transaction.set_replaced(&shard)?;
        }
    }
    Ok(())
}
