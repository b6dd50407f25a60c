//! Writes a checkpoint, as one file or as shards with an index, in the place of the last of its name.

use std::io::Write;

use serde_json::{Map, Value, json};

use super::replaced::{index_beside, old_files, stem_of};
use super::write::{file_metadata, write_file};
use super::{EXTENSION, METADATA};
use crate::base::{EncodeOptions, Limits, Result};
use crate::bridge::packed::packed_len;
use crate::codec::{Output, names};
use crate::lazy::LazyTensor;
use crate::store::{Location, Mark, Transaction};
use crate::tensor::Outgoing;

pub(super) fn write<'a>(
    tensors: &[LazyTensor<'a>],
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    let tensors = names::without_duplicates(tensors, options, &mut out.warnings)?;
    let metadata = file_metadata(&tensors, options, &mut out.warnings)?;
    let names = names::distinct(&tensors, &[METADATA]);
    let counts = split(&tensors, options.max_shard_size.unwrap_or(u64::MAX));
    let transaction = match out.transaction.take() {
        Some(transaction) if counts.len() > 1 => transaction,
        transaction => {
            if let Some(transaction) = transaction {
                replace_shards_by_one_file(transaction, options.limits)?;
            }
            return write_file(&tensors, &names, &metadata, options, out);
        }
    };

    let plain = transaction.location().exact_name()?;
    let stem = stem_of(&plain);
    let files: Vec<String> = (1..=counts.len())
        .map(|shard| format!("{stem}-{shard:05}-of-{:05}{EXTENSION}", counts.len()))
        .collect();
    let like = replace_checkpoint(transaction, files.clone(), options.limits)?;

    let (mut weight_map, mut scratch) = (Map::new(), Vec::new());
    let mut rest = (tensors.as_slice(), names.as_slice());
    for (file, count) in files.iter().zip(counts) {
        let ((tensors, later_tensors), (names, later_names)) =
            (rest.0.split_at(count), rest.1.split_at(count));
        rest = (later_tensors, later_names);
        weight_map.extend(names.iter().map(|name| (name.clone(), json!(file))));
        transaction.write_sibling(file, &like, |shard| {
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
    let text = index_text(tensors.iter(), weight_map, metadata);
    let index = index_beside(transaction.location()).name();
    transaction.write_sibling(&index, &like, |file| Ok(file.write_all(text.as_bytes())?))
}

/// The index of shards that others have written, each with its name, if every tensor has a name of its own.
pub(crate) fn index_of(shards: &[(String, Vec<LazyTensor<'_>>)]) -> Option<String> {
    let mut weight_map = Map::new();
    for (file, tensors) in shards {
        for tensor in tensors {
            if weight_map.insert(tensor.name()?.into(), json!(file)).is_some() {
                return None;
            }
        }
    }
    Some(index_text(shards.iter().flat_map(|(_, tensors)| tensors), weight_map, []))
}

fn index_text<'t, 'a: 't>(
    tensors: impl Iterator<Item = &'t LazyTensor<'a>>,
    weight_map: Map<String, Value>,
    metadata: impl IntoIterator<Item = (String, String)>,
) -> String {
    let mut about: Map<_, _> =
        metadata.into_iter().map(|(key, value)| (key, Value::from(value))).collect();
    about.insert("total_size".into(), tensors.map(stored_len).fold(0, u64::saturating_add).into());
    format!("{:#}\n", json!({"metadata": about, "weight_map": weight_map}))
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

/// Has the commit replace the checkpoint of this name, and gives a file of that whose permissions the new ones take.
fn replace_checkpoint(
    transaction: &mut Transaction,
    new_shards: Vec<String>,
    limits: Limits,
) -> Result<Location> {
    let output = transaction.location().clone();
    // The commit looks again. This saves the work of a write that it would refuse.
    let unfinished = Mark::read_if_allowed(&transaction.mark())?;
    let old = old_files(&output, &new_shards, unfinished.as_ref(), &limits)?;
    let like =
        old.others.first().map_or_else(|| output.clone(), |name| output.parent().child(name));
    transaction.replace_several(Box::new(move |unfinished| {
        old_files(&output, &new_shards, unfinished, &limits)
    }));
    Ok(like)
}

fn replace_shards_by_one_file(transaction: &mut Transaction, limits: Limits) -> Result<()> {
    let output = transaction.location();
    // Listing the folder for each plain file would make a folder of many slow to fill.
    if output.exact_name().is_ok()
        && (index_beside(output).exists()? || transaction.mark().exists()?)
    {
        let like = replace_checkpoint(transaction, Vec::new(), limits)?;
        transaction.take_permissions_of(&like)?;
    }
    Ok(())
}
